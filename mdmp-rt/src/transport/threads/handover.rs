//! One payload, copied straight from its sender's memory to its receiver's.
//!
//! Whichever side tests first after both have posted does the copy, so a rank that is busy
//! elsewhere holds nobody up.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::bytes::{Span, copy_racing};
use crate::failure::lock;
use crate::transport::Ticket;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Sender,
    Receiver,
}

#[derive(Default)]
pub(super) struct Handover {
    /// Held during the copy, so that a rank that withdraws waits for it to end.
    spans: Mutex<Spans>,
    done: AtomicBool,
}

#[derive(Default)]
struct Spans {
    data: Option<(Span, Ticket)>,
    room: Option<(Span, Ticket)>,
}

impl Handover {
    /// Posts one side, and returns the other's ticket if it is there too.
    ///
    /// # Safety
    /// The memory is the handover's to read (sender) or write (receiver) until it is done or
    /// withdrawn.
    pub(super) unsafe fn offer(&self, side: Side, span: Span, ticket: Ticket) -> Option<Ticket> {
        let spans = &mut *lock(&self.spans);
        let (ours, theirs) = match side {
            Side::Sender => (&mut spans.data, spans.room),
            Side::Receiver => (&mut spans.room, spans.data),
        };
        *ours = Some((span, ticket));
        theirs.map(|(_, ticket)| ticket)
    }

    /// Copies if it can, and then returns the other side's ticket.
    pub(super) fn try_copy(&self, side: Side) -> Option<Ticket> {
        // The other side rings after whatever it holds the lock for.
        let mut spans = self.spans.try_lock().ok()?;
        let ((data, sender), (room, receiver)) = (spans.data?, spans.room?);
        // A room posted early may be too long or, in a program about to be stopped, too short.
        // SAFETY: both sides are offered and neither is withdrawn while the lock is held.
        unsafe { copy_racing(data.ptr, room.ptr, data.len.min(room.len)) };
        *spans = Spans::default();
        self.done.store(true, Ordering::Release);
        Some(match side {
            Side::Sender => receiver,
            Side::Receiver => sender,
        })
    }

    pub(super) fn is_done(&self) -> bool {
        self.done.load(Ordering::Acquire)
    }

    pub(super) fn withdraw(&self) {
        *lock(&self.spans) = Spans::default();
    }
}
