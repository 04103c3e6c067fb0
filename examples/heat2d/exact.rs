//! The analytic solution: a sum of sine waves, each of which decays at its own rate.

use std::f64::consts::PI;

use crate::step::RATE;

/// Half-waves down the plate, half-waves across it, and amplitude.
const MODES: [(f64, f64, f64); 3] = [(1.0, 1.0, 1.0), (2.0, 3.0, 0.6), (5.0, 4.0, 0.5)];

#[derive(Clone, Copy)]
pub struct Plate {
    pub rows: usize,
    pub columns: usize,
}

impl Plate {
    /// Each mode's radians from one cell to the next, down and across, and its amplitude.
    fn waves(self) -> [(f64, f64, f64); 3] {
        let (height, width) = ((self.rows + 1) as f64, (self.columns + 1) as f64);
        MODES.map(|(down, across, amplitude)| (PI * down / height, PI * across / width, amplitude))
    }

    pub fn temperature(self, i: usize, j: usize, step: u32) -> f64 {
        let wave = |(a, b, amplitude): (f64, f64, f64)| {
            let decay = (-RATE * (a * a + b * b) * f64::from(step)).exp();
            amplitude * decay * (a * i as f64).sin() * (b * j as f64).sin()
        };
        self.waves().map(wave).iter().sum()
    }

    /// How far the scheme may stray. A step scales a mode by a factor that differs from the true one
    /// by at most the first neglected terms of two Taylor series, and by some rounding.
    pub fn error_bound(self, steps: u32) -> f64 {
        let per_step = |(a, b, amplitude): (f64, f64, f64)| {
            let (space, time) = (
                RATE * (a.powi(4) + b.powi(4)) / 12.0,
                (RATE * (a * a + b * b)).powi(2) / 2.0,
            );
            amplitude * (space + time + 16.0 * f64::EPSILON)
        };
        f64::from(steps) * self.waves().map(per_step).iter().sum::<f64>()
    }
}
