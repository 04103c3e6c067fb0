//! How long an engine serves a heap: until the last of its ranks has dropped it.
//!
//! A rank that drops a heap says so, and goes on. The news gathers up a tree of the heap's ranks, and once it
//! is complete the release comes back down. So nothing waits, and no access finds its memory gone.

use rustc_hash::FxHashMap;

use super::{HeapId, Rma, RmaMessage};
use crate::group::Group;
use crate::label::Rank;
use crate::memory::Arena;
use crate::p2p::Messages;

struct Exposure {
    arena: Arena,
    team: Group,
    /// This rank's place in it.
    member: usize,
    /// How many have left, of this rank and its children in the tree.
    left: usize,
}

impl Exposure {
    fn children(&self) -> impl Iterator<Item = Rank> {
        (1..=2).filter_map(|nth| self.team.to_job_rank(2 * self.member + nth))
    }
}

#[derive(Default)]
pub(super) struct Exposures {
    heaps: FxHashMap<HeapId, Exposure>,
    /// Heaps that this rank has dropped with accesses in flight, which the news must not overtake.
    leaving: Vec<HeapId>,
}

impl Exposures {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.heaps.is_empty()
    }

    pub(super) fn arena(&self, heap: HeapId) -> Option<&Arena> {
        self.heaps.get(&heap).map(|it| &it.arena)
    }
}

impl Rma {
    pub(crate) fn expose(&mut self, heap: HeapId, arena: Arena, team: Group, member: usize) {
        (self.exposures.heaps).insert(
            heap,
            Exposure {
                arena,
                team,
                member,
                left: 0,
            },
        );
    }

    pub(crate) fn leave(&mut self, p2p: &mut Messages, heap: HeapId) {
        self.exposures.leaving.push(heap);
        self.announce_leavings(p2p);
    }

    pub(super) fn announce_leavings(&mut self, p2p: &mut Messages) {
        while self.is_quiet()
            && let Some(heap) = self.exposures.leaving.pop()
        {
            if let Some(windows) = p2p.port.transport.windows() {
                windows.leave(heap);
            }
            // Only a damaged message can have released it already.
            if let Some(exposure) = self.exposures.heaps.get(&heap) {
                self.answer(
                    p2p,
                    exposure.team.address(exposure.member).rank,
                    RmaMessage::Leave(heap),
                    |_| {},
                );
            }
        }
    }

    /// Returns `None` if there is no such heap.
    pub(super) fn rank_left(&mut self, p2p: &mut Messages, heap: HeapId) -> Option<()> {
        let exposure = self.exposures.heaps.get_mut(&heap)?;
        exposure.left += 1;
        if exposure.left <= exposure.children().count() {
            return Some(());
        }
        if exposure.member == 0 {
            return self.release(p2p, heap);
        }
        let parent = exposure.team.address((exposure.member - 1) / 2).rank;
        self.answer(p2p, parent, RmaMessage::Leave(heap), |_| {});
        Some(())
    }

    /// The same.
    pub(super) fn release(&mut self, p2p: &mut Messages, heap: HeapId) -> Option<()> {
        let exposure = self.exposures.heaps.remove(&heap)?;
        // A window may keep the mapping for longer.
        exposure.arena.abandon();
        for child in exposure.children() {
            self.answer(p2p, child, RmaMessage::Release(heap), |_| {});
        }
        Some(())
    }
}
