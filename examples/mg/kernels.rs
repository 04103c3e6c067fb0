//! The operators. As in NAS MG, each ends by filling the halo of its result.

use mdmp::prelude::*;

use super::border::{Border, comm3};
use super::grid::Grid;

/// The weights of the centre, and of the cells across a face, an edge and a corner.
pub type Weights = [f64; 4];
/// Of the discrete Laplacian, negated.
pub const RESIDUAL: Weights = [8.0 / 3.0, 0.0, -1.0 / 6.0, -1.0 / 12.0];
pub const SMOOTHER: Weights = [-3.0 / 8.0, 1.0 / 32.0, -1.0 / 64.0, 0.0];

/// `r -= A u`
pub fn resid(border: &Border, u: &Grid, r: &mut Grid) {
    add_stencil(u, r, RESIDUAL);
    comm3(border, r);
}

/// `u += S r`
pub fn psinv(border: &Border, r: &Grid, u: &mut Grid) {
    add_stencil(r, u, SMOOTHER);
    comm3(border, u);
}

#[mdmp::distributed]
fn add_stencil(x: &Grid, y: &mut Grid, w: Weights) {
    let [planes, rows, n] = x.n;
    let plane = rows * n;
    // Sums over the four rows beside this one, and the four diagonal to it. Three cells share each.
    let (mut beside, mut diagonal) = (vec![0.0; n], vec![0.0; n]);
    for i in any_order(1..planes - 1) {
        for j in any_order(1..rows - 1) {
            let row = i * plane + j * n;
            for k in 0..n {
                let (below, above) = (row + k - plane, row + k + plane);
                beside[k] =
                    x.cells[row + k - n] + x.cells[row + k + n] + x.cells[below] + x.cells[above];
                diagonal[k] = x.cells[below - n]
                    + x.cells[below + n]
                    + x.cells[above - n]
                    + x.cells[above + n];
            }
            for k in 1..n - 1 {
                let faces = x.cells[row + k - 1] + x.cells[row + k + 1] + beside[k];
                let edges = beside[k - 1] + beside[k + 1] + diagonal[k];
                let corners = diagonal[k - 1] + diagonal[k + 1];
                y.cells[row + k] +=
                    w[0] * x.cells[row + k] + w[1] * faces + w[2] * edges + w[3] * corners;
            }
        }
    }
}

/// Restricts `fine` to the next level by full weighting.
#[mdmp::distributed]
#[allow(clippy::needless_range_loop, reason = "the loops follow the formulas")]
pub fn rprj3(border: &Border, fine: &Grid, coarse: &mut Grid) {
    let [planes, rows, n] = coarse.n;
    let (fine_rows, fine_n) = (2 * rows - 2, 2 * n - 2);
    for i in any_order(1..planes - 1) {
        for j in any_order(1..rows - 1) {
            for k in 1..n - 1 {
                let mut sum = 0.0;
                for a in 0..3 {
                    for b in 0..3 {
                        let at = ((2 * i + a - 1) * fine_rows + 2 * j + b - 1) * fine_n + 2 * k;
                        let line = fine.cells[at] + 0.5 * (fine.cells[at - 1] + fine.cells[at + 1]);
                        sum += HAT[a] * HAT[b] * line;
                    }
                }
                coarse.cells[(i * rows + j) * n + k] = 0.5 * sum;
            }
        }
    }
    comm3(border, coarse);
}

pub const HAT: [f64; 3] = [0.5, 1.0, 0.5];

/// Adds the trilinear interpolation of `coarse` to `fine`. It covers the halo, so it needs no exchange.
#[mdmp::distributed]
#[allow(clippy::needless_range_loop, reason = "the loops follow the formulas")]
pub fn interp(coarse: &Grid, fine: &mut Grid) {
    let [planes, rows, n] = fine.n;
    let (coarse_rows, m) = (rows / 2 + 1, n / 2 + 1);
    let mut line = vec![0.0; m];
    for i in any_order(0..planes) {
        for j in any_order(0..rows) {
            let (low, high) = (i / 2 * coarse_rows, i.div_ceil(2) * coarse_rows);
            let (near, far) = (j / 2, j.div_ceil(2));
            for k in 0..m {
                line[k] = coarse.cells[(low + near) * m + k]
                    + coarse.cells[(low + far) * m + k]
                    + coarse.cells[(high + near) * m + k]
                    + coarse.cells[(high + far) * m + k];
            }
            for k in 0..n {
                fine.cells[(i * rows + j) * n + k] += 0.125 * (line[k / 2] + line[k.div_ceil(2)]);
            }
        }
    }
}

/// The sum of the squares of this rank's cells.
pub fn squares(r: &Grid) -> f64 {
    let [planes, rows, n] = r.n;
    let starts = (1..planes - 1).flat_map(|i| (1..rows - 1).map(move |j| (i * rows + j) * n));
    let cells = starts.flat_map(|row| &r.cells[row + 1..row + n - 1]);
    cells.map(|cell| cell * cell).sum()
}
