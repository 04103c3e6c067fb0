//! Half neighbour lists: each pair is listed once, on one rank.

use super::atoms::{Atoms, Vector};
use super::domain::Domain;

pub const CUTOFF: f64 = 2.5;
/// Lists reach further, so that they last for some steps.
pub const REACH: f64 = CUTOFF + 0.3;

/// The neighbours of atom `i` are `list[starts[i]..starts[i + 1]]`.
#[derive(Default)]
pub struct Neighbors {
    pub starts: Vec<usize>,
    pub list: Vec<u32>,
}

impl Neighbors {
    pub fn build(&mut self, domain: &Domain, atoms: &Atoms) {
        // Two bins on each side hold the ghosts, whatever the rounding.
        let bin_of = |x: Vector| [0, 1, 2].map(|d| ((x[d] - domain.low[d]) / REACH + 2.0) as usize);
        let [planes, rows, n] = bin_of(domain.high).map(|last| last + 3);
        let mut bins = vec![Vec::new(); planes * rows * n];
        for (j, &x) in (0_u32..).zip(atoms.x.iter()) {
            let [a, b, c] = bin_of(x);
            bins[(a * rows + b) * n + c].push((j, x));
        }
        self.list.clear();
        self.starts = vec![0];
        for &x in &atoms.x[..atoms.owned] {
            let [a, b, c] = bin_of(x);
            // The atom with the lesser coordinates has the pair, so the plane before holds none of its own.
            for (a, b) in (a..=a + 1).flat_map(|a| (b - 1..=b + 1).map(move |b| (a, b))) {
                let row = (a * rows + b) * n;
                for &(j, y) in bins[row + c - 1..=row + c + 1].iter().flatten() {
                    if (0..3).map(|d| (x[d] - y[d]).powi(2)).sum::<f64>() < REACH * REACH && x < y {
                        self.list.push(j);
                    }
                }
            }
            self.starts.push(self.list.len());
        }
    }
}
