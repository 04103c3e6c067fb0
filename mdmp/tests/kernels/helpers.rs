//! The exchange and the kernel in different functions of one annotated `mod` or `impl`.

use mdmp::prelude::*;

use crate::fields::{field, flat, peer, vectors};
use crate::harness::{Goal, Work};

/// The parameters of `flat`, passed on to a struct that owns its fields.
macro_rules! through_struct {
    ($make:expr) => {
        |comm, work, u: &mut [f64], v: &mut [f64], n, peer| {
            let mut heat = $make(n, u.to_vec(), v.to_vec());
            heat.step(comm, work, peer);
            u.copy_from_slice(&heat.u);
            v.copy_from_slice(&heat.v);
        }
    };
}

items! {
    Goal::Before, flat;

    the_exchange_is_a_helper {} {
        mod m {
            use super::*;
            fn exchange(comm: &Comm, field: &mut [f64], n: usize, peer: usize) {
                let w = n + 2;
                send!(comm, &field[n * w..(n + 1) * w], to = peer);
                recv!(comm, &mut field[..w], from = peer);
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                exchange(comm, u, n, peer);
                let w = n + 2;
                for k in any_order(w..(n + 1) * w) {
                    v[k] = u[k] - u[k - w];
                    work.visit(k);
                }
            }
        }
    } => m::step;

    the_kernel_is_a_helper {} {
        mod m {
            use super::*;
            fn smooth(work: &Work, old: &[f64], new: &mut [f64], n: usize) -> f64 {
                let (w, mut sum) = (n + 2, 0.0);
                for k in any_order(w..(n + 1) * w) {
                    new[k] = old[k] - old[k - w];
                    sum += new[k];
                    work.tick();
                }
                sum
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                send!(comm, &u[n * (n + 2)..(n + 1) * (n + 2)], to = peer);
                recv!(comm, &mut u[..n + 2], from = peer);
                let sum = smooth(work, u, v, n);
                work.record(sum);
            }
        }
    } => m::step;

    several_levels_and_generics {} {
        mod m {
            use super::*;
            fn give<T: mdmp::Element>(comm: &Comm, u: &[T], row: usize, w: usize, to: usize, tag: u32) {
                send!(comm, &u[row * w..(row + 1) * w], to = to, tag = tag);
            }
            fn take<T: mdmp::Element>(comm: &Comm, u: &mut [T], row: usize, w: usize, from: usize, tag: u32) {
                recv!(comm, &mut u[row * w..(row + 1) * w], from = from, tag = tag);
            }
            fn exchange<T: mdmp::Element, const HALO: usize>(comm: &Comm, u: &mut [T], n: usize, peer: usize) {
                give(comm, u, HALO, n + 2 * HALO, peer, 0);
                give(comm, u, n, n + 2 * HALO, peer, 1);
                take(comm, u, n + HALO, n + 2 * HALO, peer, 0);
                take(comm, u, 0, n + 2 * HALO, peer, 1)
            }
            fn apply(work: &Work, u: &[f64], v: &mut [f64], n: usize, rule: impl Fn(f64, f64) -> f64) {
                for i in any_order(1..=n) {
                    for k in i * (n + 2)..(i + 1) * (n + 2) {
                        v[k] = rule(u[k - n - 2], u[k + n + 2]);
                        work.visit(k);
                    }
                }
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                exchange::<f64, 1>(comm, u, n, peer);
                apply(work, u, v, n, |a, b| (a - b).abs())
            }
        }
    } => m::step;

    early_returns_and_question_marks {} {
        mod m {
            use super::*;
            fn exchange(comm: &Comm, u: &mut [f64], n: usize, peer: Option<usize>) -> Result<(), String> {
                if comm.size() == 1 {
                    return Ok(());
                }
                let peer = peer.ok_or("there is no peer")?;
                send!(comm, &u[n * (n + 2)..(n + 1) * (n + 2)], to = peer);
                recv!(comm, &mut u[..n + 2], from = peer);
                Ok(())
            }
            fn smooth(work: &Work, u: &[f64], v: &mut [f64], n: usize) {
                if n == 0 {
                    return;
                }
                for k in any_order(n + 2..(n + 1) * (n + 2)) {
                    v[k] = u[k] - u[k - n - 2];
                    work.visit(k);
                }
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) -> Result<(), String> {
                exchange(comm, u, n, Some(peer))?;
                smooth(work, u, v, n);
                Ok(())
            }
        }
    } => |comm, work, u, v, n, peer| m::step(comm, work, u, v, n, peer).unwrap();

    a_helper_packs_and_unpacks_columns {} {
        mod m {
            use super::*;
            fn unpack(u: &mut [f64], inbox: &[f64], n: usize) {
                for i in 0..n {
                    u[(i + 1) * (n + 2)] = inbox[i];
                }
            }
            fn exchange(comm: &Comm, u: &mut [f64], n: usize, peer: usize) {
                let outbox: Vec<f64> = (1..=n).map(|i| u[i * (n + 2) + n]).collect();
                let mut inbox = vec![0.0; n];
                send!(comm, &outbox, to = peer);
                recv!(comm, &mut inbox, from = peer);
                unpack(u, &inbox, n);
            }
            fn smooth(work: &Work, u: &[f64], v: &mut [f64], n: usize) {
                let w = n + 2;
                for i in any_order(1..=n) {
                    for j in any_order(1..=n) {
                        v[i * w + j] = u[i * w + j - 1];
                        work.visit(i * w + j);
                    }
                }
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                exchange(comm, u, n, peer);
                smooth(work, u, v, n);
            }
        }
    } => m::step;

    the_kernels_body_is_a_helper {} {
        mod m {
            use super::*;
            fn row(work: &Work, u: &[f64], v: &mut [f64], i: usize, w: usize) {
                for k in i * w..(i + 1) * w {
                    v[k] = u[k - w];
                    work.visit(k);
                }
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                send!(comm, &u[n * (n + 2)..(n + 1) * (n + 2)], to = peer);
                recv!(comm, &mut u[..n + 2], from = peer);
                for i in any_order(1..=n) {
                    row(work, u, v, i, n + 2);
                }
            }
        }
    } => m::step;

    functions_with_attributes_of_their_own {} {
        mod m {
            use super::*;
            #[mdmp::distributed]
            fn exchange(comm: &Comm, u: &mut [f64], w: usize, peer: usize) {
                send!(comm, &u[w..2 * w], to = peer);
                recv!(comm, &mut u[..w], from = peer);
            }
            #[mdmp::distributed]
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                exchange(comm, u, n + 2, peer);
                for k in any_order(n + 2..u.len()) {
                    v[k] = u[k - n - 2];
                    work.tick();
                }
            }
        }
    } => m::step;

    methods_of_an_impl {
        struct Heat { n: usize, u: Vec<f64>, v: Vec<f64> }
    } {
        impl Heat {
            fn idx(&self, i: usize, j: usize) -> usize {
                i * (self.n + 2) + j
            }
            fn exchange(&mut self, comm: &Comm, peer: usize) {
                let (n, w) = (self.n, self.n + 2);
                send!(comm, &self.u[n * w..(n + 1) * w], to = peer);
                recv!(comm, &mut self.u[..w], from = peer);
            }
            fn smooth(&mut self, work: &Work) {
                for i in any_order(1..=self.n) {
                    for j in 1..=self.n {
                        let k = self.idx(i, j);
                        self.v[k] = self.u[k] - self.u[self.idx(i - 1, j)];
                        work.visit(k);
                    }
                }
            }
            fn step(&mut self, comm: &Comm, work: &Work, peer: usize) {
                self.exchange(comm, peer);
                self.smooth(work);
            }
        }
    } => through_struct!(|n, u, v| Heat { n, u, v });

    a_method_that_leaves_the_pending_field_alone {
        struct Heat<T> { n: usize, u: Vec<T>, v: Vec<T> }
    } {
        impl<T: mdmp::Element + Default> Heat<T> {
            fn clear(&mut self, work: &Work) {
                for cell in &mut self.v[..self.n * self.n] {
                    *cell = T::default();
                    work.tick();
                }
            }
            fn step(&mut self, comm: &Comm, work: &Work, peer: usize) {
                let whole = self.u.clone();
                send!(comm, &whole, to = peer);
                recv!(comm, &mut self.u, from = peer);
                self.clear(work);
                self.v[0] = self.u[0];
            }
        }
    } => through_struct!(|n, u, v| Heat { n, u, v });

    structs_of_the_module_and_their_fields {} {
        mod m {
            use super::*;
            struct Links<'a> { comm: &'a Comm, peer: usize }
            pub struct Heat { pub n: usize, pub u: Vec<f64>, pub v: Vec<f64> }
            impl Links<'_> {
                fn exchange(&self, u: &mut [f64], w: usize) {
                    send!(self.comm, &u[u.len() - 2 * w..u.len() - w], to = self.peer);
                    recv!(self.comm, &mut u[..w], from = self.peer);
                }
            }
            impl Heat {
                fn smooth(work: &Work, u: &[f64], v: &mut [f64], w: usize) {
                    for k in any_order(w..v.len()) {
                        v[k] = u[k - w];
                        work.visit(k);
                    }
                }
                pub fn step(&mut self, comm: &Comm, work: &Work, peer: usize) {
                    let links = Links { comm, peer };
                    links.exchange(&mut self.u, self.n + 2);
                    Self::smooth(work, &self.u, &mut self.v, self.n + 2);
                }
            }
        }
    } => through_struct!(|n, u, v| m::Heat { n, u, v });

    a_send_in_one_helper_and_its_receive_in_another {} {
        mod m {
            use super::*;
            fn give(comm: &Comm, edge: &[f64], peer: usize) {
                send!(comm, edge, to = peer);
            }
            fn take(comm: &Comm, halo: &mut [f64], peer: usize) {
                recv!(comm, halo, from = peer);
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], _: usize, peer: usize) {
                let (edge, mut halo) = (vec![u[0]; 1 << 17], vec![0.0; 1 << 17]);
                give(comm, &edge, peer);
                for cell in v.iter_mut() {
                    *cell = 2.0;
                    work.tick();
                }
                take(comm, &mut halo, peer);
                u[1] = halo[7];
            }
        }
    } => m::step;

    a_norm_is_waited_for_at_its_first_use {} {
        mod m {
            use super::*;
            fn dot(comm: &Comm, a: &[f64], b: &[f64]) -> f64 {
                let mut sum: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
                allreduce!(comm, &mut sum, op = Sum);
                sum
            }
            fn norm(comm: &Comm, a: &[f64]) -> f64 {
                let (part, mut total) = (a[0] * a[0], 0.0_f64);
                allreduce!(comm, &part, &mut total, op = Sum);
                total.sqrt()
            }
            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], _: usize, _: usize) {
                let uu = dot(comm, u, u);
                let length = norm(comm, u);
                for k in 0..v.len() {
                    v[k] += 0.5 * u[k];
                    work.tick();
                }
                (v[0], v[1]) = (uu, length);
            }
        }
    } => m::step;
}

items! {
    Goal::Before, vectors;

    vectors_become_slices_in_a_time_loop {} {
        mod m {
            use super::*;
            fn exchange(comm: &Comm, u: &mut [f64], w: usize, peer: usize) {
                send!(comm, &u[w..2 * w], to = peer);
                recv!(comm, &mut u[..w], from = peer);
            }
            fn smooth(work: &Work, u: &[f64], v: &mut [f64], w: usize) {
                for (i, row) in any_order(v.chunks_mut(w).enumerate().skip(1)) {
                    for j in 0..w {
                        row[j] = u[(i - 1) * w + j];
                        work.tick();
                    }
                }
            }
            pub fn run(comm: &Comm, work: &Work, u: &mut Vec<f64>, v: &mut Vec<f64>, n: usize, peer: usize) {
                for _ in 0..1 {
                    exchange(comm, u, n + 2, peer);
                    smooth(work, u, v, n + 2);
                    std::mem::swap(u, v);
                }
            }
        }
    } => m::run;
}

fn steps(comm: &Comm, work: &Work, run: fn(&Comm, &Work, &mut [f64]) -> f64) -> Vec<f64> {
    let mut u = field(comm, 1000 + peer(comm));
    work.start();
    let norm = run(comm, work, &mut u[..1000]);
    [u, vec![norm]].concat()
}

items! {
    Goal::NextStep, steps;

    a_returned_reduction_is_first_read_in_the_next_step {} {
        mod m {
            use super::*;
            fn largest(comm: &Comm, u: &[f64]) -> f64 {
                let mut most = u.iter().fold(0.0, |a: f64, &b| a.max(b));
                allreduce!(comm, &mut most, op = Max);
                most
            }
            pub fn run(comm: &Comm, work: &Work, u: &mut [f64]) -> f64 {
                let mut most = 0.0;
                for _ in 0..crate::harness::STEPS {
                    for cell in u.iter_mut() {
                        *cell *= 0.5;
                        work.tick();
                    }
                    u[0] = most;
                    most = largest(comm, u);
                }
                most
            }
        }
    } => m::run;
}
