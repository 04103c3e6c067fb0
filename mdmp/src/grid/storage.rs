//! Where a rank keeps its cells.

use std::array::from_fn;
use std::ops::Range;

use mdmp_rt::extend::{AXES, Axes, StridedCopy, View};

use super::brick::{Brick, Margins, narrow};

/// One rank's array: its own cells, their halo, and padding around that.
#[derive(Clone, Copy, Debug)]
pub(super) struct Storage {
    pub(super) owned: Brick,
    /// The owned cells and their halo.
    pub(super) held: Brick,
    /// Where `held` lies in the array.
    view: View,
    /// The axes from slowest to fastest.
    pub(super) order: [usize; AXES],
    pub(super) padding: Margins,
    pub(super) len: usize,
}

impl Storage {
    /// `None` if its length overflows. A rank that owns nothing holds nothing.
    pub(super) fn new(
        owned: Brick,
        halo: Margins,
        padding: Margins,
        order: [usize; AXES],
    ) -> Option<Self> {
        let (mut held, mut extents, mut corner) = (owned, [0; AXES], [0; AXES]);
        if !owned.is_empty() {
            held = owned.grown(halo);
            corner = padding.map(|[before, _]| before);
            for (axis, padding) in padding.into_iter().enumerate() {
                let cells = held.range(axis).len();
                extents[axis] = padding.into_iter().try_fold(cells, usize::checked_add)?;
            }
        }
        let len = extents.into_iter().try_fold(1, usize::checked_mul)?;
        isize::try_from(len).is_ok().then(|| Self {
            owned,
            held,
            view: View::dense(0, extents, order).at(corner),
            order,
            padding,
            len,
        })
    }

    /// The array as one of `count` axes.
    pub(super) fn axes(&self, count: usize) -> Axes {
        let len =
            |axis: usize| self.padding[axis].iter().sum::<usize>() + self.held.range(axis).len();
        Axes {
            count,
            lens: from_fn(len),
            order: self.order,
        }
    }

    /// Where a box of held cells lies in the array.
    pub(super) fn view(&self, brick: &Brick) -> View {
        let corner = from_fn(|axis| (brick.start[axis] - self.held.start[axis]).cast_unsigned());
        self.view.at(corner)
    }

    /// The copy of such a box into a message, which a receive runs backwards. Its loops suit the way that it will run.
    pub(super) fn packing(&self, brick: &Brick, message: View, is_sent: bool) -> StridedCopy {
        match is_sent {
            true => brick.copy(self.view(brick), message),
            false => brick.copy(message, self.view(brick)).reversed(),
        }
    }

    pub(super) fn indexer<const D: usize>(&self) -> Indexer<D> {
        Indexer {
            first: narrow(self.held.start),
            extents: narrow(self.held.extents()),
            strides: narrow(self.view.strides),
            start: self.view.start,
        }
    }
}

/// Finds cells in one rank's array, as [`Layout::offset`](super::Layout::offset) does.
///
/// Unlike a layout it holds no communicator, so it can move to another thread.
#[derive(Clone, Copy, Debug)]
pub struct Indexer<const D: usize> {
    first: [isize; D],
    extents: [usize; D],
    pub(crate) strides: [usize; D],
    start: usize,
}

impl<const D: usize> Indexer<D> {
    /// Where the cell with this global index is in the array.
    ///
    /// # Panics
    /// If the cell is neither one of this rank's nor in their halo.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn offset(&self, index: [isize; D]) -> usize {
        let mut offset = self.start;
        for axis in 0..D {
            let cells = index[axis].wrapping_sub(self.first[axis]).cast_unsigned();
            if cells >= self.extents[axis] {
                self.refuse(index);
            }
            offset += cells * self.strides[axis];
        }
        offset
    }

    /// The offset that the cell with index 0 would have, held or not.
    pub(crate) fn origin(&self) -> isize {
        let before = |axis: usize| self.first[axis].wrapping_mul(self.strides[axis].cast_signed());
        (0..D)
            .map(before)
            .fold(self.start.cast_signed(), isize::wrapping_sub)
    }

    #[cold]
    #[track_caller]
    fn refuse(&self, index: [isize; D]) -> ! {
        let held: [Range<isize>; D] =
            from_fn(|axis| self.first[axis]..self.first[axis] + self.extents[axis].cast_signed());
        panic!("mdmp: this rank does not hold the cell {index:?}: with its halo it holds {held:?}")
    }
}
