//! A buffer as a slice of a plan's element.

use super::{Input, Output, Place};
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

fn count<T, E: MadeOf<T>>(len: usize) -> usize {
    len.checked_mul(E::COUNT)
        .expect("the number of items is a usize")
}

impl<E: Element> Input<'_, E> {
    #[inline]
    pub(crate) fn items<T>(&self) -> &[T]
    where
        E: MadeOf<T>,
    {
        // SAFETY: the trait is sealed, and an `E` is `COUNT` values of `T`.
        unsafe {
            std::slice::from_raw_parts(self.data.as_ptr().cast(), count::<T, E>(self.data.len()))
        }
    }
}

impl<E: Element> Output<'_, E> {
    #[inline]
    pub(crate) fn item_count<T>(&self) -> usize
    where
        E: MadeOf<T>,
    {
        count::<T, E>(self.count())
    }

    /// Lets `change` work on the items. A strided buffer is packed for it, and unpacked afterwards.
    #[inline]
    pub(crate) fn with_items<T>(self, change: impl FnOnce(&mut [T]))
    where
        E: MadeOf<T>,
    {
        let change = |values: &mut [E]| {
            // SAFETY: as for `Input::items`.
            change(unsafe {
                std::slice::from_raw_parts_mut(
                    values.as_mut_ptr().cast(),
                    count::<T, E>(values.len()),
                )
            });
        };
        match self.place {
            Place::Slice(values) => change(values),
            Place::Resize(values) => change(values),
            #[cfg(feature = "ndarray")]
            Place::Strided(view) => {
                let mut packed = view.to_vec();
                change(&mut packed);
                // SAFETY: there is a value for each element.
                unsafe { view.fill(packed.as_ptr()) };
            }
        }
    }
}
