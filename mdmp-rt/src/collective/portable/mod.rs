//! The portable engine: each collective as a fixed-order schedule of the engine's own messages.
//!
//! A method is chosen from the number of ranks and from lengths that all ranks share, so a result
//! does not depend on the transport. The method is part of the signature, so ranks that disagree on
//! a length never take each other's messages for their own.

mod builder;
mod exchange;
mod prefix;
mod reduce;
mod tree;

use super::cuts::Cuts;
use super::spec::{Reduction, Rooted, Shape, Spec};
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
        let (input, output) = (|len| source.part(0, len), |len| Area::Output.part(0, len));
        match spec.shape {
            Shape::Barrier => self.barrier(0),
            Shape::Bcast { root, len } => self.bcast(root, output(len), spec.scalar.size.max(1)),
            Shape::Gather { root, ref blocks } => {
                let (own, all) = self.own_and_all(blocks);
                self.gather(root, blocks, input(own), output(all));
            }
            Shape::Scatter { root, ref blocks } => {
                let (own, all) = self.own_and_all(blocks);
                self.scatter(root, blocks, input(all), output(own));
            }
            Shape::Allgather(ref cuts) => {
                let all = output(cuts.start(size));
                let own = if spec.in_place {
                    all.slice(cuts.block(rank))
                } else {
                    input(cuts.block(rank).len())
                };
                self.allgather(cuts, own, all, None);
            }
            Shape::Alltoall {
                ref send,
                ref receive,
            } => self.alltoall(
                (send, input(send.start(size))),
                (receive, output(receive.start(size))),
            ),
            Shape::Reduction {
                ref kind,
                len,
                grain,
                ..
            } => self.reduction(kind, input(len), grain),
        }
    }

    fn reduction(&mut self, kind: &Reduction, input: Part, grain: usize) {
        let output = Area::Output.part(0, input.len);
        match *kind {
            Reduction::To(root) => self.reduce(root, input, output, grain),
            Reduction::All => self.allreduce(input, output, grain),
            Reduction::Scatter(ref cuts) => {
                let own = Area::Output.part(0, cuts.block(self.rank).len());
                self.reduce_scatter(cuts, input, own);
            }
            Reduction::Scan => self.scan(0, input, output, grain),
            Reduction::Exscan => self.scan(1, input, output, grain),
        }
    }

    /// The lengths of this rank's block, and of all blocks where it knows them.
    pub(super) fn own_and_all(&self, blocks: &Rooted) -> (usize, usize) {
        match *blocks {
            Rooted::Even(len) => (len, len.saturating_mul(self.size)),
            Rooted::All(ref cuts) => (cuts.block(self.rank).len(), cuts.start(self.size)),
            Rooted::Own(len) => (len, 0),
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
fn distances(size: usize) -> impl Iterator<Item = usize> {
    (0..size.next_power_of_two().ilog2()).map(|round| 1 << round)
}
