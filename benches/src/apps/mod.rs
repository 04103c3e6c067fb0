//! Each example at its default size, beside the same program in blocking and in hand-tuned rsmpi.
//!
//! The mdmp form is the example's own file.

pub mod cg;
pub mod fft3d;
pub mod graph;
pub mod hashtable;
pub mod heat2d;
pub mod lbm;
pub mod md;
pub mod mg;
pub mod migrate;
pub mod nbody;
pub mod wave3d;
pub mod wavefront;

/// A digest for results that depend on the order of a reduction: it sees about seven digits.
fn rough_digest(values: &[f64]) -> u64 {
    let weighted = (values.iter().zip((1..12).cycle())).map(|(value, by)| value * f64::from(by));
    (weighted.sum::<f64>() as f32).to_bits().into()
}
