//! Discrete ordinates in two dimensions, with upwind differences.

use mdmp::prelude::*;

/// A direction of flight: its two cosines, each over the width of a cell, and its weight.
#[derive(Clone, Copy)]
pub struct Direction {
    pub across: f64,
    pub down: f64,
    pub weight: f64,
}

/// One rank's columns of the medium, stored by rows.
pub struct Strip {
    pub rows: usize,
    pub columns: usize,
    pub opacity: Vec<f64>,
    pub source: Vec<f64>,
}

/// Carries one direction along row `i`, from the intensity `entering` on its left and the
/// intensities `above` it. Adds to `flux`, and returns what leaves on its right.
#[inline(never)]
pub fn sweep_row(
    strip: &Strip,
    direction: Direction,
    i: usize,
    entering: f64,
    above: &mut [f64],
    flux: &mut [f64],
) -> f64 {
    let mut left = entering;
    for (j, above) in above.iter_mut().enumerate() {
        let k = i * strip.columns + j;
        let gained = strip.source[k] + direction.across * left + direction.down * *above;
        left = gained / (strip.opacity[k] + direction.across + direction.down);
        *above = left;
        flux[k] += direction.weight * left;
    }
    left
}

/// The flux in each cell, summed over `directions`. A rank needs what leaves its left neighbour, so
/// the directions follow one another through the ranks as in a pipeline.
#[mdmp::distributed]
pub fn flux(comm: &Comm, strip: &Strip, directions: &[Direction]) -> Vec<f64> {
    let upstream = comm.rank().checked_sub(1);
    let downstream = Some(comm.rank() + 1).filter(|&rank| rank < comm.size());
    let mut flux = vec![0.0; strip.rows * strip.columns];
    let (mut entering, mut leaving) = (vec![0.0; strip.rows], vec![0.0; strip.rows]);
    for &direction in directions {
        recv!(comm, &mut entering, from = upstream);
        let mut above = vec![0.0; strip.columns];
        for i in 0..strip.rows {
            leaving[i] = sweep_row(strip, direction, i, entering[i], &mut above, &mut flux);
        }
        send!(comm, &leaving, to = downstream);
    }
    flux
}
