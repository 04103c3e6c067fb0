//! Footprints: the cells of a container that a piece of code may touch.
//!
//! The attribute turns the code's index arithmetic into a short list of [`Op`]s, and hands over the
//! variables that it reads as [`Operand`]s. This module evaluates that list for whole ranges of
//! iterations at once. It never runs the program's own code: an operand of any type but the
//! standard ones is unknown, and so is whatever depends on it.

mod affine;
mod evaluate;
mod table;
mod tables;
#[cfg(test)]
mod tests;

use affine::Width;
pub(super) use evaluate::{Access, Footprint, Narrowed};
pub use evaluate::{Node, Op};
pub(super) use table::AnyTable;
pub use table::{Ask, Bounds, Operand, Sample, Table};
pub(super) use tables::Integer;
#[cfg(feature = "ndarray")]
pub(super) use tables::within;

use super::Area;
pub(super) use crate::lattice::{ENDLESS, Lattice, Span};

/// The operands of a footprint, if its types let them be read.
#[inline]
pub fn operands<'o, 'a, const N: usize>(
    operands: &'o Option<[Operand<'a>; N]>,
) -> Option<&'o [Operand<'a>]> {
    operands.as_ref().map(|it| &it[..])
}

/// Whether the last of `ops` is a number that any peer or tag can hold, and that the program
/// computes with no overflow.
#[must_use]
pub fn fits(ops: &[Op], operands: Option<&[Operand<'_>]>) -> bool {
    let last = Footprint::new(ops, operands).bounds_of(ops.len() - 1);
    last.is_some_and(|it| !it.is_empty() && it.low >= 0 && it.high <= i64::from(i32::MAX))
}

/// Which of the `areas` a statement may touch, as a bit for each. Each area comes with the number
/// by which `ops` know its container.
#[inline]
#[must_use]
pub fn touched(ops: &[Op], operands: Option<&[Operand<'_>]>, areas: &[(u8, &Area)]) -> u64 {
    if areas.iter().all(|(_, area)| area.is_empty()) {
        return 0;
    }
    Footprint::new(ops, operands).touched(&[], areas)
}
