//! The leapfrog scheme on a stencil of seven points.

use std::ops::Range;

use mdmp::grid::Layout;

/// (Speed × time step / spacing)². The scheme is stable up to 1/3.
pub const COURANT_SQUARED: f64 = 0.25;

/// Turns `v`, the field one step before `u`, into the field one step after, in one block.
pub fn sweep(grid: &Layout<3>, u: &[f64], v: &mut [f64], [is, js, ks]: [Range<isize>; 3]) {
    let ([di, dj, _], n) = (grid.strides(), ks.len());
    for i in is {
        for j in js.clone() {
            // Rows of one length let the inner loop vectorise.
            let at = grid.offset([i, j, ks.start]);
            let row = |start: usize| &u[start..start + n];
            let [here, a, b, c, d, e, f] =
                [at, at - di, at + di, at - dj, at + dj, at - 1, at + 1].map(row);
            for (k, v) in v[at..at + n].iter_mut().enumerate() {
                let curvature = a[k] + b[k] + c[k] + d[k] + e[k] + f[k] - 6.0 * here[k];
                *v = 2.0 * here[k] - *v + COURANT_SQUARED * curvature;
            }
        }
    }
}
