//! Questions about the type of a place that is not evaluated. They are answered as in `probe`, by
//! the first of several types along a chain of `Deref`s whose method exists.

use std::marker::PhantomData;
use std::ops::Deref;

use super::Operand;
use super::answer::{No, Yes};
use super::footprint::{Integer, Table};
use super::managed::IsManaged;
use super::pointers::{Builtin, Plain};
use super::shape::Container;

/// Asks about a `T`.
///
/// Other fields may be lent out when it asks, so generated code names the value only after
/// [`never()`], where the borrow checker does not look.
pub struct TypeOf<T: ?Sized>(PhantomData<fn(&T)>);

/// The condition of code that is there only for its types.
pub const __UNSEEN: bool = false;

/// Makes the code after it unreachable.
pub fn never() -> ! {
    unreachable!("a type probe ran")
}

impl<T: ?Sized> TypeOf<T> {
    /// What the probe evaluates to.
    pub const IT: Self = Self(PhantomData);

    /// Settles `T`.
    pub fn of((): (), _: &T) -> Self {
        Self::IT
    }
}

/// It holds a communicator, but no message can be sent through it.
pub trait Silent {}

impl<T: Silent + ?Sized> Silent for &T {}

/// A sequence of `&mut`.
pub trait HoldsUnique {}

impl<T: ?Sized> HoldsUnique for [&mut T] {}
impl<T: ?Sized> HoldsUnique for Vec<&mut T> {}
impl<T: ?Sized, const N: usize> HoldsUnique for [&mut T; N] {}
impl<C: HoldsUnique + ?Sized> HoldsUnique for &mut C {}
impl<C: HoldsUnique + ?Sized> HoldsUnique for Box<C> {}

macro_rules! chain {
    ($last:ident) => {};
    ($level:ident $next:ident $($rest:ident)*) => {
        pub struct $next<T: ?Sized>(PhantomData<fn(&T)>);

        impl<T: ?Sized> Deref for $level<T> {
            type Target = $next<T>;
            #[inline]
            fn deref(&self) -> &$next<T> {
                &$next(PhantomData)
            }
        }

        chain!($next $($rest)*);
    };
}
chain!(TypeOf Second Third Fourth Fifth Last);

macro_rules! answers {
    ($(#[$doc:meta] $method:ident { $($level:ident [$($bound:tt)*] => $answer:ty = $value:expr;)* })*) => {$($(
        impl<T: ?Sized> $level<T> where $($bound)* {
            #[$doc]
            #[inline]
            pub fn $method(&self) -> $answer {
                $value
            }
        }
    )*)*};
}
answers! {
    /// Whether its fields can be borrowed apart, which those behind a `Deref` cannot.
    fields {
        TypeOf [T: Builtin<Target: Deref>] => No = No;
        Second [T: Builtin] => Yes = Yes;
        Third [T: Deref] => No = No;
        Last [] => Yes = Yes;
    }
    /// Whether the way to its fields passes no `Deref` of the program's, which might do anything.
    is_plain {
        TypeOf [T: Plain<Target: Plain<Target: Deref>>] => bool = false;
        Second [T: Plain<Target: Plain>] => bool = true;
        Third [T: Plain<Target: Deref>] => bool = false;
        Fourth [T: Plain] => bool = true;
        Fifth [T: Deref] => bool = false;
        Last [] => bool = true;
    }
    /// Whether `*` on it is the standard one.
    is_pointer {
        TypeOf [T: Plain] => bool = true;
        Second [T: Container] => bool = true;
        Last [] => bool = false;
    }
    /// `Comm` is not `Sync`, so nothing that holds one is.
    holds_no_comm {
        TypeOf [T: Sync] => bool = true;
        Second [T: Silent] => bool = true;
        Last [] => bool = false;
    }
    /// Whether none of the program's own code can run when it is used.
    is_inert {
        TypeOf [T: Table] => bool = true;
        Last [] => bool = false;
    }
    /// The same, but for a `Managed`, whose waits change no value.
    is_data {
        TypeOf [T: Table] => bool = true;
        Second [T: IsManaged<Container: Table>] => bool = true;
        Last [] => bool = false;
    }
    /// Whether transfers may be pending in it.
    managed {
        TypeOf [T: IsManaged] => Yes = Yes;
        Last [] => No = No;
    }
    /// Whether its elements can be used through a shared borrow of it, which a `&mut` cannot.
    elements {
        TypeOf [T: HoldsUnique] => No = No;
        Last [] => Yes = Yes;
    }
    /// Whether it is inert as long as its elements are only copied.
    is_container {
        TypeOf [T: Container] => bool = true;
        Last [] => bool = false;
    }
    /// Whether its `nrows`, `ncols` and `dim` are ndarray's.
    is_array {
        TypeOf [T: Container] => bool = T::IS_ARRAY;
        Last [] => bool = false;
    }
    /// A value of the type, if it is an integer, for a footprint to cast to.
    operand {
        TypeOf [T: Integer + Table] => Operand<'static> = Operand::of(T::ZERO);
        Last [] => Operand<'static> = Operand::Unknown;
    }
}

impl<T: ?Sized> TypeOf<T> {
    /// Whether it is one of rayon's iterators, and no stand-in with the same methods.
    #[inline]
    #[must_use]
    pub fn is_rayon(&self) -> bool {
        std::any::type_name::<T>().starts_with("rayon::")
    }
}
