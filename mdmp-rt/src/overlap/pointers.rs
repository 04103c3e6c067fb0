//! The pointers that run none of the program's own code.

use std::cell::{Ref, RefMut};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use crate::comm::{Cartesian, Comm, Graph};

/// The pointers through which rustc still tells fields apart.
pub trait Builtin: Deref {}

impl<T: ?Sized> Builtin for &T {}
impl<T: ?Sized> Builtin for &mut T {}
impl<T: ?Sized> Builtin for Box<T> {}

/// The pointers whose `Deref` always leads to the same place, and does no more.
pub trait Standard: Deref {
    /// Whether it is a `&mut`.
    const IS_MUT: bool = false;
}

impl<T: ?Sized> Standard for &mut T {
    const IS_MUT: bool = true;
}
impl<T: ?Sized> Standard for &T {}
impl<T: ?Sized> Standard for Box<T> {}
impl<T: ?Sized> Standard for Rc<T> {}
impl<T: ?Sized> Standard for Arc<T> {}
impl<T: ?Sized> Standard for Ref<'_, T> {}
impl<T: ?Sized> Standard for RefMut<'_, T> {}
impl<T: ?Sized> Standard for MutexGuard<'_, T> {}
impl<T: ?Sized> Standard for RwLockReadGuard<'_, T> {}
impl<T: ?Sized> Standard for RwLockWriteGuard<'_, T> {}

/// Those, and the communicators, each of which counts as one step to its `Comm`.
pub trait Plain {
    type Target: ?Sized;
}

impl<P: Standard> Plain for P {
    type Target = P::Target;
}

impl<const N: usize> Plain for Cartesian<N> {
    type Target = Comm;
}

impl Plain for Graph {
    type Target = Comm;
}
