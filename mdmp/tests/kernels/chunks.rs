//! Kernels written as `for_each` over enumerated chunks, serial or with rayon.

use mdmp::prelude::*;
use rayon::prelude::*;

use crate::fields::{flat, nested};
use crate::harness::{Goal, Work};

after_rows! {
    |work, u, v, n, w|

    serial_with_skip_and_take {
        any_order(v.chunks_mut(w).enumerate().skip(1).take(n)).for_each(|(i, row)| {
            for j in 1..=n {
                row[j] = u[(i - 1) * w + j] + u[(i + 1) * w + j];
                work.visit(i * w + j);
            }
        });
    }

    serial_over_the_interior_with_a_sum {
        let mut sum = 0.0;
        any_order(v[w..(n + 1) * w].chunks_exact_mut(w).enumerate()).for_each(|(i, row)| {
            for (j, out) in row.iter_mut().enumerate() {
                *out = u[i * w + j] + u[(i + 2) * w + j];
                sum += *out;
                work.tick();
            }
        });
        work.record(sum);
    }

    serial_with_a_return_for_the_halo_rows {
        any_order(v.chunks_mut(w).enumerate()).for_each(|(i, row)| {
            if i == 0 || i == n + 1 {
                return;
            }
            for j in 1..=n {
                row[j] = u[(i - 1) * w + j] - u[(i + 1) * w + j];
                work.tick();
            }
        });
    }

    rayon_with_skip_and_take {
        v.par_chunks_mut(w).enumerate().skip(1).take(n).for_each(|(i, row)| {
            for j in 1..=n {
                let k = i * w + j;
                row[j] = 0.25 * (u[k - 1] + u[k + 1] + u[k - w] + u[k + w]);
                work.tick();
            }
        });
    }

    rayon_over_the_interior_with_row_slices {
        v[w..(n + 1) * w].par_chunks_exact_mut(w).enumerate().for_each(|(i, row)| {
            let above = &u[i * w..(i + 1) * w];
            let below = &u[(i + 2) * w..(i + 3) * w];
            for j in 0..w {
                row[j] = above[j] + below[j];
                work.tick();
            }
        });
    }

    rayon_with_a_condition_for_the_halo_rows {
        v.par_chunks_mut(w).enumerate().for_each(|(i, row)| {
            if i >= 1 && i <= n {
                row.iter_mut().enumerate().for_each(|(j, out)| {
                    *out = u[(i - 1) * w + j] * u[(i + 1) * w + j];
                    work.tick();
                });
            }
        });
    }

    rayon_cell_by_cell {
        v[w..(n + 1) * w].par_iter_mut().enumerate().for_each(|(k, out)| {
            *out = u[k] + u[k + 2 * w];
            work.tick();
        });
    }
}

kernels! {
    Goal::Before, nested,
    fn(comm: &Comm, work: &Work, u: &mut [Vec<f64>], v: &mut [Vec<f64>], n: usize, peer: usize);

    rayon_over_nested_rows {
        send!(comm, &u[n], to = peer);
        recv!(comm, &mut u[0], from = peer);
        v.par_iter_mut().enumerate().skip(1).for_each(|(i, row)| {
            for j in 1..=n {
                row[j] = u[i][j] - u[i - 1][j];
                work.tick();
            }
        });
    }
}
