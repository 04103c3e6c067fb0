//! Collectives that have no root and combine nothing.

use super::{Builder, distances};
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Edge, Edges};
use crate::task::{Operand, Part};

/// Blocks up to this long are worth forwarding in bundles, on more than `FEW_RANKS`.
const SHORT_BLOCK: usize = 256;
const FEW_RANKS: usize = 8;

impl Builder<'_> {
    pub(super) fn edges(&mut self, edges: &Edges) {
        let common = self.datatype;
        let datatype = |it: &Edge| if edges.is_mixed { it.datatype } else { common };
        for edge in &edges.send {
            self.datatype = datatype(edge);
            self.send(edge.peer, Operand::Input.part(edge.start, edge.len));
        }
        for edge in &edges.receive {
            self.datatype = datatype(edge);
            self.receive(edge.peer, Operand::Output.part(edge.start, edge.len));
        }
    }

    /// Bruck's algorithm without its rotation: a run of blocks that wraps round is two messages.
    /// Each block reaches each rank once. The rank `full`, if any, already has them all.
    pub(super) fn allgather(&mut self, cuts: &Cuts, own: Part, all: Part, full: Option<usize>) {
        let (rank, size) = (self.rank, self.size);
        let runs = |first: usize, count: usize| {
            let end = first + count;
            let runs = [first..end.min(size), 0..end.saturating_sub(size)].into_iter();
            runs.filter(|run| !run.is_empty())
                .map(|run| all.slice(cuts.blocks(run)))
        };
        for distance in distances(size) {
            let (to, from) = (self.behind(distance), self.ahead(distance));
            let count = distance.min(size - distance);
            if full != Some(to) {
                runs(rank, count)
                    .for_each(|run| self.send(to, if distance == 1 { own } else { run }));
            }
            if full != Some(rank) {
                runs(from, count).for_each(|run| self.receive(from, run));
            }
            if distance == 1 {
                self.copy(own, all.slice(cuts.block(rank)));
            }
            self.wait();
        }
        if size == 1 {
            self.copy(own, all);
        }
    }

    pub(super) fn alltoall(&mut self, send: &Cuts, receive: &Cuts, mut from: Part, to: Part) {
        if let (&Cuts::Even(len @ ..=SHORT_BLOCK), Cuts::Even(_)) = (send, receive)
            && self.size > FEW_RANKS
        {
            return self.alltoall_in_bundles(len, from, to);
        }
        if from.operand == to.operand {
            let spare = self.scratch(from.len);
            self.copy(from, spare);
            from = spare;
        }
        // Each rank begins with another peer, so that they do not all address one at once.
        for distance in 1..self.size {
            let (ahead, behind) = (self.ahead(distance), self.behind(distance));
            self.send(ahead, from.slice(send.block(ahead)));
            self.receive(behind, to.slice(receive.block(behind)));
        }
        let own = from.slice(send.block(self.rank));
        self.copy(own, to.slice(receive.block(self.rank)));
    }

    /// Bruck's algorithm: the block for the rank `i` ahead takes one hop for each bit of `i`.
    fn alltoall_in_bundles(&mut self, len: usize, from: Part, to: Part) {
        self.note("bundles");
        let (rank, size, cuts) = (self.rank, self.size, Cuts::Even(len));
        let blocks =
            |part: Part, first: usize, count: usize| part.slice(cuts.blocks(first..first + count));
        let held = self.scratch(size * len);
        let [leaving, arriving] = [(); 2].map(|()| self.scratch(size / 2 * len));
        let later = size - rank;
        self.copy(blocks(from, rank, later), blocks(held, 0, later));
        self.copy(blocks(from, 0, rank), blocks(held, later, rank));
        for distance in distances(size) {
            // The runs of blocks that have this bit, and where each lies in a bundle.
            let runs = (distance..size).step_by(2 * distance).enumerate();
            let runs = runs.map(|(nth, first)| (first, nth * distance, distance.min(size - first)));
            let total = runs.clone().map(|(.., count)| count).sum();
            for (first, at, count) in runs.clone() {
                self.copy(blocks(held, first, count), blocks(leaving, at, count));
            }
            self.send(self.ahead(distance), blocks(leaving, 0, total));
            self.receive(self.behind(distance), blocks(arriving, 0, total));
            self.wait();
            for (first, at, count) in runs {
                self.copy(blocks(arriving, at, count), blocks(held, first, count));
            }
        }
        for distance in 0..size {
            let sender = self.behind(distance);
            self.copy(blocks(held, distance, 1), blocks(to, sender, 1));
        }
    }
}
