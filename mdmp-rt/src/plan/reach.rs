//! The cells that a plan reads and writes, in the form that the attribute compares with a loop's.

use std::hash::BuildHasher;
use std::ops::Range;

use mdmp_engine::memory::StridedCopy;
use rustc_hash::FxBuildHasher;

use super::axes::Axes;
use super::leg::Leg;
use super::route::Route;
use crate::lattice::{Lattice, joined};

/// Which of a plan's cells.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Read,
    /// In a destination of its own.
    Written,
    WrittenInPlace,
    /// The same, without what a start copies within the rank.
    ArrivingInPlace,
}

/// A plan's cells, by their place in a buffer of the plan's element.
pub struct Reach {
    sides: [Vec<Lattice>; 4],
    pub(crate) item_size: usize,
    pub(crate) digest: u64,
    axes: Option<[Axes; 2]>,
    /// For one that is made of runs of bytes at equal distances: the first, that distance, and how many.
    series: Option<(Lattice, i64, i64)>,
}

/// The most lattices for a leg. Beyond that, the smallest gaps between its runs are closed.
const MOST: usize = 32;

impl Reach {
    pub(super) fn of<T>(route: &Route<T>) -> Self {
        let (rank, offset) = (route.channel.comm.rank(), route.joint_offset());
        let cells = |legs: &[Leg], offset, skips_own: bool| {
            let legs = legs.iter().filter(|leg| !(skips_own && leg.peer == rank));
            legs.flat_map(|leg| cells_of(leg, offset)).collect()
        };
        let sides: [Vec<_>; 4] = [
            cells(&route.sends, 0, false),
            cells(&route.receives, 0, false),
            cells(&route.receives, offset, false),
            cells(&route.receives, offset, !route.local_copies.is_empty()),
        ];
        Self {
            digest: FxBuildHasher.hash_one((&sides, route.axes)),
            axes: route.axes,
            item_size: size_of::<T>(),
            series: None,
            sides,
        }
    }

    /// One that writes these bytes.
    pub(crate) fn of_bytes(bytes: Lattice) -> Self {
        let mut sides: [Vec<_>; 4] = Default::default();
        sides[Side::Written as usize].push(bytes);
        Self {
            digest: FxBuildHasher.hash_one(&sides),
            item_size: 1,
            axes: None,
            series: Some((bytes, 0, 1)),
            sides,
        }
    }

    /// Takes in the bytes of `next` if they go on with its series, as a loop of receives into a column does.
    pub(crate) fn extend_by(&mut self, next: &Self) -> bool {
        let (Some((first, step, count)), Some((next, _, 1))) = (self.series, next.series) else {
            return false;
        };
        let shift = next.span().low - first.span().low;
        let step = if count == 1 { shift } else { step };
        let moved = first.plus(&Lattice::new(shift, []), 1);
        let all = first
            .repeated(step, count)
            .filter(|_| shift == step * count && moved == Some(next));
        if let Some(all) = all {
            *self = Self {
                series: Some((first, step, count + 1)),
                ..Self::of_bytes(all)
            };
        }
        all.is_some()
    }

    pub(crate) fn axes(&self, side: Side) -> Option<Axes> {
        Some(self.axes?[usize::from(side != Side::Read)])
    }

    pub(crate) fn cells(&self, side: Side) -> &[Lattice] {
        &self.sides[side as usize]
    }
}

/// Lattices that hold all the elements that a leg reads or writes, moved by `offset`.
fn cells_of(leg: &Leg, offset: usize) -> Vec<Lattice> {
    if let Some(copies) = leg.copies() {
        let lattice = |copy: &StridedCopy| {
            let ([first, _], loops) = copy.nest();
            let loops = loops.map(|(len, [step, _])| (step as i64, len as i64));
            Lattice::new((first + offset) as i64, loops)
        };
        return copies.iter().map(lattice).collect();
    }
    let mut runs = Vec::from_iter(leg.repeats.iter().map(|&(_, index)| index..index + 1));
    leg.for_each_run(1, |start, _, len| runs.push(start..start + len));
    let touching = joined(runs, 0);
    let lattices = progressions(&touching, offset);
    if lattices.len() <= MOST {
        return lattices;
    }
    let gaps = touching.windows(2).map(|pair| pair[1].start - pair[0].end);
    let mut gaps: Vec<_> = gaps.collect();
    gaps.sort_unstable();
    progressions(&joined(touching, gaps[gaps.len() - MOST]), offset)
}

/// A lattice for each stretch of runs that are equally long and equally far apart.
fn progressions(mut runs: &[Range<usize>], offset: usize) -> Vec<Lattice> {
    let mut lattices = Vec::new();
    while let [first, rest @ ..] = runs {
        let step = rest.first().map_or(0, |next| next.start - first.start);
        let follows = |pair: &&[Range<usize>]| {
            pair[1].len() == first.len() && pair[1].start - pair[0].start == step
        };
        let count = 1 + runs.windows(2).take_while(follows).count();
        let loops = [(step, count), (1, first.len())].map(|(by, len)| (by as i64, len as i64));
        let start = first.start.saturating_add(offset);
        lattices.push(Lattice::new(start as i64, loops));
        runs = &runs[count..];
    }
    lattices
}
