//! The `cg` example's solver beside the same one in rsmpi.

use std::ops::Range;

use mdmp::Ghosts;
use mdmp::mpi::collective::SystemOperation;
use mdmp::mpi::request::{RequestCollection, multiple_scope};
use mdmp::mpi::topology::SimpleCommunicator;
use mdmp::mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use crate::harness::{Bench, Job, digest};
use crate::matrix::Matrix;
use crate::solver::{ROWS_AT_A_TIME, dot, solve, update};

const SIDE: usize = 96;
const ITERATIONS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Blocking,
    InteriorFirst,
    Polled,
}

/// The expert knows that the one neighbour needs one contiguous plane, and so copies nothing.
fn apply(
    world: &SimpleCommunicator,
    style: Style,
    a: &Matrix,
    plane: Range<usize>,
    p: &mut [f64],
    q: &mut [f64],
) {
    let peer = world.process_at_rank(world.rank() ^ 1);
    let (owned, copies) = p.split_at_mut(a.rows());
    let owned = &*owned;
    multiple_scope(2, |scope, requests: &mut RequestCollection<'_, [f64]>| {
        requests.add(peer.immediate_receive_into(scope, copies));
        requests.add(peer.immediate_send(scope, &owned[plane]));
        let (mut results, mut done) = (Vec::with_capacity(2), style == Style::Blocking);
        if done {
            requests.wait_all(&mut results);
        }
        for rows in a.interior.chunks(ROWS_AT_A_TIME) {
            done = done || (style == Style::Polled && requests.test_all(&mut results));
            a.multiply(rows, owned, q);
        }
        if !done {
            requests.wait_all(&mut results);
        }
    });
    a.multiply(&a.rim, p, q);
}

fn solve_by_hand(world: &SimpleCommunicator, style: Style, a: &Matrix, b: &[f64]) -> Vec<f64> {
    let n = a.rows();
    let plane = if world.rank() == 0 {
        n - SIDE * SIDE..n
    } else {
        0..SIDE * SIDE
    };
    let sum = |part: f64| {
        let mut total = 0.0;
        world.all_reduce_into(&part, &mut total, SystemOperation::sum());
        total
    };
    let (mut x, mut r, mut q) = (vec![0.0; n], b.to_vec(), vec![0.0; n]);
    let mut p = [b, &vec![0.0; a.ghosts.len()]].concat();
    let mut rr = sum(dot(&r, &r));
    for _ in 0..ITERATIONS {
        apply(world, style, a, plane.clone(), &mut p, &mut q);
        let pq = sum(dot(&p[..n], &q));
        update(&mut x, rr / pq, &p, 1.0);
        update(&mut r, -rr / pq, &q, 1.0);
        let next = sum(dot(&r, &r));
        update(&mut p[..n], 1.0, &r, next / rr);
        rr = next;
    }
    x
}

pub fn poisson(bench: &Bench) {
    let (comm, world) = (
        bench.comm,
        bench.comm.as_mpi().expect("ranks are processes"),
    );
    let half = SIDE.pow(3) / 2;
    let owned = comm.rank() * half..(comm.rank() + 1) * half;
    let a = Matrix::poisson(SIDE, owned.clone());
    let ghosts = Ghosts::new(comm, owned.clone(), &a.ghosts).expect("the halves cover the cube");
    let b: Vec<f64> = owned.map(|row| 1.0 + (row as f64).sin()).collect();
    let by_hand = |style| {
        let (a, b) = (&a, &b);
        move |x: &mut Vec<f64>| *x = solve_by_hand(world, style, a, b)
    };
    let times = bench.compare(
        &mut Vec::new(),
        &Job {
            title: format!("Conjugate gradients on {SIDE}³ points, an iteration"),
            steps: ITERATIONS,
            repeats: 41,
            reset: &|x| *x = Vec::new(),
            answer: &|x| digest(x),
            variants: &[
                ("blocking", &by_hand(Style::Blocking)),
                ("nonblocking", &by_hand(Style::InteriorFirst)),
                ("polled", &by_hand(Style::Polled)),
                ("mdmp", &|x| {
                    *x = solve(comm, &a, &ghosts, &b, 0.0, ITERATIONS).0
                }),
            ],
            partial: &[],
        },
    );
    times.ratio(
        "mdmp",
        times.best(&["blocking", "nonblocking", "polled"]),
        Some(1.03),
    );
}
