//! Flow control: keeps a fast sender from filling memory with messages that no receive has asked for.
//!
//! Credits, as MPI libraries use them, would block a sender whose receiver first needs a later message, and that
//! would be a deadlock. So a sender here only *pauses*, and only while pausing helps.
//!
//! 1. After each *stride* of data, 1 MiB by default, the sender puts a *mark* into its stream.
//! 2. The receiver answers a mark with a *receipt*, which says how much of that sender's data it holds unmatched.
//! 3. So the sender knows its *backlog*: what the receiver has not read yet, what it holds, and what the sender keeps
//!    in copies of its own. If that exceeds an allowance, the sender pauses before its next start.
//! 4. The pause lasts as long as the backlog shrinks. If it does not, or if the receiver says that it is waiting for
//!    this very sender, the sender doubles its allowance and goes on.
//!
//! Only at `MDMP_UNMATCHED_LIMIT` does a sender wait for as long as it takes. This file keeps the accounts, and
//! `engine::wait` does the pausing.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::envelope::Transfer;
use crate::label::{Label, Rank};
use crate::memory::take_word;
use crate::port::{Control, LinkId, Port};

/// How long a pause lasts with no sign of progress, and how long once half the limit is used.
const PATIENCE: Duration = Duration::from_millis(100);
const LAST_PATIENCE: Duration = Duration::from_secs(5);

/// A payload from the program's memory piles up only if its receiver has to buffer it, which is rare. So it counts
/// towards the next mark at this fraction of its length.
const PAYLOAD_DISCOUNT: u64 = 8;

pub(crate) const ADVICE: &str = "Receive sooner, or raise MDMP_UNMATCHED_LIMIT.";

#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) limit: u64,
    stride: u64,
    receivers: FxHashMap<Rank, Receiver>,
    senders: FxHashMap<Rank, SenderAccount>,
    /// What this rank has sent that is unread, or still in its own copies.
    outstanding: u64,
    /// The longest copy so far. One message never counts against the limit.
    longest_copy: u64,
    /// What this rank holds unmatched, from all its senders.
    pub(super) held: u64,
    /// The receivers whose backlogs call for a pause, each with the latest send to it.
    due: Vec<(Rank, Label)>,
    /// The senders that may be pausing for this rank.
    pausing: FxHashSet<Rank>,
    /// How many of this rank's payloads are parked.
    pub(super) parked: u64,
}

/// What this rank knows of a peer that it sends to.
#[derive(Default)]
struct Receiver {
    /// The discounted length of the payloads since the last mark.
    payloads: u64,
    /// The weight of the records before the last mark, and before the last one that was answered.
    marked: u64,
    read: u64,
    /// The bytes of this rank's copies that are on their way.
    copied: u64,
    /// What the last receipt said that it holds of this rank's data.
    held: u64,
    /// Whether it holds half its limit, from all its senders together.
    is_crowded: bool,
    /// Whether it has read all and waits for more from this rank, or has finished.
    is_starved: bool,
    allowance: u64,
    /// Whether the longest pause has not helped, and the backlog has stayed high since.
    is_stuck: bool,
}

/// The same of a peer that it receives from.
#[derive(Default)]
struct SenderAccount {
    last_mark: u64,
    /// What this rank holds of its data, and what the last receipt said of that.
    held: u64,
    held_as_told: u64,
}

impl Receiver {
    fn backlog(&self) -> u64 {
        self.marked - self.read + self.copied + self.held
    }
}

impl Flow {
    pub(super) fn new(limit: u64) -> Self {
        Self {
            limit,
            stride: (limit / 2048).clamp(4 << 10, 1 << 20),
            ..Self::default()
        }
    }

    /// Returns `None` if the record is damaged.
    pub(crate) fn read(
        &mut self,
        port: &mut Port,
        source: Rank,
        kind: Control,
        mut body: &[u8],
    ) -> Option<()> {
        port.received += 1;
        let mut word = || take_word(&mut body);
        match kind {
            Control::Mark => {
                self.senders.entry(source).or_default().last_mark = word()?;
                self.pausing.remove(&source);
                self.pausing.extend((word()? != 0).then_some(source));
                self.send_receipt(port, source, false);
            }
            Control::Receipt => {
                let it = self.receivers.entry(source).or_default();
                let read = word().filter(|read| (it.read..=it.marked).contains(read))?;
                it.held = word().filter(|&held| held < 1 << 62)?;
                (it.is_crowded, it.is_starved) = (word()? != 0, word()? != 0);
                self.outstanding -= read - std::mem::replace(&mut it.read, read);
            }
            _ if word()? != 0 => self.parked += 1,
            _ => self.parked = self.parked.checked_sub(1)?,
        }
        Some(())
    }
}

/// These records count as messages, so that neither a deadlock nor the end is found with one in transit.
fn tell<const N: usize>(port: &mut Port, peer: Rank, kind: Control, words: [u64; N]) {
    port.sent += 1;
    port.send_control(peer, kind, words.map(u64::to_ne_bytes).as_flattened());
}

/// The sender's side.
impl Flow {
    fn receiver(&mut self, peer: Rank) -> &mut Receiver {
        self.receivers.entry(peer).or_default()
    }

    /// How much a link's records may weigh before flow control must see a send.
    #[inline(always)]
    pub(super) fn weight_before_a_mark(&self) -> u64 {
        if self.is_pause_due() { 0 } else { self.stride }
    }

    /// Follows every message's record.
    #[inline(always)]
    pub(super) fn count_records(&mut self, port: &mut Port, link: LinkId, transfer: &Transfer) {
        if port.link(link).weight >= self.stride {
            self.mark(port, transfer.envelope.peer, transfer.label);
        }
    }

    /// Counts a payload that its sender will wait for.
    pub(super) fn count_payload(&mut self, port: &mut Port, transfer: &Transfer, len: usize) {
        self.count_towards_mark(port, transfer, len as u64 / PAYLOAD_DISCOUNT);
    }

    /// Counts one that leaves from a copy, which nobody waits for.
    pub(super) fn count_copy(&mut self, port: &mut Port, transfer: &Transfer, len: usize) {
        let len = len as u64;
        self.receiver(transfer.envelope.peer).copied += len;
        self.outstanding += len;
        self.longest_copy = self.longest_copy.max(len);
        self.count_towards_mark(port, transfer, len);
    }

    pub(super) fn copy_moved(&mut self, peer: Rank, len: usize) {
        self.receiver(peer).copied -= len as u64;
        self.outstanding -= len as u64;
    }

    fn count_towards_mark(&mut self, port: &mut Port, transfer: &Transfer, weight: u64) {
        let (peer, stride) = (transfer.envelope.peer, self.stride);
        let receiver = self.receiver(peer);
        receiver.payloads += weight;
        if receiver.payloads >= stride {
            self.mark(port, peer, transfer.label);
        }
    }

    #[cold]
    fn mark(&mut self, port: &mut Port, peer: Rank, label: Label) {
        self.send_mark(port, peer, false);
        if self.patience(peer).is_some() {
            self.due.retain(|&(other, _)| other != peer);
            self.due.push((peer, label));
        }
    }

    pub(crate) fn send_mark(&mut self, port: &mut Port, peer: Rank, is_pausing: bool) {
        // No two marks are alike.
        let weight = std::mem::take(&mut port.link_to(peer).weight) + 1;
        self.outstanding += weight;
        let receiver = self.receiver(peer);
        (receiver.payloads, receiver.marked) = (0, receiver.marked + weight);
        let words = [receiver.marked, is_pausing.into()];
        tell(port, peer, Control::Mark, words);
    }

    #[inline(always)]
    pub(crate) fn is_pause_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub(crate) fn next_pause(&mut self) -> Option<(Rank, Label)> {
        self.due.pop()
    }

    /// How long to wait for the backlog to shrink, if it must.
    pub(crate) fn patience(&mut self, peer: Rank) -> Option<Duration> {
        let (half, least) = (self.limit / 2, (self.limit / 8).min(32 * self.stride));
        let is_pressed = self.outstanding > half.saturating_add(self.longest_copy);
        let (is_over, stride) = (self.is_over_limit(), self.stride);
        let it = self.receiver(peer);
        let backlog = it.backlog();
        if backlog > half || ((is_pressed || it.is_crowded) && backlog > 2 * stride) {
            return match (it.is_stuck, is_over) {
                (false, _) => Some(LAST_PATIENCE),
                (true, true) => Some(PATIENCE),
                (true, false) => None,
            };
        }
        it.is_stuck &= backlog > least;
        (backlog > it.allowance.max(least)).then_some(PATIENCE)
    }

    /// The backlog, unless the receiver has said that no pause can shrink it.
    pub(crate) fn shrinkable_backlog(&mut self, peer: Rank) -> Option<u64> {
        let it = self.receiver(peer);
        (!(it.is_starved && it.read == it.marked)).then(|| it.backlog())
    }

    /// Follows a pause that has not helped.
    pub(crate) fn raise_allowance(&mut self, peer: Rank) {
        let was_last = self.patience(peer) == Some(LAST_PATIENCE);
        let it = self.receiver(peer);
        it.allowance = it.allowance.max(2 * it.backlog());
        it.is_stuck |= was_last;
    }

    pub(crate) fn is_over_limit(&self) -> bool {
        self.outstanding > self.limit.saturating_add(self.longest_copy)
    }
}

/// The receiver's side.
impl Flow {
    pub(super) fn count_held(&mut self, source: Rank, weight: usize) {
        self.held += weight as u64;
        self.senders.entry(source).or_default().held += weight as u64;
    }

    pub(super) fn count_taken(&mut self, port: &mut Port, source: Rank, weight: usize) {
        let sender = self.senders.entry(source).or_default();
        self.held -= weight as u64;
        sender.held -= weight as u64;
        // A rank that works through its unexpected messages reads no marks, so it must speak unasked.
        if sender.held + self.stride <= sender.held_as_told {
            self.send_receipt(port, source, false);
        }
    }

    pub(crate) fn has_pausing_senders(&self) -> bool {
        !self.pausing.is_empty()
    }

    /// Tells a peer that this rank waits for to go on, if it pauses for this rank.
    pub(crate) fn urge(&mut self, port: &mut Port, peer: Rank) {
        if self.pausing.remove(&peer) {
            self.send_receipt(port, peer, true);
        }
    }

    /// The same for all, once this rank has finished.
    pub(crate) fn urge_all(&mut self, port: &mut Port) {
        for peer in std::mem::take(&mut self.pausing) {
            self.send_receipt(port, peer, true);
        }
    }

    fn send_receipt(&mut self, port: &mut Port, peer: Rank, is_starved: bool) {
        let it = self.senders.entry(peer).or_default();
        let is_crowded = self.held > self.limit / 2;
        it.held_as_told = it.held;
        let words = [it.last_mark, it.held, is_crowded.into(), is_starved.into()];
        tell(port, peer, Control::Receipt, words);
    }
}

/// Tells a sender that there is no room for one of its payloads, or that there now is.
pub(super) fn tell_parked(port: &mut Port, sender: Rank, is_parked: bool) {
    tell(port, sender, Control::Parked, [is_parked.into()]);
}
