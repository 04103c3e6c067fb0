//! A cloud of bodies collapses under its own gravity. Every body pulls on every other, so the ranks
//! pass their bodies round a ring.
//!
//! ```sh
//! MDMP_RANKS=3 cargo run --release --example nbody
//! ```

mod ring;

use clap::{Parser, value_parser};
use mdmp::prelude::*;

use ring::{Body, cloud};

const TIME_STEP: f64 = 1e-3;

/// Integrates an N-body system, and checks the last accelerations against direct sums on one rank.
#[derive(Parser)]
#[command(name = "nbody")]
struct Options {
    /// Bodies in the whole cloud
    #[arg(long, default_value_t = 4000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    bodies: u32,
    /// Time steps
    #[arg(long, default_value_t = 20)]
    steps: u32,
}

fn advance(value: &mut [f64; 3], rate: [f64; 3], time: f64) {
    for (value, rate) in value.iter_mut().zip(rate) {
        *value += time * rate;
    }
}

fn simulate(comm: &Comm, options: &Options) -> Result<(), &'static str> {
    let (rank, ranks, count) = (comm.rank(), comm.size(), options.bodies as usize);
    let mut bodies = cloud(count * rank / ranks..count * (rank + 1) / ranks, count);
    let mut velocities = vec![[0.0; 3]; bodies.len()];

    // Leapfrog: the velocities run half a step ahead of the positions.
    let began = comm.wtime();
    let mut accelerations = ring::accelerations(comm, &bodies);
    for step in 0..options.steps {
        let kick = TIME_STEP * if step == 0 { 0.5 } else { 1.0 };
        for (i, body) in bodies.iter_mut().enumerate() {
            advance(&mut velocities[i], accelerations[i], kick);
            advance(&mut body.position, velocities[i], TIME_STEP);
        }
        accelerations = ring::accelerations(comm, &bodies);
    }
    let seconds = comm.wtime() - began;

    let (mut all, mut computed) = (Vec::<Body>::new(), Vec::<[f64; 3]>::new());
    gather!(comm, &bodies, &mut all, root = 0, resize);
    gather!(comm, &accelerations, &mut computed, root = 0, resize);
    if rank == 0 {
        let direct = all.iter().flat_map(|body| ring::pull(body, &all));
        let errors = direct
            .zip(computed.as_flattened())
            .map(|(a, b)| (a - b).powi(2));
        let error = (errors.sum::<f64>() / count as f64).sqrt();
        println!("bodies       {count}, ranks: {ranks}");
        println!("steps        {} in {seconds:.3} s", options.steps);
        println!("difference   {error:.1e} from the direct sums");
        if all.len() != count || error.is_nan() || error > 1e-10 {
            return Err("the accelerations differ from the direct sums.");
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| simulate(comm, &options));
}
