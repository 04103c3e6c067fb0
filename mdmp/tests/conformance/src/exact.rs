//! `exact_sum` and `exact_dot`. The oracles are integers, and the processor's own operations, which round once.

use fastrand::Rng;
use mdmp::prelude::*;

use crate::harness::{Case, case};

const HERE: &str = "at mdmp/tests/conformance/src/exact.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(sums_are_those_of_integers).on(1..=4),
        case!(any_bits_round_as_the_processor_does),
        case!(special_values_follow_ieee),
        case!(the_lists_differ)
            .on(2..=2)
            .fails_with(&[HERE, "lists of 1 and 2 values"]),
        case!(the_types_differ)
            .on(2..=2)
            .fails_with(&[HERE, "f32 on some ranks"]),
    ]
}

/// This rank's share of a list.
fn share<T: Copy>(comm: &Comm, all: &[T]) -> Vec<T> {
    all.iter()
        .copied()
        .skip(comm.rank())
        .step_by(comm.size())
        .collect()
}

fn sums_are_those_of_integers(comm: &Comm) {
    let mut rng = Rng::with_seed(1);
    // The longest has terms of one exponent, which overflow their bin.
    for (len, widths, low) in [(5, 25, -1), (900, 25, -1), (6000, 25, -1), (40_000, 1, 0)] {
        let mut term = |_| i128::from(rng.i32(low << 24..1 << 24)) << rng.u32(..widths);
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..len).map(&mut term)));
        let (sum, dot) = (
            a.iter().sum::<i128>(),
            std::iter::zip(&a, &b).map(|(a, b)| a * b).sum::<i128>(),
        );
        let [a, b] = [a, b].map(|it| share(comm, &it));
        let wide = |list: &[i128]| Vec::from_iter(list.iter().map(|&it| it as f64));
        let narrow = |list: &[i128]| Vec::from_iter(list.iter().map(|&it| it as f32));
        assert_eq!(comm.exact_sum(&wide(&a)), sum as f64);
        assert_eq!(comm.exact_sum(&narrow(&a)), sum as f32);
        assert_eq!(comm.exact_dot(&wide(&a), &wide(&b)), dot as f64);
        assert_eq!(comm.exact_dot(&narrow(&a), &narrow(&b)), dot as f32);
    }
}

fn any_bits_round_as_the_processor_does(comm: &Comm) {
    macro_rules! check {
        ($float:ident, $bits:ident) => {{
            let mut rng = Rng::with_seed(2);
            let same = |got: $float, expected: $float| got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan();
            for round in 0..300 {
                // Some are subnormal, and the second is near the first, so that they tie and cancel.
                let a = rng.$bits(..) >> [0, 0, 9][round % 3];
                let near = a ^ rng.$bits(..) >> rng.u32(6..$bits::BITS) ^ $bits::from(rng.bool()).rotate_right(1);
                let [a, b, c] = [a, near, rng.$bits(..)].map($float::from_bits);
                let mut terms = vec![a, b];
                if round % 10 == 0 && c.is_finite() {
                    terms.extend([c, -c].repeat(3000));
                }
                assert!(same(comm.exact_sum(&share(comm, &terms)), a + b), "{a:e} + {b:e}");
                let dot = comm.exact_dot(&share(comm, &[a, b]), &share(comm, &[c, 1.0]));
                assert!(same(dot, a.mul_add(c, b)), "{a:e} * {c:e} + {b:e}");
            }
        }};
    }
    check!(f64, u64);
    check!(f32, u32);
}

fn special_values_follow_ieee(comm: &Comm) {
    let (infinity, most, half) = (f64::INFINITY, f64::MAX, f64::EPSILON / 2.0);
    for (terms, expected) in [
        (&[][..], 0.0),
        (&[-0.0, -0.0], -0.0),
        (&[-0.0, 0.0], 0.0),
        (&[-1.0, 1.0], 0.0),
        (&[1.0, half], 1.0),
        (&[1.0, half, 5e-324], 1.0 + f64::EPSILON),
        (&[most, most, -most], most),
        (&[-most, -most], -infinity),
        (&[infinity, -most, -most], infinity),
        (&[infinity, -infinity], f64::NAN),
        (&[1.0, f64::NAN], f64::NAN),
    ] {
        for padding in [0, if terms.is_empty() { 0 } else { 5000 }] {
            let sum = comm.exact_sum(&[share(comm, terms), vec![-0.0; padding]].concat());
            assert_eq!(format!("{sum:?}"), format!("{expected:?}"), "{terms:?}");
        }
    }
    assert!(comm.exact_dot(&[infinity], &[0.0]).is_nan());
    assert_eq!(comm.exact_dot(&[most, most], &[most, -most]), 0.0);
    assert_eq!(comm.exact_dot(&[most], &[most]), infinity);
    assert!(comm.exact_dot(&[5e-324], &[-5e-324_f64]).is_sign_negative());
}

fn the_lists_differ(comm: &Comm) {
    _ = comm.exact_dot(&[1.0], &[1.0, 2.0]);
}

fn the_types_differ(comm: &Comm) {
    if comm.rank() == 0 {
        _ = comm.exact_sum(&[1_f32]);
    } else {
        _ = comm.exact_sum(&[1_f64]);
    }
}
