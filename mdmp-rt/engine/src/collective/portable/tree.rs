//! One binary tree over the ranks, and the rooted collectives that only move data along it.

use std::ops::Range;

use super::{Builder, LONG};
use crate::collective::cuts::Cuts;
use crate::task::Part;

/// The ranks as a power of two of *places*: the first few hold two adjacent ranks, the rest one.
///
/// Halving the places gives a tree whose nodes are runs of ranks. Every method of `reduce`,
/// `allreduce` and `reduce_scatter` brackets its operands by that tree, so all give the same bits.
#[derive(Clone, Copy)]
pub(super) struct Places {
    pub(super) count: usize,
    pairs: usize,
}

impl Places {
    pub(super) fn new(ranks: usize) -> Self {
        let count = 1 << ranks.ilog2();
        Self {
            count,
            pairs: ranks - count,
        }
    }

    pub(super) fn of(self, rank: usize) -> usize {
        rank - (rank.div_ceil(2)).min(self.pairs)
    }

    /// The ranks in these places.
    pub(super) fn ranks(self, places: Range<usize>) -> Range<usize> {
        let first = |place: usize| place + place.min(self.pairs);
        first(places.start)..first(places.end)
    }

    /// The rank that acts for a place.
    pub(super) fn leader(self, place: usize) -> usize {
        self.ranks(place..place).start
    }

    /// The other rank in this one's place, if there is one.
    pub(super) fn partner(self, rank: usize) -> Option<usize> {
        (rank < 2 * self.pairs).then_some(rank ^ 1)
    }

    /// The two children of a node that has more than one rank.
    pub(super) fn halves(self, ranks: Range<usize>) -> [Range<usize>; 2] {
        let middle = match ranks.len() {
            2 => ranks.start + 1,
            _ => self.leader(self.of(ranks.start).midpoint(self.of(ranks.end))),
        };
        [ranks.start..middle, middle..ranks.end]
    }
}

/// A rank's place in the tree, where each node acts through the root if it holds it, and otherwise
/// through its first rank.
pub(super) struct Branch {
    pub(super) parent: Option<usize>,
    /// The ranks that it acts for.
    ranks: Range<usize>,
    /// The nodes that it hands on, largest first.
    pub(super) children: Vec<Range<usize>>,
}

impl Builder<'_> {
    pub(super) fn branch(&self, root: usize) -> Branch {
        let (places, mut head, mut ranks) = (Places::new(self.size), root, 0..self.size);
        let mut branch = Branch {
            parent: None,
            ranks: ranks.clone(),
            children: Vec::new(),
        };
        while ranks.len() > 1 {
            let [low, high] = places.halves(ranks);
            let (kept, given) = if low.contains(&head) {
                (low, high)
            } else {
                (high, low)
            };
            if given.start == self.rank {
                (branch.parent, branch.ranks) = (Some(head), given.clone());
            }
            if given.contains(&self.rank) {
                (head, ranks) = (given.start, given);
            } else {
                branch.children.extend((head == self.rank).then_some(given));
                ranks = kept;
            }
        }
        branch
    }

    pub(super) fn bcast(&mut self, root: usize, data: Part, grain: usize) {
        let branch = self.branch(root);
        // In the tree the root sends the whole to each child; in pieces, twice the whole in all.
        let in_pieces = self.size > 2 && data.len >= 16 * LONG;
        self.note(if in_pieces { "pieces" } else { "whole" });
        let pieces = in_pieces.then(|| self.spread(data, grain));
        let share = |ranks| {
            pieces
                .as_ref()
                .map_or(data, |it| data.slice(it.blocks(ranks)))
        };
        if let Some(parent) = branch.parent {
            self.receive(parent, share(branch.ranks));
            self.wait();
        }
        for child in branch.children {
            self.send(child.start, share(child));
        }
        if let Some(cuts) = &pieces {
            self.wait();
            self.allgather(cuts, share(self.rank..self.rank + 1), data, Some(root));
        }
    }

    /// Whether the blocks should take the tree. Long ones would only be copied more often, and only
    /// the root knows the lengths of uneven ones.
    fn by_tree(&mut self, cuts: &Cuts) -> bool {
        let by_tree = matches!(cuts, Cuts::Even(..LONG));
        self.note(if by_tree { "tree" } else { "direct" });
        by_tree
    }

    /// `all` counts only on the root.
    pub(super) fn gather(&mut self, root: usize, cuts: &Cuts, own: Part, all: Part) {
        if self.by_tree(cuts) {
            self.gather_by_tree(root, cuts, own, all);
        } else if self.rank == root {
            for peer in (root + 1..self.size).chain(0..root) {
                self.receive(peer, all.slice(cuts.block(peer)));
            }
            self.copy(own, all.slice(cuts.block(root)));
        } else {
            self.send(root, own);
        }
    }

    pub(super) fn gather_by_tree(&mut self, root: usize, cuts: &Cuts, own: Part, all: Part) {
        let branch = self.branch(root);
        // The blocks of the ranks that this one acts for.
        let span = cuts.blocks(branch.ranks);
        let room = match branch.parent {
            None => all,
            Some(_) if branch.children.is_empty() => own,
            Some(_) => self.scratch(span.len()),
        };
        let held = |it: Range<usize>| room.slice(it.start - span.start..it.end - span.start);
        for child in branch.children {
            self.receive(child.start, held(cuts.blocks(child)));
        }
        self.copy(own, held(cuts.block(self.rank)));
        if let Some(parent) = branch.parent {
            self.wait();
            self.send(parent, room);
        }
    }
}
