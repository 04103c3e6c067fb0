//! The `exchange!` of a plan, followed by the field's own kernel.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;
use mdmp::{Ghosts, Pattern};
use ndarray::Array2;

use crate::fields::{BAND, Csr, N, field, peer};
use crate::harness::{Goal, Work};

type GridStep<const D: usize, T> = fn(&Layout<D>, &Halo<f64>, &Work, &mut T, &mut T);

/// A periodic grid, cut in two across `axis`. The other axes wrap within a rank.
fn cut<const D: usize>(comm: &Comm, mut shape: [usize; D], axis: usize) -> Layout<D> {
    shape[axis] *= 2;
    let builder = Layout::builder(comm, shape).slabs(axis);
    builder.halo([1; D]).periodic([true; D]).build().unwrap()
}

fn on<const D: usize>(
    comm: &Comm,
    work: &Work,
    x: &Layout<D>,
    step: GridStep<D, [f64]>,
) -> Vec<f64> {
    let halo = Halo::new(x).unwrap();
    let (mut u, mut v) = (field(comm, x.len()), vec![0.0; x.len()]);
    work.start();
    step(x, &halo, work, &mut u, &mut v);
    [u, v].concat()
}

fn rows(comm: &Comm, work: &Work, step: GridStep<2, [f64]>) -> Vec<f64> {
    on(comm, work, &cut(comm, [N, N], 0), step)
}

fn columns(comm: &Comm, work: &Work, step: GridStep<2, [f64]>) -> Vec<f64> {
    on(comm, work, &cut(comm, [N, N], 1), step)
}

/// So thin that the cells that wrap within a rank are a third of it, and must not count as rim.
fn slab(comm: &Comm, work: &Work, step: GridStep<3, [f64]>) -> Vec<f64> {
    on(comm, work, &cut(comm, [10, 40, 10], 1), step)
}

fn array(comm: &Comm, work: &Work, step: GridStep<2, Array2<f64>>) -> Vec<f64> {
    let x = cut(comm, [N, N], 1);
    let halo = Halo::builder(&x).faces_only().build().unwrap();
    let mut u = Array2::from_shape_vec((N + 2, N + 2), field(comm, x.len())).unwrap();
    let mut v = Array2::zeros(u.dim());
    work.start();
    step(&x, &halo, work, &mut u, &mut v);
    u.into_iter().chain(v).collect()
}

kernels! {
    Goal::Before, rows,
    fn(layout: &Layout<2>, halo: &Halo<f64>, work: &Work, u: &mut [f64], v: &mut [f64]);

    halo_of_rows_by_hand {
        let [w, _] = layout.strides();
        exchange!(halo, &mut *u);
        for i in any_order(1..=N) {
            for j in 1..=N {
                let k = i * w + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - w] + u[k + w]);
                work.visit(k);
            }
        }
    }

    halo_of_rows_by_one_offset_a_row {
        let ([is, js], [down, _]) = (layout.owned(), layout.strides());
        exchange!(halo, &mut *u);
        for i in any_order(is) {
            let row = layout.offset([i, js.start]);
            for k in row..row + js.len() {
                v[k] = u[k - down] + u[k + down] - u[k - 1] - u[k + 1];
                work.tick();
            }
        }
    }
}

kernels! {
    Goal::Before, columns,
    fn(layout: &Layout<2>, halo: &Halo<f64>, work: &Work, u: &mut [f64], v: &mut [f64]);

    halo_of_columns_by_offset {
        exchange!(halo, &mut *u);
        let [is, js] = layout.owned();
        let mut energy = 0.0;
        for i in any_order(is) {
            for j in any_order(js.clone()) {
                let across = u[layout.offset([i, j - 1])] + u[layout.offset([i, j + 1])];
                let along = u[layout.offset([i - 1, j])] + u[layout.offset([i + 1, j])];
                v[layout.offset([i, j])] = across - along;
                energy += across * along;
                work.tick();
            }
        }
        work.record(energy);
    }

    halo_of_columns_with_corners_by_strides {
        let ([is, js], [down, right]) = (layout.owned(), layout.strides());
        exchange!(halo, &mut *u);
        for i in any_order(is.start..is.end) {
            for j in any_order(js.start..js.end) {
                let k = layout.offset([i, j]);
                v[k] = u[k - down - right] + u[k + down + right];
                work.visit(k);
            }
        }
    }
}

kernels! {
    Goal::Before, array,
    fn(_layout: &Layout<2>, halo: &Halo<f64>, work: &Work, u: &mut Array2<f64>, v: &mut Array2<f64>);

    halo_of_an_ndarray {
        exchange!(halo, &mut *u);
        for i in any_order(1..=N) {
            for j in any_order(1..=N) {
                v[[i, j]] = u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]];
                work.tick();
            }
        }
    }
}

kernels! {
    Goal::Before, slab,
    fn(layout: &Layout<3>, halo: &Halo<f64>, work: &Work, u: &mut [f64], v: &mut [f64]);

    halo_in_three_dimensions {
        let ([is, js, ks], [x, y, z]) = (layout.owned(), layout.strides());
        exchange!(halo, &mut *u);
        for i in any_order(is.clone()) {
            for j in any_order(js.clone()) {
                for k in any_order(ks.clone()) {
                    let c = layout.offset([i, j, k]);
                    v[c] = u[c - x] + u[c + x] + u[c - y] + u[c + y] + u[c - z] + u[c + z];
                    work.visit(c);
                }
            }
        }
    }
}

type SparseStep = fn(&Ghosts<f64>, &Work, &Csr, &mut [f64], &mut [f64]);

fn sparse(comm: &Comm, work: &Work, step: SparseStep) -> Vec<f64> {
    let a = Csr::new(comm);
    let ghosts = a.ghosts(comm);
    let (mut x, mut y) = (field(comm, a.rows + 2 * BAND), vec![0.0; a.rows]);
    work.start();
    step(&ghosts, work, &a, &mut x, &mut y);
    [x, y].concat()
}

kernels! {
    Goal::Before, sparse,
    fn(ghosts: &Ghosts<f64>, work: &Work, a: &Csr, x: &mut [f64], y: &mut [f64]);

    ghosts_in_place_by_subscripts {
        exchange!(ghosts, &mut *x);
        for i in any_order(0..a.rows) {
            let mut sum = 0.0;
            for k in a.start[i]..a.start[i + 1] {
                sum += a.value[k] * x[a.column[k]];
            }
            y[i] = sum;
            work.visit(i);
        }
    }

    ghosts_in_place_by_iterators {
        exchange!(ghosts, &mut *x);
        for (i, out) in any_order(y.iter_mut().enumerate()) {
            let row = a.start[i]..a.start[i + 1];
            *out = row.map(|k| a.value[k] * x[a.column[k]]).sum();
            work.tick();
        }
    }

    ghosts_in_a_vector_of_their_own {
        let (n, mut copies) = (a.rows, vec![0.0; 2 * BAND]);
        exchange!(ghosts, &x[..n], &mut copies);
        for i in any_order(0..n) {
            let mut sum = 0.0;
            for k in a.start[i]..a.start[i + 1] {
                let j = a.column[k];
                sum += a.value[k] * if j < n { x[j] } else { copies[j - n] };
            }
            y[i] = sum;
            work.tick();
        }
    }

    ghosts_at_the_ends_of_a_line {
        let n = a.rows;
        exchange!(ghosts, &mut *x);
        for i in any_order(0..n) {
            let left = if i == 0 { n + BAND - 1 } else { i - 1 };
            let right = if i + 1 == n { n + BAND } else { i + 1 };
            y[i] = 2.0 * x[i] - x[left] - x[right];
            work.tick();
        }
    }
}

type PatternStep = fn(&Pattern<f64>, &Work, &mut [f64], &mut [f64], usize);

/// Runs `step` with a pattern that fills the first and last row, or column.
fn patterned(comm: &Comm, work: &Work, is_columns: bool, step: PatternStep) -> Vec<f64> {
    let (w, peer) = (N + 2, peer(comm));
    let line = |tag, at: usize| match is_columns {
        true => (0..w)
            .map(|i| (peer, tag, i * w + at..i * w + at + 1))
            .collect(),
        false => vec![(peer, tag, at * w..(at + 1) * w)],
    };
    let sends = [line(0, 1), line(1, N)].concat();
    let receives = [line(0, N + 1), line(1, 0)].concat();
    let pattern = Pattern::new(comm, &sends, &receives).unwrap();
    let (mut u, mut v) = (field(comm, w * w), vec![0.0; w * w]);
    work.start();
    step(&pattern, work, &mut u, &mut v, N);
    [u, v].concat()
}

kernels! {
    Goal::Before, |comm, work, step| patterned(comm, work, false, step),
    fn(edges: &Pattern<f64>, work: &Work, u: &mut [f64], v: &mut [f64], n: usize);

    pattern_of_rows {
        let w = n + 2;
        exchange!(edges, &mut *u);
        for i in any_order(1..=n) {
            for j in 1..=n {
                v[i * w + j] = u[(i - 1) * w + j] + u[(i + 1) * w + j];
                work.tick();
            }
        }
    }

    pattern_of_rows_in_one_loop {
        let w = n + 2;
        exchange!(edges, &mut *u);
        for k in any_order(w..u.len() - w) {
            v[k] = u[k - w] + u[k + w];
            work.visit(k);
        }
    }
}

kernels! {
    Goal::Before, |comm, work, step| patterned(comm, work, true, step),
    fn(edges: &Pattern<f64>, work: &Work, u: &mut [f64], v: &mut [f64], n: usize);

    pattern_of_columns {
        let w = n + 2;
        exchange!(edges, &mut *u);
        for i in any_order(1..=n) {
            for j in any_order(1..=n) {
                v[i * w + j] = u[i * w + j - 1] + u[i * w + j + 1];
                work.visit(i * w + j);
            }
        }
    }
}
