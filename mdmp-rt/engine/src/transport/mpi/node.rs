//! Frames between the ranks of one node go through shared memory, at a fraction of MPI's latency.
//!
//! A frame that finds its reader's ring full goes through MPI instead, so that a send never waits
//! and MPI can move it while its sender is in someone else's call. Frames carry serial numbers, by
//! which the reader puts the two streams back in order.

use std::collections::VecDeque;

use crate::label::Rank;
use crate::memory::{Byte, ByteBuf, bytes_of};
use crate::transport::Frame;
use crate::transport::ring::{self, Reader, Writer};

/// A poll looks at no more than this many of the peers whose frames have overflowed the ring.
const LOOKED_AT: usize = 4;

pub(super) struct Node {
    /// The ranks that share memory with this one, in order.
    pub(super) ranks: Vec<Rank>,
    peers: Vec<Peer>,
    index: u32,
    /// Away while a frame is being read.
    reader: Option<Box<Reader>>,
    /// How many frames have come through MPI.
    bypassed: u32,
    /// The peers that have frames in `early`, in the order in which polls will look at them.
    behind: VecDeque<usize>,
}

struct Peer {
    writer: Writer,
    sent: u32,
    received: u32,
    /// Frames that came through MPI, with their serial numbers.
    early: VecDeque<(u32, ByteBuf)>,
}

impl Node {
    /// This rank is `ranks[index]`, and there is a writer for each.
    pub(super) fn new(ranks: Vec<Rank>, index: u32, rings: (Vec<Writer>, Box<Reader>)) -> Self {
        let peer = |writer| Peer {
            writer,
            sent: 0,
            received: 0,
            early: VecDeque::new(),
        };
        Self {
            ranks,
            peers: rings.0.into_iter().map(peer).collect(),
            index,
            reader: Some(rings.1),
            bypassed: 0,
            behind: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn find(&self, rank: Rank) -> Option<usize> {
        self.ranks.binary_search(&rank).ok()
    }

    /// Says whether the frame went through shared memory. If not, it is ready to go through MPI.
    #[inline]
    pub(super) fn send(&mut self, peer: usize, frame: &mut ByteBuf) -> bool {
        let written = self.try_send(peer, frame, &[]);
        if !written {
            let peer = &mut self.peers[peer];
            frame.extend(bytes_of(&[peer.sent]));
            peer.sent = peer.sent.wrapping_add(1);
            peer.writer.note_bypass();
        }
        written
    }

    /// Sends the two parts as one frame, if the ring has room.
    #[inline]
    pub(super) fn try_send(&mut self, peer: usize, head: &[u8], tail: &[Byte]) -> bool {
        let peer = &mut self.peers[peer];
        let written = peer.writer.write((self.index, peer.sent), head, tail);
        peer.sent = peer.sent.wrapping_add(written.into());
        written
    }

    /// Whether frames are on their way through MPI.
    #[inline]
    pub(super) fn expects_bypass(&self) -> bool {
        (self.reader.as_ref()).is_some_and(|it| it.bypassed() != self.bypassed)
    }

    /// Takes a frame that `send` prepared for MPI.
    pub(super) fn take_bypassed(&mut self, peer: usize, frame: &[u8]) {
        let (frame, serial) = frame.split_last_chunk().expect("`send` added a serial");
        if self.peers[peer].early.is_empty() {
            self.behind.push_front(peer);
        }
        let mut copy = ByteBuf::default();
        copy.extend(bytes_of(frame));
        (self.peers[peer].early).push_back((u32::from_ne_bytes(*serial), copy));
        self.bypassed = self.bypassed.wrapping_add(1);
    }

    /// The next frame that is due.
    #[inline]
    pub(super) fn receive(&mut self) -> Option<(Rank, Frame)> {
        let is_due = |&(peer, serial): &(u32, u32)| serial == self.peers[peer as usize].received;
        let (peer, frame) = match self.reader.as_ref()?.peek().filter(is_due) {
            Some((peer, _)) => (peer as usize, Frame::InRing(self.reader.take()?.take())),
            None if self.behind.is_empty() => return None,
            None => self.receive_bypassed()?,
        };
        self.peers[peer].received = self.peers[peer].received.wrapping_add(1);
        Some((self.ranks[peer], frame))
    }

    #[cold]
    fn receive_bypassed(&mut self) -> Option<(usize, Frame)> {
        let is_due = |peer: &Peer| peer.early.front().is_some_and(|it| it.0 == peer.received);
        let mut first_few = self.behind.iter().take(LOOKED_AT);
        let Some(at) = first_few.position(|&peer| is_due(&self.peers[peer])) else {
            self.behind.rotate_left(LOOKED_AT.min(self.behind.len()));
            return None;
        };
        let peer = self.behind[at];
        let (_, frame) = self.peers[peer].early.pop_front()?;
        if self.peers[peer].early.is_empty() {
            self.behind.swap_remove_front(at);
        }
        Some((peer, Frame::Owned(frame)))
    }

    #[inline]
    pub(super) fn release(&mut self, frame: ring::Frame) {
        self.reader = Some(frame.release());
    }
}
