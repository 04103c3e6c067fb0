//! The directives that move data without combining it.

use mdmp::prelude::*;
use ndarray::{Array2, s};

use super::{LENGTHS, blocks_for, blocks_from, on_each_engine, uneven};
use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(bcast_from_every_root).on(1..=7),
        case!(gather_to_every_root).on(1..=7),
        case!(scatter_from_every_root).on(1..=7),
        case!(allgather_in_every_form).on(1..=7),
        case!(alltoall_in_every_form).on(1..=10),
        case!(counts_are_in_the_buffers_own_elements).on(3..=3),
        case!(strided_views_and_odd_elements),
        case!(a_barrier_holds_every_rank).on(2..=7),
        case!(a_rank_forwards_while_it_waits_for_something_else).on(4..=4),
        case!(annotated_and_plain_ranks_mix).on(2..=4),
    ]
}

const STALE: f64 = -1.0;

fn bcast_from_every_root(comm: &Comm) {
    on_each_engine(comm, |comm| {
        for root in 0..comm.size() {
            for len in [0, 1, 7, 2 * LARGE + 1] {
                let sent = values(root, 0, len);
                let start = |stale| {
                    if comm.rank() == root {
                        sent.clone()
                    } else {
                        vec![STALE; stale]
                    }
                };
                let (mut fixed, mut resized) = (start(len), start(3));
                bcast!(comm, &mut fixed, root = root);
                bcast!(comm, &mut resized, root = root, resize);
                assert!(fixed == sent && resized == sent);
            }
        }
    });
}

fn gather_to_every_root(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        for (root, len) in (0..size).flat_map(|root| LENGTHS.map(|len| (root, len))) {
            let stale = |len| vec![STALE; if rank == root { len } else { 2 }];
            let check = |all: Vec<f64>, got: Vec<usize>, counts: &[usize]| {
                if rank == root {
                    assert!(all == blocks_for(root, counts) && got == counts);
                } else {
                    assert_eq!((all, got), (vec![STALE; 2], vec![9]));
                }
            };
            let (mut all, mut got) = (stale(len * size), vec![9]);
            gather!(
                comm,
                &values(rank, root, len),
                &mut all,
                root = root,
                got_counts = &mut got
            );
            check(all, got, &vec![len; size]);

            let counts = uneven(size, root, len);
            let part = values(rank, root, counts[rank]);
            let known = if rank == root { &counts[..] } else { &[] };
            let (mut all, mut got) = (stale(counts.iter().sum()), vec![9]);
            gather!(
                comm,
                &part,
                &mut all,
                root = root,
                counts = known,
                got_counts = &mut got
            );
            check(all, got, &counts);

            let (mut all, mut got) = (stale(5), vec![9]);
            gather!(
                comm,
                &part,
                &mut all,
                root = root,
                resize,
                got_counts = &mut got
            );
            check(all, got, &counts);
        }
    });
}

fn scatter_from_every_root(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        for (root, len) in (0..size).flat_map(|root| LENGTHS.map(|len| (root, len))) {
            let at_root = |counts: Vec<usize>| if rank == root { counts } else { Vec::new() };
            let all = blocks_from(root, &at_root(vec![len; size]));
            let (mut fixed, mut resized) = (vec![STALE; len], vec![STALE; 3]);
            scatter!(comm, &all, &mut fixed, root = root);
            scatter!(comm, &all, &mut resized, root = root, resize);
            assert!(fixed == values(root, rank, len) && resized == fixed);

            let own = uneven(size, root, len)[rank];
            let counts = at_root(uneven(size, root, len));
            let (all, mut fixed) = (blocks_from(root, &counts), vec![STALE; own]);
            scatter!(comm, &all, &mut fixed, root = root, counts = &counts);
            scatter!(
                comm,
                &all,
                &mut resized,
                root = root,
                counts = &counts,
                resize
            );
            assert!(fixed == values(root, rank, own) && resized == fixed);
        }
    });
}

fn allgather_in_every_form(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        for len in LENGTHS {
            for (is_even, counts) in [(true, vec![len; size]), (false, uneven(size, 1, len))] {
                let (part, expected) = (values(rank, 0, counts[rank]), blocks_for(0, &counts));
                let mut all = vec![STALE; expected.len()];
                let (mut in_place, start) = (all.clone(), counts[..rank].iter().sum::<usize>());
                in_place[start..][..part.len()].copy_from_slice(&part);
                if is_even {
                    allgather!(comm, &part, &mut all);
                    allgather!(comm, &mut in_place);
                } else {
                    allgather!(comm, &part, &mut all, counts = &counts);
                    allgather!(comm, &mut in_place, counts = &counts);
                }
                assert!(all == expected && in_place == expected);

                let (mut all, mut grown, mut got) = (vec![STALE; 3], part.clone(), vec![9]);
                allgather!(comm, &part, &mut all, resize, got_counts = &mut got);
                allgather!(comm, &mut grown, resize);
                assert!(all == expected && grown == expected && got == counts);
            }
        }
    });
}

fn alltoall_in_every_form(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        for len in LENGTHS {
            let counts = vec![len; size];
            let (mut out, expected) = (blocks_from(rank, &counts), blocks_for(rank, &counts));
            let mut inbox = vec![STALE; out.len()];
            alltoall!(comm, &out, &mut inbox);
            alltoall!(comm, &mut out);
            assert!(inbox == expected && out == expected);

            let counts = uneven(size, rank, len);
            let mut both = blocks_from(rank, &counts);
            alltoall!(comm, &mut both, send_counts = &counts);
            assert!(both == blocks_for(rank, &counts));

            let count = |from: usize, to: usize| (from + 2 * to) % 4 * len;
            let sends: Vec<_> = (0..size).map(|to| count(rank, to)).collect();
            let receives: Vec<_> = (0..size).map(|from| count(from, rank)).collect();
            let (mut out, expected) = (blocks_from(rank, &sends), blocks_for(rank, &receives));
            let (mut fixed, mut got) = (vec![STALE; expected.len()], Vec::new());
            alltoall!(
                comm,
                &out,
                &mut fixed,
                send_counts = &sends,
                recv_counts = &receives
            );
            alltoall!(
                comm,
                &out,
                &mut inbox,
                send_counts = &sends,
                resize,
                got_counts = &mut got
            );
            alltoall!(comm, &mut out, send_counts = &sends, resize);
            assert!(fixed == expected && inbox == expected && out == expected && got == receives);
        }
    });
}

fn counts_are_in_the_buffers_own_elements(comm: &Comm) {
    let rank = comm.rank();
    let (mut rows, mut got) = (Vec::<[usize; 2]>::new(), Vec::new());
    allgather!(
        comm,
        &vec![rank; 2 * rank],
        &mut rows,
        resize,
        got_counts = &mut got
    );
    assert_eq!(
        (&rows[..], &got[..]),
        (&[[1, 1], [2, 2], [2, 2]][..], &[0, 1, 2][..])
    );

    let mut flat = [0; 6];
    allgather!(comm, &vec![[rank; 2]; rank], &mut flat, counts = &[0, 2, 4]);
    assert_eq!(flat, [1, 1, 2, 2, 2, 2]);

    let (mut one, mut column) = (0, [0; 3]);
    scatter!(comm, &[10, 11, 12], &mut one, root = 1);
    alltoall!(comm, &[rank, rank + 3, rank + 6], &mut column);
    assert_eq!(
        (one, column),
        (10 + rank, [0, 1, 2].map(|from| from + 3 * rank))
    );
}

fn strided_views_and_odd_elements(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        let out = Array2::from_shape_fn((size, 2), |(to, column)| 100 * rank + 10 * to + column);
        let mut inbox = Array2::from_elem((size, 3), 7);
        alltoall!(comm, &out.column(1), &mut inbox.slice_mut(s![.., 2]));
        let expected = |(from, column)| {
            if column == 2 {
                100 * from + 10 * rank + 1
            } else {
                7
            }
        };
        assert_eq!(inbox, Array2::from_shape_fn((size, 3), expected));

        let mut flags = vec![(false, 0_u64); size];
        allgather!(comm, &(rank % 2 == 1, rank as u64), &mut flags);
        assert!((0..size).all(|from| flags[from] == (from % 2 == 1, from as u64)));

        let mut units = Vec::new();
        allgather!(comm, &vec![(); rank + 1], &mut units, resize);
        assert_eq!(units.len(), size * (size + 1) / 2);
    });
}

/// Each rank in turn comes late, and no other may leave before it has entered.
fn a_barrier_holds_every_rank(comm: &Comm) {
    on_each_engine(comm, |comm| {
        for late in 0..comm.size() {
            let mut entered = 0;
            if comm.rank() == late {
                std::thread::sleep(std::time::Duration::from_millis(5));
                entered = now();
            }
            barrier!(comm);
            let left = now();
            bcast!(comm, &mut entered, root = late);
            assert!(left >= entered);
        }
    });
}

/// A clock that the processes of one machine share.
fn now() -> u128 {
    let since = std::time::UNIX_EPOCH.elapsed();
    since.expect("it is after 1970").as_nanos()
}

/// Rank 3 gets the broadcast through rank 2, which is by then blocked on a message from rank 3.
fn a_rank_forwards_while_it_waits_for_something_else(comm: &Comm) {
    use mdmp::__private::{bcast, resizable};
    let mut data = values(0, 0, if comm.rank() == 0 { LARGE } else { 0 });
    // SAFETY: the request is waited for below.
    let request = unsafe { bcast(comm, 0).start_in_place(resizable(&mut data)) };
    recv!(comm, &mut 0, from = (comm.rank() == 2).then_some(3));
    request.wait();
    send!(comm, &0, to = (comm.rank() == 3).then_some(2));
    assert!(data == values(0, 0, LARGE));
}

fn annotated_and_plain_ranks_mix(comm: &Comm) {
    macro_rules! body {
        ($(#[$attribute:meta])* $name:ident) => {
            $(#[$attribute])*
            fn $name(comm: &Comm, left: usize, right: usize) -> (f64, Vec<usize>, usize) {
                let (rank, mut all, mut neighbour) = (comm.rank(), Vec::new(), 0);
                let mut total = 0.1 * (rank + 1) as f64;
                allreduce!(comm, &mut total, op = Sum);
                allgather!(comm, &vec![rank; rank], &mut all, resize);
                send!(comm, &rank, to = right);
                recv!(comm, &mut neighbour, from = left);
                (total, all, neighbour)
            }
        };
    }
    body!(plain);
    body!(
        #[mdmp::distributed]
        annotated
    );
    let ((left, right), size) = (ring(comm), comm.size());
    on_each_engine(comm, |comm| {
        let expected = plain(comm, left, right);
        assert!((expected.0 - 0.05 * (size * (size + 1)) as f64).abs() < 1e-12);
        assert!(
            expected
                .1
                .iter()
                .copied()
                .eq((0..size).flat_map(|rank| vec![rank; rank]))
        );
        assert_eq!(expected.2, left);
        let mixed = if comm.rank() % 2 == 0 {
            annotated
        } else {
            plain
        };
        assert_eq!(mixed(comm, left, right), expected);
        assert_eq!(annotated(comm, left, right), expected);
    });
}
