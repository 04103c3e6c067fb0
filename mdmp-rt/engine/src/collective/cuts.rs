//! How a buffer divides into one block for each rank.

use std::ops::Range;

use super::Problem;

/// The length of a buffer, in the two units that matter.
#[derive(Clone, Copy)]
pub struct Size {
    /// As messages measure it: bytes, or scalars where those have no size.
    pub len: usize,
    /// The length of one of the elements that the user counts in.
    pub item: usize,
}

impl Size {
    pub(super) fn items(self) -> usize {
        self.len / self.item
    }
}

/// How a buffer divides into blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cuts {
    /// Every block has this length.
    Even(usize),
    /// `count` pieces of length `grain`, shared as evenly as they go among `blocks`.
    #[expect(missing_docs, reason = "described above")]
    Spread {
        count: usize,
        grain: usize,
        blocks: usize,
    },
    /// Where each block starts, and then where the last ends.
    Listed(Box<[usize]>),
}

impl Cuts {
    /// `None` if their sum overflows.
    pub fn of_lengths(lengths: impl IntoIterator<Item = Option<usize>>) -> Option<Self> {
        let mut end = 0_usize;
        let ends = lengths.into_iter().map(|len| {
            end = end.checked_add(len?)?;
            Some(end)
        });
        let starts = std::iter::once(Some(0)).chain(ends);
        starts.collect::<Option<_>>().map(Self::Listed)
    }

    /// From the counts, in elements of length `item`, that the user gave as `key`.
    pub fn of_counts(
        key: &str,
        counts: &[usize],
        item: usize,
        (blocks, whose): (usize, &str),
    ) -> Result<Self, Problem> {
        if counts.len() != blocks {
            return Err(format!(
                "has {} values in `{key}`, but it needs {blocks}: one for each {whose}.",
                counts.len()
            ));
        }
        Self::of_lengths(counts.iter().map(|count| count.checked_mul(item)))
            .ok_or_else(|| format!("has `{key}` whose sum is too large for any buffer."))
    }

    /// Like [`Self::of_counts`], for a buffer that exists and must be filled exactly.
    pub fn fitted(
        key: &str,
        counts: &[usize],
        (side, buffer): (&str, Size),
        ranks: usize,
    ) -> Result<Self, Problem> {
        let cuts = Self::of_counts(key, counts, buffer.item, (ranks, "rank"))?;
        if cuts.start(ranks) != buffer.len {
            return Err(format!(
                "has `{key}` that add up to {}, but its {side} holds {} elements.",
                cuts.start(ranks) / buffer.item,
                buffer.items()
            ));
        }
        Ok(cuts)
    }

    /// Equal blocks of whole elements. `key` is the argument that would allow others.
    pub(super) fn divided(
        key: &str,
        (side, buffer): (&str, Size),
        ranks: usize,
    ) -> Result<Self, Problem> {
        if !buffer.items().is_multiple_of(ranks) {
            return Err(format!(
                "cannot divide its {side} of {} elements equally among {ranks} ranks. Give `{key}` for uneven parts.",
                buffer.items()
            ));
        }
        Ok(Self::Even(buffer.len / ranks))
    }

    /// [`Self::fitted`] if there are counts, and otherwise `divided`.
    #[inline]
    pub fn of_buffer(
        key: &str,
        counts: Option<&[usize]>,
        buffer: (&str, Size),
        ranks: usize,
    ) -> Result<Self, Problem> {
        match counts {
            Some(counts) => Self::fitted(key, counts, buffer, ranks),
            None => Self::divided(key, buffer, ranks),
        }
    }

    /// Where a block starts. One past the last block gives the total length.
    pub fn start(&self, block: usize) -> usize {
        match *self {
            Self::Even(len) => block.saturating_mul(len),
            Self::Spread {
                count,
                grain,
                blocks,
            } => (count as u128 * block as u128 / blocks as u128) as usize * grain,
            Self::Listed(ref starts) => starts[block],
        }
    }

    pub(super) fn blocks(&self, blocks: Range<usize>) -> Range<usize> {
        self.start(blocks.start)..self.start(blocks.end)
    }

    /// Where a block lies.
    pub fn block(&self, block: usize) -> Range<usize> {
        self.blocks(block..block + 1)
    }

    /// The lengths of the first `blocks`.
    pub fn lengths(&self, blocks: usize) -> impl Iterator<Item = usize> {
        (0..blocks).map(|block| self.block(block).len())
    }

    /// Whether no cut falls inside a piece of this length.
    pub fn all_multiples_of(&self, unit: usize) -> bool {
        match self {
            Self::Even(len) | Self::Spread { grain: len, .. } => len.is_multiple_of(unit),
            Self::Listed(starts) => starts.iter().all(|start| start.is_multiple_of(unit)),
        }
    }

    /// Roughly the memory that it holds, in words.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Listed(starts) => starts.len(),
            Self::Even(_) | Self::Spread { .. } => 0,
        }
    }
}
