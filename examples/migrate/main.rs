//! An rsmpi program of which one function has moved to mdmp: compare `before.rs` with `after.rs`.
//! The rest, from initialising MPI to the reductions, has not changed and does not mention mdmp.
//!
//! ```sh
//! cargo build --release --example migrate --features mpi
//! mpirun -n 2 target/release/examples/migrate
//! ```

mod after;
mod before;

use std::f64::consts::PI;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

/// Relaxes a sine wave with the old step and the new one, and checks both against the exact decay.
#[derive(Parser)]
#[command(name = "migrate")]
struct Options {
    /// Points in a row, the two on the boundary included
    #[arg(long, default_value_t = 4096, value_parser = value_parser!(u32).range(3..=1 << 20))]
    size: u32,
    /// Rows on each rank
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(1..))]
    rows: u16,
    /// Jacobi steps
    #[arg(long, default_value_t = 500)]
    steps: u32,
}

type Step = fn(&SimpleCommunicator, &mut [f64], &mut [f64], usize);

/// The seconds that the steps take, and the root mean square of the error after them.
fn solve(world: &SimpleCommunicator, options: &Options, relax: Step) -> (f64, f64) {
    let (n, rows) = (options.size as usize, usize::from(options.rows));
    let (first, all_rows) = (world.rank() as usize * rows, world.size() as usize * rows);
    let (dx, dy) = (PI / (n - 1) as f64, PI / (all_rows + 1) as f64);
    let wave = |k: usize| ((first + k / n) as f64 * dy).sin() * ((k % n) as f64 * dx).sin();
    let own = n..(rows + 1) * n;
    let (mut u, mut v) = (vec![0.0; own.end + n], vec![0.0; own.end + n]);
    for k in own.clone() {
        u[k] = wave(k);
    }

    world.barrier();
    let began = mpi::time();
    for _ in 0..options.steps {
        relax(world, &mut u, &mut v, n);
        std::mem::swap(&mut u, &mut v);
    }
    world.barrier();
    let seconds = mpi::time() - began;

    // Each step multiplies this wave by one factor.
    let decay = (0.5 * (dx.cos() + dy.cos())).powf(options.steps.into());
    let squares: f64 = own.map(|k| (u[k] - decay * wave(k)).powi(2)).sum();
    let mut total = 0.0;
    world.all_reduce_into(&squares, &mut total, SystemOperation::sum());
    (seconds, (total / (all_rows * n) as f64).sqrt())
}

fn main() -> ExitCode {
    let options = Options::parse();
    let universe = mpi::initialize().expect("MPI is initialised once");
    let world = universe.world();
    let mut is_right = true;
    for (name, relax) in [("rsmpi", before::relax as Step), ("mdmp", after::relax)] {
        let (seconds, error) = solve(&world, &options, relax);
        is_right &= error < 1e-10;
        if world.rank() == 0 {
            println!("{name:<6} {seconds:.3} s, error {error:.1e}");
        }
    }
    if !is_right && world.rank() == 0 {
        eprintln!("error: the result differs from the exact decay.");
    }
    ExitCode::from(u8::from(!is_right))
}
