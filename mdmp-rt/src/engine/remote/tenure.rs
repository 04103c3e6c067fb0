//! How long an engine serves a heap: until the last of its ranks has dropped it.
//!
//! A rank that drops a heap tells the team's first rank, and goes on. That rank counts, and at the
//! end tells them all. So nothing waits, and no access finds its memory gone.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{HeapId, Message, Remote};
use crate::engine::Engine;
#[cfg(feature = "mpi")]
use crate::engine::envelope::Context;
use crate::engine::envelope::Label;
use crate::engine::state::Core;
use crate::transport::Rank;
use crate::transport::arena::Arena;
#[cfg(feature = "mpi")]
use crate::transport::mpi::Window;

/// A window takes two of MPI's communicators, of which MPICH has about 2,000.
#[cfg(feature = "mpi")]
const MOST_WINDOWS: usize = 256;

struct Tenure {
    arena: Arc<Arena>,
    first: Rank,
    /// On the first rank, the whole team and how many of it have left.
    team: Vec<Rank>,
    left: usize,
}

#[derive(Default)]
pub(super) struct Tenures {
    heaps: FxHashMap<HeapId, Tenure>,
    /// Heaps that this rank has dropped with accesses in flight, which the news must not overtake.
    leaving: Vec<HeapId>,
    /// In the order of their making, which all ranks can follow to free them.
    #[cfg(feature = "mpi")]
    windows: Vec<Kept>,
}

#[cfg(feature = "mpi")]
struct Kept {
    team: Context,
    heap: HeapId,
    window: Window,
    /// Whether this rank may still use it.
    in_use: bool,
}

impl Tenures {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.heaps.is_empty()
    }

    pub(super) fn arena(&self, heap: HeapId) -> Option<&Arc<Arena>> {
        self.heaps.get(&heap).map(|tenure| &tenure.arena)
    }
}

fn parting() -> Label {
    Label::here("a heap's drop")
}

impl Engine {
    /// Says that this rank will start no more accesses to the heap. If it cannot, the heap lasts
    /// until the end of the run.
    pub(crate) fn leave_heap(&self, heap: HeapId) {
        if self.is_free() && !std::thread::panicking() {
            let mut core = self.enter();
            core.remote.tenures.leaving.push(heap);
            core.announce_leavings();
        }
    }
}

impl Core {
    /// Serves the far ranks of `team` from now on.
    pub(crate) fn host(
        &mut self,
        heap: HeapId,
        arena: Arc<Arena>,
        team: impl Iterator<Item = Rank>,
    ) {
        let mut team = team.peekable();
        let first = *team.peek().expect("a team has a member");
        let tenure = Tenure {
            arena,
            first,
            team: team.take_while(|_| first == self.rank).collect(),
            left: 0,
        };
        self.remote.tenures.heaps.insert(heap, tenure);
    }

    pub(super) fn announce_leavings(&mut self) {
        while self.remote.is_quiet()
            && let Some(heap) = self.remote.tenures.leaving.pop()
        {
            #[cfg(feature = "mpi")]
            for kept in &mut self.remote.tenures.windows {
                kept.in_use &= kept.heap != heap;
            }
            // Only a damaged message can have released it already.
            if let Some(tenure) = self.remote.tenures.heaps.get(&heap) {
                self.tell(tenure.first, parting(), Message::Leave(heap), &[]);
            }
        }
    }

    /// Returns `None` if there is no such heap.
    pub(super) fn rank_left(&mut self, heap: HeapId) -> Option<()> {
        let tenure = self.remote.tenures.heaps.get_mut(&heap)?;
        tenure.left += 1;
        if tenure.left == tenure.team.len() {
            for rank in std::mem::take(&mut tenure.team) {
                self.tell(rank, parting(), Message::Release(heap), &[]);
            }
        }
        Some(())
    }

    /// Returns `None` if there is no such heap.
    pub(super) fn release(&mut self, heap: HeapId) -> Option<()> {
        // A window may keep the mapping for longer.
        self.remote.tenures.heaps.remove(&heap)?.arena.abandon();
        Some(())
    }
}

impl Remote {
    /// Lets go of every heap, once all ranks have finished. Collective.
    pub(in crate::engine) fn close(self) {
        #[cfg(feature = "mpi")]
        for kept in self.tenures.windows {
            kept.window.free();
        }
    }
}

#[cfg(feature = "mpi")]
impl Tenures {
    pub(super) fn window(&self, heap: HeapId) -> Option<&Window> {
        let kept = self.windows.iter().rfind(|kept| kept.heap == heap);
        kept.map(|kept| &kept.window)
    }
}

#[cfg(feature = "mpi")]
impl Core {
    /// For each window of the team, whether this rank has done with it; and last, whether the rank
    /// has room for another.
    pub(crate) fn window_ballot(&self, team: Context) -> Vec<bool> {
        let windows = &self.remote.tenures.windows;
        let ours = windows.iter().filter(|kept| kept.team == team);
        let votes = ours.map(|kept| !kept.in_use);
        votes.chain([windows.len() < MOST_WINDOWS]).collect()
    }

    /// Frees the windows that all ranks have voted to. Collective.
    pub(crate) fn free_windows(&mut self, team: Context, ballot: &[bool]) {
        let mut votes = ballot.iter();
        let is_spent = |kept: &mut Kept| kept.team == team && votes.next() == Some(&true);
        for kept in self.remote.tenures.windows.extract_if(.., is_spent) {
            kept.window.free();
        }
    }

    pub(crate) fn keep_window(&mut self, team: Context, heap: HeapId, window: Window) {
        self.remote.tenures.windows.push(Kept {
            team,
            heap,
            window,
            in_use: true,
        });
    }
}
