//! The stencil as an expert would write it with rsmpi.

use std::ops::Range;

use mpi::topology::SimpleCommunicator;
use ndarray::ArrayView2;

use super::{Band, Grid};
use crate::by_hand::{Style, exchange};

/// The loop of the annotated function, over some rows.
pub trait Kernel {
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize);
}

pub struct Flat;

impl Kernel for Flat {
    #[inline(never)]
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize) {
        for i in rows {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
    }
}

pub struct Indexed;

impl Kernel for Indexed {
    #[inline(never)]
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize) {
        let u = ArrayView2::from_shape((u.len() / n, n), u).expect("whole rows");
        let v = Grid::from_shape((v.len() / n, n), v).expect("whole rows");
        // A program's arrays carry their strides at run time.
        let (u, mut v) = std::hint::black_box((u, v));
        for i in rows {
            for j in 1..n - 1 {
                v[[i, j]] = 0.25 * (u[[i, j - 1]] + u[[i, j + 1]] + u[[i - 1, j]] + u[[i + 1, j]]);
            }
        }
    }
}

/// As many cells as take tens of microseconds.
const CELLS_BETWEEN_POLLS: usize = 1 << 16;

/// The expert splits the vector, so that the halos land in place while the other rows are read.
pub fn relax<K: Kernel>(world: &SimpleCommunicator, band: &mut Band, style: Style, steps: usize) {
    let Band {
        rows, n, up, down, ..
    } = *band;
    let stride = match style {
        Style::Polled => CELLS_BETWEEN_POLLS.div_ceil(n),
        _ => rows,
    };
    // The rows that need no halo, counted from the first that is owned.
    let interior = if style == Style::Blocking {
        0..0
    } else {
        1..rows - 1
    };
    for _ in 0..steps {
        let (top, rest) = band.u.split_at_mut(n);
        let (owned, bottom) = rest.split_at_mut(rows * n);
        let sends = [(up, 0, &owned[..n]), (down, 1, &owned[owned.len() - n..])];
        exchange(
            world,
            style,
            [(up, 1, top), (down, 0, bottom)],
            sends,
            |poll| {
                for first in interior.clone().step_by(stride) {
                    poll();
                    K::sweep(
                        owned,
                        &mut band.v[n..],
                        first..interior.end.min(first + stride),
                        n,
                    );
                }
            },
        );
        if style == Style::Blocking {
            K::sweep(&band.u, &mut band.v, 1..rows + 1, n);
        } else {
            K::sweep(&band.u, &mut band.v, 1..2, n);
            K::sweep(&band.u, &mut band.v, rows..rows + 1, n);
        }
        std::mem::swap(&mut band.u, &mut band.v);
    }
}
