//! The memory that tiles pass through.

use std::mem::MaybeUninit;

use super::Passage;
use crate::bytes::Span;
use crate::transport::segment::{Offer, Segment};

/// Small tiles get more slots, so that many peers are served at once, up to this many.
const MOST_SLOTS: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "used through spans")] MaybeUninit<[u8; 64]>);

/// Equal slots, each of which holds any tile of some passages.
pub(super) struct Slots {
    pub(super) count: usize,
    /// The bytes from one slot to the next.
    stride: usize,
    /// Not borrowed afresh from the memory, which would invalidate the slots in use.
    pub(super) span: Span,
    _memory: (Option<Segment>, Vec<CacheLine>),
}

impl Slots {
    /// As many as `window` cells of `size` bytes allow, and at least one. With an offer, they are
    /// in a segment.
    pub(super) fn new<'a>(
        passages: impl IntoIterator<Item = &'a Passage>,
        window: usize,
        size: usize,
        may_share: bool,
    ) -> (Self, Option<Offer>) {
        let (mut cells, mut tiles) = (0, 0_usize);
        for tiling in passages.into_iter().map(|it| &it.shape.tiling) {
            (cells, tiles) = (
                cells.max(tiling.most_cells()),
                tiles.saturating_add(tiling.len()),
            );
        }
        let count = (window / cells.max(1)).min(tiles).clamp(1, MOST_SLOTS);
        let lines = (cells * size).div_ceil(size_of::<CacheLine>());
        let stride = lines * size_of::<CacheLine>();
        let shared = (may_share && lines > 0).then(|| Segment::create(count * stride));
        let ((segment, offer), mut private) = (shared.flatten().unzip(), Vec::new());
        let span = segment.as_ref().map_or_else(
            || {
                private.resize(count * lines, CacheLine(MaybeUninit::uninit()));
                Span::writing(&mut private)
            },
            Segment::span,
        );
        let slots = Self {
            count,
            stride,
            span,
            _memory: (segment, private),
        };
        (slots, offer)
    }

    /// Where the `nth` tile to pass through them begins.
    pub(super) fn start(&self, nth: usize) -> usize {
        nth % self.count * self.stride
    }
}
