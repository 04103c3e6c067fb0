//! Orders of iterations, against a map of the cells that are blocked.

use std::collections::HashSet;

use fastrand::Rng;

use super::order::{Order, Piece};
use super::{Freedom, Nest, Phase, Sweep};
use crate::overlap::Area;
use crate::overlap::cells::AXES;
use crate::overlap::footprint::{ENDLESS, Lattice, Node, Op, Span};

type Iteration = [i64; 3];

fn nest(lens: &[i64]) -> Piece {
    Piece(std::array::from_fn(|depth| {
        0..lens.get(depth).copied().unwrap_or(ENDLESS)
    }))
}

/// An endless loop runs whole, and one that is not there has the one iteration 0.
fn iterations(piece: &Piece, lens: &[i64]) -> Vec<Iteration> {
    let [a, b, c] = [0, 1, 2].map(|depth| {
        let range = &piece.0[depth];
        range.start..range.end.min(lens.get(depth).copied().unwrap_or(1))
    });
    let pairs = a.flat_map(|i| b.clone().map(move |j| (i, j)));
    pairs
        .flat_map(|(i, j)| c.clone().map(move |k| [i, j, k]))
        .collect()
}

fn order_around(lens: &[i64], is_parallel: bool, is_blocked: impl Fn(Iteration) -> bool) -> Order {
    Order::find(&nest(lens), is_parallel, |piece| {
        iterations(piece, lens).into_iter().any(&is_blocked).into()
    })
}

#[test]
fn every_iteration_comes_once_and_no_blocked_one_comes_early() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let lens: Vec<i64> = (0..rng.usize(1..=3)).map(|_| rng.i64(0..9)).collect();
        let (all, rarity) = (iterations(&nest(&lens), &lens), rng.u32(1..60));
        let blocked: HashSet<_> = all
            .iter()
            .copied()
            .filter(|_| rng.u32(0..rarity) == 0)
            .collect();
        let order = order_around(&lens, rng.bool(), |it| blocked.contains(&it));

        let mut seen: Vec<_> = order
            .pieces
            .iter()
            .flat_map(|it| iterations(it, &lens))
            .collect();
        seen.sort_unstable();
        assert_eq!(seen, all, "{lens:?} {blocked:?}");
        let mut early = order.pieces[..order.free]
            .iter()
            .flat_map(|it| iterations(it, &lens));
        assert!(
            !early.any(|it| blocked.contains(&it)),
            "{lens:?} {blocked:?}"
        );
    }
}

#[test]
fn the_whole_interior_of_a_box_comes_first_in_one_piece() {
    let is_on_a_face = |it: Iteration| {
        it.iter()
            .zip([19, 29, 9])
            .any(|(&at, last)| at == 0 || at == last)
    };
    let order = order_around(&[20, 30, 10], false, is_on_a_face);
    assert_eq!(order.pieces[..order.free], [Piece([1..19, 1..29, 1..9])]);
    assert_eq!(
        order.early,
        f64::from(18 * 28 * 8) / f64::from(20 * 30 * 10)
    );
}

#[test]
fn whole_rows_take_over_from_any_row_of_the_interior() {
    let lens = [7, 6, 5];
    let all = iterations(&nest(&lens), &lens);
    for faces in 0..64 {
        let is_on = |axis: usize, at| {
            faces >> axis & 1 == 1 && at == 0 || faces >> axis & 8 == 8 && at == lens[axis] - 1
        };
        let order = order_around(&lens, false, |it| (0..3).any(|axis| is_on(axis, it[axis])));
        let interior = &order.pieces[0];
        for row in interior.0[0].clone() {
            let Some(rest) = order.rejoined(row) else {
                assert_eq!(faces & 0b110_110, 0, "only whole rows need no rejoining");
                continue;
            };
            assert_eq!(rest.pieces.last(), Some(&nest(&lens).with(0, row..7)));
            let done = interior.with(0, interior.0[0].start..row);
            let pieces = rest.pieces.iter().chain([&done]);
            let mut seen: Vec<_> = pieces.flat_map(|it| iterations(it, &lens)).collect();
            seen.sort_unstable();
            assert_eq!(seen, all, "{faces} {row}");
        }
    }
}

#[test]
fn scattered_rows_hold_back_only_themselves() {
    let order = order_around(&[1000], false, |[row, ..]| row % 50 == 49);
    assert_eq!((order.free, order.early), (20, 0.98));
}

/// The strips of a nest of 8 by 8 that reads `u[i][j]`, whose first column has arrived but not landed,
/// and writes `v` at these subscripts.
fn strips(written: &'static [Node]) -> Vec<[(usize, usize); 2]> {
    let ops = [
        Op::Literal(1),
        Op::Literal(8),
        Op::Position(1),
        Op::Position(1),
        Op::Read(0, 0, &[2, 3]),
        Op::Literal(1),
        Op::Write(1, 0, written),
    ];
    let nest = Box::leak(Box::new(Nest {
        ops: Vec::leak(ops.into()),
        positions: &[2, 3],
        first: 0,
        skips: false,
        is_pure: Some(5),
    }));
    let (mut column, mut patch) = (Area::EMPTY, [Lattice::ALL; AXES]);
    patch[1] = Lattice::dense(Span::of(0));
    column.add_patch(&patch);

    let (mut sweep, mut strips) = (Sweep::new(nest, Freedom::AnyOrder), Vec::new());
    sweep.is_inert(true);
    while sweep.advance(Phase::Rest) {
        if sweep.is_wary() {
            assert!(sweep.examine(Some(&[]), &[(0, &column)]) && sweep.needs(0));
        }
        strips.push(
            [0, 1]
                .map(|depth| sweep.clip(depth))
                .map(|it| (it.skipped, it.taken)),
        );
    }
    strips
}

#[test]
fn a_nest_with_nothing_to_hide_runs_whole_unless_its_pieces_share_a_written_cell() {
    assert_eq!(strips(&[2, 3]), [[(0, 8), (0, 8)]]);
    assert_eq!(strips(&[2]), [[(0, 8), (1, 7)], [(0, 8), (0, 1)]]);
}
