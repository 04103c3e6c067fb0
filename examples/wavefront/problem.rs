//! The medium, and the directions of flight.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use super::sweep::{Direction, Strip};

/// Some columns of a square of `n` by `n` cells: a lamp near one corner, in patchy fog.
pub fn medium(n: usize, columns: Range<usize>) -> Strip {
    let centre = |cell: usize| (cell as f64 + 0.5) / n as f64;
    let field = |value: fn(f64, f64) -> f64| {
        let row = |i| columns.clone().map(move |j| value(centre(j), centre(i)));
        (0..n).flat_map(row).collect()
    };
    Strip {
        rows: n,
        columns: columns.len(),
        opacity: field(|x, y| 1.5 + (9.0 * x).sin() * (7.0 * y).cos()),
        source: field(|x, y| (-20.0 * ((x - 0.2).powi(2) + (y - 0.3).powi(2))).exp()),
    }
}

pub fn quadrant(count: u16, n: usize) -> Vec<Direction> {
    let direction = |number: u16| {
        let angle = FRAC_PI_2 * (f64::from(number) + 0.5) / f64::from(count);
        Direction {
            across: angle.cos() * n as f64,
            down: angle.sin() * n as f64,
            weight: FRAC_PI_2 / f64::from(count),
        }
    };
    (0..count).map(direction).collect()
}
