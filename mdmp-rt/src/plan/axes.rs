//! Brings an array that has the axes of a grid into the order in which a plan counts cells.

use std::borrow::Cow;
use std::cmp::Ordering;

use mdmp_engine::memory::AXES;

use crate::buffer::{Input, Output};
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
    pub(super) fn lens(&self) -> &[usize] {
        &self.lens[..self.count]
    }

    /// For an array of this shape, each element of which is `items` cells.
    pub fn fit(&self, shape: &[usize], items: usize) -> Fit {
        let lens = self.lens();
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
        let mut order = self.order.to_vec();
        order.retain(|&axis| axis < self.count);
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
        match cells.len().cmp(&stored.len()) {
            Ordering::Less if joins(&cells, &stored) => Fit::AsItIs,
            Ordering::Greater if joins(&stored, &cells) => Fit::AsItIs,
            _ => Fit::Misshapen,
        }
    }

    fn order_for(&self, shape: &[usize], len: usize) -> Result<Option<Vec<usize>>, String> {
        let lens = self.lens();
        let cells: usize = lens.iter().product();
        match self.fit(shape, 1) {
            _ if cells != len => Err(format!("has {len} elements, but its layout needs {cells}")),
            Fit::AsItIs => Ok(None),
            Fit::Permuted(order) => Ok(Some(order)),
            Fit::Misshapen => Err(format!(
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
