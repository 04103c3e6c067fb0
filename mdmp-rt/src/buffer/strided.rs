//! A writable view whose elements are not adjacent.

use std::marker::PhantomData;

pub(crate) struct Strided<'a, T> {
    first: *mut T,
    /// Length and stride in elements, outermost first.
    axes: Vec<(usize, isize)>,
    borrow: PhantomData<&'a mut T>,
}

impl<T: Copy> Strided<'_, T> {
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
