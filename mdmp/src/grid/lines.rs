//! Visits a rank's cells a line at a time.

use mdmp_rt::progress;

use super::brick::Brick;
use super::layout::Geometry;

/// Tens of microseconds of light work.
const CELLS_BETWEEN_POLLS: usize = 1 << 14;

impl Geometry {
    /// The fastest axis.
    pub(super) fn along(&self) -> usize {
        self.storage.order[self.axes - 1]
    }

    /// Shows `work` each line of a box and the index of its first cell, in the array's order.
    pub(super) fn for_each_line<T>(
        &self,
        brick: Brick,
        cells: &mut [T],
        work: &mut impl FnMut(&mut [T], &[isize]),
    ) {
        if brick.is_empty() {
            return;
        }
        let (storage, along) = (&self.storage, self.along());
        let mut across = storage.order.into_iter().filter(|&axis| axis != along);
        let [a, b, c] = [(); 3].map(|()| across.next().expect("a grid has four axes here"));
        let (view, extents) = (storage.view(&brick), brick.extents());
        let (mut first, mut unpolled) = (brick.start, 0);
        for i in 0..extents[a] {
            for j in 0..extents[b] {
                for k in 0..extents[c] {
                    let mut at = view.start;
                    for (axis, steps) in [(a, i), (b, j), (c, k)] {
                        first[axis] = brick.start[axis] + steps.cast_signed();
                        at += steps * view.strides[axis];
                    }
                    work(&mut cells[at..][..extents[along]], &first[..self.axes]);
                    unpolled += extents[along];
                    if unpolled >= CELLS_BETWEEN_POLLS {
                        unpolled = 0;
                        progress();
                    }
                }
            }
        }
    }
}
