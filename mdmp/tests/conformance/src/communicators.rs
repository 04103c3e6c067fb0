//! `split` and `duplicate`.

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_communicator_may_be_any_expression),
        case!(split_orders_by_key_and_then_by_rank).on(1..=7),
        case!(communicators_keep_their_messages_apart),
        case!(ranks_drop_communicators_in_any_order),
        case!(more_communicators_than_mpi_has_come_and_go)
            .on(2..=2)
            .alone(),
    ]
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
