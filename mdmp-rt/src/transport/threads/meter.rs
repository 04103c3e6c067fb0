//! What the current thread has spent, for tests that count.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// The bytes of all allocations, freed or not.
    pub(crate) static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    pub(crate) static LONGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
    /// How often it has looked at some rank's mailbox.
    pub(crate) static PORTS: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn count_port() {
    PORTS.set(PORTS.get() + 1);
}

struct Measuring;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        LONGEST_ALLOCATION.set(LONGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(ptr, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;
