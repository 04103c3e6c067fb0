//! Frames between the ranks of one node go through shared memory, at a fraction of MPI's latency.
//!
//! A frame that finds its reader's ring full goes through MPI instead, so that a send never waits
//! and MPI can move it while its sender is in someone else's call. Frames carry serial numbers, by
//! which the reader puts the two streams back in order.

use std::collections::VecDeque;

use super::communicator::Communicator;
use super::ring::{Reader, Rings, Writer};
use crate::bytes::{Byte, Bytes, Span, bytes_of};
use crate::transport::Rank;
use crate::transport::segment::NO_KEY;

/// How many of the peers that are behind a poll looks at, so that it costs the same for any number.
const WINDOW: usize = 4;

pub(super) struct Node {
    /// The ranks that share memory with this one, in order.
    ranks: Vec<Rank>,
    peers: Vec<Peer>,
    index: u32,
    reader: Reader,
    /// How many frames have come through MPI.
    bypassed: u32,
    /// The peers that have frames in `early`, in the order in which polls will look at them.
    behind: VecDeque<usize>,
    /// The frame that the engine is reading.
    current: Current,
}

struct Peer {
    writer: Writer,
    sent: u32,
    received: u32,
    /// Frames that came through MPI, with their serial numbers.
    early: VecDeque<(u32, Bytes)>,
}

enum Current {
    None,
    InRing(usize),
    Bypassed(#[expect(dead_code, reason = "held while it is read")] Bytes),
}

impl Node {
    /// `None` on every rank of a node where one cannot share memory. Collective.
    pub(super) fn new(all: &Communicator, call: impl std::fmt::Display) -> Option<Self> {
        let node = all.split_by_node(call);
        let (index, ranks) = (node.rank(), node.gather(all.rank()));
        let offer = (index == 0).then(|| Rings::offer(ranks.len())).flatten();
        let key = node.broadcast(offer.as_ref().map_or(NO_KEY, |offer| offer.key));
        let opened = Rings::open(key, index as usize);
        // This also keeps the offer open until all have taken it.
        let agreed = node
            .first_disagreement(&[opened.is_some().into()])
            .is_none();
        node.free();
        let (rings, reader) = opened.filter(|_| agreed)?;
        let peer = |index| Peer {
            writer: rings.writer(index),
            sent: 0,
            received: 0,
            early: VecDeque::new(),
        };
        Some(Self {
            peers: (0..ranks.len()).map(peer).collect(),
            ranks,
            index,
            reader,
            bypassed: 0,
            behind: VecDeque::new(),
            current: Current::None,
        })
    }

    pub(super) fn size(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub(super) fn find(&self, rank: Rank) -> Option<usize> {
        self.ranks.binary_search(&rank).ok()
    }

    /// Says whether the frame went through shared memory. If not, it is ready to go through MPI.
    #[inline]
    pub(super) fn send(&mut self, peer: usize, frame: &mut Bytes) -> bool {
        let peer = &mut self.peers[peer];
        let serial = peer.sent;
        peer.sent = serial.wrapping_add(1);
        let written = peer.writer.write(self.index, serial, frame);
        if !written {
            frame.extend_from_slice(bytes_of(&[serial]));
            peer.writer.note_bypass();
        }
        written
    }

    /// Whether frames are on their way through MPI.
    #[inline]
    pub(super) fn expects_bypass(&self) -> bool {
        self.reader.bypassed() != self.bypassed
    }

    /// Takes a frame that `send` prepared for MPI.
    pub(super) fn take_bypassed(&mut self, peer: usize, frame: &[Byte]) {
        let (frame, serial) = frame
            .split_last_chunk::<4>()
            .expect("`send` added a serial number");
        // SAFETY: `send` wrote these bytes from a number.
        let serial = u32::from_ne_bytes(serial.map(|byte| unsafe { byte.assume_init() }));
        if self.peers[peer].early.is_empty() {
            self.behind.push_front(peer);
        }
        self.peers[peer].early.push_back((serial, frame.to_vec()));
        self.bypassed = self.bypassed.wrapping_add(1);
    }

    /// The next frame that is due, which stays valid until `release`.
    #[inline]
    pub(super) fn receive(&mut self) -> Option<(Rank, Span)> {
        let due = self
            .reader
            .peek()
            .filter(|(slip, _)| slip.serial == self.peers[slip.writer as usize].received);
        let (peer, frame) = match due {
            Some((slip, frame)) => {
                self.current = Current::InRing(frame.len);
                (slip.writer as usize, frame)
            }
            None if self.behind.is_empty() => return None,
            None => self.receive_bypassed()?,
        };
        self.peers[peer].received = self.peers[peer].received.wrapping_add(1);
        Some((self.ranks[peer], frame))
    }

    #[cold]
    fn receive_bypassed(&mut self) -> Option<(usize, Span)> {
        let is_due = |peer: &Peer| {
            peer.early
                .front()
                .is_some_and(|&(serial, _)| serial == peer.received)
        };
        let mut window = self.behind.iter().take(WINDOW);
        let Some(at) = window.position(|&peer| is_due(&self.peers[peer])) else {
            self.behind.rotate_left(WINDOW.min(self.behind.len()));
            return None;
        };
        let peer = self.behind[at];
        let (_, frame) = self.peers[peer].early.pop_front()?;
        if self.peers[peer].early.is_empty() {
            self.behind.swap_remove_front(at);
        }
        let span = Span::reading(&frame);
        self.current = Current::Bypassed(frame);
        Some((peer, span))
    }

    #[inline]
    pub(super) fn release(&mut self) {
        match self.current {
            Current::None => return,
            Current::InRing(len) => self.reader.release(len),
            Current::Bypassed(_) => {}
        }
        self.current = Current::None;
    }
}
