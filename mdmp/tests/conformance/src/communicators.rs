//! Making communicators from others, and agreeing on an error.

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_communicator_may_be_any_expression),
        case!(split_orders_by_key_and_then_by_rank).on(1..=7),
        case!(ranks_may_stay_out_of_a_split).on(1..=5),
        case!(one_host_is_one_node).on_one_host(),
        case!(one_host_is_one_node)
            .on_one_host()
            .on(3..=3)
            .with(&[("MDMP_SHARED_MEMORY", "0")]),
        case!(one_error_reaches_all),
        case!(communicators_keep_their_messages_apart),
        case!(ranks_drop_communicators_in_any_order),
        case!(more_communicators_than_mpi_has_come_and_go)
            .on(2..=2)
            .alone(),
    ]
}

/// The ranks of a part, as the whole numbers them.
fn members(whole: &Comm, part: &Comm) -> Vec<usize> {
    let mut all = vec![0; part.size()];
    allgather!(part, &whole.rank(), &mut all);
    all
}

fn ranks_may_stay_out_of_a_split(comm: &Comm) {
    // The colour is also the number of a rank that stays out.
    let odd = comm.split_optional(
        (comm.rank() % 2 == 1).then_some(0),
        comm.size() - comm.rank(),
    );
    let expected = Vec::from_iter((1..comm.size()).step_by(2).rev());
    assert_eq!(
        odd.map(|it| members(comm, &it)),
        expected.contains(&comm.rank()).then_some(expected)
    );
    assert!(comm.split_optional(None, 0).is_none());
}

fn one_host_is_one_node(comm: &Comm) {
    let reversed = comm.split(0, comm.size() - comm.rank());
    assert!(
        members(comm, &reversed.split_shared())
            .into_iter()
            .eq((0..comm.size()).rev())
    );
}

fn one_error_reaches_all(comm: &Comm) {
    assert_eq!(comm.agree(Ok::<_, String>(comm.rank())), Ok(comm.rank()));
    let first = comm.size() / 2;
    let outcome = if comm.rank() < first {
        Ok(())
    } else {
        Err(format!("no fïle {}\n{{}}", comm.rank()))
    };
    let text = comm.agree(outcome).unwrap_err().to_string();
    assert!(
        text.ends_with(&format!("rank {first} failed: no fïle {first}\n{{}}")),
        "{text}"
    );
}

fn split_orders_by_key_and_then_by_rank(comm: &Comm) {
    type Rule = fn(usize) -> usize;
    let rules: [(Rule, Rule); 4] = [
        (|r| r % 2, |r| r),
        (|r| usize::MAX - r / 3, |r| 100 - r),
        (|_| 0, |r| r * 5 % 3),
        (|r| r, |_| 0),
    ];
    for (color, key) in rules {
        let mut members: Vec<_> = (0..comm.size())
            .filter(|&r| color(r) == color(comm.rank()))
            .collect();
        members.sort_by_key(|&r| (key(r), r));
        let part = comm.split(color(comm.rank()), key(comm.rank()));
        assert_eq!(
            (part.size(), members[part.rank()]),
            (members.len(), comm.rank())
        );
        let (left, right) = ring(&part);
        let (mut sender, mut who) = (0, 0);
        send!(part, &comm.rank(), to = right);
        recv!(part, &mut sender, from = Any, source = &mut who);
        assert_eq!((who, sender), (left, members[left]));
        let mut total = comm.rank();
        allreduce!(part.duplicate(), &mut total, op = Sum);
        assert_eq!(total, members.iter().sum::<usize>());
    }
}

fn communicators_keep_their_messages_apart(comm: &Comm) {
    // Rank 0 has made one more than the others, which must still agree on the next.
    let alone = comm.split(comm.rank(), 0);
    let _extra = (comm.rank() == 0).then(|| alone.duplicate());
    let (twins, (left, right)) = ([comm.duplicate(), comm.duplicate()], ring(comm));
    let all = [comm, &twins[0], &twins[1]];
    for len in [1, LARGE] {
        for (message, comm) in all.into_iter().enumerate() {
            send!(comm, &values(comm.rank(), message, len), to = right);
        }
        for (message, comm) in all.into_iter().enumerate().rev() {
            let mut inbox = vec![0.0; len];
            recv!(comm, &mut inbox, from = left, tag = Any);
            assert!(inbox == values(left, message, len));
        }
    }
}

fn ranks_drop_communicators_in_any_order(comm: &Comm) {
    let mut comms: Vec<_> = (0..4).map(|_| Some(comm.duplicate())).collect();
    for i in 0..4 {
        comms[(i + comm.rank()) % 4] = None;
        let mut count = 1;
        allreduce!(comm.duplicate(), &mut count, op = Sum);
        assert_eq!(count, comm.size());
    }
}

fn more_communicators_than_mpi_has_come_and_go(comm: &Comm) {
    for round in 0..1200 {
        let inner = comm.split(0, 0).duplicate();
        let mut value = round * comm.rank();
        bcast!(inner, &mut value, root = 1);
        assert_eq!(value, round);
    }
}

#[mdmp::distributed]
fn the_communicator_may_be_any_expression(comm: &Comm) {
    fn second<T>(_: T, second: T) -> T {
        second
    }
    let (twin, rank, mut got) = (comm.duplicate(), comm.rank(), 0);
    send!(second(comm, &twin), &7, to = rank);
    recv!(if rank < 99 { &twin } else { comm }, &mut got, from = rank);
    assert_eq!(got, 7);
}
