//! Heat conduction in a plate whose edges are held at zero. Each rank owns a band of rows.
//!
//! ```sh
//! MDMP_RANKS=2 cargo run --release --example heat2d -- --png heat.png
//! ```

mod exact;
mod picture;
mod step;

use std::error::Error;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use clap::{Parser, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use mdmp::prelude::*;

use exact::Plate;
use step::advance;

/// Solves the heat equation on a plate, and checks the result against the analytic solution.
#[derive(Parser)]
#[command(name = "heat2d")]
struct Options {
    /// Cells along each side
    #[arg(long, default_value_t = 512, value_parser = value_parser!(u32).range(1..=1 << 24))]
    size: u32,
    /// Rows, for a plate that is not square [default: SIZE]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1 << 24))]
    rows: Option<u32>,
    /// Time steps
    #[arg(long, default_value_t = 4000, value_parser = value_parser!(u32).range(1..))]
    steps: u32,
    /// Draw the final field into this file
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
}

fn solve(comm: &Comm, options: &Options) -> Result<(), Box<dyn Error>> {
    let plate = Plate {
        rows: options.rows.unwrap_or(options.size) as usize,
        columns: options.size as usize,
    };
    let (rank, ranks, steps) = (comm.rank(), comm.size(), options.steps);
    if plate.rows < ranks {
        return Err(format!(
            "{} rows are too few for {ranks} ranks: each needs one.",
            plate.rows
        )
        .into());
    }
    // A path that cannot be written should not cost the whole run.
    let path = options.png.as_ref().filter(|_| rank == 0);
    let file = path.map(|path| {
        File::create(path).map_err(|error| format!("cannot write {}: {error}", path.display()))
    });
    let file = file.transpose()?;

    // Row and column 0 of the plate are its edge.
    let band: Range<usize> = 1 + plate.rows * rank / ranks..1 + plate.rows * (rank + 1) / ranks;
    let (rows, n) = (band.len(), plate.columns + 2);
    let cells = || band.clone().flat_map(|i| (1..n - 1).map(move |j| (i, j)));
    let index = |i: usize, j: usize| (i + 1 - band.start) * n + j;
    let (mut u, mut v) = (zeros((rows + 2) * n)?, zeros((rows + 2) * n)?);
    for (i, j) in cells() {
        u[index(i, j)] = plate.temperature(i, j, 0);
    }

    // The bar draws only on a terminal.
    let bar = if rank == 0 {
        ProgressBar::new(steps.into())
    } else {
        ProgressBar::hidden()
    };
    bar.set_style(ProgressStyle::with_template(
        "{wide_bar} step {pos} of {len}, {eta} left",
    )?);
    barrier!(comm);
    let began = comm.wtime();
    let stride = steps.div_ceil(200);
    for done in (0..steps).step_by(stride as usize) {
        let some = stride.min(steps - done);
        advance(comm, &mut u, &mut v, rows, n, some);
        bar.inc(some.into());
    }
    let mut seconds = comm.wtime() - began;
    bar.finish_and_clear();

    let errors = cells().map(|(i, j)| (u[index(i, j)] - plate.temperature(i, j, steps)).abs());
    let mut error = errors.fold(0.0, |most: f64, error| {
        if error.is_nan() {
            f64::INFINITY
        } else {
            most.max(error)
        }
    });
    allreduce!(comm, &mut error, op = Max);
    allreduce!(comm, &mut seconds, op = Max);
    if options.png.is_some() {
        picture::draw(comm, file, plate, band.clone(), |i, j| u[index(i, j)])?;
    }
    if rank == 0 {
        let bound = plate.error_bound(steps);
        println!(
            "plate        {} × {} cells, {steps} steps, ranks: {ranks}",
            plate.rows, plate.columns
        );
        println!("error        {error:.3e} (the scheme allows {bound:.3e})");
        println!("time a step  {:.3} ms", 1e3 * seconds / f64::from(steps));
        if error > bound {
            return Err(
                "the result is further from the analytic solution than the scheme allows.".into(),
            );
        }
    }
    Ok(())
}

fn zeros(len: usize) -> Result<Vec<f64>, String> {
    let mut cells = Vec::new();
    cells
        .try_reserve_exact(len)
        .map_err(|_| format!("there is no memory for {len} cells on one rank."))?;
    cells.resize(len, 0.0);
    Ok(cells)
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| solve(comm, &options));
}
