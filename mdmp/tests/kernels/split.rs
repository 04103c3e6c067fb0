//! Loops that are already split by hand into interior and rim, at a struct's field.

use mdmp::prelude::*;

use crate::fields::{BAND, Csr, field, peer};
use crate::harness::{Goal, Work};

/// A rank's part of a sparse problem.
struct Part {
    rows: usize,
    a: Csr,
    peers: Vec<usize>,
    /// Where the entries that go to each peer begin.
    edges: Vec<usize>,
    interior: Vec<usize>,
    rim: Vec<usize>,
    /// The first row that reads a ghost, where rows only read `BAND` ahead.
    first_rim: usize,
}

impl Part {
    fn product(&self, i: usize, x: &[f64]) -> f64 {
        let a = &self.a;
        (a.start[i]..a.start[i + 1])
            .map(|k| a.value[k] * x[a.column[k]])
            .sum()
    }
}

type Step = fn(&Comm, &Work, &mut Part, &mut [f64], &mut [f64]);

fn part(comm: &Comm, work: &Work, step: Step) -> Vec<f64> {
    let a = Csr::new(comm);
    let rows = a.rows;
    let is_local = |&i: &usize| {
        a.column[a.start[i]..a.start[i + 1]]
            .iter()
            .all(|&j| j < rows)
    };
    let (interior, rim) = (0..rows).partition(is_local);
    let mut part = Part {
        rows,
        a,
        peers: vec![peer(comm); 2],
        edges: vec![rows - BAND, 0],
        interior,
        rim,
        first_rim: rows - BAND,
    };
    let (mut x, mut y) = (field(comm, rows + 2 * BAND), vec![0.0; rows]);
    work.start();
    step(comm, work, &mut part, &mut x, &mut y);
    [x, y].concat()
}

kernels! {
    Goal::Before, part,
    fn(comm: &Comm, work: &Work, part: &mut Part, x: &mut [f64], y: &mut [f64]);

    cut_with_split_at_mut {
        let (own, ghosts) = x.split_at_mut(part.rows);
        for p in 0..part.peers.len() {
            send!(comm, &own[part.edges[p]..part.edges[p] + BAND], to = part.peers[p]);
            recv!(comm, &mut ghosts[p * BAND..(p + 1) * BAND], from = part.peers[p]);
        }
        for &i in &part.interior {
            y[i] = part.product(i, own);
            work.visit(i);
        }
        for &i in &part.rim {
            y[i] = part.product(i, x);
            work.visit(i);
        }
    }

    cut_with_types_and_chunks {
        let (own, ghosts): (&mut [f64], &mut [f64]) = x.split_at_mut(part.a.rows);
        for (&peer, &edge) in part.peers.iter().zip(&part.edges) {
            send!(comm, &own[edge..edge + BAND], to = peer);
        }
        for (inbox, &peer) in ghosts.chunks_mut(BAND).zip(&part.peers) {
            recv!(comm, inbox, from = peer);
        }
        for k in 0..part.interior.len() {
            y[part.interior[k]] = part.product(part.interior[k], own);
            work.tick();
        }
        for k in 0..part.rim.len() {
            y[part.rim[k]] = part.product(part.rim[k], x);
            work.tick();
        }
    }

    cut_at_a_local_copy_of_the_field {
        let n = part.rows;
        let (own, ghosts) = x.split_at_mut(n);
        send!(comm, &own[..2 * BAND], to = part.peers[0]);
        recv!(comm, ghosts, from = part.peers[0]);
        for i in part.interior.iter().copied() {
            y[i] = part.product(i, own);
            work.tick();
        }
        for i in part.rim.iter().copied() {
            y[i] = part.product(i, x);
            work.tick();
        }
    }

    cut_by_slicing {
        // Through a `&mut`, a method that the attribute cannot see might move the cut.
        let part = &*part;
        send!(comm, &x[..2 * BAND], to = part.peers[0]);
        recv!(comm, &mut x[part.rows..], from = part.peers[0]);
        for &i in &part.interior {
            y[i] = part.product(i, &x[..part.rows]);
            work.tick();
        }
        for &i in &part.rim {
            y[i] = part.product(i, x);
            work.tick();
        }
    }

    ranges_that_meet_at_a_field {
        send!(comm, &x[..BAND], to = part.peers[0]);
        recv!(comm, &mut x[part.rows..part.rows + BAND], from = part.peers[0]);
        for i in 0..part.first_rim {
            y[i] = x[i + BAND] - x[i];
            work.tick();
        }
        for i in part.first_rim..part.rows {
            y[i] = x[i + BAND] - x[i];
            work.tick();
        }
    }
}
