//! How long an engine serves a heap: until the last of its ranks has dropped it.
//!
//! A rank that drops a heap says so, and goes on. The news gathers up a tree of the heap's ranks, and once it
//! is complete the release comes back down. So nothing waits, and no access finds its memory gone.

use super::{HeapId, Rma, RmaMessage};
use crate::group::Group;
use crate::label::Rank;
use crate::memory::Arena;
use crate::p2p::Messages;

pub(super) struct Exposure {
    pub(super) arena: Arena,
    /// This rank's neighbours in the tree.
    parent: Option<Rank>,
    children: [Option<Rank>; 2],
    /// How many have left, of this rank and its children.
    left: usize,
}

impl Rma {
    /// This rank is that `member` of the team.
    pub(crate) fn expose(&mut self, heap: HeapId, arena: Arena, team: &Group, member: usize) {
        let exposure = Exposure {
            arena,
            parent: member.checked_sub(1).map(|it| team.address(it / 2).rank),
            children: [1, 2].map(|nth| team.to_job_rank(2 * member + nth)),
            left: 0,
        };
        self.exposures.insert(heap, exposure);
    }

    pub(crate) fn leave(&mut self, p2p: &mut Messages, heap: HeapId) {
        self.leaving.push(heap);
        self.announce_leavings(p2p);
    }

    pub(super) fn announce_leavings(&mut self, p2p: &mut Messages) {
        while self.is_quiet()
            && let Some(heap) = self.leaving.pop()
        {
            if let Some(windows) = p2p.port.transport.windows() {
                windows.leave(heap);
            }
            // Only a damaged message can have released it already.
            _ = self.rank_left(p2p, heap);
        }
    }

    /// Returns `None` if there is no such heap.
    pub(super) fn rank_left(&mut self, p2p: &mut Messages, heap: HeapId) -> Option<()> {
        let exposure = self.exposures.get_mut(&heap)?;
        exposure.left += 1;
        if exposure.left > exposure.children.iter().flatten().count() {
            match exposure.parent {
                Some(parent) => self.answer(p2p, parent, RmaMessage::Leave(heap)),
                None => self.release(p2p, heap)?,
            }
        }
        Some(())
    }

    /// The same.
    pub(super) fn release(&mut self, p2p: &mut Messages, heap: HeapId) -> Option<()> {
        let exposure = self.exposures.remove(&heap)?;
        // A window may keep the mapping for longer.
        exposure.arena.discard(0..exposure.arena.size());
        for child in exposure.children.into_iter().flatten() {
            self.answer(p2p, child, RmaMessage::Release(heap));
        }
        Some(())
    }
}
