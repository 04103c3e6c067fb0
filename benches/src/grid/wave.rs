//! How much of a wave solver's communication `Halo::overlap` hides.

#[path = "../../../examples/wave3d/stencil.rs"]
mod stencil;

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use super::{N, fill, halved};
use crate::harness::{Bench, Job, digest};
use stencil::sweep;

const STEPS: usize = 4;

fn measure(bench: &Bench, divided: usize) {
    let grid = |comm, shape, parts, periodic| {
        let grid = Layout::builder(comm, shape)
            .parts(parts)
            .halo([1; 3])
            .periodic(periodic);
        grid.build().expect("a layout")
    };
    let plan = |grid: &Layout<3>| {
        Halo::<f64>::builder(grid)
            .faces_only()
            .build()
            .expect("a plan")
    };
    let whole = grid(bench.comm, [N; 3], halved(divided), [true; 3]);
    // One rank's block with no neighbour: the same sweep and the same copies around periodic axes.
    let rank_alone = bench.comm.split(bench.comm.rank(), 0);
    let alone = grid(
        &rank_alone,
        halved(divided).map(|parts| N / parts),
        [1; 3],
        halved(divided).map(|parts| parts == 1),
    );
    let (halo, own_faces) = (plan(&whole), plan(&alone));

    let blocking = |grid: &Layout<3>, halo: &Halo<f64>, [u, v]: &mut [Vec<f64>; 2]| {
        for _ in 0..STEPS {
            exchange!(halo, &mut *u);
            sweep(grid, u, v, grid.owned());
            std::mem::swap(u, v);
        }
    };
    let overlapped = |[u, v]: &mut [Vec<f64>; 2]| {
        for _ in 0..STEPS {
            halo.overlap(u, |u, block| sweep(&whole, u, v, block));
            std::mem::swap(u, v);
        }
    };
    let mut start = vec![0.0; whole.len()];
    fill(&whole, &mut start);
    let job = Job {
        title: format!("wave3d, {N}³ f64, divided along axis {divided}, a step"),
        steps: STEPS,
        repeats: 15,
        reset: &|fields: &mut [Vec<f64>; 2]| {
            fields.iter_mut().for_each(|it| it.copy_from_slice(&start))
        },
        answer: &|[u, _]| digest(u),
        variants: &[
            ("blocking", &|it| blocking(&whole, &halo, it)),
            ("overlap", &overlapped),
        ],
        partial: &[("computation alone", &|it| blocking(&alone, &own_faces, it))],
    };
    let times = bench.compare(&mut [start.clone(), start.clone()], &job);
    let share =
        |[blocking, overlap, alone]: [f64; 3]| 100.0 * (blocking - overlap) / (blocking - alone);
    let [low, hidden, high] = times.paired(["blocking", "overlap", "computation alone"], share);
    let figure = format!("communication hidden = {hidden:.0}% ({low:.0} to {high:.0})");
    times.verdict(&figure, Some(("at least 90%".to_owned(), hidden >= 90.0)));
}

pub fn hidden(bench: &Bench) {
    (0..2).for_each(|axis| measure(bench, axis));
}
