//! Data that several families share, and the drivers of square grids.
//!
//! The two ranks form a periodic grid, so each is the other's neighbour on every side.

use mdmp::prelude::*;
use ndarray::Array2;

use crate::harness::Work;

/// A rank's own cells along an axis. With a halo on all four sides, the rim is 6%.
pub const N: usize = 64;

/// Numbers that differ by rank and place, and whose sum depends on its order.
pub fn field(comm: &Comm, len: usize) -> Vec<f64> {
    let cell = |k: usize| 1.0 + ((k * 7919 + comm.rank() * 4001) % 10007) as f64 / 97.0;
    (0..len).map(cell).collect()
}

pub fn peer(comm: &Comm) -> usize {
    1 - comm.rank()
}

/// A step on `u` and `v`, which have `n + 2` rows of `n + 2` cells.
type Step<T> = fn(&Comm, &Work, &mut T, &mut T, usize, usize);

pub fn flat(comm: &Comm, work: &Work, step: Step<[f64]>) -> Vec<f64> {
    let mut u = field(comm, (N + 2) * (N + 2));
    let mut v = vec![0.0; u.len()];
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    [u, v].concat()
}

pub fn vectors(comm: &Comm, work: &Work, step: Step<Vec<f64>>) -> Vec<f64> {
    let mut u = field(comm, (N + 2) * (N + 2));
    let mut v = vec![0.0; u.len()];
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    [u, v].concat()
}

pub fn nested(comm: &Comm, work: &Work, step: Step<[Vec<f64>]>) -> Vec<f64> {
    let cells = field(comm, (N + 2) * (N + 2));
    let mut u: Vec<_> = cells.chunks(N + 2).map(<[f64]>::to_vec).collect();
    let mut v = vec![vec![0.0; N + 2]; N + 2];
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    [u.concat(), v.concat()].concat()
}

pub fn array(comm: &Comm, work: &Work, step: Step<Array2<f64>>) -> Vec<f64> {
    let mut u = Array2::from_shape_vec((N + 2, N + 2), field(comm, (N + 2) * (N + 2))).unwrap();
    let mut v = Array2::zeros(u.dim());
    work.start();
    step(comm, work, &mut u, &mut v, N, peer(comm));
    u.into_iter().chain(v).collect()
}

/// A rank's rows of a sparse matrix. The last `2 * BAND` columns are ghosts.
pub struct Csr {
    pub rows: usize,
    pub start: Vec<usize>,
    pub column: Vec<usize>,
    pub value: Vec<f64>,
}

/// The ghosts on each side of a [`Csr`]: first the peer's last entries, then its first.
pub const BAND: usize = 16;

impl Csr {
    /// A band, and a few rows in the middle that reach a ghost. The rim is 6%.
    pub fn new(comm: &Comm) -> Self {
        let rows = 1024;
        let (mut start, mut column) = (vec![0], Vec::new());
        for i in 0..rows {
            for shifted in [i, i + BAND - 1, i + BAND, i + BAND + 1, i + 2 * BAND] {
                column.push(match shifted {
                    _ if shifted < BAND => rows + shifted,
                    _ if shifted < rows + BAND => shifted - BAND,
                    _ => shifted,
                });
            }
            if i % 37 == 5 {
                column.push(rows + i % (2 * BAND));
            }
            start.push(column.len());
        }
        Self {
            rows,
            start,
            value: field(comm, column.len()),
            column,
        }
    }

    /// The plan that fills the ghosts.
    pub fn ghosts(&self, comm: &Comm) -> mdmp::Ghosts<f64> {
        let (ours, theirs) = (comm.rank() * self.rows, peer(comm) * self.rows);
        let last = theirs + self.rows - BAND..theirs + self.rows;
        let needed: Vec<_> = last.chain(theirs..theirs + BAND).collect();
        mdmp::Ghosts::new(comm, ours..ours + self.rows, &needed).unwrap()
    }
}
