//! What the two halves of a pipeline have alike: a series of tiles for some peers, and slots to pass them through.

use std::sync::Arc;

use super::{Passage, Tiles};
use crate::datatype::Datatype;
use crate::engine::Engine;
use crate::memory::{AXES, RecvBuf, Segment, View};
use crate::p2p::Transfer;

/// Small tiles get more slots, so that many peers are served at once, up to this many.
const MOST_SLOTS: usize = 64;
const CACHE_LINE: usize = 64;

/// A passage, and how to talk to its peer.
pub(super) struct Link {
    pub(super) passage: Passage,
    /// For a tile, or for word of where it is.
    pub(super) tiles: Transfer,
    pub(super) answers: Transfer,
    /// The sender's slots, if the receiver has mapped them.
    pub(super) shared: Option<Arc<Segment>>,
}

impl Link {
    /// Has its tiles stay in these slots of their sender's, if there are any.
    pub(super) fn share(&mut self, slots: Option<Arc<Segment>>) {
        if slots.is_some() {
            (self.tiles.datatype, self.tiles.signature) = (Datatype::BYTE, !self.tiles.signature);
        }
        self.shared = slots;
    }
}

/// The tiles that an exchange sends, or those that it receives.
pub(super) struct Flow {
    pub(super) links: Vec<Link>,
    /// The link of the next tile, and its number there.
    next: (usize, usize),
    /// How many tiles this exchange has begun, and how many it will.
    pub(super) begun: usize,
    pub(super) tiles: usize,
    /// The number of slots, each of which holds any tile, and the bytes from one to the next.
    pub(super) slots: usize,
    stride: usize,
    /// `None` if no tile needs a slot.
    pub(super) segment: Option<Arc<Segment>>,
}

pub(super) struct Tile {
    /// Its place among the flow's links.
    pub(super) link: usize,
    pub(super) extents: [usize; AXES],
    pub(super) in_array: View,
    pub(super) in_slot: View,
    /// Where the slot whose turn it is begins.
    pub(super) slot: usize,
}

impl Flow {
    /// With as many slots as `in_flight` cells of `cell` bytes allow, and at least one. Links that are shared already
    /// need none. `None` if there is no memory.
    pub(super) fn new(
        engine: &Engine,
        links: Vec<Link>,
        (in_flight, cell): (usize, usize),
        is_for_sharing: bool,
    ) -> Option<Self> {
        let (mut cells, mut tiles) = (0, 0_usize);
        for link in links.iter().filter(|it| it.shared.is_none()) {
            cells = cells.max(link.passage.tiles.tiling.most_cells());
            tiles = tiles.saturating_add(link.passage.tiles.tiling.len());
        }
        let slots = (in_flight / cells.max(1)).min(tiles).clamp(1, MOST_SLOTS);
        let stride = (cells * cell).next_multiple_of(CACHE_LINE);
        let segment = match slots * stride {
            0 => None,
            len => Some(
                (engine.segment(len, is_for_sharing)).filter(|it| it.reserve(0..len).is_ok())?,
            ),
        };
        Some(Self {
            tiles: links.iter().map(|it| it.passage.tiles.tiling.len()).sum(),
            links,
            next: (0, 0),
            begun: 0,
            slots,
            stride,
            segment,
        })
    }

    /// The bytes of its slots.
    pub(super) fn workspace(&self) -> usize {
        self.slots * self.stride
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.begun) = ((0, 0), 0);
    }

    /// Whether it has begun a greater share of its tiles than `done` is of `all`.
    pub(super) fn is_further_than(&self, done: usize, all: usize) -> bool {
        self.begun as u128 * all as u128 > done as u128 * self.tiles as u128
    }

    /// Begins the next tile, unless there is none, or the `busy` ones leave it no slot.
    pub(super) fn begin(&mut self, busy: usize) -> Option<Tile> {
        let (link, nth) = self.next;
        let passage = &self.links.get(link).filter(|_| busy < self.slots)?.passage;
        let (start, &Tiles { strides, tiling }) = (passage.start, &*passage.tiles);
        let ((corner, extents), slot) = (tiling.tile(nth), self.begun % self.slots * self.stride);
        self.next = match nth + 1 == tiling.len() {
            true => (link + 1, 0),
            false => (link, nth + 1),
        };
        self.begun += 1;
        Some(Tile {
            link,
            extents,
            in_array: View { start, strides }.at(corner),
            in_slot: tiling.packed(extents),
            slot,
        })
    }

    /// The memory of a tile in its slots.
    pub(super) fn slot(&self, start: usize, len: usize) -> RecvBuf {
        RecvBuf::of_slots(self.segment.as_ref().expect("there are tiles")).part(start, len)
    }
}
