//! Keeps a sender from filling memory with data that no receive has asked for.
//!
//! After each stride of data, a sender puts a *mark* into its stream. The receiver answers with a
//! *receipt*, which says how much of the sender's data it holds. So a sender knows its *pile*: what
//! is unread, in its own copies, or held. With a pile above its allowance it pauses before its next
//! start, for as long as the pile shrinks. If it does not, the receiver may be waiting for something
//! that comes later, so the sender goes on with a larger allowance. A pause therefore never causes a
//! deadlock. Only at the limit does the sender wait for as long as it takes.
//!
//! A payload that the receiver has no room for is *parked*: it stays with its sender, whose wait then
//! takes part in the search for a deadlock.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::envelope::{Context, Envelope, Key, Label};
use super::inbox::Notice;
use super::operation::{Op, OpId, Role};
use super::order::Debts;
use super::outbox::LinkId;
use super::registry;
use super::state::{Core, Driver};
use super::wire::{Control, Record, take_word};
use crate::element::Scalar;
use crate::observe::{Event, size};
use crate::transport::{Lull, Rank};

/// What an unmatched message costs beside its data.
pub(super) const BOOKKEEPING: u64 = 192;
/// How long a pause lasts with no sign of progress, and how long once half the limit is used.
const PATIENCE: Duration = Duration::from_millis(100);
const LAST_PATIENCE: Duration = Duration::from_secs(5);

pub(super) const ADVICE: &str = "Receive sooner, or raise MDMP_UNMATCHED_LIMIT.";

pub(super) struct Flow {
    pub(super) limit: u64,
    pub(super) stride: u64,
    /// What this rank has sent that is unread, or still in its own copies.
    outstanding: u64,
    /// The longest copy so far. One message never counts against the limit.
    longest_copy: u64,
    /// The links whose piles call for a pause, each with its latest send.
    due: Vec<(LinkId, Label)>,
    /// The peers that may be pausing for this rank.
    paused: FxHashSet<Rank>,
    /// How many of this rank's payloads are parked.
    pub(super) parked: u64,
}

/// The state of the two streams between this rank and a peer.
#[derive(Default)]
pub(super) struct Account {
    /// The data sent since the last mark. Borrowed payloads add only to `borrowed`.
    pub(super) gathered: u64,
    borrowed: u64,
    /// The data sent before the last mark, and before the last that was answered.
    marked: u64,
    read: u64,
    copied: u64,
    receipt: Receipt,
    allowance: u64,
    /// Whether the last patience has run out, and the pile has stayed high since.
    is_forsaken: bool,
    /// The last of the peer's marks, what this rank holds of its data, and what it last said of that.
    peer_mark: u64,
    held: u64,
    held_as_told: u64,
}

#[derive(Clone, Copy, Default)]
struct Receipt {
    held: u64,
    /// Whether the receiver holds half its limit, from all its senders together.
    is_crowded: bool,
    /// Whether it has read all and waits for more from this sender, or has finished.
    is_starved: bool,
}

impl Flow {
    pub(super) fn new(limit: u64) -> Self {
        Self {
            limit,
            stride: (limit / 2048).clamp(4 << 10, 1 << 20),
            outstanding: 0,
            longest_copy: 0,
            due: Vec::new(),
            paused: FxHashSet::default(),
            parked: 0,
        }
    }

    fn least_allowance(&self) -> u64 {
        (self.limit / 8).min(32 * self.stride)
    }
}

impl Account {
    fn pile(&self) -> u64 {
        self.marked - self.read + self.copied + self.receipt.held
    }
}

/// The sender's side.
impl Core {
    fn account(&mut self, link: LinkId) -> &mut Account {
        &mut self.outbox.get(link).account
    }

    /// Follows every message that takes the general path, which one in each frame does.
    #[inline(always)]
    pub(super) fn mark_if_due(&mut self, link: LinkId, label: &Label) {
        if self.account(link).gathered >= self.flow.stride {
            self.mark(link, *label);
        }
    }

    /// Counts a payload that leaves from the user's memory. It may yet pile up at its receiver, but
    /// mostly does not, so it earns marks at an eighth of the rate.
    pub(super) fn count_borrowed(&mut self, peer: Rank, len: usize, label: Label) {
        let link = self.outbox.link(peer, &*self.transport);
        self.account(link).borrowed += len as u64;
        if self.account(link).borrowed >= 8 * self.flow.stride {
            self.mark(link, label);
        }
    }

    pub(super) fn count_copy(&mut self, peer: Rank, len: usize, label: Label) -> LinkId {
        let (link, len) = (self.outbox.link(peer, &*self.transport), len as u64);
        self.account(link).copied += len;
        self.flow.outstanding += len;
        self.flow.longest_copy = self.flow.longest_copy.max(len);
        self.account(link).borrowed += 8 * len;
        self.count_borrowed(peer, 0, label);
        link
    }

    pub(super) fn copy_landed(&mut self, link: LinkId, len: usize) {
        self.account(link).copied -= len as u64;
        self.flow.outstanding -= len as u64;
    }

    #[cold]
    fn mark(&mut self, link: LinkId, label: Label) {
        self.send_mark(link, false);
        if self.patience(link).is_some() {
            self.flow.due.retain(|&(other, _)| other != link);
            self.flow.due.push((link, label));
            Debts::PAUSES.incur();
        }
    }

    fn send_mark(&mut self, link: LinkId, is_pausing: bool) {
        let account = self.account(link);
        // No two marks are alike.
        let gathered = std::mem::take(&mut account.gathered) + 1;
        account.borrowed = 0;
        account.marked += gathered;
        let words = [account.marked, is_pausing.into()];
        self.flow.outstanding += gathered;
        let peer = self.outbox.get(link).rank;
        self.tell_flow(peer, Control::Mark, &words);
    }

    fn is_over_limit(&self) -> bool {
        self.flow.outstanding > self.flow.limit.saturating_add(self.flow.longest_copy)
    }

    /// How long to wait for the pile to shrink, if it must.
    fn patience(&mut self, link: LinkId) -> Option<Duration> {
        let (half, least) = (self.flow.limit / 2, self.flow.least_allowance());
        let is_pressed = self.flow.outstanding > half.saturating_add(self.flow.longest_copy);
        let (is_over, stride) = (self.is_over_limit(), self.flow.stride);
        let account = self.account(link);
        let pile = account.pile();
        if pile > half || ((is_pressed || account.receipt.is_crowded) && pile > 2 * stride) {
            return match (account.is_forsaken, is_over) {
                (false, _) => Some(LAST_PATIENCE),
                (true, true) => Some(PATIENCE),
                (true, false) => None,
            };
        }
        account.is_forsaken &= pile > least;
        (pile > account.allowance.max(least)).then_some(PATIENCE)
    }

    /// Pauses for the receivers that are behind. No operation may be half started.
    pub(super) fn pause(&mut self) {
        while let Some((link, label)) = self.flow.due.pop() {
            // A rank that only sends has not yet read its receipts.
            self.poll(Driver::Owner);
            if self.patience(link).is_none() {
                continue;
            }
            self.note(|_| Event::Blocked(label));
            let has_shrunk = self.pause_for(link);
            self.note(|_| Event::Resumed);
            if has_shrunk {
                continue;
            }
            if self.is_over_limit() {
                self.wait_for_room(link, label);
            }
            let is_last = self.patience(link) == Some(LAST_PATIENCE);
            let account = self.account(link);
            account.allowance = account.allowance.max(2 * account.pile());
            account.is_forsaken |= is_last;
        }
    }

    /// Says whether the pile has shrunk enough.
    fn pause_for(&mut self, link: LinkId) -> bool {
        self.send_mark(link, true);
        let (peer, began) = (self.outbox.get(link).rank, Instant::now());
        let (mut least, mut since) = (u64::MAX, began);
        while let Some(patience) = self.patience(link) {
            let (now, account) = (Instant::now(), self.account(link));
            if account.receipt.is_starved && account.read == account.marked {
                return false;
            }
            if account.pile() < least {
                (least, since) = (account.pile(), now);
            }
            let quiet = now - since;
            if quiet > patience {
                return false;
            }
            self.poll(Driver::Owner);
            // The peer, or a rank that it waits for, may be blocked on a send to this one.
            self.absorb();
            self.tell_starved(peer);
            self.flush();
            let settled = !self.guarded(|| registry::serve_others(true)) && self.ready.is_empty();
            self.transport.idle(Lull { quiet, settled });
        }
        true
    }

    /// It is a wait like a send's, so a receiver that can never make room shows as a deadlock.
    #[cold]
    fn wait_for_room(&mut self, link: LinkId, label: Label) {
        let peer = self.outbox.get(link).rank;
        let envelope = Envelope {
            key: Key::new(Context::REMOTE, Some(peer), None),
            named_peer: peer,
            signature: 0,
            scalar: Scalar::of::<u8>(),
            label,
        };
        let op = OpId(self.ops.insert(Op::new(&envelope, Role::Send, None)));
        self.wait_until(op, |core| !core.is_over_limit());
        self.ops[op.0].done = true;
        self.collect(op, |_, _| ());
    }
}

/// The receiver's side.
impl Core {
    pub(super) fn count_held(&mut self, source: Rank, len: usize) {
        let link = self.outbox.link(source, &*self.transport);
        self.account(link).held += len as u64;
    }

    pub(super) fn count_taken(&mut self, source: Rank, len: usize) {
        let (link, stride) = (self.outbox.link(source, &*self.transport), self.flow.stride);
        let account = self.account(link);
        account.held -= len as u64;
        // A rank that works through its inbox reads no marks, so it must speak unasked.
        if account.held + stride <= account.held_as_told {
            self.send_receipt(source, false);
        }
    }

    /// Tells a peer that this rank waits for to go on, if it pauses for this rank.
    fn tell_starved(&mut self, peer: Rank) {
        if self.flow.paused.remove(&peer) {
            self.send_receipt(peer, true);
        }
    }

    /// The same, for a rank that is blocked on this operation, or else has finished.
    pub(super) fn tell_awaited(&mut self, op: Option<OpId>) {
        if self.flow.paused.is_empty() || !self.is_still() {
            return;
        }
        match op.map(|op| self.awaited(op).key.peer()) {
            Some(Some(peer)) => self.tell_starved(peer),
            Some(None) => {}
            None => {
                for peer in std::mem::take(&mut self.flow.paused) {
                    self.send_receipt(peer, true);
                }
            }
        }
        self.flush();
    }

    fn send_receipt(&mut self, peer: Rank, is_starved: bool) {
        let link = self.outbox.link(peer, &*self.transport);
        let is_crowded = self.inbox.held() > self.flow.limit / 2;
        let account = self.account(link);
        account.held_as_told = account.held;
        let (mark, held) = (account.peer_mark, account.held);
        let words = [mark, held, is_crowded.into(), is_starved.into()];
        self.tell_flow(peer, Control::Receipt, &words);
    }

    pub(super) fn tell_parked(&mut self, source: Rank, is_parked: bool) {
        self.tell_flow(source, Control::Parked, &[is_parked.into()]);
    }

    #[cold]
    pub(super) fn fail_held(&mut self, notice: &Notice) -> ! {
        let worst = self.inbox.heaviest().unwrap_or(*notice);
        let (sender, limit) = (self.describe_message(&worst).1, size(self.flow.limit));
        let what = format!(
            "holds more unmatched data than MDMP_UNMATCHED_LIMIT allows ({limit}).\n      \
             The largest part is from rank {}, sent by {sender}.\n      {ADVICE}",
            worst.key.peer
        );
        self.fail(what)
    }
}

impl Core {
    /// These count as messages, so that neither a deadlock nor the end is found with one in transit.
    fn tell_flow(&mut self, peer: Rank, kind: Control, words: &[u64]) {
        // A warm program does not allocate.
        let mut record = [kind as u8; 1 + 4 * size_of::<u64>()];
        let record = &mut record[..1 + size_of_val(words)];
        for (room, word) in record[1..].chunks_mut(size_of::<u64>()).zip(words) {
            room.copy_from_slice(&word.to_ne_bytes());
        }
        self.quiescence.sent += 1;
        let link = self.outbox.link(peer, &*self.transport);
        self.write_aside(link, Record::Control(record), record.len());
    }

    /// Returns `None` if the record is damaged.
    pub(super) fn read_flow(&mut self, source: Rank, kind: Control, mut body: &[u8]) -> Option<()> {
        self.quiescence.received += 1;
        let link = self.outbox.link(source, &*self.transport);
        let mut word = || take_word(&mut body);
        match kind {
            Control::Mark => {
                self.account(link).peer_mark = word()?;
                self.flow.paused.remove(&source);
                self.flow.paused.extend((word()? != 0).then_some(source));
                self.send_receipt(source, false);
            }
            Control::Receipt => {
                let account = self.account(link);
                let read = word().filter(|read| (account.read..=account.marked).contains(read))?;
                account.receipt = Receipt {
                    held: word().filter(|&held| held < 1 << 62)?,
                    is_crowded: word()? != 0,
                    is_starved: word()? != 0,
                };
                self.flow.outstanding -= read - std::mem::replace(&mut account.read, read);
            }
            _ if word()? != 0 => self.flow.parked += 1,
            _ => self.flow.parked = self.flow.parked.checked_sub(1)?,
        }
        Some(())
    }
}
