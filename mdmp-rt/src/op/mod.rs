//! Reduction operators.
//!
//! Each operator is a constant, which the prelude holds, and a type of the same name in this
//! module, for bounds such as `op::Sum: Operator<T>`.

#[allow(unsafe_code)]
mod combining;
pub(crate) mod reduces;
#[cfg(any(feature = "glam", feature = "nalgebra"))]
mod vectors;

use mdmp_engine::OpName;

use crate::element::Element;
pub(crate) use combining::{Builtin, Combining, Owner, on_copy};

/// A way to combine two `T`: an operator such as [`Sum`](struct@Sum), or a closure `|a: T, b: T| ..`.
///
/// It must be associative. It need not be commutative: `a` always stands for lower ranks than `b`.
///
/// Generic code asks for an operator with a bound, and an element of your own may implement one:
///
/// ```
/// use mdmp::op::{self, Operator};
/// use mdmp::prelude::*;
///
/// fn total<T: mdmp::Element>(comm: &Comm, mut value: T) -> T
/// where
///     op::Sum: Operator<T>,
/// {
///     allreduce!(comm, &mut value, op = Sum);
///     value
/// }
///
/// #[derive(Clone, Copy, mdmp::Element)]
/// struct Metres(f64);
///
/// impl Operator<Metres> for op::Sum {
///     fn apply(&self, a: Metres, b: Metres) -> Metres {
///         Metres(a.0 + b.0)
///     }
/// }
///
/// mdmp::run_threads(3, |comm| {
///     assert_eq!(total(comm, 2_u8), 6);
///     assert_eq!(total(comm, Metres(0.5)).0, 1.5);
/// });
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine values of type `{T}`",
    label = "no such operator for `{T}`",
    note = "a closure works for any element: `op = |a: {T}, b: {T}| ..`"
)]
pub trait Operator<T> {
    /// Combines two values.
    fn apply(&self, a: T, b: T) -> T;

    #[doc(hidden)]
    const BUILTIN: Option<Builtin<T>> = None;
}

impl<T, F: Fn(T, T) -> T> Operator<T> for F {
    #[inline]
    fn apply(&self, a: T, b: T) -> T {
        self(a, b)
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The constants alone: importing the types too would clash with `std::ops`.
        #[allow(non_upper_case_globals)]
        pub(crate) mod constants {
            $($(#[$doc])* pub const $name: super::$name = super::$name {};)*
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default)]
            #[non_exhaustive]
            pub struct $name {}

            impl<T: Element, const N: usize> Operator<[T; N]> for $name
            where
                Self: Operator<T>,
            {
                #[inline]
                fn apply(&self, a: [T; N], b: [T; N]) -> [T; N] {
                    std::array::from_fn(|i| self.apply(a[i], b[i]))
                }

                const BUILTIN: Option<Builtin<[T; N]>> = Builtin::like(<Self as Operator<T>>::BUILTIN);
            }
        )*
    };
}

operators! {
    /// Adds numbers. Integers wrap on overflow, in every build.
    Sum,
    /// Multiplies numbers. Integers wrap on overflow, in every build.
    Prod,
    /// The least number. As with `f64::min`, a NaN loses to any other value.
    Min,
    /// The greatest number. As with `f64::max`, a NaN loses to any other value.
    Max,
    /// Whether every `bool` is true.
    And,
    /// Whether any `bool` is true.
    Or,
    /// Bitwise and of integers or `bool`.
    BitAnd,
    /// Bitwise or of integers or `bool`.
    BitOr,
    /// Bitwise exclusive or of integers or `bool`.
    BitXor,
    /// Of `(value, index)` pairs, the one with the least value, and among equals the least index.
    MinLoc,
    /// Of `(value, index)` pairs, the one with the greatest value, and among equals the least index.
    MaxLoc,
}
pub use constants::*;

macro_rules! define {
    ($type:ty: $($name:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl Operator<$type> for $name {
            #[inline]
            fn apply(&self, $a: $type, $b: $type) -> $type {
                $body
            }

            const BUILTIN: Option<Builtin<$type>> = Builtin::of::<Self>(OpName::$name);
        }
    )*};
}

/// Whether `b` replaces `a`, given whether it is strictly better. Only a NaN is unordered with itself.
#[inline]
fn replaces<T: PartialOrd>(a: T, better: bool) -> bool {
    better || a.partial_cmp(&a).is_none()
}

macro_rules! ordered {
    ($($type:ty)*) => {$(
        define! { $type:
            Min |a, b| if replaces(a, b < a) { b } else { a };
            Max |a, b| if replaces(a, b > a) { b } else { a };
        }
        define! { ($type, usize):
            MinLoc |a, b| if replaces(a.0, b.0 < a.0 || (b.0 == a.0 && b.1 < a.1)) { b } else { a };
            MaxLoc |a, b| if replaces(a.0, b.0 > a.0 || (b.0 == a.0 && b.1 < a.1)) { b } else { a };
        }
    )*};
}

macro_rules! bitwise {
    ($($type:ty)*) => {$(
        define! { $type: BitAnd |a, b| a & b; BitOr |a, b| a | b; BitXor |a, b| a ^ b; }
    )*};
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        define! { $type: Sum |a, b| a.wrapping_add(b); Prod |a, b| a.wrapping_mul(b); }
        ordered!($type);
        bitwise!($type);
    )*};
}

macro_rules! fields {
    ($($type:ty)*) => {$(
        define! { $type: Sum |a, b| a + b; Prod |a, b| a * b; }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
fields!(f32 f64);
ordered!(f32 f64);
#[cfg(feature = "complex")]
fields!(num_complex::Complex<f32> num_complex::Complex<f64>);
bitwise!(bool);
define! { bool: And |a, b| a && b; Or |a, b| a || b; }
