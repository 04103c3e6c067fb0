//! `md`, on two ranks.

#[path = "../../../examples/md/atoms.rs"]
mod atoms;
#[path = "../../../examples/md/domain.rs"]
mod domain;
#[path = "../../../examples/md/force.rs"]
mod force;
#[path = "../../../examples/md/integrate.rs"]
mod integrate;
#[path = "../../../examples/md/neighbors.rs"]
mod neighbors;
#[path = "../../../examples/md/swaps.rs"]
mod swaps;

use mpi::traits::{Destination, Source};

use crate::application::{Application, WITH_INDIRECT_INDICES};
use crate::by_hand::{Style, exchange, process};
use crate::harness::Bench;
use atoms::{Atoms, Vector, cell_side};
use domain::Domain;
use integrate::{STEPS_BETWEEN_LISTS, integrate};
use neighbors::{CUTOFF, Neighbors};

const CELLS: usize = 20;
const STEPS: usize = 19;
/// As many atoms as take tens of microseconds.
const ATOMS_BETWEEN_POLLS: usize = 128;

/// The loop of the annotated function, over some atoms.
#[inline(never)]
fn add_forces(
    x: &[Vector],
    f: &mut [Vector],
    neighbors: &Neighbors,
    is: impl Iterator<Item = usize>,
) -> f64 {
    let mut energy = 0.0;
    for i in is {
        let (here, mut total) = (x[i], [0.0; 3]);
        for &j in &neighbors.list[neighbors.starts[i]..neighbors.starts[i + 1]] {
            let there = x[j as usize];
            let r = [0, 1, 2].map(|d| here[d] - there[d]);
            let square = r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
            if square < CUTOFF * CUTOFF {
                let inverse = 1.0 / square;
                let sixth = inverse * inverse * inverse;
                let strength = 48.0 * sixth * (sixth - 0.5) * inverse;
                energy += 4.0 * sixth * (sixth - 1.0);
                for d in 0..3 {
                    total[d] += strength * r[d];
                    f[j as usize][d] -= strength * r[d];
                }
            }
        }
        for d in 0..3 {
            f[i][d] += total[d];
        }
    }
    energy
}

/// The atoms are the owned ones, this rank's own images, and from `remote` on the peer's.
struct ByHand<'a> {
    bench: &'a Bench<'a>,
    style: Style,
    domain: &'a Domain,
    bordering: Vec<Vec<u32>>,
    remote: usize,
    neighbors: Neighbors,
    /// The atoms with no neighbour of the peer's, and the others.
    split: [Vec<usize>; 2],
    mail: Vec<Vector>,
}

impl ByHand<'_> {
    fn peer(&self) -> usize {
        1 - self.bench.comm.rank()
    }

    /// The atoms that `lists` send to `rank`, each with its adjacent box.
    fn bound_for<'a>(
        domain: &'a Domain,
        lists: &'a [Vec<u32>],
        rank: usize,
    ) -> impl Iterator<Item = (usize, &'a domain::Adjacent)> {
        let lists = domain
            .around
            .iter()
            .zip(lists)
            .filter(move |it| it.0.rank == rank);
        lists.flat_map(|(there, list)| list.iter().map(move |&i| (i as usize, there)))
    }

    fn swap(&self, outgoing: &[Vector]) -> Vec<Vector> {
        let peer = process(self.bench.world(), self.peer());
        mpi::request::scope(|scope| {
            let sent = peer.immediate_send(scope, outgoing.as_flattened());
            let (incoming, _) = peer.receive_vec::<f64>();
            sent.wait();
            incoming.as_chunks().0.to_vec()
        })
    }

    fn migrate(&self, atoms: &mut Atoms) {
        atoms.x.truncate(atoms.owned);
        let leaving = self.domain.leaving(&atoms.x);
        let [staying, going] = [1 - self.peer(), self.peer()].map(|rank| {
            let them = Self::bound_for(self.domain, &leaving, rank);
            them.flat_map(|(i, there)| [there.shifted(atoms.x[i]), atoms.v[i]])
                .collect::<Vec<_>>()
        });
        for &[x, v] in [staying, self.swap(&going)].concat().as_chunks().0 {
            atoms.x.push(x);
            atoms.v.push(v);
        }
        atoms.remove(&leaving);
    }

    /// Sets this rank's own images, and packs the peer's.
    fn pack(&mut self, x: &mut [Vector], owned: usize) {
        let (originals, images) = x.split_at_mut(owned);
        let peer = self.peer();
        let shifted = |rank| {
            Self::bound_for(self.domain, &self.bordering, rank)
                .map(|(i, there)| there.shifted(originals[i]))
        };
        shifted(1 - peer)
            .enumerate()
            .for_each(|(nth, x)| images[nth] = x);
        self.mail.clear();
        shifted(peer).for_each(|x| self.mail.push(x));
    }

    fn borders(&mut self, atoms: &mut Atoms) {
        self.bordering = self.domain.bordering(&atoms.x);
        self.remote =
            atoms.owned + Self::bound_for(self.domain, &self.bordering, 1 - self.peer()).count();
        atoms.x.resize(self.remote, [0.0; 3]);
        self.pack(&mut atoms.x, atoms.owned);
        atoms.x.extend(self.swap(&self.mail));
        atoms.f.resize(atoms.x.len(), [0.0; 3]);
        self.neighbors.build(self.domain, atoms);
        if self.style != Style::Blocking {
            let Neighbors { starts, list } = &self.neighbors;
            let is_inside = |&i: &usize| {
                list[starts[i]..starts[i + 1]]
                    .iter()
                    .all(|&j| (j as usize) < self.remote)
            };
            self.split = (0..atoms.owned).partition(is_inside).into();
        }
    }

    /// Half of the interior hides the positions, and the other half the forces that return.
    fn forces(&mut self, atoms: &mut Atoms, are_ghosts_fresh: bool) -> f64 {
        let (world, style, peer) = (self.bench.world(), self.style, Some(self.peer()));
        let (x, f, owned) = (&mut atoms.x[..], &mut atoms.f[..], atoms.owned);
        if !are_ghosts_fresh {
            self.pack(x, owned);
        }
        let ([interior, rim], neighbors) = (&self.split, &self.neighbors);
        let halves = interior.split_at(if are_ghosts_fresh {
            0
        } else {
            interior.len() / 2
        });
        let polled = |x: &[Vector], f: &mut [Vector], is: &[usize], poll: &mut dyn FnMut()| {
            let strips = is.chunks(ATOMS_BETWEEN_POLLS).inspect(|_| poll());
            strips
                .map(|is| add_forces(x, f, neighbors, is.iter().copied()))
                .sum::<f64>()
        };
        let mut energy = 0.0;
        f.fill([0.0; 3]);
        if !are_ghosts_fresh {
            let (local, ghosts) = x.split_at_mut(self.remote);
            let sends = [(peer, 0, self.mail.as_flattened())];
            exchange(
                world,
                style,
                [(peer, 0, ghosts.as_flattened_mut())],
                sends,
                |poll| energy += polled(local, f, halves.0, poll),
            );
        }
        energy += match style {
            Style::Blocking => add_forces(x, f, neighbors, 0..owned),
            _ => add_forces(x, f, neighbors, rim.iter().copied()),
        };
        let (local, ghosts) = f.split_at_mut(self.remote);
        let receives = [(peer, 1, self.mail.as_flattened_mut())];
        exchange(
            world,
            style,
            receives,
            [(peer, 1, ghosts.as_flattened())],
            |poll| energy += polled(x, local, halves.1, poll),
        );
        let (originals, images) = local.split_at_mut(owned);
        for (rank, forces) in [(1 - self.peer(), &*images), (self.peer(), &self.mail)] {
            Self::bound_for(self.domain, &self.bordering, rank)
                .enumerate()
                .for_each(|(nth, (i, _))| {
                    originals[i] = [0, 1, 2].map(|d| originals[i][d] + forces[nth][d]);
                });
        }
        energy
    }

    fn integrate(&mut self, atoms: &mut Atoms) -> Vec<[f64; 2]> {
        self.borders(atoms);
        let mut energies = vec![[self.forces(atoms, true), atoms.kinetic_energy()]];
        for step in 1..=STEPS {
            atoms.kick();
            atoms.drift();
            let rebuilds = step % STEPS_BETWEEN_LISTS == 0;
            if rebuilds {
                self.migrate(atoms);
                self.borders(atoms);
            }
            let potential = self.forces(atoms, rebuilds);
            atoms.kick();
            energies.push([potential, atoms.kinetic_energy()]);
        }
        energies
    }
}

pub fn measure(bench: &Bench) {
    let domain = &Domain::new(bench.comm, CELLS as f64 * cell_side()).expect("two boxes fit");
    let start = Atoms::crystal(domain, CELLS);
    let bordering = domain.bordering(&start.x);
    let ghosts = ByHand::bound_for(domain, &bordering, 1 - bench.comm.rank()).count();
    let application = Application {
        name: "md",
        size: format!("{} atoms", 4 * CELLS.pow(3)),
        steps: STEPS + 1,
        sent: 2 * ghosts * size_of::<Vector>(),
        reset: &|(atoms, _): &mut (Atoms, Vec<[f64; 2]>)| *atoms = start.clone(),
        answer: &|(_, energies)| super::rough_digest(energies.as_flattened()),
        by_hand: &|(atoms, energies), style| {
            let mut twin = ByHand {
                bench,
                style,
                domain,
                bordering: Vec::new(),
                remote: 0,
                neighbors: Neighbors::default(),
                split: Default::default(),
                mail: Vec::new(),
            };
            *energies = twin.integrate(atoms);
        },
        mdmp: &|(atoms, energies)| {
            *energies = integrate(bench.comm, domain, atoms, STEPS).expect("the lists are valid")
        },
    };
    application.chart(bench, &mut Default::default(), WITH_INDIRECT_INDICES);
}
