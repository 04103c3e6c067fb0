//! Persistent requests.

use mdmp::persistent::{AnyRequest, Block, Persistent, start_all};
use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Hints, Result};

use super::{compose, fold, maps, on_each_engine, uneven};
use crate::allocations::assert_settles;
use crate::harness::{Case, LARGE, case, program, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(rooted_ones_give_fresh_data).on(1..=7),
        case!(the_others_give_fresh_data).on(1..=7),
        case!(blocks_of_different_types).on(1..=5),
        case!(an_operator_is_owned_and_applied_in_rank_order).on(1..=7),
        case!(a_barrier_is_not_passed_early).on(2..=4),
        case!(starts_come_in_different_orders).on(2..=4),
        case!(making_one_waits_for_nobody).on(2..=4),
        case!(one_is_made_while_directives_are_in_flight).on(2..=4),
        case!(sends_and_receives),
        case!(a_set_hands_back_whichever_completes).on(3..=3),
        case!(a_set_serves_each_in_turn),
        case!(forgotten_and_dropped_requests),
        case!(the_requests_hints_win).on(2..=2),
        case!(bad_arguments_are_errors).on(2..=3),
        case!(a_start_stops_allocating).on(2..=2).alone(),
        program!(a_request_outlives_its_run),
    ]
}

/// Makes three starts, each with another input, and compares each output with `expected`.
pub fn check_rounds(
    request: Result<Persistent<f64>>,
    input: impl Fn(usize) -> Vec<f64>,
    expected: impl Fn(usize) -> Vec<f64>,
) {
    let mut request = request.unwrap();
    for round in 1..=3 {
        request.input_mut().copy_from_slice(&input(round));
        let is_right = request.start().wait() == expected(round);
        assert!(is_right, "{request:?} is wrong in round {round}");
    }
}

/// What `from` has for `to` in a round.
pub fn block(round: usize, from: usize, to: usize, len: usize) -> Vec<f64> {
    values(from, 10 * to + round, len)
}

fn joined(counts: &[usize], block: impl Fn(usize, usize) -> Vec<f64>) -> Vec<f64> {
    let blocks = counts.iter().enumerate();
    blocks.flat_map(|(rank, &len)| block(rank, len)).collect()
}

fn sum(round: usize, ranks: usize, len: usize) -> Vec<f64> {
    fold(ranks, |rank| block(round, rank, 0, len), |a, b| a + b)
}

fn rooted_ones_give_fresh_data(comm: &Comm) {
    let (rank, size, hints) = (comm.rank(), comm.size(), &Hints::new());
    on_each_engine(comm, |comm| {
        for (root, len) in (0..size).flat_map(|root| [0, 3, 2_101].map(|len| (root, len))) {
            let at_root = |all: Vec<f64>| if rank == root { all } else { Vec::new() };
            let own = |round| block(round, rank, 0, len);
            check_rounds(comm.bcast_init(len, root, hints), own, |round| {
                block(round, root, 0, len)
            });
            check_rounds(comm.reduce_init(len, Sum, root, hints), own, |round| {
                at_root(sum(round, size, len))
            });
            for (is_even, counts) in [(true, vec![len; size]), (false, uneven(size, root, len))] {
                let (len, known) = (counts[rank], if rank == root { &counts[..] } else { &[] });
                let (gather, scatter) = if is_even {
                    (
                        comm.gather_init(len, root, hints),
                        comm.scatter_init(len, root, hints),
                    )
                } else {
                    (
                        comm.gatherv_init(len, known, root, hints),
                        comm.scatterv_init(len, known, root, hints),
                    )
                };
                let own = |round| block(round, rank, root, len);
                let all =
                    |round| at_root(joined(&counts, |rank, len| block(round, rank, root, len)));
                check_rounds(gather, own, all);
                check_rounds(scatter, all, own);
            }
        }
    });
}

fn the_others_give_fresh_data(comm: &Comm) {
    let (rank, size, hints) = (comm.rank(), comm.size(), &Hints::new());
    on_each_engine(comm, |comm| {
        for len in [0, 3, 9_001] {
            let own = |round| block(round, rank, 0, len);
            check_rounds(comm.allreduce_init(len, Sum, hints), own, |round| {
                sum(round, size, len)
            });
            check_rounds(comm.scan_init(len, Sum, hints), own, |round| {
                sum(round, rank + 1, len)
            });
            let before = |round| {
                if rank > 0 {
                    sum(round, rank, len)
                } else {
                    vec![0.0; len]
                }
            };
            check_rounds(comm.exscan_init(len, Sum, hints), own, before);

            for is_even in [true, false] {
                let count = |from: usize, to: usize| {
                    if is_even {
                        len
                    } else {
                        (from + 2 * to) % 3 * len
                    }
                };
                let counts: Vec<_> = (0..size).map(|from| count(from, 2)).collect();
                let sends: Vec<_> = (0..size).map(|to| count(rank, to)).collect();
                let receives: Vec<_> = (0..size).map(|from| count(from, rank)).collect();
                let [allgather, alltoall, reduce_scatter] = if is_even {
                    [
                        comm.allgather_init(len, hints),
                        comm.alltoall_init(len, hints),
                        comm.reduce_scatter_block_init(len, Sum, hints),
                    ]
                } else {
                    [
                        comm.allgatherv_init(&counts, hints),
                        comm.alltoallv_init(&sends, &receives, hints),
                        comm.reduce_scatter_init(&counts, Sum, hints),
                    ]
                };
                check_rounds(
                    allgather,
                    |round| block(round, rank, 0, counts[rank]),
                    |round| joined(&counts, |from, len| block(round, from, 0, len)),
                );
                check_rounds(
                    alltoall,
                    |round| joined(&sends, |to, len| block(round, rank, to, len)),
                    |round| joined(&receives, |from, len| block(round, from, rank, len)),
                );
                let (total, start) = (counts.iter().sum(), counts[..rank].iter().sum());
                check_rounds(
                    reduce_scatter,
                    |round| block(round, rank, 0, total),
                    |round| sum(round, size, total)[start..][..counts[rank]].to_vec(),
                );
            }
        }
    });
}

fn blocks_of_different_types(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let describe = |from: usize, to: usize| match (from + 2 * to) % 3 {
        0 => Block::of::<bool>(1 + from),
        1 => Block::of::<[u128; 2]>(1 + 300 * to),
        _ => Block::of::<()>(to),
    };
    let send: Vec<_> = (0..size).map(|to| describe(rank, to)).collect();
    let receive: Vec<_> = (0..size).map(|from| describe(from, rank)).collect();
    on_each_engine(comm, |comm| {
        let mut request = comm.alltoallw_init(&send, &receive, &Hints::new()).unwrap();
        for round in 1..=3 {
            for to in 0..size {
                match (rank + 2 * to) % 3 {
                    0 => request.input_block_mut(to).fill(round != 2),
                    1 => request.input_block_mut(to).fill([round, rank as u128]),
                    _ => {}
                }
            }
            let done = request.start().wait();
            for from in 0..size {
                match (from + 2 * rank) % 3 {
                    0 => assert_eq!(done.output_block::<bool>(from), vec![round != 2; 1 + from]),
                    1 => assert!(
                        done.output_block::<[u128; 2]>(from)
                            == vec![[round, from as u128]; 1 + 300 * rank]
                    ),
                    _ => assert_eq!(done.output_block::<()>(from).len(), rank),
                }
            }
        }
    });
}

fn an_operator_is_owned_and_applied_in_rank_order(comm: &Comm) {
    let witness = std::rc::Rc::new(());
    let held = std::rc::Rc::clone(&witness);
    let op = move |a, b| {
        assert_eq!(std::rc::Rc::strong_count(&held), 2);
        compose(a, b)
    };
    let mut request = comm.allreduce_init(5, op, &Hints::new()).unwrap();
    for round in 0..3 {
        request
            .input_mut()
            .copy_from_slice(&maps(comm.rank() + round, 5));
        let expected = fold(comm.size(), |rank| maps(rank + round, 5), compose);
        assert_eq!(request.start().wait(), expected);
    }
    drop(request);
    assert_eq!(std::rc::Rc::strong_count(&witness), 1);
}

/// Rank 0 starts only once all the others have found the barrier incomplete.
fn a_barrier_is_not_passed_early(comm: &Comm) {
    on_each_engine(comm, |comm| {
        let mut barrier = comm.barrier_init(&Hints::new()).unwrap();
        for _ in 0..3 {
            if comm.rank() == 0 {
                for _ in 1..comm.size() {
                    recv!(comm, &mut (), from = Any);
                }
            }
            let active = barrier.start();
            if comm.rank() > 0 {
                assert!((0..200).all(|_| !active.test()));
                send!(comm, &(), to = 0);
            }
            while !active.test() {
                std::thread::yield_now();
            }
            assert!(active.wait().is_empty());
        }
    });
}

fn starts_come_in_different_orders(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        let make = |_| {
            comm.allreduce_init::<f64>(LARGE, Sum, &Hints::new())
                .unwrap()
        };
        let mut requests = [0, 1, 2].map(make);
        for round in 0..3 {
            for (nth, request) in requests.iter_mut().enumerate() {
                request
                    .input_mut()
                    .copy_from_slice(&block(round + nth, rank, 0, LARGE));
            }
            let mut order: Vec<_> = requests.iter_mut().collect();
            order.rotate_left((rank + round) % 3);
            let active: Vec<_> = order.into_iter().map(Persistent::start).collect();
            let mut ranks = 1;
            allreduce!(comm, &mut ranks, op = Sum);
            drop(active);
            assert_eq!(ranks, size);
            assert!((0..3).all(|nth| requests[nth].output() == sum(round + nth, size, LARGE)));
        }
    });
}

/// Each rank makes its request only after the one before it has returned from doing so.
/// Every request is complete whenever the set looks.
fn a_set_serves_each_in_turn(comm: &Comm) {
    let rank = comm.rank();
    let mut requests = [0, 1, 2].map(|tag| comm.recv_init::<u32>(1, rank, tag).unwrap());
    (0..3).for_each(|tag| (0..5).for_each(|_| send!(comm, &tag, to = rank, tag = tag)));
    while comm.probe(rank, 2).is_none() {}
    let (mut set, mut served) = (start_all(&mut requests), Vec::new());
    for _ in 0..12 {
        while !set.test_all() {}
        let (_, request) = set.wait_any().unwrap();
        served.push(request.output()[0]);
        set.start(request);
    }
    assert_eq!(served, [0, 1, 2].repeat(4));
    while !set.test_all() {}
    let rest: Vec<_> = set
        .wait_some()
        .iter()
        .map(|(nth, it)| (*nth, it.output()[0]))
        .collect();
    assert!(rest == [(0, 0), (1, 1), (2, 2)] && set.wait_some().is_empty());
}

fn making_one_waits_for_nobody(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        recv!(comm, &mut (), from = rank.checked_sub(1));
        let mut all = comm.allgather_init(1, &Hints::new()).unwrap();
        let mut most = comm.allreduce_init(1, Max, &Hints::new()).unwrap();
        send!(comm, &(), to = Some(rank + 1).filter(|&next| next < size));
        (all.input_mut()[0], most.input_mut()[0]) = (rank, rank as i32);
        let set = start_all([&mut all as &mut dyn AnyRequest, &mut most]);
        while !set.test_all() {
            std::thread::yield_now();
        }
        set.wait_all();
        assert!(all.output().iter().copied().eq(0..size));
        assert_eq!(most.output(), [size as i32 - 1]);
    });
}

fn one_is_made_while_directives_are_in_flight(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        let (mut before, mut after) = (1, 2);
        let request = comm.region(|r| {
            r.allreduce_in_place(&mut before, Sum);
            let request = comm.allreduce_init(4, Sum, &Hints::new());
            r.allreduce_in_place(&mut after, Sum);
            request
        });
        assert_eq!((before, after), (size, 2 * size));
        check_rounds(
            request,
            |round| block(round, rank, 0, 4),
            |round| sum(round, size, 4),
        );
    });
}

fn sends_and_receives(comm: &Comm) {
    let ((left, right), rank) = (ring(comm), comm.rank());
    for len in [0, 3, LARGE] {
        let mut out = comm.send_init::<f64>(len, right, 7).unwrap();
        let mut inbox = comm.recv_init::<f64>(len, Any, Any).unwrap();
        assert_eq!(inbox.status(), None);
        for round in 0..3 {
            out.input_mut().copy_from_slice(&values(rank, round, len));
            start_all([&mut inbox, &mut out]).wait_all();
            assert!(inbox.output() == values(left, round, len));
            let status = inbox.status().unwrap();
            assert_eq!((status.source, status.tag, status.len), (left, 7, len));
        }
        let mut plain = Vec::<f64>::new();
        out.start().wait();
        send!(comm, &values(rank, 9, len), to = right, tag = 7);
        recv!(comm, &mut plain, from = left, tag = 7, resize);
        assert!(plain == values(left, 2, len) && inbox.start().wait() == values(left, 9, len));
    }
    let mut nobody = comm.recv_init::<u8>(2, None, 0).unwrap();
    assert_eq!(nobody.start().wait(), [0, 0]);
    assert!(comm.send_init::<u8>(2, None, 0).unwrap().start().test());
}

/// Rank 0 calls for each message in turn, so it knows which request must complete.
fn a_set_hands_back_whichever_completes(comm: &Comm) {
    let calls = [2, 2, 1, 2];
    if comm.rank() > 0 {
        for _ in calls.iter().filter(|&&called| called == comm.rank()) {
            let mut turn = 0_usize;
            recv!(comm, &mut turn, from = 0);
            send!(comm, &turn, to = 0);
        }
        return;
    }
    let mut requests = [1, 2].map(|from| comm.recv_init::<usize>(1, from, 0).unwrap());
    let mut set = start_all(&mut requests);
    for (turn, called) in calls.into_iter().enumerate() {
        assert!(set.test_any().is_none() && !set.test_all());
        send!(comm, &turn, to = called);
        let (index, request) = set.wait_any().unwrap();
        assert_eq!((index, request.output()), (called - 1, &[turn][..]));
        if turn < 2 {
            assert_eq!(set.start(request), index);
        }
    }
    assert!(set.is_empty() && set.wait_any().is_none());
}

fn forgotten_and_dropped_requests(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        let mut requests = [0, 1].map(|_| {
            comm.allreduce_init::<f64>(LARGE, Sum, &Hints::new())
                .unwrap()
        });
        for round in 0..3 {
            requests[0]
                .input_mut()
                .copy_from_slice(&block(round, rank, 0, LARGE));
            std::mem::forget(requests[0].start());
        }
        assert!(requests[0].output() == sum(2, size, LARGE));
        std::mem::forget(start_all(&mut requests));
        requests.rotate_left(rank % 2);
        drop(requests);
        // More than a library could hold if a drop did not free them.
        for round in 0..if size == 2 { 3_000 } else { 3 } {
            let mut request = comm.allreduce_init(1, Sum, &Hints::new()).unwrap();
            if round % 1_000 == 2 {
                request.input_mut()[0] = round;
                assert_eq!(request.start().wait(), [round * size]);
            }
        }
    });
}

/// Ranks that chose different engines would not match.
fn the_requests_hints_win(comm: &Comm) {
    let comm = comm.duplicate();
    let engines = [CollectiveEngine::Native, CollectiveEngine::Portable];
    comm.set_hints(&Hints::new().set("shade", "red").set("size", "2"));
    comm.set_hints(
        &Hints::new()
            .engine(engines[comm.rank()])
            .set("shade", "blue"),
    );
    assert_eq!(
        [comm.hints().get("shade"), comm.hints().get("size")],
        [Some("blue"), Some("2")]
    );
    for engine in engines {
        let unstorable = Hints::new()
            .set("k".repeat(999), "v")
            .set("k", "v".repeat(9_999));
        let hints = unstorable.set("", "").set("nul\0", "\0").engine(engine);
        let input = |round| block(round, comm.rank(), 0, 2);
        check_rounds(comm.allreduce_init(2, Sum, &hints), input, |round| {
            sum(round, 2, 2)
        });
    }
}

fn bad_arguments_are_errors(comm: &Comm) {
    #[track_caller]
    fn refuses<T>(request: Result<Persistent<T>>, text: &str) {
        let error = request.unwrap_err().to_string();
        assert!(
            error.contains(text) && error.contains("persistent.rs:"),
            "{error}"
        );
    }
    let (size, hints) = (comm.size(), &Hints::new());
    let (ones, twos) = (vec![1; size], vec![2; size]);
    refuses(
        comm.bcast_init::<u8>(1, size, hints),
        "(`root`), but the communicator's ranks are 0 to",
    );
    refuses(
        comm.reduce_init::<u8>(1, Sum, usize::MAX, hints),
        "(`root`)",
    );
    refuses(comm.send_init::<u8>(1, 9, 0), "names rank 9 (`to`)");
    refuses(comm.recv_init::<u8>(1, 9, 0), "names rank 9 (`from`)");
    refuses(
        comm.allgatherv_init::<u8>(&[1], hints),
        "1 values in `counts`",
    );
    refuses(
        comm.alltoallv_init::<u8>(&ones, &twos, hints),
        "sends 1 × u8 to its own rank",
    );
    refuses(comm.alltoallw_init(&[], &[], hints), "0 blocks in `send`");
    refuses(
        comm.allreduce_init::<u64>(usize::MAX / 4, Sum, hints),
        "too large",
    );
    refuses(
        comm.alltoall_init::<u8>(usize::MAX / 2 + 1, hints),
        "too large",
    );
    refuses(comm.allgather_init::<u8>(1 << 60, hints), "too large");
    refuses(
        comm.reduce_scatter_init::<u8>(&vec![usize::MAX; size], Sum, hints),
        "too large",
    );

    // Only the root can see this one, and the ranks' later requests still pair up.
    let request = comm.gatherv_init::<u8>(1, &twos, 0, hints);
    assert_eq!(request.is_err(), comm.rank() == 0);
    let input = |round| block(round, comm.rank(), 0, 1);
    check_rounds(comm.allreduce_init(1, Sum, hints), input, |round| {
        sum(round, size, 1)
    });
}

fn a_start_stops_allocating(comm: &Comm) {
    let mut request = comm.allreduce_init::<f64>(1, Max, &Hints::new()).unwrap();
    assert_settles(comm, || {
        request.input_mut()[0] = request.start().wait()[0] + 1.0
    });
}

fn a_request_outlives_its_run() {
    let request = mdmp::run(|comm| {
        let native = Hints::new().engine(CollectiveEngine::Native);
        let mut request = comm.allreduce_init::<u32>(1, Sum, &native).unwrap();
        request.input_mut()[0] = 21;
        request.start().wait();
        request
    });
    assert_eq!(request.output(), [42]);
}
