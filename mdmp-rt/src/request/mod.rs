//! Requests: operations that hold the program's buffers while the engine uses them.
//!
//! A request borrows its buffers, and waits when it is dropped. That is sound unless it is leaked. So a call does
//! not make one. It describes its work as an [`Unstarted`], which reaches its buffers' addresses only through a
//! [`Starter`]. `lend.rs` hands those out, and answers for the requests.

#[allow(unsafe_code)]
mod lend;
mod region;

use std::borrow::Borrow;
use std::mem::ManuallyDrop;

use mdmp_engine::{Deferred, RawRequest, RawStatus};

use crate::comm::Comm;
pub(crate) use lend::{LentVec, Starter, Unstarted};
pub use region::Region;

/// Where a receive writes what its wildcards matched.
#[derive(Default)]
pub(crate) struct Matched<'a> {
    pub(crate) source: Option<&'a mut usize>,
    pub(crate) tag: Option<&'a mut u32>,
}

/// The last step of an operation, given its request's buffer. It runs inside the engine, so it
/// must not communicate. Until then it keeps alive what it captures.
type Finish<'a> = Box<dyn FnOnce(&[u8]) + 'a>;

/// Several operations that complete as one, and that are safe to drop unfinished.
pub(crate) trait Compound {
    fn is_done(&self) -> bool;
    fn note_moved(&self);
    fn wait(self: Box<Self>);
}

/// What few requests need. It is boxed to keep the others small.
#[derive(Default)]
struct Extras<'a> {
    matched: Matched<'a>,
    finish: Option<Finish<'a>>,
    compound: Option<Box<dyn Compound + 'a>>,
}

/// An operation that holds its buffers until it is waited for or dropped.
#[must_use = "dropping a request waits for it"]
pub struct Request<'a, C: Borrow<Comm> = Comm> {
    /// It is only borrowed while the request is being started.
    comm: C,
    /// `None` if there was nothing to wait for, or once it has been waited for.
    raw: Option<RawRequest>,
    /// Taken by every wait and drop, which leaves the compiler next to no drop to generate.
    extras: ManuallyDrop<Option<Box<Extras<'a>>>>,
}

impl<'a> Extras<'a> {
    /// Adds a step to the wait, after any that it has.
    fn then(extras: Option<Box<Self>>, finish: Finish<'a>) -> Box<Self> {
        let mut extras = extras.unwrap_or_default();
        extras.finish = Some(match extras.finish.take() {
            None => finish,
            Some(earlier) => Box::new(move |bytes| {
                earlier(bytes);
                finish(bytes);
            }),
        });
        extras
    }

    /// Has the wait write what a receive matched.
    #[inline(always)]
    fn report(extras: &mut Option<Box<Self>>, matched: Matched<'a>) {
        if matched.source.is_some() || matched.tag.is_some() {
            extras.get_or_insert_default().matched = matched;
        }
    }
}

impl<'a, C: Borrow<Comm>> Request<'a, C> {
    #[inline(always)]
    fn of(comm: C, raw: Option<RawRequest>, extras: Option<Box<Extras<'a>>>) -> Self {
        let extras = ManuallyDrop::new(extras);
        Self { comm, raw, extras }
    }
}

impl<'a> Request<'a> {
    /// For an operation that uses only the engine's own memory.
    #[inline]
    pub(crate) fn new(comm: Comm, raw: Option<RawRequest>) -> Self {
        Self::of(comm, raw, None)
    }

    /// Has the wait write what a receive matched.
    #[inline(always)]
    pub(crate) fn report(&mut self, matched: Matched<'a>) {
        Extras::report(&mut self.extras, matched);
    }

    /// Leaves it to whoever waits for the result, unless more than a wait completes it.
    #[track_caller]
    pub(crate) fn defer_or_wait(mut self) -> Option<Deferred> {
        if self.extras.is_some() {
            self.wait();
            return None;
        }
        Some(self.comm.engine().defer(vec![self.raw.take()?]))
    }

    /// Whether a wait has nothing to do but flush.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.raw.is_none() && self.extras.is_none()
    }

    /// Whether there is no operation to wait for.
    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        self.raw.is_none()
    }

    /// Whether a wait would return at once. It does not poll.
    #[inline]
    pub fn is_done(&self) -> bool {
        let compound = self.extras.as_ref().and_then(|it| it.compound.as_ref());
        (self.is_null() || self.comm.engine().are_done(&self.raw))
            && compound.is_none_or(|it| it.is_done())
    }

    /// The same after a poll.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.comm.engine().poll();
        self.is_done()
    }

    /// Says that the attribute has moved its wait, which a use of a heap must then not overtake.
    #[inline(always)]
    pub(crate) fn note_moved(&self) {
        let compound = self.extras.as_ref().and_then(|it| it.compound.as_ref());
        match (compound, &self.raw) {
            (Some(compound), _) => compound.note_moved(),
            (None, Some(raw)) => self.comm.engine().note_moved(raw),
            (None, None) => {}
        }
    }

    /// Blocks until the operation is complete.
    #[inline(always)]
    #[track_caller]
    pub fn wait(self) {
        self.wait_reading(ignore);
    }

    /// Waits, and shows `read` the status and the request's buffer. Like every wait, it sends what has been gathered.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn wait_reading(mut self, read: impl FnOnce(RawStatus, &[u8])) {
        // Inside an operator this panics, and must do so while the request still guards its buffers.
        let engine = self.comm.engine();
        engine.assert_can_enter();
        match (self.raw.take(), self.extras.take()) {
            (raw, Some(extras)) => extras.complete(&self.comm, raw, read),
            (Some(raw), None) => engine.wait(raw, |status, buffer| read(status, buffer)),
            (None, None) => engine.flush(),
        }
    }
}

fn ignore(_: RawStatus, _: &[u8]) {}

impl Extras<'_> {
    #[inline(never)]
    #[expect(
        clippy::boxed_local,
        reason = "it keeps the box's drop out of every caller"
    )]
    fn complete(
        mut self: Box<Self>,
        comm: &Comm,
        raw: Option<RawRequest>,
        read: impl FnOnce(RawStatus, &[u8]),
    ) {
        match (raw, self.compound.take()) {
            (_, Some(compound)) => compound.wait(),
            (None, None) => comm.engine().flush(),
            (Some(raw), None) => comm.engine().wait(raw, |status, bytes| {
                read(status, bytes);
                if let Some(finish) = self.finish.take() {
                    finish(bytes);
                }
                if let Some(source) = self.matched.source.take() {
                    *source = comm.to_comm_rank(status.source);
                }
                if let Some(tag) = self.matched.tag.take() {
                    *tag = status.tag;
                }
            }),
        }
    }
}

impl<C: Borrow<Comm>> Drop for Request<'_, C> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.raw.is_some() || self.extras.is_some() {
            wait_in_drop(self.comm.borrow(), self.raw.take(), self.extras.take());
        }
    }
}

#[cold]
fn wait_in_drop(comm: &Comm, raw: Option<RawRequest>, extras: Option<Box<Extras<'_>>>) {
    let may_wait = match raw {
        Some(_) => comm.engine().may_wait_in_drop(raw.as_slice()),
        None => !std::thread::panicking() && comm.engine().is_open(),
    };
    if may_wait {
        extras.unwrap_or_default().complete(comm, raw, ignore);
    }
}
