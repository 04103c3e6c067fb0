//! The multigrid benchmark of the NAS Parallel Benchmarks. `border` communicates and `kernels` computes:
//! the halos travel from one to the other in a `Managed`.
//!
//! ```sh
//! MDMP_RANKS=2 cargo run --release --example mg -- --class W
//! ```

mod border;
mod charges;
mod cycle;
mod grid;
mod kernels;

use std::error::Error;

use clap::{Parser, ValueEnum};
use mdmp::prelude::*;

use border::{Border, MOST_RANKS};

const CYCLES: usize = 4;
/// The benchmark's own.
const TOLERANCE: f64 = 1e-8;

/// Solves a periodic Poisson problem by V-cycles, and checks the residual against NAS's published norm.
#[derive(Parser)]
#[command(name = "mg")]
struct Options {
    /// The problem
    #[arg(long, value_enum, ignore_case = true, default_value = "W")]
    class: Class,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "UPPER")]
enum Class {
    /// 32³ cells
    S,
    /// 128³ cells
    W,
    /// 256³ cells
    A,
}

fn run(world: &Comm, class: Class) -> Result<(), Box<dyn Error>> {
    let (side, published) = match class {
        Class::S => (32, 0.530_770_700_573_4e-4),
        Class::W => (128, 0.646_732_937_533_9e-5),
        Class::A => (256, 0.243_336_530_906_9e-5),
    };
    // Every level must divide alike, so only a power of two of the ranks can work.
    let workers = MOST_RANKS.min(1 << world.size().ilog2());
    let comm = &world.split(usize::from(world.rank() >= workers), 0);
    if world.rank() >= workers {
        return Ok(());
    }
    let border = Border::new(comm, side)?;
    let (v, mut u, mut r) = (
        charges::charges(comm, &border),
        border.grids(),
        border.grids(),
    );

    barrier!(comm);
    let began = comm.wtime();
    cycle::solve(&border, &v, &mut u, &mut r, CYCLES);
    let mut squares = kernels::squares(&r[v.level]);
    allreduce!(comm, &mut squares, op = Sum);
    let seconds = comm.wtime() - began;

    let norm = (squares / side.pow(3) as f64).sqrt();
    if comm.rank() == 0 {
        println!(
            "class        {class:?}, {side}³ cells on {workers} of {} ranks",
            world.size()
        );
        println!("cycles       {CYCLES} in {seconds:.3} s");
        println!("residual     {norm:.12e} (published: {published:.12e})");
        if norm.is_nan() || (norm / published - 1.0).abs() > TOLERANCE {
            return Err("the residual is not the published one.".into());
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| run(comm, options.class));
}
