//! The same calls from C, from Fortran and from Rust. `scripts/bench` builds the first two into the library that
//! `BENCH_KERNELS` names, over the installed shared libraries.

use std::ffi::c_int;

use libloading::Library;
use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::prelude::*;

use crate::harness::{Bench, Job, digest};

/// Runs a case some times, on two arrays of a length.
type Kernel = unsafe extern "C" fn(c_int, c_int, *mut f64, *mut f64, c_int);

const SIDE: usize = 256;

pub fn beside_rust(bench: &Bench) {
    let Some(path) = std::env::var_os("BENCH_KERNELS") else {
        return bench.skip("Calls from C and Fortran", "the bindings were not built");
    };
    // SAFETY: it is the library of the two files beside this one, and is never unloaded.
    let [c, fortran]: [Kernel; 2] = unsafe {
        let library = Box::leak(Box::new(Library::new(path).unwrap()));
        [&b"from_c"[..], b"from_fortran"].map(|name| *library.get(name).unwrap())
    };
    let (comm, other) = (bench.comm, 1 - bench.comm.rank());
    let grid = |axis| Layout::builder(comm, [SIDE; 3]).slabs(axis);
    let (from, to) = (grid(0).build().unwrap(), grid(1).build().unwrap());
    let padded = grid(0).halo([1; 3]).periodic([true; 3]).build().unwrap();
    let (halo, transpose) = (
        Halo::<f64>::new(&padded).unwrap(),
        Transpose::<f64>::new(&from, &to).unwrap(),
    );

    // With the number that the kernels know each by, its length and its steps.
    for (title, case, len, steps) in [
        ("Exchange of 8 B", 0, 1, 20_000),
        ("Exchange of 1 MiB", 0, 1 << 17, 50),
        ("Allreduce of 8 B", 1, 1, 20_000),
        ("Allreduce of 1 MiB", 1, 1 << 17, 50),
        ("Halo of 256³ f64", 2, padded.len(), 5),
        ("Transpose of 256³ f64", 3, from.len(), 1),
    ] {
        let foreign = |kernel: Kernel, [u, v]: &mut [Vec<f64>; 2]| {
            // SAFETY: both arrays have that length.
            unsafe { kernel(case, steps, u.as_mut_ptr(), v.as_mut_ptr(), len as c_int) }
        };
        let rust = |[u, v]: &mut [Vec<f64>; 2]| {
            for _ in 0..steps {
                match case {
                    0 => {
                        send!(comm, u, to = other);
                        recv!(comm, v, from = other);
                    }
                    1 => allreduce!(comm, v, op = Max),
                    2 => exchange!(halo, v),
                    _ => exchange!(transpose, u, v),
                }
            }
        };
        let job = Job {
            title: format!("{title}, from each language"),
            steps: steps as usize,
            repeats: 31,
            seconds: 0.0,
            reset: &|[_, v]: &mut [Vec<f64>; 2]| {
                (0..)
                    .zip(v)
                    .for_each(|(nth, it)| *it = f64::from(nth % 7) * other as f64)
            },
            answer: &|[_, v]| digest(v),
            variants: &[
                ("Rust", &rust),
                ("C", &|it| foreign(c, it)),
                ("Fortran", &|it| foreign(fortran, it)),
            ],
            partial: &[],
        };
        let times = bench.compare(
            &mut [Vec::from_iter((0..len).map(|it| it as f64)), vec![0.0; len]],
            &job,
        );
        for language in ["C", "Fortran"] {
            if len > 1 {
                times.ratio(language, "Rust", Some(1.03));
            } else {
                let [_, extra, _] =
                    times.paired([language, "Rust"], |[theirs, ours]| 1e9 * (theirs - ours));
                let figure = format!("{language} takes {extra:.0} ns more than Rust");
                bench.verdict(
                    &job.title,
                    &figure,
                    Some(("at most 30 ns".to_owned(), extra <= 30.0)),
                );
            }
        }
    }
}
