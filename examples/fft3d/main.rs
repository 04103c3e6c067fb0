//! The NAS FT benchmark: diffusion in a periodic box, solved with three-dimensional FFTs.
//!
//! ```sh
//! MDMP_RANKS=4 cargo run --release --example fft3d -- --class W
//! ```

mod problem;
mod transform;

use std::error::Error;
use std::f64::consts::PI;

use clap::Parser;
use mdmp::grid::Layout;
use mdmp::prelude::*;
use rustfft::num_complex::Complex64;

use problem::{ALPHA, Class, Random, STEPS, TOLERANCE};
use transform::Transform;

/// Runs NAS FT on pencils, and checks the result against the published checksums.
#[derive(Parser)]
#[command(name = "fft3d")]
struct Options {
    /// The size of the problem
    #[arg(long, value_enum, ignore_case = true, default_value_t = Class::S)]
    class: Class,
    /// Transpose between the transforms rather than during them, by the method that times fastest
    #[arg(long)]
    autotune: bool,
}

fn initial_field(space: &Layout<3>) -> Vec<Complex64> {
    let [nx, ny, _] = space.shape().map(|len| len as isize);
    let [_, js, ks] = space.owned();
    let mut field = Vec::with_capacity(space.len());
    for k in ks {
        for j in js.clone() {
            let mut random = Random::after(((k * ny + j) * nx) as u64);
            field.extend((0..nx).map(|_| random.cell()));
        }
    }
    field
}

/// What one step multiplies each of this rank's frequencies by.
fn decay(spectrum: &Layout<3>) -> Vec<f64> {
    let shape = spectrum.shape().map(|len| len as isize);
    let factor = |index: [isize; 3]| {
        let signed = std::iter::zip(index, shape).map(|(k, len)| (k + len / 2) % len - len / 2);
        let square: isize = signed.map(|k| k * k).sum();
        (-4.0 * ALPHA * PI * PI * square as f64).exp()
    };
    spectrum.indices().map(factor).collect()
}

fn checksum(comm: &Comm, space: &Layout<3>, field: &[Complex64]) -> Complex64 {
    let [nx, ny, nz] = space.shape().map(|len| len as isize);
    let cells = (1..=1024).map(|j| [j % nx, 3 * j % ny, 5 * j % nz]);
    let ours = cells.filter(|&cell| space.owner(cell) == Some(comm.rank()));
    let mut sum: Complex64 = ours.map(|cell| field[space.offset(cell)]).sum();
    allreduce!(comm, &mut sum, op = Sum);
    sum / (nx * ny * nz) as f64
}

fn solve(comm: &Comm, options: &Options) -> Result<(), Box<dyn Error>> {
    let (class, prints) = (options.class, comm.rank() == 0);
    let mut transform = Transform::new(comm, class.shape(), options.autotune)?;
    let (mut field, decay) = (initial_field(&transform.space), decay(&transform.spectrum));
    let mut spectrum = vec![Complex64::ZERO; transform.spectrum.len()];
    let mut copy = spectrum.clone();
    if prints {
        let [nx, ny, nz] = class.shape();
        println!(
            "class {class:?}      {nx} × {ny} × {nz} cells, ranks: {}",
            comm.size()
        );
    }

    transform.forward(&mut field, &mut spectrum);
    let began = comm.wtime();
    for step in 1..=STEPS {
        for ((value, copy), decay) in spectrum.iter_mut().zip(&mut copy).zip(&decay) {
            *value *= decay;
            *copy = *value;
        }
        transform.backward(&mut copy, &mut field);
        let sum = checksum(comm, &transform.space, &field);
        if prints {
            println!("checksum {step}   {sum:.10}");
            if let Some(published) = class.checksum(step) {
                let error = ((sum - published) / published).norm();
                if error.is_nan() || error > TOLERANCE {
                    return Err(format!("step {step} should have the checksum {published}.").into());
                }
            }
        }
    }
    if prints {
        println!(
            "verified     steps 1 and {STEPS} are within {TOLERANCE:e} of the published checksums"
        );
        println!(
            "time a step  {:.3} ms",
            1e3 * (comm.wtime() - began) / f64::from(STEPS)
        );
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| solve(comm, &options));
}
