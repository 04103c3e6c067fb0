//! ndarray's arrays and views as buffers. Their elements travel in logical, row-major order.

use std::borrow::Cow;

use ndarray::{ArrayBase, ArrayRef, ArrayViewD, Data, DataMut, Dimension};

use super::containers::Many;
use super::raw::parts_of;
use super::{Buffer, BufferMut, Input, Lone, Output, Seal};
use crate::element::Element;

impl<T: Element, D: Dimension> Buffer<Many> for ArrayRef<T, D> {
    type Elem = T;
    const READ: Seal = Seal;
    fn input(&self) -> Input<'_, T> {
        let data = (self.as_slice()).map_or_else(|| Cow::Owned(packed(self)), Cow::Borrowed);
        Input::new(data, Lone(false), self.shape())
    }
}

impl<T: Element, D: Dimension> BufferMut<Many> for ArrayRef<T, D> {
    const WRITE: Seal = Seal;

    fn output(&mut self) -> Output<'_, T> {
        let (place, shape) = parts_of(self);
        Output::new(place, Lone(false), shape)
    }
}

/// The elements of an array in row-major order, with its axes taken in another `order`.
pub(super) fn permuted<T: Copy>(rows: &[T], shape: &[usize], order: &[usize]) -> Vec<T> {
    let array = ArrayViewD::from_shape(shape, rows).expect("it is the array's own shape");
    packed(&array.permuted_axes(order))
}

fn packed<T: Copy, D: Dimension>(array: &ArrayRef<T, D>) -> Vec<T> {
    let mut packed = Vec::with_capacity(array.len());
    array.iter().for_each(|&value| packed.push(value));
    packed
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
