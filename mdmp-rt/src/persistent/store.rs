//! The buffers that requests own.

use std::alloc::Layout;
use std::ptr;

use mdmp_engine::collective::Problem;

use super::mixed::Block;
use crate::element::Element;

/// Keeps a buffer off its neighbours' cache lines.
const ALIGNMENT: usize = 64;

/// Blocks of elements that start as zeros, or an enum as its first variant. It hands out
/// only raw pointers, so a task's stay valid when it is moved or borrowed.
pub(super) struct Store {
    _allocation: Vec<u8>,
    /// The aligned part of the allocation.
    bytes: *mut [u8],
    /// Each with the byte at which it starts.
    blocks: Box<[(usize, Block)]>,
}

impl Store {
    /// `len` elements as the only block.
    pub(super) fn of<T: Element>(len: usize) -> Result<Self, Problem> {
        Self::new(&[Block::of::<T>(len)])
    }

    pub(super) fn new(blocks: &[Block]) -> Result<Self, Problem> {
        let too_large = || "needs a buffer that is too large for this machine.".to_owned();
        let mut layout = Layout::from_size_align(0, ALIGNMENT).expect("a power of two");
        let place = |&block: &Block| {
            let start;
            (layout, start) = layout.extend(block.layout()?).ok()?;
            Some((start, block))
        };
        let blocks = blocks.iter().map(place).collect::<Option<_>>();
        let blocks: Box<[(usize, Block)]> = blocks.ok_or_else(too_large)?;
        let (mut allocation, room) = (Vec::new(), layout.size() + layout.align());
        allocation
            .try_reserve_exact(room)
            .map_err(|_| too_large())?;
        allocation.resize(room, 0_u8);
        let address = allocation.as_ptr().addr();
        let skipped = address.next_multiple_of(layout.align()) - address;
        for (start, block) in &blocks {
            let len = block.layout().map_or(0, |it| it.size());
            (block.make_blank)(&mut allocation[skipped + start..][..len]);
        }
        let first = allocation.as_mut_ptr().wrapping_add(skipped);
        Ok(Self {
            _allocation: allocation,
            bytes: ptr::slice_from_raw_parts_mut(first, layout.size()),
            blocks,
        })
    }

    #[inline]
    pub(super) fn bytes(&self) -> *mut [u8] {
        self.bytes
    }

    pub(super) fn blocks(&self) -> &[(usize, Block)] {
        &self.blocks
    }

    /// Panics unless there is such a block of `T`.
    #[inline]
    #[track_caller]
    pub(super) fn block<T: Element>(&self, index: usize) -> *mut [T] {
        let Some(&(start, ref block)) = self.blocks.get(index) else {
            panic!(
                "mdmp: there is no block {index} among {}.",
                self.blocks.len()
            );
        };
        assert!(
            block.holds::<T>(),
            "mdmp: block {index} holds {block:?}, not {}.",
            std::any::type_name::<T>()
        );
        ptr::slice_from_raw_parts_mut(
            self.bytes.cast::<u8>().wrapping_add(start).cast(),
            block.len,
        )
    }
}
