//! The sending half of a pipeline.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use super::slots::Slots;
use super::{Cursor, Job, Link};
use crate::bytes::bytes_of;
use crate::engine::{Address, Core, Length, OpId};
use crate::strided::Stores;

pub(super) struct Outflow {
    /// Each with whether its peer has mapped the slots.
    links: Vec<(Link, bool)>,
    slots: Slots,
    next: Cursor,
    /// How many tiles this exchange has sent, and how many it will.
    sent: usize,
    tiles: usize,
    /// One for each slot in use, oldest first.
    unanswered: VecDeque<Sent>,
}

struct Sent {
    peer: Address,
    message: Option<OpId>,
    answer: OpId,
}

impl Outflow {
    pub(super) fn new(links: Vec<(Link, bool)>, slots: Slots) -> Self {
        Self {
            tiles: links.iter().map(|(link, _)| link.passage.tiles()).sum(),
            unanswered: VecDeque::with_capacity(slots.count),
            links,
            slots,
            next: Cursor::default(),
            sent: 0,
        }
    }

    pub(super) fn workspace(&self) -> usize {
        self.slots.span.len
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.sent) = (Cursor::default(), 0);
    }

    /// Whether it has sent a greater share of its tiles than `done` is of `all`.
    pub(super) fn is_further_than(&self, done: usize, all: usize) -> bool {
        self.sent as u128 * all as u128 > done as u128 * self.tiles as u128
    }

    /// The peer that it needs next, unless it has finished.
    pub(super) fn awaited(&self) -> Option<Address> {
        let next = || self.links.get(self.next.link).map(|(link, _)| link.address);
        self.unanswered.front().map(|sent| sent.peer).or_else(next)
    }

    /// Frees the slots that it can, and sends at most one tile. Says whether it did either.
    pub(super) fn turn(&mut self, core: &mut Core, job: &Job) -> bool {
        let mut moved = false;
        while let Some(&Sent {
            message, answer, ..
        }) = self.unanswered.front()
            && core.is_done(answer)
            && message.is_none_or(|op| core.is_done(op))
        {
            for op in message.into_iter().chain([answer]) {
                core.collect(op, |_, _| ());
            }
            self.unanswered.pop_front();
            moved = true;
        }
        if self.sent < self.tiles && self.unanswered.len() < self.slots.count {
            self.send(core, job);
            moved = true;
        }
        moved
    }

    fn send(&mut self, core: &mut Core, job: &Job) {
        let (link, shared) = &self.links[self.next.link];
        let copy = link.passage.packing(self.next.tile);
        let start = self.slots.start(self.sent);
        let slot = self.slots.span.part(start, copy.cells() * job.source.size);
        let tile = match copy.as_run() {
            Some([cells, _]) if !shared => job.source.part(cells),
            _ => {
                // The peer's reads of the slot came before its answer.
                fence(Ordering::Acquire);
                // SAFETY: the source is the job's, and the slot's last tile has been answered.
                unsafe {
                    job.source
                        .copy_to(job.source.like(slot), &copy, Stores::Cached)
                };
                fence(Ordering::Release);
                slot
            }
        };
        let message = if *shared {
            // The word that says where the tile is stands for as many of its bytes.
            core.note_data(job.label, tile.len.saturating_sub(size_of::<usize>()), 0);
            core.send_copy(
                &job.sign(&link.tiles),
                bytes_of(&[start]),
                size_of::<usize>(),
            );
            None
        } else {
            // SAFETY: neither the slot nor the source is released until this is done.
            unsafe { core.send(&job.sign(&link.tiles), tile.as_slice(), tile.len) }
        };
        let answer = core.receive_pooled(&job.sign(&link.answers), Length::Exactly(0));
        self.unanswered.push_back(Sent {
            peer: link.address,
            message,
            answer,
        });
        self.next.advance(link.passage.tiles());
        self.sent += 1;
    }
}
