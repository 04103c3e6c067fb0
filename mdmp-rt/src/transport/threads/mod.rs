//! Ranks as threads of one process.

#[cfg(test)]
mod damage;
#[forbid(unsafe_code)]
mod fabric;
mod handover;
#[cfg(test)]
pub(crate) mod meter;
#[forbid(unsafe_code)]
mod shuffle;

use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::{Lane, Limits, Lull, Rank, SpareFrames, Ticket, Token, Transport};
use crate::bytes::{Bytes, Span, freeze};
use crate::failure::Failure;
pub(crate) use fabric::Fabric;
use fabric::Mail;
use handover::{Handover, Side};

pub(crate) struct Threads {
    fabric: Arc<Fabric>,
    rank: Rank,
    mail: Mail,
    spare: SpareFrames,
    posted: Slab<Posted>,
}

struct Posted {
    peer: Rank,
    side: Side,
    handover: Arc<Handover>,
    token: Option<Token>,
}

impl Threads {
    pub(crate) fn new(fabric: Arc<Fabric>, rank: Rank) -> Self {
        Self {
            fabric,
            rank,
            mail: Mail::default(),
            spare: SpareFrames::default(),
            posted: Slab::new(),
        }
    }

    /// # Safety
    /// As for [`Handover::offer`].
    unsafe fn post(&mut self, side: Side, peer: Rank, lane: Lane, span: Span) -> Ticket {
        let (sender, receiver) = match side {
            Side::Sender => (self.rank, peer),
            Side::Receiver => (peer, self.rank),
        };
        let handover = self.fabric.meet(sender, receiver, lane, side);
        let ticket = Ticket(self.posted.vacant_key());
        // SAFETY: the caller's promise; `withdraw` runs on every path that stops the transport.
        if let Some(theirs) = unsafe { handover.offer(side, span, ticket) } {
            self.fabric.ring(peer, theirs);
        }
        self.posted.insert(Posted {
            peer,
            side,
            handover,
            token: None,
        });
        ticket
    }

    /// A ticket may be stale, in which case this looks at another payload to no harm.
    fn test(&mut self, ticket: Ticket) -> Option<Token> {
        let posted = self.posted.get(ticket.0)?;
        let token = posted.token?;
        if let Some(theirs) = posted.handover.try_copy(posted.side) {
            self.fabric.ring(posted.peer, theirs);
        }
        posted.handover.is_done().then(|| {
            self.posted.remove(ticket.0);
            token
        })
    }

    fn withdraw(&mut self) {
        for posted in self.posted.drain() {
            posted.handover.withdraw();
        }
    }
}

impl Transport for Threads {
    fn limits(&self, _: Rank) -> Limits {
        Limits {
            inline: 4 << 10,
            frame: 64 << 10,
        }
    }

    fn lane_bits(&self) -> u32 {
        Lane::BITS - 1
    }

    fn truncates_safely(&self) -> bool {
        true
    }

    fn send_frame(&mut self, peer: Rank, frame: &mut Bytes) {
        #[cfg(test)]
        damage::apply(frame);
        // Two types can share a fingerprint, and one's padding may be the other's number.
        freeze(frame);
        self.fabric
            .send(self.rank, peer, std::mem::replace(frame, self.spare.take()));
    }

    fn poll(&mut self, done: &mut Vec<Token>) -> Option<(Rank, Span)> {
        if self.mail.frames.is_empty() {
            self.fabric.collect(self.rank, &mut self.mail);
        }
        while let Some(ticket) = self.mail.changed.pop_front() {
            done.extend(self.test(ticket));
        }
        self.mail
            .frames
            .front()
            .map(|(source, frame)| (*source, Span::reading(frame)))
    }

    fn release_frame(&mut self) {
        if let Some((_, frame)) = self.mail.frames.pop_front() {
            self.spare.give(frame);
        }
    }

    fn has_backlog(&self) -> bool {
        false
    }

    unsafe fn send_payload(&mut self, peer: Rank, lane: Lane, data: Span) -> Ticket {
        // SAFETY: the caller's promise.
        unsafe { self.post(Side::Sender, peer, lane, data) }
    }

    unsafe fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Span) -> Ticket {
        // SAFETY: the caller's promise.
        unsafe { self.post(Side::Receiver, peer, lane, room) }
    }

    fn watch(&mut self, ticket: Ticket, token: Token) {
        self.posted[ticket.0].token = Some(token);
        self.mail.changed.push_back(ticket);
    }

    fn idle(&mut self, lull: Lull) {
        // Waking a sleeper costs tens of microseconds, so short waits only yield.
        let brief = lull.quiet < Duration::from_micros(200) && !self.fabric.is_shuffled();
        if brief || !lull.settled || !self.mail.is_empty() {
            std::thread::yield_now();
        } else {
            let nap = lull
                .quiet
                .clamp(Duration::from_millis(1), Duration::from_millis(25));
            self.fabric.sleep(self.rank, nap);
        }
    }

    fn probing(&mut self) {
        self.fabric.hurry(self.rank);
    }

    fn shares_process(&self) -> bool {
        true
    }

    fn job_failed(&self) -> bool {
        self.fabric.has_failed()
    }

    fn fail(&mut self, failure: Option<Failure>) {
        self.withdraw();
        if let Some(failure) = failure {
            self.fabric.fail(failure);
        }
    }

    fn close(&mut self) {
        self.withdraw();
        self.fabric.retire(self.rank);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.withdraw();
    }
}
