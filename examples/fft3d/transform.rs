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
    x_to_y: Pass,
    y_to_z: Pass,
    z_to_y: Pass,
    y_to_x: Pass,
    y_pencils: Vec<Complex64>,
    positive: [Lines; 3],
    negative: [Lines; 3],
}

/// One-dimensional transforms of one length and direction.
pub struct Lines {
    fft: Arc<dyn Fft<f64>>,
    scratch: Vec<Complex64>,
}

impl Lines {
    pub fn new(len: usize, direction: FftDirection) -> Self {
        let fft = FftPlanner::new().plan_fft(len, direction);
        let scratch = vec![Complex64::ZERO; fft.get_inplace_scratch_len()];
        Self { fft, scratch }
    }

    /// Transforms one line, or a series of them.
    pub fn transform(&mut self, lines: &mut [Complex64]) {
        if !lines.is_empty() {
            self.fft.process_with_scratch(lines, &mut self.scratch);
        }
    }
}

/// A transpose, with transforms before and after it.
struct Pass {
    plan: Transpose<Complex64>,
    overlaps: bool,
}

impl Pass {
    fn run(
        &self,
        from: &mut [Complex64],
        mut before: Option<&mut Lines>,
        to: &mut [Complex64],
        mut after: Option<&mut Lines>,
    ) {
        let mut before = |lines: &mut _| before.iter_mut().for_each(|it| it.transform(lines));
        let mut after = |lines: &mut _| after.iter_mut().for_each(|it| it.transform(lines));
        if self.overlaps {
            (self.plan).overlap(from, to, |line, _| before(line), |line, _| after(line));
        } else {
            before(from);
            exchange!(self.plan, &*from, to);
            after(to);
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
        let pass = |plan| Pass {
            plan,
            overlaps: !autotune,
        };
        Ok(Self {
            z_to_y: pass(y_to_z.inverse()),
            y_to_x: pass(x_to_y.inverse()),
            x_to_y: pass(x_to_y),
            y_to_z: pass(y_to_z),
            y_pencils,
            // rustfft calls the positive exponent inverse.
            positive: shape.map(|len| Lines::new(len, FftDirection::Inverse)),
            negative: shape.map(|len| Lines::new(len, FftDirection::Forward)),
            space: x,
            spectrum: z,
        })
    }

    /// Unnormalised, with a positive exponent. It overwrites `field`.
    pub fn forward(&mut self, field: &mut [Complex64], spectrum: &mut [Complex64]) {
        let ([x, y, z], middle) = (&mut self.positive, &mut self.y_pencils);
        self.x_to_y.run(field, Some(x), middle, None);
        self.y_to_z.run(middle, Some(y), spectrum, Some(z));
    }

    /// Unnormalised, with a negative exponent. It overwrites `spectrum`.
    pub fn backward(&mut self, spectrum: &mut [Complex64], field: &mut [Complex64]) {
        let ([x, y, z], middle) = (&mut self.negative, &mut self.y_pencils);
        self.z_to_y.run(spectrum, Some(z), middle, Some(y));
        self.y_to_x.run(middle, None, field, Some(x));
    }
}
