//! Calls that are missing, that come in the wrong order, or that miss each other.

use mdmp::prelude::*;
use mdmp::{Ghosts, Pattern};

use super::{Fault, fault, pick};
use crate::harness::{LARGE, ring};

pub fn faults() -> Vec<Fault> {
    let (finished, same) = ("has finished", "same collective calls");
    let tags = [
        "deadlock",
        "waits for 1 × u8 from rank 0 (tag 8)",
        "(tag 7)",
    ];
    vec![
        fault!(receives_come_first, ["deadlock", "rank 0 of 2"]),
        fault!(a_ring_of_receives, ["deadlock", "from rank 2"]).on(3),
        fault!(a_rank_waits_for_itself, ["deadlock", "rank 0 of 1"]).on(1),
        fault!(a_send_is_missing, ["deadlock", "from rank 1", finished]),
        fault!(the_tags_differ, tags),
        fault!(the_communicators_differ, ["deadlock", "1 × usize"]),
        fault!(the_source_is_a_third_rank, ["deadlock", "from rank 2"]).on(3),
        fault!(a_wildcard_takes_anothers_message, ["deadlock", "(tag 1)"]),
        fault!(a_receive_blocks_a_barrier, ["deadlock", "barrier!"]),
        fault!(a_rank_skips_a_collective, ["deadlock", finished]).and_native(),
        fault!(collectives_are_swapped, ["barrier!", "bcast!", same]),
        fault!(communicators_are_swapped, ["deadlock", "barrier!"]),
        fault!(a_rank_skips_a_duplicate, ["duplicate", "allreduce!", same]),
        fault!(plans_are_swapped, ["Ghosts::new", "Pattern::new", same]),
        fault!(an_operator_communicates, ["operator must not communicate"]),
    ]
}

fn receives_come_first(comm: &Comm, faulty: bool) {
    let (peer, mut value) = (comm.rank() ^ 1, 9);
    if comm.rank() == 0 || faulty {
        recv!(comm, &mut value, from = peer); // !
        send!(comm, &comm.rank(), to = peer);
    } else {
        send!(comm, &comm.rank(), to = peer);
        recv!(comm, &mut value, from = peer);
    }
    assert_eq!(value, peer);
}

fn a_rank_waits_for_itself(comm: &Comm, faulty: bool) {
    let mut value = 0;
    send!(comm, &7, to = pick(faulty, None, Some(0)));
    recv!(comm, &mut value, from = 0); // !
    assert_eq!(value, 7);
}

fn a_ring_of_receives(comm: &Comm, faulty: bool) {
    let ((left, right), mut value) = (ring(comm), 9);
    send!(comm, &comm.rank(), to = pick(faulty, None, Some(right)));
    recv!(comm, &mut value, from = left); // !
    send!(comm, &comm.rank(), to = pick(faulty, Some(right), None));
    assert_eq!(value, left);
}

fn a_send_is_missing(comm: &Comm, faulty: bool) {
    let mut inbox = vec![0.0; LARGE];
    if comm.rank() == 0 || !faulty {
        send!(comm, &vec![1.0; LARGE], to = comm.rank() ^ 1);
    }
    recv!(comm, &mut inbox, from = comm.rank() ^ 1); // !
    assert!(inbox == [1.0; LARGE]);
}

fn the_tags_differ(comm: &Comm, faulty: bool) {
    let mut value = comm.rank() as u8;
    match comm.rank() {
        0 => send!(comm, &value, to = 1, tag = 7), // !
        _ => recv!(comm, &mut value, from = 0, tag = pick(faulty, 8, 7)), // !
    }
    assert_eq!(value, 0);
}

fn the_communicators_differ(comm: &Comm, faulty: bool) {
    let (copy, mut value) = (comm.duplicate(), comm.rank());
    let theirs = pick(faulty, comm, &copy);
    match comm.rank() {
        0 => send!(copy, &value, to = 1),         // !
        _ => recv!(theirs, &mut value, from = 0), // !
    }
    assert_eq!(value, 0);
}

fn the_source_is_a_third_rank(comm: &Comm, faulty: bool) {
    let mut value = comm.rank();
    match comm.rank() {
        0 => send!(comm, &value, to = 1),                        // !
        1 => recv!(comm, &mut value, from = pick(faulty, 2, 0)), // !
        _ => return,
    }
    assert_eq!(value, 0);
}

fn a_wildcard_takes_anothers_message(comm: &Comm, faulty: bool) {
    let (peer, mut first, mut second) = (comm.rank() ^ 1, 0, 0);
    send!(comm, &1, to = peer, tag = 1);
    send!(comm, &2, to = peer, tag = 2); // !
    match faulty {
        true => recv!(comm, &mut second, from = peer, tag = Any),
        false => recv!(comm, &mut second, from = peer, tag = 2),
    }
    recv!(comm, &mut first, from = peer, tag = 1); // !
    assert_eq!((first, second), (1, 2));
}

fn a_receive_blocks_a_barrier(comm: &Comm, faulty: bool) {
    let mut value = comm.rank();
    if comm.rank() == 0 {
        barrier!(comm); // !
        send!(comm, &value, to = 1);
    } else {
        recv!(comm, &mut value, from = faulty.then_some(0)); // !
        barrier!(comm);
        recv!(comm, &mut value, from = (!faulty).then_some(0));
    }
    assert_eq!(value, 0);
}

fn a_rank_skips_a_collective(comm: &Comm, faulty: bool) {
    let mut totals = vec![1.0; LARGE];
    if comm.rank() == 0 || !faulty {
        allreduce!(comm, &mut totals, op = Sum); // !
        assert!(totals == [2.0; LARGE]);
    }
}

fn collectives_are_swapped(comm: &Comm, faulty: bool) {
    let mut value = comm.rank();
    if faulty && comm.rank() == 1 {
        bcast!(comm, &mut value, root = 0); // !
        barrier!(comm);
    } else {
        barrier!(comm); // !
        bcast!(comm, &mut value, root = 0);
    }
    assert_eq!(value, 0);
}

fn communicators_are_swapped(comm: &Comm, faulty: bool) {
    let (copy, mut total) = (comm.duplicate(), 1);
    if faulty && comm.rank() == 1 {
        allreduce!(copy, &mut total, op = Sum); // !
        barrier!(comm);
    } else {
        barrier!(comm); // !
        allreduce!(copy, &mut total, op = Sum);
    }
    assert_eq!(total, 2);
}

/// Inside, a duplicate is just such a reduction.
fn a_rank_skips_a_duplicate(comm: &Comm, faulty: bool) {
    let mut most = comm.rank() as u32;
    if comm.rank() == 0 || !faulty {
        drop(comm.duplicate()); // !
    }
    allreduce!(comm, &mut most, op = Max); // !
    assert_eq!(most, 1);
}

fn plans_are_swapped(comm: &Comm, faulty: bool) {
    let (rank, mut ghost) = (comm.rank(), 9);
    let ghosts = || Ghosts::<usize>::new(comm, rank..rank + 1, &[rank ^ 1]).unwrap(); // !
    let pattern = || Pattern::<usize>::new(comm, &[], &[]).unwrap(); // !
    let ghosts = match faulty && rank == 1 {
        true => (pattern(), ghosts()).1,
        false => (ghosts(), pattern()).0,
    };
    exchange!(ghosts, &rank, &mut ghost);
    assert_eq!(ghost, rank ^ 1);
}

fn an_operator_communicates(comm: &Comm, faulty: bool) {
    let add = |a: i32, b: i32| {
        if faulty {
            barrier!(comm); // !
        }
        a + b
    };
    let mut total = 1;
    allreduce!(comm, &mut total, op = add);
    assert_eq!(total, 2);
}
