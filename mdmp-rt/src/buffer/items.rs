//! A buffer as a slice of a plan's element.

use crate::element::Element;

/// `T` itself, or an array of `T`: what the buffers of a plan or a handle for `T` may hold.
#[diagnostic::on_unimplemented(
    message = "a plan or handle for `{T}` cannot take a buffer of `{Self}`"
)]
#[expect(private_bounds, reason = "it seals the trait")]
pub trait MadeOf<T>: Element + Repeats<T> {}

impl<T: Element> MadeOf<T> for T {}
impl<T: Element, const N: usize> MadeOf<T> for [T; N] {}

/// A value is `COUNT` of `T`, with nothing between them.
pub(crate) trait Repeats<T> {
    const COUNT: usize;
}

impl<T> Repeats<T> for T {
    const COUNT: usize = 1;
}

impl<T, const N: usize> Repeats<T> for [T; N] {
    const COUNT: usize = N;
}
