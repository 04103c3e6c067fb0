//! All that a product communicates.

use mdmp::prelude::*;
use mdmp::{Ghosts, Managed};

/// Fetches the ghosts of `x`. It returns while they travel, since `x` is `Managed`.
#[mdmp::distributed]
pub fn exchange_halo(ghosts: &Ghosts<f64>, x: &mut Managed<Vec<f64>>) {
    exchange!(ghosts, x);
}
