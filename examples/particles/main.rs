//! Particles drift through a periodic box that is cut into slabs, one for each rank. Those that
//! leave a slab migrate, in messages whose length the receiver does not know.
//!
//! ```sh
//! MDMP_RANKS=4 cargo run --release --example particles
//! ```

mod motion;

use clap::Parser;
use mdmp::prelude::*;

use motion::{Particle, step};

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
