//! Messages that arrived before their receive.
//!
//! An eager one is copied into a buffer. The payload of a long one stays with its sender, whose send is blocked. So
//! a rank that has itself been blocked for a moment *buffers* those payloads too, which is why a send never
//! deadlocks. A payload that `MDMP_UNMATCHED_LIMIT` leaves no room for is *parked*: its sender is told, and its wait
//! then takes part in the search for a deadlock.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::{Envelope, Transfer};
use super::flow::ADVICE;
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
    /// Tells it from a later one in the same slot.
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
    /// The same, and its sender knows that there is no room for it.
    Parked(Lane),
    /// On its way into a buffer, perhaps with a receive waiting behind it.
    Arriving(Option<RequestId>),
}

/// A message's slot and its serial number. A queue of these may hold stale ones.
type Entry = (usize, u64);

pub(super) struct Unexpected {
    messages: Slab<UnexpectedMessage>,
    unmatched: MatchQueue<usize>,
    /// In order of arrival, and how many of them are not stale.
    announced: VecDeque<Entry>,
    announced_count: usize,
    /// Likewise, and all older than those.
    parked: VecDeque<Entry>,
    /// Whether room has been freed since the oldest of them was last tried.
    has_new_room: bool,
    /// The memory of the payloads among the messages.
    held_payloads: u64,
    /// How many have arrived.
    serial: u64,
}

impl Unexpected {
    pub(super) fn new() -> Self {
        Self {
            messages: Slab::new(),
            unmatched: MatchQueue::new(),
            announced: VecDeque::new(),
            announced_count: 0,
            parked: VecDeque::new(),
            has_new_room: false,
            held_payloads: 0,
            serial: 0,
        }
    }

    #[inline(always)]
    pub(super) fn take(&mut self, pattern: Envelope) -> Option<usize> {
        if self.messages.is_empty() {
            return None;
        }
        self.unmatched.take(pattern)
    }

    /// The oldest message that there is no room for.
    pub(super) fn first_parked(&self) -> Option<Notice> {
        let &(slot, _) = (self.parked.iter()).find(|it| is_current(&self.messages, **it))?;
        Some(self.messages[slot].notice)
    }

    /// All of them, oldest first.
    pub(super) fn notices(&self) -> Vec<Notice> {
        (self
            .unmatched
            .iter()
            .map(|(_, slot)| self.messages[slot].notice))
        .collect()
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

fn is_current(messages: &Slab<UnexpectedMessage>, (slot, serial): Entry) -> bool {
    messages.get(slot).is_some_and(|it| it.serial == serial)
}

impl Messages {
    /// Whether a sender may be blocked on a message that no receive wants yet.
    #[inline]
    pub(crate) fn blocks_a_sender(&self) -> bool {
        self.unexpected.announced_count > 0 || self.unexpected.has_new_room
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
                if queue.announced.len() > 2 * queue.announced_count + 16 {
                    (queue.announced).retain(|&it| is_current(&queue.messages, it));
                }
                queue.announced.push_back((slot, serial));
                queue.announced_count += 1;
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
        if self.flow.held() - queue.held_payloads > self.flow.limit() {
            self.fail_held(notice);
        }
    }

    fn forget(&mut self, slot: usize) -> Body {
        let queue = &mut self.unexpected;
        let message = queue.messages.remove(slot);
        queue.held_payloads -= message.payload as u64;
        queue.has_new_room = !queue.parked.is_empty();
        (self.flow).count_taken(&mut self.port, message.notice.envelope.peer, message.weight);
        message.body
    }

    /// Gives a waiting message to a new receive.
    #[inline(never)]
    pub(super) fn claim(&mut self, slot: usize, receive: Receive) {
        let notice = self.unexpected.messages[slot].notice;
        self.accept(receive, notice);
        if let Body::Arriving(claimant) = &mut self.unexpected.messages[slot].body {
            *claimant = Some(receive.request);
            return;
        }
        match self.forget(slot) {
            Body::Held(buffer) => self.deliver_held(receive, buffer),
            Body::Announced(lane) => {
                self.unexpected.announced_count -= 1;
                // MPI may do the whole copy in this call, during which the peer could do its own.
                self.flush();
                self.receive_payload(receive.request, lane);
            }
            Body::Parked(lane) => {
                self.flow
                    .tell_parked(&mut self.port, notice.envelope.peer, false);
                self.receive_payload(receive.request, lane);
            }
            Body::Arriving(_) => unreachable!("handled above"),
        }
    }

    /// Takes announced payloads into buffers, oldest first, which frees their senders. Those that the limit leaves
    /// no room for are parked.
    pub(crate) fn buffer_payloads(&mut self) {
        while let Some(entry) = self.unexpected.parked.pop_front() {
            if is_current(&self.unexpected.messages, entry) && !self.buffer_payload(entry.0) {
                self.unexpected.parked.push_front(entry);
                break;
            }
        }
        while let Some(entry) = self.unexpected.announced.pop_front() {
            if !is_current(&self.unexpected.messages, entry)
                || (self.unexpected.parked.is_empty() && self.buffer_payload(entry.0))
            {
                continue;
            }
            let UnexpectedMessage { notice, body, .. } = &mut self.unexpected.messages[entry.0];
            let &mut Body::Announced(lane) = body else {
                unreachable!("a current entry is announced");
            };
            *body = Body::Parked(lane);
            self.flow
                .tell_parked(&mut self.port, notice.envelope.peer, true);
            self.unexpected.parked.push_back(entry);
        }
        (
            self.unexpected.announced_count,
            self.unexpected.has_new_room,
        ) = (0, false);
    }

    /// The same, but ends the job rather than leave one.
    pub(super) fn buffer_all_payloads(&mut self) {
        self.buffer_payloads();
        if let Some(notice) = self.unexpected.first_parked() {
            self.fail_held(notice);
        }
    }

    /// Says whether there was room. One payload may be longer than the limit.
    fn buffer_payload(&mut self, slot: usize) -> bool {
        let queue = &mut self.unexpected;
        let message = &mut queue.messages[slot];
        let (envelope, len) = (message.notice.envelope, message.notice.len);
        if queue.held_payloads > 0 && queue.held_payloads + len as u64 > self.flow.limit() {
            return false;
        }
        (message.weight, message.payload) = (message.weight + len, len);
        queue.held_payloads += len as u64;
        let lane = match std::mem::replace(&mut message.body, Body::Arriving(None)) {
            Body::Announced(lane) => lane,
            Body::Parked(lane) => {
                self.flow.tell_parked(&mut self.port, envelope.peer, false);
                lane
            }
            Body::Held(_) | Body::Arriving(_) => unreachable!("it is still with its sender"),
        };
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
            size(self.flow.limit()),
            worst.envelope.peer,
            Report(self).sender(&worst),
        );
        self.port.fail(what)
    }
}
