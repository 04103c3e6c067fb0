//! Brings an array that has the axes of a grid into the order in which a plan counts cells.

use std::borrow::Cow;

use mdmp_engine::Label;
use mdmp_engine::memory::AXES;

use super::route::{Role, Route};
use crate::buffer::{Input, MadeOf, Output};
use crate::element::Element;

/// One rank's array in a layout, with its halo and its padding.
#[derive(Clone, Copy, Hash)]
pub struct Axes {
    /// How many of the axes there are.
    pub count: usize,
    /// The length of each.
    pub lens: [usize; AXES],
    /// From slowest to fastest.
    pub order: [usize; AXES],
}

/// How an array stands to a layout.
pub enum Fit {
    /// Row by row, its cells are in the layout's order.
    AsItIs,
    /// They are, once its axes are taken in this order.
    Permuted(Vec<usize>),
    /// It has another shape.
    Misshapen,
}

impl Axes {
    /// For an array of this shape, each element of which is `items` cells.
    pub fn fit(&self, shape: &[usize], items: usize) -> Fit {
        let lens = &self.lens[..self.count];
        // The usual case, which every exchange of an array meets, allocates nothing.
        if shape == lens && self.order.is_sorted() {
            return Fit::AsItIs;
        }
        let cells = [shape, &[items][..usize::from(items != 1)]].concat();
        let total = cells.iter().product::<usize>();
        // A wrong length has a report of its own.
        if shape.len() < 2 || total == 0 || total != lens.iter().product() {
            return Fit::AsItIs;
        }
        let mut order: Vec<_> = self
            .order
            .into_iter()
            .filter(|&it| it < self.count)
            .collect();
        if cells == lens && (items == 1 || order.ends_with(&[shape.len()])) {
            order.truncate(shape.len());
            return if order.is_sorted() {
                Fit::AsItIs
            } else {
                Fit::Permuted(order)
            };
        }
        // It may also be the memory, with axes joined or divided. With as many axes as the grid, it could not
        // be told from the grid where a rank's block is square.
        let stored: Vec<_> = order.iter().map(|&axis| lens[axis]).collect();
        let is_stored = match cells.len().cmp(&stored.len()) {
            std::cmp::Ordering::Equal => false,
            std::cmp::Ordering::Less => joins(&cells, &stored),
            std::cmp::Ordering::Greater => joins(&stored, &cells),
        };
        if is_stored {
            Fit::AsItIs
        } else {
            Fit::Misshapen
        }
    }
}

impl Axes {
    fn order_for(&self, shape: &[usize], len: usize) -> Result<Option<Vec<usize>>, String> {
        let lens = &self.lens[..self.count];
        match (self.fit(shape, 1), lens.iter().product::<usize>()) {
            (_, cells) if cells != len => {
                Err(format!("has {len} elements, but its layout needs {cells}"))
            }
            (Fit::AsItIs, _) => Ok(None),
            (Fit::Permuted(order), _) => Ok(Some(order)),
            (Fit::Misshapen, _) => Err(format!(
                "has the shape {shape:?}, but its layout needs {lens:?}"
            )),
        }
    }

    /// A field's cells in the order of this array.
    ///
    /// # Errors
    /// What is wrong with its size, as the end of a sentence about it.
    pub fn cells<'a, T: Element>(&self, field: Input<'a, T>) -> Result<Cow<'a, [T]>, String> {
        let order = self.order_for(field.shape, field.data.len())?;
        Ok(field.permuted(order).data)
    }

    /// The same for a field to write.
    ///
    /// # Errors
    /// The same.
    pub fn cells_mut<'a, T: Element>(&self, field: Output<'a, T>) -> Result<Output<'a, T>, String> {
        let order = self.order_for(field.shape, field.count())?;
        Ok(field.permuted(order))
    }
}

/// Whether each axis of `coarse` is some adjacent ones of `fine`.
fn joins(coarse: &[usize], fine: &[usize]) -> bool {
    let outer = |lens: &[usize], axes: usize| lens[..axes].iter().product::<usize>();
    (0..coarse.len())
        .all(|ours| (0..=fine.len()).any(|theirs| outer(coarse, ours) == outer(fine, theirs)))
}

impl<T> Route<T> {
    /// The order to take an array's axes in, unless it is theirs. Ends the job if none fits.
    #[inline]
    pub(super) fn order_of(
        &self,
        role: Role,
        shape: &[usize],
        items: usize,
        label: Label,
    ) -> Option<Vec<usize>> {
        if shape.len() < 2 {
            return None;
        }
        let is_destination = matches!(role, Role::Destination | Role::HoldsDestination);
        let axes = self.axes()?[usize::from(is_destination)];
        match axes.fit(shape, items) {
            Fit::AsItIs => None,
            Fit::Permuted(order) => Some(order),
            Fit::Misshapen => self.channel.comm.engine().fail(format_args!(
                "{label} has an array of shape {shape:?},\n      but its plan, from {}, needs {:?} on this rank.",
                self.channel.label,
                &axes.lens[..axes.count]
            )),
        }
    }

    /// A buffer to read, with its cells in the order of the plan.
    #[inline]
    pub fn reading<'a, E: MadeOf<T>>(
        &self,
        role: Role,
        input: Input<'a, E>,
        label: Label,
    ) -> Input<'a, E> {
        #[cfg(feature = "device")]
        self.admit_memory(input.device.as_ref(), label);
        let order = self.order_of(role, input.shape, E::COUNT, label);
        input.permuted(order)
    }

    /// The same for one to write.
    #[inline]
    pub fn writing<'a, E: MadeOf<T>>(
        &self,
        role: Role,
        output: Output<'a, E>,
        label: Label,
    ) -> Output<'a, E> {
        #[cfg(feature = "device")]
        self.admit_memory(output.device(), label);
        let order = self.order_of(role, output.shape, E::COUNT, label);
        output.permuted(order)
    }
}
