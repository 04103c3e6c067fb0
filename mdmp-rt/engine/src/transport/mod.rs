//! Transports move bytes between ranks. They know nothing of tags, types or matching.
//!
//! They carry two things. A *frame* is a short run of bytes that the receiver need not ask for, as in MPI's eager
//! protocol. A *payload* is a long one that goes straight from one memory to another once both sides have posted
//! it, as in the rendezvous protocol.

#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(any(test, feature = "mpi"))]
#[allow(unsafe_code)]
mod ring;
pub(crate) mod threads;

use std::time::Duration;

use crate::failure::Failure;
use crate::label::Rank;
use crate::memory::{Byte, ByteBuf, Keeper, Pinned, RecvBuf, SendBuf};

/// The MPI tag of a payload. Payloads between two ranks on one lane pair up in the order that each side posts them.
pub(crate) type Lane = u32;

/// Names a posted payload until a poll reports it complete.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket(usize);

/// The payloads that have moved: the number that each was watched under, and what kept its memory.
pub(crate) type Completions = Vec<(usize, Keeper)>;

/// Names a heap on all its ranks.
pub type HeapId = u64;

/// Every transport carries a message this long inside a frame.
pub(crate) const LEAST_EAGER: usize = 1 << 10;

/// A transport may cut a payload into chunks of this length, since MPI counts in `int`.
pub(crate) const CHUNK: usize = 1 << 30;

/// How traffic between two ranks is cut up. Both ranks get the same answer.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The longest message that always travels inside a frame.
    pub(crate) eager: usize,
    /// The longest that does if the frame can leave at once. If it is more, it is a power of two.
    pub(crate) eager_if_room: usize,
    /// The length at which a frame leaves without waiting for more records.
    pub(crate) frame: usize,
}

/// What a transport can do.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    /// Lanes are numbered below two to this power.
    pub(crate) lane_bits: u32,
    /// Whether every rank reads its frames in the end, even one that is blocked in the program's own call to MPI.
    pub(crate) is_attended: bool,
    /// Whether a second thread may use it.
    pub(crate) allows_threads: bool,
    /// Whether the ranks are threads of one process.
    pub(crate) is_threads: bool,
    /// Whether some payloads may cross a network.
    pub(crate) has_network: bool,
}

/// What a rank that has found nothing to do knows about its wait.
#[derive(Clone, Copy)]
pub(crate) struct Lull {
    /// How long nothing has happened.
    pub(crate) quiet: Duration,
    /// Whether only another rank can change anything: no timer of the engine's is running.
    pub(crate) settled: bool,
}

/// A frame that has arrived. It goes back to its transport once it has been read.
pub(crate) enum Frame {
    Owned(ByteBuf),
    #[cfg(feature = "mpi")]
    InRing(ring::Frame),
}

impl Frame {
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Owned(buffer) => buffer,
            #[cfg(feature = "mpi")]
            Self::InRing(frame) => frame.bytes(),
        }
    }
}

pub(crate) trait Transport: Send {
    fn abilities(&self) -> Abilities;

    fn limits(&self, peer: Rank) -> Limits;

    /// Never blocks, and leaves an empty frame to fill. Frames from one rank to another arrive in order.
    fn send_frame(&mut self, peer: Rank, frame: &mut ByteBuf);

    /// Sends `head` and `tail` as one frame, if that needs no copy to be kept. Says whether it has.
    fn try_send_frame(&mut self, _peer: Rank, _head: &[u8], _tail: &[Byte]) -> bool {
        false
    }

    /// Makes progress, notes the watched payloads that have moved, and returns the next frame to arrive.
    fn poll(&mut self, moved: &mut Completions) -> Option<(Rank, Frame)>;

    /// It comes before the next poll.
    fn release(&mut self, frame: Frame);

    /// Whether frames have yet to leave this rank.
    fn has_backlog(&self) -> bool {
        false
    }

    fn send_payload(&mut self, peer: Rank, lane: Lane, data: Pinned<SendBuf>) -> Ticket;

    fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Pinned<RecvBuf>) -> Ticket;

    /// Has polls report the payload under `number`. It moves whether watched or not, so a receive is watched
    /// only once its header has shown that the lengths agree: a mismatch is the engine's to report.
    fn watch(&mut self, ticket: Ticket, number: usize);

    /// Withdraws a receive of one chunk that is not watched, unless a payload has met it. Says whether it has.
    fn cancel_payload(&mut self, ticket: Ticket) -> bool;

    /// `None` if it has no one-sided operations.
    fn windows(&mut self) -> Option<&mut dyn Windows> {
        None
    }

    /// Gives the processor to others for a while.
    fn idle(&mut self, lull: Lull);

    /// Says that the program is looking for a message without waiting for one.
    fn probing(&mut self) {}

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

/// MPI's one-sided windows, through which a far rank reads and writes a heap without its host's engine.
pub(crate) trait Windows {
    /// Whether the heap has a window that can take an access to these bytes on any of its ranks.
    fn covers(&self, heap: HeapId, member: u32, offset: usize, len: usize) -> bool;

    /// The ticket is watched like a payload's. The window must cover the access.
    fn get(&mut self, heap: HeapId, member: u32, offset: usize, room: Pinned<RecvBuf>) -> Ticket;

    /// The same. The data is in place by the time that it is reported.
    fn put(&mut self, heap: HeapId, member: u32, offset: usize, data: Pinned<SendBuf>) -> Ticket;

    /// Says that this rank will make no more accesses to the heap.
    fn leave(&mut self, heap: HeapId);

    /// Frees them all, once the transport is closed. Collective.
    fn free_all(&mut self);

    /// Those that are open, for the calls that make and free one.
    #[cfg(feature = "mpi")]
    fn open(&mut self) -> &mut mpi::OpenWindows;
}

/// Frames kept for their capacity.
#[derive(Default)]
struct SpareFrames(Vec<ByteBuf>);

impl SpareFrames {
    const MOST: usize = 64;

    #[inline]
    fn take(&mut self) -> ByteBuf {
        self.0.pop().unwrap_or_default()
    }

    #[inline]
    fn give(&mut self, mut frame: ByteBuf) {
        if self.0.len() < Self::MOST {
            frame.resize(0);
            self.0.push(frame);
        }
    }
}
