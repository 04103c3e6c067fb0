//! Light crosses a glowing, absorbing square towards its lower right. Each cell needs the cells to
//! its left and above it, so the work moves through the ranks as a wavefront.
//!
//! ```sh
//! MDMP_RANKS=3 cargo run --release --example wavefront
//! ```

mod sweep;

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use clap::{Parser, value_parser};
use mdmp::prelude::*;

use sweep::{Direction, Strip};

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

/// Some columns of a square of `n` by `n` cells: a lamp near one corner, in patchy fog.
fn medium(n: usize, columns: Range<usize>) -> Strip {
    let centre = |cell: usize| (cell as f64 + 0.5) / n as f64;
    let field = |value: fn(f64, f64) -> f64| {
        let row = |i| columns.clone().map(move |j| value(centre(j), centre(i)));
        (0..n).flat_map(row).collect()
    };
    Strip {
        rows: n,
        columns: columns.len(),
        opacity: field(|x, y| 1.5 + (9.0 * x).sin() * (7.0 * y).cos()),
        source: field(|x, y| (-20.0 * ((x - 0.2).powi(2) + (y - 0.3).powi(2))).exp()),
    }
}

fn quadrant(count: u16, n: usize) -> Vec<Direction> {
    let direction = |number: u16| {
        let angle = FRAC_PI_2 * (f64::from(number) + 0.5) / f64::from(count);
        Direction {
            across: angle.cos() * n as f64,
            down: angle.sin() * n as f64,
            weight: FRAC_PI_2 / f64::from(count),
        }
    };
    (0..count).map(direction).collect()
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
