//! Messages that arrived before their receive.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::Key;
use super::flow::BOOKKEEPING;
use super::matching::Unmatched;
use super::operation::{Arrival, OpId};
use super::report::Site;
use super::state::{Core, Driver, Flight};
use super::wire::{Content, Header};
use crate::bytes::{Bytes, Span};
use crate::transport::{Lane, Rank};

#[derive(Clone, Copy)]
pub(super) struct MessageId(usize);

/// A message, apart from its data.
#[derive(Clone, Copy)]
pub(super) struct Notice {
    pub(super) key: Key,
    pub(super) header: Header,
    pub(super) len: usize,
    /// For an observer, its place among the messages from its sender.
    pub(super) number: u64,
}

struct Message {
    notice: Notice,
    serial: u64,
    body: Body,
    /// The memory that it takes up here.
    weight: usize,
    /// Whether that includes a payload.
    is_payload: bool,
}

enum Body {
    Held(Bytes),
    /// Still with its sender, which may be blocked on it.
    Announced(Lane),
    /// The same, and its sender knows that there is no room for it.
    Parked(Lane),
    /// On its way into the heap, perhaps with a receive waiting behind it.
    Absorbing(Option<OpId>),
}

pub(super) struct Inbox {
    messages: Slab<Message>,
    unmatched: Unmatched<MessageId>,
    /// Announced messages in order of arrival, among stale entries that their serials give away.
    announcements: VecDeque<(MessageId, u64)>,
    announced: usize,
    /// Likewise, and all older than those.
    parked: VecDeque<(MessageId, u64)>,
    /// Whether room has been freed since the oldest of them was last tried.
    has_new_room: bool,
    /// The memory of the messages, and of the payloads among them.
    held: u64,
    held_payloads: u64,
    serial: u64,
    sites: FxHashMap<(Rank, u32, u32), Site>,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            messages: Slab::new(),
            unmatched: Unmatched::new(),
            announcements: VecDeque::new(),
            announced: 0,
            parked: VecDeque::new(),
            has_new_room: false,
            held: 0,
            held_payloads: 0,
            serial: 0,
            sites: FxHashMap::default(),
        }
    }

    /// Says whether the description was whole.
    #[cold]
    pub(super) fn learn_site(&mut self, source: Rank, header: Header, body: &[u8]) -> bool {
        let Some(site) = Site::from_bytes(body) else {
            return false;
        };
        self.sites
            .insert((source, header.site, header.variant()), site);
        true
    }

    pub(super) fn site(&self, notice: &Notice) -> Option<&Site> {
        let header = notice.header;
        self.sites
            .get(&(notice.key.peer, header.site, header.variant()))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether a sender may be blocked on a message that no receive wants yet.
    #[inline]
    pub(super) fn has_announced(&self) -> bool {
        self.announced > 0 || self.has_new_room
    }

    pub(super) fn held(&self) -> u64 {
        self.held
    }

    /// The oldest message that there is no room for.
    pub(super) fn first_parked(&self) -> Option<Notice> {
        let is_current = |entry: &&_| Self::is_current(&self.messages, **entry);
        let &(id, _) = self.parked.iter().find(is_current)?;
        Some(self.messages[id.0].notice)
    }

    /// A message from the place and rank whose messages take up the most memory.
    pub(super) fn heaviest(&self) -> Option<Notice> {
        let mut sites = FxHashMap::default();
        for (_, Message { notice, weight, .. }) in &self.messages {
            let site = (notice.key.peer, notice.header.site);
            sites.entry(site).or_insert((0, *notice)).0 += weight;
        }
        let heaviest = sites.into_values().max_by_key(|&(weight, _)| weight);
        heaviest.map(|(_, notice)| notice)
    }

    pub(super) fn unreceived(&self) -> Vec<Notice> {
        let ids = self.unmatched.in_order().into_iter();
        ids.map(|id| self.messages[id.0].notice).collect()
    }

    #[inline]
    pub(super) fn take(&mut self, pattern: Key) -> Option<MessageId> {
        self.unmatched.take(pattern)
    }

    fn is_current(messages: &Slab<Message>, (id, serial): (MessageId, u64)) -> bool {
        messages
            .get(id.0)
            .is_some_and(|message| message.serial == serial)
    }
}

impl Core {
    /// Reads what has arrived, until a message matches the pattern.
    pub(super) fn read_up_to(&mut self, pattern: Key) {
        /// MPI hands a long backlog over in parts, each of which its sender must push.
        const BACKLOG: u32 = 32;
        /// All that it may spend on those gaps, and on frames that hold no message for this rank's program.
        const PATIENCE: Duration = Duration::from_millis(2);
        self.flush();
        let (mut frames, mut wasted) = (0, Duration::ZERO);
        while self.inbox.unmatched.peek(pattern).is_none() && wasted < PATIENCE {
            let (began, before) = (
                (frames >= BACKLOG).then(Instant::now),
                (self.inbox.serial, self.posted.len()),
            );
            let moved = self.step(Driver::Owner);
            match began {
                None if !moved => return,
                None => frames += 1,
                Some(began) if before == (self.inbox.serial, self.posted.len()) => {
                    wasted += began.elapsed()
                }
                Some(_) => {}
            }
        }
    }

    /// The oldest message that the pattern matches, with its length in scalars.
    pub(super) fn probe(&mut self, pattern: Key) -> Option<Arrival> {
        let id = self.inbox.unmatched.peek(pattern)?;
        let notice = self.inbox.messages[id.0].notice;
        let Some(site) = self.inbox.site(&notice) else {
            self.fail_damaged(notice.key.peer);
        };
        Some(Arrival {
            source: notice.key.peer,
            tag: notice.header.tag,
            len: site.count(notice.len),
        })
    }

    pub(super) fn keep(&mut self, notice: Notice, content: Content<'_>) {
        let inbox = &mut self.inbox;
        inbox.serial += 1;
        let (id, serial) = (MessageId(inbox.messages.vacant_key()), inbox.serial);
        let body = match content {
            Content::Inline(bytes) => Body::Held(self.pool.copy_of(bytes)),
            Content::Weightless(_) => Body::Held(Bytes::new()),
            Content::Payload { lane, .. } => {
                if inbox.announcements.len() > 2 * inbox.announced + 16 {
                    let messages = &inbox.messages;
                    inbox
                        .announcements
                        .retain(|&entry| Inbox::is_current(messages, entry));
                }
                inbox.announcements.push_back((id, serial));
                inbox.announced += 1;
                Body::Announced(lane)
            }
        };
        let data = if let Body::Held(bytes) = &body {
            bytes.len()
        } else {
            0
        };
        let weight = BOOKKEEPING as usize + data;
        inbox.messages.insert(Message {
            notice,
            serial,
            body,
            weight,
            is_payload: false,
        });
        inbox.unmatched.push(notice.key, id);
        inbox.held += weight as u64;
        // Payloads have a limit of their own, since they can be left with their senders.
        if inbox.held - inbox.held_payloads > self.flow.limit {
            self.fail_held(&notice);
        }
        self.count_held(notice.key.peer, weight);
    }

    fn forget(&mut self, id: MessageId) -> Body {
        let inbox = &mut self.inbox;
        let message = inbox.messages.remove(id.0);
        inbox.held -= message.weight as u64;
        if message.is_payload {
            inbox.held_payloads -= message.notice.len as u64;
        }
        inbox.has_new_room = !inbox.parked.is_empty();
        self.count_taken(message.notice.key.peer, message.weight);
        message.body
    }

    /// Gives a waiting message to a new receive.
    pub(super) fn claim(&mut self, id: MessageId, op: OpId) {
        let notice = self.inbox.messages[id.0].notice;
        self.accept(op, &notice);
        if let Body::Absorbing(claimant) = &mut self.inbox.messages[id.0].body {
            *claimant = Some(op);
            return;
        }
        match self.forget(id) {
            Body::Held(bytes) => self.deliver_owned(op, bytes),
            Body::Announced(lane) => {
                self.inbox.announced -= 1;
                // MPI may do the whole copy in this call, during which the peer could do its own.
                self.flush();
                self.receive_payload(op, lane);
            }
            Body::Parked(lane) => {
                self.tell_parked(notice.key.peer, false);
                self.receive_payload(op, lane);
            }
            Body::Absorbing(_) => unreachable!("handled above"),
        }
    }

    /// Takes announced payloads into the heap, oldest first, which frees their senders. Those that
    /// the limit leaves no room for are parked.
    pub(super) fn absorb(&mut self) {
        while let Some(entry @ (id, _)) = self.inbox.parked.pop_front() {
            if Inbox::is_current(&self.inbox.messages, entry) && !self.absorb_one(id) {
                self.inbox.parked.push_front(entry);
                break;
            }
        }
        while let Some(entry @ (id, _)) = self.inbox.announcements.pop_front() {
            if !Inbox::is_current(&self.inbox.messages, entry)
                || (self.inbox.parked.is_empty() && self.absorb_one(id))
            {
                continue;
            }
            let Message { notice, body, .. } = &mut self.inbox.messages[id.0];
            let (source, &mut Body::Announced(lane)) = (notice.key.peer, &mut *body) else {
                unreachable!("a current entry is announced");
            };
            *body = Body::Parked(lane);
            self.inbox.parked.push_back(entry);
            self.tell_parked(source, true);
        }
        (self.inbox.announced, self.inbox.has_new_room) = (0, false);
    }

    /// The same, but ends the job rather than leave one.
    pub(super) fn absorb_all(&mut self) {
        self.absorb();
        if let Some(notice) = self.inbox.first_parked() {
            self.fail_held(&notice);
        }
    }

    /// Says whether there was room. One payload may be longer than the limit.
    fn absorb_one(&mut self, id: MessageId) -> bool {
        let inbox = &mut self.inbox;
        let message = &mut inbox.messages[id.0];
        let (source, len) = (message.notice.key.peer, message.notice.len);
        if inbox.held_payloads > 0 && inbox.held_payloads + len as u64 > self.flow.limit {
            return false;
        }
        (message.weight, message.is_payload) = (message.weight + len, true);
        inbox.held += len as u64;
        inbox.held_payloads += len as u64;
        let lane = match std::mem::replace(&mut message.body, Body::Absorbing(None)) {
            Body::Announced(lane) => lane,
            Body::Parked(lane) => {
                self.tell_parked(source, false);
                lane
            }
            Body::Held(_) | Body::Absorbing(_) => unreachable!("it is still with its sender"),
        };
        self.count_held(source, len);
        self.expect_memory(source, len);
        let mut bytes = self.pool.take(len);
        // SAFETY: the flight owns the buffer until the payload has landed.
        let ticket = unsafe {
            self.transport
                .receive_payload(source, lane, Span::writing(&mut bytes))
        };
        self.launch(ticket, Flight::Absorbed(id, bytes));
        true
    }

    pub(super) fn payload_absorbed(&mut self, id: MessageId, bytes: Bytes) {
        let body = &mut self.inbox.messages[id.0].body;
        if let Body::Absorbing(Some(op)) = *body {
            self.forget(id);
            self.deliver_owned(op, bytes);
        } else {
            *body = Body::Held(bytes);
        }
    }
}
