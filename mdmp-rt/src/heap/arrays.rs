//! The arrays that a heap hands out.

use std::fmt;
use std::rc::Rc;

use mdmp_engine::Label;
use mdmp_engine::memory::Stamp;

#[cfg(doc)]
use super::Heap;
use super::handle::{Handle, UNEVEN};
use crate::comm::Comm;
use crate::op;

/// An array that every rank of a heap has at the same offset, from [`Heap::alloc`].
///
/// Dropping it frees nothing: the array lasts until [`Heap::free`], or as long as the heap.
pub struct Symmetric<T> {
    /// Hosted by the team, and as long as the longest part.
    pub(super) whole: Handle<T>,
    pub(super) lengths: Lengths,
    pub(super) rank: usize,
}

/// An array on one rank, from [`Heap::alloc_local`].
///
/// Dropping it frees nothing, so its handle can live on in a linked structure. The array lasts until
/// [`Heap::free_local`], or as long as the heap.
pub struct Local<T>(pub(super) Handle<T>);

/// The length of each rank's part.
#[derive(Clone)]
pub(super) enum Lengths {
    Even { len: usize, ranks: usize },
    Uneven(Rc<[usize]>),
}

impl Lengths {
    /// Those of all ranks, and the longest. Only uneven ones take a list. Collective.
    pub(super) fn of_all(comm: &Comm, len: usize, label: Label) -> (Self, usize) {
        // The greatest of a number and of its complement give its range.
        let mut most = [len, !len];
        comm.allreduce(&mut most, op::Max, label);
        let ranks = comm.size();
        match most[0] == !most[1] {
            true => (Self::Even { len, ranks }, len),
            false => (Self::Uneven(comm.allgather(len, label).into()), most[0]),
        }
    }

    #[inline]
    pub(super) fn of(&self, rank: usize) -> Option<usize> {
        match *self {
            Self::Even { len, ranks } => (rank < ranks).then_some(len),
            Self::Uneven(ref lengths) => lengths.get(rank).copied(),
        }
    }
}

impl<T> Symmetric<T> {
    /// That rank's part.
    ///
    /// # Panics
    ///
    /// If the heap has no such rank.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn on(&self, rank: usize) -> Handle<T> {
        let Some(len) = self.lengths.of(rank) else {
            panic!("mdmp: this array's heap has no rank {rank}.");
        };
        Handle {
            len,
            host: rank as u32,
            stamp: self.stamp(),
            ..self.whole
        }
    }

    /// This rank's part.
    #[inline]
    #[must_use]
    pub fn own(&self) -> Handle<T> {
        self.on(self.rank)
    }

    /// A handle that the whole team hosts, as long as the longest part. It is the same on every
    /// rank, and [`Handle::on`] picks one of them.
    #[inline]
    #[must_use]
    pub fn handle(&self) -> Handle<T> {
        self.whole
    }

    #[inline]
    pub(super) fn stamp(&self) -> Stamp {
        self.whole.stamp & !UNEVEN
    }
}

impl<T> Local<T> {
    /// Names the array, for any rank of the heap.
    #[inline]
    #[must_use]
    pub fn handle(&self) -> Handle<T> {
        self.0
    }
}

impl<T> From<Local<T>> for Handle<T> {
    #[inline]
    fn from(array: Local<T>) -> Self {
        array.0
    }
}

impl<T> fmt::Debug for Symmetric<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Symmetric").field(&self.whole).finish()
    }
}

impl<T> fmt::Debug for Local<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Local").field(&self.0).finish()
    }
}
