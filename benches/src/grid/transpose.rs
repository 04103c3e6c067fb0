//! A transpose beside `memcpy` of the same bytes and `MPI_Alltoallw`.

use mdmp::grid::{Layout, Method, Transpose};
use mdmp::prelude::*;

use super::datatypes::{Subarray, alltoallw};
use super::{N, fill, halved};
use crate::harness::{Bench, Job, Setting, Variant, digest};

const ROW_MAJOR: [usize; 3] = [0, 1, 2];
const STEPS: usize = 2;

struct Fields {
    from: Vec<f64>,
    to: Vec<f64>,
}

/// The halves, along `cut`, of a row-major array that is itself half the cube along `divided`.
fn halves(divided: usize, cut: usize) -> [Subarray; 2] {
    let array = halved(divided).map(|parts| N / parts);
    let extents = std::array::from_fn(|axis| array[axis] / halved(cut)[axis]);
    [0, 1].map(|rank| {
        Subarray::new(
            array,
            halved(cut).map(|parts| (parts - 1) * rank * N / 2),
            extents,
        )
    })
}

fn measure(bench: &Bench, [from, to]: [usize; 2], order: [usize; 3]) {
    let (comm, world) = (bench.comm, bench.world());
    let slabs = |axis, order| {
        Layout::builder(comm, [N; 3])
            .slabs(axis)
            .order(order)
            .build()
            .expect("a layout")
    };
    let (x, y) = (slabs(from, ROW_MAJOR), slabs(to, order));
    let mut fields = Fields {
        from: vec![0.0; x.len()],
        to: vec![0.0; y.len()],
    };
    fill(&x, &mut fields.from);

    let plans = [
        Transpose::<f64>::new(&x, &y),
        Transpose::with_method(&x, &y, Method::Pairs),
        Transpose::with_method(&x, &y, Method::AllToAll),
    ];
    let plans = plans.map(|plan| plan.expect("a plan"));
    let [default, pairs, all] = plans.each_ref().map(|plan| {
        move |it: &mut Fields| {
            for _ in 0..STEPS {
                exchange!(plan, &it.from, &mut it.to);
            }
        }
    });
    let (sent, received) = (halves(from, to), halves(to, from));
    let by_types = |it: &mut Fields| {
        (0..STEPS).for_each(|_| alltoallw(world, &it.from, &sent, &mut it.to, &received))
    };
    let memcpy = |it: &mut Fields| {
        (0..STEPS).for_each(|_| std::hint::black_box(&mut it.to).copy_from_slice(&it.from))
    };
    let mut variants: Vec<Variant<'_, Fields>> = vec![
        ("mdmp", &default),
        ("mdmp, Pairs", &pairs),
        ("mdmp, AllToAll", &all),
    ];
    // A subarray cannot change the order of axes.
    let permutes = order != ROW_MAJOR;
    if !permutes {
        variants.push(("MPI_Alltoallw", &by_types));
    }
    let job = Job {
        title: format!(
            "Transpose of {N}³ f64, slabs along axis {from} to slabs along axis {to} in the order {order:?}"
        ),
        steps: STEPS,
        repeats: 7,
        seconds: 2.0,
        reset: &|it: &mut Fields| it.to.iter_mut().step_by(509).for_each(|cell| *cell = -1.0),
        answer: &|it| digest(&it.to),
        variants: &variants,
        partial: &[("memcpy", &memcpy)],
    };
    let times = bench.compare(&mut fields, &job);
    let target = if permutes { 2.0 } else { 1.5 };
    times.ratio(
        "mdmp",
        "memcpy",
        (bench.setting == Setting::Shared).then_some(target),
    );
    if !permutes {
        times.ratio("mdmp", "MPI_Alltoallw", None);
    }
    let share = 100.0 * plans[0].workspace() as f64 / size_of_val(&fields.from[..]) as f64;
    times.verdict(
        &format!("workspace = {share:.1}% of the array"),
        Some(("at most 10%".to_owned(), share <= 10.0)),
    );
}

pub fn all_orders(bench: &Bench) {
    measure(bench, [0, 1], ROW_MAJOR);
    measure(bench, [1, 2], ROW_MAJOR);
    measure(bench, [0, 2], [2, 0, 1]);
    measure(bench, [0, 2], [2, 1, 0]);
    measure(bench, [1, 2], [0, 2, 1]);
}
