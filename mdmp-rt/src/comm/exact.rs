//! Sums whose bits do not depend on how the terms are divided among ranks.

use mdmp_engine::Label;

use super::Comm;
use crate::element::Element;
use crate::op;
use crate::superaccumulator::Superaccumulator;

/// `f32` or `f64`. Only mdmp implements it.
#[expect(private_bounds, reason = "it seals the trait")]
pub trait Float: Element + Into<f64> + Binary {}

trait Binary {
    const PRECISION: u32;
    fn with_bits(bits: u64) -> Self;
}

macro_rules! floats {
    ($($float:ident),*) => {$(
        impl Float for $float {}

        impl Binary for $float {
            const PRECISION: u32 = Self::MANTISSA_DIGITS;

            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
        }
    )*};
}
floats!(f32, f64);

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
        let narrow = words.pop().expect("it was added above") as usize;
        if !narrow.is_multiple_of(self.size()) {
            (self.engine()).fail(format_args!(
                "{label} is given f32 on some ranks, and f64 on others."
            ));
        }
        sum.0.copy_from_slice(&words);
        T::with_bits(sum.round(8 * size_of::<T>(), T::PRECISION as usize))
    }
}
