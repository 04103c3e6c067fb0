//! The kernel alone, on one rank. These few are also what Oclgrind and compute-sanitizer watch.

use std::fmt::Debug;

use mdmp::device::Device;
use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::prelude::*;
use mdmp::{Element, Ghosts};

use crate::driver::gpu;
use crate::harness::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(each_word_turns_through_tiles).on(1..=1),
        case!(rows_lists_and_many_fields).on(1..=1),
    ]
}

fn turn<T: Element + PartialEq + Debug>(comm: &Comm, gpu: &Device, value: impl Fn(usize) -> T) {
    let layout = |order, halo| {
        Layout::builder(comm, [3, 35, 70])
            .order(order)
            .halo([0, 0, halo])
            .build()
            .unwrap()
    };
    let (from, to) = (layout([0, 1, 2], 1), layout([0, 2, 1], 0));
    let (source, mut expected) = (
        Vec::from_iter((0..from.len()).map(&value)),
        vec![value(0); to.len()],
    );
    for cell in from.indices() {
        expected[to.offset(cell)] = source[from.offset(cell)];
    }
    let plan = Transpose::<T>::new(&from, &to).unwrap().on(gpu).unwrap();
    let (source, mut destination) = (
        gpu.upload(&source).unwrap(),
        gpu.zeros::<T>(to.len()).unwrap(),
    );
    exchange!(plan, &source, &mut destination);
    assert!(
        destination.to_vec() == expected,
        "{}",
        std::any::type_name::<T>()
    );
}

fn each_word_turns_through_tiles(comm: &Comm) {
    let gpu = gpu(comm);
    turn(comm, &gpu, |nth| (nth % 251) as u8);
    turn(comm, &gpu, |nth| nth as u16);
    turn(comm, &gpu, |nth| nth as f32);
    turn(comm, &gpu, |nth| nth as f64);
    turn(comm, &gpu, |nth| [nth, !nth]);
    turn(comm, &gpu, |nth| [nth as u32, 1, !nth as u32]);
}

fn rows_lists_and_many_fields(comm: &Comm) {
    let gpu = gpu(comm);
    let grid = Layout::builder(comm, [3, 300])
        .halo([1, 2])
        .periodic([true; 2])
        .build()
        .unwrap();
    let host = Halo::<usize>::new(&grid).unwrap();
    // More than one launch takes.
    let mut fields =
        Vec::from_iter((0..9).map(|nth| Vec::from_iter((0..grid.len()).map(|at| at * 10 + nth))));
    let mut theirs = Vec::from_iter(fields.iter().map(|it| gpu.upload(it).unwrap()));
    host.on(&gpu).unwrap().exchange_all(&mut theirs);
    host.exchange_all(&mut fields);
    assert!(theirs.iter().map(|it| it.to_vec()).eq(fields));

    let needed = Vec::from_iter((0..3000).map(|nth| nth * 7 % 500));
    let ghosts = Ghosts::<[u32; 4]>::new(comm, 0..500, &needed)
        .unwrap()
        .on(&gpu)
        .unwrap();
    let owned = Vec::from_iter((0..500).map(|nth| [nth, 1, 2, !nth]));
    let mut copies = gpu.zeros::<[u32; 4]>(needed.len()).unwrap();
    exchange!(ghosts, &gpu.upload(&owned).unwrap(), &mut copies);
    assert!(
        copies
            .to_vec()
            .into_iter()
            .eq(needed.iter().map(|&it| owned[it]))
    );
}
