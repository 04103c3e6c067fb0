//! A variable for a footprint to read, without its address.
//!
//! Once the address of `n` has gone to the runtime, the compiler must allow that any store changes `n`. It
//! then loads it in every iteration, and no longer vectorises the loop.

use std::mem::MaybeUninit;

use super::table::{AnyTable, Table};

/// Enough for an array of ndarray's, a layout, or a small table of offsets.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Room([MaybeUninit<u8>; 224]);

/// A bitwise copy of a value that stays borrowed. It is never dropped, and only read.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    room: Room,
    typed: fn(*const Room) -> *const (dyn AnyTable + 'a),
}

impl<'a> Snapshot<'a> {
    /// A large value is only pointed to.
    #[inline(always)]
    pub fn of<T: Table>(value: &'a T) -> Self {
        if const { size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>() } {
            // SAFETY: it fits, and it is borrowed.
            unsafe { Self::copy(value) }
        } else {
            // SAFETY: so does a reference, and what it points to is borrowed.
            unsafe { Self::copy(&value) }
        }
    }

    /// # Safety
    /// A `T` fits the room, and all that `value` points to stays as it is for `'a`.
    #[inline(always)]
    unsafe fn copy<T: Table + 'a>(value: &T) -> Self {
        let mut room = Room([MaybeUninit::uninit(); _]);
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(value, room.0.as_mut_ptr().cast(), 1) };
        Self {
            room,
            typed: |room| room.cast::<T>(),
        }
    }

    pub(super) fn table(&self) -> &(dyn AnyTable + 'a) {
        // SAFETY: the room holds a `T`. No table has a cell in its own bytes, or points into them, so a shared
        // reference to the copy is as good as one to the original.
        unsafe { &*(self.typed)(&raw const self.room) }
    }
}
