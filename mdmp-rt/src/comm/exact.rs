//! Sums whose bits do not depend on how the terms are divided among ranks.

use mdmp_engine::Label;

use super::Comm;
use crate::element::Element;
use crate::op;
use crate::superaccumulator::{Format, Superaccumulator};

/// `f32` or `f64`. Only mdmp implements it.
#[expect(private_bounds, reason = "it seals the trait")]
pub trait Float: Element + Into<f64> + Binary {}

trait Binary {
    const ENCODING: Format;
    fn with_bits(bits: u64) -> Self;
}

macro_rules! floats {
    ($($float:ident $exponent_bits:literal),*) => {$(
        impl Float for $float {}

        impl Binary for $float {
            const ENCODING: Format = Format {
                precision: Self::MANTISSA_DIGITS as usize,
                exponent_bits: $exponent_bits,
            };

            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
        }
    )*};
}
floats!(f32 8, f64 11);

impl Comm {
    /// The sum of all ranks' values, rounded only once. Every rank must call it, and all get the same bits, however the
    /// values are divided or ordered.
    ///
    /// A NaN, or infinities of both signs, give NaN. Otherwise the result is infinite only if a term is, or if the whole
    /// sum is too large.
    ///
    /// ```
    /// let sums = mdmp::run_threads(2, |comm| comm.exact_sum(&[[1e100, 1.0], [-1e100, 0.5]][comm.rank()]));
    /// assert_eq!(sums, [1.5, 1.5]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn exact_sum<T: Float>(&self, values: &[T]) -> T {
        self.total(Superaccumulator::of_sum(values), Label::here("exact_sum"))
    }

    /// The same for the products of two lists, which are not rounded either. On each rank the two are equally long.
    #[must_use]
    #[track_caller]
    pub fn exact_dot<T: Float>(&self, left: &[T], right: &[T]) -> T {
        let label = Label::here("exact_dot");
        if left.len() != right.len() {
            let (left, right) = (left.len(), right.len());
            (self.engine()).fail(format_args!(
                "{label} has lists of {left} and {right} values."
            ));
        }
        self.total(Superaccumulator::of_dot(left, right), label)
    }

    fn total<T: Float>(&self, mut sum: Superaccumulator, label: Label) -> T {
        // Last comes the count of the ranks that have the narrow type.
        let mut words = [&sum.0[..], &[(size_of::<T>() == 4).into()]].concat();
        self.allreduce(&mut words, op::Sum, label);
        if words
            .pop()
            .is_some_and(|narrow| !(narrow as usize).is_multiple_of(self.size()))
        {
            (self.engine()).fail(format_args!(
                "{label} is given f32 on some ranks, and f64 on others."
            ));
        }
        sum.0.copy_from_slice(&words);
        T::with_bits(sum.round(T::ENCODING))
    }
}
