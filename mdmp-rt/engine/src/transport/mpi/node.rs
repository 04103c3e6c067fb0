//! Frames between the ranks of one node go through shared memory, at a fraction of MPI's latency.
//!
//! A frame that finds its reader's ring full goes through MPI instead, so that a send never waits
//! and MPI can move it while its sender is in someone else's call. Frames carry serial numbers, by
//! which the reader puts the two streams back in order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::label::Rank;
use crate::memory::{Byte, ByteBuf, bytes_of};
use crate::transport::Frame;
use crate::transport::ring::{self, Reader, Writer};

pub(super) struct Node {
    /// The ranks that share memory with this one, in order.
    pub(super) ranks: Vec<Rank>,
    peers: Vec<Peer>,
    index: u32,
    /// Away while a frame is being read.
    reader: Option<Box<Reader>>,
    /// How many frames have come through MPI.
    bypassed: u32,
    /// Those that wait for an earlier one, by peer and serial number.
    early: FxHashMap<(usize, u32), ByteBuf>,
    /// Those that are the next from their peers.
    due: VecDeque<(usize, ByteBuf)>,
}

struct Peer {
    writer: Writer,
    sent: u32,
    received: u32,
}

impl Node {
    /// This rank is `ranks[index]`, and there is a writer for each.
    pub(super) fn new(ranks: Vec<Rank>, index: u32, rings: (Vec<Writer>, Box<Reader>)) -> Self {
        let peer = |writer| Peer {
            writer,
            sent: 0,
            received: 0,
        };
        Self {
            ranks,
            peers: rings.0.into_iter().map(peer).collect(),
            index,
            reader: Some(rings.1),
            bypassed: 0,
            early: FxHashMap::default(),
            due: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn find(&self, rank: Rank) -> Option<usize> {
        self.ranks.binary_search(&rank).ok()
    }

    /// Says whether the frame went through shared memory. If not, it is ready to go through MPI.
    #[inline]
    pub(super) fn send(&mut self, rank: Rank, frame: &mut ByteBuf) -> bool {
        let is_written = self.try_send(rank, frame, &[]);
        if !is_written && let Some(peer) = self.find(rank) {
            let peer = &mut self.peers[peer];
            frame.extend(bytes_of(&[peer.sent]));
            peer.sent = peer.sent.wrapping_add(1);
            peer.writer.note_bypass();
        }
        is_written
    }

    /// Sends the two parts as one frame, if the rank is on this node and its ring has room.
    #[inline]
    pub(super) fn try_send(&mut self, rank: Rank, head: &[u8], tail: &[Byte]) -> bool {
        self.find(rank).is_some_and(|peer| {
            let peer = &mut self.peers[peer];
            let is_written = peer.writer.write((self.index, peer.sent), head, tail);
            peer.sent = peer.sent.wrapping_add(is_written.into());
            is_written
        })
    }

    /// Whether frames are on their way through MPI.
    #[inline]
    pub(super) fn expects_bypass(&self) -> bool {
        (self.reader.as_ref()).is_some_and(|it| it.bypassed() != self.bypassed)
    }

    /// Takes a frame that `send` prepared for MPI.
    pub(super) fn take_bypassed(&mut self, peer: usize, frame: &[u8]) {
        let (frame, serial) = frame.split_last_chunk().expect("`send` added a serial");
        let mut copy = ByteBuf::default();
        copy.extend(bytes_of(frame));
        self.early.insert((peer, u32::from_ne_bytes(*serial)), copy);
        self.look_for_next(peer);
        self.bypassed = self.bypassed.wrapping_add(1);
    }

    /// The next frame that is due.
    #[inline]
    pub(super) fn receive(&mut self) -> Option<(Rank, Frame)> {
        let is_due = |&(peer, serial): &(u32, u32)| serial == self.peers[peer as usize].received;
        let (peer, frame) = match self.reader.as_ref()?.peek().filter(is_due) {
            Some((peer, _)) => (peer as usize, Frame::InRing(self.reader.take()?.take())),
            None => (self.due.pop_front()).map(|(peer, frame)| (peer, Frame::Owned(frame)))?,
        };
        self.peers[peer].received = self.peers[peer].received.wrapping_add(1);
        if !self.early.is_empty() {
            self.look_for_next(peer);
        }
        Some((self.ranks[peer], frame))
    }

    #[cold]
    fn look_for_next(&mut self, peer: usize) {
        let next = self.early.remove(&(peer, self.peers[peer].received));
        self.due.extend(next.map(|frame| (peer, frame)));
    }

    #[inline]
    pub(super) fn release(&mut self, frame: ring::Frame) {
        self.reader = Some(frame.release());
    }
}
