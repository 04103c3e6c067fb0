//! The views of a buffer that need a cast: as a plan's elements, as bytes to fill, and with gaps.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mdmp_engine::memory::copy;

use super::{Input, Output, Place};
use crate::element::{Element, Values};
#[cfg(feature = "ndarray")]
pub(crate) use strided::StridedView;
#[cfg(feature = "ndarray")]
pub(super) use strided::parts_of;

/// `T` itself, or an array of `T`: what the buffers of a plan or a handle for `T` may hold.
#[diagnostic::on_unimplemented(
    message = "a plan or handle for `{T}` cannot take a buffer of `{Self}`"
)]
#[expect(private_bounds, reason = "it seals the trait")]
pub trait MadeOf<T>: Element + Repeats<T> {}

impl<T: Element> MadeOf<T> for T {}
impl<T: Element, const N: usize> MadeOf<T> for [T; N] {}

/// # Safety
/// A value is `COUNT` of `T`, with nothing between them.
pub(crate) unsafe trait Repeats<T> {
    const COUNT: usize;
}

// SAFETY: it is itself.
unsafe impl<T> Repeats<T> for T {
    const COUNT: usize = 1;
}

// SAFETY: an array is its items.
unsafe impl<T, const N: usize> Repeats<T> for [T; N] {
    const COUNT: usize = N;
}

fn count<T, E: MadeOf<T>>(len: usize) -> usize {
    len.checked_mul(E::COUNT)
        .expect("the number of items is a usize")
}

impl<E: Element> Input<'_, E> {
    /// How many of a plan's elements it has.
    #[inline]
    pub fn item_count<T>(&self) -> usize
    where
        E: MadeOf<T>,
    {
        count::<T, E>(self.count())
    }

    /// Its elements as those of a plan.
    #[inline]
    pub fn items<T>(&self) -> &[T]
    where
        E: MadeOf<T>,
    {
        let len = count::<T, E>(self.data.len());
        // SAFETY: an `E` is `COUNT` values of `T`.
        unsafe { from_raw_parts(self.data.as_ptr().cast(), len) }
    }
}

impl<E: Element> Output<'_, E> {
    /// How many of a plan's elements it has.
    #[inline]
    pub fn item_count<T>(&self) -> usize
    where
        E: MadeOf<T>,
    {
        count::<T, E>(self.count())
    }

    /// Lets `change` work on the items. A buffer that is strided, or on a device, is copied for it and back.
    #[inline]
    pub fn with_items<T>(self, change: impl FnOnce(&mut [T]))
    where
        E: MadeOf<T>,
    {
        let change = |values: &mut [E]| {
            let len = count::<T, E>(values.len());
            // SAFETY: as for `Input::items`.
            change(unsafe { from_raw_parts_mut(values.as_mut_ptr().cast(), len) });
        };
        match self.place {
            Place::Slice(values) => change(values),
            Place::Resize(values) => change(values),
            _ => {
                let mut copy = self.as_input().data.into_owned();
                change(&mut copy);
                self.fill(Values::of(&copy));
            }
        }
    }

    /// Replaces its contents. Panics if its length is fixed and differs.
    #[inline(always)]
    pub(crate) fn fill(self, values: Values<'_, E>) {
        let (bytes, count) = (values.bytes(), values.count());
        match self.place {
            Place::Slice(slice) => {
                assert_eq!(slice.len(), count);
                // SAFETY: the lengths agree, and a shared and a unique borrow cannot overlap.
                unsafe { copy(bytes.as_ptr(), slice.as_mut_ptr().cast(), bytes.len()) };
            }
            Place::Resize(vec) => {
                vec.clear();
                vec.reserve(count);
                // SAFETY: there is room for the values, which the copy initialises.
                unsafe {
                    copy(bytes.as_ptr(), vec.as_mut_ptr().cast(), bytes.len());
                    vec.set_len(count);
                }
            }
            Place::Text(text) => text.replace((0..count).map(|nth| values.get(nth)).collect()),
            #[cfg(feature = "ndarray")]
            Place::Strided(view) => {
                assert_eq!(view.len(), count);
                view.fill(|nth| values.get(nth));
            }
            #[cfg(feature = "device")]
            Place::Device(array) => super::upload(&array.stream, &array.span, bytes),
        }
    }
}

#[cfg(feature = "ndarray")]
mod strided {
    use std::marker::PhantomData;

    use ndarray::{ArrayRef, Dimension};

    use super::{Place, from_raw_parts_mut};

    /// A writable view whose elements are not adjacent.
    pub(crate) struct StridedView<'a, T> {
        first: *mut T,
        /// Length and stride in elements, outermost first.
        axes: Vec<(usize, isize)>,
        borrow: PhantomData<&'a mut T>,
    }

    impl<'a, T: Copy> StridedView<'a, T> {
        /// # Safety
        /// Every element that the axes reach from `first` is initialised and lent uniquely for the
        /// view's lifetime.
        pub(crate) unsafe fn new(first: *mut T, axes: Vec<(usize, isize)>) -> Self {
            Self {
                first,
                axes,
                borrow: PhantomData,
            }
        }

        /// A slice as an array in row-major order.
        pub(in crate::buffer) fn of_rows(slice: &'a mut [T], shape: &[usize]) -> Self {
            assert_eq!(slice.len(), shape.iter().product::<usize>());
            // SAFETY: such axes reach each element of the slice once.
            unsafe { Self::new(slice.as_mut_ptr(), row_major(shape)) }
        }

        /// The same elements, with the axes in this order. They may then be a slice.
        pub(in crate::buffer) fn permuted(self, order: &[usize]) -> Place<'a, T> {
            assert!(
                order.len() == self.axes.len() && (0..order.len()).all(|it| order.contains(&it))
            );
            let axes: Vec<_> = order.iter().map(|&axis| self.axes[axis]).collect();
            let dense = row_major(&axes.iter().map(|it| it.0).collect::<Vec<_>>());
            if std::iter::zip(&axes, dense).all(|(&ours, dense)| ours == dense || ours.0 == 1) {
                // SAFETY: the view owns its elements, and they follow each other from the first.
                return Place::Slice(unsafe { from_raw_parts_mut(self.first, self.len()) });
            }
            Place::Strided(Self { axes, ..self })
        }

        pub(in crate::buffer) fn reborrow(&mut self) -> StridedView<'_, T> {
            // SAFETY: `self` lends its own elements.
            unsafe { StridedView::new(self.first, self.axes.clone()) }
        }

        /// The address of its first element, and its axes.
        pub(crate) fn parts(&self) -> (usize, Vec<(usize, isize)>) {
            (self.first.addr(), self.axes.clone())
        }

        pub(in crate::buffer) fn len(&self) -> usize {
            self.axes.iter().map(|&(len, _)| len).product()
        }

        pub(in crate::buffer) fn to_vec(&self) -> Vec<T> {
            let mut packed = Vec::with_capacity(self.len());
            // SAFETY: the view owns each element that it visits.
            let mut push = |at: *mut T| packed.push(unsafe { *at });
            visit(self.first, &self.axes, &mut push);
            packed
        }

        /// Gives each element, in order, the value for its number.
        pub(in crate::buffer) fn fill(self, value: impl Fn(usize) -> T) {
            let mut nth = 0;
            visit(self.first, &self.axes, &mut |at| {
                // SAFETY: the view owns each element that it visits.
                unsafe { *at = value(nth) };
                nth += 1;
            });
        }
    }

    /// An array's elements and its shape.
    pub(in crate::buffer) fn parts_of<T: Copy, D: Dimension>(
        array: &mut ArrayRef<T, D>,
    ) -> (Place<'_, T>, &[usize]) {
        let (first, shape) = (array.as_mut_ptr(), array.shape());
        // SAFETY: ndarray's own shape and strides reach distinct elements, which `array` lends. The shape
        // lies outside them.
        let place = unsafe {
            if array.is_standard_layout() {
                Place::Slice(from_raw_parts_mut(first, array.len()))
            } else {
                let axes =
                    std::iter::zip(shape, array.strides()).map(|(&len, &stride)| (len, stride));
                Place::Strided(StridedView::new(first, axes.collect()))
            }
        };
        (place, shape)
    }

    fn row_major(shape: &[usize]) -> Vec<(usize, isize)> {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>().cast_signed();
        (0..shape.len())
            .map(|axis| (shape[axis], stride(axis)))
            .collect()
    }

    fn visit<T>(first: *mut T, axes: &[(usize, isize)], each: &mut impl FnMut(*mut T)) {
        let step = |i: usize, stride: isize| first.wrapping_offset(i as isize * stride);
        match *axes {
            [] => each(first),
            [(len, stride)] => (0..len).for_each(|i| each(step(i, stride))),
            [(len, stride), ref inner @ ..] => {
                (0..len).for_each(|i| visit(step(i, stride), inner, each))
            }
        }
    }
}
