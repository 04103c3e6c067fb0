//! Compares random programs with and without `#[mdmp::distributed]`. See `docs/differential.md`.

mod batch;
mod fault;
mod generate;
mod program;
mod shrink;
pub mod support;
mod toolchain;

pub use batch::{batches, check};
pub use fault::{Fault, Kind};
pub use generate::generate;
pub use program::{Program, Variant};
pub use shrink::shrink;
pub use toolchain::{Profile, Toolchain};

/// Why the test itself could not run, as opposed to a [`Fault`] that it found.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
