//! A failed job prints one report, which says who waits for what and what may have been meant.

use std::time::Duration;

use mdmp::grid::{Layout, Method, Transpose};
use mdmp::heap::{Heap, Until};
use mdmp::prelude::*;
use mdmp::{Hints, Pattern};

use crate::harness::{Case, Outcome, case, ring};

const NATIVE: &[(&str, &str)] = &[("MDMP_COLLECTIVES", "native")];

pub fn cases() -> Vec<Case> {
    let everyone = |case: Case, texts: &[&str]| case.fails_with(texts).on(4..=4);
    let mut cases = vec![
        everyone(
            case!(each_rank_just_misses),
            &[
                "deadlock",
                "(tag 8) Hint: tag 7 was sent; this waits for tag 8.",
                "Hint: rank 0 sent tag 5; this waits for rank 3.",
                "Hint: rank 0 sent tag 6 on another communicator.",
            ],
        ),
        everyone(
            case!(each_rank_waits_in_another_feature).with(NATIVE),
            &[
                "rank 0 of 4: allreduce_init (op = Sum) at mdmp/tests/conformance/src/reports.rs:",
                "rank 1 of 4: exchange! at mdmp/tests/conformance/src/reports.rs:",
                "rank 2 of 4: Heap::wait_until at mdmp/tests/conformance/src/reports.rs:",
                "waits for another rank to change the word",
                "rank 3 of 4: exchange! at mdmp/tests/conformance/src/reports.rs:",
            ],
        ),
        case!(collectives_are_on_two_communicators)
            .with(NATIVE)
            .fails_with(&[
                "rank 0 of 2: allreduce! (op = Sum) at mdmp/tests/conformance/src/reports.rs:",
                "waits for rank 1 Hint: rank 1 called allreduce! (op = Sum) at",
                "on another communicator.",
            ]),
        everyone(case!(all_name_rank_99), &["names rank 99"]),
        everyone(case!(all_but_rank_0_name_rank_99), &["names rank 99"]),
        everyone(case!(all_panic), &["panicked at", "out of cheese"]),
        everyone(
            case!(all_panic).with(&[("MDMP_PROFILE", "table")]),
            &["MDMP_PROFILE is \"table\""],
        ),
        case!(one_panics_while_others_wait)
            .with(&[("RUST_BACKTRACE", "1")])
            .fails_with(&["rank 1 of 3: panicked at", "stack backtrace"])
            .on(3..=3),
    ];
    if cfg!(feature = "mpi") {
        let foreign = case!(all_panic).with(&[("FOREIGN_LAUNCHER", "1")]);
        cases.push(foreign.fails_with(&["each finds itself alone"]));
    } else {
        let report = [
            "rank 3 of 200: barrier!",
            "rank 177 of 200: recv!",
            "and 195 more ranks that wait in barrier! at mdmp/tests/conformance/src/reports.rs:",
        ];
        let odd = case!(one_rank_of_many_is_odd).fails_with(&report);
        cases.push(odd.on(200..=200));
    }
    let mut cases: Vec<_> = (cases.into_iter())
        .map(|case| case.checked_by(has_one_report))
        .collect();
    cases.extend([
        case!(slow_ranks_raise_no_alarm).with(NATIVE).on(3..=3),
        case!(a_caught_panic_is_still_shown)
            .says(&[
                "panicked at mdmp/tests/conformance/src/reports.rs:",
                "out of cheese",
            ])
            .on(2..=2),
    ]);
    cases
}

fn has_one_report(Outcome { output, .. }: &Outcome, _: usize) {
    assert_eq!(output.matches("mdmp: ").count(), 1, "{output}");
    assert!(!output.contains("sent by barrier!"), "{output}");
    for noise in ["panicked at", "stack backtrace"] {
        assert!(output.matches(noise).count() <= 1, "{output}");
    }
}

fn each_rank_just_misses(comm: &Comm) {
    let twin = comm.duplicate();
    match comm.rank() {
        0 => {
            send!(comm, &0.0, to = 1, tag = 3);
            send!(comm, &0, to = 1, tag = 7);
            send!(comm, &0, to = 2, tag = 5);
            send!(twin, &0, to = 3, tag = 6);
        }
        1 => recv!(comm, &mut 0, from = 0, tag = 8),
        2 => recv!(comm, &mut 0, from = 3, tag = 5),
        _ => recv!(comm, &mut 0, from = 0, tag = 6),
    }
}

/// Runs each feature that `is_chosen`, by number.
fn features(comm: &Comm, is_chosen: impl Fn(usize) -> bool) {
    let (left, right) = ring(comm);
    let mut sum = comm.allreduce_init::<u8>(1, Sum, &Hints::new()).unwrap();
    let shift = Pattern::<u8>::new(comm, &[(right, 0, 0..1)], &[(left, 0, 0..1)]).unwrap();
    let heap = Heap::new(comm, 4096).unwrap();
    let flag = heap.alloc::<u32>(1).unwrap();
    let slabs = |axis| Layout::builder(comm, [8, 8]).slabs(axis).build().unwrap();
    let (x, y) = (slabs(0), slabs(1));
    let transpose = Transpose::<u8>::with_method(&x, &y, Method::Pipelined).unwrap();
    if is_chosen(0) {
        sum.start().wait();
    }
    if is_chosen(1) {
        exchange!(shift, &[0], &mut [0]);
    }
    if is_chosen(2) {
        heap.store(flag.on(right), 1);
        heap.wait_until(flag.own(), Until::Equal(1));
    }
    if is_chosen(3) {
        exchange!(transpose, &vec![0; x.len()], &mut vec![0; y.len()]);
    }
}

fn each_rank_waits_in_another_feature(comm: &Comm) {
    features(comm, |feature| feature == comm.rank());
}

fn collectives_are_on_two_communicators(comm: &Comm) {
    let twin = comm.duplicate();
    allreduce!([comm, &twin][comm.rank()], &mut 1, op = Sum);
}

/// Each delay is longer than it takes to find a deadlock.
fn slow_ranks_raise_no_alarm(comm: &Comm) {
    let dawdle = |turn: usize| {
        if turn % comm.size() == comm.rank() {
            std::thread::sleep(Duration::from_millis(250));
        }
        true
    };
    features(comm, dawdle);
    #[cfg(feature = "mpi")]
    {
        use mdmp::mpi::traits::{Communicator, Destination, Source};
        // Rank 0 waits in mdmp for rank 1, which waits in rsmpi for rank 2, which is slow.
        let world = comm.as_mpi().unwrap();
        dawdle(2);
        match comm.rank() {
            1 => drop(world.process_at_rank(2).receive::<u8>()),
            2 => world.process_at_rank(1).send(&0_u8),
            _ => {}
        }
        barrier!(comm);
    }
}

fn all_name_rank_99(comm: &Comm) {
    send!(comm, &0, to = 99);
}

fn all_but_rank_0_name_rank_99(comm: &Comm) {
    if comm.rank() == 0 {
        std::thread::sleep(Duration::from_secs(1000));
    }
    all_name_rank_99(comm);
}

fn all_panic(_: &Comm) {
    panic!("out of cheese");
}

fn one_panics_while_others_wait(comm: &Comm) {
    assert!(comm.rank() != 1, "out of cheese");
    barrier!(comm);
}

fn a_caught_panic_is_still_shown(comm: &Comm) {
    let rank = comm.rank();
    let outcome = std::panic::catch_unwind(|| assert!(rank != 1, "out of cheese"));
    assert_eq!(outcome.is_err(), rank == 1);
}

fn one_rank_of_many_is_odd(comm: &Comm) {
    recv!(comm, &mut 0, from = (comm.rank() == 177).then_some(0));
    barrier!(comm);
}
