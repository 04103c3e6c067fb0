//! Ranges that can be cut into strips.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::{Range, RangeInclusive};

/// A type that a range steps through.
pub trait Step: Copy {
    /// Its position, if it is an integer that an `i64` holds.
    #[inline]
    fn value(self) -> Option<i64> {
        None
    }

    /// The value of a position that lies between two of this type's.
    #[inline]
    fn moved_to(self, _position: i64) -> Self {
        self
    }
}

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
        Some(self.start.value()?..self.end.value()?)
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
        Some(self.start().value()?..self.end().value()?.checked_add(1)?)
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
