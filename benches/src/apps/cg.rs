//! `cg`, on whole planes of the cube.

#[path = "../../../examples/cg/halo.rs"]
mod halo;
#[path = "../../../examples/cg/kernels.rs"]
mod kernels;
#[path = "../../../examples/cg/matrix.rs"]
pub mod matrix;
#[path = "../../../examples/cg/solver.rs"]
pub mod solver;

use mdmp::Ghosts;
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use super::rough_digest;
use crate::application::{Application, WITH_INDIRECT_INDICES};
use crate::by_hand::Style;
use crate::harness::Bench;
use crate::sparse::Split;
use kernels::{dot, update};
use matrix::Matrix;
use solver::solve;

fn solve_by_hand(
    bench: &Bench,
    style: Style,
    split: &Split<'_>,
    b: &[f64],
    iterations: usize,
) -> Vec<f64> {
    let (a, world) = (split.matrix, bench.world());
    let n = a.rows();
    let sum = |part: f64| {
        let mut total = 0.0;
        world.all_reduce_into(&part, &mut total, SystemOperation::sum());
        total
    };
    let (mut x, mut r, mut q) = (vec![0.0; n], b.to_vec(), vec![0.0; n]);
    let mut p = [b, &vec![0.0; a.ghosts.len()]].concat();
    let mut rr = sum(dot(&r, &r));
    for _ in 0..iterations {
        split.apply(bench, style, &mut p, &mut q);
        let pq = sum(dot(&p[..n], &q));
        update(&mut x, rr / pq, &p, 1.0);
        update(&mut r, -rr / pq, &q, 1.0);
        let next = sum(dot(&r, &r));
        update(&mut p[..n], 1.0, &r, next / rr);
        rr = next;
    }
    x
}

fn on_a_cube(
    bench: &Bench,
    side: usize,
    steps: usize,
    run: fn(&Bench, &Application<'_, Vec<f64>>),
) {
    let (comm, planes, plane) = (bench.comm, bench.share(side), side * side);
    let owned = planes.start * plane..planes.end * plane;
    let a = Matrix::poisson(side, owned.clone());
    let ghosts = Ghosts::new(comm, owned.clone(), &a.ghosts).expect("the planes cover the cube");
    let split = Split::new(bench, &a, plane);
    let b: Vec<f64> = owned.map(|row| 1.0 + (row as f64).sin()).collect();
    let application = Application {
        name: "cg",
        size: format!("{side}³ points"),
        steps,
        sent: 8 * a.ghosts.len(),
        reset: &|x| *x = Vec::new(),
        answer: &|x| rough_digest(x),
        by_hand: &|x, style| *x = solve_by_hand(bench, style, &split, &b, steps),
        mdmp: &|x| *x = solve(comm, &a, &ghosts, &b, 0.0, steps).0,
    };
    run(bench, &application);
}

pub fn measure(bench: &Bench) {
    on_a_cube(bench, 48, 30, |bench, it| {
        it.chart(bench, &mut Vec::new(), WITH_INDIRECT_INDICES);
    });
}

pub fn large(bench: &Bench) {
    on_a_cube(bench, 96, 6, |bench, it| {
        it.judge(bench, &mut Vec::new(), WITH_INDIRECT_INDICES);
    });
}
