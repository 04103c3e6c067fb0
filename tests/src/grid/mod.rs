//! Layouts, halos and transposes.

mod arrays;
mod halos;
mod layouts;
mod mistakes;
mod model;
mod transposes;

use crate::harness::Case;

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
