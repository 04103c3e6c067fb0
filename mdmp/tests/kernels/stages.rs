//! Exchanges in stages: first the columns, then the rows, which carry the corners.
//!
//! Rank 1 is written by hand, so that it can hold back either stage.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;
use ndarray::{Array2, Axis, s};

use crate::fields::{self, N, field};
use crate::harness::{Goal, Work, check};

/// Sends and receives the tags 0 and 1, of `N` cells, and then 2 and 3, of `N + 2`.
fn neighbour(comm: &Comm, work: &Work) -> Vec<f64> {
    let (cells, mut got) = (field(comm, 5 * N), Vec::new());
    for (stage, tags, len) in [(0, [0, 1], N), (1, [2, 3], N + 2)] {
        work.stage(stage);
        for tag in tags {
            send!(comm, &cells[tag as usize * N..][..len], to = 0, tag = tag);
        }
        work.tick();
        for tag in tags {
            let mut inbox = vec![0.0; len];
            recv!(comm, &mut inbox, from = 0, tag = tag);
            got.extend(inbox);
        }
    }
    got
}

/// Runs one of the usual drivers on rank 0 alone.
macro_rules! against_neighbour {
    ($driver:ident) => {
        |comm: &Comm, work, step| match comm.rank() {
            0 => fields::$driver(comm, work, step),
            _ => neighbour(comm, work),
        }
    };
}

kernels! {
    Goal::Stages(2), against_neighbour!(array),
    fn(comm: &Comm, work: &Work, u: &mut Array2<f64>, v: &mut Array2<f64>, n: usize, peer: usize);

    ndarray_columns_then_rows {
        send!(comm, &u.slice(s![1..=n, 1]), to = peer, tag = 0);
        send!(comm, &u.slice(s![1..=n, n]), to = peer, tag = 1);
        recv!(comm, &mut u.slice_mut(s![1..=n, n + 1]), from = peer, tag = 0);
        recv!(comm, &mut u.slice_mut(s![1..=n, 0]), from = peer, tag = 1);
        send!(comm, &u.row(1), to = peer, tag = 2);
        send!(comm, &u.row(n), to = peer, tag = 3);
        recv!(comm, &mut u.row_mut(n + 1), from = peer, tag = 2);
        recv!(comm, &mut u.row_mut(0), from = peer, tag = 3);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[[i, j]] = u[[i - 1, j - 1]] + u[[i + 1, j + 1]] - u[[i - 1, j + 1]] - u[[i + 1, j - 1]];
                work.visit(i * n + j);
            }
        }
    }

    ndarray_shifts_in_pairs {
        send!(comm, &u.slice(s![1, 1..=n]), to = peer, tag = 0);
        recv!(comm, &mut u.slice_mut(s![n + 1, 1..=n]), from = peer, tag = 0);
        send!(comm, &u.slice(s![n, 1..=n]), to = peer, tag = 1);
        recv!(comm, &mut u.slice_mut(s![0, 1..=n]), from = peer, tag = 1);
        send!(comm, &u.index_axis(Axis(1), 1), to = peer, tag = 2);
        recv!(comm, &mut u.index_axis_mut(Axis(1), n + 1), from = peer, tag = 2);
        send!(comm, &u.index_axis(Axis(1), n), to = peer, tag = 3);
        recv!(comm, &mut u.index_axis_mut(Axis(1), 0), from = peer, tag = 3);
        let mut sum = 0.0;
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[[i, j]] = u[[i - 1, j - 1]] * u[[i + 1, j + 1]];
                sum += v[[i, j]];
                work.tick();
            }
        }
        work.record(sum);
    }
}

kernels! {
    Goal::Stages(2), against_neighbour!(flat),
    fn(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize);

    flat_with_packed_columns {
        let w = n + 2;
        let west: Vec<f64> = (1..=n).map(|i| u[i * w + 1]).collect();
        let east: Vec<f64> = (1..=n).map(|i| u[i * w + n]).collect();
        let (mut from_west, mut from_east) = (vec![0.0; n], vec![0.0; n]);
        send!(comm, &west, to = peer, tag = 0);
        send!(comm, &east, to = peer, tag = 1);
        recv!(comm, &mut from_east, from = peer, tag = 0);
        recv!(comm, &mut from_west, from = peer, tag = 1);
        for i in 0..n {
            u[(i + 1) * w] = from_west[i];
            u[(i + 1) * w + n + 1] = from_east[i];
        }
        send!(comm, &u[w..2 * w], to = peer, tag = 2);
        send!(comm, &u[n * w..(n + 1) * w], to = peer, tag = 3);
        recv!(comm, &mut u[(n + 1) * w..], from = peer, tag = 2);
        recv!(comm, &mut u[..w], from = peer, tag = 3);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                let k = i * w + j;
                v[k] = u[k - w - 1] + u[k - w + 1] + u[k + w - 1] + u[k + w + 1];
                work.visit(k);
            }
        }
    }
}

kernels! {
    Goal::Stages(2), against_neighbour!(nested),
    fn(comm: &Comm, work: &Work, u: &mut [Vec<f64>], v: &mut [Vec<f64>], n: usize, peer: usize);

    nested_with_the_second_stage_packed {
        send!(comm, &u[1][1..=n], to = peer, tag = 0);
        send!(comm, &u[n][1..=n], to = peer, tag = 1);
        recv!(comm, &mut u[n + 1][1..=n], from = peer, tag = 0);
        recv!(comm, &mut u[0][1..=n], from = peer, tag = 1);
        let (mut west, mut east) = (vec![0.0; n + 2], vec![0.0; n + 2]);
        for i in 0..n + 2 {
            west[i] = u[i][1];
            east[i] = u[i][n];
        }
        let (mut from_west, mut from_east) = (vec![0.0; n + 2], vec![0.0; n + 2]);
        send!(comm, &west, to = peer, tag = 2);
        send!(comm, &east, to = peer, tag = 3);
        recv!(comm, &mut from_east, from = peer, tag = 2);
        recv!(comm, &mut from_west, from = peer, tag = 3);
        for i in 0..n + 2 {
            u[i][0] = from_west[i];
            u[i][n + 1] = from_east[i];
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i][j] = u[i - 1][j - 1] + u[i + 1][j + 1];
                work.tick();
            }
        }
    }
}

type AxisStep = fn(&[Halo<f64>; 2], &Work, &mut [f64], &mut [f64], usize);

/// A plan for each axis. Only the first has messages, and the second copies what they bring.
fn by_axis(comm: &Comm, work: &Work, step: AxisStep) -> Vec<f64> {
    let builder = Layout::builder(comm, [2 * N, N]).slabs(0).halo([1, 1]);
    let x = builder.periodic([true; 2]).build().unwrap();
    let halos = [0, 1].map(|axis| Halo::builder(&x).axis(axis).build().unwrap());
    let (mut u, mut v) = (field(comm, x.len()), vec![0.0; x.len()]);
    work.start();
    step(&halos, work, &mut u, &mut v, N);
    [u, v].concat()
}

kernels! {
    Goal::Before, by_axis,
    fn(halos: &[Halo<f64>; 2], work: &Work, u: &mut [f64], v: &mut [f64], n: usize);

    a_halo_for_each_axis {
        let w = n + 2;
        exchange!(halos[0], &mut *u);
        exchange!(halos[1], &mut *u);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                let k = i * w + j;
                v[k] = u[k - w] + u[k + w] + u[k - 1] + u[k + 1];
                work.tick();
            }
        }
    }
}

/// Checks the harness, with the interior before both stages.
#[test]
fn met_by_hand() {
    let program = |comm: &Comm, work: &Work| {
        if comm.rank() == 1 {
            return neighbour(comm, work);
        }
        (0..N * N).for_each(|_| work.tick());
        let mut cells = Vec::<f64>::new();
        for tag in 0..4 {
            recv!(comm, &mut cells, from = 1, tag = tag, resize);
            send!(comm, &cells, to = 1, tag = tag);
        }
        cells
    };
    check(Goal::Stages(2), &program, &program);
}
