//! Pairs receives with messages, oldest first, in constant time.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::Key;
use super::line::Line;

/// A queue for each key, from which any item can be removed.
struct Queues<T> {
    ends: FxHashMap<Key, Ends>,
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
    fn push(&mut self, key: Key, item: T) -> usize {
        let node = self.nodes.vacant_key();
        let before = match self.ends.entry(key) {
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

    fn first(&self, key: Key) -> Option<(usize, T)> {
        let node = self.ends.get(&key)?.first;
        Some((node, self.nodes[node].item))
    }

    fn remove(&mut self, key: Key, node: usize) {
        let Node { before, after, .. } = self.nodes.remove(node);
        let Entry::Occupied(mut ends) = self.ends.entry(key) else {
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
pub(super) struct Posted<T> {
    /// The newest, not yet hashed: messages mostly arrive in the order of their receives.
    recent: Line<(Key, T)>,
    /// The rest, each with its age.
    hashed: Queues<(u64, T)>,
    hashed_by_shape: [usize; Key::SHAPES],
    serial: u64,
}

impl<T: Copy> Posted<T> {
    pub(super) fn new() -> Self {
        Self {
            recent: Line::new(),
            hashed: Queues::default(),
            hashed_by_shape: [0; Key::SHAPES],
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
    pub(super) fn push(&mut self, pattern: Key, receive: T) {
        self.recent.push_back((pattern, receive));
    }

    /// Every receive, in no particular order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Key, T)> {
        let Queues { ends, nodes } = &self.hashed;
        let hashed = ends.iter().flat_map(move |(&key, ends)| {
            std::iter::successors(Some(ends.first), |&node| nodes[node].after)
                .map(move |node| (key, nodes[node].item.1))
        });
        hashed.chain(self.recent.iter().copied())
    }

    /// The oldest of all receives, if it is for exactly this key.
    #[inline(always)]
    pub(super) fn oldest_for(&self, key: Key) -> Option<T> {
        let &(pattern, receive) = self.recent.first()?;
        (pattern == key && self.hashed.nodes.is_empty()).then_some(receive)
    }

    /// Removes what `oldest_for` has just found.
    #[inline(always)]
    pub(super) fn pop_oldest(&mut self) {
        self.recent.pop_front();
    }

    /// Removes the oldest receive that a message with this key matches.
    #[inline(always)]
    pub(super) fn take(&mut self, key: Key) -> Option<T> {
        if !self.hashed.nodes.is_empty()
            && let Some(receive) = self.take_hashed(key)
        {
            return Some(receive);
        }
        while let Some((pattern, receive)) = self.recent.pop_front() {
            if pattern == key || pattern.overlaps(key) {
                return Some(receive);
            }
            self.serial += 1;
            self.hashed.push(pattern, (self.serial, receive));
            self.hashed_by_shape[pattern.shape()] += 1;
        }
        None
    }

    fn take_hashed(&mut self, key: Key) -> Option<T> {
        let (shape, (node, (_, receive))) = (0..Key::SHAPES)
            .filter(|&shape| self.hashed_by_shape[shape] > 0)
            .filter_map(|shape| Some((shape, self.hashed.first(key.widened(shape))?)))
            .min_by_key(|&(_, (_, (serial, _)))| serial)?;
        self.hashed.remove(key.widened(shape), node);
        self.hashed_by_shape[shape] -= 1;
        Some(receive)
    }
}

/// Messages that wait for a receive.
pub(super) struct Unmatched<T> {
    /// The newest, not yet hashed: receives mostly come in the order of their messages.
    recent: VecDeque<(Key, T)>,
    messages: Slab<Waiting<T>>,
    queues: Queues<usize>,
    /// Messages are queued under a shape of wildcard only once a receive has used it.
    indexed: [bool; Key::SHAPES],
    serial: u64,
}

struct Waiting<T> {
    key: Key,
    serial: u64,
    nodes: [usize; Key::SHAPES],
    message: T,
}

impl<T: Copy> Unmatched<T> {
    pub(super) fn new() -> Self {
        Self {
            recent: VecDeque::new(),
            messages: Slab::new(),
            queues: Queues::default(),
            indexed: [true, false, false, false],
            serial: 0,
        }
    }

    pub(super) fn push(&mut self, key: Key, message: T) {
        self.recent.push_back((key, message));
    }

    fn hash(&mut self, key: Key, message: T) {
        let slot = self.messages.vacant_key();
        let mut nodes = [0; Key::SHAPES];
        for shape in (0..Key::SHAPES).filter(|&shape| self.indexed[shape]) {
            nodes[shape] = self.queues.push(key.widened(shape), slot);
        }
        self.serial += 1;
        self.messages.insert(Waiting {
            key,
            serial: self.serial,
            nodes,
            message,
        });
    }

    /// The oldest message that the pattern matches.
    pub(super) fn peek(&mut self, pattern: Key) -> Option<T> {
        match self.find(pattern) {
            Some(slot) => Some(self.messages[slot].message),
            None => self.skip_to(pattern),
        }
    }

    /// Hashes recent messages until the first of them matches, and returns that one.
    fn skip_to(&mut self, pattern: Key) -> Option<T> {
        loop {
            let &(key, message) = self.recent.front()?;
            if key == pattern || key.overlaps(pattern) {
                return Some(message);
            }
            self.recent.pop_front();
            self.hash(key, message);
        }
    }

    /// Removes the oldest message that the pattern matches.
    #[inline(always)]
    pub(super) fn take(&mut self, pattern: Key) -> Option<T> {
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

    fn take_hashed(&mut self, pattern: Key) -> Option<T> {
        let slot = self.find(pattern)?;
        let Waiting {
            key,
            nodes,
            message,
            ..
        } = self.messages.remove(slot);
        for shape in (0..Key::SHAPES).filter(|&shape| self.indexed[shape]) {
            self.queues.remove(key.widened(shape), nodes[shape]);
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

    fn find(&mut self, pattern: Key) -> Option<usize> {
        let shape = pattern.shape();
        if !std::mem::replace(&mut self.indexed[shape], true) {
            for slot in self.slots_in_order() {
                let waiting = &mut self.messages[slot];
                waiting.nodes[shape] = self.queues.push(waiting.key.widened(shape), slot);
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

    fn key((context, peer, tag): Pattern) -> Key {
        Key::new(Context(context), peer, tag)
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
            let (mut posted, mut unmatched) = (Posted::new(), Unmatched::new());
            let (mut receives, mut messages) = (Vec::new(), Vec::new());
            for id in 0..400 {
                let tag = [0, 1, u32::MAX][random.usize(..3)];
                let mut it = (random.u32(..2), Some(random.u32(..3)), Some(tag));
                if random.bool() {
                    let expected = take_first(&mut receives, it);
                    assert_eq!(posted.take(key(it)), expected);
                    if expected.is_none() {
                        messages.push((it, id));
                        unmatched.push(key(it), id);
                    }
                } else {
                    it.1 = it.1.filter(|_| random.u8(..8) > 0);
                    it.2 = it.2.filter(|_| random.u8(..8) > 0);
                    let expected = take_first(&mut messages, it);
                    assert_eq!(unmatched.peek(key(it)), expected);
                    assert_eq!(unmatched.take(key(it)), expected);
                    if expected.is_none() {
                        receives.push((it, id));
                        posted.push(key(it), id);
                    }
                }
                assert_eq!(posted.is_empty(), receives.is_empty());
            }
            let left: Vec<_> = messages.iter().map(|&(_, id)| id).collect();
            assert_eq!(unmatched.in_order(), left);
        }
    }
}
