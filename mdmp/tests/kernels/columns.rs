//! Column halos, in nests of two `any_order` loops.

use mdmp::prelude::*;
use ndarray::{Array2, Axis, s};

use crate::fields::{array, flat, nested};
use crate::harness::{Goal, Work};

kernels! {
    Goal::Before, array,
    fn(comm: &Comm, work: &Work, u: &mut Array2<f64>, v: &mut Array2<f64>, n: usize, peer: usize);

    ndarray_columns {
        send!(comm, &u.column(1), to = peer, tag = 0);
        send!(comm, &u.column(n), to = peer, tag = 1);
        recv!(comm, &mut u.column_mut(n + 1), from = peer, tag = 0);
        recv!(comm, &mut u.column_mut(0), from = peer, tag = 1);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[[i, j]] = u[[i, j + 1]] - 2.0 * u[[i, j]] + u[[i, j - 1]];
                work.visit(i * n + j);
            }
        }
    }

    ndarray_slices_on_four_sides_with_a_residual {
        send!(comm, &u.slice(s![1..=n, 1]), to = peer, tag = 0);
        send!(comm, &u.slice(s![1..=n, n]), to = peer, tag = 1);
        send!(comm, &u.slice(s![1, 1..=n]), to = peer, tag = 2);
        send!(comm, &u.slice(s![n, 1..=n]), to = peer, tag = 3);
        recv!(comm, &mut u.slice_mut(s![1..=n, n + 1]), from = peer, tag = 0);
        recv!(comm, &mut u.slice_mut(s![1..=n, 0]), from = peer, tag = 1);
        recv!(comm, &mut u.slice_mut(s![n + 1, 1..=n]), from = peer, tag = 2);
        recv!(comm, &mut u.slice_mut(s![0, 1..=n]), from = peer, tag = 3);
        let mut residual = 0.0;
        for i in any_order(1..n + 1) {
            for j in any_order(1..n + 1) {
                let new = 0.25 * (u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]]);
                residual += (new - u[[i, j]]).powi(2);
                v[[i, j]] = new;
                work.tick();
            }
        }
        work.record(residual);
    }

    ndarray_tuples_and_bounds_from_the_shape {
        let (rows, columns) = u.dim();
        send!(comm, u.index_axis(Axis(1), 1), to = peer, tag = 0);
        send!(comm, u.index_axis(Axis(1), n), to = peer, tag = 1);
        recv!(comm, u.slice_mut(s![.., -1]), from = peer, tag = 0);
        recv!(comm, u.index_axis_mut(Axis(1), 0), from = peer, tag = 1);
        for i in any_order(1..rows - 1) {
            for j in any_order(1..columns - 1) {
                v[(i, j)] = u[(i - 1, j - 1)] + u[(i + 1, j + 1)];
                work.tick();
            }
        }
    }

    ndarray_halo_two_cells_wide {
        send!(comm, &u.slice(s![.., 2..4]), to = peer, tag = 0);
        send!(comm, &u.slice(s![.., n - 2..n]), to = peer, tag = 1);
        recv!(comm, &mut u.slice_mut(s![.., n..]), from = peer, tag = 0);
        recv!(comm, &mut u.slice_mut(s![.., ..2]), from = peer, tag = 1);
        for i in any_order(0..u.nrows()) {
            for j in any_order(2..n) {
                v[[i, j]] = u[[i, j - 2]] - 8.0 * u[[i, j - 1]] + 8.0 * u[[i, j + 1]] - u[[i, j + 2]];
                work.tick();
            }
        }
    }
}

kernels! {
    Goal::Before, flat,
    fn(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize);

    flat_cell_by_cell {
        let w = n + 2;
        for i in 1..=n {
            send!(comm, &u[i * w + 1], to = peer, tag = 0);
            send!(comm, &u[i * w + n], to = peer, tag = 1);
        }
        for i in 1..=n {
            recv!(comm, &mut u[i * w + n + 1], from = peer, tag = 0);
            recv!(comm, &mut u[i * w], from = peer, tag = 1);
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i * w + j] = u[i * w + j - 1] + u[i * w + j + 1];
                work.visit(i * w + j);
            }
        }
    }

    flat_in_fortran_order {
        let w = n + 2;
        send!(comm, &u[w..2 * w], to = peer, tag = 0);
        send!(comm, &u[n * w..(n + 1) * w], to = peer, tag = 1);
        recv!(comm, &mut u[(n + 1) * w..], from = peer, tag = 0);
        recv!(comm, &mut u[..w], from = peer, tag = 1);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i + j * w] = u[i + (j - 1) * w] + u[i + (j + 1) * w];
                work.tick();
            }
        }
    }

    flat_with_rows_direct_and_columns_packed {
        let w = n + 2;
        let west: Vec<f64> = (1..=n).map(|i| u[i * w + 1]).collect();
        let east: Vec<f64> = (1..=n).map(|i| u[i * w + n]).collect();
        let (mut from_west, mut from_east) = (vec![0.0; n], vec![0.0; n]);
        send!(comm, &west, to = peer, tag = 0);
        send!(comm, &east, to = peer, tag = 1);
        send!(comm, &u[w + 1..w + 1 + n], to = peer, tag = 2);
        send!(comm, &u[n * w + 1..n * w + 1 + n], to = peer, tag = 3);
        recv!(comm, &mut from_east, from = peer, tag = 0);
        recv!(comm, &mut from_west, from = peer, tag = 1);
        recv!(comm, &mut u[(n + 1) * w + 1..(n + 2) * w - 1], from = peer, tag = 2);
        recv!(comm, &mut u[1..=n], from = peer, tag = 3);
        for i in 1..=n {
            u[i * w] = from_west[i - 1];
            u[i * w + n + 1] = from_east[i - 1];
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                let k = i * w + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - w] + u[k + w]);
                work.tick();
            }
        }
    }

    flat_with_a_let_between_the_loops {
        let w = n + 2;
        for i in 1..=n {
            send!(comm, &u[i * w + n], to = peer);
            recv!(comm, &mut u[i * w], from = peer);
        }
        for i in any_order(1..=n) {
            let row = i * w;
            for j in any_order(1..=n) {
                v[row + j] = u[row + j] - u[row + j - 1];
                work.tick();
            }
        }
    }
}

kernels! {
    Goal::Before, nested,
    fn(comm: &Comm, work: &Work, u: &mut [Vec<f64>], v: &mut [Vec<f64>], n: usize, peer: usize);

    nested_cell_by_cell {
        for i in 1..=n {
            send!(comm, &u[i][1], to = peer, tag = 0);
            send!(comm, &u[i][n], to = peer, tag = 1);
            recv!(comm, &mut u[i][n + 1], from = peer, tag = 0);
            recv!(comm, &mut u[i][0], from = peer, tag = 1);
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i][j] = u[i][j - 1] + u[i][j + 1];
                work.visit(i * n + j);
            }
        }
    }

    nested_with_a_row_direct_and_a_column_packed {
        let edge: Vec<f64> = u.iter().map(|row| row[n]).collect();
        let mut inbox = vec![0.0; n + 2];
        send!(comm, &edge, to = peer, tag = 0);
        send!(comm, &u[n][1..=n], to = peer, tag = 1);
        recv!(comm, &mut inbox, from = peer, tag = 0);
        recv!(comm, &mut u[0][1..=n], from = peer, tag = 1);
        for i in 1..=n {
            u[i][0] = inbox[i];
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i][j] = 2.0 * u[i][j] - u[i - 1][j] - u[i][j - 1];
                work.tick();
            }
        }
    }
}
