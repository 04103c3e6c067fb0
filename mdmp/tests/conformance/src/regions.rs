//! `comm.region`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use mdmp::Region;
use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_region_meets_directives),
        case!(many_ranges_of_one_slice_are_exchanged),
        case!(a_commit_sets_off_what_was_registered).on(2..=4),
        case!(a_helper_registers_and_regions_nest),
        case!(an_early_exit_completes_the_transfers),
        case!(a_panic_completes_the_transfers).on(2..=2).alone(),
        case!(a_panic_with_no_sender).fails_with(&["rank 1 of 2: panicked", "out of cheese"]),
        case!(a_million_transfers_are_registered).on(2..=2).alone(),
    ]
}

fn a_region_meets_directives(comm: &Comm) {
    let ((left, right), lengths) = (ring(comm), [2, LARGE, 0, 5, LARGE + 1, 1]);
    let of = |rank| -> Vec<_> {
        (0..6)
            .map(|message| values(rank, message, lengths[message]))
            .collect()
    };
    let (out, mut inbox) = (of(comm.rank()), lengths.map(|len| vec![0.0; len]));
    let mut resized = vec![0.0; 9];
    if comm.rank().is_multiple_of(2) {
        comm.region(|r| {
            inbox.iter_mut().for_each(|inbox| r.recv(inbox, left, 4));
            r.recv_resize(&mut resized, Any, 5);
            out.iter().for_each(|out| r.send(out, right, 4));
            r.send(&out[1], right, 5);
            r.send(&out[1], None, 5);
        });
    } else {
        out.iter()
            .for_each(|out| send!(comm, out, to = right, tag = 4));
        send!(comm, &out[1], to = right, tag = 5);
        inbox
            .iter_mut()
            .for_each(|inbox| recv!(comm, inbox, from = left, tag = 4));
        recv!(comm, &mut resized, from = left, tag = 5, resize);
    }
    assert!(inbox[..] == of(left) && resized == inbox[1]);
}

fn many_ranges_of_one_slice_are_exchanged(comm: &Comm) {
    let (left, right) = ring(comm);
    let (mut cells, theirs) = (values(comm.rank(), 0, 7000), values(left, 0, 7000));
    let mut expected = cells.clone();
    let (sent, received) = (
        |i: usize| 7 * i..7 * i + 3,
        |i: usize| 7 * (999 - i) + 3..7 * (999 - i) + 6,
    );
    (0..1000).for_each(|i| expected[received(i)].copy_from_slice(&theirs[sent(i)]));
    let mut parts = mdmp::disjoint(
        &mut cells,
        (0..1000).map(sent).chain((0..1000).map(received)),
    )
    .unwrap();
    let inboxes = parts.split_off(1000);
    comm.region(|r| {
        parts.into_iter().for_each(|part| r.send(part, right, 0));
        inboxes.into_iter().for_each(|inbox| r.recv(inbox, left, 0));
    });
    assert!(cells == expected);
}

/// Each rank stays inside its region until it has seen what its neighbour committed.
fn a_commit_sets_off_what_was_registered(comm: &Comm) {
    let ((left, right), rounds) = (ring(comm), [10, 20, 30]);
    comm.region(|r| {
        for round in &rounds {
            r.send(round, right, 0);
            r.commit();
            let mut got = 0;
            recv!(comm, &mut got, from = left);
            assert_eq!(got, *round);
        }
    });
}

fn a_helper_registers_and_regions_nest(comm: &Comm) {
    fn shift<'a>(r: &mut Region<'a>, comm: &Comm, out: &'a [f64], inbox: &'a mut [f64], tag: u32) {
        let (left, right) = ring(comm);
        r.recv(inbox, left, tag);
        r.send(out, right, tag);
    }
    let (out, mut outer) = (values(comm.rank(), 0, LARGE), vec![0.0; LARGE]);
    let inner = comm.region(|r| {
        shift(r, comm, &out, &mut outer, 1);
        let mut inner = vec![0.0; 3];
        comm.region(|r| shift(r, comm, &out[..3], &mut inner, 2));
        inner
    });
    assert!(outer == values(ring(comm).0, 0, LARGE) && inner == outer[..3]);
}

fn an_early_exit_completes_the_transfers(comm: &Comm) {
    let (left, right) = ring(comm);
    let (out, mut inbox) = (values(comm.rank(), 0, LARGE), vec![0.0; LARGE]);
    let parsed = comm.region(|r| {
        r.send(&out, right, 0);
        r.recv(&mut inbox, left, 0);
        let number: u8 = "x".parse().ok()?;
        r.commit();
        Some(number)
    });
    assert!(parsed.is_none() && inbox == values(left, 0, LARGE));
}

fn a_panic_completes_the_transfers(comm: &Comm) {
    let (left, right) = ring(comm);
    let (out, mut inbox) = (values(comm.rank(), 0, LARGE), vec![0.0; LARGE]);
    barrier!(comm);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        comm.region(|r| {
            r.send(&out, right, 0);
            r.recv(&mut inbox, left, 0);
            panic!("caught");
        });
    }));
    assert!(outcome.is_err() && inbox == values(left, 0, LARGE));
}

fn a_panic_with_no_sender(comm: &Comm) {
    let mut inbox = vec![0.0; LARGE];
    comm.region(|r| {
        r.recv(&mut inbox, comm.rank() ^ 1, 0);
        r.commit();
        assert!(comm.rank() != 1, "out of cheese");
    });
}

fn a_million_transfers_are_registered(comm: &Comm) {
    let (left, right) = ring(comm);
    let (out, mut inbox) = (values(comm.rank(), 0, 1_000_000), vec![0.0; 1_000_000]);
    comm.region(|r| {
        out.iter().for_each(|value| r.send(value, right, 0));
        inbox.iter_mut().for_each(|value| r.recv(value, left, 0));
    });
    assert!(inbox == values(left, 0, 1_000_000));
}
