//! The sending half of a pipeline.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use super::slots::Slots;
use super::{Cursor, PeerPassage, Run, WHERE};
use crate::memory::{Stores, Streaming, StridedCopy, bytes_of};
use crate::p2p::{Landing, Length, Messages, RequestId};

pub(super) struct Outflow {
    /// Each with whether its peer has mapped the slots.
    legs: Vec<(PeerPassage, bool)>,
    pub(super) slots: Slots,
    /// One for all near peers, which take the same slots in turn.
    streaming: Streaming,
    next: Cursor,
    /// How many tiles this exchange has sent, and how many it will.
    sent: usize,
    tiles: usize,
    /// For each slot in use, oldest first: the receive of its answer, and its send.
    unanswered: VecDeque<(RequestId, Option<RequestId>)>,
}

impl Outflow {
    pub(super) fn new(legs: Vec<(PeerPassage, bool)>, slots: Slots) -> Self {
        Self {
            tiles: legs.iter().map(|(leg, _)| leg.passage.len()).sum(),
            unanswered: VecDeque::with_capacity(slots.count),
            legs,
            slots,
            streaming: Streaming::from_memory(),
            next: Cursor::default(),
            sent: 0,
        }
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.sent) = (Cursor::default(), 0);
    }

    /// Whether it has sent a greater share of its tiles than `done` is of `all`.
    pub(super) fn is_further_than(&self, done: usize, all: usize) -> bool {
        self.sent as u128 * all as u128 > done as u128 * self.tiles as u128
    }

    pub(super) fn is_finished(&self) -> bool {
        self.sent == self.tiles && self.unanswered.is_empty()
    }

    /// Frees the slots that it can, and sends at most one tile. Says whether it did either.
    pub(super) fn turn(&mut self, p2p: &mut Messages, job: &Run) -> bool {
        let mut has_moved = false;
        while let Some(&(answer, send)) = self.unanswered.front()
            && send
                .into_iter()
                .chain([answer])
                .all(|id| p2p.requests.is_done(id))
        {
            send.into_iter().chain([answer]).for_each(|id| p2p.free(id));
            self.unanswered.pop_front();
            has_moved = true;
        }
        if self.sent < self.tiles && self.unanswered.len() < self.slots.count {
            self.send(p2p, job);
            has_moved = true;
        }
        has_moved
    }

    fn send(&mut self, p2p: &mut Messages, job: &Run) {
        let (leg, is_shared) = &self.legs[self.next.leg];
        let (extents, in_array, in_slot) = leg.passage.tile(self.next.tile);
        let copy = StridedCopy::new(extents, in_array, in_slot);
        let (start, len) = (self.slots.start(self.sent), copy.cells() * job.cell);
        let tile = match copy.as_run() {
            Some([cells, _]) if !is_shared => job.source.part(cells.start * job.cell, len),
            _ => {
                // The peer's reads of the slot came before its answer.
                fence(Ordering::Acquire);
                let slot = self.slots.tile(start, len);
                let write = |stores| slot.copy_cells(job.source, &copy, job.cell, stores);
                if *is_shared {
                    self.streaming.write(len, write);
                } else {
                    write(Stores::Cached);
                }
                fence(Ordering::Release);
                slot.as_send()
            }
        };
        let send = if *is_shared {
            // The words that say where the tile is stand for as many of its bytes.
            p2p.port.note_data(job.label, len.saturating_sub(WHERE), 0);
            p2p.send_copy(&job.sign(&leg.tiles), bytes_of(&[start, len]), WHERE);
            None
        } else {
            p2p.send(&job.sign(&leg.tiles), tile, len, job.listener)
        };
        let answer = p2p.receive(
            &job.sign(&leg.answers),
            Landing::Buffer(Length::Exactly(0)),
            job.listener,
        );
        self.unanswered.push_back((answer, send));
        self.next.advance(leg.passage.len());
        self.sent += 1;
    }
}
