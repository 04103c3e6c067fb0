//! What the kernels need from the processor: prefetches, and stores that bypass the cache.

use std::mem::MaybeUninit;

use crate::bytes::Byte;

/// The bytes in a cache line.
pub(super) const LINE: usize = 64;

/// The bytes of a vector register, which may include an element's padding.
pub(super) type Vector = MaybeUninit<arch::Register>;
pub(super) const VECTOR: usize = size_of::<Vector>();

pub(super) type Line = [Vector; LINE / VECTOR];

pub(super) use arch::{STREAMS, fence, prefetch};

/// Writes a line without bringing it into the cache.
///
/// # Safety
/// `to` is aligned to a line and writable, and nothing else uses it before the next [`fence`].
#[inline(always)]
pub(super) unsafe fn stream_line(to: *mut Line, line: Line) {
    for (nth, vector) in line.into_iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { arch::stream(to.cast::<Vector>().add(nth), vector) };
    }
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(miri)))]
mod arch {
    use std::arch::asm;
    use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence};

    use super::{Byte, Vector};

    pub(in super::super) type Register = __m128i;
    pub(in super::super) const STREAMS: bool = true;

    /// Asks for the line at any address, valid or not.
    #[inline(always)]
    pub(in super::super) fn prefetch(at: *const Byte) {
        // SAFETY: a prefetch cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(at.cast()) };
    }

    /// # Safety
    /// `to` is aligned and writable, and nothing else uses it before the next [`fence`].
    #[inline(always)]
    pub(in super::super) unsafe fn stream(to: *mut Vector, value: Vector) {
        // The intrinsic takes an integer vector, for which padding would be undefined behaviour.
        // SAFETY: the caller's promise.
        unsafe {
            asm!(
                "movntdq [{to}], {value}",
                to = in(reg) to,
                value = in(xmm_reg) value,
                options(nostack, preserves_flags),
            );
        }
    }

    /// Orders streamed stores before all later ones.
    #[inline(always)]
    pub(in super::super) fn fence() {
        // SAFETY: the instruction is part of the target.
        unsafe { _mm_sfence() };
    }
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2", not(miri))))]
mod arch {
    use super::{Byte, Vector};

    pub(in super::super) type Register = [u64; 2];
    pub(in super::super) const STREAMS: bool = false;

    #[inline(always)]
    pub(in super::super) fn prefetch(_: *const Byte) {}

    /// # Safety
    /// `to` is aligned and writable.
    #[inline(always)]
    pub(in super::super) unsafe fn stream(to: *mut Vector, value: Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.write(value) };
    }

    #[inline(always)]
    pub(in super::super) fn fence() {}
}
