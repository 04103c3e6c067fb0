//! Particles, and their migration between slabs.

use mdmp::prelude::*;

#[derive(Clone, Copy, mdmp::Element)]
pub struct Particle {
    pub id: u32,
    pub position: [f64; 3],
    pub velocity: [f64; 3],
}

impl Particle {
    /// Spread evenly over the unit box. Each speed is below half a slab a step.
    pub fn new(id: u32, ranks: usize) -> Self {
        let spread = |root: f64| (f64::from(id) * root.sqrt()).fract();
        Self {
            id,
            position: [2.0, 3.0, 5.0].map(spread),
            velocity: [7.0, 11.0, 13.0].map(|root| (spread(root) - 0.5) * 0.1 / ranks as f64),
        }
    }

    pub fn drift(&mut self) {
        for (x, v) in self.position.iter_mut().zip(self.velocity) {
            *x = (*x + v).rem_euclid(1.0);
        }
    }

    pub fn owner(&self, ranks: usize) -> usize {
        ((self.position[0] * ranks as f64) as usize).min(ranks - 1)
    }
}

/// Removes the particles that have left this slab. Returns those that go left, and the others.
#[inline(never)]
pub fn take_leavers(
    particles: &mut Vec<Particle>,
    rank: usize,
    ranks: usize,
) -> (Vec<Particle>, Vec<Particle>) {
    let leaving = particles.extract_if(.., |particle| particle.owner(ranks) != rank);
    leaving.partition(|particle| particle.velocity[0] < 0.0)
}

/// Sends off the particles that have left this slab, and moves the rest while they travel. Returns
/// how many left.
#[mdmp::distributed]
pub fn step(comm: &Comm, particles: &mut Vec<Particle>) -> usize {
    let (rank, ranks) = (comm.rank(), comm.size());
    let (left, right) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks);
    let (to_left, to_right) = take_leavers(particles, rank, ranks);
    let (mut from_left, mut from_right) = (Vec::<Particle>::new(), Vec::<Particle>::new());

    send!(comm, &to_left, to = left, tag = 0);
    send!(comm, &to_right, to = right, tag = 1);
    recv!(comm, &mut from_right, from = right, tag = 0, resize);
    recv!(comm, &mut from_left, from = left, tag = 1, resize);
    for particle in particles.iter_mut() {
        particle.drift();
    }
    for mut particle in from_left.into_iter().chain(from_right) {
        assert_eq!(particle.owner(ranks), rank, "a particle skipped a slab");
        particle.drift();
        particles.push(particle);
    }
    to_left.len() + to_right.len()
}
