//! The types whose values a footprint can read.

use std::cell::{Ref, RefMut};
use std::hash::Hasher;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::{Ask, Bounds, Level, Sample, Span, Table, Width};
use crate::comm::{Cartesian, Comm, Graph};
use crate::element::Element;
use crate::overlap::shape::{Container, Shape};
use crate::plan::{Ghosts, Pattern, Reach};

/// Any integer type. A bound, unlike `usize`, leaves the type of a literal to the user's code.
pub trait Integer: Copy + 'static {
    const WIDTH: Width;
    const ZERO: &'static Self;

    fn value(self) -> Option<i64>;
    fn index(self) -> Option<usize>;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Integer for $integer {
            const WIDTH: Width = Width::of(Self::BITS, Self::MIN != 0);
            const ZERO: &'static Self = &0;

            #[inline]
            fn value(self) -> Option<i64> {
                self.try_into().ok()
            }

            #[inline(always)]
            fn index(self) -> Option<usize> {
                self.try_into().ok()
            }
        }

        impl Table for $integer {
            fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
                Bounds::of(*self, Self::WIDTH).filter(|_| ask == Ask::Value && at.is_empty())
            }

            fn ask_each(items: &[Self], ask: Ask, at: &[Span]) -> Option<Bounds> {
                let Some((low, high)) = extremes(items) else {
                    return Some(Bounds::NONE);
                };
                Some(low.ask(ask, at)?.or(high.ask(ask, at)?))
            }

            fn sample(&self, sample: &mut Sample) {
                sample.hasher.write_u64(*self as u64);
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl Table for bool {
    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        u8::from(*self).ask(ask, at)
    }

    fn sample(&self, sample: &mut Sample) {
        sample.hasher.write_u8((*self).into());
    }
}

impl Table for f32 {}
impl Table for f64 {}
impl<T: Table> Table for Option<T> {}
#[cfg(feature = "complex")]
impl<T: Table> Table for num_complex::Complex<T> {}

impl<T: Table> Table for [T] {
    fn level(fixed: usize) -> Option<Level> {
        let own = Level {
            axes: 1,
            is_array: false,
        };
        fixed.checked_sub(1).map_or(Some(own), T::level)
    }

    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        let Some((span, inner)) = at.split_first() else {
            return Container::shape(self).ask(ask, 0);
        };
        let ask = match (ask, inner) {
            _ if T::IS_UNIQUE => return None,
            (Ask::Item, []) => Ask::Value,
            _ => ask,
        };
        T::ask_each(&self[within(*span, self.len())], ask, inner)
    }

    fn sample(&self, sample: &mut Sample) {
        (sample.among(self.len())).for_each(|at| self[at].sample(sample));
    }

    fn shape(&self) -> Shape {
        Container::shape(self)
    }

    fn plans(&self, plans: &mut Vec<Arc<Reach>>) {
        self.iter().for_each(|it| it.plans(plans));
    }
}

/// The indices of `span` that are below `len`.
pub(in crate::overlap) fn within(span: Span, len: usize) -> Range<usize> {
    let index = |at: i64| usize::try_from(at.max(0)).map_or(len, |at| at.min(len));
    let start = index(span.low);
    start..index(span.high.saturating_add(1)).max(start)
}

/// Types that answer as what they point to.
macro_rules! forward {
    ($([$($generics:tt)*] $pointer:ty => $target:ty, $is_unique:expr;)*) => {$(
        impl<$($generics)*> Table for $pointer {
            const IS_UNIQUE: bool = $is_unique || <$target>::IS_UNIQUE;

            fn level(fixed: usize) -> Option<Level> {
                <$target>::level(fixed)
            }

            fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
                // Code that seems only to copy a `&mut` to a number can change the number.
                let is_steady = !($is_unique && ask == Ask::Value && at.is_empty());
                <$target>::ask(self, ask, at).filter(|_| is_steady)
            }

            fn sample(&self, sample: &mut Sample) {
                <$target>::sample(self, sample);
            }

            fn shape(&self) -> Shape {
                <$target as Table>::shape(self)
            }

            fn plans(&self, plans: &mut Vec<Arc<Reach>>) {
                <$target>::plans(self, plans);
            }
        }
    )*};
}
forward! {
    [T: Table] Vec<T> => [T], false;
    [T: Table, const N: usize] [T; N] => [T], false;
    [T: Table + ?Sized] &T => T, false;
    [T: Table + ?Sized] &mut T => T, true;
    [T: Table + ?Sized] Box<T> => T, false;
    [T: Table + ?Sized] Rc<T> => T, false;
    [T: Table + ?Sized] Arc<T> => T, false;
    [T: Table + ?Sized] Ref<'_, T> => T, false;
    [T: Table + ?Sized] RefMut<'_, T> => T, false;
    [T: Table + ?Sized] MutexGuard<'_, T> => T, false;
    [T: Table + ?Sized] RwLockReadGuard<'_, T> => T, false;
    [T: Table + ?Sized] RwLockWriteGuard<'_, T> => T, false;
    [const N: usize] Cartesian<N> => Comm, false;
    [] Graph => Comm, false;
}

/// A field's number stands as a subscript.
macro_rules! tuples {
    ($(($($field:tt $name:ident),*))*) => {$(
        impl<$($name: Table),*> Table for ($($name,)*) {
            const IS_UNIQUE: bool = $($name::IS_UNIQUE)||*;

            fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
                let (field, inner) = at.split_first()?;
                match (field.low, field.high) {
                    $(($field, $field) => self.$field.ask(ask, inner),)*
                    _ => None,
                }
            }

            fn sample(&self, sample: &mut Sample) {
                $(self.$field.sample(sample);)*
            }
        }
    )*};
}
tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));

fn ask_range(items: Span, width: Width, ask: Ask, at: &[Span]) -> Option<Bounds> {
    match (ask, at) {
        (Ask::Length, []) => Bounds::index(items.len()),
        (Ask::Item, [at]) => {
            let [low, high] = [at.low, at.high].map(|at| items.low.saturating_add(at));
            let span = items.and(Span::new(low, high));
            Some(Bounds { span, width })
        }
        _ => None,
    }
}

macro_rules! ranges {
    ($($range:ident: |$it:ident| $first:expr, $last:expr;)*) => {$(
        impl<T: Integer> Table for $range<T> {
            fn level(fixed: usize) -> Option<Level> {
                <[u8]>::level(fixed)
            }

            fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
                let $it = self;
                ask_range(Span::new($first, $last), T::WIDTH, ask, at)
            }

            fn sample(&self, sample: &mut Sample) {
                let first = self.ask(Ask::Item, &[Span::ALL]).map(|it| it.span);
                std::hash::Hash::hash(&first, &mut sample.hasher);
            }
        }
    )*};
}
ranges! {
    Range: |r| r.start.value()?, r.end.value()?.checked_sub(1)?;
    RangeInclusive: |r| r.start().value()?, last_of(r)?;
}

/// An exhausted range keeps its ends, but excludes the last.
fn last_of<T: Integer>(range: &RangeInclusive<T>) -> Option<i64> {
    use std::ops::{Bound, RangeBounds};
    match range.end_bound() {
        Bound::Included(last) => last.value(),
        _ => range.end().value()?.checked_sub(1),
    }
}

impl Table for Comm {
    fn ask(&self, ask: Ask, _: &[Span]) -> Option<Bounds> {
        match ask {
            Ask::Rank => Bounds::index(self.rank()),
            Ask::Size => Bounds::index(self.size()),
            _ => None,
        }
    }

    fn sample(&self, sample: &mut Sample) {
        (self.rank(), self.size()).sample(sample);
    }
}

macro_rules! plans {
    ($($plan:ident)*) => {$(
        impl<T: Element> Table for $plan<T> {
            fn plans(&self, plans: &mut Vec<Arc<Reach>>) {
                plans.push(self.__exchange().reach());
            }
        }
    )*};
}
plans!(Ghosts Pattern);

/// The least and greatest of a list of indices. A sparse product reads every index once more for
/// this, so it must take a small part of the product's time.
fn extremes<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let first = *values.first()?;
    let widen = |(low, high): (T, T), &value: &T| (low.min(value), high.max(value));
    Some(mdmp_engine::memory::vectorised(
        #[inline(always)]
        || values.iter().fold((first, first), widen),
    ))
}
