//! Conjugate gradients. It knows nothing of overlap.

use mdmp::prelude::*;
use mdmp::{Ghosts, Managed};

use super::halo::exchange_halo;
use super::kernels::{dot, multiply, update};
use super::matrix::Matrix;

/// Solves `a * x = b` until the residual is `tolerance` times `b`. Returns `x` and the iterations.
pub fn solve(
    comm: &Comm,
    a: &Matrix,
    ghosts: &Ghosts<f64>,
    b: &[f64],
    tolerance: f64,
    most: usize,
) -> (Vec<f64>, usize) {
    let n = a.rows();
    let (mut x, mut r, mut q) = (vec![0.0; n], b.to_vec(), vec![0.0; n]);
    let mut p = Managed::new([b, &vec![0.0; a.ghosts.len()]].concat());
    let mut rr = dot(&r, &r);
    allreduce!(comm, &mut rr, op = Sum);
    let enough = tolerance * tolerance * rr;
    for iteration in 0..most {
        if rr <= enough {
            return (x, iteration);
        }
        exchange_halo(ghosts, &mut p);
        multiply(a, &p, &mut q);
        let mut pq = dot(&p[..n], &q);
        allreduce!(comm, &mut pq, op = Sum);
        update(&mut x, rr / pq, &p, 1.0);
        update(&mut r, -rr / pq, &q, 1.0);
        let mut next = dot(&r, &r);
        allreduce!(comm, &mut next, op = Sum);
        update(&mut p[..n], 1.0, &r, next / rr);
        rr = next;
    }
    (x, most)
}
