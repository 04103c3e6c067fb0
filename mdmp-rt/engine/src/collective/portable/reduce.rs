//! Reductions over all ranks. [`Places`] says how their operands are bracketed.

use std::ops::Range;

use super::tree::Places;
use super::{Builder, LONG, distances};
use crate::collective::cuts::Cuts;
use crate::task::{Operand, Part};

impl Builder<'_> {
    /// Whether to reduce a block on each rank and then join the blocks. That takes twice the rounds,
    /// but moves each rank's data about twice rather than once for each round.
    fn in_blocks(&mut self, input: Part, grain: usize) -> bool {
        let in_blocks = self.size > 1 && input.len >= 4 * LONG && input.len / grain >= self.size;
        self.note(if in_blocks { "blocks" } else { "whole" });
        in_blocks
    }

    /// `output` counts only on the root, and may be `input`.
    pub(super) fn reduce(&mut self, root: usize, input: Part, output: Part, grain: usize) {
        // Of two ranks, the root takes in the whole either way.
        if self.size > 2 && self.in_blocks(input, grain) {
            let cuts = self.spread(input, grain);
            let own = if self.rank == root {
                output.slice(cuts.block(root))
            } else {
                self.scratch(cuts.len_of(self.rank))
            };
            self.reduce_scatter(&cuts, input, own);
            self.wait();
            return self.gather_by_tree(root, &cuts, own, output);
        }
        let (branch, mut held) = (self.branch(root), input);
        if !branch.children.is_empty() {
            let theirs = self.scratch(input.len);
            let total = match branch.parent {
                Some(_) => self.scratch(input.len),
                None => output,
            };
            for child in branch.children.iter().rev() {
                // Landing where the result goes saves a pass over a third buffer.
                let theirs = if held == total { theirs } else { total };
                self.receive(child.start, theirs);
                self.wait();
                self.merge(held, (child.start, theirs), total);
                held = total;
            }
        }
        match branch.parent {
            Some(parent) => self.send(parent, held),
            None => self.copy(held, output),
        }
    }

    /// `output` may be `input`.
    pub(super) fn allreduce(&mut self, input: Part, output: Part, grain: usize) {
        if self.in_blocks(input, grain) {
            let cuts = self.spread(input, grain);
            let own = output.slice(cuts.block(self.rank));
            self.reduce_scatter(&cuts, input, own);
            self.wait();
            self.allgather(&cuts, own, output, None);
        } else {
            self.double(input, output);
        }
    }

    /// Recursive doubling: in each round, two places swap all that they have.
    fn double(&mut self, input: Part, output: Part) {
        let places = Places::new(self.size);
        let partner = places.partner(self.rank);
        if let Some(leader) = partner.filter(|&partner| partner < self.rank) {
            self.send(leader, input);
            self.wait();
            return self.receive(leader, output);
        }
        let (theirs, mut held) = (self.scratch(input.len), input);
        let place = places.of(self.rank);
        let peers = distances(places.count).map(|bit| places.leader(place ^ bit));
        for peer in partner.into_iter().chain(peers) {
            if Some(peer) != partner {
                self.send(peer, held);
            }
            self.receive(peer, theirs);
            self.wait();
            self.merge(held, (peer, theirs), output);
            held = output;
        }
        self.copy(held, output);
        if let Some(partner) = partner {
            self.send(partner, output);
        }
    }

    /// Leaves this rank's block of the result in `own`, which is that block of `input` or lies
    /// outside it.
    pub(super) fn reduce_scatter(&mut self, cuts: &Cuts, input: Part, own: Part) {
        let average = input.len / self.size;
        // An owner holds every rank's share of its block at once, so none may be much longer.
        let is_balanced = || cuts.lengths(self.size).all(|len| len / 3 <= average);
        // Halving has the second rank of a pair send its whole input before the rounds begin.
        if !self.size.is_power_of_two() && average >= LONG && is_balanced() {
            self.note("direct");
            self.reduce_directly(cuts, input, own);
        } else {
            self.halve(cuts, input, own);
        }
    }

    /// Every rank sends each block straight to its owner.
    fn reduce_directly(&mut self, cuts: &Cuts, input: Part, own: Part) {
        let mut operands = vec![input.slice(cuts.block(self.rank)); self.size];
        for distance in 1..self.size {
            let (ahead, behind) = (self.ahead(distance), self.behind(distance));
            operands[behind] = self.scratch(own.len);
            self.send(ahead, input.slice(cuts.block(ahead)));
            self.receive(behind, operands[behind]);
        }
        self.wait();
        self.fold(&operands, 0..self.size, Some(own));
    }

    /// Combines the operands of a node of the tree into `to`, or else into one of them.
    fn fold(&mut self, operands: &[Part], ranks: Range<usize>, to: Option<Part>) -> Part {
        if ranks.len() == 1 {
            return operands[ranks.start];
        }
        let halves = Places::new(self.size).halves(ranks);
        let [left, right] = halves.map(|half| self.fold(operands, half, None));
        let is_spare = left.operand == Operand::Scratch;
        let to = to.unwrap_or(if is_spare { left } else { right });
        self.combine(left, right, to);
        to
    }

    /// Recursive halving: in each round, two places share out the blocks that they both hold.
    ///
    /// To keep rank order the nearest places meet first, which leaves each with the blocks of the
    /// place whose number has its bits in reverse. One more round takes them home.
    fn halve(&mut self, cuts: &Cuts, input: Part, own: Part) {
        let (rank, places) = (self.rank, Places::new(self.size));
        let (place, partner) = (places.of(rank), places.partner(rank));
        let mirror =
            distances(places.count).fold(0, |bits, bit| 2 * bits + usize::from(place & bit > 0));
        let source = places.leader(mirror);
        if let Some(leader) = partner.filter(|&partner| partner < rank) {
            self.send(leader, input);
            self.wait();
            return self.receive(source, own);
        }
        let blocks_of = |kept: Range<usize>| cuts.blocks(places.ranks(kept));
        let mut held = Held {
            part: input,
            start: 0,
            spare: None,
        };
        if let Some(partner) = partner {
            self.absorb(&mut held, partner, 0..input.len, None);
        }
        let mut kept = 0..places.count;
        for bit in distances(places.count) {
            let (peer, middle) = (places.leader(place ^ bit), kept.start.midpoint(kept.end));
            let mut given = middle..kept.end;
            kept.end = middle;
            if place & bit > 0 {
                std::mem::swap(&mut kept, &mut given);
            }
            self.send(peer, held.slice(blocks_of(given)));
            let home = (places.ranks(kept.clone()) == (rank..rank + 1)).then_some(own);
            self.absorb(&mut held, peer, blocks_of(kept.clone()), home);
        }
        for owner in places.ranks(kept) {
            let block = held.slice(cuts.block(owner));
            if owner == rank {
                self.copy(block, own);
            } else {
                self.send(owner, block);
            }
        }
        if source != rank {
            self.receive(source, own);
        }
    }

    /// Receives `range` from `peer`, and from then on holds only that range, combined, and in `to`
    /// if given.
    fn absorb(&mut self, held: &mut Held, peer: usize, range: Range<usize>, to: Option<Part>) {
        let ours = held.slice(range.clone());
        let to = to.unwrap_or_else(|| match ours.operand {
            Operand::Scratch => ours,
            _ => self.scratch(ours.len),
        });
        let theirs = if to == ours {
            let spare = held.spare.get_or_insert_with(|| self.scratch(ours.len));
            spare.slice(0..ours.len)
        } else {
            to
        };
        self.receive(peer, theirs);
        self.wait();
        self.merge(ours, (peer, theirs), to);
        (held.part, held.start) = (to, range.start);
    }
}

/// What a rank still holds of the vector that is being halved.
struct Held {
    part: Part,
    /// Where in the vector that begins.
    start: usize,
    /// Room for what arrives, which is never more than it was the round before.
    spare: Option<Part>,
}

impl Held {
    fn slice(&self, range: Range<usize>) -> Part {
        self.part
            .slice(range.start - self.start..range.end - self.start)
    }
}
