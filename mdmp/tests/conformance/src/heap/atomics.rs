//! Atomics, signals and waiting. A host is near itself, so with far peers one word gets both kinds.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use mdmp::heap::{Signal, Until};
use mdmp::prelude::*;

use super::{Bodies, bodies, fetch, heap};
use crate::harness::{LARGE, ring, values};

pub const BODIES: Bodies = bodies![
    each_operation_agrees_with_the_standard_one,
    contended_tickets_are_each_drawn_once,
    contended_swaps_and_bits_lose_nothing,
    contended_floats_lose_nothing,
    any_of_several_flags_ends_a_wait,
    a_lock_protects_puts_and_gets,
    a_signal_follows_its_data,
    a_fence_orders_a_flag_behind_its_data,
    a_rank_spins_on_a_flag_with_no_other_call,
    slow_wakings_are_no_deadlock,
];

fn contended_floats_lose_nothing(comm: &Comm) {
    let heap = heap(comm);
    let (wide, narrow) = (heap.alloc::<f64>(1).unwrap(), heap.alloc::<f32>(2).unwrap());
    for _ in 0..100 {
        heap.fetch_add(wide.on(0), 0.5);
        heap.fetch_add(narrow.on(0).at(0), -0.25);
    }
    heap.barrier();
    assert_eq!(heap.load(wide.on(0)), 50.0 * comm.size() as f64);
    assert_eq!(
        fetch(&heap, narrow.on(0)),
        [-25.0 * comm.size() as f32, 0.0]
    );
    heap.barrier();
    // Bits are compared, so NaN equals itself and the two zeros differ.
    let word = wide.on(ring(comm).1);
    heap.store(word, f64::NAN);
    assert!(heap.compare_exchange(word, f64::NAN, -0.0).is_ok());
    assert!(heap.compare_exchange(word, 0.0, 1.0).is_err());
    assert!(heap.swap(word, 2.0).is_sign_negative());
}

fn any_of_several_flags_ends_a_wait(comm: &Comm) {
    let heap = heap(comm);
    let flags = heap.alloc::<i32>(comm.size()).unwrap();
    heap.store(flags.on(0).at(comm.rank()), -1 - comm.rank() as i32);
    if comm.rank() == 0 {
        let mut seen = vec![0; comm.size()];
        for _ in 0..comm.size() {
            let (index, value) = heap.wait_until_any(flags.own(), Until::AtMost(-1));
            seen[index] += value;
            heap.store(flags.own().at(index), 0);
        }
        assert!(seen.into_iter().eq((1..=comm.size() as i32).map(|it| -it)));
    }
}

fn each_operation_agrees_with_the_standard_one(comm: &Comm) {
    let (heap, (_, right)) = (heap(comm), ring(comm));
    let mut random = fastrand::Rng::with_seed(5);
    macro_rules! compare {
        ($word:ident, $atomic:ident) => {
            let words = heap.alloc::<$word>(3).unwrap().on(right);
            let (word, model) = (words.at(1), $atomic::new(0));
            for round in 0..40 {
                let value = random.$word(..);
                let guess = [value, model.load(Relaxed)][round / 8 % 2];
                match round % 8 {
                    0 => assert_eq!(heap.load(word), model.load(Relaxed)),
                    1 => assert_eq!(heap.swap(word, value), model.swap(value, Relaxed)),
                    2 => assert_eq!(heap.fetch_add(word, value), model.fetch_add(value, Relaxed)),
                    3 => assert_eq!(heap.fetch_and(word, value), model.fetch_and(value, Relaxed)),
                    4 => assert_eq!(heap.fetch_or(word, value), model.fetch_or(value, Relaxed)),
                    5 => assert_eq!(heap.fetch_xor(word, value), model.fetch_xor(value, Relaxed)),
                    6 => assert_eq!(
                        heap.compare_exchange(word, guess, !value),
                        model.compare_exchange(guess, !value, Relaxed, Relaxed)
                    ),
                    _ => {
                        assert_eq!(fetch(&heap, words), [0, model.swap(value, Relaxed), 0]);
                        heap.store(word, value);
                    }
                }
            }
        };
    }
    compare!(u64, AtomicU64);
    compare!(i32, AtomicI32);
}

/// The host goes on drawing until all the others have finished, so it contends with each draw.
fn contended_tickets_are_each_drawn_once(comm: &Comm) {
    let heap = heap(comm);
    let words = heap.alloc::<usize>(2).unwrap().on(0);
    let (next, finished) = (words.at(0), words.at(1));
    let mut drawn: Vec<_> = (0..150).map(|_| heap.fetch_add(next, 1)).collect();
    heap.fetch_add(finished, 1);
    while comm.rank() == 0 && heap.load(finished) < comm.size() {
        if drawn.len() < 50_000 {
            drawn.push(heap.fetch_add(next, 1));
        }
    }
    let mut all = Vec::<usize>::new();
    allgather!(comm, &drawn, &mut all, resize);
    all.sort_unstable();
    assert!(all.iter().copied().eq(0..heap.load(next)));
}

fn contended_swaps_and_bits_lose_nothing(comm: &Comm) {
    let (heap, rank, size) = (heap(comm), comm.rank() as u32, comm.size() as u32);
    let words = heap.alloc::<u32>(3).unwrap().on(comm.size() - 1);
    let (counter, baton, bits) = (words.at(0), words.at(1), words.at(2));
    let (mut seen, mut taken, bit) = (0, 0, 1 << rank);
    for round in 0..50 {
        while let Err(actual) = heap.compare_exchange(counter, seen, seen + 1) {
            seen = actual;
        }
        taken += heap.swap(baton, rank * 50 + round);
        assert_eq!(heap.fetch_or(bits, bit) & bit, 0);
        assert_eq!(heap.fetch_and(bits, !bit) & bit, bit);
    }
    heap.fetch_xor(bits, bit);
    allreduce!(comm, &mut taken, op = Sum);
    heap.barrier();
    let last = (0..50 * size).sum::<u32>() - taken;
    assert_eq!(fetch(&heap, words), [50 * size, last, (1 << size) - 1]);
}

fn a_lock_protects_puts_and_gets(comm: &Comm) {
    let heap = heap(comm);
    let lock = heap.alloc::<u32>(1).unwrap().on(0);
    let totals = heap.alloc::<f64>(100).unwrap().on(comm.size() - 1);
    for _ in 0..15 {
        while heap.compare_exchange(lock, 0, 1).is_err() {}
        let more: Vec<_> = fetch(&heap, totals).iter().map(|it| it + 0.5).collect();
        put!(heap, &more, to = totals);
        heap.quiet();
        heap.store(lock, 0);
    }
    heap.barrier();
    assert_eq!(fetch(&heap, totals), [7.5 * comm.size() as f64; 100]);
}

fn a_signal_follows_its_data(comm: &Comm) {
    let (heap, (left, right)) = (heap(comm), ring(comm));
    let (inbox, flags) = (
        heap.alloc::<f64>(LARGE).unwrap(),
        heap.alloc::<i64>(2).unwrap(),
    );
    let (full, empty) = (flags.handle().at(0), flags.handle().at(1));
    for (round, len) in (1..).zip([1, LARGE, 0, 300, LARGE, 2]) {
        let (ours, to) = (values(comm.rank(), len, len), inbox.on(right).slice(..len));
        heap.put_signal(&ours, to, full.on(right), Signal::Add(1));
        assert_eq!(
            heap.wait_until(full.on(comm.rank()), Until::AtLeast(round)),
            round
        );
        assert!(fetch(&heap, inbox.own().slice(..len)) == values(left, len, len));
        heap.put_signal(
            &ours[..0],
            inbox.on(left).slice(..0),
            empty.on(left),
            Signal::Set(-round),
        );
        assert_eq!(
            heap.wait_until(empty.on(comm.rank()), Until::AtMost(-round)),
            -round
        );
    }
}

fn a_fence_orders_a_flag_behind_its_data(comm: &Comm) {
    let (heap, (left, right)) = (heap(comm), ring(comm));
    let (inbox, flag) = (
        heap.alloc::<f64>(LARGE).unwrap(),
        heap.alloc::<u32>(1).unwrap(),
    );
    for (round, len) in (1..).zip([LARGE, 3, LARGE]) {
        put!(
            heap,
            &values(comm.rank(), round, len),
            to = inbox.on(right).slice(..len)
        );
        heap.fence();
        put!(heap, &(round as u32), to = flag.on(right));
        let seen = heap.wait_until(flag.own(), Until::NotEqual(round as u32 - 1));
        assert_eq!(seen, round as u32);
        assert!(fetch(&heap, inbox.own().slice(..len)) == values(left, round, len));
        heap.barrier();
    }
}

fn a_rank_spins_on_a_flag_with_no_other_call(comm: &Comm) {
    let (heap, (_, right), rank) = (heap(comm), ring(comm), comm.rank());
    let baton = heap.alloc::<usize>(1).unwrap();
    for turn in (rank..4 * comm.size()).step_by(comm.size()) {
        if (turn / comm.size()).is_multiple_of(2) {
            while heap.load(baton.own()) != turn {}
        } else {
            while fetch(&heap, baton.own()) != [turn] {}
        }
        put!(heap, &(turn + 1), to = baton.on(right));
    }
    heap.barrier();
    assert_eq!(heap.load(baton.on(0)), 4 * comm.size());
}

/// Each rank waits long enough to be asked whether it is stuck, and is then woken by a bare store.
fn slow_wakings_are_no_deadlock(comm: &Comm) {
    let (heap, (left, _), rank, size) = (heap(comm), ring(comm), comm.rank(), comm.size());
    let baton = heap.alloc::<usize>(1).unwrap();
    let turn = size - 1 - rank;
    for turn in (turn..30 * size).step_by(size) {
        assert_eq!(heap.wait_until(baton.own(), Until::Equal(turn)), turn);
        if turn == 0 {
            std::thread::sleep(Duration::from_millis(130));
        }
        heap.store(baton.on(left), turn + 1);
    }
}
