//! One level of the hierarchy.

use mdmp::Managed;

/// A rank's block, inside a halo of one cell. The last axis is the fastest.
#[derive(Clone)]
pub struct Grid {
    /// Cells along each axis, with the halo.
    pub n: [usize; 3],
    /// 0 for the coarsest.
    pub level: usize,
    pub cells: Managed<Vec<f64>>,
}

impl Grid {
    pub fn zeros(level: usize, n: [usize; 3]) -> Self {
        let cells = vec![0.0; n.iter().product()].into();
        Self { n, level, cells }
    }
}
