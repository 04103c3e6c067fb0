//! A transpose in slices, so that each travels while a rank works on the lines of the next.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use mdmp_rt::extend::{Channel, Label, Route, Stores, StridedCopy};
use mdmp_rt::{Buffer, Element, Pending};

use super::brick::Brick;
use super::layout::Geometry;
use super::moves::Moves;

/// More would hide little more.
const MOST_SLICES: usize = 16;
/// A shorter message costs more to start than to move.
const SHORTEST_MESSAGE: usize = 120 << 10;

/// The slices that hold cells of this rank's, in the order of the grid. All ranks cut at the same
/// places, so the messages between two ranks match in order.
pub(super) struct Slices<T> {
    slices: Vec<Slice<T>>,
    /// Kept for its capacity.
    pending: RefCell<Vec<Pending<T>>>,
}

struct Slice<T> {
    /// The source's lines that it sends.
    before: Brick,
    route: Rc<Route<T>>,
    local: Option<StridedCopy>,
    /// The destination's lines that it completes.
    after: Brick,
}

impl<T: Element> Slices<T> {
    pub(super) fn plan(channel: &Channel, from: &Geometry, to: &Geometry) -> Self {
        let along = [from, to].map(Geometry::along);
        // A slice must hold whole lines of the source, and should hold whole lines of both.
        let axes = from.storage.order.into_iter().filter(|&it| it != along[0]);
        let axis = axes.min_by_key(|&it| (from.shape[it] == 1, it == along[1]));
        let axis = axis.expect("a grid has four axes here");
        let thickness = Self::thickness(from, to, axis);

        let numbers = |grid: &Geometry| match grid.storage.owned {
            owned if owned.is_empty() => 0..0,
            owned => owned.start[axis] / thickness..(owned.end[axis] - 1) / thickness + 1,
        };
        let numbers = BTreeSet::from_iter(numbers(from).chain(numbers(to)));
        let slice = |&number: &isize| {
            let layers = number * thickness..(number + 1).saturating_mul(thickness);
            let cells = Brick::whole(from.shape).with_range(axis, layers);
            let moves = Moves::within(from, to, &cells);
            let after = match numbers.last() {
                _ if axis != along[1] => moves.receives.cells,
                Some(&last) if last == number => to.storage.owned,
                _ => Brick::EMPTY,
            };
            let legs = [moves.sends.legs(), moves.receives.legs()];
            Slice {
                before: moves.sends.cells,
                route: Rc::new(moves.route(channel.clone(), legs)),
                local: moves.local_copy(),
                after,
            }
        };
        Self {
            slices: numbers.iter().map(slice).collect(),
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
        (from, source, mut before): (&Geometry, &mut [T], impl FnMut(&mut [T], &[isize])),
        (to, destination, mut after): (&Geometry, &mut [T], impl FnMut(&mut [T], &[isize])),
        label: Label,
    ) {
        let stores = Stores::for_bytes(size_of_val(destination));
        let mut pending = self.pending.take();
        for slice in &self.slices {
            from.for_each_line(slice.before, source, &mut before);
            pending.push(slice.route.start(<[T]>::source(source), label));
            if let Some(copy) = &slice.local {
                copy.copy(source, destination, stores);
            }
        }
        for (slice, pending) in self.slices.iter().zip(pending.drain(..)) {
            pending.finish(destination);
            to.for_each_line(slice.after, destination, &mut after);
        }
        self.pending.replace(pending);
    }
}
