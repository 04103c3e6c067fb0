//! The iterators of one strip. Each notes whether it ran to its end, so that a `break` that a macro
//! hides from the attribute still ends the loop over strips.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The strip ran to its end, and the next may follow.
    Finished,
    /// The loop is over, unless the strip says otherwise.
    Left,
}

/// A type that a range steps through.
pub trait Step: Copy {
    #[inline]
    fn position(self) -> Option<i64> {
        None
    }

    /// The value of a position that lies between two of this type's.
    #[inline]
    fn moved_to(self, _position: i64) -> Self {
        self
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Step for $integer {
            #[inline]
            fn position(self) -> Option<i64> {
                self.try_into().ok()
            }

            #[inline]
            fn moved_to(self, position: i64) -> Self {
                position as Self
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl Step for char {}
impl Step for Ipv4Addr {}
impl Step for Ipv6Addr {}

/// A range that can be cut.
pub trait Counted: Iterator + Clone {
    fn bounds(&self) -> Option<Range<i64>>;
    fn part(&self, positions: Range<i64>) -> Self;
}

impl<T: Step> Counted for Range<T>
where
    Self: Iterator,
{
    #[inline]
    fn bounds(&self) -> Option<Range<i64>> {
        Some(self.start.position()?..self.end.position()?)
    }

    #[inline]
    fn part(&self, positions: Range<i64>) -> Self {
        let start = positions.start.min(positions.end);
        self.start.moved_to(start)..self.start.moved_to(positions.end)
    }
}

impl<T: Step> Counted for RangeInclusive<T>
where
    Self: Iterator,
{
    #[inline]
    fn bounds(&self) -> Option<Range<i64>> {
        // An exhausted range keeps its bounds.
        if self.size_hint().0 == 0 {
            return Some(0..0);
        }
        Some(self.start().position()?..self.end().position()?.checked_add(1)?)
    }

    #[inline]
    fn part(&self, positions: Range<i64>) -> Self {
        let (first, last) = if positions.is_empty() {
            (1, 0)
        } else {
            (positions.start, positions.end - 1)
        };
        self.start().moved_to(first)..=self.start().moved_to(last)
    }
}

/// A strip of a range or of a slice.
pub struct Watched<'a, R> {
    range: R,
    progress: &'a mut Progress,
}

impl<'a, R> Watched<'a, R> {
    #[inline]
    pub(super) fn new(range: R, progress: &'a mut Progress) -> Self {
        Self { range, progress }
    }
}

impl<R: Iterator> Iterator for Watched<'_, R> {
    type Item = R::Item;

    #[inline]
    fn next(&mut self) -> Option<R::Item> {
        let item = self.range.next();
        if item.is_none() {
            *self.progress = Progress::Finished;
        }
        item
    }
}

/// A strip of any iterator.
pub struct Take<'a, I> {
    items: &'a mut I,
    left: i64,
    progress: &'a mut Progress,
}

impl<'a, I> Take<'a, I> {
    #[inline]
    pub(super) fn new(items: &'a mut I, left: i64, progress: &'a mut Progress) -> Self {
        Self {
            items,
            left,
            progress,
        }
    }
}

impl<I: Iterator> Iterator for Take<'_, I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        if self.left == 0 {
            *self.progress = Progress::Finished;
            return None;
        }
        self.left -= 1;
        self.items.next()
    }
}
