//! What the attribute's polls add to tight loops, while a receive is in flight.

use std::hint::black_box;

use mdmp::prelude::*;

use crate::harness::{Bench, Job, digest};

/// Two vectors of this length stay in the second-level cache, so memory hides no overhead.
const LEN: usize = 1 << 15;
const STEPS: usize = 1000;

type Kernel = fn(&[f64], &mut [f64]);

/// Defines each loop twice, without polls and with them.
macro_rules! kernels {
    ($($title:literal: |$x:ident, $y:ident| { $($body:tt)* })*) => {
        const KERNELS: &[(&str, Kernel, Kernel)] = &[$({
            #[inline(never)]
            fn plain($x: &[f64], $y: &mut [f64]) { $($body)* }
            #[inline(never)]
            #[mdmp::distributed]
            fn polled($x: &[f64], $y: &mut [f64]) { $($body)* }
            ($title, plain, polled)
        }),*];
    };
}

kernels! {
    "a range": |x, y| {
        let x = &x[..y.len()];
        for i in 0..y.len() {
            y[i] += 0.5 * x[i];
        }
    }
    "an iterator": |x, y| {
        for (y, x) in y.iter_mut().zip(x) {
            *y += 0.5 * x;
        }
    }
    "a scalar loop over a slice": |x, y| {
        for &x in x {
            y[x.to_bits() as usize % 1024] += x;
        }
    }
    "rows": |x, y| {
        for (ys, xs) in y.chunks_mut(256).zip(x.chunks(256)) {
            for (y, x) in ys.iter_mut().zip(xs) {
                *y += 0.5 * x;
            }
        }
    }
    "a while loop": |x, y| {
        let (mut i, mut sum) = (0, 0.0);
        while i < x.len() && sum >= 0.0 {
            sum += x[i];
            i += 1;
        }
        y[0] += sum;
    }
}

/// Runs the kernel inside the window of a receive from this rank itself.
#[mdmp::distributed(hoist = false, poll = false)]
fn in_a_window(comm: &Comm, kernel: Kernel, x: &[f64], y: &mut [f64]) {
    let mut echo = 0.0;
    recv!(comm, &mut echo, from = comm.rank());
    for _ in 0..STEPS {
        kernel(black_box(x), y);
    }
    send!(comm, &x[0], to = comm.rank());
    y[0] += echo;
}

pub fn tight_loops(bench: &Bench) {
    let x: Vec<_> = (0..LEN).map(|i| (i as f64).sqrt()).collect();
    for &(title, plain, polled) in KERNELS {
        let job = Job {
            title: format!("Polls in {title}, {LEN} f64, a pass"),
            steps: STEPS,
            repeats: 41,
            seconds: 4.0,
            reset: &|y: &mut Vec<f64>| y.fill(0.0),
            answer: &|y| digest(y),
            variants: &[
                ("plain", &|y| in_a_window(bench.comm, plain, &x, y)),
                ("polled", &|y| in_a_window(bench.comm, polled, &x, y)),
            ],
            partial: &[],
        };
        let times = bench.compare(&mut vec![0.0; LEN], &job);
        times.ratio("polled", "plain", Some(1.01));
    }
}
