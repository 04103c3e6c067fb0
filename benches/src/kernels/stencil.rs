//! A five-point stencil on blocks that lie side by side in a ring, so that every row reads a halo.

use std::hint::black_box;

use mdmp::prelude::*;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::application::{Application, ON_SHARED_MEMORY};
use crate::columns::{Cells, Columns};
use crate::harness::{Bench, digest};

/// The side of a rank's block, without its frame.
const SIDE: usize = 1024;
const STEPS: usize = 12;
/// As many cells as take tens of microseconds.
const CELLS_BETWEEN_POLLS: usize = 1 << 16;

struct Block {
    n: usize,
    u: Vec<f64>,
    v: Vec<f64>,
}

type Peers = [Option<usize>; 2];
type Grid<'a> = ArrayViewMut2<'a, f64>;

#[inline(never)]
#[mdmp::distributed]
fn relax(comm: &Comm, u: &mut Vec<f64>, v: &mut Vec<f64>, n: usize, peers: Peers) {
    let ([left, right], width) = (peers, n + 2);
    let (mut to_left, mut to_right) = (vec![0.0; n], vec![0.0; n]);
    let (mut from_left, mut from_right) = (vec![0.0; n], vec![0.0; n]);
    for _ in 0..STEPS {
        for i in 0..n {
            to_left[i] = u[(i + 1) * width + 1];
            to_right[i] = u[(i + 1) * width + n];
        }
        send!(comm, &to_left, to = left, tag = 0);
        send!(comm, &to_right, to = right, tag = 1);
        recv!(comm, &mut from_right, from = right, tag = 0);
        recv!(comm, &mut from_left, from = left, tag = 1);
        for i in 0..n {
            u[(i + 1) * width] = from_left[i];
            u[(i + 1) * width + n + 1] = from_right[i];
        }
        for i in any_order(1..n + 1) {
            for j in any_order(1..n + 1) {
                let k = i * width + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - width] + u[k + width]);
            }
        }
        std::mem::swap(u, v);
    }
}

#[inline(never)]
fn sweep(u: &[f64], v: &mut [f64], width: usize, [is, js]: Cells) {
    for i in is {
        for j in js.clone() {
            let k = i * width + j;
            v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - width] + u[k + width]);
        }
    }
}

#[inline(never)]
#[mdmp::distributed]
fn relax_ndarray<'a>(comm: &Comm, mut u: Grid<'a>, mut v: Grid<'a>, peers: Peers) {
    let ([left, right], n) = (peers, u.ncols() - 2);
    for _ in 0..STEPS {
        send!(comm, &u.column(1), to = left, tag = 0);
        send!(comm, &u.column(n), to = right, tag = 1);
        recv!(comm, &mut u.column_mut(n + 1), from = right, tag = 0);
        recv!(comm, &mut u.column_mut(0), from = left, tag = 1);
        for i in any_order(1..n + 1) {
            for j in any_order(1..n + 1) {
                v[[i, j]] = 0.25 * (u[[i, j - 1]] + u[[i, j + 1]] + u[[i - 1, j]] + u[[i + 1, j]]);
            }
        }
        std::mem::swap(&mut u, &mut v);
    }
}

#[inline(never)]
fn sweep_ndarray(u: &[f64], v: &mut [f64], width: usize, [is, js]: Cells) {
    let u = ArrayView2::from_shape((width, width), u).expect("a square");
    // A program's arrays carry their strides at run time.
    let (u, mut v) = black_box((u, square(v, width)));
    for i in is {
        for j in js.clone() {
            v[[i, j]] = 0.25 * (u[[i, j - 1]] + u[[i, j + 1]] + u[[i - 1, j]] + u[[i + 1, j]]);
        }
    }
}

fn square(cells: &mut [f64], width: usize) -> Grid<'_> {
    Grid::from_shape((width, width), cells).expect("a square")
}

fn measure(
    bench: &Bench,
    name: &'static str,
    sent: std::ops::Range<usize>,
    sweep: fn(&[f64], &mut [f64], usize, Cells),
    annotated: impl Fn(&mut Block),
) {
    // Keeps the compiler from specialising one variant for the size.
    let n = black_box(SIDE);
    let first = (n + 2).pow(2) * bench.comm.rank();
    let start: Vec<f64> = (first..)
        .take((n + 2).pow(2))
        .map(|k| (k as f64).sin())
        .collect();
    let application = Application {
        name,
        size: format!("{SIDE}² f64 a rank"),
        steps: STEPS,
        sent: 2 * 8 * sent.len(),
        reset: &|(block, _): &mut (Block, Columns<f64>)| {
            block.u.copy_from_slice(&start);
            block.v.copy_from_slice(&start);
        },
        answer: &|(block, _)| digest(&block.u),
        by_hand: &|(Block { u, v, .. }, columns), style| {
            for _ in 0..STEPS {
                columns.step(bench, style, u, |u, cells| sweep(u, v, n + 2, cells));
                std::mem::swap(u, v);
            }
        },
        mdmp: &|(block, _)| annotated(block),
    };
    let (u, v) = (start.clone(), start.clone());
    let columns = Columns::new([n, n], sent, CELLS_BETWEEN_POLLS);
    application.judge(bench, &mut (Block { n, u, v }, columns), ON_SHARED_MEMORY);
}

pub fn flat(bench: &Bench) {
    measure(bench, "Column halos, packed", 1..SIDE + 1, sweep, |it| {
        relax(bench.comm, &mut it.u, &mut it.v, it.n, bench.ring());
    });
}

pub fn on_ndarray(bench: &Bench) {
    // An array's column includes the frame.
    measure(
        bench,
        "Column halos on ndarray",
        0..SIDE + 2,
        sweep_ndarray,
        |it| {
            let [u, v] = black_box([&mut it.u, &mut it.v].map(|cells| square(cells, it.n + 2)));
            relax_ndarray(bench.comm, u, v, bench.ring());
        },
    );
}
