//! A rank's array as ndarray views.

use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, ShapeBuilder, StrideShape};

use super::brick::Brick;
use super::layout::Layout;

type Axes<const D: usize> = Dim<[usize; D]>;

const FITS: &str = "a box of held cells lies inside the array";

/// Views have the grid's axes whatever their order in memory, and count from 0 at their first cell.
/// Each method panics if `field` is not [`len`](Self::len) long.
impl<const D: usize> Layout<D>
where
    Axes<D>: Dimension,
{
    /// The cells that this rank owns.
    #[must_use]
    #[track_caller]
    pub fn view<'a, T>(&self, field: &'a [T]) -> ArrayView<'a, T, Axes<D>> {
        let (shape, start) = self.locate(&self.geometry.storage.owned, field.len());
        ArrayView::from_shape(shape, &field[start..]).expect(FITS)
    }

    /// The cells that this rank owns, for writing.
    #[must_use]
    #[track_caller]
    pub fn view_mut<'a, T>(&self, field: &'a mut [T]) -> ArrayViewMut<'a, T, Axes<D>> {
        let (shape, start) = self.locate(&self.geometry.storage.owned, field.len());
        ArrayViewMut::from_shape(shape, &mut field[start..]).expect(FITS)
    }

    /// The cells that this rank owns and their halo.
    #[must_use]
    #[track_caller]
    pub fn view_with_halo<'a, T>(&self, field: &'a [T]) -> ArrayView<'a, T, Axes<D>> {
        let (shape, start) = self.locate(&self.geometry.storage.held, field.len());
        ArrayView::from_shape(shape, &field[start..]).expect(FITS)
    }

    /// The cells that this rank owns and their halo, for writing.
    #[must_use]
    #[track_caller]
    pub fn view_with_halo_mut<'a, T>(&self, field: &'a mut [T]) -> ArrayViewMut<'a, T, Axes<D>> {
        let (shape, start) = self.locate(&self.geometry.storage.held, field.len());
        ArrayViewMut::from_shape(shape, &mut field[start..]).expect(FITS)
    }

    #[track_caller]
    fn locate(&self, brick: &Brick, len: usize) -> (StrideShape<Axes<D>>, usize) {
        let expected = self.len();
        assert!(
            len == expected,
            "mdmp: the field has {len} elements, but its layout needs {expected} on this rank"
        );
        let dim = |values: &[usize]| {
            let mut dim = Axes::<D>::zeros(D);
            (0..D).for_each(|axis| dim[axis] = values[axis]);
            dim
        };
        let shape = dim(&brick.extents());
        if brick.is_empty() {
            return (shape.into(), 0);
        }
        let view = self.geometry.storage.view(brick);
        (shape.strides(dim(&view.strides)), view.start)
    }
}
