//! ndarray's arrays and views as buffers. Their elements travel in logical, row-major order.

use std::borrow::Cow;

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dimension};

use super::containers::Many;
use super::strided::Strided;
use super::{Buffer, BufferMut, Input, Lone, Output, Place, Seal};
use crate::element::Element;

impl<T: Element, D: Dimension> Buffer<Many> for ArrayRef<T, D> {
    type Elem = T;
    const READ: Seal = Seal;
    fn input(&self) -> Input<'_, T> {
        let data = self.as_slice().map_or_else(
            || {
                let mut packed = Vec::with_capacity(self.len());
                self.iter().for_each(|&value| packed.push(value));
                Cow::Owned(packed)
            },
            Cow::Borrowed,
        );
        Input {
            data,
            lone: Lone(false),
        }
    }
}

impl<T: Element, D: Dimension> BufferMut<Many> for ArrayRef<T, D> {
    const WRITE: Seal = Seal;

    fn output(&mut self) -> Output<'_, T> {
        if self.is_standard_layout() {
            return Output::slice(self.as_slice_mut().expect("the layout is standard"));
        }
        let axes = std::iter::zip(self.shape(), self.strides());
        let axes = axes.map(|(&len, &stride)| (len, stride)).collect();
        // SAFETY: ndarray's own shape and strides reach distinct elements, which `self` lends.
        let view = unsafe { Strided::new(self.as_mut_ptr(), axes) };
        Output {
            place: Place::Strided(view),
            lone: Lone(false),
        }
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> Buffer<Many> for ArrayBase<S, D> {
    type Elem = T;
    const READ: Seal = Seal;
    fn input(&self) -> Input<'_, T> {
        ArrayRef::input(self)
    }
}

impl<T: Element, S: DataMut<Elem = T>, D: Dimension> BufferMut<Many> for ArrayBase<S, D> {
    const WRITE: Seal = Seal;

    fn output(&mut self) -> Output<'_, T> {
        ArrayRef::output(self)
    }
}
