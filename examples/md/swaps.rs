//! All that a step communicates. Plans made from lists of atoms do the packing.

use mdmp::prelude::*;
use mdmp::{Fields, Pattern};

use super::atoms::{Atoms, Vector};
use super::domain::Domain;

/// Appends each list's atoms to those of its adjacent box. The second plan also shifts positions.
fn plans(
    comm: &Comm,
    domain: &Domain,
    lists: &[Vec<u32>],
    owned: usize,
) -> mdmp::Result<[Pattern<Vector>; 2]> {
    let around = domain.around.clone();
    let lists = around.iter().zip(lists).map(|(it, list)| (it.rank, list));
    let plan = Pattern::from_lists(comm, lists, owned)?;
    let shifting = plan.mapped(move |nth, x| around[nth].shifted(x));
    Ok([plan, shifting])
}

/// Drops the ghosts, and hands on the atoms that have left this box.
pub fn migrate(comm: &Comm, domain: &Domain, atoms: &mut Atoms) -> mdmp::Result<()> {
    atoms.x.truncate(atoms.owned);
    let leaving = domain.leaving(&atoms.x);
    let [plan, shifting] = plans(comm, domain, &leaving, atoms.owned)?;
    atoms.x.resize(plan.received_end(), [0.0; 3]);
    atoms.v.resize(plan.received_end(), [0.0; 3]);
    Fields::new()
        .with(&shifting, &mut atoms.x)
        .with(&plan, &mut atoms.v)
        .exchange();
    atoms.remove(&leaving);
    Ok(())
}

/// Joins the ghosts to the atoms that they stand for, until the next migration.
pub struct Swaps(Pattern<Vector>);

impl Swaps {
    /// Chooses the ghosts, and fetches them.
    pub fn new(comm: &Comm, domain: &Domain, atoms: &mut Atoms) -> mdmp::Result<Self> {
        let [_, shifting] = plans(comm, domain, &domain.bordering(&atoms.x), atoms.owned)?;
        atoms.x.resize(shifting.received_end(), [0.0; 3]);
        atoms.f.resize(shifting.received_end(), [0.0; 3]);
        let swaps = Self(shifting);
        swaps.communicate(atoms);
        Ok(swaps)
    }

    /// Sends positions to the ghosts. It returns while they travel, since `x` is `Managed`.
    #[mdmp::distributed]
    pub fn communicate(&self, atoms: &mut Atoms) {
        exchange!(self.0, &mut atoms.x);
    }

    /// Adds the forces on the ghosts to those on their owners.
    pub fn reverse_communicate(&self, atoms: &mut Atoms) {
        self.0.reverse_in_place(&mut atoms.f, Sum);
    }
}
