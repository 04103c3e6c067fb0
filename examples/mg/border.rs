//! All that the solver communicates.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use super::grid::Grid;

/// The coarsest level has two cells a side, and each rank needs one of them.
pub const MOST_RANKS: usize = 8;

pub struct Border {
    /// For each level.
    pub layouts: Vec<Layout<3>>,
    halos: Vec<Halo<f64>>,
}

impl Border {
    /// Divides a periodic cube, whose side is a power of two, among 1, 2, 4 or 8 ranks.
    pub fn new(comm: &Comm, side: usize) -> mdmp::Result<Self> {
        let parts = [2, 4, 8].map(|ranks| if comm.size() >= ranks { 2 } else { 1 });
        let layouts = (1..=side.ilog2()).map(|power| {
            let cube = Layout::builder(comm, [1 << power; 3]).parts(parts);
            cube.halo([1; 3]).periodic([true; 3]).build()
        });
        let layouts: Vec<_> = layouts.collect::<Result<_, _>>()?;
        Ok(Self {
            halos: layouts
                .iter()
                .map(|it| Halo::new(it))
                .collect::<Result<_, _>>()?,
            layouts,
        })
    }

    /// A grid of zeros for each level.
    pub fn grids(&self) -> Vec<Grid> {
        let shapes = self
            .layouts
            .iter()
            .map(|it| it.owned().map(|range| range.len() + 2));
        shapes
            .enumerate()
            .map(|(level, n)| Grid::zeros(level, n))
            .collect()
    }
}

/// Fills the halo of `u`. It returns while the faces travel, since the cells are `Managed`.
#[mdmp::distributed]
pub fn comm3(border: &Border, u: &mut Grid) {
    let halo = &border.halos[u.level];
    exchange!(halo, &mut u.cells);
}
