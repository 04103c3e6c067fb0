//! The owner's handle on an operation in flight.

use std::mem::ManuallyDrop;

use crate::bytes::Byte;
use crate::comm::Comm;
use crate::engine::{Arrival, Kept, OpId};

/// Where a receive writes what its wildcards matched.
#[derive(Default)]
pub(crate) struct Matched<'a> {
    pub(crate) source: Option<&'a mut usize>,
    pub(crate) tag: Option<&'a mut u32>,
}

/// The last step of an operation, given what landed in the heap. It runs inside the engine, so it
/// must not communicate. Until then it keeps alive what it captures.
type Finish<'a> = Box<dyn FnOnce(&[Byte]) + 'a>;

/// Several operations that complete as one, and that are safe to drop unfinished.
pub(crate) trait Compound {
    fn test(&self) -> bool;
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
pub struct Request<'a> {
    comm: Comm,
    /// `None` if there was nothing to wait for, or once it has been collected.
    op: Option<OpId>,
    /// Taken by every wait and drop, which leaves the compiler next to no drop to generate.
    extras: ManuallyDrop<Option<Box<Extras<'a>>>>,
}

impl<'a> Request<'a> {
    #[inline]
    pub(crate) fn new(comm: Comm, op: Option<OpId>) -> Self {
        Self {
            comm,
            op,
            extras: ManuallyDrop::new(None),
        }
    }

    pub(crate) fn compound(comm: Comm, compound: impl Compound + 'a) -> Self {
        let mut request = Self::new(comm, None);
        request.extras.get_or_insert_default().compound = Some(Box::new(compound));
        request
    }

    #[inline(always)]
    pub(crate) fn reporting(mut self, matched: Matched<'a>) -> Self {
        if matched.source.is_some() || matched.tag.is_some() {
            self.extras.get_or_insert_default().matched = matched;
        }
        self
    }

    /// Adds a step to the wait, after any that it has.
    pub(crate) fn then(mut self, finish: impl FnOnce(&[Byte]) + 'a) -> Self {
        let slot = &mut self.extras.get_or_insert_default().finish;
        *slot = Some(match slot.take() {
            None => Box::new(finish),
            Some(earlier) => Box::new(move |bytes| {
                earlier(bytes);
                finish(bytes);
            }),
        });
        self
    }

    /// Hands over the operation, if any, unless more than a wait is needed to complete the request.
    #[inline(always)]
    pub(crate) fn take_bare(&mut self) -> Option<Option<OpId>> {
        self.extras.is_none().then(|| self.op.take())
    }

    /// Leaves the operation to whoever waits for the result, unless more than a wait completes it.
    #[track_caller]
    pub(crate) fn keep_or_wait(mut self) -> Option<Kept> {
        let Some(op) = self.take_bare() else {
            self.wait();
            return None;
        };
        Some(self.comm.engine().keep(vec![op?]))
    }

    /// Whether a wait has nothing to do but flush.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.op.is_none() && self.extras.is_none()
    }

    /// Whether there is no operation to wait for.
    #[inline]
    pub(super) fn is_null(&self) -> bool {
        self.op.is_none()
    }

    /// Whether a wait would return at once. It does not poll.
    #[inline]
    pub fn test(&self) -> bool {
        let compound = self
            .extras
            .as_ref()
            .and_then(|extras| extras.compound.as_ref());
        self.op
            .is_none_or(|op| self.comm.engine().enter().is_done(op))
            && compound.is_none_or(|compound| compound.test())
    }

    /// Says that the attribute has moved its wait, which a use of a heap must then not overtake.
    #[inline(always)]
    pub(crate) fn note_moved(&self) {
        match self.extras.as_ref().and_then(|it| it.compound.as_ref()) {
            Some(compound) => compound.note_moved(),
            None => self.comm.engine().note_moved(self.op),
        }
    }

    /// Blocks until the operation is complete.
    #[inline(always)]
    #[track_caller]
    pub fn wait(self) {
        self.wait_reading(ignore);
    }

    /// Waits, and shows `read` the outcome and whatever landed in the heap. Like every wait, it
    /// sends what has been gathered.
    #[inline(always)]
    #[track_caller]
    pub(super) fn wait_reading(mut self, read: impl FnOnce(Arrival, &[Byte])) {
        // Inside an operator this panics, and must do so while the request still guards its buffers.
        self.comm.engine().expect_free();
        match (self.op.take(), self.extras.take()) {
            (op, Some(extras)) => extras.complete(&self.comm, op, read),
            (Some(op), None) => self.comm.engine().complete_plain(op, read),
            (None, None) => self.comm.engine().flush(),
        }
    }
}

fn ignore(_: Arrival, _: &[Byte]) {}

impl Extras<'_> {
    #[inline(never)]
    #[expect(
        clippy::boxed_local,
        reason = "it keeps the box's drop out of every caller"
    )]
    fn complete(
        mut self: Box<Self>,
        comm: &Comm,
        op: Option<OpId>,
        read: impl FnOnce(Arrival, &[Byte]),
    ) {
        match (op, self.compound.take()) {
            (_, Some(compound)) => compound.wait(),
            (None, None) => comm.engine().flush(),
            (Some(op), None) => comm.engine().complete(op, |arrival, bytes| {
                read(arrival, bytes);
                if let Some(finish) = self.finish.take() {
                    finish(bytes);
                }
                if let Some(source) = self.matched.source.take() {
                    *source = comm.member_at(arrival.source);
                }
                if let Some(tag) = self.matched.tag.take() {
                    *tag = arrival.tag;
                }
            }),
        }
    }
}

/// Whether a drop may wait for the operation. If not, its buffers are no longer in use.
pub(crate) fn may_wait_in_drop(comm: &Comm, op: OpId) -> bool {
    let engine = comm.engine();
    if !engine.is_free() {
        // Unless the run is over, this is an operator, and a panic would free the buffers.
        engine.abandon(|| engine.failure("a reduction operator must not drop an active request."));
        return false;
    }
    engine.may_wait_in_drop(&[op])
}

impl Drop for Request<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn wait_in_drop(comm: &Comm, op: Option<OpId>, extras: Option<Box<Extras<'_>>>) {
            let may_wait = match op {
                Some(op) => may_wait_in_drop(comm, op),
                None => !std::thread::panicking() && comm.engine().is_open(),
            };
            if may_wait {
                extras.unwrap_or_default().complete(comm, op, ignore);
            }
        }
        if self.op.is_some() || self.extras.is_some() {
            wait_in_drop(&self.comm, self.op, self.extras.take());
        }
    }
}
