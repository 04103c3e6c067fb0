//! The engine of mdmp: it moves bytes between ranks, and knows no type of the program's. Depend on the
//! `mdmp` crate instead: only what that exports is stable.
//!
//! Each rank has one [`Engine`]. Transfers start through a [`Batch`], and each gives a [`RawRequest`] to
//! wait for, as MPI's nonblocking calls do. What a message holds is described by a [`Datatype`] value.
//!
//! The modules below are layers: each uses only those listed before it. `docs/architecture.md` has the
//! map and the glossary, and `docs/safety.md` the argument for the files that allow `unsafe`.

#![deny(unsafe_code)]

mod sync;
#[allow(unsafe_code)]
mod system;

mod config;
mod datatype;
mod label;

mod group;
pub mod memory;

mod failure;
mod observe;
mod transport;

mod port;

mod p2p;

mod rma;
mod task;
mod termination;

mod engine;

pub mod collective;
pub mod launch;
pub mod pipeline;
#[cfg(feature = "relay")]
pub mod relay;

pub use config::{CollectiveEngine, Config};
pub use datatype::{Datatype, fingerprint};
pub use engine::{
    Batch, Deferred, Engine, Owed, end_job_on_panic, flush, in_flight, is_profiled, may_defer,
    note_overlap, progress, quiet_polls,
};
pub use group::Group;
#[cfg(feature = "foreign")]
pub use label::ForeignCall;
pub use label::{Address, Label, OpName, Rank, Site};
pub use p2p::{
    Context, Envelope, LONGEST_JOINED, Landing, Length, Likeness, RawRequest, RawStatus, Traffic,
    Transfer,
};
pub use rma::{HeapId, Location, NOT_ALLOCATED, RemoteAccess};
pub use sync::lock;
pub use task::Operands;
#[cfg(feature = "mpi")]
pub use transport::mpi;
