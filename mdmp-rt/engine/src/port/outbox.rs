//! Gathers records into one frame for each peer, so that many small messages cost one.

use rustc_hash::FxHashMap;

use super::wire::{Header, OVERHEAD, Record, begin_eager};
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
    pub(super) links: Vec<Link>,
    by_rank: FxHashMap<Rank, usize>,
    latest: usize,
    /// Links that may hold records.
    open: Vec<usize>,
}

impl Outbox {
    #[inline(always)]
    pub(super) fn find(&mut self, rank: Rank, transport: &dyn Transport) -> LinkId {
        if (self.links.get(self.latest)).is_none_or(|link| link.rank != rank) {
            self.look_up(rank, transport);
        }
        LinkId(self.latest)
    }

    fn look_up(&mut self, rank: Rank, transport: &dyn Transport) {
        self.latest = *self.by_rank.entry(rank).or_insert_with(|| {
            self.links.push(Link {
                rank,
                limits: transport.limits(rank),
                frame: ByteBuf::default(),
                is_open: false,
                frames: 0,
                weight: 0,
                recent_sites: [None; 4],
            });
            self.links.len() - 1
        });
    }

    #[inline(always)]
    pub(super) fn link(&mut self, id: LinkId) -> &mut Link {
        &mut self.links[id.0]
    }

    /// Adds a record, first sending the frame if it would not fit.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        id: LinkId,
        record: Record<'_, Byte>,
        transport: &mut dyn Transport,
    ) {
        let link = &mut self.links[id.0];
        if link.frame.len() + record.size() > link.limits.frame {
            link.send(transport);
        }
        if !std::mem::replace(&mut link.is_open, true) {
            self.open.push(id.0);
        }
        link.write(record);
    }

    /// Sends the frame with one more eager message, straight from its data, if the transport has room now.
    pub(super) fn try_send(
        &mut self,
        id: LinkId,
        header: Header,
        data: &[Byte],
        transport: &mut dyn Transport,
    ) -> bool {
        let link = &mut self.links[id.0];
        let gathered = link.frame.len();
        begin_eager(&mut link.frame, header, data.len());
        let has_left = transport.try_send_frame(link.rank, &link.frame, data);
        link.frame.resize(if has_left { 0 } else { gathered });
        if has_left {
            link.frames = link.frames.wrapping_add(1);
            link.weight += (data.len() + BOOKKEEPING) as u64;
        }
        has_left
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[inline]
    pub(super) fn flush(&mut self, transport: &mut dyn Transport) {
        for index in self.open.drain(..) {
            let link = &mut self.links[index];
            link.is_open = false;
            link.send(transport);
            if index >= ROOMY_LINKS && link.frame.capacity() > SHORT_FRAME {
                link.frame = ByteBuf::default();
            }
        }
    }
}

impl Link {
    #[inline(always)]
    pub(super) fn has_room(&self, len: usize, most_weight: u64) -> bool {
        self.is_open
            && len <= LEAST_EAGER
            && self.frame.len() + OVERHEAD + len <= self.limits.frame.min(self.frame.capacity())
            && self.weight + ((len + BOOKKEEPING) as u64) < most_weight
    }

    #[inline(always)]
    pub(super) fn write(&mut self, record: Record<'_, Byte>) {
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

    use super::super::Control;
    use super::*;
    use crate::transport::Frame;
    use crate::transport::threads::{Fabric, Threads};

    #[test]
    fn a_rank_that_has_dealt_with_all_keeps_few_long_frames() {
        let mut transport = Threads::new(Arc::new(Fabric::new(256, None)), 0);
        let mut outbox = Outbox::default();
        for peer in 0..256 {
            // Between threads, a link inherits the frame that came in last.
            transport.release(Frame::Owned(ByteBuf::zeroed(2 * SHORT_FRAME)));
            let link = outbox.find(peer, &transport);
            outbox.push(link, Record::Control(Control::Ask, &[]), &mut transport);
            outbox.flush(&mut transport);
        }
        let is_roomy = |link: &&Link| link.frame.capacity() > SHORT_FRAME;
        assert_eq!(outbox.links.iter().filter(is_roomy).count(), ROOMY_LINKS);
    }
}
