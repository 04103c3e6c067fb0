//! The receiving half of a pipeline.

use std::sync::atomic::{Ordering, fence};

use super::flow::Tile;
use super::{Run, Runner, WHERE};
use crate::memory::{RecvBuf, StridedCopy};
use crate::p2p::{Landing, Length, Messages, RequestId};

/// A tile whose receive is posted.
pub(super) struct Expected {
    request: RequestId,
    link: usize,
    copy: StridedCopy,
    /// The slot of this rank's that it arrives in, unless it lies in its peer's or goes straight to its place.
    slot: Option<RecvBuf>,
}

impl Runner {
    /// Unpacks at most one tile, and posts the receives that it can. Says whether it did either.
    pub(super) fn receive(&mut self, p2p: &mut Messages, job: &Run) -> bool {
        let mut has_moved =
            (self.expected.front()).is_some_and(|it| p2p.requests.is_done(it.request));
        if has_moved {
            let tile = self.expected.pop_front().expect("it is the front");
            self.unpack(p2p, job, &tile);
        }
        while let Some(tile) = self.inflow.begin(self.expected.len()) {
            self.post(p2p, job, &tile);
            has_moved = true;
        }
        has_moved
    }

    fn post(&mut self, p2p: &mut Messages, job: &Run, tile: &Tile) {
        let link = &self.inflow.links[tile.link];
        let copy = StridedCopy::new(tile.extents, tile.in_slot, tile.in_array);
        let len = copy.cells() * job.cell;
        let (slot, landing) = if link.shared.is_some() {
            (None, Landing::Buffer(Length::Exactly(WHERE)))
        } else if let Some([_, cells]) = copy.as_run() {
            let place = job.destination.part(cells.start * job.cell, len);
            (None, Landing::Memory(place))
        } else {
            let slot = self.inflow.slot(tile.slot, len);
            (Some(slot), Landing::Memory(slot))
        };
        self.expected.push_back(Expected {
            request: p2p.receive(&job.sign(&link.tiles), landing, job.listener),
            link: tile.link,
            copy,
            slot,
        });
    }

    fn unpack(&self, p2p: &mut Messages, job: &Run, tile: &Expected) {
        let (link, len) = (&self.inflow.links[tile.link], tile.copy.cells() * job.cell);
        let in_peer_slot = p2p.collect(tile.request, |_, message| {
            let (slots, words) = (link.shared.as_ref()?, message.as_chunks().0);
            let [start, sent] = [0, 1].map(|nth| usize::from_ne_bytes(words[nth]));
            assert!(sent == len, "both ranks cut a box into the same tiles");
            Some(RecvBuf::of_slots(slots).part(start, len))
        });
        if in_peer_slot.is_some() {
            p2p.port.note_data(job.label, 0, len.saturating_sub(WHERE));
        }
        if let Some(slot) = in_peer_slot.or(tile.slot) {
            fence(Ordering::Acquire);
            job.unpack(slot.as_send(), &tile.copy);
            fence(Ordering::Release);
        }
        p2p.send_copy(&job.sign(&link.answers), &[], 0);
    }
}
