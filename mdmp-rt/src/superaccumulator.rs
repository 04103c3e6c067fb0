//! Sums of floats with no rounding, as one fixed-point number that is wide enough for any product of two `f64`.
//!
//! A long list first goes into a table with a bin for each sign and exponent, as in Neal, "Fast exact summation using
//! small and large superaccumulators" (2015).

/// The bit that stands for 1. The lowest is the product of two least subnormals.
const POINT: usize = 2 * 1074;
/// A limb holds this many bits once its carry has been passed on, which leaves it room for billions of additions.
const LIMB: usize = 32;
/// Enough for 2^64 of the greatest products, and a sign.
const LIMBS: usize = (POINT + 2 * 1024 + 64) / LIMB + 2;
/// Carries are passed on after this many terms.
const BLOCK: usize = 1 << 24;
/// A shorter list is not worth clearing a table for.
const SHORTEST_BINNED: usize = 2000;

const FRACTION: u64 = (1 << 52) - 1;
const NOT_FINITE: usize = 0x7ff;

const BINS: usize = 1 << 12;
/// For each bin, what an exclusive or turns a value's bits into its significand with. It is quicker than [`decode`].
static TO_SIGNIFICAND: [u64; BINS] = {
    let (mut masks, mut bin) = ([0; BINS], 0);
    while bin < BINS {
        masks[bin] = ((bin ^ (bin & NOT_FINITE != 0) as usize) as u64) << 52;
        bin += 1;
    }
    masks
};

/// After the limbs come counts of the terms that are no ordinary numbers. Only whether each is zero matters.
const NAN: usize = LIMBS;
const INFINITY: usize = LIMBS + 1;
const NEG_INFINITY: usize = LIMBS + 2;
const NEGATIVE_ZERO: usize = LIMBS + 3;
const OTHER: usize = LIMBS + 4;

/// The sum of two is that of their words.
pub(crate) struct Superaccumulator(pub(crate) [i64; LIMBS + 5]);

/// The magnitude of a finite number, as an integer and its power of two above the least subnormal.
#[inline(always)]
fn decode(value: f64) -> (u64, usize) {
    let exponent = (value.to_bits() >> 52) as usize & NOT_FINITE;
    let significand = value.to_bits() & FRACTION | u64::from(exponent != 0) << 52;
    (significand, exponent.saturating_sub(1))
}

impl Superaccumulator {
    pub(crate) fn of_sum<T: Copy + Into<f64>>(values: &[T]) -> Self {
        let (mut sum, terms) = (Self([0; _]), || values.iter().map(|&it| it.into()));
        sum.note_zeros(terms().map(|it: f64| it == 0.0 && it.is_sign_negative()));
        if values.len() < SHORTEST_BINNED {
            terms().for_each(|it| sum.add_product(it, 1.0));
        } else if values
            .chunks(BLOCK)
            .fold(false, |any, block| sum.add_binned(block) | any)
        {
            terms().for_each(|it| sum.note_special(it));
        }
        sum.carry();
        sum
    }

    /// The lists are equally long.
    pub(crate) fn of_dot<T: Copy + Into<f64>>(left: &[T], right: &[T]) -> Self {
        let mut sum = Self([0; _]);
        let pairs =
            std::iter::zip(left, right).map(|(&a, &b)| -> (f64, f64) { (a.into(), b.into()) });
        sum.note_zeros(
            (pairs.clone()).map(|(a, b)| (a == 0.0 || b == 0.0) && (a * b).is_sign_negative()),
        );
        for (nth, (a, b)) in pairs.enumerate() {
            sum.add_product(a, b);
            if nth % BLOCK == 0 {
                sum.carry();
            }
        }
        sum.carry();
        sum
    }

    /// A sum of nothing but negative zeros is one.
    fn note_zeros(&mut self, mut are_negative_zeros: impl ExactSizeIterator<Item = bool>) {
        if are_negative_zeros.len() > 0 {
            let are_all = are_negative_zeros.all(|it| it);
            self.0[if are_all { NEGATIVE_ZERO } else { OTHER }] = 1;
        }
    }

    fn note_special(&mut self, term: f64) {
        match term {
            f64::INFINITY => self.0[INFINITY] = 1,
            f64::NEG_INFINITY => self.0[NEG_INFINITY] = 1,
            _ if term.is_nan() => self.0[NAN] = 1,
            _ => {}
        }
    }

    #[inline(always)]
    fn add_product(&mut self, a: f64, b: f64) {
        if !(a.is_finite() && b.is_finite()) {
            return self.note_special(a * b);
        }
        let ((m, i), (n, j)) = (decode(a), decode(b));
        let is_negative = a.is_sign_negative() != b.is_sign_negative();
        self.add(u128::from(m) * u128::from(n), i + j, is_negative);
    }

    /// Adds a magnitude of at most 106 bits, whose lowest is the accumulator's bit `at`.
    #[inline(always)]
    fn add(&mut self, magnitude: u128, at: usize, is_negative: bool) {
        let (sign, shift) = (if is_negative { -1 } else { 1 }, at % LIMB);
        let limbs = &mut self.0[at / LIMB..][..5];
        limbs[0] += sign * i64::from((magnitude as u32) << shift);
        let rest = magnitude >> (LIMB - shift);
        for (nth, limb) in limbs[1..].iter_mut().enumerate() {
            *limb += sign * i64::from((rest >> (nth * LIMB)) as u32);
        }
    }

    /// Adds the finite values, and says whether there are others.
    fn add_binned<T: Copy + Into<f64>>(&mut self, values: &[T]) -> bool {
        let (mut bins, mut has_special) = (vec![[0_u64; 2]; BINS], false);
        let mut empty = |bin: usize, magnitude: u128| match bin & NOT_FINITE {
            NOT_FINITE => has_special = true,
            exponent => self.add(
                magnitude,
                POINT / 2 + exponent.saturating_sub(1),
                bin > NOT_FINITE,
            ),
        };
        // Values take turns in two halves of a bin, so that an addition need not wait for the last one's store.
        let mut add = |value: T, half: usize| {
            let bits = value.into().to_bits();
            let (bin, has_wrapped);
            bin = (bits >> 52) as usize;
            let sum = &mut bins[..BINS][bin][half];
            (*sum, has_wrapped) = sum.overflowing_add(bits ^ TO_SIGNIFICAND[bin]);
            if has_wrapped {
                empty(bin, 1 << 64);
            }
        };
        let (fours, rest) = values.as_chunks();
        for &[a, b, c, d] in fours {
            add(a, 0);
            add(b, 1);
            add(c, 0);
            add(d, 1);
        }
        rest.iter().for_each(|&value| add(value, 0));
        (bins.into_iter().enumerate().filter(|it| it.1 != [0; 2]))
            .for_each(|(bin, [a, b])| empty(bin, u128::from(a) + u128::from(b)));
        self.carry();
        has_special
    }

    /// Leaves the sign to the last limb.
    fn carry(&mut self) {
        for nth in 0..LIMBS - 1 {
            self.0[nth + 1] += self.0[nth] >> LIMB;
            self.0[nth] &= (1 << LIMB) - 1;
        }
    }

    /// The bits of the nearest number of IEEE 754's format of that width and precision, or of the even one of two.
    pub(crate) fn round(mut self, width: usize, precision: usize) -> u64 {
        let (fraction_bits, exponent_bits) = (precision - 1, width - precision);
        let infinity = ((1 << exponent_bits) - 1) << fraction_bits;
        let sign = 1 << (width - 1);
        match [NAN, INFINITY, NEG_INFINITY].map(|it| self.0[it] > 0) {
            [true, ..] | [_, true, true] => return infinity | 1 << (fraction_bits - 1),
            [_, true, _] => return infinity,
            [.., true] => return sign | infinity,
            _ => {}
        }
        self.carry();
        let is_negative = self.0[LIMBS - 1] < 0;
        if is_negative {
            self.0[..LIMBS].iter_mut().for_each(|limb| *limb = -*limb);
            self.carry();
        }
        let limbs = &self.0[..LIMBS];
        let Some(top) = limbs.iter().rposition(|&it| it != 0) else {
            let is_negative = self.0[NEGATIVE_ZERO] > 0 && self.0[OTHER] == 0;
            return if is_negative { sign } else { 0 };
        };
        let len = top * LIMB + limbs[top].ilog2() as usize + 1;
        let bit = |at: usize| (limbs[at / LIMB] >> (at % LIMB)) as u64 & 1;
        // The bit of the least subnormal, and the lowest that the result keeps.
        let least = POINT + 2 - (1 << (exponent_bits - 1)) - fraction_bits;
        let lowest = len.saturating_sub(precision).max(least);
        let kept = (lowest..len).rev().fold(0, |kept, at| kept << 1 | bit(at));
        let half = lowest - 1;
        let is_beyond_half = limbs[..half / LIMB].iter().any(|&it| it != 0)
            || limbs[half / LIMB] & ((1 << (half % LIMB)) - 1) != 0;
        let rounded = kept + (bit(half) & (kept | u64::from(is_beyond_half)));
        // The leading bit, and a carry out of the rounding, each add one to the exponent.
        let exponent = ((lowest - least) as u64).min(1 << exponent_bits);
        ((exponent << fraction_bits) + rounded).min(infinity) | if is_negative { sign } else { 0 }
    }
}
