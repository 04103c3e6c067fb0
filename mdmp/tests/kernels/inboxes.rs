//! A receive into an inbox, which is then unpacked into the field.

use mdmp::prelude::*;
use ndarray::{Array2, s};

use crate::fields::{array, flat};
use crate::harness::{Goal, Work};

kernels! {
    Goal::Before, flat,
    fn(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize);

    unpacked_by_a_loop {
        let w = n + 2;
        let (mut outbox, mut inbox) = (vec![0.0; n], vec![0.0; n]);
        for j in 1..=n {
            outbox[j - 1] = u[n * w + j];
        }
        send!(comm, &outbox, to = peer);
        recv!(comm, &mut inbox, from = peer);
        for j in 1..=n {
            u[j] = inbox[j - 1];
        }
        for i in any_order(1..=n) {
            for j in 1..=n {
                v[i * w + j] = u[i * w + j] - u[(i - 1) * w + j];
                work.visit(i * w + j);
            }
        }
    }

    two_unpacked_by_copy_from_slice {
        let w = n + 2;
        let (mut above, mut below) = (vec![0.0; w], vec![0.0; w]);
        send!(comm, &u[w..2 * w], to = peer, tag = 0);
        send!(comm, &u[n * w..(n + 1) * w], to = peer, tag = 1);
        recv!(comm, &mut below, from = peer, tag = 0);
        u[(n + 1) * w..].copy_from_slice(&below);
        recv!(comm, &mut above, from = peer, tag = 1);
        u[..w].copy_from_slice(&above);
        let mut sum = 0.0;
        for i in any_order(1..=n) {
            for k in i * w + 1..=i * w + n {
                v[k] = u[k - w] + u[k + w];
                sum += v[k];
                work.tick();
            }
        }
        work.record(sum);
    }

    one_inbox_for_both_sides {
        let w = n + 2;
        let outbox = [&u[w..2 * w], &u[n * w..(n + 1) * w]].concat();
        let mut inbox = vec![0.0; 2 * w];
        send!(comm, &outbox, to = peer);
        recv!(comm, &mut inbox, from = peer);
        u[(n + 1) * w..].copy_from_slice(&inbox[..w]);
        u[..w].copy_from_slice(&inbox[w..]);
        for k in any_order(w..(n + 1) * w) {
            v[k] = u[k - w] + u[k + w];
            work.tick();
        }
    }

    a_column_unpacked_by_enumerate {
        let w = n + 2;
        let outbox: Vec<f64> = u.chunks(w).map(|row| row[n]).collect();
        let mut inbox = vec![0.0; w];
        send!(comm, &outbox, to = peer);
        recv!(comm, &mut inbox, from = peer);
        for (i, &value) in inbox.iter().enumerate() {
            u[i * w] = value;
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i * w + j] = u[i * w + j] - u[i * w + j - 1];
                work.tick();
            }
        }
    }

    unpacked_with_a_running_position {
        let w = n + 2;
        let mut inbox = vec![0.0; 2 * w];
        send!(comm, &u[(n - 2) * w..n * w], to = peer);
        recv!(comm, &mut inbox, from = peer);
        let mut next = 0;
        for i in 0..2 {
            for j in 0..w {
                u[i * w + j] = inbox[next];
                next += 1;
            }
        }
        for i in any_order(2..n) {
            for j in 0..w {
                v[i * w + j] = u[(i - 2) * w + j] - 4.0 * u[(i - 1) * w + j];
                work.tick();
            }
        }
    }

    unpacked_by_zip {
        let w = n + 2;
        let mut inbox = vec![0.0; w];
        send!(comm, &u[n * w..(n + 1) * w], to = peer);
        recv!(comm, &mut inbox, from = peer);
        for (cell, value) in u[..w].iter_mut().zip(&inbox) {
            *cell = *value;
        }
        for i in any_order(1..=n) {
            for j in 0..w {
                v[i * w + j] = u[i * w + j] - u[(i - 1) * w + j];
                work.tick();
            }
        }
    }
}

kernels! {
    Goal::Before, array,
    fn(comm: &Comm, work: &Work, u: &mut Array2<f64>, v: &mut Array2<f64>, n: usize, peer: usize);

    unpacked_into_an_ndarray {
        let outbox = u.slice(s![1..=n, 1]).to_vec();
        let mut inbox = vec![0.0; n];
        send!(comm, &outbox, to = peer);
        recv!(comm, &mut inbox, from = peer);
        for i in 0..n {
            u[[i + 1, n + 1]] = inbox[i];
        }
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[[i, j]] = u[[i, j + 1]] - u[[i, j]];
                work.visit(i * n + j);
            }
        }
    }
}
