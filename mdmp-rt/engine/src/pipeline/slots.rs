//! The memory that tiles pass through.

use std::sync::Arc;

use super::Passage;
use crate::engine::Engine;
use crate::memory::{RecvBuf, Segment};

/// Small tiles get more slots, so that many peers are served at once, up to this many.
const MOST_SLOTS: usize = 64;
const CACHE_LINE: usize = 64;

/// Equal slots, each of which holds any tile of some passages.
pub(super) struct Slots {
    pub(super) count: usize,
    /// The bytes from one slot to the next.
    stride: usize,
    /// `None` if there are no tiles.
    segment: Option<Arc<Segment>>,
}

impl Slots {
    /// As many as `in_flight` cells of `cell` bytes allow, and at least one. `None` if there is no memory.
    pub(super) fn new<'a>(
        engine: &Engine,
        passages: impl IntoIterator<Item = &'a Passage>,
        in_flight: usize,
        cell: usize,
        is_for_sharing: bool,
    ) -> Option<Self> {
        let (mut cells, mut tiles) = (0, 0_usize);
        for tiling in passages.into_iter().map(|it| &it.tiles.tiling) {
            (cells, tiles) = (
                cells.max(tiling.most_cells()),
                tiles.saturating_add(tiling.len()),
            );
        }
        let count = (in_flight / cells.max(1)).min(tiles).clamp(1, MOST_SLOTS);
        let stride = (cells * cell).next_multiple_of(CACHE_LINE);
        let segment = match count * stride {
            0 => None,
            len => Some(
                engine
                    .segment(len, is_for_sharing)
                    .filter(|it| it.reserve(0..len).is_ok())?,
            ),
        };
        Some(Self {
            count,
            stride,
            segment,
        })
    }

    /// A peer's, which says where each of its tiles is.
    pub(super) fn of_peer(segment: Arc<Segment>) -> Self {
        Self {
            count: 0,
            stride: 0,
            segment: Some(segment),
        }
    }

    pub(super) fn segment(&self) -> Option<&Arc<Segment>> {
        self.segment.as_ref()
    }

    pub(super) fn bytes(&self) -> usize {
        self.count * self.stride
    }

    /// Where the `nth` tile to pass through them begins.
    pub(super) fn start(&self, nth: usize) -> usize {
        nth % self.count * self.stride
    }

    /// The memory of a tile.
    pub(super) fn tile(&self, start: usize, len: usize) -> RecvBuf {
        RecvBuf::of_slots(self.segment.as_ref().expect("there are tiles")).part(start, len)
    }
}
