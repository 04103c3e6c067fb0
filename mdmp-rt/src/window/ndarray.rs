//! ndarray's arrays as containers, and `s![]` as a subscript.

use ndarray::{ArrayBase, ArrayRef, Dimension, RawData, SliceInfo, SliceInfoElem};

use super::shape::{Container, Cut, End, Selects, Shape, Subscript};

impl<A, D: Dimension> Container for ArrayRef<A, D> {
    #[inline]
    fn shape(&self) -> Shape {
        Shape::new(ndarray::LayoutRef::shape(self), true)
    }
}

impl<S: RawData, D: Dimension> Container for ArrayBase<S, D> {
    #[inline]
    fn shape(&self) -> Shape {
        Shape::new(ArrayBase::shape(self), true)
    }
}

impl<const N: usize, I: Dimension, O: Dimension> Selects for SliceInfo<[SliceInfoElem; N], I, O> {
    fn subscript(&self) -> Option<Subscript> {
        let mut cuts = [Cut::FULL; N];
        for (cut, element) in cuts.iter_mut().zip(self.iter()) {
            // A step only thins out what lies between the ends.
            (cut.start, cut.end) = match *element {
                SliceInfoElem::Index(at) => (at as i64, End::Single),
                SliceInfoElem::Slice { start, end, .. } => (
                    start as i64,
                    end.map_or(End::Open, |end| End::Before(end as i64)),
                ),
                SliceInfoElem::NewAxis => return None,
            };
        }
        Some(Subscript::new(&cuts))
    }
}
