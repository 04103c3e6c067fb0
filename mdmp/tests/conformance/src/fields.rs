//! Patterns from index lists, several fields in one message, and staggered layouts.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;
use mdmp::{Fields, Ghosts, Pattern};

use crate::harness::{Case, case, ring};

const HERE: &str = "at mdmp/tests/conformance/src/fields.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(lists_arrive_by_sender_and_go_back).on(1..=5),
        case!(a_map_knows_the_range_of_each_value),
        case!(bad_lists_give_every_rank_one_error).on(2..=3),
        case!(ghosts_and_patterns_take_several_fields).on(1..=4),
        case!(staggered_fields_of_any_types_share_a_division).on(1..=6),
        case!(one_message_for_each_neighbour)
            .on(2..=2)
            .with(&[("MDMP_PROFILE", "1")])
            .says(&["2 18 B 18 B 1.0", "Fields::exchange"]),
        case!(ranks_list_different_types)
            .on(2..=2)
            .fails_with(&["Fields::exchange", HERE]),
        case!(a_field_of_the_wrong_length).fails_with(&[
            "Fields::exchange",
            HERE,
            "3 elements",
            "needs 2",
        ]),
        case!(a_finish_with_other_fields).fails_with(&["finish", HERE, "began with"]),
    ]
}

const OWNED: usize = 30;

/// Every rank's lists, which all ranks work out alike.
fn lists(size: usize, seed: u64) -> Vec<Vec<(usize, Vec<u32>)>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut list = || {
        let len = [0, 1, 7, 5000][random.usize(..4)];
        (
            random.usize(..size),
            (0..len).map(|_| random.u32(..OWNED as u32)).collect(),
        )
    };
    (0..size)
        .map(|rank| (0..(rank + seed as usize) % 5).map(|_| list()).collect())
        .collect()
}

fn lists_arrive_by_sender_and_go_back(comm: &Comm) {
    let (rank, value) = (comm.rank(), |rank: usize, index: usize| 100 * rank + index);
    for seed in 0..12 {
        let all = lists(comm.size(), seed);
        let ours = all[rank].iter().map(|(peer, list)| (*peer, list));
        let pattern = Pattern::<usize>::from_lists(comm, ours, OWNED + 2).unwrap();

        let owned: Vec<_> = (0..OWNED).map(|index| value(rank, index)).collect();
        let (mut expected, mut ranges) = ([&owned[..], &[0, 0]].concat(), Vec::new());
        for (sender, lists) in all.iter().enumerate() {
            let start = expected.len();
            for (nth, (_, list)) in lists.iter().enumerate().filter(|it| it.1.0 == rank) {
                expected.extend(
                    list.iter()
                        .map(|&index| value(sender, index as usize) + 1000 * nth),
                );
            }
            ranges.extend((expected.len() > start).then_some((sender, start..expected.len())));
        }
        assert_eq!(pattern.received().collect::<Vec<_>>(), ranges);
        assert_eq!(pattern.received_end(), expected.len());

        let (mut x, shifted) = (
            owned.clone(),
            pattern.mapped(|nth, value| value + 1000 * nth),
        );
        x.resize(expected.len(), 0);
        exchange!(shifted, &mut x);
        assert!(x == expected, "seed {seed}");
        let mut apart = vec![0; x.len() - OWNED - 2];
        exchange!(pattern, &owned, &mut apart);
        assert!(
            apart
                .iter()
                .zip(&x[OWNED + 2..])
                .all(|(plain, shifted)| *plain == shifted % 1000)
        );

        let (mut copies, mut counts) = (vec![1; x.len()], [1; OWNED]);
        all[rank]
            .iter()
            .flat_map(|it| &it.1)
            .for_each(|&index| counts[index as usize] += 1);
        shifted.reverse_in_place(&mut copies, Sum);
        assert_eq!(copies[..OWNED], counts);
    }
}

fn a_map_knows_the_range_of_each_value(comm: &Comm) {
    let (left, right) = ring(comm);
    let pattern = Pattern::<usize>::new(
        comm,
        &[(right, 9, 0..1), (right, 2, 1..3)],
        &[(left, 2, 3..5), (left, 9, 5..6)],
    );
    let (pattern, mut x) = (pattern.unwrap(), [1, 2, 3, 0, 0, 0]);
    exchange!(
        pattern.mapped(|nth, x| x + 10 * nth).mapped(|_, x| 2 * x),
        &mut x
    );
    assert_eq!(x, [1, 2, 3, 24, 26, 2]);
}

fn bad_lists_give_every_rank_one_error(comm: &Comm) {
    let error = |peer, index: i64, first| {
        let list = (comm.rank() == 1).then_some((peer, [0, index]));
        Pattern::<f64>::from_lists(comm, list, if comm.rank() == 1 { first } else { 0 })
            .unwrap_err()
            .to_string()
    };
    assert!(error(9, 0, 0).contains("rank 1's list 0 is for rank 9"));
    assert!(error(0, -1, 0).contains("has the index -1"));
    assert!(error(0, i64::MAX, 0).contains("which no buffer has"));
    assert!(error(0, 1, usize::MAX).contains("rank 1 receives from index"));
}

fn ghosts_and_patterns_take_several_fields(comm: &Comm) {
    let (rank, (left, right)) = (comm.rank(), ring(comm));
    let ghosts = Ghosts::<f64>::new(
        comm,
        2 * rank..2 * rank + 2,
        &[2 * left + 1, 2 * rank, 2 * left + 1],
    )
    .unwrap();
    let pattern = Pattern::<u64>::from_lists(comm, [(right, [1, 0])], 2)
        .unwrap()
        .mapped(|_, x| x + 50);
    let field = |rank: usize| vec![rank as f64, rank as f64 + 0.5, 0.0, 0.0, 0.0];
    let filled = [
        &field(rank)[..2],
        &[field(left)[1], field(rank)[0], field(left)[1]],
    ]
    .concat();

    let (mut a, mut b) = (field(rank), field(rank));
    ghosts.exchange_all(&mut [&mut a, &mut b]);
    assert!(a == filled && b == filled);

    let (mut a, mut flags, mut ids) = (
        field(rank),
        vec![false, true, false, true, false],
        vec![rank as u64, 9, 0, 0],
    );
    let pending = Fields::new()
        .with(&ghosts, &mut a)
        .with(&ghosts, &mut flags)
        .with(&pattern, &mut ids)
        .start();
    drop(Fields::new().with(&ghosts, &mut b).start());
    while !pending.test() {}
    pending.finish(
        Fields::new()
            .with(&ghosts, &mut a)
            .with(&ghosts, &mut flags)
            .with(&pattern, &mut ids),
    );
    assert_eq!((a, flags), (filled, vec![false, true, true, false, true]));
    assert_eq!(ids, [rank as u64, 9, 59, left as u64 + 50]);
    Fields::new().exchange();
}

/// A field whose halo is -1, and what an exchange makes of it.
fn numbered(grid: &Layout<2>, periodic: [bool; 2]) -> [Vec<i32>; 2] {
    let (mut before, mut after) = (vec![-1; grid.len()], vec![-1; grid.len()]);
    let ([is, js], [rows, columns]) = (grid.owned(), grid.shape().map(|it| it as isize));
    for i in (is.start - 1..=is.end).filter(|_| !grid.is_empty()) {
        for j in js.start - 1..=js.end {
            let is_inside = (periodic[0] || (0..rows).contains(&i))
                && (periodic[1] || (0..columns).contains(&j));
            let number = (100 * i.rem_euclid(rows) + j.rem_euclid(columns)) as i32;
            after[grid.offset([i, j])] = if is_inside { number } else { -1 };
            before[grid.offset([i, j])] = if is.contains(&i) && js.contains(&j) {
                number
            } else {
                -1
            };
        }
    }
    [before, after]
}

fn staggered_fields_of_any_types_share_a_division(comm: &Comm) {
    for (shape, periodic) in [
        ([7, 6], [false, false]),
        ([4, 9], [true, false]),
        ([1, 2], [false, true]),
    ] {
        let cells = Layout::builder(comm, shape)
            .halo([1, 1])
            .periodic(periodic)
            .build()
            .unwrap();
        let (across, corners) = (
            cells.staggered(0).unwrap(),
            cells.staggered(0).unwrap().staggered(1).unwrap(),
        );
        assert_eq!(
            corners.shape(),
            [0, 1].map(|axis| shape[axis] + usize::from(!periodic[axis]))
        );
        assert!(
            cells
                .indices()
                .all(|cell| corners.owner(cell) == Some(comm.rank()))
        );
        assert!(
            cells
                .staggered(2)
                .unwrap_err()
                .to_string()
                .contains("no axis 2")
        );

        let halos = [&cells, &across, &corners].map(|it| Halo::<f64>::new(it).unwrap());
        let [[p, p_after], [mut u, u_after], [w, w_after]] =
            [&cells, &across, &corners].map(|it| numbered(it, periodic));
        let (bytes, triples) = (
            |it: &[i32]| it.iter().map(|&x| x as u8).collect::<Vec<_>>(),
            |it: &[i32]| it.iter().map(|&x| [f64::from(x); 3]).collect::<Vec<_>>(),
        );
        let (mut p, mut w) = (bytes(&p), triples(&w));
        Fields::new()
            .with(&halos[0], &mut p)
            .with(&halos[1], &mut u)
            .with(&halos[2], &mut w)
            .exchange();
        assert_eq!((p, u, w), (bytes(&p_after), u_after, triples(&w_after)));
    }
}

fn next_door(comm: &Comm) -> Pattern<u8> {
    Pattern::from_lists(comm, [(ring(comm).1, [0])], 1).unwrap()
}

fn one_message_for_each_neighbour(comm: &Comm) {
    let plan = next_door(comm);
    Fields::new()
        .with(&plan, &mut [1_u8; 2][..])
        .with(&plan, &mut [1.0; 2][..])
        .exchange();
}

fn ranks_list_different_types(comm: &Comm) {
    let plan = next_door(comm);
    match comm.rank() {
        0 => Fields::new().with(&plan, &mut vec![1_u32; 2]).exchange(),
        _ => Fields::new().with(&plan, &mut vec![1_f32; 2]).exchange(),
    }
}

fn a_field_of_the_wrong_length(comm: &Comm) {
    let ghosts = Ghosts::<f64>::new(comm, comm.rank()..comm.rank() + 1, &[0]).unwrap();
    Fields::new().with(&ghosts, &mut vec![0_u8; 3]).exchange();
}

fn a_finish_with_other_fields(comm: &Comm) {
    let plan = next_door(comm);
    let pending = Fields::new().with(&plan, &mut vec![1_u32; 2]).start();
    pending.finish(Fields::new().with(&plan, &mut vec![1_f32; 2]));
}
