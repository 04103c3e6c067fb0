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
use crate::plan::{Leg, Route, Selection};

pub(super) struct Gathers {
    /// The route's sends and receives, for buffers that hold only the cells that they use.
    legs: [Arc<[Leg]>; 2],
    /// For the source and for the destination, with the number of those cells.
    gathers: [(Mover, usize); 2],
    scatter: Mover,
}

/// The legs for a buffer of only their cells, and those cells.
fn compacted(legs: &[Leg]) -> (Arc<[Leg]>, Part) {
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
        let repeats = leg
            .repeats
            .iter()
            .map(|&(position, index)| (position, place(index)))
            .collect();
        Leg {
            peer: leg.peer,
            selection: Selection::of_indices(indices),
            repeats,
        }
    };
    let legs = legs.iter().map(compact).collect();
    (
        legs,
        Part {
            len: places.len(),
            list: places.into_iter().map(<[_; 2]>::from).collect(),
            ..Part::default()
        },
    )
}

impl Executor {
    fn gathers(&self) -> &Gathers {
        self.gathers.get_or_init(|| {
            let [(sends, originals), (receives, copies)] =
                self.legs.each_ref().map(|it| compacted(it));
            let scatter = Mover::new(vec![originals.clone()], Direction::Unpack);
            let gathers = [originals, copies]
                .map(|part| (part.len, part))
                .map(|(len, part)| (Mover::new(vec![part], Direction::Pack), len));
            Gathers {
                legs: [sends, receives],
                gathers,
                scatter,
            }
        })
    }

    /// The cells of the source (side 0) or of the destination (side 1), which begins at `offset`.
    pub(crate) fn gather<T: Element>(
        &self,
        array: &OnDevice,
        side: usize,
        offset: usize,
        label: Label,
    ) -> Vec<T> {
        let ((mover, len), stream) = (&self.gathers().gathers[side], &array.stream);
        let buffer = self.done(self.pool.lease(stream, len * size_of::<T>()), label);
        let field = array.span.part(offset * size_of::<T>()..array.span.len());
        self.done(
            mover.run(stream, size_of::<T>(), &[field], &buffer.span),
            label,
        );
        download(stream, &buffer.span.part(0..len * size_of::<T>()))
    }

    /// Writes those of the source back.
    pub(crate) fn scatter<T: Element>(&self, array: &OnDevice, values: &[T], label: Label) {
        let buffer = self.done(self.pool.lease(&array.stream, size_of_val(values)), label);
        upload(
            &array.stream,
            &buffer.span.part(0..size_of_val(values)),
            bytes_of(values),
        );
        let field = [array.span.clone()];
        self.done(
            self.gathers()
                .scatter
                .run(&array.stream, size_of::<T>(), &field, &buffer.span),
            label,
        );
    }
}

impl<T: Element> Route<T> {
    /// The route whose source (side 0) or destination (side 1) is what [`Executor::gather`] gives.
    pub(crate) fn gathered(&self, executor: &Executor, side: usize) -> Rc<Self> {
        let mut route = self.alike(self.channel.clone());
        *[&mut route.sends, &mut route.receives][side] = executor.gathers().legs[side].clone();
        Rc::new(route)
    }
}
