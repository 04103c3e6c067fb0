//! The part of mdmp that talks to GPUs. Like the engine, it knows no type of the program's. Depend on the `mdmp`
//! crate instead: only what that exports is stable.
//!
//! An exchange packs its fields into one buffer on the device with a [`Mover`], passes each peer's part through a
//! pipe, and unpacks with another mover. The modules below are layers: each uses only those listed before it.

#![deny(unsafe_code)]

mod table;

#[allow(unsafe_code)]
mod driver;

#[allow(unsafe_code)]
mod context;

#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
mod gpu_aware;
mod mover;
mod pool;

mod pipe;

mod connect;

pub use connect::{Pipes, Transport, Wiring};
pub use context::{Array, Span, Stream};
pub use driver::{Api, Outcome};
pub use mover::Mover;
pub use pool::{Lease, Pool};
pub use table::{Direction, Part};
