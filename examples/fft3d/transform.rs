//! A three-dimensional FFT on pencils: transform along one axis, transpose, and go on to the next.

use std::sync::Arc;

use mdmp::grid::{Layout, Transpose};
use mdmp::prelude::*;
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection, FftPlanner};

pub struct Transform {
    /// Physical space, in pencils along x.
    pub space: Layout<3>,
    /// Frequency space, in pencils along z.
    pub spectrum: Layout<3>,
    x_to_y: Transpose<Complex64>,
    y_to_z: Transpose<Complex64>,
    z_to_y: Transpose<Complex64>,
    y_to_x: Transpose<Complex64>,
    y_pencils: Vec<Complex64>,
    positive: Lines,
    negative: Lines,
}

/// One-dimensional transforms along each axis.
struct Lines {
    ffts: [Arc<dyn Fft<f64>>; 3],
    scratch: Vec<Complex64>,
}

impl Lines {
    fn new(shape: [usize; 3], direction: FftDirection) -> Self {
        let mut planner = FftPlanner::new();
        let ffts = shape.map(|len| planner.plan_fft(len, direction));
        let scratch = ffts.iter().map(|fft| fft.get_inplace_scratch_len()).max();
        Self {
            scratch: vec![Complex64::ZERO; scratch.unwrap_or(0)],
            ffts,
        }
    }

    /// `pencils` must have `axis` whole and fastest, which makes them a series of lines.
    fn along(&mut self, axis: usize, pencils: &mut [Complex64]) {
        if !pencils.is_empty() {
            self.ffts[axis].process_with_scratch(pencils, &mut self.scratch);
        }
    }
}

impl Transform {
    pub fn new(comm: &Comm, shape: [usize; 3], autotune: bool) -> mdmp::Result<Self> {
        let x = Layout::builder(comm, shape)
            .pencils(0)
            .order([2, 1, 0])
            .build()?;
        // With one grid of ranks for all three, a transpose stays within its rows or its columns.
        let [_, rows, columns] = x.parts().expect("pencils are blocks");
        let y = Layout::builder(comm, shape)
            .parts([rows, 1, columns])
            .order([2, 0, 1])
            .build()?;
        let z = Layout::builder(comm, shape)
            .parts([rows, columns, 1])
            .order([1, 0, 2])
            .build()?;

        let (mut x_to_y, mut y_to_z) = (Transpose::new(&x, &y)?, Transpose::new(&y, &z)?);
        let zeros = |layout: &Layout<3>| vec![Complex64::ZERO; layout.len()];
        let mut y_pencils = zeros(&y);
        if autotune {
            x_to_y.autotune(&zeros(&x), &mut y_pencils);
            y_to_z.autotune(&y_pencils, &mut zeros(&z));
        }
        Ok(Self {
            z_to_y: y_to_z.inverse(),
            y_to_x: x_to_y.inverse(),
            x_to_y,
            y_to_z,
            y_pencils,
            // rustfft calls the positive exponent inverse.
            positive: Lines::new(shape, FftDirection::Inverse),
            negative: Lines::new(shape, FftDirection::Forward),
            space: x,
            spectrum: z,
        })
    }

    /// Unnormalised, with a positive exponent. It overwrites `field`.
    pub fn forward(&mut self, field: &mut [Complex64], spectrum: &mut [Complex64]) {
        self.positive.along(0, field);
        exchange!(self.x_to_y, &*field, &mut self.y_pencils);
        self.positive.along(1, &mut self.y_pencils);
        exchange!(self.y_to_z, &self.y_pencils, spectrum);
        self.positive.along(2, spectrum);
    }

    /// Unnormalised, with a negative exponent. It overwrites `spectrum`.
    pub fn backward(&mut self, spectrum: &mut [Complex64], field: &mut [Complex64]) {
        self.negative.along(2, spectrum);
        exchange!(self.z_to_y, &*spectrum, &mut self.y_pencils);
        self.negative.along(1, &mut self.y_pencils);
        exchange!(self.y_to_x, &self.y_pencils, field);
        self.negative.along(0, field);
    }
}
