//! Divides a nest's iterations into those that need no message, and the rim.

use std::ops::Range;

use super::Nest;
use crate::overlap::footprint::{ENDLESS, Footprint, Narrowed, Node, Op, Span};

/// The deepest nest that is cut.
const LOOPS: usize = 3;
/// The most runs of free iterations for a parallel loop.
const PARALLEL_RUNS: usize = 8;

/// A box of iterations: for each loop, outermost first, their numbers from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Piece(pub [Range<i64>; LOOPS]);

impl Piece {
    pub const EMPTY: Self = Self([0..0, 0..0, 0..0]);
    const ENDLESS: Self = Self([0..ENDLESS, 0..ENDLESS, 0..ENDLESS]);

    /// All of a nest's iterations, unless its outermost loop cannot be counted. An inner loop that
    /// cannot be is endless, and so are those inside it.
    pub fn of(nest: &Nest, footprint: &mut Footprint<'_>) -> Option<Self> {
        let mut piece = Self::ENDLESS;
        for (range, &position) in piece.0.iter_mut().zip(nest.positions) {
            let Op::Position(len) = nest.ops[usize::from(position)] else {
                break;
            };
            match footprint.bounds_of(len.into()) {
                Some(len) if len.high < ENDLESS => *range = 0..len.high.max(0),
                _ => break,
            }
        }
        (piece.0[0].end < ENDLESS).then_some(piece)
    }

    pub fn is_empty(&self) -> bool {
        self.0[0].is_empty()
    }

    /// How many loops it counts.
    fn depth(&self) -> usize {
        self.0.iter().take_while(|it| it.end < ENDLESS).count()
    }

    pub fn rows(&self) -> i64 {
        self.0[0].end - self.0[0].start
    }

    pub fn with(&self, depth: usize, range: Range<i64>) -> Self {
        let mut piece = self.clone();
        piece.0[depth] = range;
        piece
    }

    fn volume(&self) -> f64 {
        let lens = self.0[..self.depth()].iter();
        lens.map(|it| (it.end - it.start) as f64).product()
    }

    pub fn iterations(&self, nest: &Nest) -> [Narrowed; LOOPS] {
        std::array::from_fn(|depth| {
            let Range { start, end } = self.0[depth];
            let position = nest.positions.get(depth).copied().unwrap_or(Node::MAX);
            (position, Span::new(start, end - 1))
        })
    }
}

/// Pieces that hold each iteration once, in the order in which they run.
pub(super) struct Order {
    pub pieces: Vec<Piece>,
    /// How many of them come first because they need nothing.
    pub free: usize,
    /// The length of the outermost loop, or 0 if that is not known.
    pub len: i64,
    /// What the others need, as bits.
    pub needed: u64,
    /// The free ones' share of the iterations.
    pub early: f64,
}

impl Order {
    pub fn as_written(whole: Option<&Piece>) -> Self {
        let len = whole.map(|whole| whole.0[0].end);
        let piece = Piece::ENDLESS.with(0, 0..len.unwrap_or(ENDLESS));
        Self {
            pieces: Vec::from_iter((len != Some(0)).then_some(piece)),
            free: usize::from(len > Some(0)),
            len: len.unwrap_or(0),
            needed: 0,
            early: len.map_or(0.0, |_| 1.0),
        }
    }

    /// `blockers` says what a piece needs, as bits.
    pub fn find(whole: &Piece, is_parallel: bool, mut blockers: impl FnMut(&Piece) -> u64) -> Self {
        let mut order = Self::as_written(Some(whole));
        let Some(needed @ 1..) = (whole.volume() > 0.0).then(|| blockers(whole)) else {
            return order;
        };
        let mut is_free = |piece: &Piece| blockers(piece) == 0;
        let inner = (whole.depth() > 1).then(|| interior(whole, &mut is_free));
        let (free, rim) = match inner.flatten() {
            Some(inner) if inner.0[1..] != whole.0[1..] => {
                (vec![inner.clone()], frame(whole, &inner))
            }
            _ => rows(whole, is_parallel, &mut is_free),
        };
        order.early = free.iter().map(Piece::volume).sum::<f64>() / whole.volume();
        (order.free, order.needed) = (free.len(), if rim.is_empty() { 0 } else { needed });
        order.pieces = free.into_iter().chain(rim).collect();
        order
    }

    /// For an interior that is narrower than the rows, and has run up to `row`: the rim up to there,
    /// and then whole rows.
    pub fn rejoined(&self, row: i64) -> Option<Self> {
        let ([interior], rim) = self.pieces.split_at(self.free) else {
            return None;
        };
        rim.iter().find(|it| it.0[1..] != interior.0[1..])?;
        let hull = |depth: usize| self.pieces.iter().map(|it| it.0[depth].end).max();
        let whole = Piece(std::array::from_fn(|depth| 0..hull(depth).unwrap_or(0)));
        let behind = |it: &Piece| it.with(0, it.0[0].start..it.0[0].end.min(row));
        let pieces = rim.iter().map(behind).chain([whole.with(0, row..self.len)]);
        Some(Self {
            pieces: pieces.filter(|it| !it.is_empty()).collect(),
            free: 0,
            ..*self
        })
    }
}

/// The runs of whole rows that are free, and those between them.
fn rows(
    whole: &Piece,
    is_parallel: bool,
    is_free: &mut impl FnMut(&Piece) -> bool,
) -> (Vec<Piece>, Vec<Piece>) {
    let (len, mut at, mut runs) = (whole.0[0].end, 0, Vec::new());
    while at < len {
        // Rows are taken to be blocked between two that are, which at worst runs some of them late.
        let mut is_blocked = |rows| !is_free(&whole.with(0, at + rows - 1..at + rows));
        at += gallop(len - at, |_, rows| is_blocked(rows));
        let start = at;
        at += first_run(&whole.with(0, at..len), &mut *is_free);
        runs.extend((at > start).then_some(start..at));
    }
    if is_parallel && runs.len() > PARALLEL_RUNS {
        runs.sort_by_key(|run| run.start - run.end);
        runs.truncate(PARALLEL_RUNS);
        runs.sort_by_key(|run| run.start);
    }
    let starts = [0].into_iter().chain(runs.iter().map(|run| run.end));
    let gaps = starts.zip(runs.iter().map(|run| run.start).chain([len]));
    let gaps = gaps.map(|(start, end)| whole.with(0, start..end));
    let free = runs.iter().map(|run| whole.with(0, run.clone()));
    (free.collect(), gaps.filter(|it| !it.is_empty()).collect())
}

/// How many of the first rows of `piece` are free. The bounds of several rows together can be too
/// coarse where those of each are not: a table's rows may be padded with anything.
pub(super) fn free_rows(piece: &Piece, mut is_free: impl FnMut(&Piece) -> bool) -> i64 {
    if is_free(piece) {
        piece.rows()
    } else {
        first_run(piece, is_free)
    }
}

/// The same, in time that does not grow with the rows after them.
fn first_run(piece: &Piece, mut is_free: impl FnMut(&Piece) -> bool) -> i64 {
    let Range { start, end } = piece.0[0];
    // Where rows keep failing together but not singly, ever more are taken singly.
    let (mut at, mut caution) = (start, 1);
    while at < end {
        let rows = gallop(end - at, |known, rows| {
            is_free(&piece.with(0, at + known..at + rows))
        });
        let singly = at + rows..end.min(at + rows + if rows < 8 { caution } else { 1 });
        let free = singly
            .clone()
            .take_while(|&row| is_free(&piece.with(0, row..row + 1)));
        at = singly.start + free.count() as i64;
        if at < singly.end {
            break;
        }
        caution = if rows < 8 { 2 * caution } else { 1 };
    }
    at - start
}

/// The greatest length up to `most` that `holds`, by doubling and then halving. `holds` also gets
/// the greatest length that has held so far.
fn gallop(most: i64, mut holds: impl FnMut(i64, i64) -> bool) -> i64 {
    let (mut good, mut bad) = (0, None);
    loop {
        let next = bad.map_or((2 * good).clamp(1.min(most), most), |bad| {
            good + (bad - good) / 2
        });
        if next == good {
            return good;
        }
        if holds(good, next) {
            good = next;
        } else {
            bad = Some(next);
        }
    }
}

/// A large free box. It grows from a few iterations, along the innermost loop first, so that rows stay
/// as long as they can.
fn interior(whole: &Piece, is_free: &mut impl FnMut(&Piece) -> bool) -> Option<Piece> {
    let depth = whole.depth();
    let seed = |(eighths, side): (i64, i64)| {
        (0..depth).fold(whole.clone(), |piece, axis| {
            let side = side.min(whole.0[axis].end);
            let at = (whole.0[axis].end - side) * eighths / 8;
            piece.with(axis, at..at + side)
        })
    };
    // Two rows have both colours of a red-black sweep, which end at different columns.
    let seeds = [(4, 2), (4, 1), (3, 1), (0, 1), (8, 1)];
    let mut piece = seeds.map(seed).into_iter().find(&mut *is_free)?;
    for axis in (0..depth).rev() {
        let end = piece.0[axis].end;
        let start = end - longest(end, |len| is_free(&piece.with(axis, end - len..end)));
        let most = whole.0[axis].end - start;
        let len = longest(most, |len| is_free(&piece.with(axis, start..start + len)));
        piece.0[axis] = start..start + len;
    }
    Some(piece)
}

/// The rest of `whole`, in slabs.
fn frame(whole: &Piece, inner: &Piece) -> Vec<Piece> {
    let (mut rest, mut slabs) = (whole.clone(), Vec::new());
    for axis in 0..whole.depth() {
        let Range { start, end } = inner.0[axis];
        let sides = [0..start, end..whole.0[axis].end];
        let sides = sides.into_iter().filter(|side| !side.is_empty());
        slabs.extend(sides.map(|side| rest.with(axis, side)));
        rest.0[axis] = start..end;
    }
    slabs
}

/// The greatest length up to `most` that `is_free`. Halos lie at the ends, so it looks there first.
fn longest(most: i64, mut is_free: impl FnMut(i64) -> bool) -> i64 {
    most - gallop(most, |_, cut| !is_free(most - cut + 1))
}
