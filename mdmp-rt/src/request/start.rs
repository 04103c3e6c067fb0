//! The three ways to start an operation that borrows. Each sees to it that the request is never leaked:
//!
//! - [`Unstarted::run`] keeps it on its own stack, and waits.
//! - A [`Region`] keeps it, and is itself kept on the stack of [`Comm::region`].
//! - [`Unstarted::start`] returns it, and is `unsafe`. The code that the attribute writes makes the promise.

use std::mem::ManuallyDrop;

use mdmp_engine::RawRequest;

use super::{Extras, Region, Request, Starter, wait_in_drop};
use crate::comm::{Comm, handle};

/// An operation on a communicator that will start when it is given a [`Starter`].
pub(crate) struct Unstarted<F>(Comm, F);

impl<'a, F: FnOnce(Starter<'_, 'a>)> Unstarted<F> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(comm: Comm, start: F) -> Self {
        // Here the refusal can still name the program's line, which a closure loses.
        comm.engine().assert_can_enter();
        Self(comm, start)
    }

    /// Starts it, and waits.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn run(self) {
        // SAFETY: it is waited for at once.
        unsafe { self.start(None) }.wait();
    }

    /// A short receive may become a part of `earlier`, and then has nothing of its own to wait for.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked. So must `earlier`, within `'a`.
    #[inline(always)]
    pub(crate) unsafe fn start(self, earlier: Option<&Request<'_>>) -> Request<'a> {
        let (Self(comm, start), earlier) = (self, earlier.filter(|it| it.extras.is_none()));
        // SAFETY: the caller's promise.
        let (raw, extras) = unsafe { begin(&comm, earlier.and_then(|it| it.raw.as_ref()), start) };
        if let (Some(earlier), None) = (earlier, &raw) {
            // It may have been complete until now.
            earlier.note_moved();
        }
        Request::of(comm, raw, extras)
    }
}

impl<'buf> Region<'buf> {
    /// Starts an operation on the region's communicator, and holds its request until the region ends.
    #[inline(always)]
    pub(crate) fn keep(&self, operation: Unstarted<impl FnOnce(Starter<'_, 'buf>)>) {
        assert!(operation.0.is(self.comm()));
        self.start(operation.1);
    }

    /// The same, with no handle on the communicator to count.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn start(&self, operation: impl FnOnce(Starter<'_, 'buf>)) {
        self.comm().engine().assert_can_enter();
        // SAFETY: the region keeps the request, and its drop, which is certain to run, waits.
        let parts = unsafe { begin(self.comm(), self.bare.borrow().last(), operation) };
        match parts {
            (None, None) => {}
            (Some(raw), None) => self.bare.borrow_mut().push(raw),
            (raw, extras) => self.hold(Request::of(handle(self.comm()), raw, extras)),
        }
    }
}

/// Returns the parts of the request.
///
/// # Safety
/// As for [`Unstarted::start`].
#[inline(always)]
unsafe fn begin<'a>(
    comm: &Comm,
    earlier: Option<&RawRequest>,
    start: impl FnOnce(Starter<'_, 'a>),
) -> (Option<RawRequest>, Option<Box<Extras<'a>>>) {
    let mut parts = Parts {
        comm,
        raw: None,
        extras: ManuallyDrop::new(None),
    };
    // SAFETY: the caller's promise, and the parts wait if this unwinds.
    start(unsafe { Starter::new(&mut parts, earlier) });
    (parts.raw.take(), parts.extras.take())
}

/// A request that is being put together.
pub(super) struct Parts<'c, 'a> {
    pub(super) comm: &'c Comm,
    pub(super) raw: Option<RawRequest>,
    pub(super) extras: ManuallyDrop<Option<Box<Extras<'a>>>>,
}

impl Drop for Parts<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.raw.is_some() || self.extras.is_some() {
            wait_in_drop(self.comm, self.raw.take(), self.extras.take());
        }
    }
}
