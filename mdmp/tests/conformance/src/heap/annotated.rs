//! `put!` and `get!` under the attribute, which must keep the plain program's meaning.

use std::time::Duration;

use mdmp::heap::{Heap, Symmetric, Until};
use mdmp::prelude::*;

use super::{Bodies, bodies, fetch, heap};
use crate::harness::{LARGE, ring, values};

pub const BODIES: Bodies = bodies![
    gets_in_a_loop_land_in_order,
    puts_take_the_values_that_are_written,
    a_get_overlaps_with_work,
    a_heap_waits_for_the_message_before_it,
    a_heap_waits_for_the_collective_or_exchange_before_it,
    a_get_completes_before_a_peer_can_know,
    a_send_stays_behind_a_put,
];

/// Long enough for a rank that did not wait to be seen not to.
fn dawdle() {
    std::thread::sleep(Duration::from_millis(10));
}

fn filled(comm: &Comm, heap: &Heap) -> Symmetric<f64> {
    let array = heap.alloc::<f64>(LARGE).unwrap();
    put!(heap, &values(comm.rank(), 0, LARGE), to = array.own());
    heap.barrier();
    array
}

/// Cells are written again and again, from near and from far.
#[mdmp::distributed]
fn gets_in_a_loop_land_in_order(comm: &Comm) {
    let (heap, size) = (heap(comm), comm.size());
    let array = filled(comm, &heap);
    for cells in [500, 3] {
        let (mut got, mut expected) = (vec![0.0; cells], vec![0.0; cells]);
        for i in 0..500 {
            get!(heap, &mut got[i % cells], from = array.on(i % size).at(i));
        }
        for i in 0..500 {
            expected[i % cells] = values(i % size, 0, i + 1)[i];
        }
        assert_eq!(got, expected);
    }
}

#[mdmp::distributed]
fn puts_take_the_values_that_are_written(comm: &Comm) {
    let (heap, (left, right)) = (heap(comm), ring(comm));
    let array = heap.alloc::<f64>(3 * LARGE).unwrap();
    for len in [2, LARGE] {
        let mut row = values(comm.rank(), 0, len + 1);
        for nth in 0..3 {
            let place = array.on(right).slice(nth * len..).slice(..len);
            put!(heap, &row[1..], to = place);
            for value in &mut row {
                *value += 1e7;
            }
        }
        heap.barrier();
        let rows = [0, 1, 2].map(|nth| values(left, nth, len + 1).split_off(1));
        assert!(fetch(&heap, array.own().slice(..3 * len)) == rows.concat());
        heap.barrier();
    }
}

/// The host stays out of mdmp until the work after the get has begun. Were the get waited for where
/// it is written, the two would wait for each other.
#[mdmp::distributed]
fn a_get_overlaps_with_work(comm: &Comm) {
    let heap = heap(comm);
    let array = filled(comm, &heap);
    // At a window's first large get, Open MPI's `pt2pt` blocks until the host answers.
    get!(heap, &mut vec![0.0; LARGE], from = array.on(0));
    heap.barrier();
    let mut name = [std::process::id() as usize, std::ptr::from_ref(comm).addr()];
    bcast!(comm, &mut name, root = 0);
    let sign = std::env::temp_dir().join(format!("mdmp-heap-{name:?}"));
    if comm.rank() == 1 {
        let mut copy = vec![0.0; LARGE];
        get!(heap, &mut copy, from = array.on(0));
        std::fs::write(&sign, "").unwrap();
        assert!(copy == values(0, 0, LARGE));
    } else if comm.rank() == 0 && comm.size() > 1 {
        await_file(&sign);
    }
}

fn await_file(path: &std::path::Path) {
    while std::fs::remove_file(path).is_err() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The use of the heap is hidden in a call, and the message's buffer is not used until after it.
#[mdmp::distributed]
fn a_heap_waits_for_the_message_before_it(comm: &Comm) {
    let (heap, last) = (heap(comm), comm.size() - 1);
    let words = heap.alloc::<usize>(2).unwrap().on(last);
    let (mut borrowed, mut staged) = (vec![0_usize; 1], vec![0_usize; 2]);
    if comm.rank() == 0 {
        for word in 0..2 {
            dawdle();
            heap.store(words.at(word), 7);
            send!(comm, &word, to = last);
        }
    }
    if comm.rank() == last {
        recv!(comm, &mut borrowed, from = 0);
        let first = fetch(&heap, words)[0];
        recv!(comm, &mut staged[1], from = 0);
        staged[0] = 5;
        let second = heap.load(words.at(1));
        assert_eq!(
            (first, second, borrowed, staged),
            (7, 7, vec![0], vec![5, 1])
        );
    }
}

#[mdmp::distributed]
fn a_heap_waits_for_the_collective_or_exchange_before_it(comm: &Comm) {
    let (heap, (left, right), rank) = (heap(comm), ring(comm), comm.rank());
    let word = heap.alloc::<usize>(1).unwrap();
    let plan = mdmp::Pattern::<usize>::new(comm, &[(right, 0, 0..1)], &[(left, 0, 1..2)]).unwrap();
    let (mut total, mut pair, mut seen) = (rank, vec![rank, 0], Vec::new());
    let write = |value| {
        if rank == 0 {
            dawdle();
        }
        heap.fetch_add(word.on(right), value);
    };
    write(1);
    allreduce!(comm, &mut total, op = Sum);
    seen.push(heap.load(word.own()).min(1));
    write(2);
    exchange!(plan, &mut pair);
    seen.push(heap.load(word.own()));
    assert_eq!(
        (seen, total, pair),
        (vec![1, 3], (0..comm.size()).sum(), vec![rank, left])
    );
}

/// Rank 0 is slow to serve a get, and rank 1, told that the get is over, writes what it reads.
#[mdmp::distributed]
fn a_get_completes_before_a_peer_can_know(comm: &Comm) {
    let (heap, last) = (heap(comm), comm.size() - 1);
    let (host, writer) = (0, 1.min(last));
    for by_message in [true, false] {
        let (array, flag) = (filled(comm, &heap), heap.alloc::<u32>(1).unwrap());
        let (mut copy, mut news) = (vec![0.0; LARGE], vec![1]);
        if comm.rank() == last {
            get!(heap, &mut copy, from = array.on(host));
            if by_message {
                send!(comm, &news, to = writer);
            } else {
                heap.store(flag.on(writer), 1);
            }
        } else if comm.rank() == host {
            dawdle();
        }
        if comm.rank() == writer {
            if by_message {
                recv!(comm, &mut news, from = last);
            } else {
                heap.wait_until(flag.own(), Until::Equal(1));
            }
            put!(heap, &-1.0, to = array.on(host).at(LARGE - 1));
        }
        assert!(comm.rank() != last || copy == values(host, 0, LARGE));
    }
}

#[mdmp::distributed]
fn a_send_stays_behind_a_put(comm: &Comm) {
    let (heap, (left, right), rank) = (heap(comm), ring(comm), comm.rank());
    let word = heap.alloc::<usize>(1).unwrap();
    let (ours, place, mut theirs) = (rank + 1, word.on(right), vec![0]);
    if rank == 0 {
        dawdle();
    }
    put!(heap, &ours, to = place);
    heap.quiet();
    send!(comm, &ours, to = right);
    recv!(comm, &mut theirs, from = left);
    assert_eq!(theirs, [left + 1]);
    assert_eq!(heap.load(word.own()), left + 1);
}
