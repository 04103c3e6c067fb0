//! Velocity Verlet. It knows nothing of overlap.

use mdmp::prelude::*;

use super::atoms::Atoms;
use super::domain::Domain;
use super::force;
use super::neighbors::Neighbors;
use super::swaps::{Swaps, migrate};

pub const STEPS_BETWEEN_LISTS: usize = 10;

/// Returns this rank's potential and kinetic energy, at the start and after each step.
pub fn integrate(
    comm: &Comm,
    domain: &Domain,
    atoms: &mut Atoms,
    steps: usize,
) -> mdmp::Result<Vec<[f64; 2]>> {
    let (mut neighbors, mut energies) = (Neighbors::default(), Vec::new());
    let mut swaps = Swaps::new(comm, domain, atoms)?;
    neighbors.build(domain, atoms);
    for step in 0..=steps {
        if step > 0 {
            atoms.kick();
            atoms.drift();
            if step % STEPS_BETWEEN_LISTS == 0 {
                migrate(comm, domain, atoms);
                swaps = Swaps::new(comm, domain, atoms)?;
                neighbors.build(domain, atoms);
            } else {
                swaps.communicate(atoms);
            }
        }
        let potential = force::compute(atoms, &neighbors);
        swaps.reverse_communicate(atoms);
        if step > 0 {
            atoms.kick();
        }
        energies.push([potential, atoms.kinetic_energy()]);
    }
    Ok(energies)
}
