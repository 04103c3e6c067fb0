//! Passes a plan's messages to ranks on the same node through shared memory.
//!
//! A sender packs into a box in its own segment and sends an empty message, and the receiver unpacks
//! from there: two copies, where a large message costs three. Each peer has two boxes, used in turn.
//! Nobody ever waits for one. If a box may still be unread, the data goes as an ordinary message.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use mdmp_engine::lock;
use mdmp_engine::memory::{Byte, Segment, Stores, Streaming, freeze, share};

use super::leg::Leg;
use crate::comm::Channel;
use crate::element::Element;

/// A shorter message travels inside a frame, which is as cheap.
const SHORTEST: usize = 2 << 10;
const CACHE_LINE: usize = 64;
const TURNS: usize = 2;

/// A rank's forward exchanges are numbered from 0, and so alike on all ranks.
pub(super) struct Mailboxes {
    /// It begins with a mark: this rank reads no box of an exchange with a lower number any more.
    own: Arc<Segment>,
    /// In rank order.
    neighbours: Vec<Neighbour>,
    /// The number of the next exchange, and those of the ones under way, in order. One that is pending in a
    /// `Managed` may end on any thread.
    exchanges: Mutex<(u64, Vec<u64>)>,
}

struct Neighbour {
    rank: usize,
    segment: Arc<Segment>,
    /// In this rank's segment.
    outgoing: Option<Boxes>,
    incoming: Option<Boxes>,
    /// The mark that the neighbour must reach before each outgoing box is free.
    free_at: [AtomicU64; TURNS],
    streaming: Mutex<Streaming>,
}

/// The boxes for one leg. Each begins with a cache line for its stamp: one more than the exchange whose data it holds.
#[derive(Clone, Copy)]
struct Boxes {
    start: usize,
    len: usize,
}

impl Boxes {
    fn stride(self) -> usize {
        CACHE_LINE + self.len.next_multiple_of(CACHE_LINE)
    }

    /// The stamp and the data of an exchange's box.
    fn of(self, segment: &Segment, exchange: u64) -> (&AtomicU64, *mut [Byte]) {
        let start = self.start + turn(exchange) * self.stride();
        assert!(start + self.stride() <= segment.len());
        let data = segment.start().wrapping_add(start + CACHE_LINE);
        (
            word(segment, start),
            std::ptr::slice_from_raw_parts_mut(data, self.len),
        )
    }
}

fn turn(exchange: u64) -> usize {
    (exchange % TURNS as u64) as usize
}

fn word(segment: &Segment, at: usize) -> &AtomicU64 {
    assert!(at.is_multiple_of(CACHE_LINE) && at < segment.len());
    // SAFETY: a segment begins on a page, and all ranks use the marks and the stamps only atomically.
    unsafe { AtomicU64::from_ptr(segment.start().add(at).cast()) }
}

fn mark(segment: &Segment) -> &AtomicU64 {
    word(segment, 0)
}

impl Mailboxes {
    /// Collective. `None` if this rank shares memory with none of its peers.
    pub(super) fn new<T: Element>(channel: &Channel, legs: [&[Leg]; 2]) -> Option<Self> {
        // Values that need a check get it from the engine, and so must pass through it.
        if T::CHECKED {
            return None;
        }
        let (engine, group) = (channel.engine(), channel.comm.group());
        let is_worthwhile = |leg: &&Leg| {
            leg.bytes::<T>() >= SHORTEST && engine.shares_memory_with(group.address(leg.peer).rank)
        };
        let [sends, receives] = legs.map(|legs| legs.iter().filter(is_worthwhile));
        let peers = sends.clone().chain(receives.clone()).map(|leg| leg.peer);
        let peers = Vec::from_iter(BTreeSet::from_iter(peers));
        if peers.is_empty() {
            return None;
        }
        let (mut end, mut outgoing, mut incoming) = (CACHE_LINE, BTreeMap::new(), BTreeMap::new());
        for leg in sends {
            let (start, len) = (end, leg.bytes::<T>());
            let boxes = outgoing.entry(leg.peer).or_insert(Boxes { start, len });
            end = end.saturating_add(boxes.stride().saturating_mul(TURNS));
            channel.tell(leg.peer, &[[start, len]]);
        }
        for leg in receives {
            let [start, len] = channel.hear(leg.peer)[0];
            incoming.extend((len == leg.bytes::<T>()).then_some((leg.peer, Boxes { start, len })));
        }
        let own = (engine.segment(end, true)).filter(|it| it.reserve(0..end).is_ok());
        let shared = share(channel, own.as_ref(), &peers, &peers);
        let neighbour = |(nth, &rank): (usize, &usize)| {
            Some(Neighbour {
                rank,
                segment: (shared.segments[nth].clone()).filter(|_| shared.is_mapped[nth])?,
                outgoing: outgoing.remove(&rank),
                incoming: incoming.remove(&rank),
                free_at: Default::default(),
                streaming: Mutex::default(),
            })
        };
        let neighbours = Vec::from_iter(peers.iter().enumerate().filter_map(neighbour));
        own.filter(|_| !neighbours.is_empty()).map(|own| Self {
            own,
            neighbours,
            exchanges: Mutex::default(),
        })
    }

    fn neighbour(&self, rank: usize) -> Option<&Neighbour> {
        let nth = self.neighbours.binary_search_by_key(&rank, |it| it.rank);
        nth.ok().map(|nth| &self.neighbours[nth])
    }

    /// Numbers an exchange that begins.
    pub(super) fn open(self: &Arc<Self>) -> Mail {
        let (next, open) = &mut *lock(&self.exchanges);
        open.push(*next);
        *next += 1;
        Mail {
            boxes: Arc::clone(self),
            exchange: *next - 1,
        }
    }
}

/// One exchange's use of the boxes. Until it is dropped, no peer writes again to a box that holds its data.
pub(super) struct Mail {
    boxes: Arc<Mailboxes>,
    exchange: u64,
}

impl Mail {
    /// Has `pack` fill a box for `peer`, if one is free, and returns its length.
    pub(super) fn put(
        &mut self,
        peer: usize,
        pack: impl FnOnce(&mut [Byte], Stores),
    ) -> Option<usize> {
        let neighbour = self.boxes.neighbour(peer)?;
        let (boxes, free_at) = (neighbour.outgoing?, &neighbour.free_at[turn(self.exchange)]);
        let (was_free_at, theirs) = (free_at.load(Ordering::Relaxed), mark(&neighbour.segment));
        (was_free_at <= self.exchange && theirs.load(Ordering::Acquire) >= was_free_at)
            .then_some(())?;
        free_at.store(self.exchange + 1, Ordering::Relaxed);
        let (stamp, data) = boxes.of(&self.boxes.own, self.exchange);
        // SAFETY: the peer has finished with the box's last exchange, and reads it again only after the stamp.
        let room = unsafe { &mut *data };
        lock(&neighbour.streaming).write(room.len(), |stores| pack(room, stores));
        stamp.store(self.exchange + 1, Ordering::Release);
        Some(data.len())
    }

    /// Whether `peer` may send an empty message in place of its data.
    #[inline]
    pub(super) fn comes_from(&self, peer: usize) -> bool {
        self.boxes
            .neighbour(peer)
            .is_some_and(|it| it.incoming.is_some())
    }

    /// The data that `peer` has put into its box, if it has.
    pub(super) fn get(&self, peer: usize) -> Option<&[u8]> {
        let neighbour = self.boxes.neighbour(peer)?;
        let (stamp, data) = neighbour.incoming?.of(&neighbour.segment, self.exchange);
        (stamp.load(Ordering::Acquire) == self.exchange + 1).then(|| {
            freeze(data.cast());
            // SAFETY: the peer has filled it, and leaves it alone until this rank's mark has passed the exchange.
            unsafe { &*(data as *const [u8]) }
        })
    }
}

impl Drop for Mail {
    fn drop(&mut self) {
        let (next, open) = &mut *lock(&self.boxes.exchanges);
        open.retain(|&other| other != self.exchange);
        let oldest = open.first().copied().unwrap_or(*next);
        mark(&self.boxes.own).store(oldest, Ordering::Release);
    }
}
