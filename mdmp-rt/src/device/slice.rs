//! Elements in device memory.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, RangeBounds};
use std::sync::Arc;

use mdmp_device::{Array, Outcome, Span, Stream};
use mdmp_engine::memory::bytes_of;

use crate::buffer::{
    Buffer, BufferMut, Input, Lone, Many, OnDevice, Output, Seal, download, upload,
};
use crate::element::Element;

/// Elements in a GPU's memory, with the stream on which they are used. It is a buffer for any directive.
///
/// A plan that is `on` the device moves its cells where they are. Every other directive copies the slice through the
/// host, and so waits for the stream. The methods that return no `Result` panic if the device has failed.
pub struct DeviceSlice<'a, T> {
    array: OnDevice,
    /// Tells its owner, when it is dropped, that mdmp has finished with it.
    _guard: Option<Box<dyn Send + Sync + 'a>>,
    element: PhantomData<&'a mut T>,
}

/// A part of a [`DeviceSlice`] that can only be read.
#[derive(Debug)]
pub struct DeviceView<'a, T>(DeviceSlice<'a, T>);

pub(super) fn bytes<T>(len: usize) -> Outcome<usize> {
    len.checked_mul(size_of::<T>())
        .ok_or_else(|| format!("{len} elements are more than memory can hold."))
}

impl<'a, T: Element> DeviceSlice<'a, T> {
    pub(super) fn new(stream: &Stream, span: Span) -> Self {
        const {
            assert!(
                size_of::<T>() > 0,
                "the elements of a device slice must have a size"
            )
        };
        let stream = stream.clone();
        Self {
            array: Arc::new(Array { span, stream }),
            _guard: None,
            element: PhantomData,
        }
    }

    #[cfg(feature = "cudarc")]
    pub(super) fn guarded_by(self, guard: impl Send + Sync + 'a) -> Self {
        Self {
            _guard: Some(Box::new(guard)),
            ..self
        }
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.array.span.len() / size_of::<T>()
    }

    /// Whether it has none.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device pointer, for a kernel that reads it. For OpenCL it is the `cl_mem`, of which this may be a part.
    #[must_use]
    pub fn as_ptr(&self) -> *const T {
        std::ptr::with_exposed_provenance(self.array.span.address())
    }

    /// The same for one that writes it.
    #[must_use]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.as_ptr().cast_mut()
    }

    #[track_caller]
    fn part(&self, range: impl RangeBounds<usize>) -> DeviceSlice<'_, T> {
        let bound = |bound: Bound<&usize>, is_end: bool, open: usize| match bound {
            Bound::Included(at) => at.saturating_add(usize::from(is_end)),
            Bound::Excluded(at) => at.saturating_add(usize::from(!is_end)),
            Bound::Unbounded => open,
        };
        let len = self.len();
        let start = bound(range.start_bound(), false, 0);
        let end = bound(range.end_bound(), true, len);
        assert!(
            start <= end && end <= len,
            "mdmp: {start}..{end} is no part of a device slice of {len} elements"
        );
        let bytes = start * size_of::<T>()..end * size_of::<T>();
        DeviceSlice::new(&self.array.stream, self.array.span.part(bytes))
    }

    /// Some of its elements, to read: `send!(comm, &u.slice(..n), to = up)`. Panics unless it has them.
    #[must_use]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> DeviceView<'_, T> {
        DeviceView(self.part(range))
    }

    /// The same to write: `recv!(comm, &mut u.slice_mut(..n), from = up)`.
    #[must_use]
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> DeviceSlice<'_, T> {
        self.part(range)
    }

    /// Waits for the stream, and copies it to the host. Panics if a kernel has written what is no `T`.
    #[must_use]
    #[track_caller]
    pub fn to_vec(&self) -> Vec<T> {
        download(&self.array.stream, &self.array.span)
    }

    #[track_caller]
    fn expect_len(&self, len: usize) {
        assert!(
            len == self.len(),
            "mdmp: cannot copy {len} elements into a device slice of {}",
            self.len()
        );
    }

    /// Waits for the stream, and copies as many values from the host.
    #[track_caller]
    pub fn copy_from_slice(&mut self, values: &[T]) {
        self.expect_len(values.len());
        upload(&self.array.stream, &self.array.span, bytes_of(values));
    }

    /// Adds a copy from a slice of the same length and stream, and returns without waiting.
    #[track_caller]
    pub fn copy_from(&mut self, other: &DeviceSlice<'_, T>) {
        self.expect_len(other.len());
        let Array { span, stream } = &*self.array;
        assert!(
            stream.is(&other.array.stream),
            "mdmp: a copy needs two device slices of one stream"
        );
        if let Err(problem) = stream.copy(span, &other.array.span) {
            panic!("mdmp: {problem}");
        }
    }
}

/// For the bindings: the source of an exchange, which lasts as long as the program's promise.
#[must_use]
pub fn lasting_input<T: Element>(slice: &DeviceSlice<'static, T>) -> Input<'static, T> {
    Input::on_device(&slice.array)
}

/// The same for any output.
#[must_use]
pub fn lasting_output<T: Element>(slice: &DeviceSlice<'static, T>) -> Output<'static, T> {
    Output::on_device(&slice.array)
}

impl<'a, T> Deref for DeviceView<'a, T> {
    type Target = DeviceSlice<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

macro_rules! readable {
    ($($type:ident)*) => {$(
        impl<T: Element> Buffer<Many> for $type<'_, T> {
            type Elem = T;
            const READ: Seal = Seal;

            fn input(&self) -> Input<'_, T> {
                Input::new(Cow::Owned(self.to_vec()), Lone(false), &[])
            }

            fn source(&self) -> Input<'_, T> {
                let slice: &DeviceSlice<'_, T> = self;
                Input::on_device(&slice.array)
            }
        }
    )*};
}
readable!(DeviceSlice DeviceView);

impl<T: Element> BufferMut<Many> for DeviceSlice<'_, T> {
    const WRITE: Seal = Seal;

    fn output(&mut self) -> Output<'_, T> {
        Output::on_device(&self.array)
    }
}

impl<T> fmt::Debug for DeviceSlice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceSlice")
            .field("len", &(self.array.span.len() / size_of::<T>()))
            .finish_non_exhaustive()
    }
}
