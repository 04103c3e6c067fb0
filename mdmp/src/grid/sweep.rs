//! Cuts a rank's cells into the blocks that `Halo::overlap` visits.

use mdmp_rt::extend::Tiling;

use super::brick::{Brick, Margins};
use super::storage::Storage;

/// Tens of microseconds of a light stencil: a poll costs little beside it, and a link stays busy.
const CELLS_BETWEEN_POLLS: usize = 1 << 16;

/// Blocks that cover the owned cells once. They never depend on timing, so runs repeat exactly.
#[derive(Debug)]
pub(super) struct Sweep {
    interior: Brick,
    strips: Tiling,
    pub(super) rim: Vec<Brick>,
}

impl Sweep {
    pub(super) fn new(storage: &Storage, widths: Margins) -> Self {
        let (mut interior, mut rim) = (storage.owned, Vec::new());
        for axis in storage.order {
            let ([before, after], all) =
                (widths[axis].map(usize::cast_signed), interior.range(axis));
            let start = all.end.min(all.start + before);
            let end = start.max(all.end - after);
            let slabs = [all.start..start, end..all.end].map(|it| interior.with_range(axis, it));
            rim.extend(slabs.into_iter().filter(|slab| !slab.is_empty()));
            interior = interior.with_range(axis, start..end);
        }
        let order = storage.order;
        Self {
            interior,
            strips: Tiling::new(interior.extents(), order, order, CELLS_BETWEEN_POLLS),
            rim,
        }
    }

    /// The same for a GPU, which needs no polls and wants few launches.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
    pub(super) fn in_one_strip(&self) -> Self {
        let (interior, order) = (self.interior, [0, 1, 2, 3]);
        Self {
            interior,
            strips: Tiling::new(interior.extents(), order, order, interior.cells().max(1)),
            rim: self.rim.clone(),
        }
    }

    /// The interior, in the order of the array.
    pub(super) fn strips(&self) -> impl Iterator<Item = Brick> {
        (0..self.strips.len()).map(|nth| Brick::tile(&self.strips, nth).moved(self.interior.start))
    }
}
