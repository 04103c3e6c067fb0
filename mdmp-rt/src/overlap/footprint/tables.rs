//! The types whose values a footprint can read.

use std::hash::{Hash, Hasher};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::{Ask, Bounds, Sample, Span, Table, Width};
use crate::comm::{Cartesian, Comm, Graph};
use crate::element::Element;
use crate::overlap::counted::{Counted, Step};
use crate::overlap::header_copy::CellFree;
use crate::overlap::pointers::Standard;
use crate::overlap::shape::Container;
use crate::plan::{Ghosts, Pattern, Reach};

/// Any integer type. A bound, unlike `usize`, leaves the type of a literal to the user's code.
pub trait Integer: Step + CellFree + 'static {
    const WIDTH: Width;
    const ZERO: &'static Self;

    fn index(self) -> Option<usize>;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Integer for $integer {
            const WIDTH: Width = Width::of(Self::BITS, Self::MIN != 0);
            const ZERO: &'static Self = &0;

            #[inline(always)]
            fn index(self) -> Option<usize> {
                self.try_into().ok()
            }
        }

        impl Step for $integer {
            #[inline]
            fn value(self) -> Option<i64> {
                self.try_into().ok()
            }

            #[inline]
            fn moved_to(self, position: i64) -> Self {
                position as Self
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
    fn ask_type(ask: Ask, fixed: usize) -> Option<Bounds> {
        match fixed.checked_sub(1) {
            Some(deeper) => T::ask_type(ask, deeper),
            None => ask.about_type(1, false),
        }
    }

    fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
        let Some((span, inner)) = at.split_first() else {
            return self.shape().ask(ask, 0);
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

            fn ask_type(ask: Ask, fixed: usize) -> Option<Bounds> {
                <$target>::ask_type(ask, fixed)
            }

            fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
                // Code that seems only to copy a `&mut` to a number can change the number.
                let is_steady = !($is_unique && ask == Ask::Value && at.is_empty());
                <$target>::ask(self, ask, at).filter(|_| is_steady)
            }

            fn sample(&self, sample: &mut Sample) {
                <$target>::sample(self, sample);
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
    [P: Standard<Target: Table>] P => P::Target, P::IS_MUT;
    [const N: usize] Cartesian<N> => Comm, false;
    [] Graph => Comm, false;
}
// An array may be a view for writing.
#[cfg(feature = "ndarray")]
forward! {
    [A: Table, S: ndarray::Data<Elem = A>, D: ndarray::Dimension] ndarray::ArrayBase<S, D, A> => ndarray::ArrayRef<A, D>, true;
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

macro_rules! ranges {
    ($($range:ident)*) => {$(
        impl<T: Integer> Table for $range<T> where Self: Counted {
            fn ask_type(ask: Ask, fixed: usize) -> Option<Bounds> {
                <[u8]>::ask_type(ask, fixed)
            }

            fn ask(&self, ask: Ask, at: &[Span]) -> Option<Bounds> {
                let Range { start, end } = self.bounds()?;
                let items = Span::new(start, end.checked_sub(1)?);
                match (ask, at) {
                    (Ask::Length, []) => Bounds::index(items.len()),
                    (Ask::Item, [at]) => {
                        let [low, high] = [at.low, at.high].map(|at| start.saturating_add(at));
                        Some(Bounds { span: items.and(Span::new(low, high)), width: T::WIDTH })
                    }
                    _ => None,
                }
            }

            fn sample(&self, sample: &mut Sample) {
                self.bounds().hash(&mut sample.hasher);
            }
        }
    )*};
}
ranges!(Range RangeInclusive);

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
