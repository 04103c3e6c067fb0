//! Requests: operations between their start and their wait.

use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};

use super::envelope::Transfer;
use super::prepost::Prepost;
use crate::datatype::Datatype;
use crate::label::{Label, Rank};
use crate::memory::{ByteBuf, RecvBuf, RecvVec};

/// An operation in flight, like an `MPI_Request`. It cannot be copied, so it is waited for or freed only once.
#[must_use]
pub struct RawRequest {
    pub(crate) id: RequestId,
    /// The number of the engine whose request it is.
    pub(crate) engine: NonZeroU64,
}

/// Names a request inside the engine, until it is collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestId(pub(crate) usize);

/// What a receive matched, like an `MPI_Status`.
#[derive(Clone, Copy, Debug, Default)]
pub struct RawStatus {
    /// As the job numbers it.
    pub source: Rank,
    /// The message's.
    pub tag: u32,
    /// The message's length: in bytes, or in scalars where those have no size. A probe always counts scalars.
    pub len: usize,
}

/// The lengths that a receive accepts.
#[derive(Clone, Copy)]
pub enum Length {
    /// Just this one.
    Exactly(usize),
    /// Any number of elements of this length.
    MultipleOf(usize),
}

/// Where a receive puts its message.
#[derive(Clone, Copy)]
pub enum Landing {
    /// Memory that is exactly as long as the message.
    Memory(RecvBuf),
    /// A vector, which takes its length.
    Vector(RecvVec),
    /// A buffer of the engine's, which the wait shows to the caller.
    Buffer(Length),
    /// The same, but only the bytes from a start, with a length. Joined receives share a buffer in this way.
    Part(usize, usize),
}

impl Landing {
    #[inline(always)]
    pub(crate) fn length(&self) -> Length {
        match *self {
            Self::Memory(room) => Length::Exactly(room.len()),
            Self::Vector(vec) => Length::MultipleOf(vec.unit()),
            Self::Buffer(length) => length,
            Self::Part(_, len) => Length::Exactly(len),
        }
    }
}

impl Length {
    #[inline(always)]
    pub(super) fn accepts(self, len: usize) -> bool {
        match self {
            Self::Exactly(expected) => len == expected,
            Self::MultipleOf(unit) => len.is_multiple_of(unit),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Send,
    /// If it has several receives, this is the first one's landing.
    Receive(Landing),
    /// A collective or a transpose, with its number in the executor.
    Task(usize),
    /// A wait for something else, in words for a report.
    Condition(&'static str),
}

/// The part of the engine that is told when a request is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listener {
    /// The task with this number.
    Task(usize),
    /// The one-sided access with this number.
    Access(usize),
    /// Flow control: it has sent a copy of this length.
    Copy(usize),
    /// It has buffered the payload of the unexpected message with this number.
    Unexpected(usize),
}

pub(crate) struct RequestState {
    pub(crate) transfer: Transfer,
    pub(crate) kind: Kind,
    /// It is complete at zero. Only joined receives make it more than one.
    pub(crate) outstanding: u32,
    pub(crate) listener: Option<Listener>,
    /// Whether it is collected as soon as it is complete, since nobody will wait for it.
    pub(crate) is_freed: bool,
    /// Whether an observer has been told of its start.
    pub(super) is_traced: bool,
    /// Whether a use of a heap must wait for it.
    pub(crate) is_wait_moved: bool,
    pub(super) may_be_joined: bool,
    pub(super) prepost: Prepost,
    /// It is that of an earlier request until a message has matched.
    pub(crate) status: RawStatus,
    /// Its result, where that did not go straight to the program's memory.
    pub(crate) buffer: ByteBuf,
}

impl RequestState {
    /// Counts one of its operations as complete. Says whether all now are, and somebody must be told.
    #[inline(always)]
    pub(super) fn count_down(&mut self) -> bool {
        self.outstanding -= 1;
        self.outstanding == 0 && (self.listener.is_some() | self.is_freed | self.is_traced)
    }

    #[inline]
    pub(crate) fn landing(&self) -> Landing {
        match self.kind {
            Kind::Receive(landing) => landing,
            _ => unreachable!("only receives are matched"),
        }
    }
}

/// The table of requests. A `Slab` would move each in and out whole, which took a third of a small message's time.
#[derive(Default)]
pub(crate) struct RequestTable {
    /// A vacant slot holds a complete request with no buffer and no prepost.
    slots: Vec<RequestState>,
    vacant: Vec<RequestId>,
}

impl RequestTable {
    #[inline(always)]
    pub(crate) fn insert(&mut self, transfer: &Transfer, kind: Kind) -> RequestId {
        let id = self.vacant.pop().unwrap_or_else(|| self.grow());
        let it = &mut self[id];
        (it.transfer, it.kind, it.outstanding, it.listener) = (*transfer, kind, 1, None);
        (
            it.is_freed,
            it.is_traced,
            it.is_wait_moved,
            it.may_be_joined,
        ) = (false, false, false, false);
        id
    }

    #[cold]
    fn grow(&mut self) -> RequestId {
        self.slots.push(RequestState {
            transfer: Transfer::internal(None, Datatype::BYTE, Label::here("")),
            kind: Kind::Send,
            outstanding: 0,
            listener: None,
            is_freed: false,
            is_traced: false,
            is_wait_moved: false,
            may_be_joined: false,
            prepost: Prepost::Needless,
            status: RawStatus::default(),
            buffer: ByteBuf::default(),
        });
        RequestId(self.slots.len() - 1)
    }

    #[inline(always)]
    pub(super) fn vacate(&mut self, id: RequestId) {
        self.vacant.push(id);
    }

    #[inline(always)]
    pub(crate) fn is_done(&self, id: RequestId) -> bool {
        self[id].outstanding == 0
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &RequestState> {
        self.slots.iter().filter(|it| it.outstanding > 0)
    }
}

impl Index<RequestId> for RequestTable {
    type Output = RequestState;
    #[inline(always)]
    fn index(&self, id: RequestId) -> &RequestState {
        &self.slots[id.0]
    }
}

impl IndexMut<RequestId> for RequestTable {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut RequestState {
        &mut self.slots[id.0]
    }
}
