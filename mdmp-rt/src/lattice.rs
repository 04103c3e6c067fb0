//! Sets of indices with regular gaps, such as a column or a face of an array that is stored flat.

use std::ops::Range;

/// Stands for a length that is not known. Sums of a few do not overflow.
pub(crate) const ENDLESS: i64 = i64::MAX / 8;

/// The numbers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub(crate) low: i64,
    pub(crate) high: i64,
}

impl Span {
    /// Every index.
    pub(crate) const ALL: Self = Self::new(0, ENDLESS);
    pub(crate) const EMPTY: Self = Self::new(i64::MAX, i64::MIN);

    #[inline]
    pub(crate) const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    #[inline]
    pub(crate) const fn of(value: i64) -> Self {
        Self::new(value, value)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(crate) fn len(self) -> i64 {
        (self.high.saturating_sub(self.low).saturating_add(1)).max(0)
    }

    /// The smallest span that holds both.
    #[inline]
    pub(crate) fn or(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    #[inline]
    pub(crate) fn and(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }
}

/// The runs in order, with those joined that are at most `gap` apart.
pub(crate) fn joined(mut runs: Vec<Range<usize>>, gap: usize) -> Vec<Range<usize>> {
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let is_near = next.start.saturating_sub(run.end) <= gap;
        run.end = run.end.max(if is_near { next.end } else { 0 });
        is_near
    });
    runs
}

/// One loop of a lattice: the multiples of `stride`, up to `last` times it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Level {
    stride: i64,
    last: i64,
}

/// Enough for the difference of two boxes in three dimensions.
const LEVELS: usize = 6;
/// The most candidates that a search tries before it answers "perhaps".
const PATIENCE: u32 = 256;

/// The numbers `low + a * stride_a + b * stride_b + ..`, where each factor runs from 0 to its last.
/// Where it cannot be exact it grows, so it always holds at least what it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lattice {
    span: Span,
    /// By falling stride.
    levels: [Level; LEVELS],
    len: usize,
}

impl Lattice {
    pub(crate) const ALL: Self = Self::dense(Span::ALL);

    pub(crate) const fn dense(span: Span) -> Self {
        let mut levels = [Level { stride: 0, last: 0 }; LEVELS];
        let last = span.high.saturating_sub(span.low);
        if last > 0 {
            levels[0] = Level { stride: 1, last };
        }
        Self {
            span,
            levels,
            len: (last > 0) as usize,
        }
    }

    /// The indices that a nest of loops reaches from `first`. Each loop is a stride, which may be
    /// negative, and a number of iterations, which must not be 0.
    pub(crate) fn new(first: i64, loops: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let mut loops = loops.into_iter();
        let start = Self::dense(Span::of(first));
        let lattice = loops.try_fold(start, |it, (stride, count)| it.repeated(stride, count - 1));
        lattice.unwrap_or(Self::ALL)
    }

    pub(crate) fn span(&self) -> Span {
        self.span
    }

    fn loops(&self) -> impl Iterator<Item = (i64, i64)> {
        (self.levels[..self.len].iter()).map(|level| (level.stride, level.last))
    }

    /// Itself and `last` more copies, each `stride` further. `None` on overflow.
    pub(crate) fn repeated(mut self, stride: i64, last: i64) -> Option<Self> {
        let reach = stride.checked_mul(last)?;
        self.span.low = self.span.low.checked_add(reach.min(0))?;
        self.span.high = self.span.high.checked_add(reach.max(0))?;
        self.span.high.checked_sub(self.span.low)?;
        if reach != 0 {
            let stride = stride.checked_abs()?;
            self.insert(Level { stride, last });
        }
        Some(self)
    }

    fn insert(&mut self, mut new: Level) {
        // Two levels are one if the finer fills the gaps of the coarser.
        let fills = |fine: Level, coarse: Level| {
            coarse.stride % fine.stride == 0 && coarse.stride / fine.stride - 1 <= fine.last
        };
        loop {
            let levels = &self.levels[..self.len];
            let joins = |&old: &Level| fills(old, new) || fills(new, old);
            let crowded = (self.len == LEVELS).then_some(LEVELS - 1);
            let Some(at) = levels.iter().position(joins).or(crowded) else {
                break;
            };
            let old = self.levels[at];
            self.levels.copy_within(at + 1.., at);
            self.len -= 1;
            self.levels[self.len] = Level::default();
            let stride = gcd(old.stride, new.stride);
            let last = (old.stride * old.last + new.stride * new.last) / stride;
            new = Level { stride, last };
        }
        let at = self.levels[..self.len].partition_point(|old| old.stride > new.stride);
        self.levels.copy_within(at..self.len, at + 1);
        (self.levels[at], self.len) = (new, self.len + 1);
    }

    /// Every sum of one of these and `factor` times one of `other`. `factor` is not negative.
    pub(crate) fn plus(mut self, other: &Self, factor: i64) -> Option<Self> {
        let shift = other.span.low.checked_mul(factor)?;
        self.span.low = self.span.low.checked_add(shift)?;
        self.span.high = self.span.high.checked_add(shift)?;
        (other.loops()).try_fold(self, |sum, (stride, last)| {
            sum.repeated(stride.checked_mul(factor)?, last)
        })
    }

    /// Whether the two may have a number in common.
    pub(crate) fn meets(&self, other: &Self) -> bool {
        if self.span.and(other.span).is_empty() {
            return false;
        }
        // A lattice is symmetric, so `other` is also its highest number minus its own offsets. The
        // two then meet if the offsets of both can add up to the distance between those ends.
        let both = (other.loops()).try_fold(*self, |it, (stride, last)| it.repeated(stride, last));
        both.is_none_or(|both| {
            let (reach, mut patience) = (both.span.high - both.span.low, PATIENCE);
            let distance = other.span.high - self.span.low;
            adds_up(&both.levels[..both.len], reach, distance, &mut patience)
        })
    }
}

/// Whether a multiple from each level may add up to `sum`. All of them together reach `reach`.
fn adds_up(levels: &[Level], reach: i64, sum: i64, patience: &mut u32) -> bool {
    let [Level { stride, last }, finer @ ..] = levels else {
        return sum == 0;
    };
    let rest = reach - stride * last;
    let fewest = -(rest - sum).div_euclid(*stride);
    (fewest.max(0)..=(sum / stride).min(*last)).any(|times| {
        *patience = patience.saturating_sub(1);
        *patience == 0 || adds_up(finer, rest, sum - times * stride, patience)
    })
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Lattice;

    fn random(random: &mut fastrand::Rng, levels: usize) -> (Lattice, BTreeSet<i64>) {
        let first = random.i64(-50..200);
        let loops = (0..levels).map(|_| (random.i64(-40..40), random.i64(1..5)));
        let loops: Vec<_> = loops.collect();
        let spread = |set: BTreeSet<i64>, &(stride, count): &(i64, i64)| {
            let copies = |at| (0..count).map(move |times| at + times * stride);
            set.into_iter().flat_map(copies).collect()
        };
        let set = loops.iter().fold(BTreeSet::from([first]), spread);
        (Lattice::new(first, loops), set)
    }

    #[test]
    fn small_ones_meet_exactly_when_their_sets_do_and_large_ones_at_least_then() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..20_000 {
            let levels = round % 3 + 5 * usize::from(round % 50 == 0);
            let ((a, ours), (b, theirs)) = (random(&mut rng, levels), random(&mut rng, 2));
            let do_meet = !ours.is_disjoint(&theirs);
            assert!(
                a.meets(&b) == do_meet || levels > 2 && !do_meet,
                "{a:?} {b:?}"
            );
        }
    }

    #[test]
    fn the_interior_of_a_large_cube_misses_a_face_and_meets_the_plane_beside_it() {
        let n = 1000;
        let interior = Lattice::new(n * n + n + 1, [n * n, n, 1].map(|it| (it, n - 2)));
        let plane = |k| Lattice::new(k, [(n * n, n), (n, n)]);
        let meetings = [0, 1, n - 2, n - 1].map(|k| interior.meets(&plane(k)));
        assert_eq!(meetings, [false, true, true, false]);
    }
}
