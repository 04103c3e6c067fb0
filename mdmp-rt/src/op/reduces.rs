//! Which operators suit which buffers.

use super::Operator;
use crate::element::Element;

/// An operator for buffers of `T`. `M` is inferred: a closure may take whole arrays or their items.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine values of type `{T}`",
    label = "no such operator for `{T}`",
    note = "a closure works for any element: `op = |a: {T}, b: {T}| ..`"
)]
pub trait Reduces<T, M>: Operator<Self::Operand> + sealed::Sealed<T, M> {
    /// `T`, or its item.
    type Operand: Element;
}

pub(crate) mod sealed {
    pub trait Sealed<T, M> {}
    pub struct Whole;
    pub struct Items;
}

impl<T: Element, O: Operator<T>> sealed::Sealed<T, sealed::Whole> for O {}
#[diagnostic::do_not_recommend]
impl<T: Element, O: Operator<T>> Reduces<T, sealed::Whole> for O {
    type Operand = T;
}

impl<T: Element, F: Fn(T, T) -> T, const N: usize> sealed::Sealed<[T; N], sealed::Items> for F {}
#[diagnostic::do_not_recommend]
impl<T: Element, F: Fn(T, T) -> T, const N: usize> Reduces<[T; N], sealed::Items> for F {
    type Operand = T;
}
