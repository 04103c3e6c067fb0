//! Requests in which each peer's block has an element type of its own.

use std::alloc::Layout;
use std::any::{TypeId, type_name};
use std::fmt;

use super::request::Prepared;
use super::store::Store;
use super::{Active, Persistent};
use crate::collective::Problem;
use crate::collective::spec::{Edge, Edges, Shape, Spec};
use crate::comm::Neighbours;
use crate::element::{Element, Scalar, unit};

/// Stands for the element type of a request whose [`Block`]s each have their own.
#[derive(Debug)]
pub enum Mixed {}

/// The element type and the length of what goes to one peer or comes from one.
#[derive(Clone, Copy)]
pub struct Block {
    pub(super) len: usize,
    element: Layout,
    unit: usize,
    scalar: &'static Scalar,
    id: TypeId,
    name: &'static str,
}

impl Block {
    /// `len` elements of `T`.
    #[must_use]
    pub fn of<T: Element>(len: usize) -> Self {
        Self {
            len,
            element: Layout::new::<T>(),
            unit: unit::<T>(),
            scalar: Scalar::of::<T>(),
            id: TypeId::of::<T>(),
            name: type_name::<T>(),
        }
    }

    /// `None` if it is too large, as memory or as a message.
    pub(super) fn layout(self) -> Option<Layout> {
        self.len.checked_mul(self.unit)?;
        Layout::from_size_align(self.len * self.element.size(), self.element.align()).ok()
    }

    pub(super) fn holds<T: Element>(self) -> bool {
        self.id == TypeId::of::<T>()
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {}", self.len, self.name)
    }
}

impl Persistent<Mixed> {
    /// The input for the peer at this index, to fill before a start.
    ///
    /// # Panics
    /// Unless there is such a block, and it was described as one of `T`.
    #[track_caller]
    pub fn input_block_mut<T: Element>(&mut self, index: usize) -> &mut [T] {
        // SAFETY: the block is of `T`, and nothing uses it while `self` is borrowed.
        unsafe { &mut *self.request.input().block(index) }
    }

    /// What the latest start brought from the peer at this index.
    ///
    /// # Panics
    /// Unless there is such a block, and it was described as one of `T`.
    #[must_use]
    #[track_caller]
    pub fn output_block<T: Element>(&self, index: usize) -> &[T] {
        let block = self.request.output().block::<T>(index);
        // SAFETY: the block is of `T`, and nothing writes it while `self` is borrowed. MPI's own
        // collectives check no values, so that is done here.
        unsafe {
            let bytes = std::slice::from_raw_parts(block.cast(), block.len() * size_of::<T>());
            assert!(
                Scalar::of::<T>().admits(bytes),
                "mdmp: block {index} holds bytes that are no valid {}: a bool must be 0 or 1.",
                type_name::<T>()
            );
            &*block
        }
    }
}

impl<'a> Active<'a, Mixed> {
    /// Waits, and returns the request, to read its [blocks](Persistent::output_block).
    #[track_caller]
    pub fn wait(self) -> &'a Persistent<Mixed> {
        self.request.request.settle();
        self.request
    }
}

/// An exchange of typed blocks with these neighbours or, without any, among `size` ranks.
pub(super) fn prepare(
    (send, receive): (&[Block], &[Block]),
    neighbours: Option<&Neighbours>,
    size: usize,
) -> Result<Prepared, Problem> {
    let all;
    let (peers, whose) = match neighbours {
        Some(neighbours) => (neighbours, ["destination", "source"]),
        None => {
            all = Neighbours::all(size);
            (&all, ["rank"; 2])
        }
    };
    let sides = [
        ("send", send, &peers.destinations),
        ("receive", receive, &peers.sources),
    ];
    for ((key, blocks, peers), whose) in sides.into_iter().zip(whose) {
        if blocks.len() != peers.len() {
            let (has, needs) = (blocks.len(), peers.len());
            return Err(format!(
                "has {has} blocks in `{key}`, but it needs {needs}: one for each {whose}."
            ));
        }
    }
    let (input, output) = (Store::new(send)?, Store::new(receive)?);
    let edge = |store: &Store, (index, peer): (usize, usize)| {
        let (start, block) = store.blocks()[index];
        Edge {
            peer,
            start,
            len: block.len * block.unit,
            scalar: block.scalar,
        }
    };
    let edges = Edges {
        send: peers.sends().map(|it| edge(&input, it)).collect(),
        receive: peers.receives().map(|it| edge(&output, it)).collect(),
        lengths: (input.span().len, output.span().len),
        are_neighbours: neighbours.is_some(),
        is_mixed: true,
    };
    Ok(Prepared {
        spec: Spec {
            shape: Shape::Edges(Box::new(edges)),
            scalar: Scalar::of::<u8>(),
            in_place: false,
        },
        input: Some(input),
        output,
        operator: None,
    })
}
