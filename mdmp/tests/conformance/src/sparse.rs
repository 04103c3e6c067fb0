//! `sparse_exchange`.

use fastrand::Rng;
use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case};

const HERE: &str = "sparse_exchange at mdmp/tests/conformance/src/sparse.rs:";

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case!(random_rounds_never_mix).on(1..=5),
        case!(elements_may_have_no_size),
        case!(a_rank_does_not_exist)
            .on(2..=2)
            .fails_with(&[HERE, "names rank 2"]),
        case!(the_types_differ)
            .on(2..=2)
            .fails_with(&[HERE, "f32", "u32"]),
        case!(one_rank_stays_away)
            .on(3..=3)
            .fails_with(&[HERE, "deadlock"]),
    ];
    if !cfg!(feature = "mpi") {
        cases.push(
            case!(random_rounds_never_mix)
                .on(5..=5)
                .with(&[("MDMP_SEED", "1")]),
        );
    }
    cases
}

/// What a rank sends in a round, which any rank can work out.
fn letters(round: u64, from: usize, ranks: usize) -> Vec<(usize, Vec<u64>)> {
    let mut rng = Rng::with_seed(round << 8 | from as u64);
    let letter = |_| {
        let len = [0, 1, 7, LARGE][rng.usize(..if round.is_multiple_of(20) { 4 } else { 3 })];
        (rng.usize(..ranks), vec![rng.u64(..); len])
    };
    (0..(round as usize + from) % 4).map(letter).collect()
}

fn random_rounds_never_mix(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    for round in 0..100 {
        let sent_by = |from| {
            letters(round, from, size)
                .into_iter()
                .filter(|it| it.0 == rank)
                .map(move |it| (from, it.1))
        };
        let expected: Vec<_> = (0..size).flat_map(sent_by).collect();
        assert!(
            comm.sparse_exchange(letters(round, rank, size)) == expected,
            "round {round}"
        );
    }
}

fn elements_may_have_no_size(comm: &Comm) {
    let reversed = comm.split(0, comm.size() - comm.rank());
    let got = reversed.sparse_exchange([(0, vec![(); reversed.rank()])]);
    let senders = if reversed.rank() == 0 { comm.size() } else { 0 };
    assert_eq!(
        got,
        Vec::from_iter((0..senders).map(|from| (from, vec![(); from])))
    );
}

fn a_rank_does_not_exist(comm: &Comm) {
    comm.sparse_exchange([(2, vec![1_u8])]);
}

fn the_types_differ(comm: &Comm) {
    if comm.rank() == 0 {
        comm.sparse_exchange([(1, vec![1_u32])]);
    } else {
        comm.sparse_exchange::<f32>([]);
    }
}

fn one_rank_stays_away(comm: &Comm) {
    if comm.rank() != 1 {
        comm.sparse_exchange::<u8>([]);
    }
}
