//! Containers whose indexing is the usual one, and the values that index them.

use std::collections::VecDeque;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::Cells;
use super::area::Patch;
use super::cells::AXES;
use super::footprint::{Ask, Bounds, ENDLESS, Integer, Lattice, Span};
use super::pointers::Standard;
use crate::plan::Axes;

/// The lengths of a container's axes. It has none if its `Index` is its own.
#[derive(Clone, Copy, Hash)]
pub struct Shape {
    lens: [i64; AXES],
    axes: usize,
    is_array: bool,
    /// The size of an element.
    size: usize,
}

impl Shape {
    /// Of anything but a standard container.
    pub const OPAQUE: Self = Self {
        lens: [0; AXES],
        axes: 0,
        is_array: false,
        size: 0,
    };

    /// For elements of `T`.
    #[inline]
    pub(super) fn new<T>(lens: &[usize], is_array: bool) -> Self {
        let mut shape = Self::OPAQUE;
        if lens.len() <= AXES {
            for (ours, &len) in shape.lens.iter_mut().zip(lens) {
                *ours = len.try_into().unwrap_or(i64::MAX);
            }
            (shape.axes, shape.is_array, shape.size) = (lens.len(), is_array, size_of::<T>());
        }
        shape
    }

    #[inline]
    fn lens(&self) -> &[i64] {
        &self.lens[..self.axes]
    }

    #[inline]
    pub(super) fn axes(&self) -> usize {
        self.axes
    }

    /// Asks about what is left of it when this many axes are fixed.
    pub(super) fn ask(&self, ask: Ask, fixed: usize) -> Option<Bounds> {
        let lens = self.lens().get(fixed..).filter(|it| !it.is_empty())?;
        match ask {
            Ask::Length => Bounds::index(lens.iter().try_fold(1, |all, len| len.checked_mul(all))?),
            Ask::Along(axis) => Bounds::index(*lens.get(usize::from(axis))?),
            _ => ask.about_type(lens.len(), self.is_array),
        }
    }

    /// How many items of `item_size` make an element, if it has one axis.
    pub(super) fn items_per_element(&self, item_size: usize) -> Option<usize> {
        (self.size.checked_div(item_size)).filter(|&items| items > 0 && self.axes == 1)
    }

    /// The order in which a plan for items of `item_size` takes its axes, and its shape in that order.
    pub(super) fn in_order_of(self, axes: Option<Axes>, item_size: usize) -> ([usize; AXES], Self) {
        let mut order = std::array::from_fn(|axis| axis);
        if let Some(axes) = axes.filter(|_| self.axes > 1) {
            let lens: Vec<_> = self.lens().iter().map(|&len| len as usize).collect();
            if let Ok(Some(theirs)) = axes.order_for(&lens, self.size / item_size.max(1)) {
                order[..theirs.len()].copy_from_slice(&theirs);
            }
        }
        let lens = order.map(|axis| self.lens[axis]);
        (order, Self { lens, ..self })
    }

    /// Where the cells of `patch` lie if the container is taken as a row of items of `item_size`.
    pub(super) fn items(&self, patch: &Patch, item_size: usize) -> Option<Lattice> {
        let mut stride = i64::try_from(self.size.checked_div(item_size)?).ok()?;
        let mut items = Lattice::dense(Span::new(0, stride - 1));
        for (indices, &len) in patch.iter().zip(self.lens()).rev() {
            let inside = indices.span().and(Span::new(0, len - 1));
            let is_inside = inside == indices.span() || inside.is_empty();
            let indices = if is_inside {
                *indices
            } else {
                Lattice::dense(inside)
            };
            items = items.plus(&indices, stride)?;
            stride = stride.checked_mul(len)?;
        }
        (self.axes > 0 && stride > 0).then_some(items)
    }

    /// The cells of a view of all of it.
    #[inline]
    #[must_use]
    pub fn whole(self) -> Cells {
        if self.axes == 0 {
            Cells::OPAQUE
        } else {
            Cells::WHOLE
        }
    }

    /// The cells of `container[subscript]`.
    #[inline(always)]
    pub(super) fn index(self, subscript: Subscript) -> Cells {
        if self.axes == 0 || subscript.axes != self.axes {
            return Cells::OPAQUE;
        }
        let mut extents = [Span::ALL; AXES];
        let mut in_bounds = true;
        for ((extent, cut), &len) in extents.iter_mut().zip(subscript.cuts).zip(self.lens()) {
            let resolve = |at: i64| if at < 0 { at + len } else { at };
            let start = resolve(cut.start);
            let end = match cut.end {
                End::Single => start.saturating_add(1),
                End::Before(end) => resolve(end),
                End::Open => len,
            };
            in_bounds &= 0 <= start && start <= end && end <= len;
            // A vector may have another length once an earlier receive has landed.
            let is_open = matches!(cut.end, End::Open) && !self.is_array;
            *extent = Span::new(start, if is_open { ENDLESS } else { end - 1 });
        }
        let descends = self.axes == 1 && matches!(subscript.cuts[0].end, End::Single);
        Cells::picked(&extents[..self.axes], descends, in_bounds)
    }

    /// The cells of ndarray's `slice(subscript)`.
    pub fn slice(self, subscript: Subscript) -> Cells {
        if !self.is_array {
            return Cells::OPAQUE;
        }
        self.index(subscript)
    }

    /// The cells of ndarray's `index_axis(Axis(axis), subscript)`: a row, a column or a plane.
    pub fn lane(self, axis: usize, subscript: Subscript) -> Cells {
        if subscript.axes != 1 || axis >= self.axes {
            return Cells::OPAQUE;
        }
        let mut cuts = [Cut::FULL; AXES];
        cuts[axis] = subscript.cuts[0];
        self.slice(Subscript::new(&cuts[..self.axes]))
    }
}

/// A container in which distinct subscripts reach distinct elements.
pub trait Container {
    /// Whether it is one of ndarray's.
    const IS_ARRAY: bool = false;

    /// Its axes.
    fn shape(&self) -> Shape;
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty),*) => {$(
        impl<$($generics)*> Container for $sequence {
            #[inline]
            fn shape(&self) -> Shape {
                Shape::new::<T>(&[self.len()], false)
            }
        }
    )*};
}
sequences!([T] [T], [T] Vec<T>, [T] VecDeque<T>, [T, const N: usize] [T; N]);

impl<P: Standard<Target: Container>> Container for P {
    const IS_ARRAY: bool = P::Target::IS_ARRAY;

    #[inline]
    fn shape(&self) -> Shape {
        P::Target::shape(self)
    }
}

/// What a subscript selects on one axis. Negative positions count back from the end.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) start: i64,
    pub(super) end: End,
}

#[derive(Clone, Copy)]
pub(super) enum End {
    Single,
    Before(i64),
    Open,
}

impl Cut {
    pub(super) const FULL: Self = Self {
        start: 0,
        end: End::Open,
    };
}

/// The value of a subscript. It has no axes if its type is unknown.
#[derive(Clone, Copy)]
pub struct Subscript {
    cuts: [Cut; AXES],
    axes: usize,
}

impl Subscript {
    pub(super) const OPAQUE: Self = Self {
        cuts: [Cut::FULL; AXES],
        axes: 0,
    };

    #[inline]
    pub(super) fn new(cuts: &[Cut]) -> Self {
        let mut subscript = Self::OPAQUE;
        if let Some(ours) = subscript.cuts.get_mut(..cuts.len()) {
            ours.copy_from_slice(cuts);
            subscript.axes = cuts.len();
        }
        subscript
    }
}

/// A type that subscripts a [`Container`].
pub trait Selects {
    fn subscript(&self) -> Option<Subscript>;
}

/// A subscript that is not negative.
#[inline]
fn position(at: impl Integer) -> Option<i64> {
    at.value().filter(|&value| value >= 0)
}

impl<T: Integer> Selects for T {
    #[inline]
    fn subscript(&self) -> Option<Subscript> {
        [*self].subscript()
    }
}

impl<T: Integer, const N: usize> Selects for [T; N] {
    #[inline]
    fn subscript(&self) -> Option<Subscript> {
        let mut cuts = [Cut::FULL; N];
        for (cut, at) in cuts.iter_mut().zip(self) {
            (cut.start, cut.end) = (position(*at)?, End::Single);
        }
        Some(Subscript::new(&cuts))
    }
}

impl<T: Integer, U: Integer> Selects for (T, U) {
    fn subscript(&self) -> Option<Subscript> {
        [self.0.value()?, self.1.value()?].subscript()
    }
}

impl<T: Integer, U: Integer, V: Integer> Selects for (T, U, V) {
    fn subscript(&self) -> Option<Subscript> {
        [self.0.value()?, self.1.value()?, self.2.value()?].subscript()
    }
}

macro_rules! ranges {
    ($($range:ident: |$it:ident| $start:expr, $end:expr;)*) => {$(
        impl<T: Integer> Selects for $range<T> {
            #[inline]
            fn subscript(&self) -> Option<Subscript> {
                let $it = self;
                Some(Subscript::new(&[Cut { start: $start, end: $end }]))
            }
        }
    )*};
}
ranges! {
    Range: |r| position(r.start)?, End::Before(position(r.end)?);
    RangeFrom: |r| position(r.start)?, End::Open;
    RangeTo: |r| 0, End::Before(position(r.end)?);
    RangeInclusive: |r| position(*r.start())?, End::Before(position(*r.end())?.checked_add(1)?);
    RangeToInclusive: |r| 0, End::Before(position(r.end)?.checked_add(1)?);
}

impl Selects for RangeFull {
    fn subscript(&self) -> Option<Subscript> {
        Some(Subscript::new(&[Cut::FULL]))
    }
}
