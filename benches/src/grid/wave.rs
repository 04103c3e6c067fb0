//! How much of a wave solver's communication `Halo::overlap` hides.

use std::cell::RefCell;

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use super::halo::Block;
use super::{N, fill, halved};
use crate::apps::wave3d::stencil::sweep;
use crate::harness::{Bench, Job, Setting, digest};
use crate::link::print_shape;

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
    let world = bench.world();
    let block = RefCell::new(Block::new(&whole, divided));
    let polled = |[u, v]: &mut [Vec<f64>; 2]| {
        let layers = |range| {
            let mut cells = whole.owned();
            cells[divided] = range;
            cells
        };
        let (first, end) = (whole.owned()[divided].start, whole.owned()[divided].end);
        for _ in 0..STEPS {
            block.borrow_mut().exchange(world, u, |u, poll| {
                let [is, js, ks] = layers(first + 1..end - 1);
                for i in is {
                    sweep(&whole, u, v, [i..i + 1, js.clone(), ks.clone()]);
                    poll();
                }
            });
            sweep(&whole, u, v, layers(first..first + 1));
            sweep(&whole, u, v, layers(end - 1..end));
            std::mem::swap(u, v);
        }
    };
    let mut start = vec![0.0; whole.len()];
    fill(&whole, &mut start);
    let job = Job {
        title: format!("wave3d, {N}³ f64, divided along axis {divided}, a step"),
        steps: STEPS,
        repeats: 21,
        seconds: 10.0,
        reset: &|fields: &mut [Vec<f64>; 2]| {
            fields.iter_mut().for_each(|it| it.copy_from_slice(&start))
        },
        answer: &|[u, _]| digest(u),
        variants: &[
            ("blocking", &|it| blocking(&whole, &halo, it)),
            ("rsmpi, polled by hand", &polled),
            ("overlap", &overlapped),
        ],
        partial: &[("computation alone", &|it| blocking(&alone, &own_faces, it))],
    };
    let times = bench.compare(&mut [start.clone(), start.clone()], &job);
    let share =
        |[blocking, overlap, alone]: [f64; 3]| 100.0 * (blocking - overlap) / (blocking - alone);
    times.ratio("overlap", "rsmpi, polled by hand", None);
    let [_, by_hand, _] = times.paired(
        ["blocking", "rsmpi, polled by hand", "computation alone"],
        share,
    );
    times.verdict(
        &format!("communication hidden by hand = {by_hand:.0}%"),
        None,
    );
    let [low, hidden, high] = times.paired(["blocking", "overlap", "computation alone"], share);
    let figure = format!("communication hidden = {hidden:.0}% ({low:.0} to {high:.0})");
    times.verdict(&figure, Some(("at least 90%".to_owned(), hidden >= 90.0)));
}

pub fn hidden(bench: &Bench) {
    if bench.setting == Setting::Rate {
        return print_balanced_rate(bench.comm);
    }
    (0..2).for_each(|axis| measure(bench, axis));
}

fn print_balanced_rate(comm: &Comm) {
    let grid = Layout::builder(comm, [N; 3]).slabs(0).halo([1; 3]);
    let grid = grid.build().expect("a layout");
    let (u, mut v) = (vec![1.0; grid.len()], vec![1.0; grid.len()]);
    print_shape(
        comm,
        2 * 8 * N * N,
        1,
        &mut v,
        |_| (),
        |v| sweep(&grid, &u, v, grid.owned()),
    );
}
