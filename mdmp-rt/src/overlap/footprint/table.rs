//! What a footprint may ask of the variables that it reads.

use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::{Span, Width};
use crate::overlap::header_copy::{CellFree, Snapshot};
use crate::overlap::shape::Shape;
use crate::plan::Reach;

/// A question about a value, whose answer is a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    /// The number itself.
    Value,
    /// `len()`.
    Length,
    /// The length of an axis.
    Along(u8),
    /// The item of a range or a sequence at the last subscript.
    Item,
    /// How many axes the container has. Like the next it depends only on the type, and on
    /// the number of subscripts.
    Axes,
    /// Whether it is one of ndarray's.
    IsArray,
    /// Of a communicator.
    Rank,
    /// The same.
    Size,
    /// Of a grid's layout: where the cell with index 0 would be.
    Origin,
    /// The same: the distance between cells along an axis.
    Stride(u8),
    /// The same: the first index that this rank owns along an axis.
    Start(u8),
    /// The same: one more than the last.
    End(u8),
}

impl Ask {
    pub(in crate::overlap) fn is_about_type(self) -> bool {
        matches!(self, Self::Axes | Self::IsArray)
    }

    /// The answer to such a question, for a container with this many axes.
    pub(in crate::overlap) fn about_type(self, axes: usize, is_array: bool) -> Option<Bounds> {
        match self {
            Self::Axes => Bounds::index(axes),
            Self::IsArray => Bounds::index(is_array),
            _ => None,
        }
    }
}

/// The answer for a whole range of subscripts.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub(in crate::overlap) span: Span,
    pub(in crate::overlap) width: Width,
}

impl Bounds {
    pub(in crate::overlap) const NONE: Self = Self {
        span: Span::EMPTY,
        width: Width::Literal,
    };

    pub(in crate::overlap) fn of(value: impl TryInto<i64>, width: Width) -> Option<Self> {
        let span = Span::of(value.try_into().ok()?);
        Some(Self { span, width })
    }

    /// That of a `usize`, if a footprint can hold it.
    pub fn index(value: impl TryInto<i64>) -> Option<Self> {
        Self::of(value, Width::INDEX)
    }

    pub(in crate::overlap) fn or(self, other: Self) -> Self {
        Self {
            span: self.span.or(other.span),
            width: self.width.with(other.width),
        }
    }
}

/// A digest of some operands that is quick even for large ones, which it only samples.
#[derive(Default)]
pub struct Sample {
    pub(in crate::overlap) hasher: FxHasher,
    /// Whether elements count, or only lengths.
    pub(in crate::overlap) reads_elements: bool,
    /// Whether it has left some of those out.
    pub(in crate::overlap) is_partial: bool,
}

impl Sample {
    const MOST: usize = 32;

    /// Adds a length, and returns the elements to add.
    pub(in crate::overlap) fn among(&mut self, len: usize) -> impl Iterator<Item = usize> + use<> {
        self.hasher.write_usize(len);
        self.is_partial |= self.reads_elements && len > Self::MOST;
        // An odd step does not keep to one column of a table.
        let step = (len / Self::MOST) | 1;
        (0..len * usize::from(self.reads_elements)).step_by(step)
    }
}

/// A type that is made of the standard library's, ndarray's and mdmp's alone. The orphan rule keeps
/// the program from giving it an operator, an `Index` or a `Drop` of its own.
///
/// The questions go to a bitwise copy. The `mdmp` crate does not export this trait.
pub trait Table: CellFree {
    /// Whether it is a `&mut`, through which code that seems only to copy it can write.
    const IS_UNIQUE: bool = false;

    /// Asks about the type of the container that is left after this many subscripts.
    fn ask_type(_ask: Ask, _fixed: usize) -> Option<Bounds> {
        None
    }

    /// The answers for the parts at these subscripts. Those out of bounds are left out, for the
    /// program would panic there.
    fn ask(&self, _ask: Ask, _at: &[Span]) -> Option<Bounds> {
        None
    }

    /// The answers for each of `items`.
    fn ask_each(items: &[Self], ask: Ask, at: &[Span]) -> Option<Bounds>
    where
        Self: Sized,
    {
        (items.iter()).try_fold(Bounds::NONE, |all, item| Some(all.or(item.ask(ask, at)?)))
    }

    /// Adds what [`Self::ask`] depends on.
    fn sample(&self, _sample: &mut Sample) {}

    /// Adds the cells of each plan in it.
    fn plans(&self, _plans: &mut Vec<Arc<Reach>>) {}
}

/// [`Table`], behind a pointer.
pub trait AnyTable {
    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds>;
    fn sample(&self, sample: &mut Sample);
    fn plans(&self, plans: &mut Vec<Arc<Reach>>);
}

impl<T: Table> AnyTable for T {
    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        match ask.is_about_type() {
            true => T::ask_type(ask, at.len()),
            false => Table::ask(self, ask, at),
        }
    }

    fn sample(&self, sample: &mut Sample) {
        Table::sample(self, sample);
    }

    fn plans(&self, plans: &mut Vec<Arc<Reach>>) {
        Table::plans(self, plans);
    }
}

/// A variable that a footprint reads.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// Its type is the program's own, or a parameter.
    Unknown,
    /// Of standard types throughout.
    Table(Snapshot<'a>),
    /// A standard container of anything else, or one of which only the shape is wanted.
    Container(Shape),
}

impl<'a> Operand<'a> {
    #[inline(always)]
    pub(in crate::overlap) fn of(value: &'a impl Table) -> Self {
        Self::Table(Snapshot::of(value))
    }

    /// The answer to a question about a type.
    #[inline]
    #[must_use]
    pub fn flag(is_so: bool) -> Self {
        Self::of(if is_so { &true } else { &false })
    }

    /// Falls back on the shape of a container whose elements are the program's own.
    #[inline]
    #[must_use]
    pub fn or(self, shape: Shape) -> Self {
        match self {
            Self::Unknown if shape.axes() > 0 => Self::Container(shape),
            _ => self,
        }
    }

    pub(super) fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        match self {
            Self::Unknown => None,
            Self::Table(table) => table.table().ask(ask, at),
            Self::Container(shape) => shape.ask(ask, at.len()),
        }
    }

    pub(in crate::overlap) fn sample(&self, sample: &mut Sample) {
        match self {
            Self::Unknown => {}
            Self::Table(table) => table.table().sample(sample),
            Self::Container(shape) => std::hash::Hash::hash(shape, &mut sample.hasher),
        }
    }
}
