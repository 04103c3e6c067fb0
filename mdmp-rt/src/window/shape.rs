//! Containers whose indexing is the usual one, and the values that index them.

use std::cell::{Ref, RefMut};
use std::collections::VecDeque;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::cells::AXES;
use super::{Cells, Extent};

/// The lengths of a container's axes. It has none if its `Index` is its own.
#[derive(Clone, Copy)]
pub struct Shape {
    lens: [i64; AXES],
    axes: usize,
    is_array: bool,
}

impl Shape {
    pub(super) const OPAQUE: Self = Self {
        lens: [0; AXES],
        axes: 0,
        is_array: false,
    };

    #[inline]
    pub(super) fn new(lens: &[usize], is_array: bool) -> Self {
        let mut shape = Self::OPAQUE;
        if lens.len() <= AXES {
            for (ours, &len) in shape.lens.iter_mut().zip(lens) {
                *ours = len.try_into().unwrap_or(i64::MAX);
            }
            (shape.axes, shape.is_array) = (lens.len(), is_array);
        }
        shape
    }

    #[inline]
    fn lens(&self) -> &[i64] {
        &self.lens[..self.axes]
    }

    /// The length of one axis.
    #[inline]
    pub fn along(self, axis: usize) -> Extent {
        self.lens()
            .get(axis)
            .map_or(Extent::UNKNOWN, |&len| Extent::of(len))
    }

    /// The number of elements.
    #[inline]
    pub fn count(self) -> Extent {
        let lens = self.lens().iter().map(|&len| Extent::of(len));
        lens.reduce(|a, b| a * b).unwrap_or(Extent::UNKNOWN)
    }

    /// The cells of `container[subscript]`.
    #[inline(always)]
    pub(super) fn index(self, subscript: Subscript) -> Cells {
        if self.axes == 0 || subscript.axes != self.axes {
            return Cells::WHOLE;
        }
        let mut extents = [Extent::ALL; AXES];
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
            *extent = Extent::new(start, end - 1);
        }
        let descends = matches!(
            subscript.cuts[..self.axes],
            [Cut {
                end: End::Single,
                ..
            }]
        );
        Cells::picked(&extents[..self.axes], descends, in_bounds)
    }

    /// The cells of ndarray's `slice(subscript)`.
    pub fn slice(self, subscript: Subscript) -> Cells {
        if !self.is_array {
            return Cells::WHOLE;
        }
        self.index(subscript)
    }

    /// The cells of ndarray's `index_axis(Axis(axis), subscript)`: a row, a column or a plane.
    pub fn lane(self, axis: usize, subscript: Subscript) -> Cells {
        if subscript.axes != 1 || axis >= self.axes {
            return Cells::WHOLE;
        }
        let mut cuts = [Cut::FULL; AXES];
        cuts[axis] = subscript.cuts[0];
        self.slice(Subscript::new(&cuts[..self.axes]))
    }

    /// The cells that hold a range of the elements, counted in logical order.
    pub fn span(self, span: Range<usize>) -> Cells {
        if span.is_empty() {
            return Cells::NONE;
        }
        let stride = self.count() / self.along(0);
        Cells::at(&[span.start.extent().until(span.end.extent()) / stride])
    }
}

/// A container in which distinct subscripts reach distinct elements.
pub trait Container {
    fn shape(&self) -> Shape;
}

macro_rules! sequences {
    ($($sequence:ty),*) => {$(
        impl<T> Container for $sequence {
            #[inline]
            fn shape(&self) -> Shape {
                Shape::new(&[self.len()], false)
            }
        }
    )*};
}
sequences!([T], Vec<T>, VecDeque<T>);

impl<T, const N: usize> Container for [T; N] {
    #[inline]
    fn shape(&self) -> Shape {
        Shape::new(&[N], false)
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<C: Container + ?Sized> Container for $pointer {
            #[inline]
            fn shape(&self) -> Shape {
                C::shape(self)
            }
        }
    )*};
}
pointers!(&C, &mut C, Box<C>, Rc<C>, Arc<C>, Ref<'_, C>, RefMut<'_, C>);
pointers!(
    MutexGuard<'_, C>,
    RwLockReadGuard<'_, C>,
    RwLockWriteGuard<'_, C>
);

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

/// Any integer type. A bound, unlike `usize`, leaves the type of a literal to the user's code.
pub trait Integer: Copy {
    fn value(self) -> Option<i64>;

    #[inline]
    fn extent(self) -> Extent {
        self.value().map_or(Extent::UNKNOWN, Extent::of)
    }

    #[inline]
    fn position(self) -> Option<i64> {
        self.value().filter(|&value| value >= 0)
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Integer for $integer {
            #[inline]
            fn value(self) -> Option<i64> {
                self.try_into().ok()
            }
        }

        impl Selects for $integer {
            #[inline]
            fn subscript(&self) -> Option<Subscript> {
                [*self].subscript()
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl<T: Integer> Integer for &T {
    #[inline]
    fn value(self) -> Option<i64> {
        (*self).value()
    }
}

impl<T: Integer, const N: usize> Selects for [T; N] {
    #[inline]
    fn subscript(&self) -> Option<Subscript> {
        let mut cuts = [Cut::FULL; N];
        for (cut, at) in cuts.iter_mut().zip(self) {
            (cut.start, cut.end) = (at.position()?, End::Single);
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
    Range: |r| r.start.position()?, End::Before(r.end.position()?);
    RangeFrom: |r| r.start.position()?, End::Open;
    RangeTo: |r| 0, End::Before(r.end.position()?);
    RangeInclusive: |r| r.start().position()?, End::Before(r.end().position()?.checked_add(1)?);
    RangeToInclusive: |r| 0, End::Before(r.end.position()?.checked_add(1)?);
}

impl Selects for RangeFull {
    fn subscript(&self) -> Option<Subscript> {
        Some(Subscript::new(&[Cut::FULL]))
    }
}
