//! Making a heap: each rank finds out which of the others' memory it can map.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use mdmp_engine::memory::{Arena, GRAIN, share};
use mdmp_engine::{Label, Owed};

use super::alloc::Ledger;
use super::arrays::Lengths;
use super::{Heap, Team};
use crate::comm::{Channel, Comm};
use crate::error::Result;
use crate::op;

impl Heap {
    /// A heap of `bytes` on this rank, all zeros. Collective.
    ///
    /// The ranks of `comm` are its team, and handles number them as `comm` does. `bytes` may differ
    /// by rank. It is only address space: physical memory is taken by what is allocated.
    ///
    /// # Errors
    ///
    /// On every rank, if one of them cannot have that much address space.
    #[track_caller]
    pub fn new(comm: &Comm, bytes: usize) -> Result<Self> {
        let label = Label::here("Heap::new");
        let (channel, engine, rank) = (Channel::open(comm, label), comm.engine(), comm.rank());
        let is_stamped = engine.config().check;
        let sharers = engine.shared_memory_ranks().into_iter();
        let mut neighbours = Vec::from_iter(sharers.filter_map(|it| comm.group().to_comm_rank(it)));
        neighbours.retain(|&it| it != rank);
        neighbours.sort_unstable();
        let arena = bytes.checked_next_multiple_of(GRAIN).and_then(|size| {
            let segment =
                engine.segment(Arena::footprint(size, is_stamped)?, !neighbours.is_empty())?;
            Arena::new(segment, size, is_stamped)
        });
        let refused = || format!("the system refuses rank {rank} a heap of {bytes} bytes.");
        let arena = channel.agree_on(arena.ok_or_else(refused))?;
        let (sizes, _) = Lengths::of_all(comm, arena.size(), label);

        let shared = share(&channel, Some(arena.segment()), &neighbours, &neighbours);
        let open = |(&host, segment): (&usize, Option<_>)| {
            Some((host, Arena::new(segment?, sizes.of(host)?, is_stamped)?))
        };
        let mapped = neighbours.iter().zip(shared.segments).filter_map(open);
        let mut near: Vec<_> = mapped.chain([(rank, arena.clone())]).collect();
        near.sort_by_key(|it| it.0);
        // No heap is named zero, which is the null handle's.
        let name = RandomState::new().hash_one(rank) | 1;
        let mut most = [
            name,
            (near.len() < comm.size()).into(),
            (neighbours.len() + 1 < comm.size()).into(),
        ];
        channel.allreduce(&mut most, op::Max);
        let (id, is_served, spans_nodes) = (most[0], most[1] == 1, most[2] == 1);

        let team = Team {
            id,
            channel,
            sizes,
            first_near: near[0].0,
            near: near.into(),
            ledger: RefCell::new(Ledger::new(arena.size())),
            arena,
            is_served,
            has_window: Cell::new(false),
            is_exclusive: Cell::new(false),
            unpolled: Cell::new(0),
            last_seen: Cell::default(),
            quarantine: Cell::default(),
        };
        if is_served {
            engine.expose(id, team.arena.clone(), comm.group().clone());
            // Within a node a rank need not call MPI, and a window might wait for it to. Nor can a
            // window check what is allocated.
            if spans_nodes && !is_stamped {
                team.open_window(label);
            }
            // No access may come before its host is serving.
            comm.allreduce(&mut [true], op::And, label);
        }
        Owed::begin_to_count();
        Ok(Self(Rc::new(team)))
    }
}

impl Team {
    /// Makes a window if MPI can. Collective, and after a meeting or another collective.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(super) fn open_window(&self, label: Label) {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = self.comm().communicator() {
            let (engine, ranks) = (self.comm().engine(), (ranks, self.comm().number()));
            let is_open = engine.open_window(ranks, self.id, &self.arena, label);
            self.has_window.set(is_open);
        }
    }
}
