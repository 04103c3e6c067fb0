//! Messages that arrived before their receive.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::Key;
use super::matching::Unmatched;
use super::operation::{Arrival, OpId};
use super::report::Site;
use super::state::{Core, Flight};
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
}

struct Message {
    notice: Notice,
    serial: u64,
    body: Body,
}

enum Body {
    Held(Bytes),
    /// Still with its sender, which may be blocked on it.
    Announced(Lane),
    /// On its way into the heap, perhaps with a receive waiting behind it.
    Absorbing(Option<OpId>),
}

pub(super) struct Inbox {
    messages: Slab<Message>,
    unmatched: Unmatched<MessageId>,
    /// Announced messages in order of arrival, among stale entries that their serials give away.
    announcements: VecDeque<(MessageId, u64)>,
    announced: usize,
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
            .insert((source, header.site, header.signature), site);
        true
    }

    pub(super) fn site(&self, notice: &Notice) -> Option<&Site> {
        let Header {
            site, signature, ..
        } = notice.header;
        self.sites.get(&(notice.key.peer, site, signature))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether a sender may be blocked on a message that no receive wants yet.
    #[inline]
    pub(super) fn has_announced(&self) -> bool {
        self.announced > 0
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
    /// The oldest message that the pattern matches, with its length in scalars.
    pub(crate) fn probe(&mut self, pattern: Key) -> Option<Arrival> {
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
        inbox.messages.insert(Message {
            notice,
            serial,
            body,
        });
        inbox.unmatched.push(notice.key, id);
    }

    /// Gives a waiting message to a new receive.
    pub(super) fn claim(&mut self, id: MessageId, op: OpId) {
        let notice = self.inbox.messages[id.0].notice;
        self.accept(op, &notice);
        if let Body::Absorbing(claimant) = &mut self.inbox.messages[id.0].body {
            *claimant = Some(op);
            return;
        }
        match self.inbox.messages.remove(id.0).body {
            Body::Held(bytes) => self.deliver_owned(op, bytes),
            Body::Announced(lane) => {
                self.inbox.announced -= 1;
                // MPI may do the whole copy in this call, during which the peer could do its own.
                self.flush();
                self.receive_payload(op, lane);
            }
            Body::Absorbing(_) => unreachable!("handled above"),
        }
    }

    /// Takes every announced payload into the heap, which frees its sender.
    pub(super) fn absorb(&mut self) {
        while let Some(entry @ (id, _)) = self.inbox.announcements.pop_front() {
            if !Inbox::is_current(&self.inbox.messages, entry) {
                continue;
            }
            let message = &mut self.inbox.messages[id.0];
            let Body::Announced(lane) = std::mem::replace(&mut message.body, Body::Absorbing(None))
            else {
                unreachable!("a current entry is announced");
            };
            let (source, mut bytes) = (message.notice.key.peer, self.pool.take(message.notice.len));
            // SAFETY: the flight owns the buffer until the payload has landed.
            let ticket = unsafe {
                self.transport
                    .receive_payload(source, lane, Span::writing(&mut bytes))
            };
            self.launch(ticket, Flight::Absorbed(id, bytes));
        }
        self.inbox.announced = 0;
    }

    pub(super) fn payload_absorbed(&mut self, id: MessageId, bytes: Bytes) {
        let body = &mut self.inbox.messages[id.0].body;
        if let Body::Absorbing(Some(op)) = *body {
            self.inbox.messages.remove(id.0);
            self.deliver_owned(op, bytes);
        } else {
            *body = Body::Held(bytes);
        }
    }
}
