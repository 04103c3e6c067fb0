//! Boxes of global indices.
//!
//! Inside this module every grid has four axes. Those that the user's grid lacks come last and
//! have one cell.

use std::array::from_fn;
use std::ops::Range;

use mdmp_rt::extend::{AXES, StridedCopy, Tiling, View};

/// The cells from `start` up to, but not including, `end` along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Brick {
    pub(super) start: [isize; AXES],
    pub(super) end: [isize; AXES],
}

/// A number of cells before and after a box, for each axis.
pub(super) type Margins = [[usize; 2]; AXES];

/// The user's values for each axis, with `filler` for the axes that the grid lacks.
pub(super) fn widen<T: Clone, const D: usize>(values: [T; D], filler: T) -> [T; AXES] {
    from_fn(|axis| values.get(axis).unwrap_or(&filler).clone())
}

/// The values for the user's axes.
pub(super) fn narrow<T: Copy, const D: usize>(values: [T; AXES]) -> [T; D] {
    from_fn(|axis| values[axis])
}

impl Brick {
    pub(super) const EMPTY: Self = Self {
        start: [0; AXES],
        end: [0; AXES],
    };

    pub(super) fn whole(shape: [usize; AXES]) -> Self {
        Self::from_ranges(shape.map(|len| 0..len.cast_signed()))
    }

    /// The nth tile of a box that begins at 0.
    pub(super) fn tile(tiling: &Tiling, nth: usize) -> Self {
        let (corner, extents) = tiling.tile(nth);
        Self::whole(extents).moved(corner.map(usize::cast_signed))
    }

    pub(super) fn from_ranges(ranges: [Range<isize>; AXES]) -> Self {
        Self {
            start: from_fn(|axis| ranges[axis].start),
            end: from_fn(|axis| ranges[axis].end),
        }
    }

    pub(super) fn range(&self, axis: usize) -> Range<isize> {
        self.start[axis]..self.end[axis]
    }

    pub(super) fn ranges<const D: usize>(&self) -> [Range<isize>; D] {
        from_fn(|axis| self.range(axis))
    }

    pub(super) fn with_range(mut self, axis: usize, range: Range<isize>) -> Self {
        (self.start[axis], self.end[axis]) = (range.start, range.end);
        self
    }

    pub(super) fn extents(&self) -> [usize; AXES] {
        from_fn(|axis| self.range(axis).len())
    }

    pub(super) fn is_empty(&self) -> bool {
        (0..AXES).any(|axis| self.range(axis).is_empty())
    }

    pub(super) fn cells(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        self.extents().iter().product()
    }

    /// The cells in both, if there are any.
    pub(super) fn meet(&self, other: &Self) -> Option<Self> {
        let both = Self {
            start: from_fn(|axis| self.start[axis].max(other.start[axis])),
            end: from_fn(|axis| self.end[axis].min(other.end[axis])),
        };
        (!both.is_empty()).then_some(both)
    }

    pub(super) fn grown(&self, margins: Margins) -> Self {
        Self {
            start: from_fn(|axis| self.start[axis] - margins[axis][0].cast_signed()),
            end: from_fn(|axis| self.end[axis] + margins[axis][1].cast_signed()),
        }
    }

    pub(super) fn moved(&self, by: [isize; AXES]) -> Self {
        Self {
            start: from_fn(|axis| self.start[axis] + by[axis]),
            end: from_fn(|axis| self.end[axis] + by[axis]),
        }
    }

    /// The copy of its cells, of which there must be some, from where they lie in one array to another.
    pub(super) fn copy(&self, from: View, to: View) -> StridedCopy {
        StridedCopy::new(self.extents(), from, to)
    }

    /// Every index, with the axes running from slowest to fastest in `order`.
    pub(super) fn indices(self, order: [usize; AXES]) -> impl Iterator<Item = [isize; AXES]> {
        let first = (!self.is_empty()).then_some(self.start);
        std::iter::successors(first, move |&index| {
            let mut next = index;
            for axis in order.into_iter().rev() {
                next[axis] += 1;
                if next[axis] < self.end[axis] {
                    return Some(next);
                }
                next[axis] = self.start[axis];
            }
            None
        })
    }
}

/// The axes in their own order.
pub(super) const ROW_MAJOR: [usize; AXES] = [0, 1, 2, 3];
