//! Many small sends and receives from one place, which the engine joins.

use mdmp::prelude::*;

use crate::harness::{Case, case, ring, values};

const HERE: &str = "at mdmp/tests/conformance/src/batches.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_loop_receives_in_another_order_than_was_sent),
        case!(a_region_receives_in_another_order_than_was_sent),
        case!(a_loop_over_items_receives_in_another_order_than_was_sent),
        case!(a_loop_over_items_learns_each_tag),
        case!(one_place_serves_two_communicators).on(2..=3),
        case!(one_place_sends_to_every_rank_in_runs),
        case!(one_place_sends_two_types_and_one_is_wrong).fails_with(&[
            HERE,
            "expects 1 × u64 from rank 0 (tag 29)",
            "holds 1 × f64",
        ]),
        case!(one_of_many_is_too_long).fails_with(&[
            HERE,
            "expects 2 × f64 from rank 0 (tag 17)",
            "holds 3 × f64",
        ]),
        case!(one_of_many_is_never_sent).fails_with(&[
            "deadlock",
            HERE,
            "waits for 2 × f64 from rank 0 (tag 17)",
        ]),
    ]
}

const COUNT: usize = 3000;

/// Mostly short, some empty, and a few that are too long to be joined.
fn length(message: usize) -> usize {
    if message % 701 == 9 {
        300
    } else {
        message % 13
    }
}

fn messages(rank: usize) -> Vec<Vec<f64>> {
    (0..COUNT).map(|i| values(rank, i, length(i))).collect()
}

fn blanks() -> Vec<Vec<f64>> {
    (0..COUNT).map(|i| vec![0.0; length(i)]).collect()
}

/// Keeps the order within each of five tags, but not between them.
fn send_by_tag(comm: &Comm, to: usize) {
    let out = messages(comm.rank());
    for tag in (0..5).rev() {
        for message in out.iter().skip(tag).step_by(5) {
            send!(comm, message, to = to, tag = tag as u32);
        }
    }
}

#[mdmp::distributed]
#[allow(clippy::needless_range_loop, reason = "subscripts make it copy")]
fn receive_all(comm: &Comm, inbox: &mut [Vec<f64>], from: usize) {
    for i in 0..inbox.len() {
        recv!(comm, &mut inbox[i], from = from, tag = (i % 5) as u32);
    }
}

/// Odd ranks receive first, so their receives are posted before the messages come.
fn in_turn(comm: &Comm, receive: impl Fn(&mut [Vec<f64>], usize)) {
    let ((left, right), mut inbox) = (ring(comm), blanks());
    let sends_first = comm.rank().is_multiple_of(2);
    if sends_first {
        send_by_tag(comm, right);
    }
    receive(&mut inbox, left);
    if !sends_first {
        send_by_tag(comm, right);
    }
    assert!(inbox == messages(left));
}

fn a_loop_receives_in_another_order_than_was_sent(comm: &Comm) {
    in_turn(comm, |inbox, from| receive_all(comm, inbox, from));
}

fn a_region_receives_in_another_order_than_was_sent(comm: &Comm) {
    in_turn(comm, |inbox, from| {
        comm.region(|r| {
            for (tag, room) in (0..5).cycle().zip(inbox) {
                r.recv(room, from, tag);
            }
        });
    });
}

#[mdmp::distributed]
fn receive_each(comm: &Comm, inbox: &mut [Vec<f64>], from: usize) {
    for (tag, room) in (0..5).cycle().zip(inbox) {
        recv!(comm, room, from = from, tag = tag);
    }
}

fn a_loop_over_items_receives_in_another_order_than_was_sent(comm: &Comm) {
    in_turn(comm, |inbox, from| receive_each(comm, inbox, from));
}

#[mdmp::distributed]
fn a_loop_over_items_learns_each_tag(comm: &Comm) {
    let ((left, right), mut got, mut tags) = (ring(comm), [0; 40], [0; 40]);
    for tag in 0..40 {
        send!(comm, &(7 * tag), to = right, tag = tag);
    }
    for (room, tag) in got.iter_mut().zip(&mut tags) {
        recv!(comm, room, from = left, tag = Any, got_tag = tag);
    }
    assert!(tags.into_iter().eq(0..40));
    assert_eq!(got, tags.map(|tag| 7 * tag));
}

/// Each send but the first of a run is like the one before it.
fn one_place_sends_to_every_rank_in_runs(comm: &Comm) {
    let (out, size) = (messages(comm.rank()), comm.size());
    let peer_of = |message: usize| message / 7 % size;
    let mut inboxes = vec![blanks(); size];
    comm.region(|r| {
        for (nth, message) in out.iter().enumerate() {
            r.send(message, peer_of(nth), nth as u32);
        }
        for (from, inbox) in inboxes.iter_mut().enumerate() {
            let rooms = inbox.iter_mut().enumerate();
            for (nth, room) in rooms.filter(|it| peer_of(it.0) == comm.rank()) {
                r.recv(room, from, nth as u32);
            }
        }
    });
    for (from, inbox) in inboxes.iter().enumerate() {
        let mut ours = (0..COUNT).filter(|&nth| peer_of(nth) == comm.rank());
        assert!(ours.all(|nth| inbox[nth] == values(from, nth, length(nth))));
    }
}

fn one_place_sends_two_types_and_one_is_wrong(comm: &Comm) {
    fn send<'a, T: mdmp::Element>(r: &mdmp::Region<'a>, value: &'a T, tag: u32) {
        r.send(value, 1, tag);
    }
    if comm.rank() == 1 {
        return (0..30).for_each(|tag| recv!(comm, &mut 0_u64, from = 0, tag = tag));
    }
    comm.region(|r| {
        (0..29).for_each(|tag| send(r, &1_u64, tag));
        send(r, &1.0_f64, 29);
    });
}

#[mdmp::distributed]
fn one_place_serves_two_communicators(comm: &Comm) {
    let (twin, (left, right)) = (comm.duplicate(), ring(comm));
    let (comms, mut got) = ([comm, &twin], [0; 40]);
    for i in (20..40).chain(0..20) {
        send!(comms[i / 20], &(100 * comm.rank() + i), to = right);
    }
    for i in 0..40 {
        let chosen = comms[i / 20];
        recv!(chosen, &mut got[i], from = left);
    }
    assert_eq!(got, std::array::from_fn(|i| 100 * left + i));
}

fn all_but_one_are_right(comm: &Comm, odd_one: Option<&[f64]>) {
    let mut inbox = [[0.0; 2]; 30];
    if comm.rank() == 1 {
        return comm.region(|r| {
            (0..)
                .zip(&mut inbox)
                .for_each(|(tag, room)| r.recv(room, 0, tag));
        });
    }
    for tag in 0..30 {
        let message = if tag == 17 {
            odd_one
        } else {
            Some(&[1.0; 2][..])
        };
        if let Some(message) = message {
            send!(comm, message, to = 1, tag = tag);
        }
    }
}

fn one_of_many_is_too_long(comm: &Comm) {
    all_but_one_are_right(comm, Some(&[1.0; 3]));
}

fn one_of_many_is_never_sent(comm: &Comm) {
    all_but_one_are_right(comm, None);
}
