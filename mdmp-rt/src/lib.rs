//! The runtime of mdmp. Depend on the `mdmp` crate instead: only what it exports is stable.
//!
//! The groups of modules below are layers, each using only those before it.
//!
//! Only the modules that allow it hold `unsafe`, and `docs/safety.md` says why they are sound.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod bytes;
mod config;
#[allow(unsafe_code)]
mod element;
mod error;
mod failure;
#[allow(unsafe_code)]
pub mod op;

#[allow(unsafe_code)]
mod buffer;
#[allow(unsafe_code)]
mod strided;
#[allow(unsafe_code)]
mod transport;

#[allow(unsafe_code)]
mod engine;
mod observe;

mod collective;
mod comm;
mod transfer;

pub mod heap;
mod launch;
mod plan;
#[allow(unsafe_code)]
mod region;

pub mod grid;
#[allow(unsafe_code)]
mod window;

#[allow(unsafe_code)]
mod managed;

pub use buffer::{Buffer, BufferMut, MadeOf, Resizable};
pub use collective::{Alike, Hints, persistent};
pub use comm::{Any, Cartesian, Comm, Graph, Origin, Peer, Status, TagFilter, Wildcard};
pub use config::CollectiveEngine;
pub use element::Element;
pub use engine::progress;
pub use error::{Error, Result};
pub use launch::{run, run_threads, try_run};
pub use managed::Managed;
#[cfg(feature = "mpi")]
pub use mpi;
pub use plan::{Fields, Ghosts, Pattern, Pending, PendingFields, PendingReverse, Plan};
pub use region::{Region, disjoint};
pub use window::any_order;

/// The runtime's part of `mdmp::prelude`.
pub mod prelude {
    pub use crate::op::constants::*;
    pub use crate::{Any, Comm, any_order};
}

/// What generated code calls. Not part of the public interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::buffer::{
        Buffer, BufferMut, Input, Output, Resizable, input, output, relate, resizable,
    };
    pub use crate::collective::{
        BarrierCall, MoveCall, ReduceCall, Reduces, allgather, allreduce, alltoall, barrier, bcast,
        exscan, gather, reduce, reduce_scatter, scan, scatter,
    };
    pub use crate::comm::{Comm, Origin, Peer, TagFilter, handle};
    pub use crate::element::{Element, fingerprint};
    pub use crate::engine::{flush, in_flight, progress};
    pub use crate::heap::{GetCall, PutCall, get, put};
    pub use crate::launch::checks_enabled;
    pub use crate::managed::{At, Shared, Unmanaged};
    pub use crate::plan::{ExchangeCall, StagedExchange};
    pub use crate::transfer::{Hoist, RecvCall, Request, SendCall, Staged, recv, send};
    pub use crate::window::*;
}
