//! Questions about the type of a place that is not evaluated. They are answered as in `probe`, by
//! the first of several types along a chain of `Deref`s whose method exists.

use std::cell::{Ref, RefMut};
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::Operand;
use super::footprint::{Integer, Table};
use super::shape::Container;
use crate::comm::{Cartesian, Comm, Graph};
use crate::overlap::managed::{IsManaged, No, Yes};
use crate::request::Request;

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

/// The pointers through which rustc still tells fields apart.
pub trait Builtin {
    type Target: ?Sized;
}

impl<T: ?Sized> Builtin for &T {
    type Target = T;
}

impl<T: ?Sized> Builtin for &mut T {
    type Target = T;
}

impl<T: ?Sized> Builtin for Box<T> {
    type Target = T;
}

/// The pointers whose `Deref` always leads to the same place, and does no more.
pub trait Standard {
    type Target: ?Sized;
}

macro_rules! standard {
    ($($pointer:ty),*) => {$(
        impl<T: ?Sized> Standard for $pointer {
            type Target = T;
        }
    )*};
}
standard!(&T, &mut T, Box<T>, Rc<T>, Arc<T>, Ref<'_, T>, RefMut<'_, T>);
standard!(
    MutexGuard<'_, T>,
    RwLockReadGuard<'_, T>,
    RwLockWriteGuard<'_, T>
);

impl<const N: usize> Standard for Cartesian<N> {
    type Target = Comm;
}

impl Standard for Graph {
    type Target = Comm;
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
        TypeOf [T: Builtin<Target: Deref>] => Joined = Joined;
        Second [T: Builtin] => Apart = Apart;
        Third [T: Deref] => Joined = Joined;
        Last [] => Apart = Apart;
    }
    /// Whether the way to its fields passes no `Deref` of the program's, which might do anything.
    is_plain {
        TypeOf [T: Standard<Target: Standard<Target: Deref>>] => bool = false;
        Second [T: Standard<Target: Standard>] => bool = true;
        Third [T: Standard<Target: Deref>] => bool = false;
        Fourth [T: Standard] => bool = true;
        Fifth [T: Deref] => bool = false;
        Last [] => bool = true;
    }
    /// Whether `*` on it is the standard one.
    is_pointer {
        TypeOf [T: Standard] => bool = true;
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
        TypeOf [T: HoldsUnique] => Joined = Joined;
        Last [] => Apart = Apart;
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

/// A transfer on one field leaves the others free.
#[derive(Clone, Copy)]
pub struct Apart;

impl Apart {
    #[inline]
    pub fn are_apart(self) -> bool {
        true
    }

    /// Precedes a staged receive's landing.
    #[inline]
    pub fn land_later(self) {}

    /// Leaves a kernel its form for a `Managed`.
    #[inline]
    pub fn allow<T>(self, managed: T) -> T {
        managed
    }
}

/// A transfer on one field holds them all, so it must complete where it starts.
#[derive(Clone, Copy)]
pub struct Joined;

impl Joined {
    #[inline]
    pub fn are_apart(self) -> bool {
        false
    }

    /// That form would not pass the borrow checker, so the kernel waits at its first use instead.
    #[inline]
    pub fn allow<T>(self, _: T) -> No {
        No
    }

    /// Hides from the borrow checker a landing that has happened at the start.
    pub fn land_later(self) -> ! {
        unreachable!("a receive behind a `Deref` outlasted its start")
    }
}

/// No other crate can name it, so no other type is ever handed a request.
pub trait Keeps {
    type Deferred<'a>;
    fn keep(request: Option<Request<'_>>) -> Self::Deferred<'_>;
}

impl Keeps for Apart {
    type Deferred<'a> = Option<Request<'a>>;
    #[inline]
    fn keep(request: Option<Request<'_>>) -> Option<Request<'_>> {
        request
    }
}

impl Keeps for Joined {
    type Deferred<'a> = Option<Request<'static>>;
    #[inline]
    fn keep(request: Option<Request<'_>>) -> Option<Request<'static>> {
        request?.wait();
        None
    }
}

/// Leaves a request on a field in flight if the fields are apart, and otherwise completes it.
#[inline]
pub fn keep<'a, K: Keeps>(_: K, request: impl Into<Option<Request<'a>>>) -> K::Deferred<'a> {
    K::keep(request.into())
}
