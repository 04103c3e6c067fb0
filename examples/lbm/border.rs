//! All that a step communicates.

use mdmp::Managed;
use mdmp::grid::Halo;
use mdmp::prelude::*;

use super::lattice::Cell;

/// Fills the halo of `f`. It returns while the cells travel, since `f` is `Managed`.
#[mdmp::distributed]
pub fn fill_halo(halo: &Halo<Cell>, f: &mut Managed<Vec<Cell>>) {
    exchange!(halo, f);
}
