//! Steps that build a plan and run it.

use fastrand::Rng;
use mdmp::Ghosts;
use mdmp::grid::{Halo, Layout, Method, Transpose};
use mdmp::prelude::*;

use super::{Sample, Step};

/// Runs a plan from `$source` into `$destination` whole or in halves, after an exchange of zeros
/// that this rank may abandon.
macro_rules! run_plan {
    ($step:expr, $plan:expr, $source:expr, $destination:expr) => {{
        let mut own = $step.own();
        let decoy = $plan.start(&vec![Default::default(); $source.len()] as &Vec<T>);
        let decoy = own.bool().then_some(decoy);
        if own.bool() {
            let pending = $plan.start(&$source);
            $step.meanwhile();
            pending.finish(&mut $destination);
        } else {
            exchange!($plan, &$source, &mut $destination);
            $step.meanwhile();
        }
        if let Some(decoy) = decoy {
            let mut zeros = vec![T::default(); $destination.len()];
            decoy.finish(&mut zeros);
            assert!(zeros.iter().all(|&it| it == T::default()));
        }
    }};
}

pub fn ghosts(step: &Step<'_>) {
    type T = u64;
    let (mut random, rank, size) = (step.shared(), step.comm.rank(), step.comm.size());
    let (each, most) = (random.usize(1..2000), step.len(&mut random, size));
    let needs = |rank| -> Vec<_> {
        let mut random = step.choices_of(rank);
        (0..random.usize(..=most))
            .map(|_| random.usize(..each * size))
            .collect()
    };
    let (owned, needed) = (rank * each..(rank + 1) * each, needs(rank));
    let plan = Ghosts::<T>::new(step.comm, owned.clone(), &needed).unwrap();
    let value = |index| step.value::<T>(0, index);
    let (part, mut copies): (Vec<_>, _) =
        (owned.clone().map(value).collect(), vec![0; needed.len()]);
    run_plan!(step, plan, part, copies);
    step.check(&copies, &needed.into_iter().map(value).collect::<Vec<_>>());

    let (mut totals, mut wanted) = (part.clone(), part);
    plan.reverse(&copies, &mut totals, Sum);
    for index in (0..size)
        .flat_map(needs)
        .filter(|index| owned.contains(index))
    {
        let total = &mut wanted[index - owned.start];
        *total = total.wrapping_add(value(index));
    }
    step.check(&totals, &wanted);
}

fn shape(random: &mut Rng) -> [usize; 3] {
    let longest = random.choice([4, 12, 50]).unwrap();
    [(); 3].map(|()| random.usize(1..longest))
}

fn layout(comm: &Comm, random: &mut Rng, shape: [usize; 3], halo: usize) -> Layout<3> {
    let mut order = [0, 1, 2];
    random.shuffle(&mut order);
    let builder = Layout::builder(comm, shape)
        .order(order)
        .periodic([true; 3])
        .halo([halo; 3]);
    let builder = match random.u8(..7) {
        0 | 1 => builder.slabs(random.usize(..3)),
        2 | 3 => builder.pencils(random.usize(..3)),
        4 => builder.on_rank(random.usize(..comm.size())),
        _ => builder,
    };
    builder.build().unwrap()
}

/// This rank's array, with the values of its cells and of those within `reach` of them.
fn field<T: Sample>(step: &Step<'_>, layout: &Layout<3>, reach: isize) -> Vec<T> {
    let (mut field, shape) = (vec![T::default(); layout.len()], layout.shape());
    let [is, js, ks] = layout
        .owned()
        .map(|range| range.start - reach..range.end + reach);
    for i in is.filter(|_| !layout.is_empty()) {
        for j in js.clone() {
            for k in ks.clone() {
                let axes = std::iter::zip([i, j, k], shape);
                let cell = axes.fold(0, |cell, (at, len)| {
                    cell * len + at.rem_euclid(len as isize) as usize
                });
                field[layout.offset([i, j, k])] = step.value(0, cell);
            }
        }
    }
    field
}

pub fn halo<T: Sample>(step: &Step<'_>) {
    let mut random = step.shared();
    let (shape, width) = (shape(&mut random), random.usize(1..3));
    let layout = layout(step.comm, &mut random, shape, width);
    let (plan, source) = (
        Halo::<T>::new(&layout).unwrap(),
        field::<T>(step, &layout, 0),
    );
    let (mut apart, mut joint) = (source.clone(), source.clone());
    run_plan!(step, plan, source, apart);
    exchange!(plan, &mut joint);
    let wanted = field(step, &layout, width as isize);
    step.check(&apart, &wanted);
    step.check(&joint, &wanted);
}

pub fn transpose<T: Sample>(step: &Step<'_>) {
    let mut random = step.shared();
    let shape = shape(&mut random);
    let [from, to] = [0, 1].map(|halo| layout(step.comm, &mut random, shape, halo));
    let method = random.choice([Method::Pipelined, Method::Pairs, Method::AllToAll]);
    let plan = Transpose::<T>::with_method(&from, &to, method.unwrap()).unwrap();
    let (source, mut destination) = (field::<T>(step, &from, 0), vec![T::default(); to.len()]);
    run_plan!(step, plan, source, destination);
    step.check(&destination, &field(step, &to, 0));
}
