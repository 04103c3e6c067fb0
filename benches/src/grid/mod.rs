//! Transposes and halos of a cube of `f64`, on two ranks.

mod datatypes;
pub mod files;
pub mod halo;
pub mod transpose;
pub mod wave;

use mdmp::grid::Layout;

const N: usize = 256;

/// Gives each owned cell a value that no other has, and leaves the rest alone.
pub fn fill(layout: &Layout<3>, cells: &mut [f64]) {
    for [i, j, k] in layout.indices() {
        cells[layout.offset([i, j, k])] = ((i * 1000 + j) * 1000 + k) as f64;
    }
}

/// One part along each axis, and two along `axis`.
fn halved(axis: usize) -> [usize; 3] {
    std::array::from_fn(|each| if each == axis { 2 } else { 1 })
}
