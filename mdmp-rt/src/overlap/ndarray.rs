//! ndarray's arrays as containers, and `s![]` as a subscript.

use std::hash::Hash;

use ndarray::{ArrayBase, ArrayRef, Dimension, RawData, SliceInfo, SliceInfoElem};

use super::footprint::{Ask, Bounds, Sample, Span, Table, within};
use super::shape::{Container, Cut, End, Selects, Shape, Subscript};

impl<A, D: Dimension> Container for ArrayRef<A, D> {
    const IS_ARRAY: bool = true;

    #[inline]
    fn shape(&self) -> Shape {
        Shape::new::<A>(ndarray::LayoutRef::shape(self), true)
    }
}

impl<S: RawData, D: Dimension> Container for ArrayBase<S, D> {
    const IS_ARRAY: bool = true;

    #[inline]
    fn shape(&self) -> Shape {
        Shape::new::<S::Elem>(ArrayBase::shape(self), true)
    }
}

impl<A: Table, D: Dimension> Table for ArrayRef<A, D> {
    fn ask_type(ask: Ask, fixed: usize) -> Option<Bounds> {
        match fixed.checked_sub(D::NDIM?) {
            Some(deeper) => A::ask_type(ask, deeper),
            None => ask.about_type(D::NDIM? - fixed, true),
        }
    }

    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        let Some((ours, inner)) = at.split_at_checked(self.ndim()) else {
            return Container::shape(self).ask(ask, at.len());
        };
        let ask = match (ask, inner) {
            _ if A::IS_UNIQUE => return None,
            (Ask::Item, []) => Ask::Value,
            _ => ask,
        };
        let part = self.slice_each_axis(|it| within(ours[it.axis.0], it.len).into());
        match part.as_slice_memory_order() {
            Some(items) => A::ask_each(items, ask, inner),
            None => {
                (part.iter()).try_fold(Bounds::NONE, |all, it| Some(all.or(it.ask(ask, inner)?)))
            }
        }
    }

    fn sample(&self, sample: &mut Sample) {
        Container::shape(self).hash(&mut sample.hasher);
        let items = self.as_slice_memory_order().unwrap_or_default();
        items.sample(sample);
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
