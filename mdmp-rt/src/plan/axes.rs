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

impl Axes {
    fn lens(&self) -> &[usize] {
        &self.lens[..self.count]
    }

    /// The order in which to take the axes of an array, unless its cells are in the layout's order row by row. Each of
    /// its elements is `items` cells. If it has another shape, the error is the one that it needs.
    pub(crate) fn order_for(
        &self,
        shape: &[usize],
        items: usize,
    ) -> Result<Option<Vec<usize>>, &[usize]> {
        let lens = self.lens();
        // The usual case, which every exchange of an array meets, allocates nothing.
        if shape == lens && self.order.is_sorted() {
            return Ok(None);
        }
        let cells = [shape, &[items][..usize::from(items != 1)]].concat();
        let total = cells.iter().product::<usize>();
        // A wrong length has a report of its own.
        if shape.len() < 2 || total == 0 || total != lens.iter().product() {
            return Ok(None);
        }
        let mut order = self.order.to_vec();
        order.retain(|&axis| axis < self.count);
        if cells == lens && (items == 1 || order.ends_with(&[shape.len()])) {
            order.truncate(shape.len());
            return Ok(Some(order).filter(|it| !it.is_sorted()));
        }
        // It may also be the memory, with axes joined or divided. With as many axes as the grid, it could not
        // be told from the grid where a rank's block is square.
        let stored: Vec<_> = order.iter().map(|&axis| lens[axis]).collect();
        match cells.len().cmp(&stored.len()) {
            Ordering::Less if joins(&cells, &stored) => Ok(None),
            Ordering::Greater if joins(&stored, &cells) => Ok(None),
            _ => Err(lens),
        }
    }

    fn admit(&self, shape: &[usize], len: usize) -> Result<Option<Vec<usize>>, String> {
        let cells: usize = self.lens().iter().product();
        if cells != len {
            return Err(format!("has {len} elements, but its layout needs {cells}"));
        }
        let misshapen = |lens| format!("has the shape {shape:?}, but its layout needs {lens:?}");
        self.order_for(shape, 1).map_err(misshapen)
    }

    /// A field's cells in the order of this array.
    ///
    /// # Errors
    /// What is wrong with its size, as the end of a sentence about it.
    pub fn cells<'a, T: Element>(&self, field: Input<'a, T>) -> Result<Cow<'a, [T]>, String> {
        let order = self.admit(field.shape, field.data.len())?;
        Ok(field.permuted(order).data)
    }

    /// The same for a field to write.
    ///
    /// # Errors
    /// The same.
    pub fn cells_mut<'a, T: Element>(&self, field: Output<'a, T>) -> Result<Output<'a, T>, String> {
        let order = self.admit(field.shape, field.count())?;
        Ok(field.permuted(order))
    }
}

/// Whether each axis of `coarse` is some adjacent ones of `fine`.
fn joins(coarse: &[usize], fine: &[usize]) -> bool {
    let outer = |lens: &[usize], axes: usize| lens[..axes].iter().product::<usize>();
    (0..coarse.len())
        .all(|ours| (0..=fine.len()).any(|theirs| outer(coarse, ours) == outer(fine, theirs)))
}
