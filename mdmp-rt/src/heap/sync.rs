//! Ordering: fence, quiet and barrier.

use std::sync::atomic::{Ordering, fence};

use mdmp_engine::collective::distances;
use mdmp_engine::memory::{NO_STAMP, Stamp};
use mdmp_engine::{Label, Landing, Length, Owed, fingerprint};

use super::{Heap, Team};

/// Why the ranks of a heap wait for each other. All must be there for the same reason.
#[derive(Clone, Copy)]
pub(super) enum Meeting {
    Barrier,
    Free(Stamp),
    PhaseBegins,
    PhaseEnds,
}

impl Heap {
    /// Orders this rank's puts: on each host, those before it take effect ahead of the puts and
    /// atomics after it. It waits for nothing.
    #[inline]
    #[track_caller]
    pub fn fence(&self) {
        self.0.prepare(Label::here("Heap::fence"));
        // The engine keeps all accesses to a far host in order anyway.
        fence(Ordering::Release);
    }

    /// Returns once this rank's puts are complete: any rank that looks will see them.
    #[inline]
    #[track_caller]
    pub fn quiet(&self) {
        // Writing out the label would take a tenth of the time of a short put and its quiet.
        if Owed::any() || self.0.is_exclusive.get() || self.0.is_served {
            let (team, label) = self.begin("Heap::quiet");
            return team.quiet(label);
        }
        fence(Ordering::SeqCst);
    }

    /// Returns once every rank has called it, and all their puts are complete. Collective.
    #[track_caller]
    pub fn barrier(&self) {
        let (team, label) = self.begin("Heap::barrier");
        team.meet(Meeting::Barrier, label);
    }
}

impl Team {
    #[inline(never)]
    fn quiet(&self, label: Label) {
        if self.is_served {
            self.comm().engine().quiet(label);
        }
        fence(Ordering::SeqCst);
    }

    /// Completes this rank's accesses, and returns once all ranks have come for the same meeting of
    /// the same heap.
    ///
    /// The exclusive phase is sound only because of that, so this is no collective of the
    /// communicator, which a program could match with one of its own. In round `k` a rank tells the
    /// rank `2^k` on that it has heard, at first or second hand, from the `2^k` before it.
    #[track_caller]
    pub(super) fn meet(&self, meeting: Meeting, label: Label) {
        self.quiet(label);
        let (kind, stamp) = match meeting {
            Meeting::Barrier => (0, NO_STAMP),
            Meeting::Free(stamp) => (1, stamp),
            Meeting::PhaseBegins => (2, NO_STAMP),
            Meeting::PhaseEnds => (3, NO_STAMP),
        };
        let purpose = fingerprint("heap", &[self.id as u32, (self.id >> 32) as u32, stamp]);
        let transfer = |peer| {
            let mut transfer = self.channel.transfer::<u8>(peer, purpose, label);
            // The kind has two bits to itself, so that no collision of hashes makes a phase of a barrier.
            transfer.signature = transfer.signature << 2 | kind;
            transfer
        };
        let (rank, size) = (self.comm().rank(), self.comm().size());
        let batch = self.comm().engine().batch();
        batch.count_call(label);
        for distance in distances(size) {
            batch.send_copy(&transfer((rank + distance) % size), &[], 0);
            let from = transfer((rank + size - distance) % size);
            let request = batch.receive(&from, Landing::Buffer(Length::Exactly(0)));
            self.comm().engine().wait(request, |_, _| ());
        }
        fence(Ordering::SeqCst);
    }
}
