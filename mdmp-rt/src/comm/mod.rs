//! Communicators.

mod address;
mod agree;
mod cartesian;
mod channel;
mod collectives;
mod exact;
mod graph;
mod hints;
mod hoist;
#[cfg(feature = "mpi")]
mod mirror;
mod sparse;
mod split;
mod transfers;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Instant;

use mdmp_engine::collective::{Collectives, Membership};
use mdmp_engine::{Batch, Context, Datatype, Engine, Group, Label, Rank, Traffic};

pub(crate) use address::Sender;
pub use address::{Any, Origin, Peer, TagFilter, Wildcard};
pub use agree::{Facts, abridged};
pub use cartesian::Cartesian;
pub use channel::Channel;
pub use exact::Float;
pub use graph::Graph;
pub(crate) use graph::Neighbours;
pub use hints::Hints;
pub(crate) use hoist::Direction;
pub use hoist::Hoist;
use hoist::Hoists;
pub(crate) use transfers::{Caller, Incoming, Outgoing};

/// A group of ranks that exchange messages.
///
/// [`run`](crate::run) lends each rank the first, and the directives take it as their first argument.
///
/// | To | Call |
/// |---|---|
/// | Find this rank's place | [`rank`](Self::rank), [`size`](Self::size) |
/// | Make another | [`split`](Self::split), [`split_shared`](Self::split_shared), [`duplicate`](Self::duplicate), [`cartesian`](Self::cartesian), [`graph`](Self::graph) |
/// | Send to ranks that do not expect it | [`sparse_exchange`](Self::sparse_exchange) |
/// | Get the same bits on any number of ranks | [`exact_sum`](Self::exact_sum), [`exact_dot`](Self::exact_dot) |
/// | Share one rank's error | [`agree`](Self::agree) |
/// | Declare a batch of transfers | [`region`](Self::region) |
/// | Make a [persistent request](crate::persistent) | The methods that end in `_init` |
///
/// It is not `Clone`: a struct holds a `&Comm`, or owns a [`duplicate`](Self::duplicate). Nor is it
/// `Send` or `Sync`: it stays on its rank's thread, which may still compute with other threads.
pub struct Comm(Rc<CommState>);

struct CommState {
    engine: Rc<Engine>,
    /// The same on all members, and unlike that of any other communicator of theirs.
    number: u32,
    collectives: Collectives,
    hints: RefCell<Hints>,
    hoists: Hoists,
    /// How many have been opened.
    channels: Cell<u32>,
    /// Whether an odd number of sparse exchanges have begun.
    is_odd_round: Cell<bool>,
    #[cfg(feature = "mpi")]
    mirror: Option<Rc<mirror::Mirror>>,
}

/// Describes a message, from [`Comm::probe`] or [`Persistent::status`](crate::persistent::Persistent::status).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The rank that sent it.
    pub source: usize,
    /// Its tag.
    pub tag: u32,
    /// Its length in scalars: two `[f64; 3]` count as six.
    pub len: usize,
}

/// Another handle on the same communicator, which borrows nothing.
#[inline]
pub fn handle(comm: &Comm) -> Comm {
    Comm(Rc::clone(&comm.0))
}

/// Ends the job for a mistake of the program's.
pub fn fail(comm: &Comm, what: impl fmt::Display) -> ! {
    comm.engine().fail(what)
}

/// How many messages this rank has sent, and how many peers it keeps state for. It is for tests.
pub fn traffic(comm: &Comm) -> (u64, usize) {
    comm.engine().traffic()
}

impl CommState {
    fn new(engine: Rc<Engine>, number: u32, members: Membership) -> Self {
        Self {
            collectives: Collectives::new(members, number, *engine.config()),
            engine,
            number,
            hints: RefCell::default(),
            hoists: Hoists::default(),
            channels: Cell::new(sparse::CHANNELS),
            is_odd_round: Cell::new(false),
            #[cfg(feature = "mpi")]
            mirror: None,
        }
    }

    fn whole(engine: Rc<Engine>) -> Self {
        let (rank, group) = (engine.rank() as usize, Group::whole(engine.size()));
        Self::new(engine, 0, Membership { rank, group })
    }
}

impl Comm {
    /// The communicator of all the ranks that an engine serves.
    pub(crate) fn whole(engine: Rc<Engine>) -> Self {
        Self(Rc::new(CommState::whole(engine)))
    }

    /// This rank's number, from 0 to `size() - 1`.
    #[inline]
    #[must_use]
    pub fn rank(&self) -> usize {
        self.0.collectives.members.rank
    }

    /// The number of ranks.
    #[inline]
    #[must_use]
    pub fn size(&self) -> usize {
        self.group().len()
    }

    /// Seconds since a fixed moment in this process's past.
    ///
    /// Under `#[mdmp::distributed]` no transfer moves past this call, so it times what is written
    /// between two of them.
    #[must_use]
    pub fn wtime(&self) -> f64 {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed().as_secs_f64()
    }

    /// Ends the whole job with this exit code, or with 1 for a multiple of 256 other than 0. Under [`run_threads`](crate::run_threads), which may
    /// be one test of many, it panics instead.
    #[track_caller]
    pub fn abort(&self, code: i32) -> ! {
        let label = Label::here("abort");
        (self.engine()).abort(format_args!("{label} ends the job with code {code}."), code)
    }

    /// Describes the oldest matching message that has arrived and that no receive has claimed. It
    /// never blocks. A message behind a long backlog in the MPI library may not have arrived yet.
    #[must_use]
    #[track_caller]
    pub fn probe(&self, from: impl Origin, tag: impl TagFilter) -> Option<Status> {
        let label = Label::here("probe");
        let pattern = self.incoming(from.origin(), tag.tag(), Datatype::BYTE, label)?;
        let found = self.engine().probe(pattern.envelope)?;
        Some(Status {
            source: self.to_comm_rank(found.source),
            tag: found.tag,
            len: found.len,
        })
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Runs a directive's starts, and leaves their batch open for the wait or the flush that follows it.
    #[inline(always)]
    pub(crate) fn start<R>(&self, starts: impl FnOnce(&Batch<'_>) -> R) -> R {
        let batch = self.engine().batch();
        let started = starts(&batch);
        batch.leave_open();
        started
    }

    /// Whether both are handles on one communicator.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn number(&self) -> u32 {
        self.0.number
    }

    #[inline]
    pub(crate) fn context(&self, traffic: Traffic) -> Context {
        Context::new(self.0.number, traffic)
    }

    #[inline]
    pub(crate) fn group(&self) -> &Group {
        &self.0.collectives.members.group
    }

    /// `rank` must be one of its own.
    pub(crate) fn to_comm_rank(&self, rank: Rank) -> usize {
        self.group()
            .to_comm_rank(rank)
            .expect("a member of the group")
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut comm = f.debug_struct("Comm");
        comm.field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
