//! Requests in which each peer's block has an element type of its own.

use mdmp_engine::collective::{Edges, Problem};

use super::request::{Prepared, Side};
use super::store::Store;
use super::{Active, Block, Persistent};
use crate::comm::Neighbours;
use crate::element::Element;

/// Stands for the element type of a request whose [`Block`]s each have their own.
#[derive(Debug)]
pub enum Mixed {}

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
    [send, receive]: [&[Block]; 2],
    neighbours: Option<&Neighbours>,
    size: usize,
) -> Result<Prepared, Problem> {
    let all = || Vec::from_iter(0..size);
    let (peers, [to, from]) = match neighbours {
        Some(neighbours) => (neighbours, ["destination", "source"]),
        None => (&Neighbours::new(&all(), &all()), ["rank"; 2]),
    };
    let check = |key, blocks: &[Block], needs, whose| match blocks.len() {
        has if has == needs => Ok(()),
        has => Err(format!(
            "has {has} blocks in `{key}`, but it needs {needs}: one for each {whose}."
        )),
    };
    check("send", send, peers.destinations.len(), to)?;
    check("receive", receive, peers.sources.len(), from)?;
    let (input, output) = (Store::new(send)?, Store::new(receive)?);
    let edges = Edges {
        send: peers.sends().map(|it| input.edge(it)).collect(),
        receive: peers.receives().map(|it| output.edge(it)).collect(),
        lengths: (input.bytes().len(), output.bytes().len()),
        are_neighbours: neighbours.is_some(),
        is_mixed: true,
    };
    Ok(Prepared::mixed(edges, input, output))
}
