//! One payload, copied straight from its sender's memory to its receiver's.
//!
//! Whichever side tests first after both have posted does the copy, so a rank that is busy
//! elsewhere holds nobody up.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::memory::{Keeper, Pinned, RecvBuf, SendBuf};
use crate::sync::lock;
use crate::transport::Ticket;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Sender,
    Receiver,
}

impl Side {
    pub(super) fn other(self) -> Self {
        [Self::Receiver, Self::Sender][self as usize]
    }
}

#[derive(Default)]
pub(super) struct Rendezvous {
    /// Held during the copy, so that a rank that withdraws waits for it to end.
    halves: Mutex<Halves>,
    done: AtomicBool,
}

#[derive(Default)]
pub(super) struct Halves {
    pub(super) data: Option<Pinned<SendBuf>>,
    pub(super) room: Option<Pinned<RecvBuf>>,
    /// By side.
    tickets: [Option<Ticket>; 2],
    /// Likewise, after the copy.
    keepers: [Option<Keeper>; 2],
}

impl Rendezvous {
    /// Has `post` add one side's memory, and returns the other's ticket if it is there too.
    pub(super) fn offer(
        &self,
        side: Side,
        ours: Ticket,
        post: impl FnOnce(&mut Halves),
    ) -> Option<Ticket> {
        let halves = &mut *lock(&self.halves);
        post(halves);
        halves.tickets[side as usize] = Some(ours);
        halves.tickets[side.other() as usize]
    }

    /// Copies if it can, and then returns the other side's ticket.
    pub(super) fn try_copy(&self, side: Side) -> Option<Ticket> {
        // The other side rings after whatever it holds the lock for.
        let halves = &mut *self.halves.try_lock().ok()?;
        let room = halves.room.take_if(|_| halves.data.is_some())?;
        let data = halves.data.take()?;
        let filled = room.fill_from(&data);
        halves.keepers = [Some(data.release()), Some(filled)];
        self.done.store(true, Ordering::Release);
        halves.tickets[side.other() as usize]
    }

    /// What kept this side's memory, once the copy has been made.
    pub(super) fn finish(&self, side: Side) -> Option<Keeper> {
        let is_done = self.done.load(Ordering::Acquire);
        is_done.then(|| lock(&self.halves).keepers[side as usize].take())?
    }

    pub(super) fn withdraw(&self) {
        let halves = &mut *lock(&self.halves);
        (halves.data, halves.room) = (None, None);
    }
}
