//! Misuse of a heap.

use mdmp::heap::{Handle, Heap, Symmetric, Until};
use mdmp::prelude::*;

use super::{Fault, fault, pick};
use crate::harness::LARGE;

pub fn faults() -> Vec<Fault> {
    let freed = "uses memory that has been freed";
    let near_and_far = [
        fault!(beyond_the_heap, ["out of range: that heap has 64 bytes"]),
        fault!(a_byte_is_no_bool, ["get!", "no valid bool"]),
        fault!(a_get_after_free, ["get!", freed]),
        fault!(a_put_after_free_and_reuse, ["put!", freed]),
        fault!(the_signaller_returns_early, ["deadlock", "has finished"]),
    ];
    let others = [
        fault!(beyond_a_ranks_part, ["has 4 elements"]),
        fault!(a_null_handle, ["a null handle"]),
        fault!(a_handle_of_another_heap, ["another heap"]),
        fault!(a_target_that_is_no_rank, ["on no rank"]),
        fault!(a_misaligned_word, ["misaligned"]),
        fault!(a_short_buffer, ["buffer of 2 × u64, but selects 4"]),
        fault!(a_double_free, ["freed already"]),
        fault!(ranks_free_different_arrays, ["same collective calls"]),
        fault!(an_access_inside_a_phase, ["`exclusive` phase"]),
        fault!(a_barrier_meets_a_phase, ["same collective calls"]),
        fault!(a_rank_skips_a_barrier, ["deadlock", "Heap::barrier"]),
    ];
    let both = near_and_far.into_iter().map(Fault::and_far);
    both.chain(others).collect()
}

/// A heap, and an array with 4 words on rank 0 and 5 on rank 1.
fn words(comm: &Comm) -> (Heap, Symmetric<u64>) {
    let heap = Heap::new(comm, 1 << 20).unwrap();
    let array = heap.alloc(4 + comm.rank()).unwrap();
    (heap, array)
}

fn beyond_the_heap(comm: &Comm, faulty: bool) {
    let heap = Heap::new(comm, [4096, 64][comm.rank()]).unwrap();
    let array = heap.alloc::<u64>(8).unwrap();
    let end = heap.handle_at::<u64>(1, pick(faulty, 56, 48), 2);
    put!(heap, &[1, 2], to = end); // !
    heap.barrier();
    assert_eq!(heap.load(array.on(1).at(7)), 2);
}

fn a_byte_is_no_bool(comm: &Comm, faulty: bool) {
    let (heap, mut flags) = (Heap::new(comm, 1 << 20).unwrap(), vec![false; 8 * LARGE]);
    let bytes = heap.alloc::<u8>(flags.len()).unwrap();
    put!(heap, &pick(faulty, 2, 1), to = bytes.own().at(LARGE));
    heap.barrier();
    let theirs = heap.handle_at::<bool>(comm.rank() ^ 1, 0, flags.len());
    get!(heap, &mut flags, from = theirs); // !
    assert_eq!(flags.iter().position(|&flag| flag), Some(LARGE));
}

fn a_get_after_free(comm: &Comm, faulty: bool) {
    let ((heap, array), mut value) = (words(comm), 9);
    let theirs = array.on(comm.rank() ^ 1).at(0);
    if faulty {
        heap.free(array);
    }
    get!(heap, &mut value, from = theirs); // !
    assert_eq!(value, 0);
}

fn a_put_after_free_and_reuse(comm: &Comm, faulty: bool) {
    let (heap, _) = words(comm);
    let stale = heap.alloc_local::<u64>(1).unwrap().handle();
    heap.free_local(stale);
    let fresh = heap.alloc_local::<u64>(1).unwrap().handle();
    assert_eq!(fresh.offset(), stale.offset());
    let mut target = pick(faulty, stale, fresh);
    bcast!(comm, &mut target, root = 1);
    if comm.rank() == 0 {
        put!(heap, &1, to = target); // !
    }
    heap.barrier();
    assert_eq!(heap.load(fresh), comm.rank() as u64);
}

fn the_signaller_returns_early(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    let flag = array.on(0).at(0);
    match comm.rank() {
        0 => assert_eq!(heap.wait_until(flag, Until::AtLeast(2)), 2), // !
        _ => heap.store(flag, pick(faulty, 1, 2)),
    }
}

fn beyond_a_ranks_part(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    let fifth = array.handle().on(pick(faulty, 0, 1)).at(4);
    assert!(heap.fetch_add(fifth, 1) < 2); // !
}

fn a_null_handle(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    let word = pick(faulty, Handle::NULL, array.own().at(0));
    assert_eq!(heap.swap(word, 1), 0); // !
}

fn a_handle_of_another_heap(comm: &Comm, faulty: bool) {
    let ((heap, array), (_other, foreign)) = (words(comm), words(comm));
    let word = pick(faulty, foreign, array).own().at(0);
    assert_eq!(heap.swap(word, 1), 0); // !
}

fn a_target_that_is_no_rank(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    let word = array.handle().on(pick(faulty, 2, 1)).at(0);
    assert_eq!(heap.load(word), 0); // !
}

fn a_misaligned_word(comm: &Comm, faulty: bool) {
    let (heap, _) = words(comm);
    let word = heap.handle_at::<u64>(0, pick(faulty, 4, 8), 1);
    assert_eq!(heap.load(word), 0); // !
}

fn a_short_buffer(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    put!(heap, &vec![7; pick(faulty, 2, 4)], to = array.on(0)); // !
    heap.barrier();
    assert_eq!(heap.load(array.on(0).at(3)), 7);
}

fn a_double_free(comm: &Comm, faulty: bool) {
    let (heap, _) = words(comm);
    let first = heap.alloc_local::<u8>(1).unwrap().handle();
    heap.free_local(first);
    let second = heap.alloc_local::<u8>(1).unwrap().handle();
    assert_eq!(first.offset(), second.offset());
    heap.free_local(pick(faulty, first, second)); // !
}

fn ranks_free_different_arrays(comm: &Comm, faulty: bool) {
    let (heap, first) = words(comm);
    let (offset, second) = (first.own().offset(), heap.alloc::<u64>(1).unwrap());
    match faulty && comm.rank() == 1 {
        true => heap.free(second), // !
        false => heap.free(first), // !
    }
    assert_eq!(heap.alloc::<u64>(1).unwrap().own().offset(), offset);
}

fn an_access_inside_a_phase(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    heap.exclusive(|memory| match faulty {
        true => heap.store(array.own().at(0), 7), // !
        false => memory.slice_mut(array.own())[0] = 7,
    });
    assert_eq!(heap.load(array.on(0).at(0)), 7);
}

fn a_barrier_meets_a_phase(comm: &Comm, faulty: bool) {
    let (heap, _) = words(comm);
    match faulty && comm.rank() == 1 {
        true => heap.barrier(),                        // !
        false => heap.exclusive(|_| assert!(!faulty)), // !
    }
}

fn a_rank_skips_a_barrier(comm: &Comm, faulty: bool) {
    let (heap, array) = words(comm);
    put!(heap, &7, to = array.on(comm.rank() ^ 1).at(0));
    if comm.rank() == 0 || !faulty {
        heap.barrier(); // !
        assert_eq!(heap.load(array.own().at(0)), 7);
    }
}
