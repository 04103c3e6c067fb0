//! What it costs a stencil to index a `Managed` in place of a slice.

use std::hint::black_box;

use mdmp::Managed;
use mdmp::prelude::*;

use crate::application::ON_SHARED_MEMORY;
use crate::harness::{Bench, Job, digest};

/// The fields fit in the cache, so that memory hides no cost.
const SIDE: usize = 256;
const STEPS: usize = 100;

type Field = Managed<Vec<f64>>;

macro_rules! stencil {
    ($(#[$attribute:meta])* $name:ident, $field:ty) => {
        #[inline(never)]
        $(#[$attribute])*
        fn $name(u: &$field, v: &mut $field, n: usize) {
            for i in any_order(1..n - 1) {
                for j in 1..n - 1 {
                    let k = i * n + j;
                    v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
                }
            }
        }
    };
}
stencil!(on_slices, [f64]);
stencil!(plain, Field);
stencil!(
    #[mdmp::distributed]
    annotated,
    Field
);

pub fn measure(bench: &Bench) {
    let n = black_box(SIDE);
    let start: Vec<f64> = (0..n * n).map(|k| (k as f64).sin()).collect();
    let relax = |kernel: fn(&Field, &mut Field, usize)| {
        move |[u, v]: &mut [Field; 2]| {
            for _ in 0..STEPS {
                kernel(u, v, n);
                std::mem::swap(u, v);
            }
        }
    };
    let job = Job {
        title: format!("A stencil on {SIDE}² f64"),
        steps: STEPS,
        repeats: 41,
        seconds: 2.0,
        reset: &|fields: &mut [Field; 2]| {
            fields.iter_mut().for_each(|it| it.copy_from_slice(&start))
        },
        answer: &|[u, _]| digest(u.iter()),
        variants: &[
            ("slices", &relax(|u, v, n| on_slices(u, v, n))),
            ("Managed", &relax(plain)),
            ("Managed, annotated", &relax(annotated)),
        ],
        partial: &[],
    };
    let times = bench.compare(&mut [start.clone().into(), start.clone().into()], &job);
    for name in ["Managed", "Managed, annotated"] {
        times.ratio(name, "slices", Some(ON_SHARED_MEMORY));
    }
}
