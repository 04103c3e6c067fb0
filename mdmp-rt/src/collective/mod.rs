//! Collectives, as fixed-order schedules over the engine.

mod algorithms;
mod allreduce;
mod barrier;
mod bcast;
mod call;

use std::cell::Cell;

pub(crate) use allreduce::allreduce_slice;
pub use allreduce::{AllreduceCall, Reduces, allreduce};
pub use barrier::{BarrierCall, barrier};
pub use bcast::{BcastCall, bcast};
pub(crate) use call::allgather_one;

/// What a communicator keeps for its collectives.
#[derive(Default)]
pub(crate) struct Collectives {
    /// How many have started, which is the same on every rank and so serves as the tag.
    started: Cell<u32>,
}
