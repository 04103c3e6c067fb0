//! One transfer into a container, which knows its place there by offsets alone.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Held, Pending, Storage};
use crate::buffer::{Lone, Output, Place};
use crate::element::Element;
use crate::lattice::Lattice;
use crate::plan::{Reach, Side};
use mdmp_engine::Deferred;
use mdmp_engine::memory::Byte;

/// Waits, and writes into the container whose elements begin there.
type Write = Box<dyn FnMut(&mut Deferred, *mut Byte) + Send>;

pub(super) struct Delivery<C> {
    /// Dropped first, which waits: `write` may own memory that the operations use.
    pub deferred: Deferred,
    write: Write,
    /// The bytes of the container that it was made for.
    extent: usize,
    container: PhantomData<fn(&mut C)>,
}

/// Where a buffer of `T` lies in a container.
pub(in crate::overlap) struct Spot<T> {
    /// Of its first element, in bytes.
    offset: usize,
    /// The length and the stride of each axis, in elements, outermost first.
    axes: Vec<(usize, isize)>,
    is_slice: bool,
    lone: Lone,
    element: PhantomData<T>,
}

impl<T: Element> Spot<T> {
    /// Its bytes.
    fn bytes(&self) -> Lattice {
        let size = size_of::<T>() as i64;
        let axes = self
            .axes
            .iter()
            .map(|&(len, stride)| (stride as i64 * size, len as i64));
        Lattice::new(self.offset as i64, axes.chain([(1, size)]))
    }

    /// Whether it is all of a container of this many bytes, in the order of memory.
    fn is_all(&self, extent: usize) -> bool {
        self.is_slice && self.axes[0].0 * size_of::<T>() == extent
    }

    /// # Safety
    /// `start` is that of a container like the one that it was made for, lent for `'a`.
    unsafe fn output<'a>(&self, start: *mut Byte) -> Output<'a, T> {
        // SAFETY: such a container holds values of `T` at these very offsets.
        let place = unsafe {
            let first = start.add(self.offset).cast();
            match self.is_slice {
                #[cfg(feature = "ndarray")]
                false => Place::Strided(crate::buffer::StridedView::new(first, self.axes.clone())),
                _ => Place::Slice(std::slice::from_raw_parts_mut(first, self.axes[0].0)),
            }
        };
        Output::new(place, self.lone, &[])
    }
}

impl<C: Storage> Delivery<C> {
    pub fn land(&mut self, container: &mut C) {
        let items = (container.items()).filter(|it| size_of_val(it.0) == self.extent);
        let items = items.expect("a container keeps its size while a transfer into it is pending");
        (self.write)(&mut self.deferred, items.0.as_mut_ptr().cast());
    }
}

impl<C: Storage> Held<C> {
    /// `None` unless `output` has elements, and lies within the container.
    pub(in crate::overlap) fn spot<T: Element>(&self, output: &Output<'_, T>) -> Option<Spot<T>> {
        let memory = &self.memory;
        let (first, axes) = match &output.place {
            Place::Slice(slice) => (slice.as_ptr().addr(), vec![(slice.len(), 1)]),
            Place::Resize(_) | Place::Text(_) => return None,
            #[cfg(feature = "device")]
            Place::Device(_) => return None,
            #[cfg(feature = "ndarray")]
            Place::Strided(view) => view.parts(),
        };
        let begins_inside = output.count() > 0 && size_of::<T>() > 0 && memory.contains(&first);
        let spot = begins_inside.then(|| Spot {
            offset: first - memory.start,
            axes,
            is_slice: matches!(output.place, Place::Slice(_)),
            lone: output.lone,
            element: PhantomData,
        })?;
        let span = spot.bytes().span();
        (span.low >= 0 && span.high < memory.len() as i64).then_some(spot)
    }

    /// Adds a transfer that writes all of `spot`, or else the cells of it that a plan knows.
    ///
    /// # Safety
    /// `spot` is a part of the container that this was taken from.
    pub(in crate::overlap) unsafe fn add<T: Element>(
        &mut self,
        deferred: Deferred,
        (spot, planned): (Spot<T>, Option<(Arc<Reach>, Side)>),
        mut write: impl FnMut(&mut Deferred, Output<'_, T>) + Send + 'static,
    ) {
        let state = self.pending.get_or_insert_with(Pending::new).state_mut();
        let extent = self.memory.len();
        let (reach, side) = (planned.filter(|_| spot.is_all(extent)))
            .unwrap_or_else(|| (Arc::new(Reach::of_bytes(spot.bytes())), Side::Written));
        state.area.add_reach(reach, side, self.shape, false);
        state.deliveries.push_back(Delivery {
            deferred,
            // SAFETY: the caller's promise. `land` takes only a `C`, and compares the extent.
            write: Box::new(move |deferred, start| write(deferred, unsafe { spot.output(start) })),
            extent,
            container: PhantomData,
        });
    }
}
