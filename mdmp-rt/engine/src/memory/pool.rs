//! The engine's own buffers, which it uses again so that a warm program does not allocate.

use std::ops::{Deref, DerefMut};

use super::bytes::{Byte, write};

/// Bytes that the engine owns. Unlike a `Vec`, it changes its length without writing them.
#[derive(Default)]
pub struct ByteBuf {
    /// Its length is the capacity.
    storage: Vec<u8>,
    len: usize,
}

impl ByteBuf {
    pub(crate) fn zeroed(len: usize) -> Self {
        let storage = vec![0; len];
        Self { storage, len }
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.storage.len()
    }

    /// Any bytes that this adds have unspecified values.
    #[inline(always)]
    pub(crate) fn resize(&mut self, len: usize) {
        if len > self.storage.len() {
            self.reserve(len);
        }
        self.len = len;
    }

    #[cold]
    fn reserve(&mut self, len: usize) {
        self.storage.resize(len.max(2 * self.storage.len()), 0);
    }

    /// Adds `more` bytes, and returns them to be written.
    #[inline(always)]
    pub(crate) fn grow(&mut self, more: usize) -> &mut [u8] {
        let start = self.len;
        self.resize(start + more);
        &mut self.storage[start..start + more]
    }

    pub(crate) fn extend(&mut self, bytes: &[Byte]) {
        write(self.grow(bytes.len()), bytes);
    }

    /// Where its bytes are. Unlike a slice's pointer, it stays valid when the buffer is moved.
    #[inline]
    pub(crate) fn start(&mut self) -> *mut Byte {
        self.storage.as_mut_ptr().cast()
    }

    /// In bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl Deref for ByteBuf {
    type Target = [u8];
    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.storage[..self.len]
    }
}

impl DerefMut for ByteBuf {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[..self.len]
    }
}

/// Spare buffers, in sizes that are powers of two.
#[derive(Default)]
pub(crate) struct Pool {
    classes: [Vec<Vec<u8>>; Self::LARGEST_CLASS + 1],
    held: usize,
}

impl Pool {
    const SMALLEST: usize = 64;
    const LARGEST_CLASS: usize = 26;
    const MOST_HELD: usize = 256 << 20;

    /// A buffer of `len` bytes with unspecified contents.
    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> ByteBuf {
        if len > 1 << Self::LARGEST_CLASS {
            return ByteBuf::zeroed(len);
        }
        let capacity = len.max(Self::SMALLEST).next_power_of_two();
        let storage = match self.classes[capacity.ilog2() as usize].pop() {
            Some(storage) => {
                self.held -= storage.len();
                storage
            }
            None => vec![0; capacity],
        };
        ByteBuf { storage, len }
    }

    /// The same for a length that a peer has named, where a failed allocation would end the process with no report.
    pub(crate) fn try_take(&mut self, len: usize) -> Option<ByteBuf> {
        let fits = || {
            std::hint::black_box(&mut Vec::<u8>::new())
                .try_reserve_exact(len)
                .is_ok()
        };
        (len <= 1 << 30 || fits()).then(|| self.take(len))
    }

    /// Makes a buffer at least `len` long, and keeps its bytes. It adds enough that a loop seldom comes back.
    #[cold]
    pub(crate) fn lengthen(&mut self, buffer: &mut ByteBuf, len: usize) {
        let mut longer = self.take(len.next_multiple_of(32 << 10));
        longer[..buffer.len()].copy_from_slice(buffer);
        self.give(std::mem::replace(buffer, longer));
    }

    #[inline(always)]
    pub(crate) fn copy_of(&mut self, data: &[Byte]) -> ByteBuf {
        let mut buffer = self.take(data.len());
        write(&mut buffer, data);
        buffer
    }

    #[inline(always)]
    pub(crate) fn give(&mut self, ByteBuf { storage, .. }: ByteBuf) {
        let capacity = storage.len();
        if (Self::SMALLEST..=1 << Self::LARGEST_CLASS).contains(&capacity)
            && self.held + capacity <= Self::MOST_HELD
        {
            self.held += capacity;
            self.classes[capacity.ilog2() as usize].push(storage);
        }
    }
}
