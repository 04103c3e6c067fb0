//! Questions about a type that get an answer whatever the type is.
//!
//! A method here exists only for the types that say yes. For the others, method lookup derefs to a
//! fallback of the same name that says no.

use std::marker::PhantomData;
use std::ops::Deref;

use super::shape::{Container, Integer, Selects, Shape, Subscript};
use super::{Cells, Extent};
use crate::transfer::Request;

/// Asks about a value.
pub struct Probe<'a, T: ?Sized>(pub &'a T);

impl<T: Integer> Probe<'_, T> {
    /// The number.
    #[inline]
    pub fn extent(&self) -> Extent {
        self.0.extent()
    }
}

impl<T: Container + ?Sized> Probe<'_, T> {
    /// The container's axes.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.0.shape()
    }
}

impl<T: Selects> Probe<'_, T> {
    /// What it selects.
    #[inline]
    pub fn subscript(&self) -> Subscript {
        self.0.subscript().unwrap_or(Subscript::OPAQUE)
    }
}

impl<T: Sync + ?Sized> Probe<'_, T> {
    /// `Comm` is not `Sync`, so nothing that holds one is.
    #[inline]
    pub fn holds_no_comm(&self) -> bool {
        true
    }
}

impl<T: ?Sized> Deref for Probe<'_, T> {
    type Target = Opaque;
    #[inline]
    fn deref(&self) -> &Opaque {
        &Opaque
    }
}

/// Asks about a container and a subscript at once, which is less for rustc to check.
pub struct Indexed<'a, C: ?Sized, I>(pub &'a C, pub &'a I);

impl<C: Container + ?Sized, I: Selects> Indexed<'_, C, I> {
    /// The cells of `container[subscript]`.
    #[inline(always)]
    pub fn cells(&self) -> Cells {
        self.0.shape().index(Probe(self.1).subscript())
    }
}

impl<C: ?Sized, I> Deref for Indexed<'_, C, I> {
    type Target = Opaque;
    #[inline]
    fn deref(&self) -> &Opaque {
        &Opaque
    }
}

/// The cautious answers.
pub struct Opaque;

impl Opaque {
    #[inline]
    pub fn cells(&self) -> Cells {
        Cells::WHOLE
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        Extent::UNKNOWN
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        Shape::OPAQUE
    }

    #[inline]
    pub fn subscript(&self) -> Subscript {
        Subscript::OPAQUE
    }

    #[inline]
    pub fn holds_no_comm(&self) -> bool {
        false
    }
}

/// Asks whether the fields of a `T` can be borrowed apart, which those behind a `Deref` cannot.
///
/// Other fields may be lent out when it asks, so generated code names the value only after
/// [`never()`], where the borrow checker does not look.
pub struct TypeOf<T: ?Sized>(PhantomData<fn(&T)>);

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

macro_rules! levels {
    ($($level:ident where [$($bound:tt)*] => $answer:ident, else $next:ty = $value:expr;)*) => {$(
        impl<T: ?Sized> $level<T> where $($bound)* {
            /// How its fields are borrowed.
            #[inline]
            pub fn fields(&self) -> $answer {
                $answer
            }
        }

        impl<T: ?Sized> Deref for $level<T> {
            type Target = $next;
            #[inline]
            fn deref(&self) -> &$next {
                &$value
            }
        }
    )*};
}

pub struct Pointer<T: ?Sized>(PhantomData<fn(&T)>);
pub struct Smart<T: ?Sized>(PhantomData<fn(&T)>);
pub struct Plain;

levels! {
    TypeOf where [T: Builtin<Target: Deref>] => Joined, else Pointer<T> = Pointer(PhantomData);
    Pointer where [T: Builtin] => Apart, else Smart<T> = Smart(PhantomData);
    Smart where [T: Deref] => Joined, else Plain = Plain;
}

impl Plain {
    #[inline]
    pub fn fields(&self) -> Apart {
        Apart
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
}

/// A transfer on one field holds them all, so it must complete where it starts.
#[derive(Clone, Copy)]
pub struct Joined;

impl Joined {
    #[inline]
    pub fn are_apart(self) -> bool {
        false
    }

    /// Hides from the borrow checker a landing that has happened at the start.
    pub fn land_later(self) -> ! {
        unreachable!("a receive behind a `Deref` outlasted its start")
    }
}

/// No other crate can name it, so no other type is ever handed a request.
pub trait Keeps {
    type Kept<'a>;
    fn keep(request: Option<Request<'_>>) -> Self::Kept<'_>;
}

impl Keeps for Apart {
    type Kept<'a> = Option<Request<'a>>;
    #[inline]
    fn keep(request: Option<Request<'_>>) -> Option<Request<'_>> {
        request
    }
}

impl Keeps for Joined {
    type Kept<'a> = Option<Request<'static>>;
    #[inline]
    fn keep(request: Option<Request<'_>>) -> Option<Request<'static>> {
        request?.wait();
        None
    }
}

/// Leaves a request on a field in flight if the fields are apart, and otherwise completes it.
#[inline]
pub fn keep<'a, K: Keeps>(_: K, request: impl Into<Option<Request<'a>>>) -> K::Kept<'a> {
    K::keep(request.into())
}
