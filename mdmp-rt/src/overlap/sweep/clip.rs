//! Confines one loop of a nest to the iterations of a strip.

use std::iter::Take;
use std::ops::{Range, RangeInclusive};

use crate::overlap::counted::Counted;
use crate::overlap::footprint::{ENDLESS, Integer};
use crate::overlap::probe::Special;

/// Some iterations of a loop, by their numbers from 0.
#[derive(Clone, Copy)]
pub struct Clip {
    /// How many come before them.
    pub skipped: usize,
    /// How many they are, at most.
    pub taken: usize,
}

impl Clip {
    #[inline]
    pub(super) fn new(iterations: &Range<i64>) -> Self {
        let count = |count: i64| match usize::try_from(count) {
            Ok(count) if iterations.end < ENDLESS => count,
            _ => usize::MAX,
        };
        Self {
            skipped: iterations.start as usize,
            taken: count(iterations.end - iterations.start),
        }
    }

    /// That part of a range, as a range, so that the loop compiles as the plain one does.
    #[inline]
    pub fn range<R: Counted>(self, range: R) -> R {
        match range.bounds() {
            Some(all) if self.taken < usize::MAX => {
                let start = all.start.saturating_add(self.skipped as i64);
                range.part(start..all.end.min(start.saturating_add(self.taken as i64)))
            }
            _ => range,
        }
    }

    /// That part of any items.
    #[inline]
    pub fn items<I: IntoIterator>(self, items: I) -> Take<I::IntoIter> {
        let mut items = items.into_iter();
        let is_left = self.skipped == 0 || items.nth(self.skipped - 1).is_some();
        items.take(if is_left { self.taken } else { 0 })
    }
}

/// What a loop runs over, if its header may be evaluated only once. The types that can be run over
/// again are its `Special` cases.
pub struct Once<T>(Option<T>);

/// A cheap copy of it has the same items.
pub trait Repeats: IntoIterator + Clone {
    type Part: Iterator<Item = Self::Item>;

    fn part(self, clip: Clip) -> Self::Part;
}

macro_rules! repeats {
    ($([$($generics:tt)*] $source:ty => $method:ident $part:ty, [$($bounds:tt)*];)*) => {$(
        impl<$($generics)*> Repeats for $source where $($bounds)* {
            type Part = $part;

            #[inline]
            fn part(self, clip: Clip) -> $part {
                clip.$method(self)
            }
        }
    )*};
}
repeats! {
    [T: Integer] Range<T> => range Self, [Self: Counted];
    [T: Integer] RangeInclusive<T> => range Self, [Self: Counted];
    [T] &[T] => items Take<Self::IntoIter>, [];
    [T] &Vec<T> => items Take<Self::IntoIter>, [];
    [T, const N: usize] &[T; N] => items Take<Self::IntoIter>, [];
}

impl<T> Once<T> {
    /// Takes over the header's value.
    #[inline]
    pub fn new(source: T) -> Special<Self> {
        Special(Self(Some(source)))
    }
}

impl<T: Repeats> Special<Once<T>> {
    /// The value, for the footprint.
    #[inline]
    pub fn value(&self) -> &T {
        self.0.0.as_ref().expect("only the general case takes it")
    }

    /// The items of a strip.
    #[inline]
    pub fn part(&mut self, clip: Clip) -> T::Part {
        self.value().clone().part(clip)
    }
}

impl<T: IntoIterator> Once<T> {
    /// No footprint can count this, so the loop runs as one strip.
    #[inline]
    pub fn value(&self) -> &() {
        &()
    }

    /// All the items.
    #[inline]
    pub fn part(&mut self, _: Clip) -> T {
        self.0.take().expect("an endless loop has one strip")
    }
}
