//! Structured grids: how they are divided among ranks, their halos, and transposes between two
//! divisions.
//!
//! ```
//! use mdmp::grid::{Halo, Layout, Transpose};
//! use mdmp::prelude::*;
//!
//! fn main() {
//!     mdmp::try_run(|comm| -> mdmp::Result<()> {
//!         let x = Layout::builder(comm, [8, 8, 8]).pencils(0).halo([1; 3]).periodic([true; 3]).build()?;
//!         let z = Layout::builder(comm, [8, 8, 8]).pencils(2).order([1, 0, 2]).build()?;
//!         let (halo, to_z) = (Halo::<f64>::new(&x)?, Transpose::<f64>::new(&x, &z)?);
//!
//!         let (mut u, mut w) = (vec![1.0; x.len()], vec![0.0; z.len()]);
//!         exchange!(halo, &mut u);
//!         exchange!(to_z, &u, &mut w);
//!         assert!(w.iter().all(|&cell| cell == 1.0));
//!         Ok(())
//!     });
//! }
//! ```

mod brick;
mod builder;
mod faces;
mod halo;
mod layout;
mod lines;
mod moves;
mod partition;
#[cfg(feature = "io")]
pub(crate) mod pieces;
mod slices;
mod spec;
mod storage;
mod sweep;
mod tables;
mod transpose;
#[cfg(feature = "ndarray")]
mod views;

pub use builder::LayoutBuilder;
pub use halo::{Halo, HaloBuilder};
pub use layout::Layout;
pub use storage::Indexer;
pub use transpose::{Method, Transpose};
