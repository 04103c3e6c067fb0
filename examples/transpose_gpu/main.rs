//! Turns a field on the GPU from x pencils to z pencils and back, as a spectral solver does.
//!
//! ```sh
//! MDMP_RANKS=2 cargo run --release --features gpu --example transpose_gpu -- --device cuda --autotune
//! ```

use std::error::Error;

use clap::{Parser, value_parser};
use mdmp::device::{Api, Device};
use mdmp::grid::{Layout, Transpose};
use mdmp::prelude::*;

/// Transposes a cube on the GPU, and checks the result against the same transpose on the host.
#[derive(Parser)]
#[command(name = "transpose_gpu")]
struct Options {
    /// cuda, hip or opencl
    #[arg(long)]
    device: Api,
    /// Cells along each side
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..=1 << 12))]
    size: u32,
    /// Times there and back
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Time each transport first, and keep the fastest
    #[arg(long)]
    autotune: bool,
}

fn run(comm: &Comm, options: &Options) -> Result<(), Box<dyn Error>> {
    let (gpu, size) = (
        Device::for_rank(comm, options.device)?,
        options.size as usize,
    );
    // In each, the whole axis is the fastest in memory.
    let x = Layout::builder(comm, [size; 3])
        .pencils(0)
        .order([2, 1, 0])
        .build()?;
    let z = Layout::builder(comm, [size; 3]).pencils(2).build()?;
    let (mut u, mut w) = (gpu.zeros::<f64>(x.len())?, gpu.zeros::<f64>(z.len())?);
    let mut cells = vec![0.0; x.len()];
    for cell in x.indices() {
        cells[x.offset(cell)] = cell
            .iter()
            .fold(0.0, |name, &at| name * size as f64 + at as f64);
    }
    u.copy_from_slice(&cells);

    let on_host = Transpose::<f64>::new(&x, &z)?;
    let mut there = on_host.on(&gpu)?;
    if options.autotune {
        there.autotune(&u, &mut w);
    }
    let back = there.inverse();
    let mut round = || {
        exchange!(there, &u, &mut w);
        exchange!(back, &w, &mut u);
        gpu.synchronize()
    };
    // The first allocates the plans' buffers.
    round()?;
    barrier!(comm);
    let began = comm.wtime();
    (0..options.rounds).try_for_each(|_| round())?;
    let mut seconds = comm.wtime() - began;

    let mut expected = vec![0.0; z.len()];
    exchange!(on_host, &cells, &mut expected);
    let mut is_right = w.to_vec() == expected && u.to_vec() == cells;
    allreduce!(comm, &mut is_right, op = And);
    allreduce!(comm, &mut seconds, op = Max);
    if !is_right {
        return Err("the device's result differs from the host's.".into());
    }
    if let (0, Some(transport)) = (comm.rank(), there.transport()) {
        println!("device       {}, {transport:?}", gpu.name());
        println!("result       {size}³ cells, the same as the host's");
        println!(
            "a transpose  {:.3} ms",
            500.0 * seconds / f64::from(options.rounds)
        );
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| run(comm, &options));
}
