//! Lends the runtime a copy of a variable, such as a container's header, in place of its address.
//!
//! Once the address of a variable has gone to a call that is not inlined, the compiler must assume that any store may
//! change it. It then loads a length or a pointer in every iteration, and no longer vectorises the loop.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, Range, RangeInclusive};

use super::footprint::{AnyTable, Table};
use super::managed::Storage;
use super::pointers::Standard;

/// A larger container is an array, which has no header.
const LARGEST_HEADER: usize = 128;

/// A copy that stands for a shared reference.
pub struct Header<'a, C>(MaybeUninit<C>, PhantomData<&'a C>);

impl<'a, C> Header<'a, C> {
    /// # Safety
    /// Nothing in `C` itself can change behind a shared reference.
    #[inline(always)]
    unsafe fn of(container: &'a C) -> Self {
        // SAFETY: it reads a live value as bytes.
        let copy = unsafe { (&raw const *container).cast::<MaybeUninit<C>>().read() };
        Self(copy, PhantomData)
    }
}

impl<'a, C: Storage> From<&'a C> for Header<'a, C> {
    #[inline(always)]
    fn from(container: &'a C) -> Self {
        // SAFETY: no `Storage` holds a cell.
        unsafe { Self::of(container) }
    }
}

impl<C> Deref for Header<'_, C> {
    type Target = C;

    #[inline(always)]
    fn deref(&self) -> &C {
        // SAFETY: the copy is only shared, while the original is, and is never dropped.
        unsafe { self.0.assume_init_ref() }
    }
}

/// # Safety
/// Nothing in `C` itself can change behind a shared reference.
#[inline(always)]
pub(super) unsafe fn with<C, R>(container: &C, call: impl FnOnce(&C) -> R) -> R {
    if size_of::<C>() > LARGEST_HEADER {
        return call(container);
    }
    // SAFETY: the caller's promise.
    call(&*unsafe { Header::of(container) })
}

#[inline(always)]
pub(super) fn with_mut<C>(container: &mut C, call: impl FnOnce(&mut C)) {
    /// Moves the container back, even if the call unwinds.
    struct Moved<C> {
        home: *mut C,
        value: *mut C,
    }
    impl<C> Drop for Moved<C> {
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: `value` is the only live copy, and `home` is still borrowed.
            unsafe { self.home.copy_from_nonoverlapping(self.value, 1) };
        }
    }
    if size_of::<C>() > LARGEST_HEADER {
        return call(container);
    }
    let home = std::ptr::from_mut(container);
    // SAFETY: the original is not used until `moved` has overwritten it.
    unsafe {
        let mut value = home.cast::<MaybeUninit<C>>().read();
        let moved = Moved {
            home,
            value: value.as_mut_ptr(),
        };
        call(&mut *moved.value);
    }
}

/// A type whose bitwise copy can stand for a shared reference to it. [`cell_free!`](crate::cell_free) implements it safely.
///
/// # Safety
/// Its own bytes hold no `UnsafeCell`. What it points to may.
pub unsafe trait CellFree {}

/// Implements `CellFree` for each type, after its generic parameters in brackets. It compiles only where that is true.
///
/// ```compile_fail,E0492
/// struct Counter(std::cell::Cell<u8>);
/// mdmp_rt::cell_free!([] Counter);
/// ```
#[macro_export]
macro_rules! cell_free {
    ($([$($generics:tt)*] $type:ty),* $(,)?) => {$(
        // SAFETY: rustc lets no constant borrow a temporary that may hold a cell.
        unsafe impl<$($generics)*> $crate::extend::CellFree for $type {}
        const _: () = {
            fn _check<$($generics)*>() {
                let _ = const { &::core::mem::MaybeUninit::<$type>::uninit() };
            }
        };
    )*};
}
cell_free! {
    [] u8, [] u16, [] u32, [] u64, [] u128, [] usize, [] bool, [] f32,
    [] i8, [] i16, [] i32, [] i64, [] i128, [] isize, [] f64,
    [T] Vec<T>,
    [] crate::Comm, [] crate::Graph, [const N: usize] crate::Cartesian<N>,
    [T] crate::Ghosts<T>, [T] crate::Pattern<T>,
}

/// The types that hold their parameters in their own bytes, where rustc's check cannot follow.
macro_rules! holders {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        // SAFETY: it holds only numbers, pointers and values that are `CellFree`.
        unsafe impl<$($generics)*> CellFree for $type {}
    )*};
}
holders! {
    [P: Standard] P;
    [T: CellFree] [T];
    [T: CellFree, const N: usize] [T; N];
    [T: CellFree] Option<T>;
    [T: CellFree] Range<T>;
    [T: CellFree] RangeInclusive<T>;
    [A: CellFree, B: CellFree] (A, B);
    [A: CellFree, B: CellFree, C: CellFree] (A, B, C);
    [A: CellFree, B: CellFree, C: CellFree, D: CellFree] (A, B, C, D);
}
#[cfg(feature = "complex")]
holders!([T: CellFree] num_complex::Complex<T>;);
#[cfg(feature = "ndarray")]
holders! {
    [A, S: ndarray::Data<Elem = A>, D: ndarray::Dimension] ndarray::ArrayBase<S, D, A>;
    [A, D: ndarray::Dimension] ndarray::ArrayRef<A, D>;
}

/// Enough for an array of ndarray's, a layout, or a small table of offsets.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Room([MaybeUninit<u8>; 224]);

/// A variable for a footprint to read: a bitwise copy of a value that stays borrowed. It is never dropped, and only read.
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
        // SAFETY: the room holds a `T`. It is `CellFree`, and the original stays borrowed, so a shared
        // reference to the copy is as good as one to the original.
        unsafe { &*(self.typed)(&raw const self.room) }
    }
}
