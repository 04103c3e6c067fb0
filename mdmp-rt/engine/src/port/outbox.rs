//! Gathers records into one frame for each peer, so that many small messages cost one.

use rustc_hash::FxHashMap;

use super::Port;
use super::wire::{Content, Control, Header, OVERHEAD, Record, begin_eager};
use crate::label::Rank;
use crate::memory::{Byte, ByteBuf};
use crate::transport::{LEAST_EAGER, Limits, Transport};

/// Only this many links keep a frame longer than `SHORT_FRAME` for their next. Otherwise a rank that
/// has once sent to all would hold a full frame for each.
const ROOMY_LINKS: usize = 128;
const SHORT_FRAME: usize = 1 << 10;

/// What an unexpected message costs its receiver beside its data.
pub(crate) const BOOKKEEPING: usize = 192;

/// What this rank keeps about a peer that it has dealt with.
pub(crate) struct Link {
    rank: Rank,
    pub(crate) limits: Limits,
    frame: ByteBuf,
    is_open: bool,
    /// How many frames have left.
    pub(crate) frames: u32,
    /// What the records would weigh if all were unexpected, since flow control last took this count.
    pub(crate) weight: u64,
    /// The latest of the sites that the peer has heard of.
    pub(crate) recent_sites: [Option<(u32, u32)>; 4],
}

#[derive(Clone, Copy)]
pub(crate) struct LinkId(usize);

#[derive(Default)]
pub(super) struct Outbox {
    /// Only peers in use, so that memory does not grow with the size of the job.
    links: Vec<Link>,
    by_rank: FxHashMap<Rank, usize>,
    latest: usize,
    /// Links that may hold records.
    open: Vec<usize>,
}

impl Port {
    #[inline(always)]
    pub(crate) fn find(&mut self, rank: Rank) -> LinkId {
        if (self.outbox.links.get(self.outbox.latest)).is_none_or(|link| link.rank != rank) {
            self.look_up(rank);
        }
        LinkId(self.outbox.latest)
    }

    fn look_up(&mut self, rank: Rank) {
        let outbox = &mut self.outbox;
        outbox.latest = *outbox.by_rank.entry(rank).or_insert_with(|| {
            outbox.links.push(Link {
                rank,
                limits: self.transport.limits(rank),
                frame: ByteBuf::default(),
                is_open: false,
                frames: 0,
                weight: 0,
                recent_sites: [None; 4],
            });
            outbox.links.len() - 1
        });
    }

    #[inline(always)]
    pub(crate) fn link(&mut self, id: LinkId) -> &mut Link {
        &mut self.outbox.links[id.0]
    }

    #[inline]
    pub(crate) fn link_to(&mut self, peer: Rank) -> &mut Link {
        let id = self.find(peer);
        self.link(id)
    }

    /// How many ranks it keeps a link to.
    pub(crate) fn peers(&self) -> usize {
        self.outbox.links.len()
    }

    /// Adds a record, first sending the frame if it would not fit.
    #[inline(always)]
    pub(crate) fn push(&mut self, id: LinkId, record: Record<'_, Byte>) {
        let link = &mut self.outbox.links[id.0];
        if link.frame.len() + record.size() > link.limits.frame {
            link.send(&mut *self.transport);
        }
        if !std::mem::replace(&mut link.is_open, true) {
            self.outbox.open.push(id.0);
        }
        link.write(record);
    }

    /// Adds a short message to a frame that has begun, unless that would have to grow or leave, or the link would
    /// reach the weight `most`. Says whether it has.
    #[inline(always)]
    pub(crate) fn append(&mut self, id: LinkId, header: Header, data: &[Byte], most: u64) -> bool {
        let (link, len) = (&mut self.outbox.links[id.0], data.len());
        let fits = link.is_open
            && len <= LEAST_EAGER
            && link.frame.len() + OVERHEAD + len <= link.limits.frame.min(link.frame.capacity())
            && link.weight + ((len + BOOKKEEPING) as u64) < most;
        if fits {
            self.sent += 1;
            link.write(Record::Message(header, Content::Eager(data)));
        }
        fits
    }

    /// Sends the frame with one more message, straight from its data, if that may be eager and the transport has room
    /// now. Says whether it has.
    pub(crate) fn try_send(&mut self, id: LinkId, header: Header, data: &[Byte]) -> bool {
        let link = &mut self.outbox.links[id.0];
        if data.len() > link.limits.eager_if_room {
            return false;
        }
        let gathered = link.frame.len();
        begin_eager(&mut link.frame, header, data.len());
        let has_left = self.transport.try_send_frame(link.rank, &link.frame, data);
        link.frame.resize(if has_left { 0 } else { gathered });
        if has_left {
            link.frames = link.frames.wrapping_add(1);
            link.weight += (data.len() + BOOKKEEPING) as u64;
        }
        has_left
    }

    pub(crate) fn send_control(&mut self, peer: Rank, kind: Control, body: &[u8]) {
        let link = self.find(peer);
        self.push(link, Record::Control(kind, body));
    }

    #[inline]
    pub(crate) fn has_records(&self) -> bool {
        !self.outbox.open.is_empty()
    }

    #[inline]
    pub(crate) fn flush(&mut self) {
        for index in self.outbox.open.drain(..) {
            let link = &mut self.outbox.links[index];
            link.is_open = false;
            link.send(&mut *self.transport);
            if index >= ROOMY_LINKS && link.frame.capacity() > SHORT_FRAME {
                link.frame = ByteBuf::default();
            }
        }
    }
}

impl Link {
    #[inline(always)]
    fn write(&mut self, record: Record<'_, Byte>) {
        self.weight += (record.size() + BOOKKEEPING - OVERHEAD) as u64;
        record.write(&mut self.frame);
    }

    /// Whether all its records have left.
    pub(crate) fn is_sent(&self) -> bool {
        self.frame.is_empty()
    }

    #[inline]
    fn send(&mut self, transport: &mut dyn Transport) {
        if !self.frame.is_empty() {
            self.frames = self.frames.wrapping_add(1);
            transport.send_frame(self.rank, &mut self.frame);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::transport::Frame;
    use crate::transport::threads::{Fabric, Threads};

    #[test]
    fn a_rank_that_has_dealt_with_all_keeps_few_long_frames() {
        let transport = Threads::new(Arc::new(Fabric::new(256, None)), 0);
        let mut port = Port::new(Box::new(transport), (0, 256), None);
        for peer in 0..256 {
            // Between threads, a link inherits the frame that came in last.
            (port.transport).release(Frame::Owned(ByteBuf::zeroed(2 * SHORT_FRAME)));
            port.send_control(peer, Control::Ask, &[]);
            port.flush();
        }
        let is_roomy = |link: &&Link| link.frame.capacity() > SHORT_FRAME;
        assert_eq!(
            port.outbox.links.iter().filter(is_roomy).count(),
            ROOMY_LINKS
        );
    }
}
