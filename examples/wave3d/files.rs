//! Checkpoints and pictures. Each function takes the field now, and one step earlier.

use std::iter::zip;
use std::path::{Path, PathBuf};

use mdmp::grid::Layout;

fn checkpoint(folder: &Path, step: u32) -> PathBuf {
    folder.join(format!("checkpoint_{step:06}.npy"))
}

/// Both fields go into one file, so that a job which is killed cannot leave half a checkpoint.
pub fn save(grid: &Layout<3>, folder: &Path, step: u32, [u, v]: [&[f64]; 2]) -> mdmp::Result<()> {
    let pairs: Vec<_> = zip(u, v).map(|(&u, &v)| [u, v]).collect();
    grid.write_npy(checkpoint(folder, step), &pairs)
}

pub fn load(
    grid: &Layout<3>,
    folder: &Path,
    step: u32,
    [u, v]: [&mut [f64]; 2],
) -> mdmp::Result<()> {
    let mut pairs = vec![[0.0; 2]; grid.len()];
    grid.read_npy(checkpoint(folder, step), &mut pairs)?;
    for ((u, v), pair) in zip(zip(u, v), pairs) {
        [*u, *v] = pair;
    }
    Ok(())
}

/// ParaView opens these files as one series.
pub fn show(grid: &Layout<3>, folder: &Path, step: u32, [u, v]: [&[f64]; 2]) -> mdmp::Result<()> {
    let velocity: Vec<_> = zip(u, v).map(|(u, v)| u - v).collect();
    grid.vtk()
        .time(step.into())
        .field("displacement", u)
        .field("velocity", &velocity)
        .write(folder.join(format!("wave_{step:06}.vti")))
}
