//! Pairs receives with messages by MPI's rule, oldest first, in constant time.
//!
//! Messages mostly arrive in the order of their receives. So each side is a plain queue, and only what a match
//! has had to pass over goes into a hash table.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::Envelope;
use super::fifo::Fifo;

/// A queue for each envelope, from which any item can be removed.
struct Queues<T> {
    ends: FxHashMap<Envelope, Ends>,
    nodes: Slab<Node<T>>,
}

struct Ends {
    first: usize,
    last: usize,
}

struct Node<T> {
    item: T,
    before: Option<usize>,
    after: Option<usize>,
}

impl<T> Default for Queues<T> {
    fn default() -> Self {
        Self {
            ends: FxHashMap::default(),
            nodes: Slab::new(),
        }
    }
}

impl<T: Copy> Queues<T> {
    fn push(&mut self, envelope: Envelope, item: T) -> usize {
        let node = self.nodes.vacant_key();
        let before = match self.ends.entry(envelope) {
            Entry::Occupied(mut ends) => Some(std::mem::replace(&mut ends.get_mut().last, node)),
            Entry::Vacant(ends) => {
                ends.insert(Ends {
                    first: node,
                    last: node,
                });
                None
            }
        };
        if let Some(before) = before {
            self.nodes[before].after = Some(node);
        }
        self.nodes.insert(Node {
            item,
            before,
            after: None,
        })
    }

    fn first(&self, envelope: Envelope) -> Option<(usize, T)> {
        let node = self.ends.get(&envelope)?.first;
        Some((node, self.nodes[node].item))
    }

    fn remove(&mut self, envelope: Envelope, node: usize) {
        let Node { before, after, .. } = self.nodes.remove(node);
        let Entry::Occupied(mut ends) = self.ends.entry(envelope) else {
            unreachable!("a node belongs to a queue");
        };
        match (before, after) {
            (None, None) => drop(ends.remove()),
            (None, Some(after)) => ends.get_mut().first = after,
            (Some(before), None) => ends.get_mut().last = before,
            (Some(_), Some(_)) => {}
        }
        if let Some(before) = before {
            self.nodes[before].after = after;
        }
        if let Some(after) = after {
            self.nodes[after].before = before;
        }
    }
}

/// Receives that wait for a message.
pub(super) struct PostedReceives<T> {
    /// The newest, not yet hashed: messages mostly arrive in the order of their receives.
    recent: Fifo<(Envelope, T)>,
    /// The rest, each with its age.
    hashed: Queues<(u64, T)>,
    hashed_by_shape: [usize; Envelope::SHAPES],
    serial: u64,
}

impl<T: Copy> PostedReceives<T> {
    pub(super) fn new() -> Self {
        Self {
            recent: Fifo::new(),
            hashed: Queues::default(),
            hashed_by_shape: [0; Envelope::SHAPES],
            serial: 0,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.recent.len() + self.hashed.nodes.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.hashed.nodes.is_empty()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, pattern: Envelope, receive: T) {
        self.recent.push_back((pattern, receive));
    }

    /// Every receive, in no particular order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Envelope, T)> {
        let Queues { ends, nodes } = &self.hashed;
        let hashed = ends.iter().flat_map(move |(&envelope, ends)| {
            std::iter::successors(Some(ends.first), |&node| nodes[node].after)
                .map(move |node| (envelope, nodes[node].item.1))
        });
        hashed.chain(self.recent.iter().copied())
    }

    /// Removes the oldest receive of all, if it names just this envelope.
    #[inline(always)]
    pub(super) fn take_oldest(&mut self, envelope: Envelope) -> Option<T> {
        let is_next = |it: &(Envelope, T)| it.0 == envelope && self.hashed.nodes.is_empty();
        Some(self.recent.pop_front_if(is_next)?.1)
    }

    /// Removes the oldest receive that a message with this envelope matches.
    pub(super) fn take(&mut self, envelope: Envelope) -> Option<T> {
        if !self.hashed.nodes.is_empty()
            && let Some(receive) = self.take_hashed(envelope)
        {
            return Some(receive);
        }
        while let Some((pattern, receive)) = self.recent.pop_front_if(|_| true) {
            if pattern == envelope || pattern.overlaps(envelope) {
                return Some(receive);
            }
            self.hash(pattern, receive);
        }
        None
    }

    fn hash(&mut self, pattern: Envelope, receive: T) {
        self.serial += 1;
        self.hashed.push(pattern, (self.serial, receive));
        self.hashed_by_shape[pattern.shape()] += 1;
    }

    /// Removes a receive that has this pattern, if it is posted and `may_go` agrees.
    pub(super) fn remove(&mut self, pattern: Envelope, mut may_go: impl FnMut(T) -> bool) -> bool {
        while let Some((pattern, receive)) = self.recent.pop_front_if(|_| true) {
            self.hash(pattern, receive);
        }
        let (first, nodes) = (self.hashed.first(pattern), &self.hashed.nodes);
        let mut queue = std::iter::successors(first.map(|it| it.0), |&node| nodes[node].after);
        let Some(node) = queue.find(|&node| may_go(nodes[node].item.1)) else {
            return false;
        };
        self.hashed.remove(pattern, node);
        self.hashed_by_shape[pattern.shape()] -= 1;
        true
    }

    fn take_hashed(&mut self, envelope: Envelope) -> Option<T> {
        let (shape, (node, (_, receive))) = (0..Envelope::SHAPES)
            .filter(|&shape| self.hashed_by_shape[shape] > 0)
            .filter_map(|shape| Some((shape, self.hashed.first(envelope.widened(shape))?)))
            .min_by_key(|&(_, (_, (serial, _)))| serial)?;
        self.hashed.remove(envelope.widened(shape), node);
        self.hashed_by_shape[shape] -= 1;
        Some(receive)
    }
}

/// Messages that wait for a receive.
pub(super) struct Arrived<T> {
    /// The newest, not yet hashed: receives mostly come in the order of their messages.
    recent: VecDeque<(Envelope, T)>,
    messages: Slab<Waiting<T>>,
    queues: Queues<usize>,
    /// Messages are queued under a shape of wildcard only once a receive has used it.
    indexed: [bool; Envelope::SHAPES],
    serial: u64,
}

struct Waiting<T> {
    envelope: Envelope,
    serial: u64,
    nodes: [usize; Envelope::SHAPES],
    message: T,
}

impl<T: Copy> Arrived<T> {
    pub(super) fn new() -> Self {
        Self {
            recent: VecDeque::new(),
            messages: Slab::new(),
            queues: Queues::default(),
            indexed: [true, false, false, false],
            serial: 0,
        }
    }

    pub(super) fn push(&mut self, envelope: Envelope, message: T) {
        self.recent.push_back((envelope, message));
    }

    fn hash(&mut self, envelope: Envelope, message: T) {
        let slot = self.messages.vacant_key();
        let mut nodes = [0; Envelope::SHAPES];
        for shape in (0..Envelope::SHAPES).filter(|&shape| self.indexed[shape]) {
            nodes[shape] = self.queues.push(envelope.widened(shape), slot);
        }
        self.serial += 1;
        self.messages.insert(Waiting {
            envelope,
            serial: self.serial,
            nodes,
            message,
        });
    }

    /// The oldest message that the pattern matches.
    pub(super) fn peek(&mut self, pattern: Envelope) -> Option<T> {
        match self.find(pattern) {
            Some(slot) => Some(self.messages[slot].message),
            None => self.skip_to(pattern),
        }
    }

    /// Hashes recent messages until the first of them matches, and returns that one.
    fn skip_to(&mut self, pattern: Envelope) -> Option<T> {
        loop {
            let &(envelope, message) = self.recent.front()?;
            if envelope == pattern || envelope.overlaps(pattern) {
                return Some(message);
            }
            self.recent.pop_front();
            self.hash(envelope, message);
        }
    }

    /// Removes the oldest message that the pattern matches.
    pub(super) fn take(&mut self, pattern: Envelope) -> Option<T> {
        if !self.messages.is_empty()
            && let Some(message) = self.take_hashed(pattern)
        {
            return Some(message);
        }
        if self.recent.is_empty() {
            return None;
        }
        self.skip_to(pattern)?;
        self.recent.pop_front().map(|(_, message)| message)
    }

    fn take_hashed(&mut self, pattern: Envelope) -> Option<T> {
        let slot = self.find(pattern)?;
        let Waiting {
            envelope,
            nodes,
            message,
            ..
        } = self.messages.remove(slot);
        for shape in (0..Envelope::SHAPES).filter(|&shape| self.indexed[shape]) {
            self.queues.remove(envelope.widened(shape), nodes[shape]);
        }
        Some(message)
    }

    /// Every message, oldest first.
    pub(super) fn in_order(&self) -> Vec<T> {
        let slots = self.slots_in_order().into_iter();
        let hashed = slots.map(|slot| self.messages[slot].message);
        hashed
            .chain(self.recent.iter().map(|&(_, message)| message))
            .collect()
    }

    fn slots_in_order(&self) -> Vec<usize> {
        let mut slots: Vec<_> = self.messages.iter().map(|(slot, _)| slot).collect();
        slots.sort_unstable_by_key(|&slot| self.messages[slot].serial);
        slots
    }

    fn find(&mut self, pattern: Envelope) -> Option<usize> {
        let shape = pattern.shape();
        if !std::mem::replace(&mut self.indexed[shape], true) {
            for slot in self.slots_in_order() {
                let waiting = &mut self.messages[slot];
                waiting.nodes[shape] = self.queues.push(waiting.envelope.widened(shape), slot);
            }
        }
        self.queues.first(pattern).map(|(_, slot)| slot)
    }
}

#[cfg(test)]
mod tests {
    use super::super::envelope::Context;
    use super::*;

    type Pattern = (u32, Option<u32>, Option<u32>);

    fn envelope((context, peer, tag): Pattern) -> Envelope {
        Envelope::new(Context(context), peer, tag)
    }

    /// MPI's rule, by scanning a list.
    fn take_first(list: &mut Vec<(Pattern, u32)>, other: Pattern) -> Option<u32> {
        let agree = |a: Option<u32>, b: Option<u32>| a.is_none() || b.is_none() || a == b;
        let found = list.iter().position(|&((context, peer, tag), _)| {
            context == other.0 && agree(peer, other.1) && agree(tag, other.2)
        });
        found.map(|at| list.remove(at).1)
    }

    #[test]
    fn agrees_with_a_linear_search() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut posted, mut unmatched) = (PostedReceives::new(), Arrived::new());
            let (mut receives, mut messages) = (Vec::new(), Vec::new());
            for id in 0..400 {
                let tag = [0, 1, u32::MAX][random.usize(..3)];
                let mut it = (random.u32(..2), Some(random.u32(..3)), Some(tag));
                if random.bool() {
                    let expected = take_first(&mut receives, it);
                    assert_eq!(posted.take(envelope(it)), expected);
                    if expected.is_none() {
                        messages.push((it, id));
                        unmatched.push(envelope(it), id);
                    }
                } else {
                    it.1 = it.1.filter(|_| random.u8(..8) > 0);
                    it.2 = it.2.filter(|_| random.u8(..8) > 0);
                    let expected = take_first(&mut messages, it);
                    assert_eq!(unmatched.peek(envelope(it)), expected);
                    assert_eq!(unmatched.take(envelope(it)), expected);
                    if expected.is_none() {
                        receives.push((it, id));
                        posted.push(envelope(it), id);
                    }
                }
                assert_eq!(posted.is_empty(), receives.is_empty());
            }
            let left: Vec<_> = messages.iter().map(|&(_, id)| id).collect();
            assert_eq!(unmatched.in_order(), left);
        }
    }
}
