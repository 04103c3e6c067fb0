//! Face halos, in nests of three `any_order` loops.

use mdmp::prelude::*;
use ndarray::{Array3, Axis, s};

use crate::fields::{field, peer};
use crate::harness::{Goal, Work};

/// Own cells along an axis. The rim is 6% for two opposite faces, and 9% for three that meet.
const N: usize = 32;
const W: usize = N + 2;

type Step<T> = fn(&Comm, &Work, &mut T, &mut T, usize, usize);
type Plane = Vec<Vec<f64>>;

fn array(comm: &Comm, work: &Work, step: Step<Array3<f64>>) -> Vec<f64> {
    let mut u = Array3::from_shape_vec((W, W, W), field(comm, W * W * W)).unwrap();
    let mut v = Array3::zeros(u.dim());
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    u.into_iter().chain(v).collect()
}

fn flat(comm: &Comm, work: &Work, step: Step<[f64]>) -> Vec<f64> {
    let (mut u, mut v) = (field(comm, W * W * W), vec![0.0; W * W * W]);
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    [u, v].concat()
}

fn nested(comm: &Comm, work: &Work, step: Step<[Plane]>) -> Vec<f64> {
    let plane = |cells: &[f64]| cells.chunks(W).map(<[f64]>::to_vec).collect();
    let mut u: Vec<Plane> = field(comm, W * W * W).chunks(W * W).map(plane).collect();
    let mut v = vec![vec![vec![0.0; W]; W]; W];
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    [u, v].concat().concat().concat()
}

kernels! {
    Goal::Before, array,
    fn(comm: &Comm, work: &Work, u: &mut Array3<f64>, v: &mut Array3<f64>, n: usize, peer: usize);

    ndarray_faces_across_the_fastest_axis {
        send!(comm, &u.index_axis(Axis(2), 1), to = peer, tag = 0);
        send!(comm, &u.index_axis(Axis(2), n), to = peer, tag = 1);
        recv!(comm, &mut u.index_axis_mut(Axis(2), n + 1), from = peer, tag = 0);
        recv!(comm, &mut u.index_axis_mut(Axis(2), 0), from = peer, tag = 1);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in any_order(1..=n) {
                    v[[i, j, k]] = u[[i, j, k + 1]] - u[[i, j, k - 1]];
                    work.tick();
                }
            }
        }
    }

    ndarray_upwind_on_three_faces {
        send!(comm, &u.slice(s![n, 1..=n, 1..=n]), to = peer, tag = 0);
        send!(comm, &u.slice(s![1..=n, n, 1..=n]), to = peer, tag = 1);
        send!(comm, &u.slice(s![1..=n, 1..=n, n]), to = peer, tag = 2);
        recv!(comm, &mut u.slice_mut(s![0, 1..=n, 1..=n]), from = peer, tag = 0);
        recv!(comm, &mut u.slice_mut(s![1..=n, 0, 1..=n]), from = peer, tag = 1);
        recv!(comm, &mut u.slice_mut(s![1..=n, 1..=n, 0]), from = peer, tag = 2);
        let mut mass = 0.0;
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in any_order(1..=n) {
                    let inflow = u[[i - 1, j, k]] + u[[i, j - 1, k]] + u[[i, j, k - 1]];
                    v[[i, j, k]] = inflow;
                    mass += inflow;
                    work.tick();
                }
            }
        }
        work.record(mass);
    }

    ndarray_pencils_with_a_plain_inner_loop {
        send!(comm, &u.slice(s![.., 1, ..]), to = peer, tag = 0);
        send!(comm, &u.slice(s![.., n, ..]), to = peer, tag = 1);
        recv!(comm, &mut u.slice_mut(s![.., n + 1, ..]), from = peer, tag = 0);
        recv!(comm, &mut u.slice_mut(s![.., 0, ..]), from = peer, tag = 1);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in 1..=n {
                    v[[i, j, k]] = u[[i, j + 1, k]] - u[[i, j - 1, k - 1]];
                    work.tick();
                }
            }
        }
    }
}

kernels! {
    Goal::Before, flat,
    fn(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize);

    flat_face_row_by_row {
        let w = n + 2;
        for i in 1..=n {
            send!(comm, &u[(i * w + 1) * w..(i * w + 2) * w], to = peer, tag = 0);
            send!(comm, &u[(i * w + n) * w..(i * w + n + 1) * w], to = peer, tag = 1);
            recv!(comm, &mut u[(i * w + n + 1) * w..(i + 1) * w * w], from = peer, tag = 0);
            recv!(comm, &mut u[i * w * w..(i * w + 1) * w], from = peer, tag = 1);
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in any_order(1..=n) {
                    let c = (i * w + j) * w + k;
                    v[c] = u[c - w] + u[c + w];
                    work.visit(c);
                }
            }
        }
    }

    flat_upwind_on_three_packed_faces {
        let w = n + 2;
        let at = |i: usize, j: usize, k: usize| (i * w + j) * w + k;
        let (mut x, mut y, mut z) = (Vec::new(), Vec::new(), Vec::new());
        for a in 1..=n {
            for b in 1..=n {
                x.push(u[at(n, a, b)]);
                y.push(u[at(a, n, b)]);
                z.push(u[at(a, b, n)]);
            }
        }
        let (mut in_x, mut in_y, mut in_z) = (vec![0.0; n * n], vec![0.0; n * n], vec![0.0; n * n]);
        send!(comm, &x, to = peer, tag = 0);
        send!(comm, &y, to = peer, tag = 1);
        send!(comm, &z, to = peer, tag = 2);
        recv!(comm, &mut in_x, from = peer, tag = 0);
        recv!(comm, &mut in_y, from = peer, tag = 1);
        recv!(comm, &mut in_z, from = peer, tag = 2);
        for a in 0..n {
            for b in 0..n {
                u[at(0, a + 1, b + 1)] = in_x[a * n + b];
                u[at(a + 1, 0, b + 1)] = in_y[a * n + b];
                u[at(a + 1, b + 1, 0)] = in_z[a * n + b];
            }
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in any_order(1..=n) {
                    v[at(i, j, k)] = u[at(i - 1, j, k)] + u[at(i, j - 1, k)] + u[at(i, j, k - 1)];
                    work.tick();
                }
            }
        }
    }
}

kernels! {
    Goal::Before, nested,
    fn(comm: &Comm, work: &Work, u: &mut [Plane], v: &mut [Plane], n: usize, peer: usize);

    nested_face_row_by_row {
        for i in 1..=n {
            send!(comm, &u[i][1], to = peer, tag = 0);
            send!(comm, &u[i][n], to = peer, tag = 1);
            recv!(comm, &mut u[i][n + 1], from = peer, tag = 0);
            recv!(comm, &mut u[i][0], from = peer, tag = 1);
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in any_order(1..=n) {
                    v[i][j][k] = u[i][j - 1][k] + u[i][j + 1][k];
                    work.tick();
                }
            }
        }
    }

    nested_face_across_the_fastest_axis {
        let face: Vec<f64> = u.iter().flatten().map(|row| row[n]).collect();
        let mut inbox = vec![0.0; face.len()];
        send!(comm, &face, to = peer);
        recv!(comm, &mut inbox, from = peer);
        for i in 0..n + 2 {
            for j in 0..n + 2 {
                u[i][j][0] = inbox[i * (n + 2) + j];
            }
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                for k in any_order(1..=n) {
                    v[i][j][k] = u[i][j][k] - u[i][j][k - 1];
                    work.tick();
                }
            }
        }
    }
}
