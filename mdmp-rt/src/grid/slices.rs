//! A transpose in slices, so that each travels while a rank works on the lines of the next.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::brick::Brick;
use super::layout::Geometry;
use super::moves::Moves;
use super::storage::Storage;
use crate::element::Element;
use crate::engine::{Label, progress};
use crate::plan::{Line, Pending, Route};
use crate::strided::{AXES, Stores, Strided};

/// More would hide little more.
const MOST_SLICES: usize = 16;
/// A shorter message costs more to start than to move.
const SHORTEST_MESSAGE: usize = 60 << 10;
/// Tens of microseconds of light work.
const CELLS_BETWEEN_POLLS: usize = 1 << 14;

/// The slices that hold cells of this rank's, in the order of the grid. All ranks cut at the same
/// places, so the messages between two ranks match in order.
pub(super) struct Slices<T> {
    slices: Vec<Slice<T>>,
    storages: [Storage; 2],
    axes: usize,
    /// The fastest axis of each layout.
    along: [usize; 2],
    /// Kept for its capacity.
    pending: RefCell<Vec<Pending<T>>>,
}

struct Slice<T> {
    /// The source's lines that it sends.
    before: Option<Brick>,
    route: Rc<Route<T>>,
    local: Option<Strided>,
    /// The destination's lines that it completes.
    after: Option<Brick>,
}

impl<T: Element> Slices<T> {
    pub(super) fn plan(line: &Line, from: &Geometry, to: &Geometry) -> Self {
        let along = [from, to].map(|grid| grid.storage.order[grid.axes - 1]);
        // A slice must hold whole lines of the source, and should hold whole lines of both.
        let axes = from.storage.order.into_iter().filter(|&it| it != along[0]);
        let axis = axes.min_by_key(|&it| (from.shape[it] == 1, it == along[1]));
        let axis = axis.expect("a grid has four axes here");
        let thickness = Self::thickness(from, to, axis);

        let numbers = |grid: &Geometry| match grid.storage.owned {
            owned if owned.is_empty() => 0..0,
            owned => owned.start[axis] / thickness..(owned.end[axis] - 1) / thickness + 1,
        };
        let mut numbers: Vec<_> = numbers(from).chain(numbers(to)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        let slice = |&number: &isize| {
            let layers = number * thickness..(number + 1).saturating_mul(thickness);
            let cells = Brick::whole(from.shape).with_range(axis, layers);
            let moves = Moves::within(from, to, &cells);
            let after = match to.storage.owned {
                owned if axis != along[1] => owned.meet(&cells),
                owned => owned
                    .meet(&owned)
                    .filter(|_| numbers.last() == Some(&number)),
            };
            let [sends, receives] = moves.legs();
            Slice {
                before: from.storage.owned.meet(&cells),
                route: Rc::new(Route::new(line.clone(), sends, receives, moves.extents())),
                local: moves.local.map(|brick| moves.local_copy(&brick)),
                after,
            }
        };
        Self {
            slices: numbers.iter().map(slice).collect(),
            storages: [from.storage, to.storage],
            axes: from.axes,
            along,
            pending: RefCell::default(),
        }
    }

    /// The same on all ranks, since it is judged by the largest part.
    fn thickness(from: &Geometry, to: &Geometry, axis: usize) -> isize {
        let (part, mut peers) = (from.partition.largest(), 0);
        to.partition.for_each_owner(&part, |_, _| peers += 1);
        let message = (part.cells() / peers.max(1)).saturating_mul(size_of::<T>());
        let slices = (message / SHORTEST_MESSAGE).clamp(1, MOST_SLICES);
        match slices {
            1 => from.shape[axis].max(1),
            _ => part.range(axis).len().div_ceil(slices),
        }
        .cast_signed()
    }

    pub(super) fn run(
        &self,
        (source, mut before): (&mut [T], impl FnMut(&mut [T], &[isize])),
        (destination, mut after): (&mut [T], impl FnMut(&mut [T], &[isize])),
        label: Label,
    ) {
        let stores = Stores::for_bytes(size_of_val(destination));
        let (mut pending, mut unpolled) = (self.pending.take(), 0);
        let mut count = |line: &[T]| {
            unpolled += line.len();
            if unpolled >= CELLS_BETWEEN_POLLS {
                unpolled = 0;
                progress();
            }
        };
        for slice in &self.slices {
            for (line, first) in self.lines(0, slice.before) {
                before(&mut source[line.clone()], &first[..self.axes]);
                count(&source[line]);
            }
            pending.push(Pending::of_items(&slice.route, source, label));
            if let Some(copy) = &slice.local {
                copy.copy(source, destination, stores);
            }
        }
        for (slice, pending) in self.slices.iter().zip(pending.drain(..)) {
            pending.finish(destination);
            for (line, first) in self.lines(1, slice.after) {
                after(&mut destination[line.clone()], &first[..self.axes]);
                count(&destination[line]);
            }
        }
        self.pending.replace(pending);
    }

    /// Where each line of a box lies in the source or the destination, and its first cell.
    fn lines(
        &self,
        side: usize,
        brick: Option<Brick>,
    ) -> impl Iterator<Item = (Range<usize>, [isize; AXES])> {
        let (storage, along) = (&self.storages[side], self.along[side]);
        let (brick, indexer) = (brick.unwrap_or(Brick::EMPTY), storage.indexer());
        let (start, len) = (brick.start[along], brick.range(along).len());
        let firsts = brick
            .with_range(along, start..start + 1)
            .indices(storage.order);
        firsts.map(move |first| {
            let at = indexer.offset(first);
            (at..at + len, first)
        })
    }
}
