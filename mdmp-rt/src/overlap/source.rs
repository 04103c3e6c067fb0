//! Cuts a slice's iterator in two, where any other is counted item by item.
//!
//! A count gives a loop a second exit, which costs a light scalar loop about a tenth of its time.

use std::slice::{Iter, IterMut};

use super::probe::Special;
use super::strips::{Strips, Take, Watched};

/// A loop's iterator, whose type rustc must know by then.
pub struct Source<'a, I>(&'a mut I);

impl<'a, I: Iterator> Source<'a, I> {
    /// Borrows it for one strip.
    #[inline]
    pub fn new(items: &'a mut I) -> Special<Self> {
        Special(Self(items))
    }

    /// This strip of the items.
    #[inline]
    pub fn strip_of<'s>(&'s mut self, strips: &'s mut Strips) -> Take<'s, I> {
        strips.take(self.0)
    }
}

impl<'t, T> Special<Source<'_, Iter<'t, T>>> {
    /// This strip of the items.
    #[inline]
    pub fn strip_of<'s>(&mut self, strips: &'s mut Strips) -> Watched<'s, Iter<'t, T>> {
        let all = self.0.0.as_slice();
        let (strip, rest) = all.split_at(strips.share_of(all.len()));
        *self.0.0 = rest.iter();
        strips.watch(strip.iter())
    }
}

impl<'t, T> Special<Source<'_, IterMut<'t, T>>> {
    /// This strip of the items.
    #[inline]
    pub fn strip_of<'s>(&mut self, strips: &'s mut Strips) -> Watched<'s, IterMut<'t, T>> {
        let all = std::mem::take(self.0.0).into_slice();
        let (strip, rest) = all.split_at_mut(strips.share_of(all.len()));
        *self.0.0 = rest.iter_mut();
        strips.watch(strip.iter_mut())
    }
}
