//! The portable engine: each collective as a fixed-order schedule of the engine's own messages.
//!
//! A method is chosen from the number of ranks and from lengths that all ranks share, so a result
//! does not depend on the transport. The method is part of the signature, so ranks that disagree on
//! a length never take each other's messages for their own.

mod agree;
mod builder;
mod exchange;
mod prefix;
mod reduce;
#[cfg(test)]
mod tests;
mod tree;

use super::cuts::Cuts;
use super::spec::{Reduction, Shape, Spec};
use crate::engine::{Area, Part};
pub(super) use builder::{Builder, Team};

/// From this length, a message costs more for its bytes than for being a message.
const LONG: usize = 16 << 10;

impl Builder<'_> {
    /// Adds the steps of a whole collective.
    pub(super) fn collective(&mut self, spec: &Spec) {
        let (rank, size) = (self.rank, self.size);
        let source = if spec.in_place {
            Area::Output
        } else {
            Area::Input
        };
        let (input, output) = spec.shape.lengths(rank, size);
        let (input, output) = (source.part(0, input), Area::Output.part(0, output));
        match spec.shape {
            Shape::Barrier => self.barrier(),
            Shape::Bcast { root, .. } => self.bcast(root, output, spec.scalar.size.max(1)),
            Shape::Gather { root, ref blocks } => self.gather(root, blocks, input, output),
            Shape::Scatter { root, ref blocks } => self.scatter(root, blocks, input, output),
            Shape::Allgather(ref cuts) if spec.in_place => {
                self.allgather(cuts, output.slice(cuts.block(rank)), output, None);
            }
            Shape::Allgather(ref cuts) => self.allgather(cuts, input, output, None),
            Shape::Alltoall {
                ref send,
                ref receive,
            } => self.alltoall((send, input), (receive, output)),
            Shape::Edges(ref edges) => self.edges(edges),
            Shape::Reduction {
                ref kind, grain, ..
            } => match *kind {
                Reduction::To(root) => self.reduce(root, input, output, grain),
                Reduction::All => self.allreduce(input, output, grain),
                Reduction::Scatter(ref cuts) => self.reduce_scatter(cuts, input, output),
                Reduction::Scan => self.scan(0, input, output, grain),
                Reduction::Exscan => self.scan(1, input, output, grain),
            },
        }
    }

    /// One block of `whole` for each rank.
    fn spread(&self, whole: Part, grain: usize) -> Cuts {
        Cuts::Spread {
            count: whole.len / grain,
            grain,
            blocks: self.size,
        }
    }
}

/// The powers of two below `size`.
pub(crate) fn distances(size: usize) -> impl Iterator<Item = usize> {
    (0..size.next_power_of_two().ilog2()).map(|round| 1 << round)
}
