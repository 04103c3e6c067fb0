//! Light crosses a glowing, absorbing square towards its lower right. Each cell needs the cells to
//! its left and above it, so the work moves through the ranks as a wavefront.
//!
//! ```sh
//! MDMP_RANKS=3 cargo run --release --example wavefront
//! ```

mod problem;
mod sweep;

use clap::{Parser, value_parser};
use mdmp::prelude::*;

use problem::{medium, quadrant};

/// Sweeps a transport problem through a pipeline of ranks, and checks it against one rank's sweep.
#[derive(Parser)]
#[command(name = "wavefront")]
struct Options {
    /// Cells along each side of the square
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(1..=16384))]
    size: u16,
    /// Directions of flight
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    directions: u16,
}

fn run(comm: &Comm, options: &Options) -> Result<(), &'static str> {
    let (rank, ranks, n) = (comm.rank(), comm.size(), usize::from(options.size));
    let columns_of = |rank: usize| n * rank / ranks..n * (rank + 1) / ranks;
    let (strip, directions) = (medium(n, columns_of(rank)), quadrant(options.directions, n));
    let began = comm.wtime();
    let part = sweep::flux(comm, &strip, &directions);
    barrier!(comm);
    let seconds = comm.wtime() - began;

    let mut strips: Vec<f64> = Vec::new();
    gather!(comm, &part, &mut strips, root = 0, resize);
    let alone = comm.split(rank, 0);
    if rank == 0 {
        // The same operations in the same order, so the same bits.
        let serial = sweep::flux(&alone, &medium(n, 0..n), &directions);
        let strip_of = |rank| serial.chunks(n).flat_map(move |row| &row[columns_of(rank)]);
        let expected = (0..ranks).flat_map(strip_of);
        let wrong = expected.zip(&strips).filter(|(a, b)| a != b).count();
        let mean = strips.iter().sum::<f64>() / (n * n) as f64;
        println!("cells        {n} x {n}, ranks: {ranks}");
        println!("directions   {} in {seconds:.3} s", directions.len());
        println!("mean flux    {mean:.6}");
        println!("differing    {wrong} cells from the serial sweep");
        if wrong > 0 || strips.len() != serial.len() {
            return Err("the flux differs from the serial sweep.");
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| run(comm, &options));
}
