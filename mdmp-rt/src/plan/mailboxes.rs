//! Passes a plan's messages to ranks on the same node through shared memory.
//!
//! A sender packs into a box in its own segment and sends an empty message, and the receiver unpacks
//! from there: two copies, where a large message costs three. Each peer has two boxes, used in turn.
//! Nobody ever waits for one. If a box may still be unread, the data goes as an ordinary message.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::line::Line;
use super::route::Leg;
use crate::bytes::Span;
use crate::element::Element;
use crate::failure::lock;
use crate::transport::segment::{Key, NO_KEY, Segment};

/// A shorter message travels inside a frame, which is as cheap.
const SHORTEST: usize = 2 << 10;
const CACHE_LINE: usize = 64;
const TURNS: usize = 2;

/// A rank's forward exchanges are numbered from 0, and so alike on all ranks.
pub(super) struct Mailboxes {
    /// It begins with a mark: this rank reads no box of an exchange with a lower number any more.
    own: Segment,
    /// In rank order.
    neighbours: Vec<Neighbour>,
    /// The number of the next exchange, and those of the ones under way, in order. One that is pending in a
    /// `Managed` may end on any thread.
    exchanges: Mutex<(u64, Vec<u64>)>,
}

struct Neighbour {
    rank: usize,
    segment: Segment,
    /// In this rank's segment.
    outgoing: Option<Boxes>,
    incoming: Option<Boxes>,
    /// The mark that the neighbour must reach before each outgoing box is free.
    free_at: [AtomicU64; TURNS],
}

/// The boxes for one leg.
#[derive(Clone, Copy)]
struct Boxes {
    start: usize,
    len: usize,
}

impl Boxes {
    fn stride(self) -> usize {
        self.len.next_multiple_of(CACHE_LINE)
    }

    fn span(self, segment: &Segment, exchange: u64) -> Span {
        let start = self.start + turn(exchange) * self.stride();
        segment.span().part(start, self.len)
    }
}

fn turn(exchange: u64) -> usize {
    (exchange % TURNS as u64) as usize
}

fn mark(segment: &Segment) -> &AtomicU64 {
    // SAFETY: a segment begins on a page, and all ranks use this word only atomically.
    unsafe { AtomicU64::from_ptr(segment.span().part(0, size_of::<u64>()).ptr.cast()) }
}

impl Mailboxes {
    /// Collective. `None` if this rank shares memory with none of its peers.
    pub(super) fn new<T: Element>(line: &Line, sends: &[Leg], receives: &[Leg]) -> Option<Self> {
        // Values that need a check get it from the engine, and so must pass through it.
        if !line.comm.engine().config.shared_memory || T::CHECKED {
            return None;
        }
        let len_for = |legs: &[Leg], peer: usize| {
            let leg = &legs[legs.binary_search_by_key(&peer, |leg| leg.peer).ok()?];
            let len = leg.selection.count() * size_of::<T>();
            (len >= SHORTEST && peer != line.comm.rank()).then_some(len)
        };
        let peers = sends.iter().chain(receives).map(|leg| leg.peer);
        let is_worthwhile =
            |&peer: &usize| len_for(sends, peer).or(len_for(receives, peer)).is_some();
        let peers: BTreeSet<_> = peers.filter(is_worthwhile).collect();
        if peers.is_empty() {
            return None;
        }
        let mut end = CACHE_LINE;
        let mut lay_out = |len| {
            let boxes = Boxes { start: end, len };
            end = end.saturating_add(boxes.stride().saturating_mul(TURNS));
            boxes
        };
        let outgoing: Vec<_> = peers
            .iter()
            .map(|&peer| len_for(sends, peer).map(&mut lay_out))
            .collect();
        let (own, offer) = Segment::create(end).unzip();

        let key = offer.as_ref().map_or(NO_KEY, |offer| offer.key);
        for (&peer, boxes) in peers.iter().zip(&outgoing) {
            line.tell(peer, &[(key, boxes.map_or(0, |boxes| boxes.start))]);
        }
        let meet = |(&rank, outgoing)| {
            let (key, start) = line.hear::<(Key, usize)>(rank)[0];
            let segment = Segment::open(key);
            line.tell(rank, &[segment.is_some()]);
            segment.map(|segment| Neighbour {
                rank,
                segment,
                outgoing,
                incoming: len_for(receives, rank).map(|len| Boxes { start, len }),
                free_at: Default::default(),
            })
        };
        let mapped: Vec<_> = peers.iter().zip(outgoing).map(meet).collect();
        let confirm = |(&peer, neighbour): (_, Option<_>)| {
            let is_mutual = line.hear::<bool>(peer) == [true];
            neighbour.filter(|_| is_mutual)
        };
        let neighbours: Vec<_> = peers.iter().zip(mapped).filter_map(confirm).collect();
        drop(offer);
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
    pub(super) fn open(&self) -> u64 {
        let (next, open) = &mut *lock(&self.exchanges);
        open.push(*next);
        *next += 1;
        *next - 1
    }

    /// Notes that this rank will read no box of the exchange any more.
    pub(super) fn close(&self, exchange: u64) {
        let (next, open) = &mut *lock(&self.exchanges);
        open.retain(|&other| other != exchange);
        let oldest = open.first().copied().unwrap_or(*next);
        mark(&self.own).store(oldest, Ordering::Release);
    }

    /// A box for this exchange's message to `peer`, which nobody reads until told to.
    pub(super) fn claim(&self, peer: usize, exchange: u64) -> Option<Span> {
        let neighbour = self.neighbour(peer)?;
        let (boxes, free_at) = (neighbour.outgoing?, &neighbour.free_at[turn(exchange)]);
        (mark(&neighbour.segment).load(Ordering::Acquire) >= free_at.load(Ordering::Relaxed)).then(
            || {
                free_at.store(exchange + 1, Ordering::Relaxed);
                boxes.span(&self.own, exchange)
            },
        )
    }

    /// Where `peer` has put this exchange's data if its message is empty. It stays there until
    /// [`Self::close`].
    pub(super) fn place(&self, peer: usize, exchange: u64) -> Option<Span> {
        let neighbour = self.neighbour(peer)?;
        Some(neighbour.incoming?.span(&neighbour.segment, exchange))
    }
}
