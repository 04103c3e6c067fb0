//! Ranks as threads of one process.

mod fabric;
mod rendezvous;
mod shuffle;

use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::{Abilities, Completions, Frame, Lane, Limits, Lull, SpareFrames, Ticket, Transport};
use crate::failure::Failure;
use crate::label::Rank;
use crate::memory::{ByteBuf, Keeper, Pinned, RecvBuf, SendBuf};
pub(crate) use fabric::Fabric;
use fabric::{Mail, Posting};
use rendezvous::{Halves, Rendezvous, Side};

#[cfg(test)]
type Tamper = Box<dyn FnMut(&mut ByteBuf)>;

#[cfg(test)]
thread_local! {
    /// Sees every frame that this thread sends.
    pub(crate) static TAMPER: std::cell::RefCell<Option<Tamper>> = const { std::cell::RefCell::new(None) };
}

pub(crate) struct Threads {
    fabric: Arc<Fabric>,
    rank: Rank,
    mail: Mail,
    spare: SpareFrames,
    posted: Slab<PostedPayload>,
    postings: u64,
}

struct PostedPayload {
    peer: Rank,
    posting: Posting,
    rendezvous: Arc<Rendezvous>,
    watched_as: Option<usize>,
}

impl Threads {
    pub(crate) fn new(fabric: Arc<Fabric>, rank: Rank) -> Self {
        Self {
            fabric,
            rank,
            mail: Mail::default(),
            spare: SpareFrames::default(),
            posted: Slab::new(),
            postings: 0,
        }
    }

    fn post(
        &mut self,
        peer: Rank,
        lane: Lane,
        side: Side,
        add: impl FnOnce(&mut Halves),
    ) -> Ticket {
        let (sender, receiver) = match side {
            Side::Sender => (self.rank, peer),
            Side::Receiver => (peer, self.rank),
        };
        let posting = (sender, lane, side, self.postings);
        self.postings += 1;
        let rendezvous = self.fabric.meet(receiver, posting);
        let ticket = Ticket(self.posted.vacant_key());
        if let Some(theirs) = rendezvous.offer(side, ticket, add) {
            self.fabric.ring(peer, theirs);
        }
        self.posted.insert(PostedPayload {
            peer,
            posting,
            rendezvous,
            watched_as: None,
        });
        ticket
    }

    /// A ticket may be stale, in which case this looks at another payload to no harm.
    fn test(&mut self, ticket: Ticket) -> Option<(usize, Keeper)> {
        let posted = self.posted.get(ticket.0)?;
        let (number, (_, _, side, _)) = (posted.watched_as?, posted.posting);
        if let Some(theirs) = posted.rendezvous.try_copy(side) {
            self.fabric.ring(posted.peer, theirs);
        }
        let keeper = posted.rendezvous.finish(side)?;
        self.posted.remove(ticket.0);
        Some((number, keeper))
    }

    /// Runs on every path that stops the transport, so that no other thread uses its memory afterwards.
    fn withdraw(&mut self) {
        for posted in self.posted.drain() {
            posted.rendezvous.withdraw();
        }
    }
}

impl Transport for Threads {
    fn abilities(&self) -> Abilities {
        Abilities {
            lane_bits: Lane::BITS - 1,
            is_attended: true,
            allows_threads: true,
            is_threads: true,
            has_network: false,
        }
    }

    fn limits(&self, _: Rank) -> Limits {
        Limits {
            eager: 4 << 10,
            eager_if_room: 4 << 10,
            frame: 64 << 10,
        }
    }

    fn send_frame(&mut self, peer: Rank, frame: &mut ByteBuf) {
        #[cfg(test)]
        TAMPER.with_borrow_mut(|it| it.as_mut().map(|tamper| tamper(frame)));
        let frame = std::mem::replace(frame, self.spare.take());
        self.fabric.send(self.rank, peer, frame);
    }

    fn poll(&mut self, moved: &mut Completions) -> Option<(Rank, Frame)> {
        if self.mail.frames.is_empty() {
            self.fabric.collect(self.rank, &mut self.mail);
        }
        while let Some(ticket) = self.mail.changed.pop_front() {
            moved.extend(self.test(ticket));
        }
        let (source, frame) = self.mail.frames.pop_front()?;
        Some((source, Frame::Owned(frame)))
    }

    fn release(&mut self, frame: Frame) {
        match frame {
            Frame::Owned(frame) => self.spare.give(frame),
            #[cfg(feature = "mpi")]
            Frame::InRing(_) => unreachable!("threads have no ring"),
        }
    }

    fn send_payload(&mut self, peer: Rank, lane: Lane, data: Pinned<SendBuf>) -> Ticket {
        self.post(peer, lane, Side::Sender, |it| it.data = Some(data))
    }

    fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Pinned<RecvBuf>) -> Ticket {
        self.post(peer, lane, Side::Receiver, |it| it.room = Some(room))
    }

    fn watch(&mut self, ticket: Ticket, number: usize) {
        self.posted[ticket.0].watched_as = Some(number);
        self.mail.changed.push_back(ticket);
    }

    fn cancel_payload(&mut self, ticket: Ticket) -> bool {
        let is_unmet = self.fabric.leave(self.rank, self.posted[ticket.0].posting);
        if is_unmet {
            self.posted.remove(ticket.0);
        }
        is_unmet
    }

    fn idle(&mut self, lull: Lull) {
        // Waking a sleeper costs tens of microseconds, so short waits only yield.
        let brief = lull.quiet < Duration::from_micros(200) && !self.fabric.is_shuffled();
        if brief || !lull.settled || !self.mail.is_empty() {
            std::thread::yield_now();
        } else {
            let [least, most] = [1, 25].map(Duration::from_millis);
            self.fabric.sleep(self.rank, lull.quiet.clamp(least, most));
        }
    }

    fn probing(&mut self) {
        self.fabric.shuffle(|it, all| it.release_to(self.rank, all));
    }

    fn job_failed(&self) -> bool {
        self.fabric.failure().is_some()
    }

    fn fail(&mut self, failure: Option<Failure>) {
        self.withdraw();
        if let Some(failure) = failure {
            self.fabric.fail(failure);
        }
    }

    fn close(&mut self) {
        self.withdraw();
        self.fabric.shuffle(|it, all| it.stall(self.rank, all));
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.withdraw();
    }
}
