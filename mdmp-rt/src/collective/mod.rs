//! Collectives.
//!
//! A call is checked into a [`Spec`], which is planned into a schedule, which the engine
//! runs as a task. Directives and persistent requests differ only in who owns the buffers and for
//! how long the schedule is kept.

mod cache;
mod cuts;
mod directive;
mod portable;
mod spec;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use crate::comm::Comm;
use crate::engine::Schedule;
use cache::Cache;
pub use directive::{
    BarrierCall, MoveCall, ReduceCall, Reduces, allgather, allreduce, alltoall, barrier, bcast,
    exscan, gather, reduce, reduce_scatter, scan, scatter,
};
pub(crate) use directive::{allgather_one, allreduce_slice};
use portable::{Builder, Team};
use spec::Spec;

/// What is wrong with a call, worded to follow its name and place.
type Problem = String;

/// What a communicator keeps for its collectives.
#[derive(Default)]
pub(crate) struct Collectives {
    /// How many have started, which is the same on every rank and so serves as the tag.
    started: Cell<u32>,
    cache: RefCell<Cache>,
}

impl Collectives {
    /// The schedule of a directive.
    #[inline]
    fn schedule(&self, comm: &Comm, spec: Spec) -> Arc<Schedule> {
        let plan = |spec: &Spec| plan_portable(&Team::of(comm), spec, comm.engine().config.check);
        self.cache.borrow_mut().get(spec, plan)
    }
}

/// With `check`, each rank also compares its call with its neighbour's. Otherwise a disagreement is
/// found by the first message that it affects, which can be as late as the end of the run.
#[cold]
fn plan_portable(team: &Team, spec: &Spec, check: bool) -> Schedule {
    let mut builder = Builder::new(team, spec.scalar);
    if check && builder.size > 1 {
        let len = spec.shape.shared_len(builder.size);
        builder.counting(len, |builder, count| builder.compare(1, count));
    }
    builder.collective(spec);
    builder.finish(&spec.shape)
}
