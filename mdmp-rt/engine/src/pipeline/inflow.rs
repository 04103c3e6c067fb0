//! The receiving half of a pipeline.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use super::slots::Slots;
use super::{Cursor, PeerPassage, Run, WHERE};
use crate::memory::{RecvBuf, StridedCopy};
use crate::p2p::{Landing, Length, Messages, RequestId};

pub(super) struct Inflow {
    /// Each with its peer's slots, if this rank has mapped them.
    legs: Vec<(PeerPassage, Option<Slots>)>,
    /// For the tiles that come as messages.
    pub(super) slots: Slots,
    next: Cursor,
    /// How many receives this exchange has posted.
    posted: usize,
    /// At most one for each slot, oldest first.
    expected: VecDeque<Expected>,
}

struct Expected {
    request: RequestId,
    leg: usize,
    copy: StridedCopy,
    /// The slot of this rank's that it arrives in, unless it lies in its peer's or goes straight to its place.
    slot: Option<RecvBuf>,
}

impl Inflow {
    pub(super) fn new(legs: Vec<(PeerPassage, Option<Slots>)>, slots: Slots) -> Self {
        Self {
            expected: VecDeque::with_capacity(slots.count),
            legs,
            slots,
            next: Cursor::default(),
            posted: 0,
        }
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.posted) = (Cursor::default(), 0);
    }

    pub(super) fn is_finished(&self) -> bool {
        self.next.leg == self.legs.len() && self.expected.is_empty()
    }

    /// Unpacks at most one tile, and posts the receives that it can. Says whether it did either.
    pub(super) fn turn(&mut self, p2p: &mut Messages, job: &Run) -> bool {
        let mut has_moved =
            (self.expected.front()).is_some_and(|it| p2p.requests.is_done(it.request));
        if has_moved {
            let tile = self.expected.pop_front().expect("it is the front");
            self.unpack(p2p, job, &tile);
        }
        while self.next.leg < self.legs.len() && self.expected.len() < self.slots.count {
            self.post(p2p, job);
            has_moved = true;
        }
        has_moved
    }

    fn post(&mut self, p2p: &mut Messages, job: &Run) {
        let (leg, peer_slots) = &self.legs[self.next.leg];
        let (extents, in_array, in_slot) = leg.passage.tile(self.next.tile);
        let copy = StridedCopy::new(extents, in_slot, in_array);
        let len = copy.cells() * job.cell;
        let (slot, landing) = if peer_slots.is_some() {
            (None, Landing::Buffer(Length::Exactly(WHERE)))
        } else if let Some([_, cells]) = copy.as_run() {
            (
                None,
                Landing::Memory(job.destination.part(cells.start * job.cell, len)),
            )
        } else {
            let slot = self.slots.tile(self.slots.start(self.posted), len);
            (Some(slot), Landing::Memory(slot))
        };
        self.expected.push_back(Expected {
            request: p2p.receive(&job.sign(&leg.tiles), landing, job.listener),
            leg: self.next.leg,
            copy,
            slot,
        });
        self.next.advance(leg.passage.len());
        self.posted += 1;
    }

    fn unpack(&self, p2p: &mut Messages, job: &Run, tile: &Expected) {
        let ((leg, peer_slots), len) = (&self.legs[tile.leg], tile.copy.cells() * job.cell);
        let in_peer_slot = p2p.collect(tile.request, |_, message| {
            let (slots, words) = (peer_slots.as_ref()?, message.as_chunks().0);
            let [start, sent] = [0, 1].map(|nth| usize::from_ne_bytes(words[nth]));
            assert!(sent == len, "both ranks cut a box into the same tiles");
            Some(slots.tile(start, len))
        });
        if in_peer_slot.is_some() {
            p2p.port.note_data(job.label, 0, len.saturating_sub(WHERE));
        }
        if let Some(slot) = in_peer_slot.or(tile.slot) {
            fence(Ordering::Acquire);
            job.unpack(slot.as_send(), &tile.copy);
            fence(Ordering::Release);
        }
        p2p.send_copy(&job.sign(&leg.answers), &[], 0);
    }
}
