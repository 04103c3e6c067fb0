//! Indices through casts, signed counters, tables of offsets, and functions of the annotated item.

use mdmp::prelude::*;

use crate::fields::{N, field, flat, peer};
use crate::harness::{Goal, Work};

const STAR: [(isize, isize); 4] = [(-1, 0), (1, 0), (0, -1), (0, 1)];

after_rows! {
    |work, u, v, n, w|

    counters_of_u32 {
        for i in any_order(1..=n as u32) {
            for j in 1..=n as u32 {
                let k = i as usize * w + j as usize;
                v[k] = u[k - w] + u[k + w];
                work.visit(k);
            }
        }
    }

    counters_of_i32_as_in_c {
        let (rows, stride) = (n as i32, w as i32);
        for i in any_order(0..rows) {
            for j in 0..rows {
                let k = (i + 1) * stride + j + 1;
                v[k as usize] = u[(k - stride) as usize] + u[(k + stride) as usize];
                work.tick();
            }
        }
    }

    counters_that_start_below_zero {
        let half = n as isize / 2;
        for y in any_order(-half..half) {
            let i = (y + half + 1) as usize;
            for j in 1..=n {
                v[i * w + j] = y as f64 * (u[(i + 1) * w + j] - u[(i - 1) * w + j]);
                work.tick();
            }
        }
    }

    loops_over_signed_offsets {
        for i in any_order(1..=n) {
            for j in 1..=n {
                let mut sum = 0.0;
                for di in -1..=1_isize {
                    for dj in -1..=1_isize {
                        sum += u[(i as isize + di) as usize * w + (j as isize + dj) as usize];
                    }
                }
                v[i * w + j] = sum / 9.0;
                work.tick();
            }
        }
    }

    a_table_of_pairs {
        for i in any_order(1..=n) {
            for j in 1..=n {
                for (di, dj) in STAR {
                    v[i * w + j] += u[(i as isize + di) as usize * w + (j as isize + dj) as usize];
                }
                work.visit(i * w + j);
            }
        }
    }

    a_local_table_of_flat_offsets {
        let offsets = [-(w as isize), -1, 1, w as isize];
        for i in any_order(1..=n) {
            for j in 1..=n {
                let k = i * w + j;
                for &offset in &offsets {
                    v[k] += u[(k as isize + offset) as usize];
                }
                work.tick();
            }
        }
    }

    a_table_by_wrapping_add_signed {
        for i in any_order(1..=n) {
            for j in 1..=n {
                for q in 0..STAR.len() {
                    let (di, dj) = STAR[q];
                    v[i * w + j] += u[i.wrapping_add_signed(di) * w + j.wrapping_add_signed(dj)];
                }
                work.tick();
            }
        }
    }

    a_nested_function {
        fn idx(i: usize, j: usize, width: usize) -> usize {
            i * width + j
        }
        for i in any_order(1..=n) {
            for j in 1..=n {
                v[idx(i, j, w)] = u[idx(i - 1, j, w)] + u[idx(i + 1, j, w)];
                work.tick();
            }
        }
    }
}

const CX: [i32; 9] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
const CY: [i32; 9] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
const VELOCITY: [[isize; 2]; 5] = [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]];

type Site = [f64; 9];
type Stream = fn(&Comm, &Work, &mut [Site], &mut [Site], usize, usize, usize);

/// `ny + 2` rows of `nx` sites, periodic within a row.
fn lattice(comm: &Comm, work: &Work, step: Stream) -> Vec<f64> {
    let (nx, ny) = (12, N);
    let mut f = field(comm, 9 * nx * (ny + 2)).as_chunks().0.to_vec();
    let mut next = vec![[0.0; 9]; f.len()];
    work.start();
    step(comm, work, &mut f, &mut next, nx, ny, peer(comm));
    [f, next].concat().concat()
}

kernels! {
    Goal::Before, lattice,
    fn(comm: &Comm, work: &Work, f: &mut [Site], next: &mut [Site], nx: usize, ny: usize, peer: usize);

    lattice_boltzmann_with_two_tables {
        send!(comm, &f[nx..2 * nx], to = peer, tag = 0);
        send!(comm, &f[ny * nx..(ny + 1) * nx], to = peer, tag = 1);
        recv!(comm, &mut f[(ny + 1) * nx..], from = peer, tag = 0);
        recv!(comm, &mut f[..nx], from = peer, tag = 1);
        let mut mass = 0.0;
        for y in any_order(1..=ny) {
            for x in 0..nx {
                let mut site = [0.0; 9];
                for q in 0..9 {
                    let from_x = (x as i32 - CX[q] + nx as i32) as usize % nx;
                    let from_y = (y as i32 - CY[q]) as usize;
                    site[q] = f[from_y * nx + from_x][q];
                }
                let density: f64 = site.iter().sum();
                next[y * nx + x] = site.map(|part| 0.4 * part + 0.6 * density / 9.0);
                mass += density;
                work.tick();
            }
        }
        work.record(mass);
    }

    lattice_boltzmann_with_an_enumerated_table {
        send!(comm, &f[nx..2 * nx], to = peer, tag = 0);
        send!(comm, &f[ny * nx..(ny + 1) * nx], to = peer, tag = 1);
        recv!(comm, &mut f[(ny + 1) * nx..], from = peer, tag = 0);
        recv!(comm, &mut f[..nx], from = peer, tag = 1);
        for y in any_order(1..=ny) {
            for x in 0..nx {
                for (q, c) in VELOCITY.iter().enumerate() {
                    let from_x = (x as isize - c[0]).rem_euclid(nx as isize) as usize;
                    let from_y = (y as isize - c[1]) as usize;
                    next[y * nx + x][q] = f[from_y * nx + from_x][q];
                }
                work.tick();
            }
        }
    }
}

items! {
    Goal::Before, flat;

    a_method_of_the_state {
        struct Heat {
            n: usize,
            u: Vec<f64>,
            v: Vec<f64>,
        }
    } {
        impl Heat {
            fn idx(&self, i: usize, j: usize) -> usize {
                i * (self.n + 2) + j
            }

            fn step(&mut self, comm: &Comm, work: &Work, peer: usize) {
                let (n, w) = (self.n, self.n + 2);
                send!(comm, &self.u[n * w..(n + 1) * w], to = peer);
                recv!(comm, &mut self.u[..w], from = peer);
                for i in any_order(1..=self.n) {
                    for j in 1..=self.n {
                        let k = self.idx(i, j);
                        self.v[k] = self.u[k] - self.u[self.idx(i - 1, j)];
                        work.visit(k);
                    }
                }
            }
        }
    } => |comm, work, u, v, n, peer| {
        let mut heat = Heat { n, u: u.to_vec(), v: v.to_vec() };
        heat.step(comm, work, peer);
        u.copy_from_slice(&heat.u);
        v.copy_from_slice(&heat.v);
    };

    methods_of_a_mesh_that_call_each_other {
        struct Mesh {
            n: usize,
        }
    } {
        impl Mesh {
            fn width(&self) -> usize {
                self.n + 2
            }

            #[inline]
            fn at(&self, i: isize, j: isize) -> usize {
                let row = (i + 1) as usize;
                row * self.width() + (j + 1) as usize
            }

            fn step(&self, comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], peer: usize) {
                let n = self.n as isize;
                send!(comm, &u[self.at(0, 0)..self.at(0, n)], to = peer);
                recv!(comm, &mut u[self.at(n, 0)..self.at(n, n)], from = peer);
                for i in any_order(0..n) {
                    for j in 0..n {
                        v[self.at(i, j)] = u[self.at(i + 1, j)] - u[self.at(i, j)];
                        work.tick();
                    }
                }
            }
        }
    } => |comm, work, u, v, n, peer| Mesh { n }.step(comm, work, u, v, peer);

    an_associated_function {
        struct Solver;
    } {
        impl Solver {
            const WIDTH: usize = N + 2;

            const fn idx(i: usize, j: usize) -> usize {
                i * Self::WIDTH + j
            }

            fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                send!(comm, &u[Self::idx(n, 0)..Self::idx(n + 1, 0)], to = peer);
                recv!(comm, &mut u[..Self::WIDTH], from = peer);
                for i in any_order(1..=n) {
                    for j in 1..=n {
                        v[Self::idx(i, j)] = u[Self::idx(i - 1, j)] + u[Self::idx(i, j - 1)];
                        work.tick();
                    }
                }
            }
        }
    } => Solver::step;

    a_function_of_the_module_across_columns {} {
        mod solver {
            use super::*;

            fn idx(i: usize, j: usize) -> usize {
                i * (N + 2) + j
            }

            pub fn step(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize) {
                for i in 1..=n {
                    send!(comm, &u[idx(i, n)], to = peer);
                    recv!(comm, &mut u[idx(i, 0)], from = peer);
                }
                for i in any_order(1..=n) {
                    for j in any_order(1..=n) {
                        v[idx(i, j)] = u[idx(i, j)] - u[idx(i, j - 1)];
                        work.visit(idx(i, j));
                    }
                }
            }
        }
    } => solver::step;
}
