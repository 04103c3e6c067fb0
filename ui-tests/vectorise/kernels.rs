//! Each function has one multiplication of floats, in a loop that the plain program vectorises.

use mdmp::Managed;
use mdmp::grid::Halo;
use mdmp::prelude::*;

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_on_vectors(comm: &Comm, u: &mut Vec<f64>, v: &mut Vec<f64>, rows: usize, n: usize) {
    for _ in 0..100 {
        send!(comm, &u[n..2 * n], to = 1);
        recv!(comm, &mut u[..n], from = 1);
        for i in any_order(1..=rows) {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.3 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
        std::mem::swap(u, v);
    }
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_on_locals(comm: &Comm, n: usize) -> Vec<f64> {
    let (mut u, mut v) = (vec![1.0; n * n], vec![0.0; n * n]);
    let offsets = [n, 2 * n];
    recv!(comm, &mut u[..n], from = 1);
    for k in any_order(2 * n..u.len()) {
        v[k] = 0.3 * (u[k - offsets[0]] + u[k - offsets[1]]);
    }
    v
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_in_a_nest(halo: &Halo<f64>, u: &mut [f64], v: &mut [f64], n: usize) {
    let width = n + 2;
    let at = |i: usize, j: usize| i * width + j;
    exchange!(halo, u);
    for i in any_order(1..n + 1) {
        for j in any_order(1..n + 1) {
            v[at(i, j)] = 0.3 * (u[at(i - 1, j)] + u[at(i, j + 1)]);
        }
    }
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_after_unpacking(comm: &Comm, u: &mut [f64], v: &mut [f64], n: usize) {
    let (width, mut inbox) = (n + 2, vec![0.0; n]);
    recv!(comm, &mut inbox, from = 1);
    for i in 0..n {
        u[(i + 1) * width] = inbox[i];
    }
    for i in any_order(1..n + 1) {
        for j in any_order(1..n + 1) {
            let k = i * width + j;
            v[k] = 0.3 * (u[k - 1] + u[k + width]);
        }
    }
}

pub struct Grid {
    n: usize,
    u: Vec<f64>,
    v: Vec<f64>,
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_on_fields(comm: &Comm, grid: &mut Grid) {
    recv!(comm, &mut grid.u[..grid.n], from = 1);
    for i in any_order(1..grid.n) {
        for j in 0..grid.n {
            let k = i * grid.n + j;
            grid.v[k] = 0.3 * (grid.u[k] + grid.u[k - grid.n]);
        }
    }
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_that_only_polls(comm: &Comm, halo: &mut [f64], v: &mut Vec<f64>, n: usize) {
    recv!(comm, halo, from = 1);
    for k in 0..n {
        v[k] *= 0.3;
    }
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_on_managed(u: &Managed<Vec<f64>>, v: &mut [f64], n: usize) {
    for i in any_order(1..n - 1) {
        for j in 1..n - 1 {
            let k = i * n + j;
            v[k] = 0.3 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
        }
    }
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_on_two_managed(u: &Managed<Vec<f64>>, v: &mut Managed<Vec<f64>>, n: usize) {
    for i in any_order(1..n - 1) {
        for j in 1..n - 1 {
            let k = i * n + j;
            v[k] = 0.3 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
        }
    }
}

pub struct State {
    n: usize,
    u: Managed<Vec<f64>>,
    v: Managed<Vec<f64>>,
}

#[unsafe(no_mangle)]
#[mdmp::distributed]
pub fn kernel_on_managed_fields(state: &mut State) {
    let n = state.n;
    for i in any_order(1..n - 1) {
        for j in 1..n - 1 {
            let k = i * n + j;
            state.v[k] = 0.3 * (state.u[k - 1] + state.u[k + n]);
        }
    }
}

#[mdmp::distributed]
pub mod helpers {
    use mdmp::prelude::*;

    fn exchange(comm: &Comm, u: &mut [f64], n: usize) {
        recv!(comm, &mut u[..n], from = 1);
    }

    fn smooth(u: &[f64], v: &mut [f64], n: usize) {
        for i in any_order(1..n - 1) {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.3 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
    }

    #[unsafe(no_mangle)]
    pub fn kernel_spliced(comm: &Comm, n: usize) -> Vec<f64> {
        let (mut u, mut v) = (vec![1.0; n * n], vec![0.0; n * n]);
        for _ in 0..100 {
            exchange(comm, &mut u, n);
            smooth(&u, &mut v, n);
            std::mem::swap(&mut u, &mut v);
        }
        u
    }
}
