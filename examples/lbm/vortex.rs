//! The Taylor-Green vortex, which solves the Navier-Stokes equations in closed form.

use std::f64::consts::TAU;

/// One period of it in a square, carried by a uniform stream. At rest its symmetry would hide
/// populations that move the wrong way.
pub struct Vortex {
    wavenumber: f64,
    viscosity: f64,
    /// Its greatest speed at the start, without the stream's.
    pub speed: f64,
}

impl Vortex {
    pub fn new(size: u32, viscosity: f64) -> Self {
        Self {
            wavenumber: TAU / f64::from(size),
            viscosity,
            // The error from compression then shrinks as fast as that from the spacing.
            speed: 0.5 / f64::from(size),
        }
    }

    /// The density, and the velocity along x and y.
    pub fn at(&self, [y, x]: [isize; 2], step: f64) -> (f64, [f64; 2]) {
        let (k, stream) = (self.wavenumber, [0.5 * self.speed, 0.25 * self.speed]);
        let x = k * (x as f64 - stream[0] * step);
        let y = k * (y as f64 - stream[1] * step);
        let speed = self.speed * (-2.0 * self.viscosity * k * k * step).exp();
        let pressure = -0.25 * speed * speed * ((2.0 * x).cos() + (2.0 * y).cos());
        let velocity = [
            stream[0] - speed * x.cos() * y.sin(),
            stream[1] + speed * x.sin() * y.cos(),
        ];
        (1.0 + 3.0 * pressure, velocity)
    }

    /// The error in a velocity, over `speed`, that a scheme of second order may make.
    pub fn tolerance(&self) -> f64 {
        0.5 * self.wavenumber.powi(2)
    }
}
