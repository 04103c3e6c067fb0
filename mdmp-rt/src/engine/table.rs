//! The operations in flight.
//!
//! A `Slab` would move each one in and out whole, which took a third of the time of a small message.

use std::ops::{Index, IndexMut};

use super::operation::{Op, OpId};

#[derive(Default)]
pub(super) struct Table {
    /// A vacant slot holds a finished operation with no parent and no heap.
    slots: Vec<Op>,
    vacant: Vec<usize>,
}

impl Table {
    #[inline(always)]
    pub(super) fn insert(&mut self, op: Op) -> usize {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        // The vacant one owns nothing, so it needs no drop.
        std::mem::forget(std::mem::replace(&mut self.slots[index], op));
        index
    }

    /// The name that the next operation will get.
    pub(super) fn next(&self) -> OpId {
        OpId(self.vacant.last().copied().unwrap_or(self.slots.len()))
    }

    #[cold]
    fn grow(&mut self) -> usize {
        self.slots.push(Op::vacant());
        self.slots.len() - 1
    }

    /// The operation must be done, and its heap taken.
    #[inline(always)]
    pub(super) fn vacate(&mut self, index: usize) {
        self.slots[index].parent = None;
        self.vacant.push(index);
    }

    pub(super) fn get(&self, index: usize) -> Option<&Op> {
        self.slots.get(index)
    }

    /// The operations that are not done.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &Op> {
        self.slots.iter().filter(|op| !op.done)
    }
}

impl Index<usize> for Table {
    type Output = Op;
    #[inline(always)]
    fn index(&self, index: usize) -> &Op {
        &self.slots[index]
    }
}

impl IndexMut<usize> for Table {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut Op {
        &mut self.slots[index]
    }
}
