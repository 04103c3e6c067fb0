//! The portable planner: each collective as a fixed-order schedule of the engine's own messages.
//!
//! A method is chosen from the number of ranks and from lengths that all ranks share, so a result
//! does not depend on the transport. The method is part of the signature, so ranks that disagree on
//! a length never take each other's messages for their own.

mod builder;
mod compare;
mod exchange;
mod prefix;
mod reduce;
#[cfg(test)]
mod tests;
mod tree;

use super::cuts::Cuts;
use super::spec::{Operation, Reduction, Spec};
use crate::task::{Operand, Part};
pub(super) use builder::Builder;

/// From this length, a message costs more for its bytes than for being a message.
const LONG: usize = 16 << 10;

impl Builder<'_> {
    /// Adds the steps of a whole collective.
    pub(super) fn collective(&mut self, spec: &Spec) {
        let (rank, size) = (self.rank, self.size);
        let source = if spec.in_place {
            Operand::Output
        } else {
            Operand::Input
        };
        let (input, output) = spec.operation.lengths(rank, size);
        let (input, output) = (source.part(0, input), Operand::Output.part(0, output));
        match &spec.operation {
            Operation::Barrier => self.barrier(),
            Operation::Bcast { root, .. } => self.bcast(*root, output, spec.datatype.size.max(1)),
            Operation::Gather { root, cuts } => self.gather(*root, cuts, input, output),
            Operation::Scatter { root, cuts } => {
                self.backwards(|it| it.gather(*root, cuts, output, input));
            }
            Operation::Allgather(cuts) if spec.in_place => {
                self.allgather(cuts, output.slice(cuts.block(rank)), output, None);
            }
            Operation::Allgather(cuts) => self.allgather(cuts, input, output, None),
            Operation::Alltoall { send, receive } => self.alltoall(send, receive, input, output),
            Operation::Edges(edges) => self.edges(edges),
            Operation::Reduction(kind, cuts, op) => match *kind {
                Reduction::To(root) => self.reduce(root, input, output, op.grain),
                Reduction::All => self.allreduce(input, output, op.grain),
                Reduction::Scatter => self.reduce_scatter(cuts, input, output),
                Reduction::Scan => self.scan(0, input, output, op.grain),
                Reduction::Exscan => self.scan(1, input, output, op.grain),
            },
        }
    }

    /// One block of `whole` for each rank, as even as pieces of length `grain` allow.
    fn spread(&self, whole: Part, grain: usize) -> Cuts {
        let (pieces, blocks) = ((whole.len / grain) as u128, self.size as u128);
        let start = |block| (pieces * block / blocks) as usize * grain;
        Cuts::Listed((0..=blocks).map(start).collect())
    }
}

/// The powers of two below `size`.
pub fn distances(size: usize) -> impl Iterator<Item = usize> {
    (0..size.next_power_of_two().ilog2()).map(|round| 1 << round)
}
