//! Lends a copy of a container's header, in place of the container.
//!
//! Once the address of a `Managed` has gone to a call that is not inlined, the compiler must assume that a store to any element
//! may change its pointer or its length, and vectorises no loop that writes it.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;

/// A larger container is an array, which has no header.
const LARGEST_HEADER: usize = 128;

/// A shared reference, or something that serves as one.
pub trait Lent<'a, C>: Deref<Target = C> {
    /// # Safety
    /// Nothing in `C` itself can change behind a shared reference.
    unsafe fn of(container: &'a C) -> Self;
}

impl<'a, C> Lent<'a, C> for &'a C {
    #[inline(always)]
    unsafe fn of(container: &'a C) -> Self {
        container
    }
}

/// A copy that stands for a shared reference.
pub struct Header<'a, C>(MaybeUninit<C>, PhantomData<&'a C>);

impl<'a, C> Lent<'a, C> for Header<'a, C> {
    #[inline(always)]
    unsafe fn of(container: &'a C) -> Self {
        // SAFETY: it reads a live value as bytes.
        let copy = unsafe {
            std::ptr::from_ref(container)
                .cast::<MaybeUninit<C>>()
                .read()
        };
        Self(copy, PhantomData)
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
