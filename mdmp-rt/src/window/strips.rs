//! Cuts a loop into strips, between which a rank polls or waits.

use std::ops::Range;

use super::items::{Counted, Deferring, Progress, Take, Watched};
use super::pace::Pace;
use super::{Area, Cells, Extent};

/// Stands for the end of an iterator whose length is not known.
const ENDLESS: i64 = i64::MAX / 2;

/// Says whether any of some iterations, named by the loop's counter, needs a pending receive.
pub trait Needs {
    fn any(&self, iterations: Extent) -> bool;
}

/// A loop's footprint in one container, and the receives into that container.
pub struct Need<'a, F, const LISTS: usize>(pub F, pub [&'a Area; LISTS]);

impl<F: Fn(Extent) -> [Cells; N], const N: usize, const LISTS: usize> Needs for Need<'_, F, LISTS> {
    fn any(&self, iterations: Extent) -> bool {
        let used = self.0(iterations);
        self.1.iter().any(|area| area.meets(&used))
    }
}

/// The order and the sizes of a loop's strips. The iterator is kept apart from this, so that it
/// stays in registers and the loop still vectorises.
pub struct Strips {
    strip: Range<i64>,
    /// The runs of iterations still to come, in order.
    runs: [Range<i64>; 3],
    /// Whether positions are values of the loop's counter.
    is_numbered: bool,
    may_reorder: bool,
    /// How many leading items are yet to be set aside.
    deferred: i64,
    /// The iterations of the first run that are known to need nothing end here.
    free_until: i64,
    progress: Progress,
    pace: Pace,
}

impl Strips {
    #[inline]
    fn new(run: Range<i64>, is_numbered: bool, first: u32) -> Self {
        Self {
            strip: 0..0,
            runs: [run, 0..0, 0..0],
            is_numbered,
            may_reorder: false,
            deferred: 0,
            free_until: i64::MIN,
            progress: Progress::Finished,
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

    /// For a loop over `enumerate()`, whose first item has the number `start`.
    #[inline]
    pub fn of_numbered(items: &impl Iterator, start: Extent, first: u32) -> Self {
        let (fewest, most) = items.size_hint();
        match i32::try_from(fewest) {
            Ok(len) if most == Some(fewest) && start.fits() && start.low == start.high => {
                Self::new(start.low..start.low + i64::from(len), true, first)
            }
            _ => Self::of_items(first),
        }
    }

    /// Lets the iterations that need a receive run last.
    #[inline]
    #[must_use]
    pub fn in_any_order(mut self) -> Self {
        self.may_reorder = self.is_numbered;
        self
    }

    /// Cuts the loop only where it must wait.
    #[inline]
    #[must_use]
    pub fn without_polls(mut self) -> Self {
        self.pace = Pace::IDLE;
        self
    }

    /// Moves on to the next strip of a loop that needs no receive, polling if it is time.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let goes_on = self.progress == Progress::Finished && !self.runs[0].is_empty();
        if goes_on {
            self.cut(i64::MAX);
        }
        goes_on
    }

    /// Moves on to the next strip, which either needs no receive or is a single iteration.
    pub fn advance_around(&mut self, all: &[&dyn Needs]) -> bool {
        let needs = |iterations| all.iter().any(|needs| needs.any(iterations));
        if std::mem::take(&mut self.may_reorder) && !self.runs[0].is_empty() {
            self.reorder(needs);
        }
        for _ in 1..self.runs.len() {
            if self.runs[0].is_empty() {
                self.runs.rotate_left(1);
                self.free_until = i64::MIN;
            }
        }
        let run = self.runs[0].clone();
        if self.progress != Progress::Finished || run.is_empty() {
            return false;
        }
        if !self.is_numbered {
            self.free_until = run.end;
        } else if self.free_until <= run.start {
            let is_free = |len| !needs(Extent::new(run.start, run.start + len - 1));
            self.free_until = run.start + longest(run.end - run.start, is_free);
        }
        self.cut((self.free_until - run.start).max(1));
        true
    }

    /// Puts first the longest stretch that needs nothing around the middle, or else at an end.
    fn reorder(&mut self, needs: impl Fn(Extent) -> bool) {
        let Range { start, end } = self.runs[0];
        let seeds = [start + (end - start) / 2, start, end - 1];
        let Some(seed) = seeds.into_iter().find(|&at| !needs(Extent::of(at))) else {
            return;
        };
        let back = longest(seed + 1 - start, |len| {
            !needs(Extent::new(seed + 1 - len, seed))
        });
        let from = seed + 1 - back;
        let to = from + longest(end - from, |len| !needs(Extent::new(from, from + len - 1)));
        self.runs = [from..to, to..end, start..from];
        (self.deferred, self.free_until) = (from - start, to);
    }

    #[inline]
    fn cut(&mut self, most: i64) {
        if !self.strip.is_empty() {
            self.pace = self.pace.after(self.strip.end - self.strip.start);
        }
        let run = &mut self.runs[0];
        let len = (run.end - run.start).min(most).min(self.pace.size);
        self.strip = run.start..run.start + len;
        run.start += len;
        self.progress = Progress::Left;
    }

    /// The values that the loop's counter takes in this strip.
    #[inline]
    pub fn extent(&self) -> Extent {
        if self.is_numbered {
            Extent::new(self.strip.start, self.strip.end - 1)
        } else {
            Extent::UNKNOWN
        }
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
        Watched::new(strip, &mut self.progress)
    }

    /// How many of the `len` items that are left make this strip.
    #[inline]
    pub(super) fn share_of(&mut self, len: usize) -> usize {
        let most = usize::try_from(self.strip.end - self.strip.start).unwrap_or(usize::MAX);
        if len <= most {
            self.runs[0] = 0..0;
        }
        len.min(most)
    }

    /// This strip of the items.
    #[inline]
    pub fn take<'a, I: Iterator>(&'a mut self, items: &'a mut I) -> Take<'a, I> {
        Take::new(items, self.strip.end - self.strip.start, &mut self.progress)
    }

    /// This strip of items that run in any order.
    #[inline]
    pub fn take_any<'a, I: Iterator>(
        &'a mut self,
        items: &'a mut Deferring<I>,
    ) -> Take<'a, Deferring<I>> {
        items.defer(std::mem::take(&mut self.deferred));
        self.take(items)
    }
}

/// The greatest length up to `most` that `is_free`. Halos lie at the ends, so it looks there first.
fn longest(most: i64, is_free: impl Fn(i64) -> bool) -> i64 {
    if is_free(most) {
        return most;
    }
    if !is_free(1) {
        return 0;
    }
    let (mut free, mut blocked, mut step) = (1, most, 1_i64);
    while blocked - free > 1 {
        let len = (blocked - step).max(free + (blocked - free) / 2);
        if is_free(len) {
            free = len;
        } else {
            (blocked, step) = (len, step.saturating_mul(2));
        }
    }
    free
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    impl Needs for RefCell<Vec<i64>> {
        fn any(&self, iterations: Extent) -> bool {
            self.borrow()
                .iter()
                .any(|&i| iterations.meets(Extent::of(i)))
        }
    }

    /// Runs `10..20` as generated code does, with a receive pending for each iteration in
    /// `blocked`. Returns the iterations in order, each wait as the negative of its iteration.
    fn trace(blocked: &[i64], any_order: bool, as_items: bool) -> Vec<i64> {
        let pending = RefCell::new(blocked.to_vec());
        let (range, mut items) = (10..20_i64, Deferring::new(10..20_i64));
        let mut strips = Strips::of_numbered(&items, Extent::of(10), 1);
        if any_order {
            strips = strips.in_any_order();
        }
        let mut trace = Vec::new();
        while strips.advance_around(&[&pending]) {
            let mut pending = pending.borrow_mut();
            let due = pending.extract_if(.., |i| strips.extent().meets(Extent::of(*i)));
            trace.extend(due.map(|i| -i));
            if as_items {
                trace.extend(strips.take_any(&mut items));
            } else {
                trace.extend(strips.part(&range));
            }
        }
        trace
    }

    #[test]
    fn in_order_each_wait_comes_just_before_its_iteration() {
        for as_items in [false, true] {
            let expected = [-10, 10, 11, 12, 13, -14, 14, 15, 16, 17, 18, -19, 19];
            assert_eq!(trace(&[10, 14, 19], false, as_items), expected);
        }
    }

    #[test]
    fn in_any_order_the_interior_runs_before_any_wait() {
        for as_items in [false, true] {
            let expected = [12, 13, 14, 15, 16, 17, 18, -19, 19, -10, 10, -11, 11];
            assert_eq!(trace(&[10, 11, 19], true, as_items), expected);
        }
    }

    #[test]
    fn every_iteration_runs_once_and_after_its_wait_whatever_is_blocked() {
        for mask in 0..1 << 10 {
            let blocked: Vec<_> = (10..20).filter(|i| mask >> (i - 10) & 1 == 1).collect();
            for as_items in [false, true] {
                let mut trace = trace(&blocked, true, as_items);
                let at = |step| trace.iter().position(|&done| done == step);
                assert!(blocked.iter().all(|&i| at(-i).unwrap() < at(i).unwrap()));
                trace.retain(|&step| step > 0);
                trace.sort_unstable();
                assert!(trace.into_iter().eq(10..20), "{blocked:?}");
            }
        }
    }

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
