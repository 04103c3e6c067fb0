//! Which bytes of a heap are taken. This is arithmetic only: it touches no memory.
//!
//! Collective allocations take *slots* from the bottom, the same on every rank, each as long as the
//! longest rank's part. A rank's own allocations take *blocks* from the top. The two must not meet,
//! but only the part of a slot that the rank uses counts, so a small heap can sit beside large ones.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use mdmp_engine::memory::GRAIN;

#[derive(Default)]
pub(super) struct Space {
    /// The heap's size, rounded down to a grain.
    ceiling: usize,
    /// The length of each slot by its offset, and that of this rank's part where it has one.
    slots: BTreeMap<usize, usize>,
    parts: BTreeMap<usize, usize>,
    /// Where this rank's lowest block begins.
    top: usize,
    /// The gaps between blocks, as offset to length and as (length, offset).
    gaps: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

/// Even an empty allocation takes a grain, so that its offset names it.
fn grains(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(GRAIN)
}

impl Space {
    pub(super) fn new(size: usize) -> Self {
        let ceiling = size / GRAIN * GRAIN;
        Self {
            ceiling,
            top: ceiling,
            ..Self::default()
        }
    }

    /// The lowest offset for a slot. It depends only on what all ranks share.
    pub(super) fn find_slot(&self, len: usize, align: usize) -> Option<usize> {
        let (len, mut offset) = (grains(len)?, 0_usize);
        for (&start, taken) in &self.slots {
            if offset.checked_add(len)? <= start {
                break;
            }
            offset = (start + taken).checked_next_multiple_of(align)?;
        }
        offset.checked_add(len).map(|_| offset)
    }

    /// How many bytes this rank could use of a slot at `offset`.
    pub(super) fn room_from(&self, offset: usize) -> usize {
        self.top.saturating_sub(offset)
    }

    /// Takes what [`Self::find_slot`] found. This rank uses `own` bytes, for which it has room.
    pub(super) fn take_slot(&mut self, offset: usize, len: usize, own: usize) {
        let len = grains(len).expect("the slot was found");
        self.slots.insert(offset, len);
        if own > 0 {
            self.parts.insert(offset, own);
        }
    }

    pub(super) fn free_slot(&mut self, offset: usize) {
        self.slots.remove(&offset);
        self.parts.remove(&offset);
    }

    /// Where this rank's last part of a slot ends.
    fn floor(&self) -> usize {
        (self.parts.last_key_value()).map_or(0, |(offset, own)| offset + own)
    }

    /// Takes the smallest gap that is sure to fit, or else lowers the top.
    pub(super) fn take_block(&mut self, len: usize, align: usize) -> Option<Range<usize>> {
        let (len, align) = (grains(len)?, align.max(GRAIN));
        let highest = |end: usize| Some(end.checked_sub(len)? / align * align);
        let fits = |&&(gap, start): &&(usize, usize)| highest(start + gap) >= Some(start);
        let snug = self.by_length.range((len, 0)..).next().filter(fits);
        let ample = (len.saturating_add(align - GRAIN), 0)..;
        let (offset, end) = match snug.or_else(|| self.by_length.range(ample).next()) {
            Some(&(gap, start)) => {
                let offset = highest(start + gap)?;
                self.close_gap(start);
                self.open_gap(start..offset);
                (offset, start + gap)
            }
            None => {
                let offset = highest(self.top).filter(|&offset| offset >= self.floor())?;
                (offset, std::mem::replace(&mut self.top, offset))
            }
        };
        self.open_gap(offset + len..end);
        Some(offset..offset + len)
    }

    pub(super) fn free_block(&mut self, Range { mut start, mut end }: Range<usize>) {
        end += self.close_gap(end);
        let before = self.gaps.range(..start).next_back();
        if let Some((&gap, _)) = before.filter(|&(gap, len)| gap + len == start) {
            start -= self.close_gap(gap);
        }
        if start == self.top {
            self.top = end;
        } else {
            self.open_gap(start..end);
        }
    }

    /// The longest block that could be taken now.
    pub(super) fn longest_block(&self) -> usize {
        let gap = self.by_length.last().map_or(0, |&(len, _)| len);
        gap.max((self.top - self.floor()) / GRAIN * GRAIN)
    }

    /// How many bytes lie between the lowest block and the end of the heap.
    pub(super) fn taken_from_top(&self) -> usize {
        self.ceiling - self.top
    }

    fn open_gap(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.gaps.insert(gap.start, gap.len());
            self.by_length.insert((gap.len(), gap.start));
        }
    }

    /// Returns the length of the gap that began at `offset`, or zero.
    fn close_gap(&mut self, offset: usize) -> usize {
        let len = self.gaps.remove(&offset).unwrap_or(0);
        self.by_length.remove(&(len, offset));
        len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 4000;

    /// Marks the bytes in a map of the heap, none of which may have that mark yet.
    fn mark(map: &mut [bool], range: Range<usize>, taken: bool) {
        assert!(map[range.clone()].iter().all(|&byte| byte != taken));
        map[range].fill(taken);
    }

    #[test]
    fn allocations_never_overlap_and_freeing_them_all_frees_the_heap() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut space, mut map) = (Space::new(SIZE), [false; SIZE]);
            let (mut live, mut refused) = (Vec::new(), 0);
            for step in 0..600 {
                let (len, align) = (random.usize(..300), 1 << random.usize(..8));
                if step >= 400 || random.usize(..5) < 2 {
                    if !live.is_empty() {
                        let (is_slot, range): (_, Range<_>) =
                            live.swap_remove(random.usize(..live.len()));
                        if !range.is_empty() {
                            mark(&mut map, range.clone(), false);
                        }
                        if is_slot {
                            space.free_slot(range.start);
                        } else {
                            space.free_block(range);
                        }
                    }
                } else if random.bool() {
                    let (offset, own) =
                        (space.find_slot(len, align).unwrap(), random.usize(..=len));
                    if own <= space.room_from(offset) {
                        assert!(offset.is_multiple_of(align));
                        space.take_slot(offset, len, own);
                        if own > 0 {
                            mark(&mut map, offset..offset + own, true);
                        }
                        live.push((true, offset..offset + own));
                    }
                } else if let Some(block) = space.take_block(len, align) {
                    assert!(block.start.is_multiple_of(align) && block.len() >= len);
                    mark(&mut map, block.clone(), true);
                    live.push((false, block));
                } else {
                    assert!(space.longest_block() < len + align + GRAIN);
                    refused += 1;
                }
            }
            assert!(live.is_empty() && refused > 0);
            assert_eq!(space.find_slot(SIZE, 1), Some(0));
            assert_eq!(space.take_block(SIZE, 1), Some(0..SIZE));
        }
    }

    #[test]
    fn lengths_near_the_limit_are_refused() {
        let mut space = Space::new(SIZE);
        space.take_slot(0, 100, 100);
        for len in usize::MAX - 100..=usize::MAX {
            assert_eq!(space.find_slot(len, 64), None);
            assert_eq!(space.take_block(len, 64), None);
        }
    }
}
