//! Solves Poisson's equation in a cube by sparse conjugate gradients. `Ghosts` fetches the entries
//! of the vector that a rank's rows need from others.
//!
//! ```sh
//! MDMP_RANKS=3 cargo run --release --example cg
//! ```

mod halo;
mod kernels;
mod matrix;
mod solver;

use std::error::Error;
use std::ops::Range;

use clap::{Parser, value_parser};
use mdmp::Ghosts;
use mdmp::prelude::*;

use matrix::Matrix;

const TOLERANCE: f64 = 1e-12;

/// Solves a 3-D Poisson problem, and checks the result against the same solve on one rank.
#[derive(Parser)]
#[command(name = "cg")]
struct Options {
    /// Points along each side of the cube
    #[arg(long, default_value_t = 48, value_parser = value_parser!(u16).range(1..=512))]
    size: u16,
}

/// The solution's entries for the rows `owned`, and the iterations that it took.
fn solve_rows(
    comm: &Comm,
    n: usize,
    owned: Range<usize>,
) -> Result<(Vec<f64>, usize), Box<dyn Error>> {
    let matrix = Matrix::poisson(n, owned.clone());
    let ghosts = Ghosts::new(comm, owned.clone(), &matrix.ghosts)?;
    let b: Vec<f64> = owned.map(|row| 1.0 + (row as f64).sin()).collect();
    let most = 100 * n;
    match solver::solve(comm, &matrix, &ghosts, &b, TOLERANCE, most) {
        (_, iterations) if iterations == most => {
            Err(format!("no convergence in {most} iterations.").into())
        }
        solved => Ok(solved),
    }
}

fn run(comm: &Comm, n: usize) -> Result<(), Box<dyn Error>> {
    let (rank, ranks, total) = (comm.rank(), comm.size(), n.pow(3));
    let began = comm.wtime();
    let (part, iterations) = solve_rows(comm, n, total * rank / ranks..total * (rank + 1) / ranks)?;
    let seconds = comm.wtime() - began;

    let mut x: Vec<f64> = Vec::new();
    gather!(comm, &part, &mut x, root = 0, resize);
    let alone = comm.split(rank, 0);
    if rank == 0 {
        let (serial, _) = solve_rows(&alone, n, 0..total)?;
        kernels::update(&mut x, 1.0, &serial, -1.0);
        let difference = (kernels::dot(&x, &x) / kernels::dot(&serial, &serial)).sqrt();
        println!("unknowns     {total}, ranks: {ranks}");
        println!("iterations   {iterations} in {seconds:.3} s");
        println!("difference   {difference:.1e} from the serial solve");
        if difference.is_nan() || difference > 1e-8 {
            return Err("the result differs from the serial solve.".into());
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| run(comm, options.size.into()));
}
