//! An exchange that follows its kernel, or that ends the time step.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;
use ndarray::Array2;

use crate::fields::{N, array, field, flat, nested, vectors};
use crate::harness::{Goal, STEPS, Work};

type HaloStep = fn(&Halo<f64>, &Work, &mut Vec<f64>, &mut Vec<f64>, usize);

/// Two slabs of rows, periodic from one to the other.
fn slabs(comm: &Comm, work: &Work, step: HaloStep) -> Vec<f64> {
    let builder = Layout::builder(comm, [2 * N, N]).slabs(0).halo([1, 1]);
    let x = builder.periodic([true, false]).build().unwrap();
    let halo = Halo::new(&x).unwrap();
    let (mut u, mut v) = (field(comm, x.len()), vec![0.0; x.len()]);
    work.start();
    step(&halo, work, &mut u, &mut v, N);
    [u, v].concat()
}

kernels! {
    Goal::After, flat,
    fn(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize);

    both_rows_follow_the_kernel {
        let (w, mut norm) = (n + 2, 0.0);
        for i in any_order(1..=n) {
            for j in 1..=n {
                let k = i * w + j;
                v[k] = 4.0 * u[k] - u[k - 1] - u[k + 1] - u[k - w] - u[k + w];
                norm += v[k] * v[k];
                work.visit(k);
            }
        }
        send!(comm, &v[w..2 * w], to = peer, tag = 0);
        send!(comm, &v[n * w..(n + 1) * w], to = peer, tag = 1);
        recv!(comm, &mut v[(n + 1) * w..], from = peer, tag = 0);
        recv!(comm, &mut v[..w], from = peer, tag = 1);
        work.record(norm);
    }

    an_update_in_place_is_followed_by_its_edge {
        let last = n * n;
        for k in any_order(1..=last) {
            v[k] = 0.5 * u[k];
            u[k] += v[k];
            work.tick();
        }
        send!(comm, &u[last], to = peer);
        recv!(comm, &mut u[0], from = peer);
    }
}

kernels! {
    Goal::After, nested,
    fn(comm: &Comm, work: &Work, u: &mut [Vec<f64>], v: &mut [Vec<f64>], n: usize, peer: usize);

    a_nested_row_follows_the_kernel {
        for i in any_order(1..=n) {
            for j in 1..=n {
                v[i][j] = u[i][j] - u[i - 1][j];
                work.tick();
            }
        }
        send!(comm, &v[n], to = peer);
        recv!(comm, &mut v[0], from = peer);
    }
}

kernels! {
    Goal::After, array,
    fn(comm: &Comm, work: &Work, u: &mut Array2<f64>, v: &mut Array2<f64>, n: usize, peer: usize);

    columns_follow_the_kernel {
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[[i, j]] = u[[i, j - 1]] + u[[i, j + 1]];
                work.visit(i * n + j);
            }
        }
        send!(comm, &v.column(1), to = peer, tag = 0);
        recv!(comm, &mut v.column_mut(n + 1), from = peer, tag = 0);
        send!(comm, &v.column(n), to = peer, tag = 1);
        recv!(comm, &mut v.column_mut(0), from = peer, tag = 1);
    }
}

kernels! {
    Goal::After, slabs,
    fn(halo: &Halo<f64>, work: &Work, u: &mut Vec<f64>, v: &mut Vec<f64>, n: usize);

    a_halo_follows_the_kernel {
        let w = n + 2;
        for i in any_order(1..=n) {
            for j in 1..=n {
                v[i * w + j] = u[(i - 1) * w + j] + u[(i + 1) * w + j];
                work.tick();
            }
        }
        exchange!(halo, &mut *v);
    }
}

kernels! {
    Goal::EitherSide, vectors,
    fn(comm: &Comm, work: &Work, u: &mut Vec<f64>, v: &mut Vec<f64>, n: usize, peer: usize);

    the_step_swaps_and_then_exchanges {
        let w = n + 2;
        for _ in 0..STEPS {
            for i in any_order(1..=n) {
                for j in 1..=n {
                    let k = i * w + j;
                    v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - w] + u[k + w]);
                    work.visit(k);
                }
            }
            std::mem::swap(u, v);
            send!(comm, &u[w..2 * w], to = peer, tag = 0);
            send!(comm, &u[n * w..(n + 1) * w], to = peer, tag = 1);
            recv!(comm, &mut u[(n + 1) * w..], from = peer, tag = 0);
            recv!(comm, &mut u[..w], from = peer, tag = 1);
        }
    }

    the_step_exchanges_and_then_swaps_locals {
        let (w, mut old, mut new) = (n + 2, u.clone(), v.clone());
        let (mut time, dt) = (0.0, 0.25);
        while time < STEPS as f64 * dt {
            for k in any_order(w..(n + 1) * w) {
                new[k] = old[k] - dt * (old[k] - old[k - w]);
                work.tick();
            }
            send!(comm, &new[n * w..(n + 1) * w], to = peer);
            recv!(comm, &mut new[..w], from = peer);
            std::mem::swap(&mut old, &mut new);
            time += dt;
        }
        (*u, *v) = (old, new);
    }

    the_step_copies_back_and_then_exchanges {
        let w = n + 2;
        for _ in 0..STEPS {
            for i in any_order(1..=n) {
                for j in 0..w {
                    v[i * w + j] = 0.5 * (u[i * w + j] + u[(i - 1) * w + j]);
                    work.tick();
                }
            }
            u[w..(n + 1) * w].copy_from_slice(&v[w..(n + 1) * w]);
            send!(comm, &u[n * w..(n + 1) * w], to = peer);
            recv!(comm, &mut u[..w], from = peer);
        }
    }
}

kernels! {
    Goal::EitherSide, array,
    fn(comm: &Comm, work: &Work, u: &mut Array2<f64>, v: &mut Array2<f64>, n: usize, peer: usize);

    columns_end_a_loop_that_breaks {
        let (mut step, mut sum) = (0, 0.0);
        loop {
            for i in any_order(1..=n) {
                for j in any_order(1..=n) {
                    v[[i, j]] = 0.5 * (u[[i, j]] + u[[i, j - 1]]);
                    sum += v[[i, j]];
                    work.tick();
                }
            }
            std::mem::swap(u, v);
            send!(comm, &u.column(n), to = peer);
            recv!(comm, &mut u.column_mut(0), from = peer);
            step += 1;
            if step == STEPS {
                break;
            }
        }
        work.record(sum);
    }
}

kernels! {
    Goal::EitherSide, slabs,
    fn(halo: &Halo<f64>, work: &Work, u: &mut Vec<f64>, v: &mut Vec<f64>, n: usize);

    a_halo_ends_the_step {
        let w = n + 2;
        for _ in 0..STEPS {
            for i in any_order(1..=n) {
                for k in i * w + 1..=i * w + n {
                    v[k] = 0.5 * (u[k - w] + u[k + w]);
                    work.visit(k);
                }
            }
            std::mem::swap(u, v);
            exchange!(halo, &mut *u);
        }
    }
}
