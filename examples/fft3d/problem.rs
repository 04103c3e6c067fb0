//! The NAS FT problem: its sizes, its initial field and its published results.

use clap::ValueEnum;
use rustfft::num_complex::Complex64;

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum Class {
    /// 64 × 64 × 64
    S,
    /// 128 × 128 × 32
    W,
}

pub const STEPS: u32 = 6;
pub const TOLERANCE: f64 = 1e-12;
/// The diffusivity.
pub const ALPHA: f64 = 1e-6;

impl Class {
    pub fn shape(self) -> [usize; 3] {
        match self {
            Self::S => [64, 64, 64],
            Self::W => [128, 128, 32],
        }
    }

    /// The published checksums of the first and the last step.
    pub fn checksum(self, step: u32) -> Option<Complex64> {
        let (re, im) = match (self, step) {
            (Self::S, 1) => (554.608_700_496_4, 484.536_333_197_8),
            (Self::S, STEPS) => (554.268_341_190_2, 493.259_724_494_1),
            (Self::W, 1) => (567.361_217_894_4, 529.324_684_917_5),
            (Self::W, STEPS) => (550.415_973_453_8, 523.921_224_708_6),
            _ => return None,
        };
        Some(Complex64::new(re, im))
    }
}

/// The benchmark's generator, x ← 5¹³ x mod 2⁴⁶. Each cell takes two numbers.
pub struct Random(u64);

impl Random {
    const FACTOR: u64 = 5_u64.pow(13);
    const MODULUS: u64 = 1 << 46;

    /// The generator as it is after this many cells, without drawing them all.
    pub fn after(cells: u64) -> Self {
        let (mut state, mut factor, mut draws) = (314_159_265_u64, Self::FACTOR, 2 * cells);
        while draws > 0 {
            if draws % 2 == 1 {
                state = state.wrapping_mul(factor);
            }
            (factor, draws) = (factor.wrapping_mul(factor), draws / 2);
        }
        Self(state)
    }

    pub fn cell(&mut self) -> Complex64 {
        let mut draw = || {
            self.0 = self.0.wrapping_mul(Self::FACTOR) % Self::MODULUS;
            self.0 as f64 / Self::MODULUS as f64
        };
        Complex64::new(draw(), draw())
    }
}
