//! Molecular dynamics of a melting Lennard-Jones crystal, laid out as LAMMPS and miniMD are. `swaps`
//! communicates and `force` computes: the ghosts' positions travel from one to the other in a `Managed`.
//!
//! ```sh
//! MDMP_RANKS=2 cargo run --release --example md
//! ```

mod atoms;
mod domain;
mod force;
mod integrate;
mod neighbors;
mod swaps;

use std::error::Error;

use clap::{Parser, value_parser};
use mdmp::prelude::*;

use atoms::{Atoms, cell_side};
use domain::Domain;

/// An atom's potential energy in this crystal, as the log of LAMMPS's Lennard-Jones benchmark gives it.
const LATTICE_ENERGY: f64 = -6.773_368_1;
/// Rounding errors grow exponentially, so two runs agree for only so long.
const STEPS_COMPARED: usize = 200;

/// Melts a crystal, and checks its energies against a published one and against a run on one rank.
#[derive(Parser)]
#[command(name = "md")]
struct Options {
    /// Cells of four atoms along each side
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u16).range(4..=200))]
    cells: u16,
    /// Time steps
    #[arg(long, default_value_t = 100)]
    steps: u16,
}

/// The mean potential and kinetic energy of an atom at each step.
type Energies = Vec<[f64; 2]>;

/// Also returns the seconds that it took.
fn melt(comm: &Comm, cells: usize, steps: usize) -> Result<(Energies, f64), Box<dyn Error>> {
    let domain = Domain::new(comm, cells as f64 * cell_side())?;
    let mut atoms = Atoms::crystal(&domain, cells);
    barrier!(comm);
    let began = comm.wtime();
    let mut energies = integrate::integrate(comm, &domain, &mut atoms, steps)?;
    let (seconds, mut count) = (comm.wtime() - began, atoms.owned);
    allreduce!(comm, &mut energies, op = Sum);
    allreduce!(comm, &mut count, op = Sum);
    if count != 4 * cells.pow(3) {
        return Err("atoms were lost or doubled.".into());
    }
    let means = energies.iter().map(|it| it.map(|sum| sum / count as f64));
    Ok((means.collect(), seconds))
}

fn run(comm: &Comm, cells: usize, steps: usize) -> Result<(), Box<dyn Error>> {
    let (energies, seconds) = melt(comm, cells, steps)?;
    let alone = comm.split(comm.rank(), 0);
    if comm.rank() == 0 {
        let (serial, _) = melt(&alone, cells, steps.min(STEPS_COMPARED))?;
        let pairs = energies.as_flattened().iter().zip(serial.as_flattened());
        let difference: f64 = pairs.map(|(a, b)| (a - b).abs()).sum();
        let ([first, moving], [potential, kinetic]) = (energies[0], energies[steps]);
        println!("atoms        {}, ranks: {}", 4 * cells.pow(3), comm.size());
        println!("steps        {steps} in {seconds:.3} s");
        println!("potential    {first:.7} (published: {LATTICE_ENERGY}), then {potential:.7}");
        println!(
            "total        {:.4}, then {:.4}",
            first + moving,
            potential + kinetic
        );
        println!("difference   {difference:.1e} from the serial run");
        if first.is_nan() || (first - LATTICE_ENERGY).abs() > 1e-7 {
            return Err("the crystal's energy is not the published one.".into());
        }
        if difference.is_nan() || difference > 1e-7 {
            return Err("the energies differ from the serial run's.".into());
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| run(comm, options.cells.into(), options.steps.into()));
}
