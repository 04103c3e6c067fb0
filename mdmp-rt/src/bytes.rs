//! Untyped memory, as the engine and the transports see it.

use std::ffi::c_void;
use std::mem::MaybeUninit;

/// A byte of a message. The padding of an element is never initialised.
pub(crate) type Byte = MaybeUninit<u8>;

/// An owned run of message bytes, with no alignment beyond one.
pub(crate) type Bytes = Vec<Byte>;

/// Views values as the bytes that they occupy.
#[inline]
pub(crate) fn bytes_of<T: Copy>(values: &[T]) -> &[Byte] {
    // SAFETY: any memory may be read as `MaybeUninit<u8>`, and `Copy` rules out `UnsafeCell`.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// `copy_nonoverlapping`, without a call for the short lengths of scattered data.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const Byte, to: *mut Byte, len: usize) {
    // SAFETY: the caller's promise. Two moves of `N` bytes cover any length from `N` to `2 * N`.
    unsafe {
        let ends = |n: usize| {
            std::ptr::copy_nonoverlapping(from, to, n);
            std::ptr::copy_nonoverlapping(from.add(len - n), to.add(len - n), n);
        };
        match len {
            8..=16 => ends(8),
            17..=32 => ends(16),
            33..=64 => ends(32),
            _ => std::ptr::copy_nonoverlapping(from, to, len),
        }
    }
}

/// Copies bytes that another thread or process may be reading or writing.
///
/// A racing `ptr::copy` is undefined, because the compiler assumes that there is no race, and Rust
/// has no atomic one. So this calls the C library's where the compiler cannot see what it calls. It
/// must then allow for a callee that moves each byte with a relaxed atomic and writes only
/// initialised ones, which is what the machine code amounts to.
///
/// # Safety
/// Both ranges are allocated, and Rust code that races with the copy uses it too, or atomics.
#[inline(always)]
pub(crate) unsafe fn copy_racing(from: *const Byte, to: *mut Byte, len: usize) {
    type Move = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
    unsafe extern "C" {
        fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
    }
    static HIDDEN: Move = memmove;
    // SAFETY: the caller's promise.
    unsafe { (&raw const HIDDEN).read_volatile()(to.cast(), from.cast(), len) };
}

/// Turns padding into arbitrary but initialised bytes, so that they can be read as any number.
#[inline]
pub(crate) fn freeze(bytes: &mut [Byte]) {
    let start = bytes.as_mut_ptr();
    // SAFETY: the copy is empty, but the compiler must allow for one that writes the whole slice.
    unsafe { copy_racing(start, start, 0) };
}

/// Memory whose lifetime the holder's contract guarantees, rather than a borrow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) ptr: *mut Byte,
    pub(crate) len: usize,
}

// SAFETY: a span is only an address. Whoever dereferences it has been promised the memory, and
// elements are `Send + Sync`.
unsafe impl Send for Span {}

impl Span {
    /// A span that may only be read.
    #[inline]
    pub(crate) fn reading(bytes: &[Byte]) -> Self {
        Self {
            ptr: bytes.as_ptr().cast_mut(),
            len: bytes.len(),
        }
    }

    #[inline]
    pub(crate) fn writing<T: Copy>(values: &mut [T]) -> Self {
        Self {
            ptr: values.as_mut_ptr().cast(),
            len: size_of_val(values),
        }
    }

    /// The `len` bytes from `start`, which must lie inside the span.
    #[inline]
    pub(crate) fn part(self, start: usize, len: usize) -> Self {
        assert!(start <= self.len && len <= self.len - start);
        Self {
            ptr: self.ptr.wrapping_add(start),
            len,
        }
    }

    /// # Safety
    /// The memory is alive for `'a`, and nothing writes it.
    #[inline]
    pub(crate) unsafe fn as_slice<'a>(self) -> &'a [Byte] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.ptr, self.len) }
    }
}

/// Spare buffers in power-of-two sizes, so that a warm program does not allocate.
#[derive(Default)]
pub(crate) struct Pool {
    classes: [Vec<Bytes>; Self::LARGEST_CLASS + 1],
    held: usize,
}

impl Pool {
    const SMALLEST: usize = 64;
    const LARGEST_CLASS: usize = 26;
    const MOST_HELD: usize = 256 << 20;

    /// A buffer of `len` bytes with unspecified contents.
    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> Bytes {
        let mut bytes = if len > 1 << Self::LARGEST_CLASS {
            Bytes::with_capacity(len)
        } else {
            let capacity = len.max(Self::SMALLEST).next_power_of_two();
            match self.classes[capacity.ilog2() as usize].pop() {
                Some(bytes) => {
                    self.held -= bytes.capacity();
                    bytes
                }
                None => Bytes::with_capacity(capacity),
            }
        };
        // SAFETY: a class holds only buffers of at least its size, and `Byte` needs no initialising.
        unsafe { bytes.set_len(len) };
        bytes
    }

    #[inline(always)]
    pub(crate) fn copy_of(&mut self, data: &[Byte]) -> Bytes {
        let mut bytes = self.take(data.len());
        // SAFETY: the two are equally long, and the buffer is new.
        unsafe { copy(data.as_ptr(), bytes.as_mut_ptr(), data.len()) };
        bytes
    }

    #[inline(always)]
    pub(crate) fn give(&mut self, bytes: Bytes) {
        let capacity = bytes.capacity();
        if (Self::SMALLEST..=1 << Self::LARGEST_CLASS).contains(&capacity)
            && self.held + capacity <= Self::MOST_HELD
        {
            self.held += capacity;
            self.classes[capacity.ilog2() as usize].push(bytes);
        }
    }
}
