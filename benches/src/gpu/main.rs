//! mdmp's kernel and staging, as shares of the driver's own copies of the same bytes. Ranks are threads.
//!
//! `bench-gpu cuda|hip|opencl [SIDE]` times cubes of that side, by default 384.

mod pinned;

use std::time::Instant;

use mdmp::device::{Api, Device, Transport};
use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::prelude::*;
use mdmp::{Element, Pattern};

const SAMPLES: usize = 7;
const CALLS: usize = 5;

/// The median seconds of a call of each, with their samples taken in turn.
fn race<const N: usize>(
    gpu: &Device,
    line_up: impl Fn(),
    mut rivals: [&mut dyn FnMut(); N],
) -> [f64; N] {
    let mut sample = |nth: usize| {
        line_up();
        let began = Instant::now();
        (0..CALLS).for_each(|_| rivals[nth]());
        gpu.synchronize().unwrap();
        began.elapsed().as_secs_f64() / CALLS as f64
    };
    // The first warms up.
    let samples: Vec<[f64; N]> = (0..=SAMPLES)
        .map(|_| std::array::from_fn(&mut sample))
        .collect();
    std::array::from_fn(|nth| {
        let mut times = Vec::from_iter(samples[1..].iter().map(|it| it[nth]));
        times.sort_by(f64::total_cmp);
        times[SAMPLES / 2]
    })
}

fn report(case: &str, bytes: usize, [copy, ours]: [f64; 2]) {
    let rate = |seconds: f64| bytes as f64 / seconds / 1e9;
    println!(
        "{case:<40} {:>9.1} {:>9.1} {:>6.0}%",
        rate(copy),
        rate(ours),
        100.0 * copy / ours
    );
}

fn beside_a_copy<T: Element>(gpu: &Device, case: &str, cells: usize, ours: &mut dyn FnMut()) {
    let (from, mut to) = (
        gpu.zeros::<T>(cells).unwrap(),
        gpu.zeros::<T>(cells).unwrap(),
    );
    report(
        case,
        cells * size_of::<T>(),
        race(gpu, || (), [&mut || to.copy_from(&from), ours]),
    );
}

fn kernels<T: Element>(comm: &Comm, gpu: &Device, name: &str, side: usize) {
    let cube = || Layout::builder(comm, [side; 3]);
    // Two faces that are each a quarter of the cube, in rows between the halos of the other axes.
    let padded = cube()
        .halo([side / 4, 1, 1])
        .periodic([true, false, false])
        .build()
        .unwrap();
    let (halo, u) = (
        Halo::<T>::new(&padded).unwrap().on(gpu).unwrap(),
        gpu.zeros::<T>(padded.len()).unwrap(),
    );
    beside_a_copy::<T>(
        gpu,
        &format!("packing rows, {name}"),
        side / 4 * 2 * side * side,
        &mut || drop(halo.start(&u)),
    );
    drop((halo, u));

    let from = cube().build().unwrap();
    let (u, mut w) = (
        gpu.zeros::<T>(from.len()).unwrap(),
        gpu.zeros::<T>(from.len()).unwrap(),
    );
    for order in [[0, 2, 1], [1, 2, 0], [2, 1, 0]] {
        let plan = Transpose::<T>::new(&from, &cube().order(order).build().unwrap())
            .unwrap()
            .on(gpu)
            .unwrap();
        beside_a_copy::<T>(
            gpu,
            &format!("axis order {order:?}, {name}"),
            from.len(),
            &mut || exchange!(plan, &u, &mut w),
        );
    }
}

/// Rank 0 sends to rank 1.
fn transports(comm: &Comm, api: Api, cells: usize) {
    let (gpu, is_sender) = (Device::for_rank(comm, api).unwrap(), comm.rank() == 0);
    let (leg, none) = ([(1 - comm.rank(), 0, 0..cells)], []);
    let [sends, receives]: [&[_]; 2] = if is_sender {
        [&leg, &none]
    } else {
        [&none, &leg]
    };
    let (pattern, mut u) = (
        Pattern::<f64>::new(comm, sends, receives).unwrap(),
        gpu.zeros::<f64>(cells).unwrap(),
    );
    let source = gpu.zeros::<f64>(cells).unwrap();
    let download = pinned::download(&gpu, &source);
    for transport in [Transport::Staged, Transport::Peer] {
        let plan = pattern.on(&gpu.via(transport)).unwrap();
        let copy = &mut || {
            if is_sender {
                download()
            }
        };
        let mut times = race(
            &gpu,
            || barrier!(comm),
            [copy, &mut || exchange!(plan, &mut u)],
        );
        allreduce!(comm, &mut times, op = Max);
        if is_sender {
            report(
                &format!("{transport:?} exchange, to a pinned copy"),
                8 * cells,
                times,
            );
        }
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let api = arguments.next().and_then(|it| it.parse().ok());
    let side = arguments.next().map_or(Some(384), |it| {
        it.parse().ok().filter(|it| (4..=2048).contains(it))
    });
    let (Some(api), Some(side)) = (api, side) else {
        eprintln!("usage: bench-gpu cuda|hip|opencl [SIDE, from 4 to 2048]");
        std::process::exit(2);
    };
    mdmp::run_threads(1, |comm| {
        let gpu = Device::for_rank(comm, api).unwrap();
        println!(
            "{} through {api}, {side}³ cells. Rates are GB/s of the bytes moved, counted once.",
            gpu.name()
        );
        println!("{:<40} {:>9} {:>9} {:>7}", "", "copy", "mdmp", "share");
        kernels::<f32>(comm, &gpu, "f32", side);
        kernels::<f64>(comm, &gpu, "f64", side);
        kernels::<[f64; 2]>(comm, &gpu, "complex f64", side);
    });
    mdmp::run_threads(2, |comm| transports(comm, api, side.pow(3) / 2));
}
