//! Memory that the engine uses after the call that gave it has returned, so that no borrow can protect it.
//!
//! Whoever makes one of these types promises the *terms of lending*:
//!
//! 1. The memory stays valid, and nothing else uses it, whenever a request that it was given to is in
//!    flight: until [`Engine`](crate::Engine) reports that request complete, or the job has failed.
//! 2. Each such request has the [`Datatype`](crate::Datatype) of what the memory holds.
//!
//! In return the engine touches the memory only for that request, and writes only bytes that the datatype admits.

use std::sync::Arc;

use super::bytes::{Byte, copy, copy_racing, freeze};
use super::pool::ByteBuf;
use super::segment::Segment;
use super::strided::{Stores, StridedCopy, copy_fetching};

/// Memory to read, as MPI's `sendbuf`.
pub type SendBuf = Lent<false>;

/// Memory to write, as MPI's `recvbuf`.
pub type RecvBuf = Lent<true>;

/// A [`SendBuf`] or a [`RecvBuf`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lent<const IS_WRITABLE: bool> {
    start: *mut Byte,
    len: usize,
}

/// A vector that takes the length of the message that it receives.
#[derive(Clone, Copy)]
pub struct RecvVec {
    vec: *mut (),
    ops: &'static VecOps,
}

/// How to fill a `Vec` of a type that the engine does not know. Lengths are those of messages.
pub struct VecOps {
    /// The length that one element adds.
    pub unit: usize,
    /// Returns where the elements will lie, unless there is no memory for them.
    pub reserve: unsafe fn(*mut (), usize) -> Option<*mut Byte>,
    /// Says that they have been written.
    pub set_len: unsafe fn(*mut (), usize),
}

/// Sets `out` to `left` combined with `right`, over a length in bytes. The arguments are the operator, `left`,
/// `right`, `out` and that length. The three may have any alignment, and `out` may equal either of the others.
pub type Kernel = unsafe fn(*const (), *const Byte, *const Byte, *mut Byte, usize);

/// A reduction operator, without its types.
#[derive(Clone, Copy)]
pub struct Combiner {
    kernel: Kernel,
    custom: Option<*const ()>,
}

// SAFETY: elements are `Send + Sync`, and the terms of lending name no thread.
unsafe impl<const IS_WRITABLE: bool> Send for Lent<IS_WRITABLE> {}
// SAFETY: as for `Lent`.
unsafe impl Send for RecvVec {}
// SAFETY: the executor runs a custom operator only on its rank's own thread.
unsafe impl Send for Combiner {}

impl<const IS_WRITABLE: bool> Lent<IS_WRITABLE> {
    /// No memory.
    pub const EMPTY: Self = Self {
        start: std::ptr::dangling_mut(),
        len: 0,
    };

    /// In bytes.
    #[inline(always)]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(self) -> usize {
        self.len
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn start(self) -> *mut Byte {
        self.start
    }

    /// The `len` bytes from `offset`, which must lie inside it.
    #[inline(always)]
    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset);
        let start = self.start.wrapping_add(offset);
        Self { start, len }
    }
}

impl SendBuf {
    /// # Safety
    /// The terms of lending, except that others may read the memory too.
    #[inline(always)]
    pub unsafe fn new(bytes: &[Byte]) -> Self {
        let (start, len) = (bytes.as_ptr().cast_mut(), bytes.len());
        Self { start, len }
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[Byte] {
        // SAFETY: the terms of lending.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl RecvBuf {
    /// # Safety
    /// The terms of lending.
    #[inline(always)]
    pub unsafe fn new(start: *mut Byte, len: usize) -> Self {
        Self { start, len }
    }

    /// The same memory, to read.
    #[inline(always)]
    pub const fn as_send(self) -> SendBuf {
        let Self { start, len } = self;
        SendBuf { start, len }
    }

    /// Fills it from memory of the engine's.
    #[inline(always)]
    pub(crate) fn fill(self, bytes: &[u8]) {
        assert_eq!(self.len, bytes.len());
        let from = bytes.as_ptr().cast();
        // SAFETY: the terms of lending, under which no slice can overlap it.
        unsafe {
            match self.len {
                // The long frames of a ring, which their writer may have streamed.
                len if (32 << 10..=128 << 10).contains(&len) => {
                    copy_fetching(from, self.start, len)
                }
                len => copy(from, self.start, len),
            }
        }
    }

    /// The two may overlap.
    #[inline]
    pub(crate) fn copy_from(self, from: SendBuf) {
        assert_eq!(self.len, from.len);
        // SAFETY: the terms of lending.
        unsafe { std::ptr::copy(from.start, self.start, self.len) };
        freeze(self.start);
    }

    /// Runs a copy of cells of `size` bytes from another array.
    pub(crate) fn copy_cells(self, from: SendBuf, copy: &StridedCopy, size: usize, stores: Stores) {
        assert!(copy.fits(from.len / size, self.len / size) && self.is_apart_from(from));
        // SAFETY: the terms of lending, and the line above.
        unsafe { copy.copy_raw(from.start, self.start, size, stores) };
        freeze(self.start);
    }

    fn is_apart_from(self, other: SendBuf) -> bool {
        let (ours, theirs) = (self.start.addr(), other.start.addr());
        ours + self.len <= theirs || theirs + other.len <= ours
    }
}

impl RecvVec {
    /// # Safety
    /// The terms of lending, for an empty vector of the type that `ops` was made for.
    #[inline]
    pub unsafe fn new(vec: *mut (), ops: &'static VecOps) -> Self {
        Self { vec, ops }
    }

    #[inline]
    pub(crate) fn unit(self) -> usize {
        self.ops.unit
    }

    /// Room for a message of length `len` that occupies `bytes`, unless there is no memory. The vector
    /// stays empty until the room is [filled](Pinned::fill).
    pub(crate) fn reserve(self, len: usize, bytes: usize) -> Option<Pinned<RecvBuf>> {
        assert!(len.is_multiple_of(self.ops.unit) && bytes <= len);
        // SAFETY: the terms of lending.
        let start = unsafe { (self.ops.reserve)(self.vec, len) }?;
        Some(Pinned {
            memory: RecvBuf { start, len: bytes },
            keeper: Keeper::Vector(self, len),
        })
    }
}

impl Combiner {
    /// Leaves its output as it is.
    #[cfg(test)]
    pub(crate) const IDLE: Self = Self {
        kernel: |_, _, _, _, _| (),
        custom: None,
    };

    /// `custom` is the program's own operator, which is tied to its thread. A built-in one has no state.
    ///
    /// # Safety
    /// The terms of lending, for the operator. The kernel is for that operator.
    #[inline]
    pub const unsafe fn new(kernel: Kernel, custom: Option<*const ()>) -> Self {
        Self { kernel, custom }
    }

    #[inline]
    pub(crate) fn is_custom(self) -> bool {
        self.custom.is_some()
    }

    #[inline]
    pub(crate) fn apply(self, left: SendBuf, right: SendBuf, out: RecvBuf) {
        let suits =
            |it: SendBuf| it.len == out.len && (it.start == out.start || out.is_apart_from(it));
        assert!(suits(left) && suits(right));
        let op = self.custom.unwrap_or(std::ptr::dangling());
        // SAFETY: the constructor's promise, the terms of lending, and the check above.
        unsafe { (self.kernel)(op, left.start, right.start, out.start, out.len) };
        freeze(out.start);
    }
}

/// Memory together with whatever keeps it where it is. A transport holds one for as long as a payload moves.
pub(crate) struct Pinned<M> {
    memory: M,
    keeper: Keeper,
}

pub(crate) enum Keeper {
    /// The terms of lending.
    Program,
    /// The same, with the length that the vector takes once it is filled.
    Vector(RecvVec, usize),
    Buffer(ByteBuf),
    Segment(#[expect(dead_code, reason = "it keeps the mapping")] Arc<Segment>),
}

impl<M: Copy> Pinned<M> {
    #[inline]
    pub(crate) fn lent(memory: M) -> Self {
        let keeper = Keeper::Program;
        Self { memory, keeper }
    }

    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.keeper, Keeper::Program)
    }

    /// # Safety
    /// The result is used no longer than `self` is kept.
    #[inline]
    pub(crate) unsafe fn memory(&self) -> M {
        self.memory
    }

    #[inline]
    pub(crate) fn release(self) -> Keeper {
        self.keeper
    }
}

impl Pinned<RecvBuf> {
    #[inline]
    pub(crate) fn of_buffer(mut buffer: ByteBuf) -> Self {
        let (start, len) = (buffer.start(), buffer.len());
        Self {
            memory: RecvBuf { start, len },
            keeper: Keeper::Buffer(buffer),
        }
    }

    /// Other ranks may race with a payload, which then gives a mixture of bytes and nothing worse.
    pub(crate) fn of_segment(segment: &Arc<Segment>, offset: usize, len: usize) -> Self {
        let (start, size) = (segment.start(), segment.len());
        Self {
            memory: RecvBuf { start, len: size }.part(offset, len),
            keeper: Keeper::Segment(Arc::clone(segment)),
        }
    }

    #[inline]
    pub(crate) fn for_sending(self) -> Pinned<SendBuf> {
        Pinned {
            memory: self.memory.as_send(),
            keeper: self.keeper,
        }
    }

    #[inline]
    pub(crate) fn fill(self, bytes: &[u8]) {
        self.memory.fill(bytes);
        // SAFETY: it has just been filled.
        unsafe { self.filled() };
    }

    /// Takes a payload from another thread. A room that was posted early may be too long or, in a program that is
    /// about to be stopped, too short.
    pub(crate) fn fill_from(self, data: &Pinned<SendBuf>) -> Keeper {
        let (from, to) = (data.memory, self.memory);
        // SAFETY: both are pinned, and a segment's other users copy in the same way.
        unsafe { copy_racing(from.start, to.start, from.len.min(to.len)) };
        if from.len < to.len {
            return self.keeper;
        }
        // SAFETY: all of it has been written.
        unsafe { self.filled() }
    }

    /// # Safety
    /// If it is a vector's, all of it has been written.
    #[inline]
    pub(crate) unsafe fn filled(self) -> Keeper {
        if let Keeper::Vector(RecvVec { vec, ops }, len) = self.keeper {
            // SAFETY: the terms of lending, and the caller's promise.
            unsafe { (ops.set_len)(vec, len) };
        }
        self.keeper
    }
}

impl Keeper {
    #[inline]
    pub(crate) fn into_buffer(self) -> Option<ByteBuf> {
        match self {
            Self::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }
}
