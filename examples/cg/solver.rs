//! Conjugate gradients.

use mdmp::Ghosts;
use mdmp::prelude::*;

use super::matrix::Matrix;

#[inline(never)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `y = alpha * x + beta * y`
#[inline(never)]
pub fn update(y: &mut [f64], alpha: f64, x: &[f64], beta: f64) {
    y.iter_mut()
        .zip(x)
        .for_each(|(y, x)| *y = alpha * x + beta * *y);
}

/// `q = a * p`. The attribute runs the rows that read no ghost while the ghosts travel.
#[mdmp::distributed]
pub fn apply(a: &Matrix, ghosts: &Ghosts<f64>, p: &mut [f64], q: &mut [f64]) {
    let n = a.rows();
    exchange!(ghosts, &mut *p);
    for row in any_order(0..n) {
        let mut sum = 0.0;
        for k in a.starts[row]..a.starts[row + 1] {
            sum += a.values[k] * p[a.columns[k] as usize];
        }
        q[row] = sum;
    }
}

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
    let mut p = [b, &vec![0.0; a.ghosts.len()]].concat();
    let mut rr = dot(&r, &r);
    allreduce!(comm, &mut rr, op = Sum);
    let enough = tolerance * tolerance * rr;
    for iteration in 0..most {
        if rr <= enough {
            return (x, iteration);
        }
        apply(a, ghosts, &mut p, &mut q);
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
