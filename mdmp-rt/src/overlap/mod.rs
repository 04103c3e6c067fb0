//! What `#[distributed]` calls between a transfer's start and its wait.
//!
//! The attribute sees no types. It leaves to this module every question that needs one: whether a
//! container indexes as usual, which elements a loop touches, whether a value can hold a `Comm`.

mod answer;
mod area;
mod cells;
mod counted;
mod footprint;
#[allow(unsafe_code)]
mod header_copy;
#[allow(unsafe_code)]
mod managed;
#[cfg(feature = "ndarray")]
mod ndarray;
mod pace;
mod pending;
mod pointers;
mod probe;
mod shape;
mod source;
#[allow(unsafe_code)]
mod start;
mod strips;
mod sweep;
mod type_of;

pub use answer::keep;
pub use area::Area;
pub use cells::Cells;
pub use footprint::{Ask, Bounds, Op, Operand, Sample, Table, fits, operands, touched};
pub use header_copy::CellFree;
pub use managed::{Managed, Shared, Unmanaged};
pub use pace::Ticker;
pub use pending::{Arrivals, Requests, leaves, moved};
pub use probe::{Indexed, Probe};
pub use shape::{Container, Shape};
pub use source::Source;
pub use strips::{Strips, apart, outlined};
pub use sweep::{Freedom, Nest, Once, Phase, Sweep, site};
pub use type_of::{__UNSEEN, Silent, TypeOf, never};

/// Tells `#[distributed]` that a loop's iterations may run in any order. It returns its argument.
///
/// The attribute then runs last the iterations that need a message, so that the others hide its
/// journey. No result depends on timing, so runs repeat exactly. A loop that can exit early
/// keeps its order. In a nest whose loops all say so, the halo may lie along any axis.
///
/// ```
/// # use mdmp::prelude::*;
/// let mut squares = [0; 4];
/// for i in any_order(0..4) {
///     squares[i] = i * i;
/// }
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
#[inline]
pub fn any_order<R>(range: R) -> R {
    range
}
