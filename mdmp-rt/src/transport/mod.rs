//! Transports move bytes between ranks. They know nothing of tags, types or matching.

pub(crate) mod arena;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
pub(crate) mod segment;
pub(crate) mod threads;

use std::time::Duration;

use crate::bytes::{Bytes, Span};
use crate::failure::Failure;

/// A rank of the whole job, as opposed to a rank of one communicator.
pub(crate) type Rank = u32;

/// Payloads between two ranks on one lane pair up in the order that each side posts them.
pub(crate) type Lane = u32;

/// Names a posted payload until a poll reports it complete.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket(usize);

/// The engine's own name for a payload.
pub(crate) type Token = usize;

/// Every transport carries a message this long inside a frame.
pub(crate) const LEAST_INLINE: usize = 1 << 10;

/// A transport may cut a payload into chunks of this length, since MPI counts in `int`.
pub(crate) const CHUNK: usize = 1 << 30;

/// How traffic between two ranks is cut up. Both ranks get the same answer.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The longest message that travels inside a frame.
    pub(crate) inline: usize,
    /// The length at which a frame leaves without waiting for more records.
    pub(crate) frame: usize,
}

/// What a rank that has found nothing to do knows about its wait.
#[derive(Clone, Copy)]
pub(crate) struct Lull {
    /// How long nothing has happened.
    pub(crate) quiet: Duration,
    /// Whether only another rank can change anything: no timer of the engine's is running.
    pub(crate) settled: bool,
}

pub(crate) trait Transport: Send {
    fn limits(&self, peer: Rank) -> Limits;

    /// Lanes are numbered below two to this power.
    fn lane_bits(&self) -> u32;

    /// Whether every rank reads its frames in the end, even one that is blocked in the program's own
    /// call to MPI.
    fn is_attended(&self) -> bool {
        true
    }

    /// Whether a payload that is longer than its room is certain to stay inside it.
    fn truncates_safely(&self) -> bool;

    /// Never blocks, and leaves an empty frame to fill. Frames from one rank to another arrive in
    /// order.
    fn send_frame(&mut self, peer: Rank, frame: &mut Bytes);

    /// Makes progress, adds watched payloads that have moved to `done`, and returns the next frame
    /// to arrive, which stays valid until `release_frame`. That comes before the next poll.
    fn poll(&mut self, done: &mut Vec<Token>) -> Option<(Rank, Span)>;

    fn release_frame(&mut self);

    /// Whether some rank shares no memory with this one.
    fn has_far_peers(&self) -> bool {
        false
    }

    /// Whether frames have yet to leave this rank.
    fn has_backlog(&self) -> bool;

    /// # Safety
    /// `data` stays alive and unchanged until a poll reports it or the transport stops.
    unsafe fn send_payload(&mut self, peer: Rank, lane: Lane, data: Span) -> Ticket;

    /// # Safety
    /// `room` stays alive and otherwise unused until a poll reports it or the transport stops.
    /// Unless the transport truncates safely, no chunk of the payload is longer than the room's.
    unsafe fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Span) -> Ticket;

    /// Takes over an access through a window, which is then watched like a payload.
    #[cfg(feature = "mpi")]
    fn adopt(&mut self, _: mpi::Access) -> Ticket {
        unreachable!("only MPI makes windows")
    }

    /// Has polls report the payload. It moves whether watched or not, so a receive is watched only
    /// once its header has shown that the lengths agree: a mismatch is the engine's to report.
    fn watch(&mut self, ticket: Ticket, token: Token);

    /// Gives the processor to others for a while.
    fn idle(&mut self, lull: Lull);

    /// Says that the program is looking for a message without waiting for one.
    fn probing(&mut self) {}

    /// Whether only the thread that made it may use it.
    fn is_bound_to_thread(&self) -> bool {
        false
    }

    /// Whether the ranks are threads of one process.
    fn shares_process(&self) -> bool {
        false
    }

    /// Whether another rank has ended the job.
    fn job_failed(&self) -> bool;

    /// Stops, and ends the job on every rank. If this returns, no posted memory is in use.
    fn fail(&mut self, failure: Option<Failure>);

    /// Whether no rank needs this one's polls any more. Asked once all have finished, until it is so.
    fn may_close(&mut self) -> bool {
        true
    }

    /// Stops after all ranks have finished. No posted memory is in use afterwards.
    fn close(&mut self);
}

/// Frames kept for their capacity.
#[derive(Default)]
struct SpareFrames(Vec<Bytes>);

impl SpareFrames {
    const MOST: usize = 64;

    #[inline]
    fn take(&mut self) -> Bytes {
        self.0.pop().unwrap_or_default()
    }

    #[inline]
    fn give(&mut self, mut frame: Bytes) {
        if self.0.len() < Self::MOST {
            frame.clear();
            self.0.push(frame);
        }
    }
}
