//! Particles drift through a periodic box that is cut into slabs, one for each rank. Those that
//! leave a slab migrate, in messages whose length the receiver does not know.
//!
//! ```sh
//! MDMP_RANKS=4 cargo run --release --example particles
//! ```

use clap::Parser;
use mdmp::prelude::*;

/// Moves particles between ranks, and checks that none is lost, doubled or misplaced.
#[derive(Parser)]
#[command(name = "particles")]
struct Options {
    /// Particles in the whole box
    #[arg(long, default_value_t = 200_000)]
    count: u32,
    /// Time steps
    #[arg(long, default_value_t = 200)]
    steps: u32,
}

#[derive(Clone, Copy, mdmp::Element)]
struct Particle {
    id: u32,
    position: [f64; 3],
    velocity: [f64; 3],
}

impl Particle {
    /// Spread evenly over the unit box. Each speed is below half a slab a step.
    fn new(id: u32, ranks: usize) -> Self {
        let spread = |root: f64| (f64::from(id) * root.sqrt()).fract();
        Self {
            id,
            position: [2.0, 3.0, 5.0].map(spread),
            velocity: [7.0, 11.0, 13.0].map(|root| (spread(root) - 0.5) * 0.1 / ranks as f64),
        }
    }

    fn drift(&mut self) {
        for (x, v) in self.position.iter_mut().zip(self.velocity) {
            *x = (*x + v).rem_euclid(1.0);
        }
    }

    fn owner(&self, ranks: usize) -> usize {
        ((self.position[0] * ranks as f64) as usize).min(ranks - 1)
    }
}

/// Sends off the particles that have left this slab, and moves the rest while they travel. Returns
/// how many left.
#[mdmp::distributed]
fn step(comm: &Comm, particles: &mut Vec<Particle>) -> usize {
    let (rank, ranks) = (comm.rank(), comm.size());
    let (left, right) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks);
    let leaving = particles.extract_if(.., |particle| particle.owner(ranks) != rank);
    let (to_left, to_right): (Vec<_>, Vec<_>) =
        leaving.partition(|particle| particle.velocity[0] < 0.0);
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

fn simulate(comm: &Comm, options: &Options) -> Result<(), String> {
    let (rank, ranks) = (comm.rank(), comm.size());
    let all = (0..options.count).map(|id| Particle::new(id, ranks));
    let mut particles: Vec<_> = all
        .filter(|particle| particle.owner(ranks) == rank)
        .collect();
    let migrations: usize = (0..options.steps).map(|_| step(comm, &mut particles)).sum();

    // Each particle must be where a straight line puts it.
    let astray = particles.iter().filter(|particle| {
        let Particle {
            position, velocity, ..
        } = Particle::new(particle.id, ranks);
        (0..3).any(|axis| {
            let laps = position[axis] + f64::from(options.steps) * velocity[axis]
                - particle.position[axis];
            (laps - laps.round()).abs() > 1e-15 * f64::from(options.steps).max(1.0)
        })
    });
    let ids: usize = particles.iter().map(|particle| particle.id as usize).sum();
    let mut totals = [particles.len(), ids, astray.count(), migrations];
    allreduce!(comm, &mut totals, op = Sum);
    let [count, ids, astray, migrations] = totals;
    if rank == 0 {
        println!("particles    {count} of {}, ranks: {ranks}", options.count);
        println!("migrations   {migrations} in {} steps", options.steps);
        println!("off course   {astray}");
        let expected = options.count as usize;
        if count != expected || ids != (0..expected).sum() || astray > 0 {
            return Err("particles were lost, doubled or misplaced.".to_owned());
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| simulate(comm, &options));
}
