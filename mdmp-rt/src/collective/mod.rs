//! Collectives.
//!
//! A call is checked into a [`Spec`], which one of two engines plans into a schedule, which runs as a
//! task. Directives and persistent requests differ only in who owns the buffers and for how long the
//! plan is kept.

mod cache;
mod cuts;
#[allow(unsafe_code)]
mod directive;
mod hints;
#[allow(unsafe_code)]
#[cfg_attr(not(feature = "mpi"), path = "native/absent.rs")]
mod native;
#[allow(unsafe_code)]
pub mod persistent;
mod portable;
mod spec;

use std::cell::{Cell, RefCell};

use crate::comm::Comm;
use crate::config::CollectiveEngine;
use crate::engine::Schedule;
use cache::Cache;
pub use directive::{
    Alike, BarrierCall, MoveCall, ReduceCall, Reduces, allgather, allreduce, alltoall, barrier,
    bcast, exscan, gather, reduce, reduce_scatter, scan, scatter,
};
pub(crate) use directive::{PlannedAlltoall, allgather_one, allreduce_slice};
pub use hints::Hints;
use native::Native;
#[cfg(feature = "mpi")]
pub(crate) use native::Queue;
pub(crate) use portable::distances;
use portable::{Builder, Team};
use spec::Spec;

/// What is wrong with a call, worded to follow its name and place.
type Problem = String;

/// What a communicator keeps for its collectives.
#[derive(Default)]
pub(crate) struct Collectives {
    /// How many directives have started, which is the same on every rank and so serves as the tag.
    started: Cell<u32>,
    /// The same for the persistent requests that have been made.
    requests: Cell<u32>,
    cache: RefCell<Cache>,
    hints: RefCell<Hints>,
}

/// Plans a call with the engine that the hints ask for, if that engine has it.
#[cold]
fn plan(
    comm: &Comm,
    spec: &Spec,
    hints: &Hints,
    persistent: bool,
) -> Result<(Schedule, Option<Native>), Problem> {
    let config = comm.engine().config;
    // `Auto` is portable: behind its guard, no native call has measured faster.
    if hints.engine.unwrap_or(config.collectives) == CollectiveEngine::Native
        && let Some((guard, native)) = Native::plan(comm, spec, persistent)?
    {
        return Ok((guard, Some(native)));
    }
    Ok((portable_plan(comm, spec), None))
}

fn portable_plan(comm: &Comm, spec: &Spec) -> Schedule {
    let team = Team::of(comm);
    let mut builder = Builder::new(&team, spec.scalar);
    // Otherwise a disagreement is found by the first message that it affects, which can be as late
    // as the end of the run.
    if comm.engine().config.check && builder.size > 1 {
        builder.compare_with_neighbour(spec);
    }
    builder.collective(spec);
    builder.finish(&spec.shape)
}
