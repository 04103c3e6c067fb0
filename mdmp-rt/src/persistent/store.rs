//! The buffers that requests own.

use std::alloc::Layout;
use std::any::{TypeId, type_name};
use std::{fmt, ptr};

use mdmp_engine::Datatype;
use mdmp_engine::collective::{Edge, Problem};

use crate::element::{Element, datatype, make_blank, unit};

/// Keeps a buffer off its neighbours' cache lines.
const ALIGNMENT: usize = 64;

pub(super) const TOO_LONG: &str = "has a length that is too large for any buffer.";

/// The length of a message of `len` elements.
pub(super) fn length<T: Element>(len: usize) -> Result<usize, Problem> {
    len.checked_mul(unit::<T>()).ok_or_else(|| TOO_LONG.into())
}

/// The element type and the length of what goes to one peer or comes from one.
#[derive(Clone, Copy)]
pub struct Block {
    len: usize,
    element: Layout,
    unit: usize,
    datatype: &'static Datatype,
    id: TypeId,
    name: &'static str,
    make_blank: fn(&mut [u8]),
}

impl Block {
    /// `len` elements of `T`.
    #[must_use]
    pub fn of<T: Element>(len: usize) -> Self {
        Self {
            len,
            element: Layout::new::<T>(),
            unit: unit::<T>(),
            datatype: datatype::<T>(),
            id: TypeId::of::<T>(),
            name: type_name::<T>(),
            make_blank: make_blank::<T>,
        }
    }

    /// `None` if it is too large, as memory or as a message.
    fn layout(self) -> Option<Layout> {
        self.len.checked_mul(self.unit)?;
        Layout::from_size_align(self.len * self.element.size(), self.element.align()).ok()
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.len, self.name)
    }
}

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
        let too_large = "needs a buffer that is too large for this machine.";
        let mut layout = Layout::from_size_align(0, ALIGNMENT).expect("a power of two");
        let place = |&block: &Block| {
            let start;
            (layout, start) = layout.extend(block.layout()?).ok()?;
            Some((start, block))
        };
        let blocks = blocks.iter().map(place).collect::<Option<_>>();
        let blocks: Box<[(usize, Block)]> = blocks.ok_or(too_large)?;
        let (mut allocation, room) = (Vec::new(), layout.size() + layout.align());
        allocation.try_reserve_exact(room).or(Err(too_large))?;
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

    /// The block at this index, on its way to or from a peer.
    pub(super) fn edge(&self, (index, peer): (usize, usize)) -> Edge {
        let (start, block) = self.blocks[index];
        Edge {
            peer,
            start,
            len: block.len * block.unit,
            datatype: block.datatype,
        }
    }

    /// Panics unless there is such a block of `T`.
    #[inline]
    #[track_caller]
    pub(super) fn block<T: Element>(&self, index: usize) -> *mut [T] {
        let Some(&(start, ref block)) = self.blocks.get(index) else {
            let count = self.blocks.len();
            panic!("mdmp: there is no block {index} among {count}.");
        };
        assert!(
            block.id == TypeId::of::<T>(),
            "mdmp: block {index} holds {block:?}, not {}.",
            type_name::<T>()
        );
        let first = self.bytes.cast::<u8>().wrapping_add(start);
        ptr::slice_from_raw_parts_mut(first.cast(), block.len)
    }
}
