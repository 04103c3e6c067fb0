//! What every collective does to start.

use std::sync::Arc;

use super::algorithms;
use crate::buffer::{Output, Place};
use crate::bytes::{Span, bytes_of};
use crate::comm::{Comm, handle};
use crate::element::{Element, Scalar, fingerprint};
use crate::engine::{Channel, Combiner, Envelope, Key, Label, Operands, Schedule};
use crate::transfer::Request;

/// The arguments that all collectives have.
pub(super) struct Call {
    pub(super) comm: Comm,
    pub(super) label: Label,
}

impl Call {
    #[inline]
    pub(super) fn new(comm: &Comm, label: Label) -> Self {
        Self {
            comm: handle(comm),
            label,
        }
    }

    /// Starts a schedule. `kind` tells it from other collectives.
    ///
    /// # Safety
    /// As for [`Core::start_task`](crate::engine::Core::start_task), with the request as the guard.
    #[track_caller]
    pub(super) unsafe fn start<'a, T: Element>(
        self,
        kind: &str,
        schedule: Schedule,
        operands: Operands,
    ) -> Request<'a> {
        let Self { comm, label } = self;
        let started = &comm.0.collectives.started;
        let tag = started.replace(started.get().wrapping_add(1));
        let scalar = Scalar::of::<T>();
        let arguments = [
            scalar.fingerprint,
            label.root.unwrap_or(u32::MAX),
            label.op.map_or(u32::MAX, |op| op as u32),
        ];
        let envelope = Envelope {
            key: Key::new(comm.context(Channel::Collective), None, Some(tag)),
            named_peer: 0,
            signature: fingerprint(kind, &arguments),
            scalar,
            label,
        };
        // SAFETY: the caller's promise.
        let op = unsafe {
            comm.engine()
                .enter_batch()
                .start_task(&envelope, Arc::new(schedule), operands)
        };
        Request::new(comm, Some(op))
    }

    /// Starts a schedule that works on the output alone, and keeps `keep` alive until the wait.
    ///
    /// # Safety
    /// The request must not be leaked, and the combiner must be for `T` and live as long as `keep`.
    #[track_caller]
    pub(super) unsafe fn start_in_place<'a, T: Element>(
        self,
        kind: &str,
        schedule: impl FnOnce(&Comm, usize) -> Schedule,
        output: Output<'a, T>,
        combiner: Option<Combiner>,
        keep: Option<impl Sized + 'a>,
    ) -> Request<'a> {
        let start = |values: &mut [T]| {
            let output = Span::writing(values);
            let (schedule, input) = (schedule(&self.comm, output.len), Span::reading(&[]));
            // SAFETY: the request borrows or owns the values.
            unsafe {
                self.start::<T>(
                    kind,
                    schedule,
                    Operands {
                        input,
                        output,
                        combiner,
                    },
                )
            }
        };
        match output.place {
            Place::Slice(values) if keep.is_none() => start(values),
            _ => {
                let mut packed = output.as_input().data.into_owned();
                start(&mut packed).then(move |_| {
                    drop(keep);
                    // SAFETY: these are the bytes of values.
                    unsafe { output.fill(bytes_of(&packed), packed.len()) };
                })
            }
        }
    }
}

/// Every rank's value, for the runtime's own use.
pub(crate) fn allgather_one<T: Element>(comm: &Comm, value: T, label: Label) -> Vec<T> {
    let (ours, mut all) = ([value], vec![value; comm.size()]);
    let operands = Operands {
        input: Span::reading(bytes_of(&ours)),
        output: Span::writing(&mut all),
        combiner: None,
    };
    let schedule = algorithms::allgather(comm, size_of::<T>());
    // SAFETY: the request is waited for at once.
    unsafe { Call::new(comm, label).start::<T>("allgather", schedule, operands) }.wait();
    all
}
