//! The V-cycle. It knows nothing of overlap.

use super::border::Border;
use super::grid::Grid;
use super::kernels::{interp, psinv, resid, rprj3};

/// Improves `u` for `A u = v` by this many cycles, and leaves the residual in the last of `r`.
pub fn solve(border: &Border, v: &Grid, u: &mut [Grid], r: &mut [Grid], cycles: usize) {
    let top = v.level;
    let residual = |u: &Grid, r: &mut Grid| {
        r.cells.copy_from_slice(&v.cells);
        resid(border, u, r);
    };
    residual(&u[top], &mut r[top]);
    for _ in 0..cycles {
        for level in (1..=top).rev() {
            let (coarser, finer) = r.split_at_mut(level);
            rprj3(border, &finer[0], &mut coarser[level - 1]);
        }
        u[..top].iter_mut().for_each(|it| it.cells.fill(0.0));
        psinv(border, &r[0], &mut u[0]);
        for level in 1..=top {
            let (coarser, finer) = u.split_at_mut(level);
            interp(&coarser[level - 1], &mut finer[0]);
            if level == top {
                residual(&u[top], &mut r[top]);
            } else {
                resid(border, &u[level], &mut r[level]);
            }
            psinv(border, &r[level], &mut u[level]);
        }
        residual(&u[top], &mut r[top]);
    }
}
