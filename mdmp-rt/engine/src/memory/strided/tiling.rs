//! Cuts a box into tiles that fit a cache.

use std::array::from_fn;

use super::{AXES, View};

/// Equal tiles, except at the far ends. They are computed, not listed, so a plan stays small.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    extents: [usize; AXES],
    tile: [usize; AXES],
    /// Tiles are counted with these axes from slowest to fastest.
    order: [usize; AXES],
}

impl Tiling {
    /// Tiles of at most `cells`, with long rows both in an array whose axes run from slowest to
    /// fastest as in `from`, and in one where they run as in `to`.
    pub fn new(
        extents: [usize; AXES],
        from: [usize; AXES],
        to: [usize; AXES],
        cells: usize,
    ) -> Self {
        let mut tile = [1; AXES];
        // The adjacent cells of a tile in one array, and the axis along which that could grow.
        let row = |tile: [usize; AXES], order: [usize; AXES]| {
            let mut len = 1;
            order.into_iter().rev().find_map(|axis| {
                len *= tile[axis];
                (tile[axis] < extents[axis]).then_some((len, axis))
            })
        };
        while let (Some(read), Some(written)) = (row(tile, from), row(tile, to)) {
            // A short row costs more to write than to read: it shares its first and last lines.
            let (_, axis) = if written.0 <= 2 * read.0 {
                written
            } else {
                read
            };
            let across = tile.iter().product::<usize>() / tile[axis];
            let longer = (2 * tile[axis]).min(extents[axis]).min(cells / across);
            if longer <= tile[axis] {
                break;
            }
            tile[axis] = longer;
        }
        // Evens the tiles out, so that the last is no sliver.
        let even = |axis: usize| {
            let extent = extents[axis].max(1);
            extent.div_ceil(extent.div_ceil(tile[axis]))
        };
        Self {
            extents,
            tile: from_fn(even),
            order: from,
        }
    }

    fn counts(&self) -> [usize; AXES] {
        from_fn(|axis| self.extents[axis].div_ceil(self.tile[axis]))
    }

    /// The number of tiles.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.counts().iter().product()
    }

    /// The cells of the largest tile.
    pub(crate) fn most_cells(&self) -> usize {
        self.tile.iter().product()
    }

    /// A tile of these extents with no gaps, and its axes in the order that tiles are counted in.
    pub(crate) fn packed(&self, extents: [usize; AXES]) -> View {
        View::dense(0, extents, self.order)
    }

    /// A tile's first corner and its extents.
    pub fn tile(&self, mut nth: usize) -> ([usize; AXES], [usize; AXES]) {
        let (counts, mut corner) = (self.counts(), [0; AXES]);
        for axis in self.order.into_iter().rev() {
            corner[axis] = nth % counts[axis] * self.tile[axis];
            nth /= counts[axis];
        }
        let extents = from_fn(|axis| self.tile[axis].min(self.extents[axis] - corner[axis]));
        (corner, extents)
    }
}
