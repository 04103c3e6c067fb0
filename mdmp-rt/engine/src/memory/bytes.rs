//! Copies of bytes.
//!
//! A value's padding is not initialised, so the program's memory is seen as [`Byte`]s. The engine's own
//! memory is plain `u8`, which safe code can parse. Every copy from the one to the other ends in [`freeze`].

use std::ffi::c_void;
use std::mem::MaybeUninit;

/// A byte of the program's memory, which may be padding.
pub type Byte = MaybeUninit<u8>;

/// Views values as the bytes that they occupy.
#[inline]
pub fn bytes_of<T: Copy>(values: &[T]) -> &[Byte] {
    // SAFETY: any memory may be read as `MaybeUninit<u8>`, and `Copy` rules out `UnsafeCell`.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// `copy_nonoverlapping`, without a call for the short lengths of scattered data.
///
/// # Safety
/// As for that function.
#[inline(always)]
pub unsafe fn copy(from: *const Byte, to: *mut Byte, len: usize) {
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

/// Copies between two slices, which must be equally long.
#[inline(always)]
pub fn write(to: &mut [u8], from: &[Byte]) {
    assert_eq!(to.len(), from.len());
    let start = to.as_mut_ptr().cast();
    // SAFETY: the slices are apart and equally long, and `to` is initialised again before its borrow ends.
    unsafe {
        copy(from.as_ptr(), start, from.len());
        freeze(start);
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
pub(super) unsafe fn copy_racing(from: *const Byte, to: *mut Byte, len: usize) {
    type Move = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
    unsafe extern "C" {
        fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
    }
    static HIDDEN: Move = memmove;
    // SAFETY: the caller's promise.
    unsafe { (&raw const HIDDEN).read_volatile()(to.cast(), from.cast(), len) };
}

/// Has `fill` write a message, which may leave padding in it.
#[inline(always)]
pub fn write_with(room: &mut [u8], fill: impl FnOnce(&mut [Byte])) {
    /// Freezes the bytes even if `fill` unwinds.
    struct Written(*mut Byte);
    impl Drop for Written {
        #[inline(always)]
        fn drop(&mut self) {
            freeze(self.0);
        }
    }
    let written = Written(room.as_mut_ptr().cast());
    // SAFETY: they are the room's bytes, which are initialised again before its borrow ends.
    fill(unsafe { std::slice::from_raw_parts_mut(written.0, room.len()) });
}

/// Turns any padding that has been written through `memory` into arbitrary but initialised bytes.
///
/// It does nothing, in a way that the compiler cannot see through. That must then allow for code which
/// has written all of the memory that the pointer may reach.
#[inline(always)]
pub fn freeze(memory: *mut Byte) {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: it is a comment.
    unsafe {
        std::arch::asm!("/* {} */", in(reg) memory, options(nostack, preserves_flags));
    }
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    // SAFETY: the copy is empty.
    unsafe {
        copy_racing(memory, memory, 0);
    }
}
