//! The Lennard-Jones force.

use mdmp::prelude::*;

use super::atoms::Atoms;
use super::neighbors::{CUTOFF, Neighbors};

/// Sets the forces, those on ghosts too, and returns this rank's potential energy. The atoms with no
/// neighbour from another rank run while the positions travel.
#[mdmp::distributed]
#[allow(clippy::needless_range_loop, reason = "the loops follow the formulas")]
pub fn compute(atoms: &mut Atoms, neighbors: &Neighbors) -> f64 {
    atoms.f.fill([0.0; 3]);
    let mut energy = 0.0;
    for i in any_order(0..atoms.owned) {
        let (here, mut total) = (atoms.x[i], [0.0; 3]);
        for &j in &neighbors.list[neighbors.starts[i]..neighbors.starts[i + 1]] {
            let there = atoms.x[j as usize];
            let r = [0, 1, 2].map(|d| here[d] - there[d]);
            let square = r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
            if square < CUTOFF * CUTOFF {
                let inverse = 1.0 / square;
                let sixth = inverse * inverse * inverse;
                let strength = 48.0 * sixth * (sixth - 0.5) * inverse;
                energy += 4.0 * sixth * (sixth - 1.0);
                for d in 0..3 {
                    total[d] += strength * r[d];
                    atoms.f[j as usize][d] -= strength * r[d];
                }
            }
        }
        for d in 0..3 {
            atoms.f[i][d] += total[d];
        }
    }
    energy
}
