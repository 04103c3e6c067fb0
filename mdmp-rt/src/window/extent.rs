//! Interval arithmetic that cannot panic.

use std::ops::{Add, Div, Mul, Rem, Sub};

/// Bounds on the values that an index expression takes, both included.
///
/// They are signed because `k - n + 1` may pass below zero on its way to a valid index. Whatever
/// overflows, or depends on how such a value wraps, is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub(super) low: i64,
    pub(super) high: i64,
}

impl Extent {
    /// Any value at all, perhaps not even a number.
    pub const UNKNOWN: Self = Self::new(i64::MIN, i64::MAX);
    /// Every index of an axis.
    pub const ALL: Self = Self::new(0, i64::MAX);

    #[inline]
    pub(super) const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    /// One value.
    #[inline]
    pub const fn of(value: i64) -> Self {
        Self::new(value, value)
    }

    #[inline]
    pub(super) fn is_unknown(self) -> bool {
        self.low == i64::MIN
    }

    #[inline]
    pub(super) fn meets(self, other: Self) -> bool {
        self.low.max(other.low) <= self.high.min(other.high)
    }

    /// Whether computing the value cannot overflow, in any integer type that names a peer or a tag.
    #[inline]
    pub fn fits(self) -> bool {
        self.low >= 0 && self.high <= i64::from(i32::MAX)
    }

    /// The values of `self..end`.
    #[inline]
    #[must_use]
    pub fn until(self, end: Self) -> Self {
        self.through(end - 1)
    }

    /// The values of `self..=last`.
    #[inline]
    #[must_use]
    pub fn through(self, last: Self) -> Self {
        self.join(last, |a, b| Some((a.low, b.high)))
    }

    /// The values of either.
    #[inline]
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// As `usize::min`.
    #[inline]
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        self.join_unsigned(other, |a, b| Some((a.low.min(b.low), a.high.min(b.high))))
    }

    /// As `usize::max`.
    #[inline]
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        self.join_unsigned(other, |a, b| Some((a.low.max(b.low), a.high.max(b.high))))
    }

    /// As `saturating_sub`, of a signed type or an unsigned one.
    #[inline]
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        self.join_unsigned(other, |a, b| {
            Some((
                a.low.checked_sub(b.high)?,
                a.high.checked_sub(b.low)?.max(0),
            ))
        })
    }

    /// As an index of ndarray's `s![]`, where a negative one counts back from `len`.
    #[inline]
    #[must_use]
    pub fn counted_back(self, len: Self) -> Self {
        match (self.low < 0, self.high < 0) {
            (false, _) => self,
            (true, true) => self + len,
            (true, false) => Self::UNKNOWN,
        }
    }

    #[inline]
    fn join(self, other: Self, bounds: impl Fn(Self, Self) -> Option<(i64, i64)>) -> Self {
        if self.is_unknown() || other.is_unknown() {
            return Self::UNKNOWN;
        }
        match bounds(self, other) {
            Some((low, high)) if low != i64::MIN => Self::new(low, high),
            _ => Self::UNKNOWN,
        }
    }

    /// For operations that see the difference between a negative value and a wrapped one.
    #[inline]
    fn join_unsigned(self, other: Self, bounds: impl Fn(Self, Self) -> Option<(i64, i64)>) -> Self {
        if self.low < 0 || other.low < 0 {
            return Self::UNKNOWN;
        }
        self.join(other, bounds)
    }
}

impl Add for Extent {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        self.join(other, |a, b| {
            Some((a.low.checked_add(b.low)?, a.high.checked_add(b.high)?))
        })
    }
}

impl Sub for Extent {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.join(other, |a, b| {
            Some((a.low.checked_sub(b.high)?, a.high.checked_sub(b.low)?))
        })
    }
}

impl Mul for Extent {
    type Output = Self;
    #[inline]
    fn mul(self, other: Self) -> Self {
        self.join(other, |a, b| {
            let (p, q) = (a.low.checked_mul(b.low)?, a.low.checked_mul(b.high)?);
            let (r, s) = (a.high.checked_mul(b.low)?, a.high.checked_mul(b.high)?);
            Some((p.min(q).min(r).min(s), p.max(q).max(r).max(s)))
        })
    }
}

impl Div for Extent {
    type Output = Self;
    #[inline]
    fn div(self, other: Self) -> Self {
        self.join_unsigned(other, |a, b| {
            Some((a.low.checked_div(b.high)?, a.high.checked_div(b.low)?))
        })
    }
}

impl Rem for Extent {
    type Output = Self;
    #[inline]
    fn rem(self, other: Self) -> Self {
        self.join_unsigned(other, |a, b| {
            let turns = (a.low.checked_div(b.low)?, a.high.checked_div(b.low)?);
            if b.low == b.high && turns.0 == turns.1 {
                Some((a.low % b.low, a.high % b.low))
            } else {
                Some((0, b.high.checked_sub(1)?))
            }
        })
    }
}

macro_rules! with_literals {
    ($($operator:ident $method:ident)*) => {$(
        impl $operator<i64> for Extent {
            type Output = Self;
            #[inline]
            fn $method(self, literal: i64) -> Self {
                self.$method(Self::of(literal))
            }
        }
    )*};
}
with_literals!(Add add Sub sub Mul mul Div div Rem rem);

#[cfg(test)]
mod tests {
    use super::Extent;

    type Operation = (fn(Extent, Extent) -> Extent, fn(u64, u64) -> Option<u64>);

    /// The oracle is what a release build computes: `u64`, wrapping.
    #[test]
    fn bounds_hold_every_value_that_the_program_could_compute() {
        let operations: [Operation; 8] = [
            (|a, b| a + b, |a, b| Some(a.wrapping_add(b))),
            (|a, b| a - b, |a, b| Some(a.wrapping_sub(b))),
            (|a, b| a * b, |a, b| Some(a.wrapping_mul(b))),
            (|a, b| a / b, u64::checked_div),
            (|a, b| a % b, u64::checked_rem),
            (Extent::min, |a, b| Some(a.min(b))),
            (Extent::max, |a, b| Some(a.max(b))),
            (Extent::saturating_sub, |a, b| Some(a.saturating_sub(b))),
        ];
        let extents: Vec<_> = (-3..7)
            .flat_map(|low| (low..7).map(move |high| Extent::new(low, high)))
            .collect();
        for (number, (bound, compute)) in operations.into_iter().enumerate() {
            for (&a, &b) in extents
                .iter()
                .flat_map(|a| extents.iter().map(move |b| (a, b)))
            {
                let bounds = bound(a, b);
                for (x, y) in (a.low..=a.high).flat_map(|x| (b.low..=b.high).map(move |y| (x, y))) {
                    let holds = |value: u64| bounds.meets(Extent::of(value as i64));
                    let value = compute(x as u64, y as u64);
                    assert!(value.is_none_or(holds), "operation {number} of {x}, {y}");
                }
            }
        }
    }

    #[test]
    fn overflow_and_division_by_zero_are_unknown() {
        let (huge, zero) = (Extent::of(i64::MAX), Extent::of(0));
        for extent in [huge + huge, huge * huge, huge / zero, huge % zero] {
            assert_eq!(extent, Extent::UNKNOWN);
            assert_eq!(extent * zero, Extent::UNKNOWN);
        }
    }
}
