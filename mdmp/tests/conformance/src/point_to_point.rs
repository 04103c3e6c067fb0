//! Order, matching and delivery at every size.

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(every_size_arrives_whole),
        case!(a_ring_sends_8_mib_before_it_receives),
        case!(one_tag_keeps_program_order_across_sizes),
        case!(a_burst_that_outgrows_a_ring_keeps_its_order),
        case!(one_side_batches_and_the_other_does_not),
        case!(tags_find_their_own_in_any_order),
        case!(left_and_right_may_be_one_peer),
        case!(empty_messages_are_matched),
        case!(nobody_is_a_peer),
        case!(resize_leaves_no_stale_elements),
        case!(wildcards_report_what_they_matched),
        case!(a_wildcard_goes_before_a_later_exact_receive),
        case!(a_receive_may_be_written_before_its_send),
        case!(probe_describes_without_taking),
        case!(one_probe_sees_past_a_backlog).on(2..=2).exclusive(),
        case!(one_probe_sees_past_a_backlog)
            .on(2..=2)
            .exclusive()
            .with(&[("MDMP_SHARED_MEMORY", "0")]),
        case!(random_traffic_matches_a_model).on(1..=5),
        case!(a_slow_peer_is_no_deadlock).on(2..=3),
        case!(many_transfers_are_in_flight).on(2..=2).alone(),
        case!(a_message_exceeds_2_gib).on(2..=2).alone(),
    ]
}

/// Between processes such messages are eager while the receiver's ring has room, and otherwise payloads.
fn a_burst_that_outgrows_a_ring_keeps_its_order(comm: &Comm) {
    let (left, right) = ring(comm);
    let lens = [2049, 8192, 12_500, 1, 16_384, 16_385].repeat(6);
    let sent: Vec<_> = (lens.iter().enumerate())
        .map(|(nth, &len)| values(comm.rank(), nth, len))
        .collect();
    for receives_first in [true, false] {
        let mut inbox: Vec<_> = lens.iter().map(|&len| vec![0.0; len]).collect();
        comm.region(|r| {
            let mut rooms = inbox.iter_mut();
            if receives_first {
                rooms.by_ref().for_each(|room| r.recv(room, left, 0));
                r.commit();
            }
            sent.iter().for_each(|data| r.send(data, right, 0));
            r.commit();
            barrier!(comm);
            rooms.for_each(|room| r.recv(room, left, 0));
        });
        for (nth, got) in inbox.iter().enumerate() {
            assert!(*got == values(left, nth, lens[nth]), "message {nth}");
        }
    }
}

fn one_probe_sees_past_a_backlog(comm: &Comm) {
    const BACKLOG: usize = 2000;
    // Some of a backlog stays with its sender, which on a busy machine may not run during the probe.
    let try_once = |_| {
        let mut is_seen = false;
        if comm.rank() == 1 {
            (0..BACKLOG).for_each(|_| send!(comm, &1_u8, to = 0, tag = 1));
            send!(comm, &1_u8, to = 0, tag = 2);
        } else {
            std::thread::sleep(std::time::Duration::from_millis(500));
            is_seen = comm.probe(1, 2).is_some();
            (0..=BACKLOG).for_each(|_| recv!(comm, &mut 0_u8, from = 1, tag = Any));
        }
        bcast!(comm, &mut is_seen, root = 0);
        is_seen
    };
    assert!((0..20).any(try_once));
}

fn every_size_arrives_whole(comm: &Comm) {
    let (left, right) = ring(comm);
    let bytes = |rank: usize, len: usize| -> Vec<u8> {
        (0..len).map(|i| (i * 7 + i / 251 + rank) as u8).collect()
    };
    let edges = [
        1 << 10,
        2 << 10,
        4 << 10,
        8 << 10,
        62 << 10,
        64 << 10,
        128 << 10,
    ];
    for len in edges
        .into_iter()
        .flat_map(|edge| edge - 1..=edge + 1)
        .chain([1, 8])
    {
        let mut inbox = vec![0_u8; len];
        send!(comm, &bytes(comm.rank(), len), to = right);
        recv!(comm, &mut inbox, from = left);
        assert!(inbox == bytes(left, len), "{len} bytes");
    }
}

fn a_ring_sends_8_mib_before_it_receives(comm: &Comm) {
    let ((left, right), len) = (ring(comm), 1 << 20);
    let ours = values(comm.rank(), 0, len);
    send!(comm, &ours, to = right);
    send!(comm, &ours, to = right);
    let theirs = values(left, 0, len);
    for _ in 0..2 {
        let mut inbox = vec![0.0; len];
        recv!(comm, &mut inbox, from = left);
        assert!(inbox == theirs);
    }
}

fn one_tag_keeps_program_order_across_sizes(comm: &Comm) {
    let (left, right) = ring(comm);
    let lengths = [3, LARGE, LARGE, 3, 0, LARGE + 1];
    for (message, len) in lengths.into_iter().enumerate() {
        send!(
            comm,
            &values(comm.rank(), message, len),
            to = right,
            tag = 5
        );
    }
    for (message, len) in lengths.into_iter().enumerate() {
        let mut inbox = vec![0.0; len];
        recv!(comm, &mut inbox, from = left, tag = 5);
        assert!(inbox == values(left, message, len));
    }
}

fn one_side_batches_and_the_other_does_not(comm: &Comm) {
    macro_rules! exchange_as {
        ($name:ident, $($option:tt)*) => {
            #[mdmp::distributed($($option)*)]
            fn $name(comm: &Comm) {
                let (left, right) = ring(comm);
                let rank = comm.rank();
                let (a, b, c) = (values(rank, 0, 2), values(rank, 1, LARGE), values(rank, 2, 2));
                let (mut x, mut y, mut z) = (vec![0.0; 2], vec![0.0; LARGE], vec![0.0; 2]);
                send!(comm, &a, to = right);
                send!(comm, &b, to = right);
                send!(comm, &c, to = right);
                recv!(comm, &mut x, from = left);
                recv!(comm, &mut y, from = left);
                recv!(comm, &mut z, from = left);
                assert!([x, y, z] == [values(left, 0, 2), values(left, 1, LARGE), values(left, 2, 2)]);
            }
        };
    }
    exchange_as!(batched,);
    exchange_as!(one_by_one, off);
    if comm.rank().is_multiple_of(2) {
        batched(comm)
    } else {
        one_by_one(comm)
    }
}

fn tags_find_their_own_in_any_order(comm: &Comm) {
    let (left, right) = ring(comm);
    let tags = [0, 32_768, u32::MAX, 1 << 31, 0xdead_beef, 1 << 28];
    for len in [1, LARGE] {
        for (message, tag) in tags.into_iter().enumerate() {
            send!(
                comm,
                &values(comm.rank(), message, len),
                to = right,
                tag = tag
            );
        }
        for (message, tag) in tags.into_iter().enumerate().rev() {
            let mut inbox = vec![0.0; len];
            recv!(comm, &mut inbox, tag = tag, from = left);
            assert!(inbox == values(left, message, len), "tag {tag}");
        }
    }
}

fn left_and_right_may_be_one_peer(comm: &Comm) {
    let (left, right) = ring(comm);
    let (mut from_left, mut from_right) = ((0, 0), (0, 0));
    send!(comm, &(comm.rank(), 1_u8), to = left, tag = 1);
    send!(comm, &(comm.rank(), 2_u8), to = right, tag = 2);
    recv!(comm, &mut from_left, from = left, tag = 2);
    recv!(comm, &mut from_right, from = right, tag = 1);
    assert_eq!([from_left, from_right], [(left, 2_u8), (right, 1)]);
    // With one tag only the order tells them apart.
    send!(comm, &(comm.rank(), 3_u8), to = &left);
    send!(comm, &(comm.rank(), 4_u8), to = &right);
    recv!(comm, &mut from_right, from = &right);
    recv!(comm, &mut from_left, from = &left);
    assert_eq!([from_left, from_right], [(left, 4), (right, 3)]);
}

fn empty_messages_are_matched(comm: &Comm) {
    #[derive(Clone, Copy, mdmp::Element)]
    struct Nothing;
    let (left, right) = ring(comm);
    send!(comm, &[0.0_f64; 0][..], to = right);
    send!(comm, &[0.0_f64; 0], to = right);
    send!(comm, &vec![Nothing; 5], to = right);
    send!(comm, &vec![[0_u8; 0]; 3], to = right);
    send!(comm, &Vec::<f64>::new(), to = right);
    send!(comm, &9.0, to = right);
    let (mut nothings, mut arrays, mut emptied, mut last) =
        (vec![Nothing], Vec::<[u8; 0]>::new(), vec![1.0], 0.0);
    recv!(comm, &mut [0.0_f64; 0], from = left);
    recv!(comm, &mut Vec::<f64>::new(), from = left);
    recv!(comm, &mut nothings, from = left, resize);
    recv!(comm, &mut arrays, from = left, resize);
    recv!(comm, &mut emptied, from = left, resize);
    recv!(comm, &mut last, from = left);
    assert_eq!(
        (nothings.len(), arrays.len(), emptied.len(), last),
        (5, 3, 0, 9.0)
    );
}

fn nobody_is_a_peer(comm: &Comm) {
    let (before, after) = (
        comm.rank().checked_sub(1),
        Some(comm.rank() + 1).filter(|&r| r < comm.size()),
    );
    let (mut got, mut who) = (99, 99);
    send!(comm, &comm.rank(), to = after);
    recv!(comm, &mut got, from = before, source = &mut who);
    assert_eq!([got, who], [before.unwrap_or(99); 2]);
}

fn resize_leaves_no_stale_elements(comm: &Comm) {
    let (left, right) = ring(comm);
    let messages = [
        Some(LARGE),
        Some(2),
        None,
        Some(LARGE + 5),
        Some(0),
        Some(7),
        None,
    ];
    for (message, len) in messages.into_iter().enumerate() {
        send!(
            comm,
            &values(comm.rank(), message, len.unwrap_or(1)),
            to = len.map(|_| right)
        );
    }
    let mut inbox = vec![-1.0; 3];
    for (message, len) in messages.into_iter().enumerate() {
        recv!(comm, &mut inbox, from = len.map(|_| left), resize);
        assert!(inbox == values(left, message, len.unwrap_or(0)));
    }
}

fn wildcards_report_what_they_matched(comm: &Comm) {
    let len = |message| if message == 1 { LARGE } else { 2 };
    for message in 0..3 {
        send!(
            comm,
            &values(comm.rank(), message, len(message)),
            to = 0,
            tag = u32::MAX - message as u32
        );
    }
    if comm.rank() == 0 {
        let (mut next, mut inbox) = (vec![0; comm.size()], Vec::<f64>::new());
        for _ in 0..3 * comm.size() {
            let (mut who, mut tag) = (usize::MAX, 0);
            recv!(
                comm,
                &mut inbox,
                from = Any,
                tag = Any,
                source = &mut who,
                got_tag = &mut tag,
                resize
            );
            assert_eq!(tag, u32::MAX - next[who] as u32);
            assert!(inbox == values(who, next[who], len(next[who])));
            next[who] += 1;
        }
    }
}

/// The exact receive must not post its payload first, or it would take the wildcard's.
#[mdmp::distributed]
fn a_wildcard_goes_before_a_later_exact_receive(comm: &Comm) {
    let (left, right) = ring(comm);
    let (a, b, c) = (
        values(comm.rank(), 0, LARGE),
        values(comm.rank(), 1, LARGE),
        values(comm.rank(), 2, LARGE),
    );
    let (mut x, mut y, mut z) = (vec![0.0; LARGE], Vec::<f64>::new(), vec![0.0; LARGE]);
    send!(comm, &a, to = right);
    send!(comm, &b, to = right);
    send!(comm, &c, to = right);
    recv!(comm, &mut x, from = Any);
    recv!(comm, &mut y, from = left, resize);
    recv!(comm, &mut z, from = left);
    assert!([x, y, z] == [0, 1, 2].map(|message| values(left, message, LARGE)));
}

#[mdmp::distributed]
fn a_receive_may_be_written_before_its_send(comm: &Comm) {
    let (left, right) = ring(comm);
    for len in [1, LARGE] {
        let (ours, mut inbox) = (values(comm.rank(), 0, len), vec![0.0; len]);
        recv!(comm, &mut inbox, from = left);
        send!(comm, &ours, to = right);
        assert!(inbox == values(left, 0, len));
    }
}

fn probe_describes_without_taking(comm: &Comm) {
    let (left, right) = ring(comm);
    assert_eq!(comm.probe(Any, Any), None);
    barrier!(comm);
    send!(comm, &vec![[1_u16; 3]; 4], to = right, tag = 8);
    let status = std::iter::repeat_with(|| comm.probe(Any, Any))
        .flatten()
        .next()
        .unwrap();
    assert_eq!((status.source, status.tag, status.len), (left, 8, 12));
    assert_eq!(comm.probe(left, 8), Some(status));
    assert_eq!(comm.probe(left, 9), None);
    assert_eq!(comm.probe(None, 8), None);
    let mut inbox = vec![0_u16; status.len];
    recv!(comm, &mut inbox, from = status.source, tag = status.tag);
    assert_eq!((inbox, comm.probe(Any, Any)), (vec![1; 12], None));
}

/// Every rank draws the same list of messages, and receives its own in a shuffled order.
fn random_traffic_matches_a_model(comm: &Comm) {
    let mut random = fastrand::Rng::with_seed(3);
    let messages: Vec<_> = (0..150)
        .map(|_| {
            let len = [0, 1, 100, 600, LARGE][random.usize(..5)];
            let tag = [0, 1, u32::MAX, 1 << 30][random.usize(..4)];
            (
                random.usize(..comm.size()),
                random.usize(..comm.size()),
                tag,
                len,
            )
        })
        .enumerate()
        .collect();
    for &(id, (from, to, tag, len)) in &messages {
        send!(
            comm,
            &values(from, id, len),
            to = (from == comm.rank()).then_some(to),
            tag = tag
        );
    }
    let mut due: Vec<_> = messages
        .into_iter()
        .filter(|(_, (_, to, ..))| *to == comm.rank())
        .collect();
    while let Some(&(_, (from, _, tag, _))) = random.choice(&due) {
        let any_tag = random.u8(..4) == 0;
        let first = due
            .iter()
            .position(|&(_, (f, _, t, _))| f == from && (any_tag || t == tag));
        let (id, (.., len)) = due.remove(first.unwrap());
        let mut inbox = vec![0.0; len];
        match (any_tag, random.bool()) {
            (true, _) => recv!(comm, &mut inbox, from = from, tag = Any),
            (false, true) => recv!(comm, &mut inbox, from = from, tag = tag, resize),
            (false, false) => recv!(comm, &mut inbox, from = from, tag = tag),
        }
        assert!(inbox == values(from, id, len));
    }
}

fn a_slow_peer_is_no_deadlock(comm: &Comm) {
    let mut value = comm.rank();
    if comm.rank() == 1 {
        std::thread::sleep(std::time::Duration::from_millis(350));
    }
    bcast!(comm, &mut value, root = 1);
    assert_eq!(value, 1);
}

/// Quadratic matching would take minutes here, and reach the time limit.
#[mdmp::distributed]
#[allow(clippy::needless_range_loop)]
fn many_transfers_are_in_flight(comm: &Comm) {
    const COUNT: usize = 100_000;
    let (left, right) = ring(comm);
    let out: Vec<_> = (0..COUNT).map(|i| i + comm.rank()).collect();
    let mut inbox = vec![0; COUNT];
    for i in 0..COUNT {
        send!(comm, &out[i], to = right, tag = i as u32);
    }
    for i in (0..COUNT).rev() {
        recv!(comm, &mut inbox[i], from = left, tag = i as u32);
    }
    assert!(
        inbox
            .iter()
            .enumerate()
            .all(|(i, &value)| value == i + left)
    );
}

fn a_message_exceeds_2_gib(comm: &Comm) {
    const LEN: usize = (2 << 30) + 4099;
    let marks = || {
        (0..LEN)
            .step_by(1_000_003)
            .chain([(1 << 30) - 1, 1 << 30, (2 << 30) - 1, 2 << 30, LEN - 1])
    };
    let mark = |at: usize| (at % 251 + 1) as u8;
    let mut data = vec![0_u8; LEN];
    if comm.rank() == 0 {
        marks().for_each(|at| data[at] = mark(at));
        send!(comm, &data, to = 1);
    } else {
        recv!(comm, &mut data, from = 0);
        assert!(marks().all(|at| data[at] == mark(at)));
    }
}
