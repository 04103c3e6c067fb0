//! The wave of `wave3d` on GPUs. The interior's kernel runs while the halos travel.
//!
//! ```sh
//! MDMP_RANKS=2 cargo run --release --features gpu --example wave3d_gpu -- --device cuda
//! ```
//!
//! It compiles its own kernel when it starts, so CUDA needs the toolkit's NVRTC.

mod kernel;
#[path = "../wave3d/stencil.rs"]
mod stencil;

use std::error::Error;
use std::f64::consts::TAU;

use clap::{Parser, value_parser};
use mdmp::device::{Api, Device};
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use kernel::Kernel;

/// Solves the wave equation in a periodic box on GPUs, and checks the result against the host's.
#[derive(Parser)]
#[command(name = "wave3d_gpu")]
struct Options {
    /// cuda, hip or opencl
    #[arg(long)]
    device: Api,
    /// Cells along each side
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u32).range(1..=1 << 12))]
    size: u32,
    /// Time steps
    #[arg(long, default_value_t = 400, value_parser = value_parser!(u32).range(1..))]
    steps: u32,
}

fn solve(
    comm: &Comm,
    &Options {
        device,
        size,
        steps,
    }: &Options,
) -> Result<(), Box<dyn Error>> {
    let gpu = Device::for_rank(comm, device)?;
    let grid = Layout::builder(comm, [size as usize; 3])
        .halo([1; 3])
        .periodic([true; 3])
        .build()?;
    let on_host = Halo::<f64>::builder(&grid).faces_only().build()?;
    let (halo, kernel) = (on_host.on(&gpu)?, Kernel::build(&gpu)?);

    // Waves of a different length along each axis, so that no mix-up of axes goes unseen.
    let mut host_u = vec![0.0; grid.len()];
    let (mut u, mut v) = (gpu.zeros(grid.len())?, gpu.zeros(grid.len())?);
    for cell @ [i, j, k] in grid.indices() {
        host_u[grid.offset(cell)] = (TAU * (i + 2 * j + 3 * k) as f64 / f64::from(size)).cos();
    }
    let mut host_v = host_u.clone();
    u.copy_from_slice(&host_u);
    v.copy_from(&u);

    barrier!(comm);
    let began = comm.wtime();
    for _ in 0..steps {
        halo.overlap(&mut u, |u, block| kernel.sweep(&grid, u, &mut v, block));
        std::mem::swap(&mut u, &mut v);
    }
    gpu.synchronize()?;
    let mut seconds = comm.wtime() - began;

    for _ in 0..steps {
        on_host.overlap(&mut host_u, |u, block| {
            stencil::sweep(&grid, u, &mut host_v, block)
        });
        std::mem::swap(&mut host_u, &mut host_v);
    }
    // A GPU fuses multiplications with additions, and leapfrog carries each rounding on as a velocity.
    let (result, bound) = (
        u.to_vec(),
        64.0 * f64::EPSILON * (f64::from(steps) + 2.0).powi(2),
    );
    let mut is_right = grid
        .indices()
        .map(|cell| grid.offset(cell))
        .all(|at| (result[at] - host_u[at]).abs() <= bound);
    allreduce!(comm, &mut is_right, op = And);
    allreduce!(comm, &mut seconds, op = Max);
    if !is_right {
        return Err("the device's result is further from the host's than rounding allows.".into());
    }
    if comm.rank() == 0 {
        println!("device       {}", gpu.name());
        println!(
            "result       {size}³ cells after {steps} steps, within {bound:.1e} of the host's"
        );
        println!("time a step  {:.3} ms", 1e3 * seconds / f64::from(steps));
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| solve(comm, &options));
}
