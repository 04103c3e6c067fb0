//! Posts a payload's receive before its header has arrived.
//!
//! The transport can then finish it, and free its sender, while this rank is blocked in someone
//! else's call. It is done as the rank returns to the user's code: a rank that stays in the engine
//! sees the header soon enough.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::envelope::Key;
use super::lanes::ceiling;
use super::operation::{Landing, Length, OpId, Role};
use super::state::Core;
use crate::transport::Ticket;

#[derive(Clone, Copy)]
pub(super) enum Early {
    /// It expects an inline message, or has been matched.
    Needless,
    /// The number tells it from a later receive in the same slot.
    Undecided(u64),
    Posted(Ticket),
    /// It may yet post a payload, so later receives of the same stream must not go first.
    Deferred,
}

#[derive(Default)]
pub(super) struct Earliness {
    /// In the order of their starts.
    undecided: VecDeque<(OpId, u64)>,
    serial: u64,
    /// How many receives of each pattern are deferred.
    deferred: FxHashMap<Key, usize>,
}

impl Core {
    /// Notes a posted receive whose message may be large.
    pub(super) fn consider_early(&mut self, id: OpId) {
        let earliness = &mut self.earliness;
        earliness.serial += 1;
        earliness.undecided.push_back((id, earliness.serial));
        self.set_early(id, Early::Undecided(self.earliness.serial));
    }

    /// `helped` says that a helper thread will read headers while the rank is away.
    #[inline]
    pub(super) fn post_early(&mut self, helped: bool) {
        if !self.earliness.undecided.is_empty() {
            self.decide_all(helped);
        }
    }

    /// Posts the oldest receives, as far as that costs no copy, and leaves the rest undecided. It
    /// spares MPI from buffering the start of a payload that it has no receive for.
    #[inline]
    pub(super) fn post_early_if_free(&mut self) {
        if !self.earliness.undecided.is_empty() {
            self.decide_while_free();
        }
    }

    fn decide_while_free(&mut self) {
        while let Some(&(id, serial)) = self.earliness.undecided.front() {
            if matches!(self.ops[id.0].role, Role::Receive(_, Early::Undecided(it)) if it == serial)
            {
                match self.decide(id, true) {
                    Early::Deferred => return,
                    early => self.set_early(id, early),
                };
            }
            self.earliness.undecided.pop_front();
        }
    }

    fn decide_all(&mut self, helped: bool) {
        let mut undecided = std::mem::take(&mut self.earliness.undecided);
        for (id, serial) in undecided.drain(..) {
            if matches!(self.ops[id.0].role, Role::Receive(_, Early::Undecided(it)) if it == serial)
            {
                let early = self.decide(id, helped);
                if matches!(early, Early::Deferred) {
                    let key = self.ops[id.0].envelope.key;
                    *self.earliness.deferred.entry(key).or_default() += 1;
                }
                self.set_early(id, early);
            }
        }
        self.earliness.undecided = undecided;
    }

    fn decide(&mut self, id: OpId, helped: bool) -> Early {
        let op = &self.ops[id.0];
        let (key, scalar, landing) = (op.envelope.key, op.envelope.scalar, op.landing());
        if scalar.size == 0 {
            return Early::Needless;
        }
        let (Length::Exactly(len), Some(peer)) = (landing.length(), key.peer()) else {
            return Early::Deferred;
        };
        let link = self.outbox.link(peer, &*self.transport);
        if len <= self.outbox.get(link).limits.inline {
            return Early::Needless;
        }
        let deferred = &self.earliness.deferred;
        let is_next = deferred.is_empty()
            || !(0..Key::SHAPES).any(|shape| deferred.contains_key(&key.widened(shape)));
        // The message has not been checked yet, so the room must hold any that its lane can carry.
        let room = if self.transport.truncates_safely() {
            len
        } else {
            ceiling(len)
        };
        let costs_a_copy =
            room != len && !matches!(landing, Landing::Heap(_)) && scalar.validate.is_none();
        match self.lanes.direct(key, len) {
            Some(lane) if is_next && !(costs_a_copy && helped) => {
                Early::Posted(self.post_payload(id, peer, lane, len, room))
            }
            _ => Early::Deferred,
        }
    }

    /// Returns the ticket of a matched receive's payload, if it was posted early.
    #[inline(always)]
    pub(super) fn end_early(&mut self, id: OpId) -> Option<Ticket> {
        match self.set_early(id, Early::Needless) {
            Early::Posted(ticket) => return Some(ticket),
            Early::Deferred => {
                let key = self.ops[id.0].envelope.key;
                if let Entry::Occupied(mut count) = self.earliness.deferred.entry(key) {
                    *count.get_mut() -= 1;
                    if *count.get() == 0 {
                        count.remove();
                    }
                }
            }
            Early::Needless | Early::Undecided(_) => {}
        }
        None
    }

    #[inline(always)]
    fn set_early(&mut self, id: OpId, new: Early) -> Early {
        match &mut self.ops[id.0].role {
            Role::Receive(_, early) => std::mem::replace(early, new),
            _ => unreachable!("only receives are posted"),
        }
    }
}
