//! Names for memory that any rank of a heap can use.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use mdmp_engine::memory::{NO_STAMP, Stamp};
use mdmp_engine::{HeapId, fingerprint};

use crate::element::Element;

/// The host of a handle that names an array on every rank.
pub(super) const TEAM: u32 = u32::MAX;

/// Set in the stamp of a collective allocation.
pub(super) const COLLECTIVE: Stamp = 1;
/// Set beside the stamp of a handle that may be longer than its host's part of the array.
pub(super) const UNEVEN: Stamp = 2;

/// Names a run of `T` in a [`Heap`](super::Heap): which heap, which rank or the whole team, an
/// offset and a length.
///
/// It means the same on every rank, and is an [`Element`]: send it, or store it in the heap to link
/// one allocation to another. It owns and borrows nothing, and is checked each time it is used.
#[repr(C)]
pub struct Handle<T> {
    // Any bytes make one, so a heap trusts none of these.
    pub(super) heap: HeapId,
    pub(super) offset: usize,
    pub(super) len: usize,
    pub(super) host: u32,
    pub(super) stamp: Stamp,
    pub(super) element: PhantomData<fn() -> T>,
}

/// Every so-manieth element of a handle, from [`Handle::step_by`]. `put!` and `get!` take one
/// wherever they take a handle.
pub struct Strided<T> {
    pub(super) whole: Handle<T>,
    pub(super) step: usize,
}

impl<T> Handle<T> {
    /// Names nothing. Its bytes are zeros, so it is what a fresh allocation of handles holds.
    pub const NULL: Self = Self {
        heap: 0,
        offset: 0,
        len: 0,
        host: 0,
        stamp: NO_STAMP,
        element: PhantomData,
    };

    /// Whether it is [`NULL`](Self::NULL).
    #[inline]
    #[must_use]
    pub fn is_null(self) -> bool {
        self.heap == 0
    }

    /// The number of elements.
    #[inline]
    #[must_use]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    #[inline]
    #[must_use]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The rank that hosts it, as the heap's communicator numbers it, or `None` if the team does.
    #[inline]
    #[must_use]
    pub fn rank(self) -> Option<usize> {
        (self.host != TEAM).then_some(self.host as usize)
    }

    /// Where it begins in its host's memory, in bytes. Unlike a handle, that fits an atomic word.
    /// [`Heap::handle_at`](super::Heap::handle_at) is the way back.
    #[inline]
    #[must_use]
    pub fn offset(self) -> usize {
        self.offset
    }

    /// The same elements of a collective array, on this rank.
    ///
    /// # Panics
    ///
    /// Unless the team hosts the handle.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn on(self, rank: usize) -> Self {
        assert!(
            self.host == TEAM,
            "mdmp: `on` picks a rank for a handle that the team hosts, but this is {self:?}."
        );
        let host = u32::try_from(rank).ok().filter(|&host| host != TEAM);
        let host = host.unwrap_or_else(|| panic!("mdmp: no heap has a rank {rank}."));
        Self { host, ..self }
    }

    /// The one element at `index`.
    ///
    /// # Panics
    ///
    /// If there is no such element.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn at(self, index: usize) -> Self {
        if index >= self.len {
            self.refuse(format_args!("index {index}"));
        }
        self.part(index, 1)
    }

    /// The elements in `range`.
    ///
    /// # Panics
    ///
    /// If the range is reversed, or ends after the handle does.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            self.refuse(format_args!("the range {start}..{end}"));
        }
        self.part(start as usize, (end - start) as usize)
    }

    /// The first element and every `step`th after it, such as a column of a matrix.
    ///
    /// # Panics
    ///
    /// If `step` is zero.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn step_by(self, step: usize) -> Strided<T> {
        assert!(step > 0, "mdmp: a handle's step must be at least 1.");
        Strided { whole: self, step }
    }

    #[inline]
    fn part(self, start: usize, len: usize) -> Self {
        // Only a handle of arbitrary bytes can saturate, and it then fits no heap.
        let skipped = start.saturating_mul(size_of::<T>());
        let offset = self.offset.saturating_add(skipped);
        Self {
            offset,
            len,
            ..self
        }
    }

    /// What tells it from a handle of other elements.
    fn identity(self) -> (HeapId, usize, usize, u32) {
        (self.heap, self.offset, self.len, self.host)
    }

    #[cold]
    #[track_caller]
    fn refuse(self, what: fmt::Arguments<'_>) -> ! {
        panic!("mdmp: {what} is out of range for {self:?}.")
    }
}

impl<T> Strided<T> {
    /// The number of elements that it selects.
    #[inline]
    pub(super) fn len(self) -> usize {
        match self.step {
            1 => self.whole.len(),
            step => self.whole.len().div_ceil(step),
        }
    }
}

impl<T> From<Handle<T>> for Strided<T> {
    #[inline]
    fn from(whole: Handle<T>) -> Self {
        Self { whole, step: 1 }
    }
}

// The bound is not `T: Element`, and the fingerprint leaves `T` out, so that a node can hold a
// handle of its own type.
// SAFETY: a handle is integers, which mean the same on every rank of its heap.
unsafe impl<T: 'static> Element for Handle<T> {
    type Scalar = Self;
    const FINGERPRINT: u32 = fingerprint("Handle", &[]);
    const CHECKED: bool = false;
}

// Deriving these would ask the same of `T`.
impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Clone for Strided<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Strided<T> {}

/// Handles are equal if they name the same elements.
impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl<T> Eq for Handle<T> {}

impl<T> Hash for Handle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// [`Handle::NULL`].
impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null() {
            return f.write_str("Handle(null)");
        }
        let (name, Self { offset, len, .. }) = (std::any::type_name::<T>(), self);
        write!(f, "Handle({len} × {name} at offset {offset} of ")?;
        match self.rank() {
            Some(rank) => write!(f, "rank {rank})"),
            None => f.write_str("the team)"),
        }
    }
}

impl<T> fmt::Debug for Strided<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}.step_by({})", self.whole, self.step)
    }
}
