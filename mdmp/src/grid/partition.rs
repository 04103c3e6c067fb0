//! Which rank owns which cells.

use std::array::from_fn;
use std::ops::Range;

use mdmp_rt::extend::{AXES, abridged};

use super::brick::Brick;

/// Boxes that tile a grid, one for each rank. Some may be empty.
#[derive(Clone, Debug)]
pub(super) enum Partition {
    /// Cuts that run through the whole grid, so that neighbours are found without a search.
    Blocks {
        cuts: [Cuts; AXES],
        placement: Option<Placement>,
    },
    /// One for each rank from `first` on. Any other rank has nothing.
    Boxes { first: usize, bricks: Vec<Brick> },
}

/// How one axis is divided.
#[derive(Clone, Debug)]
pub(super) enum Cuts {
    /// Parts of `short` cells, of which the first `longer` have one more.
    Even {
        parts: usize,
        short: usize,
        longer: usize,
    },
    /// Where each part begins, and where the last one ends.
    At(Vec<usize>),
}

/// Which rank has each block, with blocks counted in row-major order.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    rank_of_block: Vec<usize>,
    block_of_rank: Vec<usize>,
}

impl Placement {
    /// An error unless the list is a permutation of the ranks.
    pub(super) fn new(rank_of_block: &[usize], ranks: usize) -> Result<Self, String> {
        let mut block_of_rank = Vec::from_iter(0..rank_of_block.len());
        block_of_rank.sort_unstable_by_key(|&block| rank_of_block[block]);
        let sorted = block_of_rank.iter().map(|&block| rank_of_block[block]);
        if !sorted.eq(0..ranks) {
            return Err(format!(
                "the placement {} must name each rank from 0 to {} once.",
                abridged(rank_of_block),
                ranks - 1
            ));
        }
        Ok(Self {
            rank_of_block: rank_of_block.to_vec(),
            block_of_rank,
        })
    }
}

impl Cuts {
    pub(super) fn even(len: usize, parts: usize) -> Self {
        // No parts at all is refused later, with all the axes in the message.
        let (short, longer) = (len / parts.max(1), len % parts.max(1));
        Self::Even {
            parts,
            short,
            longer,
        }
    }

    pub(super) fn parts(&self) -> usize {
        match self {
            Self::Even { parts, .. } => *parts,
            Self::At(bounds) => bounds.len() - 1,
        }
    }

    #[inline]
    fn bound(&self, part: usize) -> isize {
        match self {
            Self::Even { short, longer, .. } => part * short + part.min(*longer),
            Self::At(bounds) => bounds[part],
        }
        .cast_signed()
    }

    fn range(&self, part: usize) -> Range<isize> {
        self.bound(part)..self.bound(part + 1)
    }

    /// The part that holds a cell of the axis.
    fn part_at(&self, cell: usize) -> usize {
        match self {
            Self::Even { short, longer, .. } => match cell.checked_sub(longer * (short + 1)) {
                None => cell / (short + 1),
                Some(beyond) => longer + beyond / short,
            },
            Self::At(bounds) => bounds.partition_point(|&bound| bound <= cell) - 1,
        }
    }

    /// The parts from the first to the last that `cells` touch.
    fn parts_over(&self, cells: Range<isize>) -> Range<usize> {
        let cells = cells.start.max(0)..cells.end.min(self.bound(self.parts()));
        if cells.is_empty() {
            return 0..0;
        }
        let part = |cell: isize| self.part_at(cell.cast_unsigned());
        part(cells.start)..part(cells.end - 1) + 1
    }
}

impl Partition {
    pub(super) fn brick_of(&self, rank: usize) -> Brick {
        match self {
            Self::Blocks { cuts, placement } => {
                let mut block = placement.as_ref().map_or(rank, |it| it.block_of_rank[rank]);
                let mut brick = Brick::EMPTY;
                for (axis, cuts) in cuts.iter().enumerate().rev() {
                    brick = brick.with_range(axis, cuts.range(block % cuts.parts()));
                    block /= cuts.parts();
                }
                brick
            }
            Self::Boxes { first, bricks } => {
                *(bricks.get(rank.wrapping_sub(*first))).unwrap_or(&Brick::EMPTY)
            }
        }
    }

    /// The same boxes, but those that end at `len` along `axis` take `more` cells beyond that.
    pub(super) fn lengthened(&self, axis: usize, len: usize, more: usize) -> Self {
        let bound = |at: usize| if at == len && len > 0 { len + more } else { at };
        let mut longer = self.clone();
        match &mut longer {
            Self::Blocks { cuts, .. } => {
                let bounds = (0..=cuts[axis].parts())
                    .map(|part| bound(cuts[axis].bound(part).cast_unsigned()));
                cuts[axis] = Cuts::At(bounds.collect());
            }
            Self::Boxes { bricks, .. } => {
                for brick in bricks.iter_mut().filter(|it| !it.is_empty()) {
                    brick.end[axis] = bound(brick.end[axis].cast_unsigned()).cast_signed();
                }
            }
        }
        longer
    }

    /// The box with the most cells; of equals, the same one on every rank.
    pub(super) fn largest(&self) -> Brick {
        match self {
            Self::Blocks { cuts, .. } => Brick::from_ranges(from_fn(|axis| match &cuts[axis] {
                even @ Cuts::Even { .. } => even.range(0),
                uneven => {
                    let ranges = (0..uneven.parts()).map(|part| uneven.range(part));
                    ranges.max_by_key(Range::len).expect("an axis has a part")
                }
            })),
            Self::Boxes { bricks, .. } => {
                *(bricks.iter().max_by_key(|it| it.cells())).expect("a rank has one")
            }
        }
    }

    /// Calls `each` with every rank that owns cells of `region`, and those cells.
    pub(super) fn for_each_owner(&self, region: &Brick, mut each: impl FnMut(usize, Brick)) {
        match self {
            Self::Blocks { cuts, placement } => {
                let parts: [_; AXES] = from_fn(|axis| cuts[axis].parts_over(region.range(axis)));
                // The parts of an axis within a block of the earlier ones: their numbers and cells.
                let along = |axis: usize, block: usize| {
                    let (cuts, Range { start, end }) = (&cuts[axis], region.range(axis));
                    parts[axis].clone().filter_map(move |part| {
                        let cells = cuts.bound(part).max(start)..cuts.bound(part + 1).min(end);
                        (!cells.is_empty()).then(|| (block * cuts.parts() + part, cells))
                    })
                };
                let rank_of =
                    |block| (placement.as_ref()).map_or(block, |it| it.rank_of_block[block]);
                for (block, a) in along(0, 0) {
                    for (block, b) in along(1, block) {
                        for (block, c) in along(2, block) {
                            for (block, d) in along(3, block) {
                                let start = [a.start, b.start, c.start, d.start];
                                let end = [a.end, b.end, c.end, d.end];
                                each(rank_of(block), Brick { start, end });
                            }
                        }
                    }
                }
            }
            Self::Boxes { first, bricks } => {
                for (rank, brick) in (*first..).zip(bricks) {
                    brick.meet(region).into_iter().for_each(|it| each(rank, it));
                }
            }
        }
    }
}

/// Factors `ranks` over `axes` so that the fewest ranks are idle and, after that, the largest
/// block has the least surface. Among equals, it divides the earlier of `axes`.
pub(super) fn choose_parts(shape: [usize; AXES], axes: &[usize], ranks: usize) -> [usize; AXES] {
    let small = (1..=ranks.isqrt()).filter(|&factor| ranks.is_multiple_of(factor));
    let mut factors: Vec<_> = small.flat_map(|factor| [factor, ranks / factor]).collect();
    factors.sort_unstable_by(|a, b| b.cmp(a));
    factors.dedup();

    let mut candidates = vec![([1; AXES], ranks)];
    for (nth, &axis) in axes.iter().enumerate() {
        let is_last = nth + 1 == axes.len();
        let divide = |(parts, left): ([usize; AXES], usize)| {
            let fits = move |&&it: &&usize| left.is_multiple_of(it) && (it == left || !is_last);
            factors.iter().filter(fits).map(move |&factor| {
                let mut parts = parts;
                parts[axis] = factor;
                (parts, left / factor)
            })
        };
        candidates = candidates.into_iter().flat_map(divide).collect();
    }
    let cost = |parts: &[usize; AXES]| {
        let busy: usize = (0..AXES).map(|axis| parts[axis].min(shape[axis])).product();
        let block: [_; AXES] = from_fn(|axis| shape[axis].div_ceil(parts[axis]).max(1) as u128);
        let volume = block.into_iter().fold(1, u128::saturating_mul);
        let faces = axes.iter().map(|&axis| volume / block[axis]);
        (ranks - busy, faces.fold(0, u128::saturating_add), volume)
    };
    let best = candidates.into_iter().map(|(parts, _)| parts);
    best.min_by_key(cost).expect("one axis can take all ranks")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chosen_blocks_are_compact_and_keep_every_rank_busy() {
        let parts = |shape, axes: &[usize], ranks| choose_parts(shape, axes, ranks);
        assert_eq!(parts([64, 64, 64, 1], &[0, 1, 2], 8), [2, 2, 2, 1]);
        assert_eq!(parts([64, 64, 64, 1], &[2, 1, 0], 2), [1, 1, 2, 1]);
        assert_eq!(parts([64, 64, 64, 1], &[0, 1], 12), [4, 3, 1, 1]);
        assert_eq!(parts([16, 1024, 1, 1], &[0, 1], 8), [1, 8, 1, 1]);
        assert_eq!(parts([2, 2, 100, 1], &[0, 1], 4), [2, 2, 1, 1]);
        assert_eq!(parts([3, 1, 1, 1], &[0], 7), [7, 1, 1, 1]);
    }

    #[test]
    fn a_cell_is_found_in_the_part_whose_range_holds_it() {
        let even = (1..12).flat_map(|len| (1..15).map(move |parts| Cuts::even(len, parts)));
        for cuts in even.chain([Cuts::At(vec![0, 0, 3, 3, 3, 4, 9, 9])]) {
            for cell in 0..cuts.bound(cuts.parts()) {
                let part = cuts.part_at(cell.cast_unsigned());
                assert!(cuts.range(part).contains(&cell), "{cuts:?} at {cell}");
            }
        }
    }
}
