//! The standard types that are buffers.

use std::borrow::Cow;
use std::cell::{Ref, RefMut};
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::{Buffer, BufferMut, Input, Lone, Output, Place, Resizable, Seal, Text};
use crate::element::Element;

/// Marks a buffer that is one element.
pub struct One;
/// Marks a buffer that is a sequence of elements.
pub struct Many;
/// Marks a pointer to a buffer.
pub struct Behind<M>(PhantomData<M>);

#[diagnostic::do_not_recommend]
impl<T: Element> Buffer<One> for T {
    type Elem = T;
    const READ: Seal = Seal;
    #[inline]
    fn input(&self) -> Input<'_, T> {
        let value = &std::slice::from_ref(self)[..T::SCALARS.min(1)];
        Input::new(Cow::Borrowed(value), Lone(true), &[])
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> BufferMut<One> for T {
    const WRITE: Seal = Seal;

    #[inline]
    fn output(&mut self) -> Output<'_, T> {
        let value = &mut std::slice::from_mut(self)[..T::SCALARS.min(1)];
        Output::new(Place::Slice(value), Lone(true), &[])
    }
}

macro_rules! sequences {
    ($($sequence:ty $(=> $as_vec:path)?),*) => {$(
        impl<T: Element> Buffer<Many> for $sequence {
            type Elem = T;
            const READ: Seal = Seal;
            #[inline]
            fn input(&self) -> Input<'_, T> {
                Input::slice(self)
            }
        }

        impl<T: Element> BufferMut<Many> for $sequence {
            const WRITE: Seal = Seal;

            #[inline]
            fn output(&mut self) -> Output<'_, T> {
                Output::slice(self)
            }

            $(#[inline]
            fn as_vec(&mut self) -> Option<&mut Self> {
                $as_vec(self)
            })?
        }
    )*};
}
sequences!([T], Vec<T> => Some);

impl<T: Element> Resizable<Many> for Vec<T> {
    const RESIZE: Seal = Seal;

    #[inline]
    fn resizing(&mut self) -> Output<'_, T> {
        Output::at(Place::Resize(self))
    }
}

macro_rules! strings {
    ($($string:ty),*) => {$(
        impl Buffer<Many> for $string {
            type Elem = u8;
            const READ: Seal = Seal;
            #[inline]
            fn input(&self) -> Input<'_, u8> {
                Input::slice(self.as_bytes())
            }
        }
    )*};
}
strings!(str, String, Cow<'_, str>);

impl Resizable<Many> for String {
    const RESIZE: Seal = Seal;

    #[inline]
    fn resizing(&mut self) -> Output<'_, u8> {
        Output::at(Place::Text(self))
    }
}

impl Text<u8> for String {
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    fn replace(&mut self, bytes: Vec<u8>) {
        *self = Self::from_utf8(bytes).unwrap_or_else(|error| {
            panic!("mdmp: a `String` has received bytes that are no text: {error}.")
        });
    }
}

impl<T: Element> Buffer<Many> for Cow<'_, [T]> {
    type Elem = T;
    const READ: Seal = Seal;
    #[inline]
    fn input(&self) -> Input<'_, T> {
        Input::slice(self)
    }
}

// Listed one by one: a blanket over `Deref` would be ambiguous for an element that derefs.
macro_rules! pointers {
    (shared: $($shared:ty),*; unique: $($unique:ty),*) => {
        pointers!(@read $($shared,)* $($unique,)*);
        $(
            #[diagnostic::do_not_recommend]
            impl<M, B: BufferMut<M> + ?Sized> BufferMut<Behind<M>> for $unique {
                const WRITE: Seal = Seal;

                #[inline]
                fn output(&mut self) -> Output<'_, B::Elem> {
                    B::output(self)
                }
            }

            #[diagnostic::do_not_recommend]
            impl<M, B: Resizable<M> + ?Sized> Resizable<Behind<M>> for $unique {
                const RESIZE: Seal = Seal;

                #[inline]
                fn resizing(&mut self) -> Output<'_, B::Elem> {
                    B::resizing(self)
                }
            }
        )*
    };
    (@read $($pointer:ty,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<M, B: Buffer<M> + ?Sized> Buffer<Behind<M>> for $pointer {
            type Elem = B::Elem;
            const READ: Seal = Seal;
            #[inline]
            fn input(&self) -> Input<'_, B::Elem> {
                B::input(self)
            }

            #[inline]
            fn source(&self) -> Input<'_, B::Elem> {
                B::source(self)
            }
        }
    )*};
}
pointers! {
    shared: &B, Rc<B>, Arc<B>, Ref<'_, B>, RwLockReadGuard<'_, B>;
    unique: &mut B, Box<B>, RefMut<'_, B>, MutexGuard<'_, B>, RwLockWriteGuard<'_, B>
}
