//! Reverse exchanges of device memory.
//!
//! An operator is the host's code, and its order decides a sum's bits. So the cells that take part are gathered to the
//! host, where a route for just those cells runs as usual, and the originals are then scattered back.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_device::{Direction, Mover, Part};
use mdmp_engine::Label;
use mdmp_engine::memory::bytes_of;

use super::Executor;
use crate::buffer::{OnDevice, download, upload};
use crate::element::Element;
use crate::plan::route::{Leg, Route};
use crate::plan::selection::Selection;

/// One for the route's source, and one for its destination.
pub(super) type Gathers = [Gather; 2];

/// The cells of a buffer that some legs use.
pub(super) struct Gather {
    /// The same legs, for a buffer that holds only those cells.
    legs: Arc<[Leg]>,
    len: usize,
    gather: Mover,
    scatter: Mover,
}

impl Gather {
    fn new(legs: &[Leg]) -> Self {
        let mut places = BTreeMap::new();
        let mut place = |index: usize| {
            let next = places.len();
            *places.entry(index).or_insert(next)
        };
        let compact = |leg: &Leg| {
            let mut indices = vec![0; leg.selection.count()];
            leg.selection.for_each_run(1, |start, at, len| {
                (0..len).for_each(|nth| indices[at + nth] = place(start + nth))
            });
            let repeats = leg.repeats.iter().map(|&(at, index)| (at, place(index)));
            Leg {
                peer: leg.peer,
                selection: Selection::of_indices(indices),
                repeats: repeats.collect(),
            }
        };
        let legs = legs.iter().map(compact).collect();
        let part = Part {
            len: places.len(),
            list: places.into_iter().map(<[_; 2]>::from).collect(),
            ..Part::default()
        };
        Self {
            legs,
            len: part.len,
            gather: Mover::new(vec![part.clone()], Direction::Pack),
            scatter: Mover::new(vec![part], Direction::Unpack),
        }
    }
}

impl Executor {
    fn gathers(&self) -> &Gathers {
        (self.gathers).get_or_init(|| self.legs.each_ref().map(|legs| Gather::new(legs)))
    }

    /// Writes back what [`Route::gather`] has given for the source.
    pub(in crate::plan) fn scatter<T: Element>(
        &self,
        array: &OnDevice,
        values: &[T],
        label: Label,
    ) {
        let (stream, len) = (&array.stream, size_of_val(values));
        let buffer = self.done(self.pool.lease(stream, len), label);
        upload(stream, &buffer.span.part(0..len), bytes_of(values));
        let (mover, field) = (&self.gathers()[0].scatter, [array.span.clone()]);
        let scattered = mover.run(stream, size_of::<T>(), &field, &buffer.span);
        self.done(scattered, label);
    }
}

impl<T: Element> Route<T> {
    /// The cells of the source (side 0) or of the destination (side 1), which begins at `offset`, with the route that
    /// takes them for that side.
    pub(in crate::plan) fn gather(
        &self,
        array: &OnDevice,
        side: usize,
        offset: usize,
        label: Label,
    ) -> (Rc<Self>, Vec<T>) {
        let (executor, stream, size) = (self.executor(), &array.stream, size_of::<T>());
        let cells = &executor.gathers()[side];
        let buffer = executor.done(executor.pool.lease(stream, cells.len * size), label);
        let field = [array.span.part(offset * size..array.span.len())];
        executor.done(cells.gather.run(stream, size, &field, &buffer.span), label);
        let values = download(stream, &buffer.span.part(0..cells.len * size));
        let mut raw = self.raw.clone();
        *[&mut raw.sends, &mut raw.receives][side] = Arc::clone(&cells.legs);
        (Rc::new(Self::of(raw, None)), values)
    }
}
