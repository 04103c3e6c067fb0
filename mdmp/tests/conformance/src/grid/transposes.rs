//! Every cell of a transpose, by every method and in every form.

use std::fmt::Debug;

use fastrand::Rng;
use mdmp::Element;
use mdmp::grid::{Layout, Method, Transpose};
use mdmp::prelude::*;

use super::ORDERS;
use super::model::{Model, in_each_dimension, name, random_shape};
use crate::allocations::assert_settles;
use crate::harness::{Case, case, ring};

pub fn cases() -> Vec<Case> {
    vec![
        case!(random_pairs_of_layouts).on(1..=12),
        case!(random_pairs_of_many_tiles).on(1..=5),
        case!(under_other_settings)
            .on(3..=3)
            .with(&[("MDMP_COLLECTIVES", "native"), ("MDMP_PROGRESS", "thread")]),
        case!(under_other_settings).on(2..=2).with(APART),
        case!(all_orders_on_both_sides).on(2..=3),
        case!(any_element),
        case!(overlap_shows_each_line_once).on(2..=2),
        case!(overlap_shows_each_line_once).on(1..=4).with(APART),
        case!(overlap_sends_a_slice_before_the_next_is_ready)
            .on(2..=2)
            .with(APART),
        case!(two_by_three_to_six_by_one).on(6..=6),
        case!(a_gather_and_a_scatter),
        case!(a_large_field_needs_little_workspace).on(2..=2),
        case!(autotune_chooses_alike_and_transposes),
        case!(a_rank_that_waits_elsewhere_still_serves_the_transpose).on(2..=3),
        case!(tokens_may_be_dropped_or_outlive_their_plan),
        case!(strided_views_are_buffers).on(2..=2),
        case!(a_warm_transpose_stops_allocating).on(2..=2).alone(),
        case!(a_warm_transpose_stops_allocating)
            .on(2..=2)
            .with(APART)
            .alone(),
    ]
}

const APART: &[(&str, &str)] = &[("MDMP_SHARED_MEMORY", "0")];
const METHODS: [Method; 3] = [Method::Pipelined, Method::Pairs, Method::AllToAll];

#[mdmp::distributed]
fn annotated<T: Element>(plan: &Transpose<T>, from: &[T], to: &mut [T]) {
    exchange!(plan, from, &mut *to);
}

/// There and back by each method, with ranks using different forms. `spare` is what halos and
/// padding hold in the source and in the destination.
fn check<T, const D: usize>(
    comm: &Comm,
    [x, y]: [&Model<D>; 2],
    value: impl Fn(i64) -> T,
    spare: [T; 2],
) where
    T: Element + PartialEq + Debug,
{
    let field = |model: &Model<D>, spare| model.field(|index| value(name(0, index)), spare);
    let (source, expected) = (field(x, spare[0]), field(y, spare[1]));
    for (nth, method) in METHODS.into_iter().enumerate() {
        let plan = Transpose::<T>::with_method(&x.layout, &y.layout, method).unwrap();
        let run = |plan: &Transpose<T>, form: usize, from: &[T], len, spare| {
            let mut to = vec![spare; len];
            match (form + nth + comm.rank()) % 3 {
                0 => exchange!(plan, from, &mut to),
                1 => annotated(plan, from, &mut to),
                _ => plan.start(from).finish(&mut to),
            }
            to
        };
        for form in 0..2 {
            let there = run(&plan, form, &source, expected.len(), spare[1]);
            assert!(there == expected, "{method:?} from {x:?} to {y:?}");
        }
        let back = run(&plan.inverse(), 2, &expected, source.len(), spare[0]);
        assert!(back == source, "{method:?} back to {x:?} from {y:?}");
    }
}

fn random_pair<const D: usize>(comm: &Comm, rng: &mut Rng, shape: [usize; D]) -> [Model<D>; 2] {
    [(); 2].map(|()| Model::random(comm, rng, shape))
}

fn random_pairs_of_layouts(comm: &Comm) {
    fn pair<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let shape = random_shape::<D>(rng);
        check(
            comm,
            random_pair(comm, rng, shape).each_ref(),
            |name| name,
            [-1, -2],
        );
    }
    in_each_dimension!(comm, 3, pair);
}

fn random_pairs_of_many_tiles(comm: &Comm) {
    let mut rng = Rng::with_seed(comm.size() as u64);
    check(
        comm,
        random_pair(comm, &mut rng, [45, 31, 38]).each_ref(),
        |name| name,
        [-1, -2],
    );
    check(
        comm,
        random_pair(comm, &mut rng, [190, 171]).each_ref(),
        |name| [name; 2],
        [[-1; 2], [-2; 2]],
    );
    // An element that is larger than a tile.
    check(
        comm,
        random_pair(comm, &mut rng, [13]).each_ref(),
        |name| [name; 2500],
        [[-1; 2500], [-2; 2500]],
    );
}

fn overlap_shows_each_line_once(comm: &Comm) {
    /// So large that a few cells make a slice.
    type Cell = [i64; 2048];
    fn pair<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let shape = random_shape::<D>(rng);
        let [x, y] = random_pair(comm, rng, shape);
        let field = |model: &Model<D>, added, spare| -> Vec<Cell> {
            model.field(|index| [name(0, index) + added; 2048], [spare; 2048])
        };
        // Checks that a line is whole and has been added to so far, and adds 1.
        let visit = |model: &Model<D>, added, line: &mut [Cell], first: &[isize]| {
            let along = model.order[D - 1];
            let (mut index, cells): ([_; D], _) = (
                first.try_into().unwrap(),
                model.layout.owned()[along].clone(),
            );
            assert_eq!((first[along], line.len()), (cells.start, cells.len()));
            for cell in line {
                assert_eq!(cell[0], name(0, index) + added, "{x:?} to {y:?}");
                *cell = [cell[2047] + 1; 2048];
                index[along] += 1;
            }
        };
        let (mut from, mut to) = (field(&x, 0, -1), vec![[-2; 2048]; y.layout.len()]);
        let plan = Transpose::<Cell>::new(&x.layout, &y.layout).unwrap();
        let before = |line: &mut _, first: &_| visit(&x, 0, line, first);
        plan.overlap(&mut from, &mut to, before, |line, first| {
            visit(&y, 1, line, first)
        });
        assert!(
            from == field(&x, 1, -1) && to == field(&y, 2, -2),
            "{x:?} to {y:?}"
        );
    }
    in_each_dimension!(comm, 3, pair);
}

/// Rank 0 holds its last line back until rank 1 has been shown one that arrived.
fn overlap_sends_a_slice_before_the_next_is_ready(comm: &Comm) {
    let slabs = |axis, order| {
        Layout::builder(comm, [32; 3])
            .slabs(axis)
            .order(order)
            .build()
            .unwrap()
    };
    let (x, z) = (slabs(0, [0, 1, 2]), slabs(2, [2, 1, 0]));
    let field = |layout| Vec::from_iter(named(layout, 0).into_iter().map(|name| [name; 4]));
    let (mut from, mut to, mut token) = (field(&x), vec![[0; 4]; z.len()], 0_u8);
    let before = |_: &mut _, first: &[isize]| {
        recv!(comm, &mut token, from = (first == [15, 31, 0]).then_some(1));
    };
    let after = |_: &mut _, first: &[isize]| {
        send!(comm, &7_u8, to = (first == [0, 0, 16]).then_some(0));
    };
    let plan = Transpose::<[i64; 4]>::new(&x, &z).unwrap();
    plan.overlap(&mut from, &mut to, before, after);
    assert!(to == field(&z) && token == [7, 0][comm.rank()]);
}

fn under_other_settings(comm: &Comm) {
    random_pairs_of_many_tiles(comm);
    tokens_may_be_dropped_or_outlive_their_plan(comm);
}

/// A field with no halo, whose cells hold their names.
fn named(layout: &Layout<3>, round: usize) -> Vec<i64> {
    layout.indices().map(|index| name(round, index)).collect()
}

fn pencils(comm: &Comm, shape: [usize; 3]) -> [Layout<3>; 2] {
    [(0, [2, 1, 0]), (2, [0, 1, 2])].map(|(axis, order)| {
        Layout::builder(comm, shape)
            .pencils(axis)
            .order(order)
            .build()
            .unwrap()
    })
}

fn all_orders_on_both_sides(comm: &Comm) {
    let layouts = |axis| {
        ORDERS.map(|order| {
            Layout::builder(comm, [19, 10, 17])
                .slabs(axis)
                .order(order)
                .build()
                .unwrap()
        })
    };
    let destinations = layouts(2);
    for x in &layouts(0) {
        for y in &destinations {
            for method in METHODS {
                let mut to = vec![0; y.len()];
                exchange!(
                    Transpose::<i64>::with_method(x, y, method).unwrap(),
                    &named(x, 0),
                    &mut to
                );
                assert!(to == named(y, 0), "{method:?} from {x:?} to {y:?}");
            }
        }
    }
}

fn any_element(comm: &Comm) {
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    struct Padded(u8, i64);
    let pair = random_pair(comm, &mut Rng::with_seed(5), [70, 37]);
    let pair = pair.each_ref();
    check(comm, pair, |name| (name % 251) as u8, [254, 255]);
    check(comm, pair, |name| (name % 65_521) as u16, [65_534, 65_535]);
    check(comm, pair, |name| name as f32, [-1.0, -2.0]);
    check(
        comm,
        pair,
        |name| [name as f64, 1.0, -2.0],
        [[0.0; 3], [1.0; 3]],
    );
    check(
        comm,
        pair,
        |name| Padded(name as u8, name),
        [Padded(0, -1), Padded(0, -2)],
    );
    check(comm, pair, |name| name % 7 < 3, [false, true]);
    check(comm, pair, |_| (), [(), ()]);
}

fn two_by_three_to_six_by_one(comm: &Comm) {
    let [x, y] = [[2, 3, 1], [6, 1, 1]].map(|parts| {
        Layout::builder(comm, [13, 11, 5])
            .parts(parts)
            .build()
            .unwrap()
    });
    let mut to = vec![0; y.len()];
    exchange!(
        Transpose::<i64>::new(&x, &y).unwrap(),
        &named(&x, 0),
        &mut to
    );
    assert_eq!(to, named(&y, 0));
}

fn a_gather_and_a_scatter(comm: &Comm) {
    let root = comm.size() - 1;
    let blocks = Layout::builder(comm, [5, 7]).build().unwrap();
    let whole = Layout::builder(comm, [5, 7]).on_rank(root).build().unwrap();
    let part: Vec<_> = blocks.indices().map(|[i, j]| 7 * i + j).collect();
    let (mut all, mut again) = (vec![0; whole.len()], vec![0; part.len()]);
    let gather = Transpose::<isize>::new(&blocks, &whole).unwrap();
    exchange!(gather, &part, &mut all);
    assert_eq!(
        all,
        Vec::from_iter(0..if comm.rank() == root { 35 } else { 0 })
    );
    exchange!(gather.inverse(), &all, &mut again);
    assert_eq!(again, part);
}

/// Large enough for the stores that bypass the cache.
fn a_large_field_needs_little_workspace(comm: &Comm) {
    let [x, z] = pencils(comm, [131, 64, 130]);
    let plan = Transpose::<[i64; 2]>::new(&x, &z).unwrap();
    let field = |layout| Vec::from_iter(named(layout, 0).into_iter().map(|name| [name, -name]));
    let (from, mut to) = (field(&x), vec![[0; 2]; z.len()]);
    assert_eq!(plan.method(), Method::Pipelined);
    assert!(
        (1..size_of_val(&from[..]) / 10).contains(&plan.workspace()),
        "{plan:?}"
    );
    exchange!(plan, &from, &mut to);
    assert!(to == field(&z));
}

fn autotune_chooses_alike_and_transposes(comm: &Comm) {
    let [x, z] = pencils(comm, [12, 9, 10]);
    let (mut plan, mut to) = (Transpose::<i64>::new(&x, &z).unwrap(), vec![0; z.len()]);
    let method = plan.autotune(&named(&x, 0), &mut to);
    assert_eq!((plan.method(), &to), (method, &named(&z, 0)));
    let mut chosen = METHODS.map(|each| usize::from(each == method));
    allreduce!(comm, &mut chosen, op = Sum);
    assert!(chosen.contains(&comm.size()), "{chosen:?}");
    exchange!(plan, &named(&x, 1), &mut to);
    assert_eq!(to, named(&z, 1));
}

fn a_rank_that_waits_elsewhere_still_serves_the_transpose(comm: &Comm) {
    let ([x, z], (left, right)) = (pencils(comm, [40, 40, 40]), ring(comm));
    for method in METHODS {
        let plan = Transpose::<i64>::with_method(&x, &z, method).unwrap();
        let (mut to, mut token) = (vec![0; z.len()], 0_u8);
        if comm.rank() == 0 {
            let pending = plan.start(&named(&x, 0));
            recv!(comm, &mut token, from = left);
            pending.finish(&mut to);
        } else {
            exchange!(plan, &named(&x, 0), &mut to);
            send!(comm, &token, to = (right == 0).then_some(0));
        }
        assert!(to == named(&z, 0), "{method:?}");
    }
}

fn tokens_may_be_dropped_or_outlive_their_plan(comm: &Comm) {
    let [x, z] = pencils(comm, [36, 30, 33]);
    for method in METHODS {
        let plan = Transpose::<i64>::with_method(&x, &z, method).unwrap();
        let [dropped, forgotten, first, second, last] =
            [0, 1, 2, 3, 4].map(|round| plan.start(&named(&x, round)));
        drop((plan, dropped));
        std::mem::forget(forgotten);
        let mut to = vec![0; z.len()];
        second.finish(&mut to);
        assert!(to == named(&z, 3), "{method:?}");
        while !first.test() {}
        first.finish(&mut to);
        assert!(to == named(&z, 2), "{method:?}");
        // This one may still be under way when the run ends.
        drop(last);
    }
}

fn strided_views_are_buffers(comm: &Comm) {
    let [x, z] = pencils(comm, [6, 5, 4]);
    for method in METHODS {
        let plan = Transpose::<i64>::with_method(&x, &z, method).unwrap();
        let names = named(&x, 0);
        let from = ndarray::Array2::from_shape_fn((x.len(), 2), |(at, _)| names[at]);
        let mut to = ndarray::Array2::<i64>::zeros((z.len(), 2));
        exchange!(plan, &from.column(0), &mut to.column_mut(1));
        assert_eq!(
            (to.column(0).sum(), to.column(1).to_vec()),
            (0, named(&z, 0))
        );
    }
}

fn a_warm_transpose_stops_allocating(comm: &Comm) {
    let [x, z] = pencils(comm, [8, 6, 8]);
    let (mut from, mut to) = (named(&x, 0), vec![0; z.len()]);
    for method in METHODS {
        let plan = Transpose::<i64>::with_method(&x, &z, method).unwrap();
        assert_settles(comm, || {
            plan.overlap(&mut from, &mut to, |_, _| (), |_, _| ());
            exchange!(plan, &from, &mut to);
            plan.start(&from).finish(&mut to);
        });
    }
}
