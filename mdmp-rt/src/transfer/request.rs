//! The owner's handle on an operation in flight.

use std::marker::PhantomData;

use crate::bytes::Byte;
use crate::comm::Comm;
use crate::engine::{Arrival, OpId};

/// An operation that is waited for at the latest when this is dropped.
pub(crate) struct Pending {
    pub(crate) comm: Comm,
    /// `None` if there was nothing to wait for, or once it has been collected.
    op: Option<OpId>,
}

impl Pending {
    #[inline]
    pub(crate) fn new(comm: Comm, op: Option<OpId>) -> Self {
        Self { comm, op }
    }

    #[inline]
    pub(crate) fn is_null(&self) -> bool {
        self.op.is_none()
    }

    #[inline]
    pub(crate) fn test(&self) -> bool {
        self.op
            .is_none_or(|op| self.comm.engine().enter().is_done(op))
    }

    /// Waits, and shows `read` the outcome and whatever landed in the heap. Like every wait, it
    /// sends what has been gathered.
    #[inline]
    #[track_caller]
    pub(crate) fn wait<R>(&mut self, read: impl FnOnce(Arrival, &[Byte]) -> R) -> Option<R> {
        let mut core = self.comm.engine().enter();
        let Some(op) = self.op.take() else {
            core.flush();
            return None;
        };
        core.wait(op);
        Some(core.collect(op, read))
    }

    /// Whether a drop has something to wait for, and may.
    #[inline(always)]
    fn must_wait(&mut self) -> bool {
        self.op = self
            .op
            .filter(|&op| self.comm.engine().may_wait_in_drop(&[op]));
        self.op.is_some()
    }
}

impl Drop for Pending {
    #[inline(always)]
    fn drop(&mut self) {
        if self.must_wait() {
            self.wait(|_, _| ());
        }
    }
}

/// Where a receive writes what its wildcards matched.
#[derive(Default)]
pub(crate) struct Matched<'a> {
    pub(crate) source: Option<&'a mut usize>,
    pub(crate) tag: Option<&'a mut u32>,
}

impl Matched<'_> {
    #[inline]
    pub(crate) fn write(&mut self, comm: &Comm, arrival: Arrival) {
        if let Some(source) = self.source.take() {
            *source = comm.member_at(arrival.source);
        }
        if let Some(tag) = self.tag.take() {
            *tag = arrival.tag;
        }
    }
}

/// The last step of an operation, given what landed in the heap. It runs inside the engine, so it
/// must not communicate. Until then it keeps alive what it captures.
pub(crate) type Finish<'a> = Box<dyn FnOnce(&[Byte]) + 'a>;

/// Several operations that complete as one, and that are safe to drop unfinished.
pub(crate) trait Compound {
    fn test(&self) -> bool;
    fn wait(self: Box<Self>);
}

/// An operation that holds its buffers until it is waited for or dropped.
#[must_use = "dropping a request waits for it"]
pub struct Request<'a> {
    pending: Pending,
    matched: Matched<'a>,
    finish: Option<Finish<'a>>,
    compound: Option<Box<dyn Compound + 'a>>,
    buffers: PhantomData<&'a mut ()>,
}

impl<'a> Request<'a> {
    #[inline]
    pub(crate) fn new(comm: Comm, op: Option<OpId>) -> Self {
        Self {
            pending: Pending::new(comm, op),
            matched: Matched::default(),
            finish: None,
            compound: None,
            buffers: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn reporting(mut self, matched: Matched<'a>) -> Self {
        self.matched = matched;
        self
    }

    /// Adds a step to the wait, after any that it has.
    pub(crate) fn then(mut self, finish: impl FnOnce(&[Byte]) + 'a) -> Self {
        self.finish = Some(match self.finish.take() {
            None => Box::new(finish),
            Some(earlier) => Box::new(move |bytes| {
                earlier(bytes);
                finish(bytes);
            }),
        });
        self
    }

    pub(crate) fn compound(comm: Comm, compound: impl Compound + 'a) -> Self {
        let mut request = Self::new(comm, None);
        request.compound = Some(Box::new(compound));
        request
    }

    /// Hands over the operation, if any, unless more than a wait is needed to complete the request.
    #[inline(always)]
    pub(crate) fn take_bare(&mut self) -> Option<Option<OpId>> {
        let Matched { source, tag } = &self.matched;
        let bare =
            self.finish.is_none() && self.compound.is_none() && source.is_none() && tag.is_none();
        bare.then(|| self.pending.op.take())
    }

    /// Whether a wait would return at once. It does not poll.
    #[inline]
    pub fn test(&self) -> bool {
        self.pending.test()
            && self
                .compound
                .as_ref()
                .is_none_or(|compound| compound.test())
    }

    /// Blocks until the operation is complete.
    #[inline]
    #[track_caller]
    pub fn wait(mut self) {
        self.complete();
    }

    #[inline]
    #[track_caller]
    fn complete(&mut self) {
        if let Some(compound) = self.compound.take() {
            return compound.wait();
        }
        let arrival = self.pending.wait(|arrival, bytes| {
            if let Some(finish) = self.finish.take() {
                finish(bytes);
            }
            arrival
        });
        if let Some(arrival) = arrival {
            self.matched.write(&self.pending.comm, arrival);
        }
    }
}

impl Drop for Request<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let compound = self.compound.is_some()
            && !std::thread::panicking()
            && self.pending.comm.engine().is_open();
        if compound || self.pending.must_wait() {
            self.complete();
        }
    }
}
