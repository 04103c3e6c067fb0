//! `Ghosts` and `Pattern`, against serial computations.

use std::ops::Range;

use mdmp::prelude::*;
use mdmp::{Ghosts, Pattern, Pending};

use crate::allocations::assert_settles;
use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(ghosts_hold_their_owners_values).on(1..=7),
        case!(reverse_adds_every_copy_to_its_original).on(1..=5),
        case!(ghosts_of_a_huge_vector_take_no_memory),
        case!(a_pattern_matches_its_transfers).on(1..=5),
        case!(buffers_may_be_arrays_and_views),
        case!(tokens_finish_in_any_order),
        case!(dropped_and_forgotten_tokens_derail_nothing),
        case!(bad_ghosts_give_every_rank_one_error).on(3..=4),
        case!(bad_patterns_give_every_rank_one_error).on(2..=3),
        case!(a_warm_plan_does_not_allocate).on(2..=2).alone(),
        case!(a_source_of_the_wrong_length).fails_with(&[
            "exchange! at mdmp/tests/conformance/src/plans.rs:",
            "source of 5 elements",
            "Ghosts::new at",
            "needs 4",
        ]),
        case!(a_buffer_without_room_for_ghosts).fails_with(&["buffer of 4 elements", "needs 5"]),
        case!(a_pattern_outruns_its_buffer)
            .fails_with(&["destination of 3 elements", "needs at least 4"]),
        case!(ranks_run_a_plan_in_opposite_directions).fails_with(&[
            "reverse at mdmp/tests/conformance/src/plans.rs:",
            "exchange! at",
        ]),
    ]
}

/// A vector cut at random, the same on every rank, and what each rank needs of it.
struct Problem {
    owned: Vec<Range<usize>>,
    needed: Vec<Vec<usize>>,
}

fn problem(size: usize, seed: u64) -> Problem {
    let mut random = fastrand::Rng::with_seed(seed);
    let total = [1, 3, 40, 500, 3 * LARGE][seed as usize % 5];
    let mut cuts: Vec<_> = (1..size)
        .map(|_| random.usize(..=total))
        .chain([0, total])
        .collect();
    cuts.sort_unstable();
    let mut owned: Vec<_> = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
    random.shuffle(&mut owned);
    let needs = |_| {
        let (start, stride) = (random.usize(..total), random.usize(1..4));
        match random.u8(..4) {
            0 => Vec::new(),
            1 => (start..total)
                .filter(|index| index / 8 % stride == 0)
                .collect(),
            _ => (0..random.usize(..=total.min(2000) * 2))
                .map(|_| random.usize(..total))
                .collect(),
        }
    };
    Problem {
        needed: (0..size).map(needs).collect(),
        owned,
    }
}

fn ghosts_hold_their_owners_values(comm: &Comm) {
    for seed in 0..15 {
        let Problem { owned, needed } = problem(comm.size(), seed);
        let (owned, needed) = (&owned[comm.rank()], &needed[comm.rank()]);
        let ghosts = Ghosts::<u64>::new(comm, owned.clone(), needed).unwrap();
        let value = |round: u64| move |index: usize| index as u64 * 10 + round;
        let wanted = |round| needed.iter().copied().map(value(round)).collect::<Vec<_>>();
        let part = |round| owned.clone().map(value(round)).collect::<Vec<_>>();

        let mut apart = vec![0; needed.len()];
        exchange!(ghosts, &part(0), &mut apart);
        assert!(apart == wanted(0));
        ghosts.start(&part(1)).finish(&mut apart);
        assert!(apart == wanted(1));
        let mut joint = [part(2), wanted(9)].concat();
        exchange!(ghosts, &mut joint);
        assert!(joint == [part(2), wanted(2)].concat());
        let mut joint = [part(3), wanted(9)].concat();
        ghosts.start(&joint).finish(&mut joint);
        assert!(joint == [part(3), wanted(3)].concat());
    }
}

fn reverse_adds_every_copy_to_its_original(comm: &Comm) {
    for seed in 0..10 {
        let Problem { owned, needed } = problem(comm.size(), seed);
        let (owned, ours) = (owned[comm.rank()].clone(), &needed[comm.rank()]);
        let copy = |rank: usize, slot: usize| (rank * 31 + slot * 7 + 1) as u64;
        let (mut sums, mut most) = (vec![5; owned.len()], vec![5; owned.len()]);
        for (rank, needed) in needed.iter().enumerate() {
            for (slot, index) in needed
                .iter()
                .enumerate()
                .filter(|(_, index)| owned.contains(index))
            {
                sums[index - owned.start] += copy(rank, slot);
                most[index - owned.start] = copy(rank, slot).max(most[index - owned.start]);
            }
        }
        let ghosts = Ghosts::<u64>::new(comm, owned.clone(), ours).unwrap();
        let copies: Vec<_> = (0..ours.len())
            .map(|slot| copy(comm.rank(), slot))
            .collect();
        let mut originals = vec![5; owned.len()];
        ghosts.reverse(&copies, &mut originals, Sum);
        assert!(originals == sums);
        let mut joint = [vec![5; owned.len()], copies.clone()].concat();
        ghosts.reverse_in_place(&mut joint, |a: u64, b: u64| a.max(b));
        assert!(joint == [most, copies.clone()].concat());
        let pending = ghosts.start_reverse(&copies, Sum);
        originals.fill(5);
        pending.finish(&mut originals);
        assert!(originals == sums);
    }
}

fn ghosts_of_a_huge_vector_take_no_memory(comm: &Comm) {
    let (share, (_, right)) = (usize::MAX / 8, ring(comm));
    let owned = comm.rank() * share..(comm.rank() + 1) * share;
    let ghosts = Ghosts::<()>::new(comm, owned, &[right * share + share - 1, 0]).unwrap();
    let pending = ghosts.start(&vec![(); share]);
    pending.finish(&mut [(); 2]);
    let beyond = Ghosts::<()>::new(
        comm,
        comm.rank() * share..(comm.rank() + 1) * share,
        &[usize::MAX],
    );
    assert!(
        beyond
            .err()
            .unwrap()
            .to_string()
            .contains(&format!("own 0..{}", comm.size() * share))
    );
}

fn a_pattern_matches_its_transfers(comm: &Comm) {
    const LEN: usize = 4 * LARGE;
    for seed in 0..8 {
        let (mut random, me) = (fastrand::Rng::with_seed(seed), comm.rank());
        let (mut sends, mut receives, mut free) = (Vec::new(), Vec::new(), vec![0; comm.size()]);
        let (ours, mut expected) = (values(me, 0, LEN), values(me, 0, LEN));
        let mut added = ours.clone();
        for transfer in 0..60 {
            let (from, to, tag) = (
                random.usize(..comm.size()),
                random.usize(..comm.size()),
                random.u32(..3),
            );
            let len = match seed % 4 {
                _ if transfer == 7 && seed > 3 => LARGE,
                0 => random.usize(..20),
                fixed => 1 << fixed,
            };
            let (source, place) = (random.usize(..LEN - len), free[to] + random.usize(..3));
            free[to] = place + len;
            if from == me {
                sends.push((to, tag, source..source + len));
                let copies = &values(to, 0, place + len)[place..];
                added[source..]
                    .iter_mut()
                    .zip(copies)
                    .for_each(|(sum, copy)| *sum += copy);
            }
            if to == me {
                receives.push((from, tag, place..place + len));
                expected[place..place + len]
                    .copy_from_slice(&values(from, 0, source + len)[source..]);
            }
        }
        // Only the order within one peer and tag matters.
        receives.sort_by_key(|&(peer, tag, _)| (u32::MAX - tag, peer));
        let pattern = Pattern::<f64>::new(comm, &sends, &receives).unwrap();
        let (mut apart, mut joint, mut summed) = (ours.clone(), ours.clone(), ours.clone());
        exchange!(pattern, &ours, &mut apart);
        exchange!(pattern, &mut joint);
        pattern.reverse_in_place(&mut summed, Sum);
        assert!(apart == expected && joint == expected && summed == added);
    }
}

/// Each rank owns `len` indices, and needs those of the rank on its left.
fn from_the_left<T: mdmp::Element>(comm: &Comm, len: usize) -> Ghosts<T> {
    let needed: Vec<_> = (0..len).map(|i| ring(comm).0 * len + i).collect();
    Ghosts::new(comm, comm.rank() * len..(comm.rank() + 1) * len, &needed).unwrap()
}

fn buffers_may_be_arrays_and_views(comm: &Comm) {
    let (me, left) = (comm.rank(), ring(comm).0);
    let mut inbox = [0; 2];
    exchange!(from_the_left::<usize>(comm, 2), &[me, 7], &mut inbox);
    assert_eq!(inbox, [left, 7]);
    let mut points = vec![[false; 2]];
    exchange!(
        from_the_left::<[bool; 2]>(comm, 1),
        &vec![[me == 0, true]],
        &mut points
    );
    assert_eq!(points, [[left == 0, true]]);
    let mut grid = ndarray::arr2(&[[me, 1], [8, 1], [0, 1], [0, 1]]);
    exchange!(from_the_left::<usize>(comm, 2), &mut grid.column_mut(0));
    assert_eq!(grid, ndarray::arr2(&[[me, 1], [8, 1], [left, 1], [8, 1]]));
}

fn tokens_finish_in_any_order(comm: &Comm) {
    fn begin(plan: &Ghosts<f64>, rank: usize, message: usize, len: usize) -> Pending<f64> {
        plan.start(&values(rank, message, len))
    }
    let (me, left) = (comm.rank(), ring(comm).0);
    let (small, large) = (from_the_left(comm, 3), from_the_left(comm, LARGE));
    let mut order = [(&small, 3), (&large, LARGE)];
    order.rotate_left(me % 2);
    let starts = order.into_iter().flat_map(|(plan, len)| {
        (0..3).map(move |message| (message, len, begin(plan, me, message, len)))
    });
    let mut pending: Vec<_> = starts.collect();
    drop((small, large));
    fastrand::Rng::with_seed(me as u64).shuffle(&mut pending);
    while !pending[0].2.test() {}
    for (message, len, token) in pending {
        let mut inbox = vec![0.0; len];
        token.finish(&mut inbox);
        assert!(inbox == values(left, message, len));
    }
}

fn dropped_and_forgotten_tokens_derail_nothing(comm: &Comm) {
    for len in [2, LARGE] {
        let (plan, mut inbox) = (from_the_left::<f64>(comm, len), vec![0.0; len]);
        for message in 0..6 {
            let pending = plan.start(&values(comm.rank(), message, len));
            match (message + comm.rank()) % 3 {
                0 => drop(pending),
                1 => std::mem::forget(pending),
                _ => {
                    pending.finish(&mut inbox);
                    assert!(inbox == values(ring(comm).0, message, len));
                }
            }
        }
    }
}

fn assert_refused<T>(comm: &Comm, outcome: mdmp::Result<T>, says: &str) {
    let ours = outcome.err().expect("the set-up is refused").to_string();
    assert!(
        ours.contains(says) && ours.contains("::new at mdmp/tests/conformance/src/plans.rs:"),
        "{ours}"
    );
    let mut first = ours.clone().into_bytes();
    bcast!(comm, &mut first, root = 0, resize);
    assert_eq!(first, ours.as_bytes());
}

fn bad_ghosts_give_every_rank_one_error(comm: &Comm) {
    let (me, total) = (comm.rank(), 10 * comm.size());
    let on_rank = |rank: usize, owned: Range<usize>, needed: &[usize]| {
        let (owned, needed) = if me == rank {
            (owned, needed)
        } else {
            (10 * me..10 * me + 10, &[0][..])
        };
        Ghosts::<f64>::new(comm, owned, needed)
    };
    assert_refused(
        comm,
        on_rank(2, 20..30, &[3, total]),
        &format!("rank 2 needs index {total}, which nobody owns"),
    );
    assert_refused(
        comm,
        on_rank(1, 10..21, &[]),
        "rank 1 owns 10..21 and rank 2 owns 20..30",
    );
    assert_refused(comm, on_rank(1, 12..14, &[]), "nobody owns index 10");
    assert_refused(comm, on_rank(1, 10..19, &[]), "nobody owns index 19");
    assert_refused(comm, on_rank(0, 1..10, &[]), "nobody owns index 0");
    assert_refused(
        comm,
        on_rank(0, Range { start: 10, end: 0 }, &[]),
        "rank 0 owns the range 10..0",
    );
    let mixed = if me == 1 {
        Ghosts::<f32>::new(comm, 0..0, &[]).map(drop)
    } else {
        Ghosts::<f64>::new(comm, 0..0, &[]).map(drop)
    };
    assert!(
        mixed
            .unwrap_err()
            .to_string()
            .contains("and rank 1 has f32")
    );
    assert!(on_rank(0, 0..10, &[total - 1]).is_ok());
}

fn bad_patterns_give_every_rank_one_error(comm: &Comm) {
    type List<'a> = &'a [(usize, u32, Range<usize>)];
    let refused = |sends: List<'_>, receives: List<'_>, says: &str| {
        let (sends, receives) = (
            if comm.rank() == 0 { sends } else { &[] },
            if comm.rank() == 1 { receives } else { &[] },
        );
        assert_refused(comm, Pattern::<u8>::new(comm, sends, receives), says);
    };
    refused(
        &[(1, 7, 0..4)],
        &[(0, 7, 0..5)],
        "rank 0 sends 4 elements to rank 1 (tag 7), which expects 5",
    );
    refused(
        &[(1, 7, 0..4)],
        &[],
        "rank 0 sends 4 elements to rank 1 (tag 7), which lists no such receive",
    );
    refused(
        &[],
        &[(0, 7, 0..4)],
        "rank 1 expects 4 elements from rank 0 (tag 7), which lists no such send",
    );
    refused(
        &[(1, 8, 0..4)],
        &[(0, 7, 0..4)],
        "(tag 7), which lists no such send",
    );
    refused(&[(99, 0, 0..4)], &[], "rank 0 sends 0..4 to rank 99");
    refused(
        &[(1, 0, 0..4), (1, 0, 0..4)],
        &[(0, 0, 0..4), (0, 0, 3..7)],
        "rank 1 receives into 0..4 and 3..7",
    );
    refused(&[(1, 0, Range { start: 4, end: 0 })], &[], "runs backwards");
    refused(&[(1, 0, 0..usize::MAX)], &[], "more than memory can hold");
}

fn a_warm_plan_does_not_allocate(comm: &Comm) {
    let (plan, mut cells) = (from_the_left::<f64>(comm, 8), [0.0; 16]);
    assert_settles(comm, || {
        exchange!(plan, &mut cells);
        plan.start(&cells).finish(&mut cells);
        plan.reverse_in_place(&mut cells, Max);
    });
}

fn one_ghost(comm: &Comm) -> Ghosts<f64> {
    Ghosts::new(
        comm,
        4 * comm.rank()..4 * comm.rank() + 4,
        &[4 * (comm.rank() ^ 1)],
    )
    .unwrap()
}

fn a_source_of_the_wrong_length(comm: &Comm) {
    exchange!(one_ghost(comm), &vec![0.0; 5], &mut vec![0.0; 1]);
}

fn a_buffer_without_room_for_ghosts(comm: &Comm) {
    exchange!(one_ghost(comm), &mut vec![0.0; 4]);
}

fn a_pattern_outruns_its_buffer(comm: &Comm) {
    let pattern =
        Pattern::<u8>::new(comm, &[(comm.rank(), 0, 0..2)], &[(comm.rank(), 0, 2..4)]).unwrap();
    exchange!(pattern, &[0_u8; 3], &mut [0_u8; 3]);
}

fn ranks_run_a_plan_in_opposite_directions(comm: &Comm) {
    let (plan, mut cells) = (one_ghost(comm), [0.0; 5]);
    if comm.rank() == 0 {
        exchange!(plan, &mut cells)
    } else {
        plan.reverse_in_place(&mut cells, Sum)
    }
}
