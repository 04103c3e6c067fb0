//! Pairs receives with messages by MPI's rule, oldest first, in constant time.
//!
//! Messages mostly arrive in the order of their receives. So each side is a plain queue, and only what a match
//! has had to pass over goes into a hash table.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::envelope::Envelope;
use super::fifo::Fifo;

/// Receives that wait for a message, or messages that wait for a receive.
///
/// Wildcards are either in its items or in what it is asked for, never in both.
pub(super) struct MatchQueue<T> {
    /// The newest, which no match has passed over.
    recent: Fifo<(Envelope, T)>,
    /// The rest. For each of the `asked` shapes, an item is in the list of its envelope widened to that shape.
    older: Slab<Item<T>>,
    lists: FxHashMap<Envelope, [usize; 2]>,
    /// The shapes of wildcard that have been asked for, and those that items have had.
    asked: Shapes,
    held: Shapes,
    serial: u64,
}

type Shapes = [bool; Envelope::SHAPES];

fn each(shapes: Shapes) -> impl Iterator<Item = usize> {
    (0..Envelope::SHAPES).filter(move |&shape| shapes[shape])
}

/// The two sides of an item in a list, and the two ends of that list.
const OLDER: usize = 0;
const NEWER: usize = 1;

struct Item<T> {
    envelope: Envelope,
    serial: u64,
    /// Its neighbours in each of its lists.
    links: [[Option<usize>; 2]; Envelope::SHAPES],
    value: T,
}

impl<T: Copy> Default for MatchQueue<T> {
    fn default() -> Self {
        Self {
            recent: Fifo::new(),
            older: Slab::new(),
            lists: FxHashMap::default(),
            asked: [true, false, false, false],
            held: Shapes::default(),
            serial: 0,
        }
    }
}

impl<T: Copy> MatchQueue<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.recent.len() + self.older.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, envelope: Envelope, value: T) {
        self.recent.push_back((envelope, value));
    }

    /// All of them, oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Envelope, T)> {
        let slots = self.slots_in_order().into_iter();
        let older = slots.map(|slot| &self.older[slot]);
        (older.map(|it| (it.envelope, it.value))).chain(self.recent.iter().copied())
    }

    /// Removes the oldest of all, if it has just this envelope.
    #[inline(always)]
    pub(super) fn take_oldest(&mut self, envelope: Envelope) -> Option<T> {
        let is_next = |it: &(Envelope, T)| it.0 == envelope && self.older.is_empty();
        Some(self.recent.pop_front_if(is_next)?.1)
    }

    /// The oldest that matches.
    pub(super) fn peek(&mut self, wanted: Envelope) -> Option<T> {
        match self.find_older(wanted) {
            Some(slot) => Some(self.older[slot].value),
            None => Some(self.pass_over(Some(wanted)).first()?.1),
        }
    }

    /// Removes the oldest that matches.
    pub(super) fn take(&mut self, wanted: Envelope) -> Option<T> {
        match self.find_older(wanted) {
            Some(slot) => Some(self.remove_older(slot)),
            None => Some(self.pass_over(Some(wanted)).pop_front_if(|_| true)?.1),
        }
    }

    /// Removes one that has just this envelope, if `may_go` agrees. Says whether it has.
    pub(super) fn remove(&mut self, envelope: Envelope, mut may_go: impl FnMut(T) -> bool) -> bool {
        self.pass_over(None);
        let first = self.lists.get(&envelope).map(|ends| ends[OLDER]);
        let mut list = std::iter::successors(first, |&slot| self.older[slot].links[0][NEWER]);
        let found = list.find(|&slot| may_go(self.older[slot].value));
        found.map(|slot| self.remove_older(slot)).is_some()
    }

    /// Moves recent items to the older ones until one is `wanted`, and returns those that are left.
    #[inline]
    fn pass_over(&mut self, wanted: Option<Envelope>) -> &mut Fifo<(Envelope, T)> {
        let differs = |it: &(Envelope, T)| wanted.is_none_or(|wanted| !it.0.overlaps(wanted));
        while let Some((envelope, value)) = self.recent.pop_front_if(differs) {
            self.serial += 1;
            self.held[envelope.shape()] = true;
            let slot = self.older.insert(Item {
                envelope,
                serial: self.serial,
                links: Default::default(),
                value,
            });
            each(self.asked).for_each(|shape| self.link(slot, shape));
        }
        &mut self.recent
    }

    fn find_older(&mut self, wanted: Envelope) -> Option<usize> {
        if self.older.is_empty() {
            return None;
        }
        if !std::mem::replace(&mut self.asked[wanted.shape()], true) {
            (self.slots_in_order().into_iter()).for_each(|slot| self.link(slot, wanted.shape()));
        }
        let lists = each(self.held).filter_map(|shape| self.lists.get(&wanted.widened(shape)));
        (lists.map(|ends| ends[OLDER])).min_by_key(|&slot| self.older[slot].serial)
    }

    fn link(&mut self, slot: usize, shape: usize) {
        let key = self.older[slot].envelope.widened(shape);
        let ends = self.lists.entry(key).or_insert([slot; 2]);
        let last = std::mem::replace(&mut ends[NEWER], slot);
        if last != slot {
            self.older[last].links[shape][NEWER] = Some(slot);
            self.older[slot].links[shape][OLDER] = Some(last);
        }
    }

    fn remove_older(&mut self, slot: usize) -> T {
        let item = self.older.remove(slot);
        for shape in each(self.asked) {
            let (key, links) = (item.envelope.widened(shape), item.links[shape]);
            for (side, other) in [(OLDER, NEWER), (NEWER, OLDER)] {
                match (links[side], links[other]) {
                    (Some(neighbour), next) => self.older[neighbour].links[shape][other] = next,
                    (None, Some(next)) => {
                        self.lists.get_mut(&key).expect("it is listed")[side] = next
                    }
                    (None, None) => _ = self.lists.remove(&key),
                }
            }
        }
        item.value
    }

    fn slots_in_order(&self) -> Vec<usize> {
        let mut slots: Vec<_> = self.older.iter().map(|(slot, _)| slot).collect();
        slots.sort_unstable_by_key(|&slot| self.older[slot].serial);
        slots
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
            let (mut posted, mut unmatched) = (MatchQueue::default(), MatchQueue::default());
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
                if let Some(&(pattern, gone)) = receives.last().filter(|_| random.u8(..16) == 0) {
                    assert!(posted.remove(envelope(pattern), |it| it == gone));
                    receives.pop();
                }
                assert_eq!(posted.len(), receives.len());
            }
            let left = messages.iter().map(|&(_, id)| id);
            assert!(unmatched.iter().map(|it| it.1).eq(left));
        }
    }
}
