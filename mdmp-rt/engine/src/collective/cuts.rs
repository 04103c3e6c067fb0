//! How a buffer divides into one block for each rank.

use std::ops::Range;

use super::Problem;

/// How a buffer divides into blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cuts {
    /// Every block has this length.
    Even(usize),
    /// Where each block starts, and then where the last ends.
    Listed(Box<[usize]>),
    /// Uneven blocks of a gather or a scatter, as a rank other than the root sees them: only its own has a length.
    #[expect(missing_docs, reason = "described above")]
    Own { rank: usize, len: usize },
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

    /// Where a block starts. One past the last block gives the total length.
    pub fn start(&self, block: usize) -> usize {
        match *self {
            Self::Even(len) => block.saturating_mul(len),
            Self::Listed(ref starts) => starts[block],
            Self::Own { rank, len } => len * usize::from(block > rank),
        }
    }

    pub(super) fn blocks(&self, blocks: Range<usize>) -> Range<usize> {
        self.start(blocks.start)..self.start(blocks.end)
    }

    /// Where a block lies.
    pub fn block(&self, block: usize) -> Range<usize> {
        self.blocks(block..block + 1)
    }

    /// The length of a block.
    #[inline]
    pub fn len_of(&self, block: usize) -> usize {
        match *self {
            Self::Even(len) => len,
            _ => self.block(block).len(),
        }
    }

    /// The lengths of the first `blocks`.
    pub fn lengths(&self, blocks: usize) -> impl Iterator<Item = usize> {
        (0..blocks).map(|block| self.len_of(block))
    }

    /// Whether no cut falls inside a piece of this length.
    pub fn all_multiples_of(&self, unit: usize) -> bool {
        match self {
            Self::Even(len) | Self::Own { len, .. } => len.is_multiple_of(unit),
            Self::Listed(starts) => starts.iter().all(|start| start.is_multiple_of(unit)),
        }
    }

    /// Roughly the memory that it holds, in words.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Listed(starts) => starts.len(),
            Self::Even(_) | Self::Own { .. } => 0,
        }
    }
}
