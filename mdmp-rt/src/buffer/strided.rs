//! A writable view whose elements are not adjacent.

use std::marker::PhantomData;

use super::Place;

pub(crate) struct Strided<'a, T> {
    first: *mut T,
    /// Length and stride in elements, outermost first.
    axes: Vec<(usize, isize)>,
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T: Copy> Strided<'a, T> {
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
    pub(super) fn of_rows(slice: &'a mut [T], shape: &[usize]) -> Self {
        assert_eq!(slice.len(), shape.iter().product::<usize>());
        // SAFETY: such axes reach each element of the slice once.
        unsafe { Self::new(slice.as_mut_ptr(), row_major(shape)) }
    }

    /// The same elements, with the axes in this order. They may then be a slice.
    pub(super) fn permuted(self, order: &[usize]) -> Place<'a, T> {
        assert!(order.len() == self.axes.len() && (0..order.len()).all(|it| order.contains(&it)));
        let axes: Vec<_> = order.iter().map(|&axis| self.axes[axis]).collect();
        let dense = row_major(&axes.iter().map(|it| it.0).collect::<Vec<_>>());
        if std::iter::zip(&axes, dense).all(|(&ours, dense)| ours == dense || ours.0 == 1) {
            // SAFETY: the view owns its elements, and they follow each other from the first.
            return Place::Slice(unsafe { std::slice::from_raw_parts_mut(self.first, self.len()) });
        }
        Place::Strided(Self { axes, ..self })
    }

    pub(super) fn reborrow(&mut self) -> Strided<'_, T> {
        // SAFETY: `self` lends its own elements.
        unsafe { Strided::new(self.first, self.axes.clone()) }
    }

    /// The address of its first element, and its axes.
    pub(crate) fn parts(&self) -> (usize, Vec<(usize, isize)>) {
        (self.first.addr(), self.axes.clone())
    }

    pub(super) fn len(&self) -> usize {
        self.axes.iter().map(|&(len, _)| len).product()
    }

    pub(super) fn to_vec(&self) -> Vec<T> {
        let mut packed = Vec::with_capacity(self.len());
        visit(self.first, &self.axes, &mut |at| {
            // SAFETY: the view owns each element that it visits.
            packed.push(unsafe { *at });
        });
        packed
    }

    /// # Safety
    /// `from` points to `self.len()` valid values, at any alignment.
    pub(super) unsafe fn fill(self, mut from: *const T) {
        // SAFETY: the view owns each element, and reads one value for each.
        visit(self.first, &self.axes, &mut |at| unsafe {
            *at = from.read_unaligned();
            from = from.add(1);
        });
    }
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
