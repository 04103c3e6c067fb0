//! A correctly rounded sum, beside a plain one.

use std::hint::black_box;

use mdmp::prelude::*;

use crate::harness::{Bench, Job, digest};

/// The terms are whole numbers, so that both sums have the same bits.
pub fn a_million_values(bench: &Bench) {
    let (comm, mut random) = (bench.comm, fastrand::Rng::with_seed(1));
    for (spread, range) in [
        ("one exponent", 1 << 29..1 << 30),
        ("both signs and 30 exponents", -1 << 30..1 << 30),
    ] {
        let is_spread = range.start < 0;
        let mut term =
            |_| f64::from(random.i32(range.clone()) >> (u32::from(is_spread) * random.u32(..30)));
        let values = Vec::from_iter((0..1_000_000).map(&mut term));
        let job = Job {
            title: format!("Sum of a million f64 a rank, of {spread}"),
            steps: 1,
            repeats: 101,
            seconds: 0.0,
            reset: &|sum: &mut f64| *sum = 0.0,
            answer: &|sum| digest(&[*sum]),
            variants: &[
                ("plain", &|sum| {
                    *sum = black_box(&values).iter().sum();
                    allreduce!(comm, sum, op = Sum);
                }),
                ("exact", &|sum| *sum = comm.exact_sum(black_box(&values))),
            ],
            partial: &[],
        };
        bench
            .compare(&mut 0.0, &job)
            .ratio("exact", "plain", Some(2.0));
    }
}
