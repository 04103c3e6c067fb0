//! Cuts a loop into strips, between which a rank polls.
//!
//! A strip's iterator notes whether it ran to its end, so that a `break` that a macro hides from the
//! attribute still ends the loop over strips.

use std::ops::Range;

use super::counted::Counted;
use super::pace::Pace;

/// Stands for the end of an iterator whose length is not known.
const ENDLESS: i64 = i64::MAX / 2;

/// The sizes of a loop's strips. The iterator is kept apart from this, so that it stays in registers
/// and the loop still vectorises.
pub struct Strips {
    strip: Range<i64>,
    /// Where the iterations end.
    end: i64,
    /// Whether positions are values of the loop's counter.
    is_numbered: bool,
    /// The strip ran to its end, and the next may follow.
    is_finished: bool,
    pace: Pace,
}

impl Strips {
    #[inline]
    fn new(run: Range<i64>, is_numbered: bool, first: u32) -> Self {
        Self {
            strip: run.start..run.start,
            end: run.end,
            is_numbered,
            is_finished: true,
            pace: Pace::new(first),
        }
    }

    /// For a loop over `range`, whose first strip has `first` iterations.
    #[inline]
    pub fn of_range(range: &impl Counted, first: u32) -> Self {
        let bounds = range.bounds();
        let bounds = bounds.filter(|run| run.start > -ENDLESS && run.end < ENDLESS);
        // A range that cannot be counted is one strip.
        let is_numbered = bounds.is_some();
        Self::new(bounds.unwrap_or(0..1), is_numbered, first)
    }

    /// For a loop over any iterator.
    #[inline]
    pub fn of_items(first: u32) -> Self {
        Self::new(0..ENDLESS, false, first)
    }

    /// Moves on to the next strip, polling if it is time.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let Range { start, end } = self.strip;
        if !self.is_finished || end >= self.end {
            return false;
        }
        if start < end {
            self.pace = self.pace.after(end - start);
        }
        self.strip = end..end + (self.end - end).min(self.pace.size);
        self.is_finished = false;
        true
    }

    /// This strip of the range.
    #[inline]
    pub fn part<R: Counted>(&mut self, range: &R) -> Watched<'_, R> {
        let part = if self.is_numbered {
            range.part(self.strip.clone())
        } else {
            range.clone()
        };
        self.watch(part)
    }

    #[inline]
    pub(super) fn watch<R>(&mut self, strip: R) -> Watched<'_, R> {
        let is_finished = &mut self.is_finished;
        Watched { strip, is_finished }
    }

    /// How many of the `len` items that are left make this strip.
    #[inline]
    pub(super) fn share_of(&mut self, len: usize) -> usize {
        let most = usize::try_from(self.strip.end - self.strip.start).unwrap_or(usize::MAX);
        if len <= most {
            self.end = 0;
        }
        len.min(most)
    }

    /// This strip of the items.
    #[inline]
    pub fn take<'a, I: Iterator>(&'a mut self, items: &'a mut I) -> Take<'a, I> {
        Take {
            items,
            left: self.strip.end - self.strip.start,
            is_finished: &mut self.is_finished,
        }
    }
}

/// A strip of a range or of a slice.
pub struct Watched<'a, R> {
    strip: R,
    is_finished: &'a mut bool,
}

impl<R: Iterator> Iterator for Watched<'_, R> {
    type Item = R::Item;

    #[inline]
    fn next(&mut self) -> Option<R::Item> {
        let item = self.strip.next();
        if item.is_none() {
            *self.is_finished = true;
        }
        item
    }
}

/// A strip of any iterator.
pub struct Take<'a, I> {
    items: &'a mut I,
    left: i64,
    is_finished: &'a mut bool,
}

impl<I: Iterator> Iterator for Take<'_, I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        if self.left == 0 {
            *self.is_finished = true;
            return None;
        }
        self.left -= 1;
        self.items.next()
    }
}

/// Runs a loop that the borrow checker is to see apart from its function.
#[inline(always)]
pub fn apart(run: impl FnOnce()) {
    run();
}

/// Runs a strip as a function of its own. Only as separate parameters are references known not to alias.
#[inline(never)]
#[expect(clippy::too_many_arguments)]
pub fn outlined<A, B, C, D, E, F, G, H>(
    a: A,
    b: B,
    c: C,
    d: D,
    e: E,
    f: F,
    g: G,
    h: H,
    run: impl FnOnce(A, B, C, D, E, F, G, H),
) {
    run(a, b, c, d, e, f, g, h);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaving_a_strip_ends_the_loop() {
        let mut strips = Strips::of_range(&(0..100), 3);
        assert!(strips.advance());
        assert_eq!(strips.part(&(0..100)).nth(2), Some(2));
        assert!(!strips.advance());
    }

    #[test]
    fn ranges_at_the_limits_of_their_type_lose_no_iteration() {
        fn run<R: Counted>(range: &R) -> Vec<R::Item> {
            let (mut strips, mut seen) = (Strips::of_range(range, 1), Vec::new());
            while strips.advance() {
                seen.extend(strips.part(range));
            }
            seen
        }
        assert_eq!(run(&(253..=u8::MAX)), [253, 254, 255]);
        assert_eq!(run(&(i8::MIN..-126)), [-128, -127]);
        assert_eq!(run(&(u64::MAX - 1..=u64::MAX)), [u64::MAX - 1, u64::MAX]);
        assert_eq!(run(&('x'..='z')), ['x', 'y', 'z']);
        assert_eq!(run(&(1..=std::hint::black_box(0))), []);
    }
}
