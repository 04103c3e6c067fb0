//! What a [`Managed`] does just as its container would.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Index, IndexMut};
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::Managed;
use crate::buffer::{Behind, Buffer, BufferMut, Input, Output, Resizable, Seal};
use crate::overlap::{Container, Shape};

/// No pending transfer changes a length, so these do not wait.
macro_rules! lengths {
    ($([$($generics:tt)*] $container:ty { $($method:ident -> $result:ty;)* })*) => {$(
        impl<$($generics)*> Managed<$container> {$(
            #[doc = concat!("The container's `", stringify!($method), "`, without a wait.")]
            #[inline]
            #[must_use]
            pub fn $method(&self) -> $result {
                self.value.$method()
            }
        )*}
    )*};
}
lengths! {
    [T] Vec<T> { len -> usize; is_empty -> bool; }
    [T] Box<[T]> { len -> usize; is_empty -> bool; }
    [T, const N: usize] [T; N] { len -> usize; is_empty -> bool; }
}
#[cfg(feature = "ndarray")]
lengths! {
    [T, D: ndarray::Dimension] ndarray::Array<T, D> { len -> usize; is_empty -> bool; dim -> D::Pattern; raw_dim -> D; }
    [T] ndarray::Array2<T> { nrows -> usize; ncols -> usize; }
}

#[cfg(feature = "ndarray")]
impl<T, D: ndarray::Dimension> Managed<ndarray::Array<T, D>> {
    /// The container's `shape`, without a wait.
    #[inline]
    #[must_use]
    pub fn shape(&self) -> &[usize] {
        ndarray::ArrayBase::shape(&self.value)
    }
}

impl<C: super::Storage> Container for Managed<C> {
    const IS_ARRAY: bool = C::IS_ARRAY;

    #[inline]
    fn shape(&self) -> Shape {
        self.value.shape()
    }
}

impl<C: UnwindSafe> UnwindSafe for Managed<C> {}
impl<C: RefUnwindSafe> RefUnwindSafe for Managed<C> {}

impl<C: Index<I>, I> Index<I> for Managed<C> {
    type Output = C::Output;

    #[inline]
    #[track_caller]
    fn index(&self, at: I) -> &C::Output {
        C::index(self, at)
    }
}

impl<C: IndexMut<I>, I> IndexMut<I> for Managed<C> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: I) -> &mut C::Output {
        C::index_mut(self, at)
    }
}

impl<C> From<C> for Managed<C> {
    fn from(container: C) -> Self {
        Self::new(container)
    }
}

impl<C: Default> Default for Managed<C> {
    fn default() -> Self {
        Self::new(C::default())
    }
}

impl<C: Clone> Clone for Managed<C> {
    fn clone(&self) -> Self {
        Self::new(C::clone(self))
    }

    fn clone_from(&mut self, source: &Self) {
        C::clone_from(self, source);
    }
}

impl<C: fmt::Debug> fmt::Debug for Managed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        C::fmt(self, f)
    }
}

impl<C: fmt::Display> fmt::Display for Managed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        C::fmt(self, f)
    }
}

impl<C: PartialEq> PartialEq for Managed<C> {
    fn eq(&self, other: &Self) -> bool {
        C::eq(self, other)
    }
}

impl<C: Eq> Eq for Managed<C> {}

impl<C: PartialOrd> PartialOrd for Managed<C> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        C::partial_cmp(self, other)
    }
}

impl<C: Ord> Ord for Managed<C> {
    fn cmp(&self, other: &Self) -> Ordering {
        C::cmp(self, other)
    }
}

impl<C: Hash> Hash for Managed<C> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        C::hash(self, state);
    }
}

impl<C: AsRef<T>, T: ?Sized> AsRef<T> for Managed<C> {
    fn as_ref(&self) -> &T {
        C::as_ref(self)
    }
}

impl<C: AsMut<T>, T: ?Sized> AsMut<T> for Managed<C> {
    fn as_mut(&mut self) -> &mut T {
        C::as_mut(self)
    }
}

impl<C: FromIterator<T>, T> FromIterator<T> for Managed<C> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::new(C::from_iter(items))
    }
}

impl<C: Extend<T>, T> Extend<T> for Managed<C> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        C::extend(self, items);
    }
}

impl<C: IntoIterator> IntoIterator for Managed<C> {
    type Item = C::Item;
    type IntoIter = C::IntoIter;

    fn into_iter(self) -> C::IntoIter {
        self.into_inner().into_iter()
    }
}

/// For each container, since a bound on `&C` would send rustc round `&Managed<Managed<..>>` for ever.
macro_rules! borrowed_items {
    ($([$($generics:tt)*] $container:ty;)*) => {$(
        impl<'a, $($generics)*> IntoIterator for &'a Managed<$container> {
            type Item = &'a T;
            type IntoIter = <&'a $container as IntoIterator>::IntoIter;

            fn into_iter(self) -> Self::IntoIter {
                (&**self).into_iter()
            }
        }

        impl<'a, $($generics)*> IntoIterator for &'a mut Managed<$container> {
            type Item = &'a mut T;
            type IntoIter = <&'a mut $container as IntoIterator>::IntoIter;

            fn into_iter(self) -> Self::IntoIter {
                (&mut **self).into_iter()
            }
        }
    )*};
}
borrowed_items! {
    [T] Vec<T>;
    [T] Box<[T]>;
    [T, const N: usize] [T; N];
}
#[cfg(feature = "ndarray")]
borrowed_items! {
    [T, D: ndarray::Dimension] ndarray::Array<T, D>;
}

#[diagnostic::do_not_recommend]
impl<M, B: Buffer<M>> Buffer<Behind<M>> for Managed<B> {
    type Elem = B::Elem;
    const READ: Seal = Seal;

    #[inline]
    fn input(&self) -> Input<'_, B::Elem> {
        B::input(self)
    }
}

#[diagnostic::do_not_recommend]
impl<M, B: BufferMut<M>> BufferMut<Behind<M>> for Managed<B> {
    const WRITE: Seal = Seal;

    #[inline]
    fn output(&mut self) -> Output<'_, B::Elem> {
        B::output(self)
    }
}

#[diagnostic::do_not_recommend]
impl<M, B: Resizable<M>> Resizable<Behind<M>> for Managed<B> {
    const RESIZE: Seal = Seal;

    #[inline]
    fn resizing(&mut self) -> Output<'_, B::Elem> {
        B::resizing(self)
    }
}
