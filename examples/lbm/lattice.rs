//! The D2Q9 lattice, with one relaxation time.

use mdmp::Managed;
use mdmp::prelude::*;

pub const Q: usize = 9;
/// The velocity of each population.
pub const CX: [isize; Q] = [0, 1, 0, -1, 0, 1, -1, -1, 1];
pub const CY: [isize; Q] = [0, 0, 1, 0, -1, 1, 1, -1, -1];
#[rustfmt::skip]
const WEIGHTS: [f64; Q] = [
    4.0 / 9.0,
    1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0,
    1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0,
];

pub const VISCOSITY: f64 = 0.1;
/// The share of its way to equilibrium that a population goes in a step.
const OMEGA: f64 = 1.0 / (3.0 * VISCOSITY + 0.5);

pub type Cell = [f64; Q];

/// A cell's density, and its velocity along x and y.
#[inline]
pub fn moments(cell: &Cell) -> (f64, [f64; 2]) {
    let (mut density, mut x, mut y) = (0.0, 0.0, 0.0);
    for q in 0..Q {
        density += cell[q];
        x += CX[q] as f64 * cell[q];
        y += CY[q] as f64 * cell[q];
    }
    (density, [x / density, y / density])
}

#[inline]
pub fn equilibrium(density: f64, [ux, uy]: [f64; 2]) -> Cell {
    let mut cell = [0.0; Q];
    for q in 0..Q {
        let along = CX[q] as f64 * ux + CY[q] as f64 * uy;
        let shape = 1.0 + 3.0 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy);
        cell[q] = WEIGHTS[q] * density * shape;
    }
    cell
}

#[inline(always)]
pub fn collide(mut cell: Cell) -> Cell {
    let (density, velocity) = moments(&cell);
    let settled = equilibrium(density, velocity);
    for q in 0..Q {
        cell[q] += OMEGA * (settled[q] - cell[q]);
    }
    cell
}

/// Each cell pulls its populations from its neighbours in `f`, and collides them into `next`.
/// Both hold `rows` × `columns` cells inside a halo of one.
#[mdmp::distributed]
pub fn step(f: &Managed<Vec<Cell>>, next: &mut [Cell], rows: usize, columns: usize) {
    let width = columns + 2;
    for y in any_order(1..rows + 1) {
        for x in any_order(1..columns + 1) {
            let mut cell = [0.0; Q];
            for q in 0..Q {
                let row = (y as isize - CY[q]) as usize * width;
                cell[q] = f[row + (x as isize - CX[q]) as usize][q];
            }
            next[y * width + x] = collide(cell);
        }
    }
}
