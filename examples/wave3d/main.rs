//! A wave in a periodic box. Each rank owns a block, and updates its interior while halos travel.
//!
//! ```sh
//! MDMP_RANKS=4 cargo run --release --example wave3d
//! MDMP_RANKS=4 cargo run --release --example wave3d -- --steps 200 --checkpoint-every 100 --output-every 50
//! MDMP_RANKS=3 cargo run --release --example wave3d -- --restart 200
//! ```

mod files;
mod stencil;

use std::error::Error;
use std::f64::consts::TAU;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Parser, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use stencil::{COURANT_SQUARED, sweep};

/// Wavelengths in the box along each axis. They differ, so that no mix-up of axes goes unseen.
const WAVES: [f64; 3] = [1.0, 2.0, 3.0];

/// Solves the wave equation in a periodic box, and checks the result against the analytic solution.
#[derive(Parser)]
#[command(name = "wave3d")]
struct Options {
    /// Cells along each side
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u32).range(1..=1 << 16))]
    size: u32,
    /// Time steps
    #[arg(long, default_value_t = 400, value_parser = value_parser!(u32).range(1..))]
    steps: u32,
    /// Blocks along each axis, which must multiply to the number of ranks [default: compact blocks]
    #[arg(long, num_args = 3, value_names = ["X", "Y", "Z"], action = clap::ArgAction::Set)]
    parts: Option<Vec<usize>>,
    /// Finish each exchange before computing, for comparison
    #[arg(long)]
    blocking: bool,
    /// Save the state after every N steps
    #[arg(long, value_name = "N")]
    checkpoint_every: Option<NonZeroU32>,
    /// Go on from the checkpoint of this step, on any number of ranks
    #[arg(long, value_name = "STEP")]
    restart: Option<u32>,
    /// Write the field for ParaView after every N steps
    #[arg(long, value_name = "N")]
    output_every: Option<NonZeroU32>,
    /// Where the files are
    #[arg(long, default_value = ".")]
    folder: PathBuf,
}

/// A plane wave at the speed that the scheme gives its wavelength, so that only rounding is missed.
fn plane_wave(size: u32) -> impl Fn([isize; 3], f64) -> f64 {
    let k = WAVES.map(|waves| TAU * waves / f64::from(size));
    let sines: f64 = k.iter().map(|k| (k / 2.0).sin().powi(2)).sum();
    let frequency = 2.0 * (COURANT_SQUARED * sines).sqrt().asin();
    move |cell, step| {
        let phase: f64 = std::iter::zip(k, cell).map(|(k, x)| k * x as f64).sum();
        (phase - frequency * step).cos()
    }
}

fn solve(comm: &Comm, options: &Options) -> Result<(), Box<dyn Error>> {
    let Options { size, steps, .. } = *options;
    let mut builder = Layout::builder(comm, [size as usize; 3])
        .halo([1; 3])
        .periodic([true; 3]);
    if let Some(&[x, y, z]) = options.parts.as_deref() {
        builder = builder.parts([x, y, z]);
    }
    let grid = builder.build()?;
    let (mut u, mut v) = (zeros(grid.len())?, zeros(grid.len())?);
    // A stencil of seven points reads no edges or corners.
    let halo = Halo::builder(&grid).faces_only().build()?;

    let exact = plane_wave(size);
    match options.restart {
        Some(step) if step > steps => {
            return Err(format!("a run of {steps} steps cannot restart at step {step}.").into());
        }
        Some(step) => files::load(&grid, &options.folder, step, [&mut u, &mut v])?,
        None => {
            for cell in grid.indices() {
                u[grid.offset(cell)] = exact(cell, 0.0);
                v[grid.offset(cell)] = exact(cell, -1.0);
            }
        }
    }
    let done = options.restart.unwrap_or(0);

    // The bar draws only on a terminal.
    let bar = if comm.rank() == 0 {
        ProgressBar::new(steps.into())
    } else {
        ProgressBar::hidden()
    };
    bar.set_style(ProgressStyle::with_template(
        "{wide_bar} step {pos} of {len}, {eta} left",
    )?);
    barrier!(comm);
    let began = comm.wtime();
    for step in done + 1..=steps {
        if options.blocking {
            exchange!(halo, &mut u);
            sweep(&grid, &u, &mut v, grid.owned());
        } else {
            halo.overlap(&mut u, |u, block| sweep(&grid, u, &mut v, block));
        }
        std::mem::swap(&mut u, &mut v);
        let is_due = |every: Option<NonZeroU32>| every.is_some_and(|every| step % every == 0);
        if is_due(options.checkpoint_every) {
            files::save(&grid, &options.folder, step, [&u, &v])?;
        }
        if is_due(options.output_every) {
            files::show(&grid, &options.folder, step, [&u, &v])?;
        }
        bar.set_position(step.into());
    }
    let mut seconds = comm.wtime() - began;
    bar.finish_and_clear();

    let errors = grid
        .indices()
        .map(|cell| (u[grid.offset(cell)] - exact(cell, steps.into())).abs());
    let mut error = errors.fold(0.0, |most: f64, error| {
        if error.is_nan() {
            f64::INFINITY
        } else {
            most.max(error)
        }
    });
    allreduce!(comm, &mut error, op = Max);
    allreduce!(comm, &mut seconds, op = Max);
    if comm.rank() == 0 {
        // Leapfrog carries each step's rounding on as a velocity.
        let bound = 64.0 * f64::EPSILON * (f64::from(steps) + 2.0).powi(2);
        let [x, y, z] = grid.parts().expect("the layout has blocks");
        println!("box          {size}³ cells in {x} × {y} × {z} blocks, {steps} steps");
        println!("error        {error:.3e} (rounding allows {bound:.3e})");
        println!(
            "time a step  {:.3} ms",
            1e3 * seconds / f64::from((steps - done).max(1))
        );
        if error > bound {
            return Err(
                "the result is further from the analytic solution than rounding allows.".into(),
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
