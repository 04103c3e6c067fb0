//! Lets the second buffer of a collective infer its element type from the first.
//!
//! Each level has an `infer` for one relation and derefs to the next. Method lookup takes the first
//! that fits, and in doing so settles a type that is still open, such as that of `vec![0; n]`.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{Input, Output};
use crate::element::Element;

/// Pairs the element types of two buffers.
#[inline]
pub fn relate<A: Element, B: Element>(_: &Input<'_, A>, _: &Output<'_, B>) -> Same<A, B> {
    Same(Arrays(OutOfArray(IntoArray(Unrelated(PhantomData)))))
}

macro_rules! levels {
    ($($level:ident<$($generic:ident),*; $($length:ident),*> for <$a:ty, $b:ty> else $next:ident;)*) => {$(
        pub struct $level<A, B>($next<A, B>);

        impl<$($generic,)* $(const $length: usize),*> $level<$a, $b> {
            #[inline]
            pub fn infer(&self) {}
        }

        impl<A, B> Deref for $level<A, B> {
            type Target = $next<A, B>;
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    )*};
}

levels! {
    Same<T;> for <T, T> else Arrays;
    Arrays<T; N, M> for <[T; N], [T; M]> else OutOfArray;
    OutOfArray<T; N> for <[T; N], T> else IntoArray;
    IntoArray<T; N> for <T, [T; N]> else Unrelated;
}

/// The last level accepts anything: the collective's own bound reports a mismatch.
pub struct Unrelated<A, B>(PhantomData<(A, B)>);

impl<A, B> Unrelated<A, B> {
    #[inline]
    pub fn infer(&self) {}
}
