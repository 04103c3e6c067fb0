//! All that a step communicates. A plan made from lists of atoms packs the ghosts.

use mdmp::Pattern;
use mdmp::prelude::*;

use super::atoms::{Atoms, Vector};
use super::domain::Domain;

/// Drops the ghosts, and hands on the atoms that have left this box.
pub fn migrate(comm: &Comm, domain: &Domain, atoms: &mut Atoms) {
    atoms.x.truncate(atoms.owned);
    let leaving = domain.leaving(&atoms.x);
    let lists = std::iter::zip(&domain.around, &leaving).filter(|(_, list)| !list.is_empty());
    let parcels = lists.map(|(to, list)| {
        let atom = |&i: &u32| (to.shifted(atoms.x[i as usize]), atoms.v[i as usize]);
        (to.rank, list.iter().map(atom).collect())
    });
    for (_, arrived) in comm.sparse_exchange(parcels) {
        for (x, v) in arrived {
            atoms.x.push(x);
            atoms.v.push(v);
        }
    }
    atoms.remove(&leaving);
}

/// Joins the ghosts to the atoms that they stand for, until the next migration.
pub struct Swaps(Pattern<Vector>);

impl Swaps {
    /// Chooses the ghosts, and fetches them.
    pub fn new(comm: &Comm, domain: &Domain, atoms: &mut Atoms) -> mdmp::Result<Self> {
        let around = domain.around.clone();
        let lists = (around.iter().map(|it| it.rank)).zip(domain.bordering(&atoms.x));
        let plan = Pattern::from_lists(comm, lists, atoms.owned)?;
        let shifting = plan.mapped(move |nth, x| around[nth].shifted(x));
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
