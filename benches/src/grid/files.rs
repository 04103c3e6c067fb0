//! A checkpoint, beside collective MPI-IO. The files lie in the current folder.

use std::fs;

use mdmp::grid::Layout;
use mdmp::prelude::*;

use super::datatypes::{Access, Subarray, access_file};
use crate::harness::{Bench, Job, Variant, digest};

const OURS: &str = "bench-field.npy";
const THEIRS: &std::ffi::CStr = c"bench-field.raw";

fn remove_files(comm: &Comm) {
    if comm.rank() == 0 {
        // One may not exist.
        let _ = [OURS, THEIRS.to_str().unwrap()].map(fs::remove_file);
    }
}

fn layout(comm: &Comm, shape: [usize; 3], axis: usize) -> Layout<3> {
    let parts = std::array::from_fn(|it| if it == axis { comm.size() } else { 1 });
    Layout::builder(comm, shape)
        .parts(parts)
        .halo([1; 3])
        .build()
        .unwrap()
}

pub fn checkpoint(bench: &Bench) {
    for axis in [0, 2] {
        let grid = layout(bench.comm, [256; 3], axis);
        let (start, extents) = (
            grid.owned().map(|it| it.start as usize),
            grid.owned().map(|it| it.len()),
        );
        let types = [
            Subarray::new(extents.map(|it| it + 2), [1; 3], extents),
            Subarray::new([256; 3], start, extents),
        ];
        let by_hand =
            |access, u: &mut Vec<f64>| access_file(bench.world(), THEIRS, access, u, &types);
        let mut u = Vec::from_iter((0..grid.len()).map(|it| it as f64));
        let mut compare =
            |verb: &str, reset: &dyn Fn(&mut Vec<f64>), variants: &[Variant<'_, Vec<f64>>]| {
                let title = format!("{verb} 256³ f64, divided along axis {axis}");
                let job = Job {
                    title,
                    steps: 1,
                    repeats: 9,
                    seconds: 0.0,
                    reset,
                    answer: &|u| digest(u),
                    variants,
                    partial: &[],
                };
                let times = bench.compare(&mut u, &job);
                for (baseline, _) in &variants[1..] {
                    times.ratio("mdmp", baseline, Some(1.2));
                }
            };
        let write = |u: &mut Vec<f64>| grid.write_npy(OURS, u).unwrap();
        compare(
            "Writing",
            &|_| remove_files(bench.comm),
            &[
                ("mdmp", &write),
                ("MPI-IO", &|u| by_hand(Access::WriteAndSync, u)),
                ("MPI-IO, left in the page cache", &|u| {
                    by_hand(Access::Write, u)
                }),
            ],
        );
        let mut numbered = Vec::from_iter((0..grid.len()).map(|it| it as f64));
        write(&mut numbered);
        by_hand(Access::WriteAndSync, &mut numbered);
        compare(
            "Reading",
            &|u| u.fill(0.0),
            &[
                ("mdmp", &|u| grid.read_npy(OURS, u).unwrap()),
                ("MPI-IO", &|u| by_hand(Access::Read, u)),
            ],
        );
        remove_files(bench.comm);
    }
}

/// The most memory that this process has held, in KiB.
fn peak() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mut words = status.split_whitespace().skip_while(|it| *it != "VmHWM:");
    words.nth(1).unwrap().parse().unwrap()
}

pub fn ten_times_as_large(bench: &Bench) {
    let grid = layout(bench.comm, [640, 512, 512], 2);
    let mut u = vec![1.0; grid.len()];
    let before = peak();
    grid.write_npy(OURS, &u).unwrap();
    grid.read_npy(OURS, &mut u).unwrap();
    let mut extra = (peak() - before) >> 10;
    allreduce!(bench.comm, &mut extra, op = Max);
    remove_files(bench.comm);
    let case = "Writing and reading 640 × 512 × 512 f64";
    bench.say(format_args!("\n{case}"));
    bench.verdict(
        case,
        &format!("{extra} MiB of extra memory a rank"),
        Some(("64 MiB".to_owned(), extra <= 64)),
    );
}
