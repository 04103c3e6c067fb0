//! A sparse product and its exchange in one function, with the 27-point matrix of HPCG.

use mdmp::Ghosts;
use mdmp::prelude::*;

use crate::application::{Application, WITH_INDIRECT_INDICES};
use crate::apps::cg::matrix::Matrix;
use crate::harness::{Bench, digest};
use crate::sparse::Split;

/// On two ranks, one plane in 24 is on the rim.
const SIDE: usize = 48;
const PLANE: usize = SIDE * SIDE;
const STEPS: usize = 10;

fn entries(row: usize) -> impl Iterator<Item = (usize, f64)> {
    let near = move |stride| {
        let along: usize = row / stride % SIDE;
        (along.saturating_sub(1)..SIDE.min(along + 2)).map(move |it| it * stride)
    };
    near(PLANE)
        .flat_map(move |z| near(SIDE).flat_map(move |y| near(1).map(move |x| z + y + x)))
        .map(move |column| (column, if column == row { 26.0 } else { -1.0 }))
}

#[mdmp::distributed]
fn apply(a: &Matrix, ghosts: &Ghosts<f64>, x: &mut [f64], y: &mut [f64]) {
    let n = a.rows();
    exchange!(ghosts, &mut *x);
    for row in any_order(0..n) {
        let mut sum = 0.0;
        for k in a.starts[row]..a.starts[row + 1] {
            sum += a.values[k] * x[a.columns[k] as usize];
        }
        y[row] = sum;
    }
}

/// Each product feeds the next, so that a stale ghost changes the answer.
fn power([x, y]: &mut [Vec<f64>; 2], product: impl Fn(&mut [f64], &mut [f64])) {
    for _ in 0..STEPS {
        product(x, y);
        std::mem::swap(x, y);
    }
}

pub fn measure(bench: &Bench) {
    let planes = bench.share(SIDE);
    let owned = planes.start * PLANE..planes.end * PLANE;
    let a = Matrix::from_rows(owned.clone(), entries);
    let ghosts = Ghosts::new(bench.comm, owned.clone(), &a.ghosts);
    let (ghosts, split) = (
        ghosts.expect("the planes cover the cube"),
        Split::new(bench, &a, PLANE),
    );
    let mut start: Vec<f64> = owned.map(|row| (row as f64).sin()).collect();
    start.resize(a.rows() + a.ghosts.len(), 0.0);
    let application = Application {
        name: "CSR product",
        size: format!("27 entries a row, {SIDE}³ rows"),
        steps: STEPS,
        sent: 8 * a.ghosts.len(),
        reset: &|vectors: &mut [Vec<f64>; 2]| {
            vectors.iter_mut().for_each(|it| it.copy_from_slice(&start));
        },
        answer: &|[x, _]| digest(&x[..a.rows()]),
        by_hand: &|vectors, style| power(vectors, |x, y| split.apply(bench, style, x, y)),
        mdmp: &|vectors| power(vectors, |x, y| apply(&a, &ghosts, x, y)),
    };
    let mut vectors = [start.clone(), start.clone()];
    application.judge(bench, &mut vectors, WITH_INDIRECT_INDICES);
}
