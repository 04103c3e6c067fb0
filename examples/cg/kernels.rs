//! The arithmetic of a rank's rows.

use mdmp::Managed;
use mdmp::prelude::*;

use super::matrix::Matrix;

#[inline(never)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `y = alpha * x + beta * y`
#[inline(never)]
pub fn update(y: &mut [f64], alpha: f64, x: &[f64], beta: f64) {
    y.iter_mut()
        .zip(x)
        .for_each(|(y, x)| *y = alpha * x + beta * *y);
}

/// `y = a * x`. The rows that read no ghost run while the ghosts travel.
#[mdmp::distributed]
pub fn multiply(a: &Matrix, x: &Managed<Vec<f64>>, y: &mut [f64]) {
    for row in any_order(0..a.starts.len() - 1) {
        let mut sum = 0.0;
        for k in a.starts[row]..a.starts[row + 1] {
            sum += a.values[k] * x[a.columns[k] as usize];
        }
        y[row] = sum;
    }
}
