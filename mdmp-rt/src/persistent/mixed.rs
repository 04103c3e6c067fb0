//! Requests in which each peer's block has an element type of its own.

use std::alloc::Layout;
use std::any::{TypeId, type_name};
use std::fmt;

use mdmp_engine::Datatype;
use mdmp_engine::collective::{Edge, Edges, Operation, Problem, Spec};

use super::request::{Prepared, Side};
use super::store::Store;
use super::{Active, Persistent};
use crate::comm::Neighbours;
use crate::element::{Element, datatype, make_blank, unit};

/// Stands for the element type of a request whose [`Block`]s each have their own.
#[derive(Debug)]
pub enum Mixed {}

/// The element type and the length of what goes to one peer or comes from one.
#[derive(Clone, Copy)]
pub struct Block {
    pub(super) len: usize,
    element: Layout,
    unit: usize,
    datatype: &'static Datatype,
    id: TypeId,
    name: &'static str,
    pub(super) make_blank: fn(&mut [u8]),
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
    pub(super) fn layout(self) -> Option<Layout> {
        self.len.checked_mul(self.unit)?;
        Layout::from_size_align(self.len * self.element.size(), self.element.align()).ok()
    }

    #[inline]
    pub(super) fn holds<T: Element>(&self) -> bool {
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
        self.request.block_mut(Side::Input, index)
    }

    /// What the latest start brought from the peer at this index.
    ///
    /// # Panics
    /// Unless there is such a block, and it was described as one of `T`.
    #[must_use]
    #[track_caller]
    pub fn output_block<T: Element>(&self, index: usize) -> &[T] {
        self.request.block(Side::Output, index)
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
            datatype: block.datatype,
        }
    };
    let edges = Edges {
        send: peers.sends().map(|it| edge(&input, it)).collect(),
        receive: peers.receives().map(|it| edge(&output, it)).collect(),
        lengths: (input.bytes().len(), output.bytes().len()),
        are_neighbours: neighbours.is_some(),
        is_mixed: true,
    };
    Ok(Prepared {
        spec: Spec {
            operation: Operation::Edges(Box::new(edges)),
            datatype: datatype::<u8>(),
            in_place: false,
        },
        input: Some(input),
        output,
        operator: None,
    })
}
