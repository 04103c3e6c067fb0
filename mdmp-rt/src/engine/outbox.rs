//! Gathers records into one frame for each peer.

use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::{Account, BOOKKEEPING};
use super::wire::{OVERHEAD, Record};
use crate::bytes::Bytes;
use crate::transport::{Limits, Rank, Transport};

/// Only this many links keep a frame longer than `SHORT_FRAME` for their next. Otherwise a rank that
/// has once sent to all would hold a full frame for each.
pub(super) const ROOMY_LINKS: usize = 128;
pub(super) const SHORT_FRAME: usize = 1 << 10;

/// What this rank keeps about a peer that it has addressed.
pub(super) struct Link {
    pub(super) rank: Rank,
    pub(super) limits: Limits,
    frame: Bytes,
    listed: bool,
    /// How many payloads have taken a serial lane.
    pub(super) serial: u32,
    /// Whether the peer's payloads have taken one.
    pub(super) has_serial_arrivals: bool,
    pub(super) account: Account,
    /// How many frames have left and, in an observed engine, how many messages have gone each way.
    pub(super) frames: u32,
    pub(super) observed_sent: u64,
    pub(super) observed_arrived: u64,
    /// A cache in front of `Outbox::known_sites`.
    recent_sites: [Option<(u32, u32)>; 4],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct LinkId(usize);

#[derive(Default)]
pub(super) struct Outbox {
    /// Only peers in use, so that memory does not grow with the size of the job.
    links: Vec<Link>,
    by_rank: FxHashMap<Rank, usize>,
    latest: usize,
    /// Links that may hold records.
    open: Vec<usize>,
    known_sites: FxHashSet<(Rank, u32, u32)>,
}

impl Outbox {
    #[inline(always)]
    pub(super) fn link(&mut self, rank: Rank, transport: &dyn Transport) -> LinkId {
        if self
            .links
            .get(self.latest)
            .is_none_or(|link| link.rank != rank)
        {
            self.look_up(rank, transport);
        }
        LinkId(self.latest)
    }

    fn look_up(&mut self, rank: Rank, transport: &dyn Transport) {
        self.latest = *self.by_rank.entry(rank).or_insert_with(|| {
            self.links.push(Link {
                rank,
                limits: transport.limits(rank),
                frame: Bytes::new(),
                listed: false,
                serial: 0,
                has_serial_arrivals: false,
                account: Account::default(),
                frames: 0,
                observed_sent: 0,
                observed_arrived: 0,
                recent_sites: [None; 4],
            });
            self.links.len() - 1
        });
    }

    #[inline]
    pub(super) fn get(&mut self, id: LinkId) -> &mut Link {
        &mut self.links[id.0]
    }

    /// Whether the peer has yet to hear of this site. It is taken to have heard afterwards.
    #[inline(always)]
    pub(super) fn is_new_site(&mut self, id: LinkId, site: u32, signature: u32) -> bool {
        let link = &mut self.links[id.0];
        let recent = &mut link.recent_sites[site as usize % 4];
        recent.replace((site, signature)) != Some((site, signature))
            && self.known_sites.insert((link.rank, site, signature))
    }

    /// The peer's frame, if it is already due to be sent and has room for `size` more bytes.
    #[inline(always)]
    pub(super) fn open_frame(&mut self, id: LinkId, size: usize) -> Option<&mut Bytes> {
        let link = &mut self.links[id.0];
        (link.listed && link.frame.len() + size <= link.limits.frame).then(|| {
            link.count(size);
            &mut link.frame
        })
    }

    /// Adds a record of at most `size` bytes, first sending the frame if it would not fit.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        id: LinkId,
        record: Record<'_>,
        size: usize,
        transport: &mut dyn Transport,
    ) {
        let link = &mut self.links[id.0];
        if link.frame.len() + size > link.limits.frame {
            link.send(transport);
        }
        link.count(size);
        record.write(&mut link.frame);
        if !std::mem::replace(&mut link.listed, true) {
            self.open.push(id.0);
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[inline]
    pub(super) fn flush(&mut self, transport: &mut dyn Transport) {
        for index in self.open.drain(..) {
            let link = &mut self.links[index];
            link.listed = false;
            link.send(transport);
            if index >= ROOMY_LINKS {
                link.shrink();
            }
        }
    }

    /// The capacity of each link's frame.
    #[cfg(test)]
    pub(super) fn rooms(&self) -> impl Iterator<Item = usize> {
        self.links.iter().map(|link| link.frame.capacity())
    }
}

impl Link {
    /// Weighs a record as its receiver's inbox would.
    #[inline(always)]
    fn count(&mut self, size: usize) {
        self.account.gathered += size as u64 + (BOOKKEEPING - OVERHEAD as u64);
    }

    #[inline]
    fn send(&mut self, transport: &mut dyn Transport) {
        if !self.frame.is_empty() {
            self.frames = self.frames.wrapping_add(1);
            transport.send_frame(self.rank, &mut self.frame);
        }
    }

    #[cold]
    fn shrink(&mut self) {
        if self.frame.capacity() > SHORT_FRAME {
            self.frame = Bytes::new();
        }
    }
}
