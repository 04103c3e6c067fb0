//! A decaying vortex by the lattice-Boltzmann method, on a 2-D grid of ranks. The kernel is the
//! serial one: the attribute finds the cells that need no halo.
//!
//! ```sh
//! MDMP_RANKS=4 cargo run --release --example lbm
//! ```

mod border;
mod lattice;
mod vortex;

use std::error::Error;

use clap::{Parser, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use mdmp::Managed;
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use lattice::{Cell, Q, VISCOSITY, equilibrium, moments, step};
use vortex::Vortex;

/// Simulates a Taylor-Green vortex in a periodic square, and checks the result against the analytic
/// solution and the conservation of mass.
#[derive(Parser)]
#[command(name = "lbm")]
struct Options {
    /// Cells along each side
    #[arg(long, default_value_t = 512, value_parser = value_parser!(u32).range(8..=1 << 16))]
    size: u32,
    /// Time steps
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    steps: u32,
    /// Blocks down and across, which must multiply to the number of ranks [default: the squarest]
    #[arg(long, num_args = 2, value_names = ["DOWN", "ACROSS"], action = clap::ArgAction::Set)]
    parts: Option<Vec<usize>>,
}

/// No fewer blocks across than down, so two ranks lie side by side.
fn squarest(ranks: usize) -> [usize; 2] {
    let down = (1..=ranks.isqrt()).rfind(|&down| ranks.is_multiple_of(down));
    down.map_or([1, ranks], |down| [down, ranks / down])
}

fn simulate(comm: &Comm, options: &Options) -> Result<(), Box<dyn Error>> {
    let Options { size, steps, .. } = *options;
    let [down, across] = match options.parts.as_deref() {
        Some(&[down, across]) => [down, across],
        _ => squarest(comm.size()),
    };
    let grid = Layout::builder(comm, [size as usize; 2])
        .parts([down, across])
        .halo([1; 2])
        .periodic([true; 2])
        .build()?;
    let (mut f, mut next) = (empty_cells(grid.len())?, empty_cells(grid.len())?);
    let halo = Halo::new(&grid)?;
    let [rows, columns] = grid.owned().map(|range| range.len());

    let vortex = Vortex::new(size, VISCOSITY);
    for index in grid.indices() {
        let (density, velocity) = vortex.at(index, 0.0);
        f[grid.offset(index)] = equilibrium(density, velocity);
    }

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
    for _ in 0..steps {
        border::fill_halo(&halo, &mut f);
        step(&f, &mut next, rows, columns);
        std::mem::swap(&mut f, &mut next);
        bar.inc(1);
    }
    let mut seconds = comm.wtime() - began;
    bar.finish_and_clear();

    // The mean density began as 1. A NaN, which `max` would skip, shows in the sum.
    let (mut error, mut gain) = (0.0_f64, 0.0);
    for index in grid.indices() {
        let (density, [x, y]) = moments(&f[grid.offset(index)]);
        let (_, exact) = vortex.at(index, steps.into());
        error = error.max((x - exact[0]).hypot(y - exact[1]) / vortex.speed);
        gain += (density - 1.0) / f64::from(size).powi(2);
    }
    allreduce!(comm, &mut error, op = Max);
    allreduce!(comm, &mut gain, op = Sum);
    allreduce!(comm, &mut seconds, op = Max);
    if comm.rank() == 0 {
        let (tolerance, rounding) = (vortex.tolerance(), 8.0 * f64::EPSILON * f64::from(steps));
        println!("square       {size}² cells in {down} × {across} blocks, {steps} steps");
        println!("error        {error:.3e} of the speed (the scheme allows {tolerance:.3e})");
        println!("mass gained  {gain:.3e} (rounding allows {rounding:.3e})");
        println!("time a step  {:.3} ms", 1e3 * seconds / f64::from(steps));
        if gain.is_nan() || gain.abs() > rounding {
            return Err("mass is not conserved.".into());
        }
        if error > tolerance {
            return Err("the flow is further from the analytic one than the scheme allows.".into());
        }
    }
    Ok(())
}

fn empty_cells(len: usize) -> Result<Managed<Vec<Cell>>, String> {
    let mut cells = Vec::new();
    cells
        .try_reserve_exact(len)
        .map_err(|_| format!("there is no memory for {len} cells on one rank."))?;
    cells.resize(len, [0.0; Q]);
    Ok(Managed::new(cells))
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| simulate(comm, &options));
}
