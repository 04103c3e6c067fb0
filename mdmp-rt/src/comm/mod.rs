//! Communicators.

mod address;
mod agree;
mod cartesian;
mod graph;
mod group;
#[cfg(feature = "mpi")]
mod mirror;
mod split;

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Instant;

use crate::collective::Collectives;
use crate::engine::{Address, Channel, Context, Engine, Key, Label};
use crate::transfer::Hoists;
use crate::transport::Rank;
pub(crate) use address::Sender;
pub use address::{Any, Origin, Peer, TagFilter, Wildcard};
pub use cartesian::Cartesian;
pub use graph::Graph;
pub(crate) use graph::Neighbours;
pub(crate) use group::Group;
#[cfg(feature = "mpi")]
use mirror::Mirror;

/// A group of ranks that exchange messages.
///
/// [`run`](crate::run) lends each rank the first, and the directives take it as their first argument.
///
/// | To | Call |
/// |---|---|
/// | Find this rank's place | [`rank`](Self::rank), [`size`](Self::size) |
/// | Make another | [`split`](Self::split), [`duplicate`](Self::duplicate), [`cartesian`](Self::cartesian), [`graph`](Self::graph) |
/// | Declare a batch of transfers | [`region`](Self::region) |
/// | Make a [persistent request](crate::persistent) | The methods that end in `_init` |
///
/// It is not `Clone`: a struct holds a `&Comm`, or owns a [`duplicate`](Self::duplicate). Nor is it
/// `Send` or `Sync`: it stays on its rank's thread, which may still compute with other threads.
pub struct Comm(pub(crate) Rc<Shared>);

pub(crate) struct Shared {
    pub(crate) engine: Rc<Engine>,
    /// The same on all members, and unlike that of any other communicator of theirs.
    number: u32,
    rank: usize,
    group: Group,
    pub(crate) collectives: Collectives,
    pub(crate) hoists: Hoists,
    /// How many plans have been made.
    pub(crate) plans: Cell<u32>,
    #[cfg(feature = "mpi")]
    mirror: Option<Rc<Mirror>>,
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

impl Shared {
    fn new(engine: Rc<Engine>, number: u32, rank: usize, group: Group) -> Self {
        Self {
            engine,
            number,
            rank,
            group,
            collectives: Collectives::default(),
            hoists: Hoists::default(),
            plans: Cell::new(0),
            #[cfg(feature = "mpi")]
            mirror: None,
        }
    }

    fn whole(engine: Rc<Engine>) -> Self {
        let (rank, size) = (engine.rank, engine.size);
        Self::new(engine, 0, rank as usize, Group::whole(size))
    }
}

impl Comm {
    /// The communicator of all the ranks that an engine serves.
    pub(crate) fn whole(engine: Rc<Engine>) -> Self {
        Self(Rc::new(Shared::whole(engine)))
    }

    /// This rank's number, from 0 to `size() - 1`.
    #[inline]
    #[must_use]
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    #[inline]
    #[must_use]
    pub fn size(&self) -> usize {
        self.0.group.len()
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
        let failure = self
            .engine()
            .failure(format_args!("{label} ends the job with code {code}."));
        self.engine().end_job(failure.with_code(code))
    }

    /// Describes the oldest matching message that has arrived and that no receive has claimed. It
    /// never blocks. A message behind a long backlog in the MPI library may not have arrived yet.
    #[must_use]
    #[track_caller]
    pub fn probe(&self, from: impl Origin, tag: impl TagFilter) -> Option<Status> {
        let label = Label::here("probe");
        let pattern = self.pattern(from.origin(), tag.tag(), label)?;
        self.0.hoists.check_receive(self, pattern, label);
        let found = self.engine().probe(pattern)?;
        Some(Status {
            source: self.member_at(found.source),
            tag: found.tag,
            len: found.len,
        })
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    #[inline]
    pub(crate) fn context(&self, channel: Channel) -> Context {
        Context::new(self.0.number, channel)
    }

    pub(crate) fn member_at(&self, rank: Rank) -> usize {
        self.0.group.member_at(rank)
    }

    /// Whether both number the same ranks alike.
    pub(crate) fn has_ranks_of(&self, other: &Self) -> bool {
        let same = |member| self.0.group.rank_of(member) == other.0.group.rank_of(member);
        Rc::ptr_eq(&self.0, &other.0)
            || (Rc::ptr_eq(&self.0.engine, &other.0.engine) && (0..=self.size()).all(same))
    }

    pub(crate) fn group(&self) -> &Group {
        &self.0.group
    }

    /// `member` must be in range.
    pub(crate) fn address(&self, member: usize) -> Address {
        self.0.group.address(member)
    }

    /// The job's rank for a member that the user named with `key`. Ends the job if there is none.
    #[inline(always)]
    pub(crate) fn resolve(&self, member: usize, key: &str, label: Label) -> Rank {
        self.0
            .group
            .rank_of(member)
            .unwrap_or_else(|| self.fail_rank(member, key, label))
    }

    #[cold]
    fn fail_rank(&self, member: usize, key: &str, label: Label) -> ! {
        let ranks = match self.size() {
            1 => "only rank 0".to_owned(),
            size => format!("{size} ranks, 0 to {}", size - 1),
        };
        let advice = if key == "root" {
            ""
        } else {
            " Pass `None` where there is no such neighbour."
        };
        self.engine().fail(format_args!(
            "{label} names rank {member} (`{key}`),\n      but the communicator has {ranks}.{advice}"
        ))
    }

    /// What a receive matches, unless it is from nobody.
    #[inline(always)]
    pub(crate) fn pattern(&self, from: Sender, tag: Option<u32>, label: Label) -> Option<Key> {
        let source = match from {
            Sender::Nobody => return None,
            Sender::Rank(member) => Some(self.resolve(member, "from", label)),
            Sender::Anybody => None,
        };
        Some(Key::new(self.context(Channel::PointToPoint), source, tag))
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
