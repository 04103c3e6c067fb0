//! Every cell of a halo, in every form of exchange.

use std::collections::HashMap;
use std::ops::Range;

use fastrand::Rng;
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use super::model::{Model, Place, contains, in_each_dimension, indices, name, random_shape};
use crate::allocations::assert_settles;
use crate::harness::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(random_halos_hold_their_owners_values).on(1..=12),
        case!(reverse_adds_each_copy_to_its_owner).on(1..=7),
        case!(overlap_visits_each_cell_once_its_halo_is_there).on(1..=7),
        case!(a_halo_is_wider_than_its_neighbours_and_the_grid).on(1..=5),
        case!(a_large_interior_comes_in_strips_before_the_rim).on(2..=2),
        case!(large_faces_stay_apart_while_a_rank_runs_ahead).on(2..=3),
        case!(wide_faces_carry_boundary_values_into_the_corners),
        case!(a_dropped_token_derails_nothing),
        case!(a_warm_halo_stops_allocating).on(1..=2).alone(),
    ]
}

const UNTOUCHED: i64 = -1;

/// A random plan, and which cells it should fill.
struct Setting<const D: usize> {
    model: Model<D>,
    halo: Halo<i64>,
    axes: [bool; D],
    corners: bool,
}

impl<const D: usize> Setting<D> {
    fn random(comm: &Comm, rng: &mut Rng) -> Self {
        let shape = random_shape(rng);
        let model = Model::random(comm, rng, shape);
        let (mut builder, mut axes, corners) =
            (Halo::builder(&model.layout), [true; D], rng.bool());
        if !corners {
            builder = builder.faces_only();
        }
        if rng.u8(..3) == 0 {
            axes = [false; D];
            for axis in [rng.usize(..D), rng.usize(..D)] {
                (builder, axes[axis]) = (builder.axis(axis), true);
            }
        }
        Self {
            halo: builder.build().unwrap(),
            model,
            axes,
            corners,
        }
    }

    /// The cell from which the plan fills `index` in the halo of `rank`.
    fn source(&self, rank: usize, index: [isize; D]) -> Option<[isize; D]> {
        let outside = |&axis: &usize| !self.model.boxes[rank][axis].contains(&index[axis]);
        let outside: Vec<_> = (0..D).filter(outside).collect();
        let wanted = outside.len() == 1 || (self.corners && outside.len() > 1);
        (self.model.wrap(index)).filter(|_| wanted && outside.iter().all(|&axis| self.axes[axis]))
    }

    fn before(&self, round: usize) -> Vec<i64> {
        self.model.field(|index| name(round, index), UNTOUCHED)
    }

    fn after(&self, comm: &Comm, round: usize) -> Vec<i64> {
        let value = |place| match place {
            Place::Owned(index) => Some(name(round, index)),
            Place::Halo(index) => self
                .source(comm.rank(), index)
                .map(|cell| name(round, cell)),
            Place::Padding => None,
        };
        let places = self.model.places().into_iter();
        places
            .map(|place| value(place).unwrap_or(UNTOUCHED))
            .collect()
    }
}

fn random_halos_hold_their_owners_values(comm: &Comm) {
    #[mdmp::distributed]
    fn annotated(halo: &Halo<i64>, u: &mut [i64], v: &mut [i64]) {
        exchange!(halo, &mut *u);
        exchange!(halo, &mut *v);
    }
    fn check<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let setting = Setting::<D>::random(comm, rng);
        let (halo, model) = (&setting.halo, &setting.model);
        let [before, after] = [
            [0, 1].map(|round| setting.before(round)),
            [0, 1].map(|round| setting.after(comm, round)),
        ];
        // Ranks may run one exchange in different forms.
        for form in (0..3).map(|round| (round + comm.rank()) % 3) {
            let [mut u, mut v] = before.clone();
            match form {
                0 => {
                    exchange!(halo, &mut u);
                    exchange!(halo, &before[1], &mut v);
                }
                1 => annotated(halo, &mut u, &mut v),
                _ => {
                    let (first, second) = (halo.start(&u), halo.start(&v));
                    second.finish(&mut v);
                    first.finish(&mut u);
                }
            }
            assert!([u, v] == after, "form {form} of {model:?}");
        }
        for split in [0, 1].map(|parity| comm.rank() % 2 == parity) {
            let [mut u, mut v] = before.clone();
            if split {
                halo.start_all(&[&u, &v]).finish_all(&mut [&mut u, &mut v]);
            } else {
                halo.exchange_all(&mut [&mut u, &mut v]);
            }
            assert!([u, v] == after, "two fields of {model:?}");
        }
    }
    in_each_dimension!(comm, 5, check);
}

fn wide_faces_carry_boundary_values_into_the_corners(comm: &Comm) {
    let grid = Layout::builder(comm, [8, 9]).halo([1, 2]).build().unwrap();
    let [is, js] = grid.owned();
    let (mut u, mut expected) = (vec![UNTOUCHED; grid.len()], vec![0; grid.len()]);
    for cell in indices([is.start - 1..is.end + 1, js.start - 2..js.end + 2]) {
        expected[grid.offset(cell)] = name(0, cell);
        // A rank sets its own cells, and the boundary values that face them.
        if contains(&grid.owned(), [cell[0].clamp(0, 7), cell[1].clamp(0, 8)]) {
            u[grid.offset(cell)] = name(0, cell);
        }
    }
    for axis in 0..2 {
        exchange!(
            Halo::<i64>::builder(&grid)
                .axis(axis)
                .wide_faces()
                .build()
                .unwrap(),
            &mut u
        );
    }
    assert_eq!(u, expected);
}

fn reverse_adds_each_copy_to_its_owner(comm: &Comm) {
    fn check<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let setting = Setting::<D>::random(comm, rng);
        let model = &setting.model;
        let mut added = HashMap::<_, i64>::new();
        for rank in 0..comm.size() {
            for index in indices(model.held(rank)) {
                if let Some(cell) = setting.source(rank, index) {
                    *added.entry(cell).or_default() += name(rank, index);
                }
            }
        }
        let values = |place| match place {
            Place::Owned(index) => (7, 7 + added.get(&index).unwrap_or(&0)),
            Place::Halo(index) => (name(comm.rank(), index), name(comm.rank(), index)),
            Place::Padding => (UNTOUCHED, UNTOUCHED),
        };
        let (before, after): (Vec<_>, Vec<_>) = model.places().into_iter().map(values).unzip();
        let (mut u, mut v) = (before.clone(), before);
        setting.halo.reverse_in_place(&mut u, Sum);
        setting
            .halo
            .start_reverse(&v, |a: i64, b: i64| a + b)
            .finish(&mut v);
        assert!(u == after && v == after, "{model:?}");
    }
    in_each_dimension!(comm, 3, check);
}

fn overlap_visits_each_cell_once_its_halo_is_there(comm: &Comm) {
    fn check<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let setting = Setting::<D>::random(comm, rng);
        let (model, after) = (&setting.model, setting.after(comm, 0));
        let mut visits = vec![0; after.len()];
        let mut visit = |u: &[i64], block: [Range<isize>; D]| {
            assert!(!block.iter().any(Range::is_empty));
            let reach: [_; D] = std::array::from_fn(|axis| {
                let [before, after] = model.halo[axis].map(|width| width as isize);
                block[axis].start - before..block[axis].end + after
            });
            for index in indices(reach) {
                let at = model.layout.offset(index);
                assert_eq!(u[at], after[at], "{index:?} for {block:?} of {model:?}");
                visits[at] += usize::from(contains(&block, index));
            }
        };
        let (mut u, mut fields) = (setting.before(0), [setting.before(1), setting.before(0)]);
        setting.halo.overlap(&mut u, |u, block| visit(u, block));
        setting
            .halo
            .overlap_all(&mut fields, |fields, block| visit(&fields[1], block));
        assert_eq!(visits, model.field(|_| 2, 0), "{model:?}");
        assert!(u == after && fields == [setting.after(comm, 1), after]);
    }
    in_each_dimension!(comm, 3, check);
}

fn a_halo_is_wider_than_its_neighbours_and_the_grid(comm: &Comm) {
    for (len, width) in [(comm.size(), 2), (1, 2), (3, 7), (8, 2)] {
        let ring = Layout::builder(comm, [len])
            .halo([width])
            .periodic([true])
            .build()
            .unwrap();
        let mut u = vec![-1; ring.len()];
        ring.indices().for_each(|[i]| u[ring.offset([i])] = i);
        exchange!(Halo::<isize>::new(&ring).unwrap(), &mut u);
        let ([owned], width) = (ring.owned(), width as isize);
        let held = (owned.start - width..owned.end + width).filter(|_| !owned.is_empty());
        assert_eq!(u, Vec::from_iter(held.map(|i| i.rem_euclid(len as isize))));
    }
}

fn a_large_interior_comes_in_strips_before_the_rim(comm: &Comm) {
    let grid = Layout::builder(comm, [12, 200, 200])
        .slabs(0)
        .halo([1; 3])
        .periodic([true; 3]);
    let grid = grid.build().unwrap();
    let (mut u, mut blocks) = (vec![comm.rank() as u8; grid.len()], Vec::new());
    Halo::<u8>::new(&grid)
        .unwrap()
        .overlap(&mut u, |_, block: [_; 3]| blocks.push(block));
    // The other axes wrap onto this rank, so they have no rim.
    let first = 6 * comm.rank() as isize;
    assert_eq!(
        blocks,
        [1, 2, 3, 4, 0, 5].map(|i| [first + i..first + i + 1, 0..200, 0..200])
    );
    assert_eq!(
        usize::from(u[grid.offset([first - 1, -1, 200])]),
        1 - comm.rank()
    );
}

/// Faces this large pass through shared memory, whose room must not be reused too soon.
fn large_faces_stay_apart_while_a_rank_runs_ahead(comm: &Comm) {
    // With a halo on one side only, no message holds the first rank back.
    for (sides, periodic) in [([1, 0], false), ([1, 1], true)] {
        let grid = Layout::builder(comm, [comm.size(), 300]).slabs(0);
        let grid = grid.halo_sides([sides, [0, 0]]).periodic([periodic, false]);
        let (grid, ranks) = (grid.build().unwrap(), comm.size() as isize);
        let (halo, row) = (Halo::<i64>::new(&grid).unwrap(), comm.rank() as isize);
        let start = |round| {
            let mut u = vec![UNTOUCHED; grid.len()];
            grid.indices()
                .for_each(|cell| u[grid.offset(cell)] = name(round, cell));
            (halo.start(&u), u, round)
        };
        for batch in 0..12 {
            let mut open = Vec::from_iter((0..=batch % 4).map(|nth| start(4 * batch + nth)));
            barrier!(comm);
            while let Some((pending, mut u, round)) = open.pop() {
                if (round + comm.rank()).is_multiple_of(5) {
                    continue;
                }
                pending.finish(&mut u);
                for i in [row - 1, row + sides[1] as isize] {
                    let source = (periodic || i >= 0).then_some(i.rem_euclid(ranks));
                    let expected = |j| source.map_or(UNTOUCHED, |i| name(round, [i, j]));
                    assert!(
                        (0..300).all(|j| u[grid.offset([i, j])] == expected(j)),
                        "round {round}"
                    );
                }
            }
        }
    }
}

fn a_dropped_token_derails_nothing(comm: &Comm) {
    let setting = Setting::<3>::random(comm, &mut Rng::with_seed(11));
    let mut u = setting.before(2);
    drop(setting.halo.start(&setting.before(0)));
    std::mem::forget(
        setting
            .halo
            .start_all(&[setting.before(1), setting.before(1)]),
    );
    let pending = setting.halo.start(&u);
    let after = setting.after(comm, 2);
    drop(setting);
    pending.finish(&mut u);
    assert_eq!(u, after);
}

fn a_warm_halo_stops_allocating(comm: &Comm) {
    let grid = Layout::builder(comm, [4, 12, 12])
        .halo([1; 3])
        .periodic([true; 3])
        .build()
        .unwrap();
    let halo = Halo::<f64>::new(&grid).unwrap();
    let (mut u, mut v) = (vec![0.0; grid.len()], vec![0.0; grid.len()]);
    assert_settles(comm, || {
        exchange!(halo, &mut u);
        halo.start(&u).finish(&mut u);
        halo.exchange_all(&mut [&mut u, &mut v]);
        halo.overlap(&mut u, |_, _: [_; 3]| ());
    });
}
