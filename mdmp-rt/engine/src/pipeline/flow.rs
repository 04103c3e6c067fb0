//! What the two halves of a pipeline have alike: a series of tiles for some peers, and slots to pass them through.

use std::sync::Arc;

use super::{Passage, Tiles};
use crate::datatype::Datatype;
use crate::engine::Engine;
use crate::memory::{Segment, StridedCopy, View};
use crate::p2p::Transfer;
use crate::task::{Part, Task};

/// Small tiles get more slots, so that many peers are served at once, up to this many.
const MOST_SLOTS: usize = 64;
const CACHE_LINE: usize = 64;

/// A passage, and how to talk to its peer.
pub(super) struct Link {
    pub(super) passage: Passage,
    /// For a tile, or for word of where it is.
    pub(super) tiles: Transfer,
    pub(super) answers: Transfer,
    /// Whether the two ranks try to share the sender's slots.
    pub(super) is_near: bool,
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

    /// Those of its tiles and of its answers, in the name of an exchange.
    pub(super) fn transfers(&self, task: &Task) -> [Transfer; 2] {
        let label = task.transfer.label;
        [self.tiles, self.answers].map(|it| Transfer { label, ..it })
    }
}

/// The tiles that an exchange sends, or those that it receives.
pub(super) struct Flow {
    pub(super) links: Vec<Link>,
    is_outgoing: bool,
    /// The bytes of a cell.
    cell: usize,
    /// The link of the next tile, and its number there.
    next: (usize, usize),
    /// How many tiles this exchange has begun, and how many it will.
    begun: usize,
    tiles: usize,
    /// The number of slots, each of which holds any tile, and the bytes from one to the next.
    pub(super) slots: usize,
    stride: usize,
    /// `None` if no tile needs a slot.
    pub(super) segment: Option<Arc<Segment>>,
}

pub(super) struct Tile {
    /// Its place among the flow's links.
    pub(super) link: usize,
    /// Between the array and the slot, in the flow's direction.
    pub(super) copy: StridedCopy,
    /// In bytes.
    pub(super) len: usize,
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
        is_outgoing: bool,
    ) -> Option<Self> {
        let (mut cells, mut tiles) = (0, 0_usize);
        for link in links.iter().filter(|it| it.shared.is_none()) {
            cells = cells.max(link.passage.tiles.tiling.most_cells());
            tiles = tiles.saturating_add(link.passage.tiles.tiling.len());
        }
        let slots = (in_flight / cells.max(1)).min(tiles).clamp(1, MOST_SLOTS);
        let stride = (cells * cell).next_multiple_of(CACHE_LINE);
        let is_for_sharing = is_outgoing && links.iter().any(|it| it.is_near);
        let segment = match slots * stride {
            0 => None,
            len => Some(
                (engine.segment(len, is_for_sharing)).filter(|it| it.reserve(0..len).is_ok())?,
            ),
        };
        Some(Self {
            tiles: links.iter().map(|it| it.passage.tiles.tiling.len()).sum(),
            links,
            is_outgoing,
            cell,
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
        let (array, packed) = (View { start, strides }.at(corner), tiling.packed(extents));
        let copy = match self.is_outgoing {
            true => StridedCopy::new(extents, array, packed),
            false => StridedCopy::new(extents, packed, array),
        };
        let len = copy.cells() * self.cell;
        Some(Tile {
            link,
            copy,
            len,
            slot,
        })
    }

    /// Where a tile lies in its slots.
    pub(super) fn slot(&self, task: &mut Task, tile: &Tile) -> Part {
        let slots = task.keep(self.segment.as_ref().expect("there are tiles"));
        slots.part(tile.slot, tile.len)
    }
}
