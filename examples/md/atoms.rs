//! A rank's atoms, in Lennard-Jones units.

use mdmp::Managed;

use super::domain::Domain;

pub type Vector = [f64; 3];

const DENSITY: f64 = 0.8442;
const TEMPERATURE: f64 = 1.44;
const TIME_STEP: f64 = 0.005;

/// In `x` and `f`, the ghosts follow the owned atoms.
#[derive(Clone, Default)]
pub struct Atoms {
    pub owned: usize,
    pub x: Managed<Vec<Vector>>,
    pub v: Vec<Vector>,
    pub f: Vec<Vector>,
}

/// The side of a face-centred cubic cell, which holds four atoms.
pub fn cell_side() -> f64 {
    (4.0 / DENSITY).cbrt()
}

impl Atoms {
    /// This rank's part of a crystal. An atom's velocity depends only on its site.
    pub fn crystal(domain: &Domain, cells: usize) -> Self {
        const BASIS: [Vector; 4] = [[0.0; 3], [0.5, 0.5, 0.0], [0.5, 0.0, 0.5], [0.0, 0.5, 0.5]];
        let (mut atoms, side) = (Self::default(), cell_side());
        for site in 0..4 * cells.pow(3) {
            let cell = [
                site / 4 / cells / cells,
                site / 4 / cells % cells,
                site / 4 % cells,
            ];
            // The offset keeps the sites off the walls between ranks.
            let x = [0, 1, 2].map(|d| side * (cell[d] as f64 + BASIS[site % 4][d] + 0.11));
            if domain.side_of(x) == [0; 3] {
                let mut random = fastrand::Rng::with_seed(site as u64);
                atoms.x.push(x);
                atoms
                    .v
                    .push([(); 3].map(|()| (12.0 * TEMPERATURE).sqrt() * (random.f64() - 0.5)));
            }
        }
        atoms.owned = atoms.v.len();
        atoms
    }

    /// Half a step of the velocities.
    pub fn kick(&mut self) {
        for (v, f) in self.v.iter_mut().zip(&self.f) {
            *v = [0, 1, 2].map(|d| v[d] + 0.5 * TIME_STEP * f[d]);
        }
    }

    /// A step of the positions.
    pub fn drift(&mut self) {
        for (x, v) in self.x.iter_mut().zip(&self.v) {
            *x = [0, 1, 2].map(|d| x[d] + TIME_STEP * v[d]);
        }
    }

    /// Removes the atoms that lists name. No list names a ghost, and there are none.
    pub fn remove(&mut self, lists: &[Vec<u32>]) {
        let mut gone = lists.concat();
        gone.sort_unstable();
        for &i in gone.iter().rev() {
            self.x.swap_remove(i as usize);
            self.v.swap_remove(i as usize);
        }
        self.owned = self.v.len();
    }

    pub fn kinetic_energy(&self) -> f64 {
        0.5 * self.v.as_flattened().iter().map(|v| v * v).sum::<f64>()
    }
}
