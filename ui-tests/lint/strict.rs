//! Every kind of generated code, under the strictest lints.

#![forbid(unsafe_code)]
#![deny(
    warnings,
    clippy::pedantic,
    missing_docs,
    unused_results,
    unused_qualifications
)]

use mdmp::prelude::{Sum, any_order};
use mdmp::{Comm, allreduce, barrier, recv, send, wait};

/// An element with padding.
#[derive(Clone, Copy, mdmp::Element)]
pub struct Particle<T> {
    /// Where it is.
    pub at: [T; 3],
    /// Whether it moves.
    pub is_free: bool,
}

/// Staged transfers, strips and a collective.
#[mdmp::distributed]
pub fn relax(comm: &Comm, old: &mut [f64], new: &mut [f64], rows: usize, n: usize) -> f64 {
    const WEIGHT: f64 = 0.5;
    let up = comm.rank().checked_sub(1);
    send!(comm, &old[n..2 * n], to = up);
    recv!(comm, &mut old[..n], from = up);
    'rows: for i in 1..=rows {
        for j in 0..n {
            if old[i * n + j] < 0.0 {
                break 'rows;
            }
        }
    }
    for (i, row) in any_order(new.chunks_mut(n).enumerate()) {
        for (j, cell) in row.iter_mut().enumerate() {
            *cell = WEIGHT * old[i * n + j];
        }
    }
    let mut heat = new[0];
    allreduce!(comm, &mut heat, op = Sum);
    barrier!(comm);
    heat
}

/// Starts that rise out of branches, one of them while its buffer is still being read.
#[mdmp::distributed]
pub fn ring(comm: &Comm, block: &mut [f64], sums: &mut [f64], limit: f64) {
    let rank = comm.rank();
    sums.copy_from_slice(&*block);
    if limit > 1.0 {
        send!(comm, &limit, to = 0);
    } else if rank + 1 < comm.size() {
        send!(comm, &*block, to = rank + 1);
        recv!(comm, block, from = rank + 1);
    }
}

/// Buffers in fields.
pub struct Solver {
    comm: Comm,
    halo: Vec<f64>,
    inbox: Vec<Vec<f64>>,
    field: Vec<f64>,
}

fn smooth(field: &mut [f64]) {
    field.reverse();
}

#[mdmp::distributed]
impl Solver {
    /// Hoists, lists, exits and polls.
    pub fn step(&mut self, peers: &[usize], text: &str) -> Option<u8> {
        smooth(&mut self.field);
        recv!(self.comm, &mut self.halo, from = peers[0] + 1);
        for (d, peer) in peers.iter().enumerate() {
            recv!(self.comm, &mut self.inbox[d], from = peer, resize);
        }
        let mut count = text.parse().ok()?;
        if count == 0 {
            return None;
        }
        while count > 9 {
            count /= 2;
        }
        Some(count)
    }

    /// Waits after a call that does not return.
    pub fn finish(&mut self, stop: fn() -> !) {
        wait!(self.comm);
        recv!(self.comm, &mut self.halo, from = 0);
        stop();
    }
}

#[cfg(test)]
mod tests {
    #[mdmp::test(ranks = [1, 2])]
    fn has_a_rank(comm: &mdmp::Comm) {
        assert!(comm.rank() < comm.size());
    }
}
