//! Turns a plan's copies into the table that `kernel.h` reads.
//!
//! A table is numbers of 64 bits: how many boxes it has, the first block of threads of each, the boxes, and then their
//! lists. The kernel's two `enum`s name the numbers of a box. A list is its length, and then each cell's place in the
//! source and in the destination. All else counts in *words*, of which a cell is a whole number.

use mdmp_engine::memory::StridedCopy;

/// The sizes of word that the kernel is built for.
pub(crate) const WORDS: [usize; 5] = [1, 2, 4, 8, 16];
/// The threads of a block.
pub(crate) const THREADS: usize = 256;
/// The fields that one launch takes.
pub(crate) const FIELDS: usize = 8;
const AXES: usize = 6;
const BOX_SIZE: usize = 8 + 5 * AXES;
/// A row of a tile is not cut below this, so that the threads of a warp use adjacent words.
const WARP_BITS: u32 = 5;

/// The kernel's source, with an entry for each word.
pub(crate) fn source(threads: usize) -> String {
    let entry = |word| {
        format!(
            "#define WORD_BYTES {word}\n{}#undef WORD_BYTES\n",
            include_str!("kernel.h")
        )
    };
    format!("#define THREADS {threads}\n{}", WORDS.map(entry).concat())
}

/// The cells of a field that make up one part of a message. With several fields, a part has each one's in turn.
#[derive(Clone, Default)]
pub struct Part {
    /// Where it begins in the message of one field.
    pub start: usize,
    /// Its length for one field.
    pub len: usize,
    /// From the field into the part.
    pub boxes: Vec<StridedCopy>,
    /// Single cells: the index in the field, and that in the part.
    pub list: Vec<[usize; 2]>,
    /// Whether the field itself takes the place of the part. It is only for packing boxes.
    pub is_within: bool,
}

/// Which way cells are copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the fields into the message.
    Pack,
    /// Back.
    Unpack,
}

pub(crate) struct Table {
    pub(crate) numbers: Vec<u64>,
    pub(crate) blocks: u64,
}

/// One loop of a box, with its step in the source and in the destination.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    steps: [isize; 2],
    /// A tile is two to this power long.
    bits: u32,
}

impl Axis {
    const ONCE: Self = Self {
        len: 1,
        steps: [0; 2],
        bits: 0,
    };

    /// The fewest that cover it.
    fn all_bits(self) -> u32 {
        self.len.next_power_of_two().ilog2()
    }

    fn tiles(self) -> usize {
        self.len.div_ceil(1 << self.bits)
    }
}

/// Of the words in a tile, which is the kernel's `TILE`.
fn tile_bits(word: usize) -> u32 {
    if word < 4 { 2048 } else { 16384 / word }.ilog2()
}

/// A box's axes with the tile's three first, and whether its two sides have different fastest axes.
fn tiled(loops: impl Iterator<Item = (usize, [isize; 2])>, word: usize) -> ([Axis; AXES], bool) {
    let mut rest: Vec<_> = loops
        .filter(|it| it.0 > 1)
        .map(|(len, steps)| Axis {
            len,
            steps,
            bits: 0,
        })
        .collect();
    let fastest = |axes: &[Axis], side: usize| {
        (0..axes.len()).min_by_key(|&nth| axes[nth].steps[side].unsigned_abs())
    };
    let is_turned = fastest(&rest, 0) != fastest(&rest, 1);
    let mut axes = [1, usize::from(!is_turned), 0, 1, 1, 1]
        .map(|side| fastest(&rest, side).map_or(Axis::ONCE, |nth| rest.remove(nth)));

    let (row, budget) = (axes[0], tile_bits(word));
    let most = row
        .all_bits()
        .min(if is_turned { budget / 2 } else { budget });
    // The longest row that leaves few threads idle at the box's edge.
    let fits = |&bits: &u32| {
        bits <= WARP_BITS || row.len.next_multiple_of(1 << bits) <= row.len + row.len / 8
    };
    axes[0].bits = (0..=most).rev().find(fits).unwrap_or(0);
    let mut left = budget - axes[0].bits;
    for nth in if is_turned { [1, 0, 2] } else { [1, 2, 0] } {
        let more = left.min(axes[nth].all_bits() - axes[nth].bits);
        (axes[nth].bits, left) = (axes[nth].bits + more, left - more);
    }
    (axes, is_turned)
}

impl Table {
    /// For cells of `words` words, each of `word` bytes.
    pub(crate) fn new(parts: &[Part], direction: Direction, words: usize, word: usize) -> Self {
        let count: usize = parts
            .iter()
            .map(|it| it.boxes.len() + usize::from(!it.list.is_empty()))
            .sum();
        let (mut firsts, mut boxes, mut lists, mut blocks) =
            (vec![count], Vec::new(), Vec::new(), 0);
        let mut add = |head: [usize; 8], axes: [Axis; AXES], tiles: usize| {
            assert!(u32::try_from(tiles).is_ok(), "no device holds such a box");
            firsts.push(blocks);
            blocks += tiles;
            boxes.extend(head);
            for it in axes {
                let [from, to] = it.steps.map(isize::cast_unsigned);
                boxes.extend([it.len, it.bits as usize, it.tiles(), from, to]);
            }
        };
        for part in parts {
            let (start, len) = (part.start * words, part.len * words);
            for copy in &part.boxes {
                let copy = if direction == Direction::Pack {
                    *copy
                } else {
                    copy.reversed()
                };
                let ([from, to], mut loops) = copy.nest();
                let run = loops.next().map(|(len, steps)| (len * words, steps));
                let others =
                    loops.map(|(len, steps)| (len, steps.map(|step| step * words.cast_signed())));
                let (axes, is_turned) = tiled(run.into_iter().chain(others), word);
                let head = [
                    from * words,
                    to * words,
                    start,
                    len,
                    0,
                    words,
                    is_turned.into(),
                    part.is_within.into(),
                ];
                add(head, axes, axes.iter().map(|it| it.tiles()).product());
            }
            if !part.list.is_empty() {
                let head = [
                    0,
                    0,
                    start,
                    len,
                    1 + count * (1 + BOX_SIZE) + lists.len(),
                    words,
                    0,
                    0,
                ];
                add(
                    head,
                    [Axis::ONCE; AXES],
                    (part.list.len() * words).div_ceil(1 << tile_bits(word)),
                );
                lists.push(part.list.len());
                let ordered = |&[index, place]: &[usize; 2]| {
                    if direction == Direction::Pack {
                        [index, place]
                    } else {
                        [place, index]
                    }
                };
                lists.extend(part.list.iter().flat_map(ordered));
            }
        }
        let numbers = firsts.into_iter().chain(boxes).chain(lists);
        Self {
            numbers: numbers.map(|it| it.cast_signed() as u64).collect(),
            blocks: blocks as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(loops: &[(usize, [isize; 2])]) -> ([u32; 3], bool) {
        let (axes, is_turned) = tiled(loops.iter().copied(), 8);
        ([0, 1, 2].map(|nth| axes[nth].bits), is_turned)
    }

    #[test]
    fn tiles_are_full_and_follow_the_fastest_axes() {
        // Rows, rows that a power of two fits badly, a face across the rows, and a change of order.
        assert_eq!(
            bits(&[(256, [1, 1]), (256, [258, 256])]),
            ([8, 3, 0], false)
        );
        assert_eq!(
            bits(&[(130, [1, 1]), (256, [132, 130])]),
            ([5, 6, 0], false)
        );
        assert_eq!(
            bits(&[(2, [1, 1]), (64, [68, 2]), (64, [4624, 128])]),
            ([1, 6, 4], false)
        );
        assert_eq!(bits(&[(256, [256, 1]), (256, [1, 256])]), ([5, 6, 0], true));
    }
}
