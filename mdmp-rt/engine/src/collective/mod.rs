//! Collectives.
//!
//! The caller checks a call into a [`Spec`], which says what it is in lengths alone. One of two planners turns that
//! into a schedule for the executor: the *portable* one into sends and receives of the engine's own, and the *native*
//! one into a call to MPI. Directives and persistent requests differ only in how long the plan is kept.

mod cache;
mod cuts;
#[cfg(feature = "mpi")]
#[allow(unsafe_code)]
mod native;
mod portable;
mod resize;
mod spec;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{CollectiveEngine, Config};
use crate::datatype::{RESERVED, fingerprint};
use crate::engine::{Batch, Engine};
use crate::group::Group;
use crate::label::Label;
use crate::p2p::{Context, Envelope, RawRequest, Traffic};
use crate::task::{Continuation, Operands, Schedule};
use cache::Cache;
pub use cuts::Cuts;
#[cfg(feature = "mpi")]
pub use native::Queue;
use portable::Builder;
pub use portable::distances;
pub use resize::{ResizeOutput, Resizing};
pub use spec::{Edge, Edges, Movement, Op, Operation, Reduction, Spec};

/// What is wrong with a call, worded to follow its name and place.
pub type Problem = String;

/// One rank's place in a communicator. Unlike the communicator, it may go to another thread.
#[derive(Clone)]
pub struct Membership {
    /// The rank's number in the group.
    pub rank: usize,
    /// The communicator's ranks.
    pub group: Group,
}

/// Runs the collectives of one communicator.
pub struct Collectives {
    /// Whose they are.
    pub members: Membership,
    /// The communicator's number.
    number: u32,
    config: Config,
    /// `None` where MPI's collectives are not to be had, which is the same on every rank.
    #[cfg(feature = "mpi")]
    pub queue: Option<Arc<Queue>>,
    /// How many directives have started, which is the same on every rank and so serves as the tag.
    started: Cell<u32>,
    /// The same for the persistent requests that have been made.
    requests: Cell<u32>,
    /// What the communicator's hints choose.
    choice: Cell<Option<CollectiveEngine>>,
    cache: RefCell<Cache>,
}

#[derive(Clone)]
struct Planned {
    schedule: Arc<Schedule>,
    /// What follows the schedule, which is then only a guard.
    #[cfg(feature = "mpi")]
    native: Option<Arc<native::Native>>,
}

/// A collective that is planned once, like MPI's persistent ones.
pub struct Persistent {
    envelope: Envelope,
    schedule: Arc<Schedule>,
    /// MPI's own request, if the schedule is only a guard.
    native: Option<Arc<dyn Continuation>>,
}

impl Collectives {
    /// For the communicator with this number.
    pub fn new(members: Membership, number: u32, config: Config) -> Self {
        Self {
            members,
            number,
            config,
            #[cfg(feature = "mpi")]
            queue: None,
            started: Cell::new(0),
            requests: Cell::new(0),
            choice: Cell::new(None),
            cache: RefCell::default(),
        }
    }

    /// Chooses the planner for directives, in place of `MDMP_COLLECTIVES`.
    pub fn choose(&self, choice: Option<CollectiveEngine>) {
        self.choice.set(choice);
        self.cache.take();
    }

    /// Starts a directive. The operands are as long as the spec says.
    #[inline]
    #[track_caller]
    pub fn start(
        &self,
        batch: &Batch<'_>,
        spec: &Spec,
        operands: Operands,
        label: Label,
    ) -> RawRequest {
        let plan =
            (self.cache.borrow_mut()).get(spec, || self.plan(spec, self.choice.get(), false));
        let plan = plan.unwrap_or_else(|it| batch.engine().fail(format_args!("{label} {it}")));
        #[cfg(feature = "mpi")]
        if let Some(native) = plan.native {
            self.next_envelope();
            let (tag, call) = native.enqueue();
            let envelope = self.envelope(Traffic::PersistentOrNative, tag);
            return batch.start_task((envelope, label), plan.schedule, operands, Some(call));
        }
        batch.start_task((self.next_envelope(), label), plan.schedule, operands, None)
    }

    /// Starts one that the runtime makes for itself, to set up a communicator, a plan or a heap. It is signed with the
    /// call that it serves, and so never matches one of the program's.
    #[track_caller]
    pub fn start_internal(
        &self,
        batch: &Batch<'_>,
        spec: &Spec,
        operands: Operands,
        label: Label,
    ) -> RawRequest {
        let mut schedule = self.portable_plan(spec);
        // The constructors of one type may meet each other.
        let purpose = label.what.split("::").next().unwrap_or_default();
        schedule.signature = fingerprint(purpose, &[schedule.signature]) | RESERVED;
        let call = (self.next_envelope(), label);
        batch.start_task(call, Arc::new(schedule), operands, None)
    }

    /// Counts a call that makes a persistent request, and returns its number. One that fails on some rank must still
    /// count there, so that the ranks' later requests pair up.
    pub fn count_request(&self) -> u32 {
        self.requests.replace(self.requests.get().wrapping_add(1))
    }

    /// Plans the persistent request with that number. Every start must be given the same memory as this call, which
    /// may wait for the other ranks. `info` is for MPI.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn persist(
        &self,
        engine: &Engine,
        (number, label): (u32, Label),
        (spec, operands): (&Spec, Operands),
        (choice, info): (Option<CollectiveEngine>, &BTreeMap<String, String>),
    ) -> Result<Persistent, Problem> {
        let plan = self.plan(spec, choice, true)?;
        let request = |tag, native| Persistent {
            envelope: self.envelope(Traffic::PersistentOrNative, tag),
            schedule: Arc::clone(&plan.schedule),
            native,
        };
        #[cfg(feature = "mpi")]
        if let Some(native) = plan.native {
            let (tag, call) = native.bind(engine, label, operands, info);
            return Ok(request(tag, Some(call)));
        }
        // The tags with the top bit set are the native planner's.
        Ok(request(number % (1 << 31), None))
    }

    #[inline]
    fn next_envelope(&self) -> Envelope {
        let tag = self.started.replace(self.started.get().wrapping_add(1));
        self.envelope(Traffic::Collective, tag)
    }

    #[inline]
    fn envelope(&self, traffic: Traffic, tag: u32) -> Envelope {
        Envelope::new(Context::new(self.number, traffic), None, Some(tag))
    }

    /// Plans a call with the planner that is asked for, if that has it. `Auto` is portable: behind its guard, no
    /// native call has measured faster.
    #[cold]
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    fn plan(
        &self,
        spec: &Spec,
        choice: Option<CollectiveEngine>,
        is_persistent: bool,
    ) -> Result<Planned, Problem> {
        #[cfg(feature = "mpi")]
        if choice.unwrap_or(self.config.collectives) == CollectiveEngine::Native
            && let Some(queue) = &self.queue
            && let Some(plan) = native::plan(queue, &self.members, spec, is_persistent)?
        {
            return Ok(plan);
        }
        Ok(Planned::portable(self.portable_plan(spec)))
    }

    fn portable_plan(&self, spec: &Spec) -> Schedule {
        let mut builder = Builder::new(&self.members, spec.datatype);
        // Otherwise a disagreement is found by the first message that it affects, which can be as late
        // as the end of the run.
        if self.config.check && builder.size > 1 {
            builder.compare_with_neighbour(spec);
        }
        builder.collective(spec);
        builder.finish(&spec.operation)
    }
}

impl Planned {
    fn portable(schedule: Schedule) -> Self {
        Self {
            schedule: Arc::new(schedule),
            #[cfg(feature = "mpi")]
            native: None,
        }
    }
}

impl Persistent {
    /// Starts it, once its last start is complete.
    #[inline]
    #[track_caller]
    pub fn start(&self, batch: &Batch<'_>, operands: Operands, label: Label) -> RawRequest {
        let (schedule, native) = (Arc::clone(&self.schedule), self.native.clone());
        batch.start_task((self.envelope, label), schedule, operands, native)
    }
}
