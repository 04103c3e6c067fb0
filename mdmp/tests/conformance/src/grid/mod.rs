//! Layouts, halos and transposes.

mod arrays;
mod halos;
mod layouts;
mod mistakes;
mod model;
mod transposes;

use crate::harness::Case;

/// Every order of three axes.
const ORDERS: [[usize; 3]; 6] = [
    [0, 1, 2],
    [0, 2, 1],
    [1, 0, 2],
    [1, 2, 0],
    [2, 0, 1],
    [2, 1, 0],
];

pub fn cases() -> Vec<Case> {
    [
        layouts::cases(),
        halos::cases(),
        arrays::cases(),
        transposes::cases(),
        mistakes::cases(),
    ]
    .concat()
}
