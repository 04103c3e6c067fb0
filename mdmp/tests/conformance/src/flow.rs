//! A sender that outruns its receiver is slowed, and at the limit it waits.

use std::time::Duration;

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, ring};

const LIMIT: usize = 8 << 20;
const LIMITED: &[(&str, &str)] = &[("MDMP_UNMATCHED_LIMIT", "8M"), ("MDMP_CHECK", "0")];
const LIMITED_AND_FAR: &[(&str, &str)] = &[
    ("MDMP_UNMATCHED_LIMIT", "8M"),
    ("MDMP_SHARED_MEMORY", "0"),
    ("MDMP_PROGRESS", "none"),
];
/// An unknown library that buffers every send, as Intel MPI does. Each library ignores the other's variables.
const LIMITED_AND_EAGER: &[(&str, &str)] = &[
    ("MDMP_UNMATCHED_LIMIT", "8M"),
    ("CONFORMANCE_LIBRARY", "vendor"),
    ("OMPI_MCA_btl", "tcp,self"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("OMPI_MCA_btl_tcp_eager_limit", "262144"),
    ("MPIR_CVAR_NOLOCAL", "1"),
    ("UCX_RNDV_THRESH", "inf"),
];
/// A message that travels inside a frame everywhere.
const SMALL: usize = 120;

pub fn cases() -> Vec<Case> {
    let (sender, limit) = (
        "send! at mdmp/tests/conformance/src/flow.rs:",
        "MDMP_UNMATCHED_LIMIT allows (8.0 MiB)",
    );
    let mut cases = vec![
        case!(slow_receivers_set_the_pace).with(LIMITED).on(3..=3),
        case!(sends_first_stay_right_near_the_limit)
            .with(LIMITED)
            .on(3..=3),
        case!(a_ring_absorbs_more_than_the_limit_in_one_message)
            .with(&[("MDMP_UNMATCHED_LIMIT", "1M")])
            .on(2..=2),
        case!(many_senders_overrun_one_receiver)
            .with(&[("MDMP_PROGRESS", "none")])
            .on(4..=4),
        case!(a_wrong_tag_piles_up).with(LIMITED).fails_with(&[
            "mdmp: rank 1 of 2: holds more unmatched data",
            limit,
            "from rank 0, sent by",
            sender,
        ]),
        case!(large_messages_pile_up).with(LIMITED).fails_with(&[
            "rank 1 of 2: holds all the unmatched data",
            limit,
            "from rank 0, sent by",
            sender,
        ]),
        case!(copies_pile_up).with(LIMITED).fails_with(&[
            "deadlock",
            sender,
            "waits for rank 1 to take its message",
            limit,
        ]),
        case!(a_receiver_is_busy_for_long)
            .with(LIMITED_AND_FAR)
            .on(2..=2),
    ];
    if cfg!(feature = "mpi") {
        let far = case!(slow_receivers_set_the_pace).with(LIMITED_AND_FAR);
        cases.push(far.on(2..=2));
        let eager = case!(large_messages_pile_up).with(LIMITED_AND_EAGER);
        cases.push(eager.fails_with(&["rank 1 of 2: holds all the unmatched data"]));
    }
    cases
}

/// The most memory that this process has had.
fn peak_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib: usize = peak.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    kib << 10
}

/// Sends a copy, since the loop goes on to change the buffer.
#[mdmp::distributed]
fn send_copies(comm: &Comm, data: &mut [usize], count: usize, to: usize) {
    for nth in 0..count {
        send!(comm, &data[1..], to = to);
        data[1] = nth + 1;
    }
}

/// Each flood is six times the limit.
fn slow_receivers_set_the_pace(comm: &Comm) {
    let (rank, size, before) = (comm.rank(), comm.size(), peak_memory());
    let dawdle = |nth: usize, len: usize| {
        if nth.is_multiple_of((100_000 / len).max(1)) {
            std::thread::sleep(Duration::from_millis(2));
            // This moves what has arrived into the inbox.
            let _ = comm.probe(Any, 99);
        }
    };
    for (len, is_copied) in [(SMALL, false), (LARGE, false), (LARGE, true)] {
        let (mut data, count) = (vec![0; len + 1], 6 * LIMIT / 8 / len / (size - 1));
        if rank == 0 {
            for nth in 0..count {
                dawdle(nth, len);
                for from in 1..size {
                    recv!(comm, &mut data[1..], from = from);
                    assert_eq!(data[1], nth);
                }
            }
        } else if is_copied {
            send_copies(comm, &mut data, count, 0);
        } else {
            for nth in 0..count {
                data[1] = nth;
                send!(comm, &data[1..], to = 0);
            }
        }
        barrier!(comm);
    }
    // The root of a small broadcast waits for nobody.
    let mut data = [0; 4 * SMALL];
    for nth in 0..3 * LIMIT / size_of_val(&data) {
        if rank == 0 {
            data[0] = nth;
        } else {
            dawdle(nth, data.len());
        }
        bcast!(comm, &mut data, root = 0);
        assert_eq!(data[0], nth);
    }
    let growth = peak_memory() - before;
    assert!(growth < 4 * LIMIT, "memory grew by {growth} bytes");
}

fn sends_first_stay_right_near_the_limit(comm: &Comm) {
    let (rank, size, (left, right)) = (comm.rank(), comm.size(), ring(comm));
    for len in [SMALL, LARGE] {
        let (mut data, count) = (vec![0; len], LIMIT / 8 / len / 3);
        for nth in 0..count {
            data[0] = nth;
            send!(comm, &data, to = right);
        }
        for nth in 0..count {
            recv!(comm, &mut data, from = left);
            assert_eq!(data[0], nth);
        }
    }
    // While rank 0 waits for the last rank, it is offered three times what it has room for.
    let mut data = vec![rank; LIMIT / 8 / 4];
    if rank == size - 1 {
        std::thread::sleep(Duration::from_millis(400));
    }
    for from in (1..size).rev() {
        for _ in 0..12 {
            send!(comm, &data, to = (rank == from).then_some(0));
            recv!(comm, &mut data, from = (rank == 0).then_some(from));
            assert!(rank != 0 || data.iter().step_by(999).all(|&value| value == from));
        }
    }
}

fn a_ring_absorbs_more_than_the_limit_in_one_message(comm: &Comm) {
    let (left, right) = ring(comm);
    for _ in 0..3 {
        let mut data = vec![comm.rank(); 1 << 20];
        send!(comm, &data, to = right);
        barrier!(comm);
        recv!(comm, &mut data, from = left);
        assert_eq!((data[0], data[data.len() - 1]), (left, left));
    }
}

/// Rank 1 waits for a message that would come after a hundred times the limit.
fn flood(comm: &Comm, len: usize) {
    let data = vec![0_usize; len];
    if comm.rank() == 0 {
        for _ in 0..100 * LIMIT / 8 / len {
            send!(comm, &data, to = 1);
        }
        std::process::exit(0);
    }
    recv!(comm, &mut 0, from = 0, tag = 1);
}

fn a_wrong_tag_piles_up(comm: &Comm) {
    flood(comm, SMALL);
}

fn large_messages_pile_up(comm: &Comm) {
    flood(comm, LARGE);
}

fn copies_pile_up(comm: &Comm) {
    if comm.rank() == 0 {
        send_copies(comm, &mut vec![0; LARGE], 100 * LIMIT / 8 / LARGE, 1);
        std::process::exit(0);
    }
    recv!(comm, &mut 0, from = 0, tag = 1);
}

/// It outlasts every pause of its sender's, whose copies would be four times the limit.
fn a_receiver_is_busy_for_long(comm: &Comm) {
    let (mut data, count, before) = (vec![0; LARGE + 1], 4 * LIMIT / 8 / LARGE, peak_memory());
    if comm.rank() == 0 {
        send_copies(comm, &mut data, count, 1);
        let growth = peak_memory() - before;
        return assert!(growth < 3 * LIMIT, "memory grew by {growth} bytes");
    }
    std::thread::sleep(Duration::from_secs(6));
    for nth in 0..count {
        recv!(comm, &mut data[1..], from = 0);
        assert_eq!(data[1], nth);
    }
}

/// Under MPI they fill its ring many times over, so each sender's frames come by two ways.
fn many_senders_overrun_one_receiver(comm: &Comm) {
    const MESSAGES: usize = 3000;
    if comm.rank() > 0 {
        return (0..MESSAGES).for_each(|nth| send!(comm, &nth, to = 0));
    }
    let mut due = vec![0; comm.size()];
    for count in 0..MESSAGES * (comm.size() - 1) {
        if count % 1000 == 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        let (mut nth, mut sender) = (0_usize, 0);
        recv!(comm, &mut nth, from = Any, source = &mut sender);
        assert_eq!(nth, due[sender]);
        due[sender] += 1;
    }
}
