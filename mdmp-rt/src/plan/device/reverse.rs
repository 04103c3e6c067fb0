//! Reverse exchanges of device memory.
//!
//! An operator is the host's code, and its order decides a sum's bits. So the cells that take part are gathered to the
//! host, where a route for just those cells runs as usual, and the originals are then scattered back.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_device::{Direction, Lease, Mover, Part};
use mdmp_engine::Label;
use mdmp_engine::memory::bytes_of;

use crate::buffer::{OnDevice, download, upload};
use crate::element::Element;
use crate::plan::leg::Leg;
use crate::plan::route::Route;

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
            let mut indices = vec![0; leg.count()];
            leg.for_each_run(1, |start, at, len| {
                (0..len).for_each(|nth| indices[at + nth] = place(start + nth))
            });
            let repeats = leg.repeats.iter().map(|&(at, index)| (at, place(index)));
            let mut compact = Leg::of_indices(leg.peer, indices);
            compact.repeats = repeats.collect();
            compact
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

impl<T: Element> Route<T> {
    /// The cells of the source (side 0) or of the destination (side 1), and room for them on the device.
    fn gathering(&self, array: &OnDevice, side: usize, label: Label) -> (&Gather, Lease) {
        let executor = self.executor();
        let cells = executor.gathers[side].get_or_init(|| Gather::new(self.legs()[side]));
        let buffer = (executor.pool).lease(&array.stream, cells.len * size_of::<T>());
        (cells, executor.done(buffer, label))
    }

    /// The values of those cells, for a side that begins at `offset`, with the route that takes them for that side.
    pub(in crate::plan) fn gather(
        &self,
        array: &OnDevice,
        side: usize,
        offset: usize,
        label: Label,
    ) -> (Rc<Self>, Vec<T>) {
        let ((cells, buffer), size) = (self.gathering(array, side, label), size_of::<T>());
        let field = [array.span.part(offset * size..array.span.len())];
        let gathered = cells.gather.run(&array.stream, size, &field, &buffer.span);
        self.executor().done(gathered, label);
        let values = download(&array.stream, &buffer.span.part(0..cells.len * size));
        let mut raw = self.raw.clone();
        *[&mut raw.sends, &mut raw.receives][side] = Arc::clone(&cells.legs);
        (Rc::new(Self::of(raw, None)), values)
    }

    /// Writes back what that has given for the source.
    pub(in crate::plan) fn scatter(&self, array: &OnDevice, values: &[T], label: Label) {
        let ((cells, buffer), bytes) = (self.gathering(array, 0, label), bytes_of(values));
        upload(&array.stream, &buffer.span.part(0..bytes.len()), bytes);
        let field = [array.span.clone()];
        let scattered = (cells.scatter).run(&array.stream, size_of::<T>(), &field, &buffer.span);
        self.executor().done(scattered, label);
    }
}
