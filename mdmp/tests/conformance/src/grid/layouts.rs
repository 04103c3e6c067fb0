//! Where cells lie, and the errors that all ranks share.

use std::fmt::Debug;

use fastrand::Rng;
use mdmp::grid::{Halo, Layout, Method, Transpose};
use mdmp::prelude::*;

use super::model::{Model, Place, contains, in_each_dimension, indices, name, random_shape};
use crate::harness::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(random_layouts_put_each_cell_in_its_place).on(1..=12),
        case!(chosen_parts_keep_their_axes_whole).on(1..=6),
        case!(views_have_the_grid_s_axes),
        case!(bad_options_are_one_error_on_every_rank).on(2..=3),
        case!(bad_boxes_are_one_error_on_every_rank).on(2..=3),
        case!(ranks_that_disagree_get_one_error).on(2..=3),
        case!(bad_plans_are_one_error_on_every_rank).on(2..=3),
    ]
}

fn random_layouts_put_each_cell_in_its_place(comm: &Comm) {
    fn check<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let shape = random_shape::<D>(rng);
        let model = Model::random(comm, rng, shape);
        let (layout, places) = (&model.layout, model.places());
        assert_eq!(
            (layout.len(), layout.shape()),
            (places.len(), shape),
            "{model:?}"
        );
        let mut owned = Vec::new();
        for (at, place) in places.into_iter().enumerate() {
            if let Place::Owned(index) | Place::Halo(index) = place {
                assert_eq!(
                    (layout.offset(index), layout.indexer().offset(index)),
                    (at, at)
                );
                let holds = |cell| model.boxes.iter().position(|cells| contains(cells, cell));
                assert_eq!(
                    layout.owner(index),
                    model.wrap(index).and_then(holds),
                    "{model:?}"
                );
                owned.extend(matches!(place, Place::Owned(_)).then_some(index));
            }
        }
        assert!(layout.indices().eq(owned), "{model:?}");
        assert_eq!(layout.owned(), layout.owned_by(comm.rank()));
        for (rank, cells) in model.boxes.iter().enumerate() {
            assert!(
                indices(layout.owned_by(rank)).eq(indices(cells.clone())),
                "{model:?}"
            );
        }
    }
    in_each_dimension!(comm, 4, check);
}

fn chosen_parts_keep_their_axes_whole(comm: &Comm) {
    let builder = || Layout::builder(comm, [12, 12, 12]);
    let blocks = [
        [1, 1, 1],
        [2, 1, 1],
        [3, 1, 1],
        [2, 2, 1],
        [5, 1, 1],
        [3, 2, 1],
    ][comm.size() - 1];
    assert_eq!(builder().build().unwrap().parts(), Some(blocks));
    let pencils = builder().pencils(0).build().unwrap();
    assert_eq!(pencils.parts(), Some([1, blocks[0], blocks[1]]));
    let slabs = builder().slabs(2).build().unwrap();
    assert_eq!(slabs.parts(), Some([1, 1, comm.size()]));
    assert_eq!(builder().on_rank(0).build().unwrap().parts(), None);
}

fn views_have_the_grid_s_axes(comm: &Comm) {
    let mut rng = Rng::with_seed(3);
    for _ in 0..8 {
        let shape = random_shape::<3>(&mut rng);
        let model = Model::random(comm, &mut rng, shape);
        let layout = &model.layout;
        let global = |first: [isize; 3], (i, j, k)| {
            let local: [usize; 3] = [i, j, k];
            std::array::from_fn(|axis| first[axis] + local[axis] as isize)
        };
        let first = layout.owned().map(|range| range.start);
        let mut field = vec![-1; layout.len()];
        for (local, cell) in layout.view_mut(&mut field).indexed_iter_mut() {
            *cell = name::<3>(0, global(first, local));
        }
        assert_eq!(field, model.field(|index| name(0, index), -1));
        assert!(
            layout
                .view(&field)
                .iter()
                .copied()
                .eq(indices(layout.owned()).map(|it| name(0, it)))
        );

        let held = model.held(comm.rank());
        layout
            .view_with_halo_mut(&mut field)
            .mapv_inplace(|value| value.max(0));
        let expected = |index| {
            if contains(&layout.owned(), index) {
                name(0, index)
            } else {
                0
            }
        };
        assert!(
            layout
                .view_with_halo(&field)
                .iter()
                .copied()
                .eq(indices(held).map(expected))
        );
        let padding = model
            .places()
            .into_iter()
            .map(|place| place == Place::Padding);
        assert!(padding.eq(field.iter().map(|&value| value == -1)));
    }
}

/// Asserts that every rank has the same error, and that it holds these texts.
#[track_caller]
fn refused<T: Debug>(comm: &Comm, result: mdmp::Result<T>, texts: &[&str]) {
    let error = result.unwrap_err().to_string();
    let (mut ours, mut first) = ([0; 1024], [0; 1024]);
    ours[..error.len()].copy_from_slice(error.as_bytes());
    first.copy_from_slice(&ours);
    bcast!(comm, &mut first, root = 0);
    assert!(ours == first, "rank 0 has another error than {error}");
    for text in texts {
        assert!(error.contains(text), "no {text:?} in {error:?}");
    }
}

fn bad_options_are_one_error_on_every_rank(comm: &Comm) {
    let (ranks, huge) = (comm.size(), usize::MAX);
    let grid = || Layout::builder(comm, [6, 5]);
    for (builder, texts) in [
        (grid().parts([2, 2]), ["parts [2, 2]", "number of ranks"]),
        (grid().parts([0, ranks]), ["parts [0, ", "number of ranks"]),
        (grid().parts([huge, huge]), ["parts", "number of ranks"]),
        (
            grid().cuts([&[1, 2, 3], &[]]),
            ["parts [4, 1]", "number of ranks"],
        ),
        (
            grid().cuts([&[], &[4, 2]]),
            ["cuts [4, 2] along axis 1", "ascend"],
        ),
        (
            grid().cuts([&[7], &[]]),
            ["cuts [7] along axis 0", "length, 6"],
        ),
        (grid().order([1, 1]), ["order [1, 1]", "no permutation"]),
        (grid().order([0, 2]), ["order [0, 2]", "no permutation"]),
        (grid().slabs(2), ["no axis 2", "0 to 1"]),
        (grid().pencils(9), ["no axis 9", "0 to 1"]),
        (grid().on_rank(7), ["rank 7", "ranks"]),
        (grid().placement(&[0, 0]), ["placement [0, 0]", "once"]),
        (grid().placement(&[0]), ["placement [0]", "once"]),
        (
            grid().on_rank(0).placement(&[1, 0]),
            ["placement", "needs blocks"],
        ),
        (grid().halo([huge, 1]), ["halo", "overflows"]),
        (grid().halo([1 << 40, 1 << 40]), ["array", "overflows"]),
        (
            grid().halo([1 << 20, 0]).periodic([true; 2]),
            ["halo", "wraps around"],
        ),
        (
            grid().padding([[0, 0], [0, huge * (comm.rank() % 2)]]),
            ["rank 1's array", "overflows"],
        ),
        (Layout::builder(comm, [huge, 2]), ["shape", "overflows"]),
        (
            Layout::builder(comm, [1 << 32, 1 << 32]),
            ["shape", "overflows"],
        ),
    ] {
        refused(comm, builder.build(), &texts);
    }
    refused(
        comm,
        Layout::builder(comm, [9]).pencils(0).build(),
        &["nothing to divide"],
    );
}

fn bad_boxes_are_one_error_on_every_rank(comm: &Comm) {
    for (first, second, text) in [
        (0..4, 3..6, "ranks 0 and 1 overlap in [3..4, 0..5]"),
        // As many cells twice as not at all.
        (0..3, 2..5, "ranks 0 and 1 overlap in [2..3, 0..5]"),
        (0..2, 3..6, "hole: they cover 25 of the grid's 30 cells"),
        (0..3, 3..7, "rank 1's box [3..7, 0..5] lies outside"),
        (isize::MIN..isize::MAX, 0..0, "rank 0's box"),
    ] {
        let rows = [first, second, 0..0][comm.rank()].clone();
        refused(
            comm,
            Layout::builder(comm, [6, 5]).owned([rows, 0..5]).build(),
            &[text],
        );
    }
}

fn ranks_that_disagree_get_one_error(comm: &Comm) {
    let (odd, ranks) = (comm.rank() % 2, comm.size());
    let grid = || Layout::builder(comm, [6, 5]);
    let mut placement = Vec::from_iter(0..ranks);
    placement.rotate_left(odd);
    for (builder, texts) in [
        (
            Layout::builder(comm, [6, 5 + odd]),
            ["shape", "[6, 5]", "[6, 6]"],
        ),
        (grid().slabs(odd), ["division", "slabs(0)", "slabs(1)"]),
        (
            if odd == 0 {
                grid().owned([0..6, 0..5])
            } else {
                grid()
            },
            ["division", "owned", "blocks"],
        ),
        (grid().placement(&placement), ["placement", "[0, 1", "[1, "]),
        (grid().order([odd, 1 - odd]), ["order", "[0, 1]", "[1, 0]"]),
        (
            grid().halo([odd, 0]),
            ["halo", "[[0, 0], [0, 0]]", "[[1, 1], [0, 0]]"],
        ),
        (
            grid().periodic([odd == 1; 2]),
            ["periodic", "false", "true"],
        ),
    ] {
        refused(
            comm,
            builder.build(),
            &[&texts[..], &["disagree", "rank 0", "rank 1"]].concat(),
        );
    }
    if odd == 0 {
        refused(comm, grid().build(), &["shape", "[6, 5]", "[6, 5, 1]"]);
    } else {
        refused(comm, Layout::builder(comm, [6, 5, 1]).build(), &["shape"]);
    }
}

fn bad_plans_are_one_error_on_every_rank(comm: &Comm) {
    let odd = comm.rank() % 2;
    let slabs = |comm, shape, axis| {
        Layout::builder(comm, shape)
            .slabs(axis)
            .halo([1, 1])
            .build()
            .unwrap()
    };
    let both = [0, 1].map(|axis| slabs(comm, [6, 5], axis));
    let [x, y] = &both;
    let transpose = Transpose::<f64>::new;

    refused(
        comm,
        transpose(x, &slabs(comm, [5, 6], 0)),
        &["different shapes", "[6, 5]", "[5, 6]"],
    );
    let backwards = comm.split(0, comm.size() - comm.rank());
    refused(
        comm,
        transpose(x, &slabs(&backwards, [6, 5], 1)),
        &["same ranks"],
    );
    refused(comm, transpose(&both[odd], y), &["disagree", "layout"]);
    refused(comm, Halo::<f64>::new(&both[odd]), &["disagree", "layout"]);
    refused(
        comm,
        Halo::<f64>::builder(x).axis(2).build(),
        &["no axis 2"],
    );
    refused(
        comm,
        Halo::<f64>::builder(x).axis(odd).build(),
        &["disagree", "axes"],
    );
    let method = [Method::Pairs, Method::Pipelined][odd];
    refused(
        comm,
        Transpose::<f64>::with_method(x, y, method),
        &["disagree", "Pairs", "Pipelined"],
    );
    let types = ["element type", "rank 0 has f64, and rank 1 has f32"];
    if odd == 0 {
        refused(comm, transpose(x, y), &types);
    } else {
        refused(comm, Transpose::<f32>::new(x, y), &types);
    }
    let vast = [0, 1].map(|axis| slabs(comm, [1 << 29, 1 << 29], axis));
    refused(
        comm,
        Transpose::<[f64; 16]>::new(&vast[0], &vast[1]),
        &["overflows"],
    );
    refused(comm, Halo::<[f64; 16]>::new(&vast[0]), &["overflows"]);
}
