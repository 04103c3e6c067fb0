//! Orders of iterations, against a map of the cells that are blocked.

use std::collections::HashSet;

use fastrand::Rng;

use super::order::{Order, Piece};
use crate::window::footprint::ENDLESS;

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
fn scattered_rows_hold_back_only_themselves() {
    let order = order_around(&[1000], false, |[row, ..]| row % 50 == 49);
    assert_eq!((order.free, order.early), (20, 0.98));
}
