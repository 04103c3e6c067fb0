//! The exchange and the kernel in functions that know nothing of each other, joined by a `Managed`.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;
use mdmp::{Ghosts, Managed, Pattern};
use ndarray::{Array2, s};
use rayon::prelude::*;

use crate::fields::{N, field, peer};
use crate::harness::{Goal, Work};

const W: usize = N + 2;

/// Each item gets an attribute of its own, so none is spliced into another.
macro_rules! apart {
    ($($name:ident |$comm:ident, $work:ident| { $($item:item)* } => $main:block)*) => {$(
        #[test]
        fn $name() {
            crate::harness::check(
                Goal::Before,
                &|$comm, $work| { $(#[mdmp::distributed(off)] $item)* $main },
                &|$comm, $work| { $(#[mdmp::distributed] $item)* $main },
            );
        }
    )*};
}

fn fields(comm: &Comm) -> (Managed<Vec<f64>>, Vec<f64>) {
    (Managed::new(field(comm, W * W)), vec![0.0; W * W])
}

fn layout(comm: &Comm) -> Layout<2> {
    let builder = Layout::builder(comm, [N, 2 * N]).parts([1, 2]).halo([1, 1]);
    builder.periodic([true; 2]).build().unwrap()
}

struct State {
    u: Managed<Vec<f64>>,
    v: Managed<Vec<f64>>,
    w: usize,
}

impl State {
    fn new(comm: &Comm) -> Self {
        let (u, v) = fields(comm);
        Self {
            u,
            v: v.into(),
            w: W,
        }
    }

    fn values(self) -> Vec<f64> {
        [self.u.into_inner(), self.v.into_inner()].concat()
    }
}

trait Operator {
    fn apply(&self, work: &Work, u: &Managed<Vec<f64>>, v: &mut [f64]);
}

apart! {
    rows_sent_and_received_in_turn |comm, work| {
        fn refresh(comm: &Comm, u: &mut Managed<Vec<f64>>, peer: usize) {
            send!(comm, &u[W..2 * W], to = peer, tag = 0);
            let last = u.len() - W;
            recv!(comm, &mut u[last..], from = peer, tag = 0);
            send!(comm, &u[N * W..(N + 1) * W], to = peer, tag = 1);
            recv!(comm, &mut u[..W], from = peer, tag = 1);
        }
        fn kernel(work: &Work, u: &Managed<Vec<f64>>, v: &mut [f64]) {
            let mut sum = 0.0;
            for k in any_order(W..u.len() - W) {
                v[k] = u[k - W] + u[k + W];
                sum += v[k];
                work.visit(k);
            }
            work.record(sum);
        }
    } => {
        let (mut u, mut v) = fields(comm);
        work.start();
        refresh(comm, &mut u, peer(comm));
        kernel(work, &u, &mut v);
        [u.into_inner(), v].concat()
    }

    a_column_received_cell_by_cell_within_one_function |comm, work| {
        fn step(comm: &Comm, work: &Work, state: &mut State, peer: usize) {
            for i in 0..W {
                send!(comm, &state.u[i * W + N], to = peer);
                recv!(comm, &mut state.u[i * W], from = peer);
            }
            for i in any_order(1..=N) {
                for j in any_order(1..=N) {
                    state.v[i * W + j] = state.u[i * W + j - 1];
                    work.visit(i * W + j);
                }
            }
        }
    } => {
        let mut state = State::new(comm);
        work.start();
        step(comm, work, &mut state, peer(comm));
        state.values()
    }

    a_halo_and_a_kernel_behind_dyn |comm, work| {
        fn refresh(halo: &Halo<f64>, u: &mut Managed<Vec<f64>>) {
            exchange!(halo, u);
        }
        mod diagonal {
            use super::*;
            pub struct Diagonal;
            impl Operator for Diagonal {
                fn apply(&self, work: &Work, u: &Managed<Vec<f64>>, v: &mut [f64]) {
                    for i in any_order(1..=N) {
                        for j in any_order(1..=N) {
                            let k = i * W + j;
                            v[k] = u[k - W - 1] + u[k + W + 1];
                            work.visit(k);
                        }
                    }
                }
            }
        }
    } => {
        let ((mut u, mut v), halo) = (fields(comm), Halo::new(&layout(comm)).unwrap());
        let operator: &dyn Operator = &diagonal::Diagonal;
        work.start();
        refresh(&halo, &mut u);
        operator.apply(work, &u, &mut v);
        [u.into_inner(), v].concat()
    }

    ghosts_and_a_sparse_product |comm, work| {
        fn refresh(ghosts: &Ghosts<f64>, x: &mut Managed<Vec<f64>>) {
            exchange!(ghosts, &mut *x);
        }
        fn product(work: &Work, columns: &[[u32; 2]], x: &Managed<Vec<f64>>, y: &mut [f64]) {
            for (row, y) in any_order(y.iter_mut().enumerate()) {
                *y = columns[row].iter().map(|&column| x[column as usize]).sum();
                work.visit(row);
            }
        }
    } => {
        let (n, other) = (1000, 1000 * peer(comm));
        let ghosts = Ghosts::new(comm, n * comm.rank()..n * comm.rank() + n, &[other + 5, other + 900]).unwrap();
        let columns: Vec<_> = (0..n as u32).map(|row| [row, if row % 100 == 7 { 1000 + row % 2 } else { row / 2 }]).collect();
        let (mut x, mut y) = (Managed::new(field(comm, n + 2)), vec![0.0; n]);
        work.start();
        refresh(&ghosts, &mut x);
        product(work, &columns, &x, &mut y);
        [x.into_inner(), y].concat()
    }

    pairs_of_a_neighbour_list |comm, work| {
        fn refresh(pattern: &Pattern<f64>, state: &mut State) {
            exchange!(pattern, &mut state.u);
        }
        fn forces(work: &Work, starts: &[usize], list: &[u32], state: &mut State) {
            for i in any_order(0..starts.len() - 1) {
                for &j in &list[starts[i]..starts[i + 1]] {
                    let force = (state.u[i] - state.u[j as usize]).round();
                    state.v[i] += force;
                    state.v[j as usize] -= force;
                }
                work.visit(i);
            }
        }
    } => {
        let (mut state, owned) = (State::new(comm), W * W - 3);
        let pattern = Pattern::from_lists(comm, [(peer(comm), [5, 70, 9])], owned).unwrap();
        let starts: Vec<_> = (0..=owned).map(|i| 2 * i).collect();
        let list: Vec<_> = (0..owned).flat_map(|i| [i / 2, if i % 50 == 3 { owned + i % 3 } else { i / 3 }]).map(|j| j as u32).collect();
        work.start();
        refresh(&pattern, &mut state);
        forces(work, &starts, &list, &mut state);
        state.values()
    }

    an_interpolation_from_a_coarser_grid |comm, work| {
        fn refresh(halo: &Halo<f64>, u: &mut Managed<Vec<f64>>) {
            exchange!(halo, u);
        }
        fn refine(work: &Work, u: &Managed<Vec<f64>>, v: &mut Managed<Vec<f64>>) {
            for i in any_order(2..2 * N) {
                for j in any_order(2..2 * N + 2) {
                    v[i * 2 * N + j - 2] = u[i / 2 * W + j / 2] + u[i.div_ceil(2) * W + j.div_ceil(2)];
                    work.tick();
                }
            }
        }
    } => {
        let (mut u, halo) = (fields(comm).0, Halo::new(&layout(comm)).unwrap());
        let mut v = Managed::new(vec![0.0; 4 * N * N]);
        work.start();
        refresh(&halo, &mut u);
        refine(work, &u, &mut v);
        [u.into_inner(), v.into_inner()].concat()
    }

    a_sweep_in_place_on_a_field_of_a_struct |comm, work| {
        fn refresh(halo: &Halo<f64>, state: &mut State) {
            exchange!(halo, &mut state.u);
        }
        fn red(work: &Work, state: &mut State) {
            for i in any_order(1..=N) {
                for half in any_order(0..N / 2) {
                    let k = i * state.w + 2 * half + 1 + i % 2;
                    state.u[k] += 0.25 * (state.u[k - 1] + state.u[k + 1]);
                    work.visit(k);
                }
            }
        }
    } => {
        let (mut state, halo) = (State::new(comm), Halo::new(&layout(comm)).unwrap());
        work.start();
        refresh(&halo, &mut state);
        red(work, &mut state);
        state.values()
    }

    a_sweep_in_place_through_a_reference |comm, work| {
        fn refresh(halo: &Halo<f64>, u: &mut Managed<Vec<f64>>) {
            exchange!(halo, u);
        }
        fn absorb(work: &Work, u: &mut Managed<Vec<f64>>) {
            for i in any_order(1..=N) {
                for j in any_order(0..N / 2) {
                    u[i * W + 2 * j + 1] -= u[i * W + 2 * j];
                    work.visit(i * W + j);
                }
            }
        }
    } => {
        let (mut u, halo) = (fields(comm).0, Halo::new(&layout(comm)).unwrap());
        work.start();
        refresh(&halo, &mut u);
        absorb(work, &mut u);
        u.into_inner()
    }

    it_is_moved_and_swapped_on_its_way |comm, work| {
        fn refreshed(pattern: &Pattern<f64>, mut u: Managed<Vec<f64>>) -> Managed<Vec<f64>> {
            exchange!(pattern, &mut u);
            u
        }
        fn kernel(work: &Work, state: &mut State) {
            for k in any_order(0..state.u.len() - 3) {
                state.v[k] = state.u[k + 3];
                work.tick();
            }
        }
    } => {
        let mut state = State::new(comm);
        let pattern = Pattern::from_lists(comm, [(peer(comm), [5, 70, 9])], W * W - 3).unwrap();
        work.start();
        state.v = refreshed(&pattern, state.v);
        std::mem::swap(&mut state.u, &mut state.v);
        kernel(work, &mut state);
        state.values()
    }

    columns_of_ndarray |comm, work| {
        fn refresh(comm: &Comm, u: &mut Managed<Array2<f64>>, peer: usize) {
            send!(comm, &u.column(1), to = peer, tag = 0);
            recv!(comm, &mut u.column_mut(N + 1), from = peer, tag = 0);
            send!(comm, &u.slice(s![1..=N, N]), to = peer, tag = 1);
            recv!(comm, &mut u.slice_mut(s![1..=N, 0]), from = peer, tag = 1);
        }
        fn kernel(work: &Work, u: &Managed<Array2<f64>>, v: &mut Array2<f64>) {
            for i in any_order(1..u.nrows() - 1) {
                for j in any_order(1..u.ncols() - 1) {
                    v[[i, j]] = u[[i, j - 1]] - u[[i, j + 1]];
                    work.visit(i * W + j);
                }
            }
        }
    } => {
        let mut u = Managed::new(Array2::from_shape_vec((W, W), field(comm, W * W)).unwrap());
        let mut v = Array2::zeros((W, W));
        work.start();
        refresh(comm, &mut u, peer(comm));
        kernel(work, &u, &mut v);
        u.iter().chain(&v).copied().collect()
    }

    an_array_and_a_collective_into_a_part_of_it |comm, work| {
        fn total(comm: &Comm, u: &mut Managed<[f64; 500]>) {
            allreduce!(comm, &mut u[..10], op = Sum);
        }
        fn kernel(work: &Work, u: &Managed<[f64; 500]>, v: &mut [f64]) {
            for k in any_order(0..500) {
                v[k] = 2.0 * u[k];
                work.visit(k);
            }
        }
    } => {
        let (mut u, mut v) = (Managed::new(field(comm, 500).try_into().unwrap()), vec![0.0; 500]);
        work.start();
        total(comm, &mut u);
        kernel(work, &u, &mut v);
        [&u[..], &v].concat()
    }

    a_kernel_on_rayon |comm, work| {
        fn refresh(comm: &Comm, u: &mut Managed<Vec<f64>>, peer: usize) {
            send!(comm, &u[W..2 * W], to = peer);
            recv!(comm, &mut u[..W], from = peer);
        }
        fn kernel(work: &Work, u: &Managed<Vec<f64>>, v: &mut [f64]) {
            v.par_chunks_mut(W).enumerate().skip(1).for_each(|(i, row)| {
                for j in 0..W {
                    row[j] = u[(i - 1) * W + j];
                    work.tick();
                }
            });
        }
    } => {
        let (mut u, mut v) = fields(comm);
        work.start();
        refresh(comm, &mut u, peer(comm));
        kernel(work, &u, &mut v);
        [u.into_inner(), v].concat()
    }
}
