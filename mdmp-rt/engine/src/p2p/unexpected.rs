//! Messages that arrived before their receive.
//!
//! An eager one is copied into a buffer. The payload of a long one stays with its sender, whose send is blocked. So
//! a rank that has itself been blocked for a moment *buffers* those payloads too, which is why a send never
//! deadlocks. A payload that `MDMP_UNMATCHED_LIMIT` leaves no room for is *parked*: its sender is told, and its wait
//! then takes part in the search for a deadlock.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::{Envelope, Transfer};
use super::flow::{ADVICE, tell_parked};
use super::matching::MatchQueue;
use super::receive::Receive;
use super::{Kind, Landing, Length, Listener, Messages, RawStatus, Report, RequestId};
use crate::datatype::Datatype;
use crate::label::Label;
use crate::memory::{ByteBuf, bytes_of};
use crate::observe::size;
use crate::port::{BOOKKEEPING, Content, Header};
use crate::transport::Lane;

/// A message, apart from its data.
#[derive(Clone, Copy)]
pub(crate) struct Notice {
    pub(crate) envelope: Envelope,
    pub(crate) header: Header,
    pub(super) len: usize,
    /// For an observer, its place among the messages from its sender.
    pub(super) number: u64,
}

struct UnexpectedMessage {
    notice: Notice,
    /// Its place in the order of arrival.
    serial: u64,
    body: Body,
    /// The memory that it takes up here, and how much of that is a payload's.
    weight: usize,
    payload: usize,
}

enum Body {
    Held(ByteBuf),
    /// Still with its sender, which may be blocked on it.
    Announced(Lane),
    /// On its way into a buffer, perhaps with a receive waiting behind it.
    Arriving(Option<RequestId>),
}

#[derive(Default)]
pub(super) struct Unexpected {
    messages: Slab<UnexpectedMessage>,
    unmatched: MatchQueue<usize>,
    /// The slots of the payloads that are still with their senders, by serial number.
    announced: BTreeMap<u64, usize>,
    /// The same for those whose senders know that there is no room. They are all older.
    parked: BTreeMap<u64, usize>,
    /// Whether room has been freed since the oldest of them was last tried.
    has_new_room: bool,
    /// The memory of the payloads among the messages.
    held_payloads: u64,
    /// How many have arrived.
    serial: u64,
}

impl Unexpected {
    #[inline(always)]
    pub(super) fn take(&mut self, pattern: Envelope) -> Option<usize> {
        if self.messages.is_empty() {
            return None;
        }
        self.unmatched.take(pattern)
    }

    /// A message from the place and rank whose messages take up the most memory.
    fn heaviest(&self) -> Option<Notice> {
        let mut sites = FxHashMap::default();
        for (_, UnexpectedMessage { notice, weight, .. }) in &self.messages {
            let site = (notice.envelope.peer, notice.header.site);
            sites.entry(site).or_insert((0, *notice)).0 += weight;
        }
        let heaviest = sites.into_values().max_by_key(|&(weight, _)| weight);
        heaviest.map(|(_, notice)| notice)
    }
}

impl Messages {
    /// The unexpected messages, oldest first.
    pub(crate) fn unreceived(&self) -> Vec<Notice> {
        let notice = |(_, slot): (_, usize)| self.unexpected.messages[slot].notice;
        self.unexpected.unmatched.iter().map(notice).collect()
    }

    /// The oldest of them that there is no room for.
    pub(crate) fn first_parked(&self) -> Option<Notice> {
        let (_, &slot) = self.unexpected.parked.first_key_value()?;
        Some(self.unexpected.messages[slot].notice)
    }

    /// Whether a sender may be blocked on a message that no receive wants yet.
    #[inline]
    pub(crate) fn blocks_a_sender(&self) -> bool {
        !self.unexpected.announced.is_empty() || self.unexpected.has_new_room
    }

    /// Changes whenever a message of the program's arrives.
    pub(crate) fn arrivals(&self) -> (u64, usize) {
        (self.unexpected.serial, self.posted.len())
    }

    /// The oldest message that the pattern matches, with its length in scalars.
    pub(crate) fn probe(&mut self, pattern: Envelope) -> Option<RawStatus> {
        let slot = self.unexpected.unmatched.peek(pattern)?;
        let notice = self.unexpected.messages[slot].notice;
        let Some(site) = self.sites.of(&notice) else {
            self.port.fail_damaged(notice.envelope.peer);
        };
        Some(RawStatus {
            source: notice.envelope.peer,
            tag: notice.header.tag,
            len: site.count(notice.len),
        })
    }

    #[inline(never)]
    pub(super) fn keep(&mut self, notice: Notice, content: Content<'_>) {
        let queue = &mut self.unexpected;
        queue.serial += 1;
        let (slot, serial) = (queue.messages.vacant_key(), queue.serial);
        let (body, bytes) = match content {
            Content::Eager(it) => (Body::Held(self.port.pool.copy_of(bytes_of(it))), it.len()),
            Content::Count(_) => (Body::Held(ByteBuf::default()), 0),
            Content::Rendezvous { lane, .. } => {
                queue.announced.insert(serial, slot);
                (Body::Announced(lane), 0)
            }
        };
        let weight = BOOKKEEPING + bytes;
        queue.messages.insert(UnexpectedMessage {
            notice,
            serial,
            body,
            weight,
            payload: 0,
        });
        queue.unmatched.push(notice.envelope, slot);
        self.flow.count_held(notice.envelope.peer, weight);
        // Payloads have a limit of their own, since they can be left with their senders.
        if self.flow.held - queue.held_payloads > self.flow.limit {
            self.fail_held(notice);
        }
    }

    fn forget(&mut self, slot: usize) {
        let queue = &mut self.unexpected;
        let message = queue.messages.remove(slot);
        queue.held_payloads -= message.payload as u64;
        queue.has_new_room = !queue.parked.is_empty();
        (self.flow).count_taken(&mut self.port, message.notice.envelope.peer, message.weight);
    }

    /// Notes that a payload is about to leave its sender, and tells that one if it was parked.
    fn call_for(&mut self, slot: usize) {
        let queue = &mut self.unexpected;
        let UnexpectedMessage { notice, serial, .. } = queue.messages[slot];
        if queue.announced.remove(&serial).is_none() && queue.parked.remove(&serial).is_some() {
            tell_parked(&mut self.port, notice.envelope.peer, false);
        }
    }

    /// Gives a waiting message to a new receive.
    #[inline(never)]
    pub(super) fn claim(&mut self, slot: usize, receive: Receive) {
        self.accept(receive, self.unexpected.messages[slot].notice);
        match &mut self.unexpected.messages[slot].body {
            Body::Arriving(claimant) => *claimant = Some(receive.request),
            Body::Held(buffer) => {
                let buffer = std::mem::take(buffer);
                self.forget(slot);
                self.deliver_held(receive, buffer);
            }
            &mut Body::Announced(lane) => {
                self.call_for(slot);
                self.forget(slot);
                // MPI may do the whole copy in this call, during which the peer could do its own.
                self.flush();
                self.receive_payload(receive.request, lane);
            }
        }
    }

    /// Takes announced payloads into buffers, oldest first, which frees their senders. Those that the limit leaves
    /// no room for are parked.
    pub(crate) fn buffer_payloads(&mut self) {
        let oldest = |it: &Unexpected| {
            it.parked
                .values()
                .chain(it.announced.values())
                .next()
                .copied()
        };
        while oldest(&self.unexpected).is_some_and(|slot| self.buffer_payload(slot)) {}
        let queue = &mut self.unexpected;
        while let Some((serial, slot)) = queue.announced.pop_first() {
            queue.parked.insert(serial, slot);
            let sender = queue.messages[slot].notice.envelope.peer;
            tell_parked(&mut self.port, sender, true);
        }
        queue.has_new_room = false;
    }

    /// The same, but ends the job rather than leave one.
    pub(super) fn buffer_all_payloads(&mut self) {
        self.buffer_payloads();
        if let Some(notice) = self.first_parked() {
            self.fail_held(notice);
        }
    }

    /// Says whether there was room. One payload may be longer than the limit.
    fn buffer_payload(&mut self, slot: usize) -> bool {
        let queue = &mut self.unexpected;
        let message = &mut queue.messages[slot];
        let (envelope, len) = (message.notice.envelope, message.notice.len);
        if queue.held_payloads > 0 && queue.held_payloads + len as u64 > self.flow.limit {
            return false;
        }
        (message.weight, message.payload) = (message.weight + len, len);
        queue.held_payloads += len as u64;
        let Body::Announced(lane) = std::mem::replace(&mut message.body, Body::Arriving(None))
        else {
            unreachable!("it is still with its sender");
        };
        self.call_for(slot);
        self.flow.count_held(envelope.peer, len);
        let transfer = Transfer::new(envelope, 0, Datatype::BYTE, Label::here("buffering"));
        let landing = Landing::Buffer(Length::Exactly(len));
        let id = self.requests.insert(&transfer, Kind::Receive(landing));
        let request = &mut self.requests[id];
        (request.status.source, request.status.len) = (envelope.peer, len);
        (request.listener, request.is_freed) = (Some(Listener::Unexpected(slot)), true);
        self.receive_payload(id, lane);
        true
    }

    pub(super) fn payload_buffered(&mut self, slot: usize, payload: ByteBuf) {
        let body = &mut self.unexpected.messages[slot].body;
        if let Body::Arriving(Some(request)) = *body {
            self.forget(slot);
            self.deliver_buffer(request, payload);
        } else {
            *body = Body::Held(payload);
        }
    }

    #[cold]
    fn fail_held(&mut self, latest: Notice) -> ! {
        let worst = self.unexpected.heaviest().unwrap_or(latest);
        let what = format!(
            "holds more unmatched data than MDMP_UNMATCHED_LIMIT allows ({}).\n      \
             The largest part is from rank {}, sent by {}.\n      {ADVICE}",
            size(self.flow.limit),
            worst.envelope.peer,
            Report(self).sender(&worst),
        );
        self.port.fail(what)
    }
}
