//! A warm program does not allocate, and so its memory stays flat.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use mdmp::prelude::*;

use crate::harness::{Case, case, ring};

pub fn cases() -> Vec<Case> {
    vec![case!(a_small_exchange_stops_allocating).on(1..=2).alone()]
}

thread_local! {
    static COUNT: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(ptr, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Asserts that some run of 200 steps makes no allocation on any rank. The first ones fill pools,
/// and a later one may meet a rare order of arrival, but a cost in each step shows in every run.
pub fn assert_settles(comm: &Comm, mut step: impl FnMut()) {
    let mut counts = [0; 10];
    for count in &mut counts {
        let before = COUNT.get();
        (0..200).for_each(|_| step());
        *count = COUNT.get() - before;
    }
    allreduce!(comm, &mut counts, op = Sum);
    assert!(counts.contains(&0), "allocations in each run: {counts:?}");
}

fn a_small_exchange_stops_allocating(comm: &Comm) {
    #[mdmp::distributed]
    fn annotated(comm: &Comm, cells: &mut [f64], left: usize, right: usize) {
        send!(comm, &cells[1], to = right);
        recv!(comm, &mut cells[0], from = left);
        cells[2] += 1.0;
    }
    let ((left, right), mut cells) = (ring(comm), [0.0; 3]);
    assert_settles(comm, || annotated(comm, &mut cells, left, right));
    assert_settles(comm, || {
        send!(comm, &cells[1], to = right);
        recv!(comm, &mut cells[0], from = left);
    });
}
