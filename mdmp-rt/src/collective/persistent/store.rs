//! The buffers that requests own.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use super::mixed::Block;
use crate::bytes::Span;
use crate::collective::Problem;
use crate::element::Element;

/// Keeps a buffer off its neighbours' cache lines.
const ALIGNMENT: usize = 64;

/// Blocks of elements that start as zeros, which are a valid value of every element. It hands out
/// only raw pointers, so a task's stay valid when it is moved or borrowed.
pub(super) struct Store {
    first: NonNull<u8>,
    layout: Layout,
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
        let blocks = blocks.ok_or_else(too_large)?;
        let first = match layout.size() {
            0 => ptr::without_provenance_mut(layout.align()),
            // SAFETY: the size is not zero.
            _ => unsafe { alloc::alloc_zeroed(layout) },
        };
        Ok(Self {
            first: NonNull::new(first).ok_or_else(too_large)?,
            layout,
            blocks,
        })
    }

    #[inline]
    pub(super) fn span(&self) -> Span {
        Span {
            ptr: self.first.as_ptr().cast(),
            len: self.layout.size(),
        }
    }

    pub(super) fn blocks(&self) -> &[(usize, Block)] {
        &self.blocks
    }

    /// The only block, which must be of `T`.
    #[inline]
    pub(super) fn whole<T>(&self) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(self.first.as_ptr().cast(), self.blocks[0].1.len)
    }

    /// Panics unless there is such a block of `T`.
    #[track_caller]
    pub(super) fn block<T: Element>(&self, index: usize) -> *mut [T] {
        let Some(&(start, block)) = self.blocks.get(index) else {
            panic!(
                "mdmp: there is no block {index} among {}.",
                self.blocks.len()
            );
        };
        let wanted = std::any::type_name::<T>();
        assert!(
            block.holds::<T>(),
            "mdmp: block {index} holds {block:?}, not {wanted}."
        );
        ptr::slice_from_raw_parts_mut(self.first.as_ptr().wrapping_add(start).cast(), block.len)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.first.as_ptr(), self.layout) };
        }
    }
}
