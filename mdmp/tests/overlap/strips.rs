//! Loops run in strips, and wait only before the strip that needs a receive.
//!
//! Every grid here has `ROWS` rows of its own between two halo rows, and each own cell becomes the
//! sum of the cells above and below it. The gate opens at a row that the test names.

#![allow(clippy::needless_range_loop, clippy::reversed_empty_ranges)]

use mdmp::prelude::*;
use ndarray::{Array1, Array2, Array3, Axis, s};

use crate::{Gate, pair};

const ROWS: usize = 8;
/// Cells in a row: also a plane of 2 × 2.
const N: usize = 4;

fn cell(row: usize, column: usize) -> f64 {
    (row * row * 10 + column) as f64
}

/// Runs `sweep` on a grid with stale halos, in order and in any order, and checks its own rows.
///
/// In order, the upper halo comes at once and the lower one only after row `ROWS - 1`. In any order
/// both come only after that row, the last that needs neither.
fn check(is_any_order: bool, sweep: impl Fn(&Comm, &Gate, Vec<f64>) -> Vec<f64> + Sync) {
    let row = |i| (0..N).map(move |j| cell(i, j));
    pair(
        |comm, gate| {
            let mut u: Vec<_> = (0..ROWS + 2).flat_map(row).collect();
            u[..N].fill(-1.0);
            u[(ROWS + 1) * N..].fill(-1.0);
            let expected = (1..=ROWS).flat_map(|i| row(i - 1).zip(row(i + 1)).map(|(a, b)| a + b));
            assert_eq!(
                sweep(comm, gate, u)[N..(ROWS + 1) * N],
                expected.collect::<Vec<_>>()
            );
        },
        |comm, gate| {
            if is_any_order {
                gate.pass();
            }
            send!(comm, &row(0).collect::<Vec<_>>(), to = 0);
            gate.pass();
            send!(comm, &row(ROWS + 1).collect::<Vec<_>>(), to = 0);
        },
    );
}

fn done(gate: &Gate, row: usize) {
    if row == ROWS - 1 {
        gate.open();
    }
}

fn add(above: &[f64], below: &[f64], out: &mut [f64]) {
    for ((out, a), b) in out.iter_mut().zip(above).zip(below) {
        *out = a + b;
    }
}

/// Makes each test twice: with `$order` as `any_order`, and as a function that only returns.
macro_rules! sweeps {
    ($($name:ident |$comm:ident, $gate:ident, $u:ident| { $($before:tt)* } for $pat:pat in ($items:expr) $body:block => $result:expr;)*) => {$(
        #[test]
        fn $name() {
            #[mdmp::distributed]
            fn in_order($comm: &Comm, $gate: &Gate, $u: Vec<f64>) -> Vec<f64> {
                $($before)*
                for $pat in $items $body
                $result
            }
            #[mdmp::distributed]
            fn in_any_order($comm: &Comm, $gate: &Gate, $u: Vec<f64>) -> Vec<f64> {
                $($before)*
                for $pat in any_order($items) $body
                $result
            }
            check(false, in_order);
            check(true, in_any_order);
        }
    )*};
}

sweeps! {
    flat_in_one_dimension |comm, gate, u| {
        let (mut v, mut u) = (u.clone(), u);
        recv!(comm, &mut u[..N], from = 1);
        recv!(comm, &mut u[(ROWS + 1) * N..], from = 1);
    } for k in (N..u.len() - N) {
        v[k] = u[k - N] + u[k + N];
        done(gate, k / N);
    } => v;

    flat_in_two_dimensions |comm, gate, u| {
        let (mut v, mut u, n) = (u.clone(), u, N);
        recv!(comm, &mut u[..n], from = 1);
        recv!(comm, &mut u[(ROWS + 1) * n..], from = 1);
    } for i in (1..=ROWS) {
        for j in 0..n {
            let k = i * n + j;
            v[k] = u[k - n] + u[k + n];
        }
        done(gate, i);
    } => v;

    flat_in_three_dimensions_through_a_closure |comm, gate, u| {
        let (mut v, mut u, (ny, nz)) = (u.clone(), u, (2, 2));
        let at = |i: usize, j: usize, k: usize| (i * ny + j) * nz + k;
        recv!(comm, &mut u[..at(1, 0, 0)], from = 1);
        recv!(comm, &mut u[at(ROWS + 1, 0, 0)..], from = 1);
    } for i in (1..ROWS + 1) {
        for j in 0..ny {
            for k in (0..nz).rev() {
                v[at(i, j, k)] = u[at(i - 1, j, k)] + u[at(i + 1, j, k)];
            }
        }
        done(gate, i);
    } => v;

    sub_slices_passed_to_a_kernel |comm, gate, u| {
        let (mut v, mut u) = (std::hint::black_box(u.clone()), u);
        recv!(comm, &mut u[..N], from = 1);
        recv!(comm, &mut u[(ROWS + 1) * N..], from = 1);
    } for i in (1..=ROWS) {
        let above = &u[(i - 1) * N..i * N];
        add(above, &u[(i + 1) * N..][..N], &mut v[i * N..(i + 1) * N]);
        done(gate, i);
    } => v;

    nested_vectors |comm, gate, u| {
        let mut u: Vec<_> = u.chunks(N).map(<[f64]>::to_vec).collect();
        let mut v = u.clone();
        recv!(comm, &mut u[0], from = 1);
        recv!(comm, &mut u[ROWS + 1], from = 1);
    } for i in (1..u.len() - 1) {
        for j in 0..u[i].len() {
            v[i][j] = u[i - 1][j] + u[i + 1][j];
        }
        done(gate, i);
    } => v.concat();

    enumerated_chunks |comm, gate, u| {
        let (mut v, mut u) = (u.clone(), u);
        recv!(comm, &mut u[..N], from = 1);
        recv!(comm, &mut u[(ROWS + 1) * N..], from = 1);
    } for (i, row) in (v.chunks_mut(N).enumerate().skip(1).take(ROWS)) {
        for j in 0..N {
            row[j] = u[(i - 1) * N + j] + u[(i + 1) * N + j];
        }
        done(gate, i);
    } => v;

    enumerated_chunks_of_the_interior |comm, gate, u| {
        let (mut v, mut u) = (u.clone(), u);
        recv!(comm, &mut u[..N], from = 1);
        recv!(comm, &mut u[(ROWS + 1) * N..], from = 1);
    } for (i, row) in (v[N..(ROWS + 1) * N].chunks_mut(N).enumerate()) {
        for (j, out) in row.iter_mut().enumerate() {
            *out = u[i * N + j] + u[(i + 2) * N + j];
        }
        done(gate, i + 1);
    } => v;

    nested_vectors_in_three_dimensions |comm, gate, u| {
        let plane = |plane: &[f64]| plane.chunks(2).map(|row| [row[0], row[1]]).collect();
        let mut u: Vec<Vec<[f64; 2]>> = u.chunks(N).map(plane).collect();
        let mut v = u.clone();
        recv!(comm, &mut u[0], from = 1);
        recv!(comm, &mut u[ROWS + 1], from = 1);
    } for i in (1..=ROWS) {
        for j in 0..2 {
            for k in 0..2 {
                v[i][j][k] = u[i - 1][j][k] + u[i + 1][j][k];
            }
        }
        done(gate, i);
    } => v.concat().concat();

    ndarray_in_one_dimension |comm, gate, u| {
        let (mut v, mut u) = (Array1::from(u.clone()), Array1::from(u));
        recv!(comm, u.slice_mut(s![..N]), from = 1);
        recv!(comm, u.slice_mut(s![(ROWS + 1) * N..]), from = 1);
    } for k in (N..u.len() - N) {
        v[k] = u[k - N] + u[[k + N]];
        done(gate, k / N);
    } => v.to_vec();

    ndarray_elements_and_rows |comm, gate, u| {
        let mut u = Array2::from_shape_vec((ROWS + 2, N), u).unwrap();
        let mut v = u.clone();
        recv!(comm, u.row_mut(0), from = 1);
        recv!(comm, &mut u.row_mut(ROWS + 1), from = 1);
    } for i in (1..u.nrows() - 1) {
        for j in 0..u.ncols() {
            v[[i, j]] = u[[i - 1, j]] + u.row(i + 1)[j];
        }
        done(gate, i);
    } => v.into_iter().collect();

    ndarray_columns |comm, gate, u| {
        let mut u = Array2::from_shape_fn((N, ROWS + 2), |(i, j)| u[j * N + i]);
        let mut v = u.clone();
        recv!(comm, u.column_mut(0), from = 1);
        recv!(comm, u.column_mut(ROWS + 1), from = 1);
    } for j in (1..=ROWS) {
        v.column_mut(j).assign(&(&u.column(j - 1) + &u.column(j + 1)));
        done(gate, j);
    } => v.t().iter().copied().collect();

    ndarray_slices_in_three_dimensions |comm, gate, u| {
        let mut u = Array3::from_shape_vec((ROWS + 2, 2, 2), u).unwrap();
        let mut v = u.clone();
        recv!(comm, u.index_axis_mut(Axis(0), 0), from = 1);
        recv!(comm, u.slice_mut(s![-1, .., ..]), from = 1);
    } for i in (1..=ROWS) {
        let sum = &u.slice(s![i - 1, .., 0..-1]) + &u.slice(s![i + 1, .., ..1]);
        v.slice_mut(s![i, .., ..1]).assign(&sum);
        for j in 0..2 {
            v[(i, j, 1)] = u[(i - 1, j, 1)] + u[[i + 1, j, 1]];
        }
        done(gate, i);
    } => v.into_iter().collect();
}

#[test]
fn a_field_of_self() {
    struct Grid {
        u: Vec<f64>,
        v: Vec<f64>,
        n: usize,
    }
    impl Grid {
        #[mdmp::distributed]
        fn sweep(&mut self, comm: &Comm, gate: &Gate) {
            recv!(comm, &mut self.u[..self.n], from = 1);
            recv!(comm, &mut self.u[(ROWS + 1) * self.n..], from = 1);
            for i in any_order(1..=ROWS) {
                for k in i * self.n..(i + 1) * self.n {
                    self.v[k] = self.u[k - self.n] + self.u[k + self.n];
                }
                done(gate, i);
            }
            std::mem::swap(&mut self.u, &mut self.v);
        }
    }
    check(true, |comm, gate, u| {
        let mut grid = Grid {
            v: u.clone(),
            u,
            n: N,
        };
        grid.sweep(comm, gate);
        grid.u
    });
}

#[test]
fn one_call_for_the_interior() {
    #[mdmp::distributed]
    fn sweep(comm: &Comm, gate: &Gate, mut u: Vec<f64>) -> Vec<f64> {
        let (mut v, end) = (u.clone(), (ROWS + 1) * N);
        recv!(comm, &mut u[..N], from = 1);
        recv!(comm, &mut u[end..], from = 1);
        add(&u[N..end - 2 * N], &u[3 * N..end], &mut v[2 * N..end - N]);
        gate.open();
        add(&u[..N], &u[2 * N..], &mut v[N..2 * N]);
        add(&u[end - 2 * N..], &u[end..], &mut v[end - N..end]);
        v
    }
    check(true, sweep);
}

#[test]
fn an_exchange_in_place() {
    #[mdmp::distributed]
    fn sweep(ghosts: &mdmp::Ghosts<f64>, gate: &Gate, x: &mut [f64]) -> Vec<f64> {
        let mut y = vec![0.0; 8];
        exchange!(ghosts, &mut *x);
        for i in 0..8 {
            y[i] = x[i] + x[i + 1];
            done(gate, i + 1);
        }
        y
    }
    pair(
        |comm, gate| {
            let ghosts = mdmp::Ghosts::new(comm, 0..8, &[8]).unwrap();
            let mut x = [1.0; 9];
            assert_eq!(
                sweep(&ghosts, gate, &mut x),
                [2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 6.0]
            );
        },
        |comm, gate| {
            let ghosts = mdmp::Ghosts::<f64>::new(comm, 8..9, &[]).unwrap();
            gate.pass();
            exchange!(ghosts, &mut [5.0][..]);
        },
    );
}
