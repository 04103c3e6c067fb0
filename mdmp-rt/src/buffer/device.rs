//! Buffers in device memory. All but plans see them through a copy on the host.

use std::sync::Arc;

use mdmp_device::{Array, Outcome, Span, Stream};
use mdmp_engine::memory::Byte;

use super::{Input, Output, Place, resizable};
use crate::element::{Element, Values};

/// Its bytes are a whole number of elements, which have a size.
pub(crate) type OnDevice = Arc<Array>;

#[track_caller]
fn done<R>(outcome: Outcome<R>) -> R {
    match outcome {
        Ok(result) => result,
        Err(problem) => panic!("mdmp: {problem}"),
    }
}

/// Waits for the stream. Panics if the device fails, or if a kernel has written what is no `T`.
#[track_caller]
pub(crate) fn download<T: Element>(stream: &Stream, span: &Span) -> Vec<T> {
    let (bytes, mut values) = (done(stream.read(span)), Vec::new());
    let checked = Values::checked(&bytes, bytes.len() / size_of::<T>().max(1));
    let name = std::any::type_name::<T>();
    let invalid = || format!("device memory holds bytes that are no valid {name}.");
    resizable(&mut values).fill(done(checked.ok_or_else(invalid)));
    values
}

/// Waits for the stream. Panics if the device fails.
#[track_caller]
pub(crate) fn upload(stream: &Stream, span: &Span, bytes: &[Byte]) {
    done(stream.write(span, bytes));
}

impl<T: Element> Input<'_, T> {
    pub(crate) fn on_device(array: &OnDevice) -> Self {
        Self {
            device: Some(Arc::clone(array)),
            ..Self::slice(&[])
        }
    }
}

impl<T: Element> Output<'_, T> {
    pub(crate) fn on_device(array: &OnDevice) -> Self {
        Self::at(Place::Device(Arc::clone(array)))
    }

    #[inline]
    pub(crate) fn device(&self) -> Option<&OnDevice> {
        match &self.place {
            Place::Device(array) => Some(array),
            _ => None,
        }
    }
}
