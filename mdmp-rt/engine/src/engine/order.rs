//! Keeps a heap's accesses in order with the transfers whose waits the attribute has moved.
//!
//! Through a heap, a transfer can matter to code that never names its buffer: a message may say that
//! a put is complete, or that a get is and the memory may be written again. The attribute cannot see
//! every use of a heap, so the runtime makes those waits when they fall due:
//!
//! - Before any use of a heap, the moved receives, collectives and exchanges complete.
//! - Before anything that another rank could notice, the gets in flight complete.
//!
//! In the plain program all of them were complete by then, so neither wait can cause a deadlock.

use std::cell::Cell;

use super::{Engine, State, registry};
use crate::p2p::{RawRequest, RequestId};

/// The kinds of wait that this rank may still owe.
#[derive(Clone, Copy)]
pub struct Owed(u8);

thread_local! {
    /// Of all this thread's engines.
    static OWED: Cell<u8> = const { Cell::new(0) };
    /// Until a rank has made a heap, nothing is noted.
    static HAS_HEAP: Cell<bool> = const { Cell::new(false) };
}

impl Owed {
    /// For moved receives, collectives and exchanges.
    pub const MESSAGES: Self = Self(1);
    pub(super) const GETS: Self = Self(2);
    /// For those, and for gets.
    pub const ALL: Self = Self(3);

    /// Says that this rank has a heap.
    pub fn begin_to_count() {
        HAS_HEAP.set(true);
    }

    /// Whether any wait may be owed.
    #[inline(always)]
    pub fn any() -> bool {
        OWED.get() != 0
    }

    #[inline]
    pub(super) fn incur(self) {
        OWED.set(OWED.get() | self.0);
    }

    #[inline(always)]
    pub(super) fn is_due(self) -> bool {
        OWED.get() & self.0 != 0
    }

    /// Makes those waits.
    #[inline(always)]
    pub fn settle(self) {
        if self.is_due() {
            self.pay();
        }
    }

    #[cold]
    fn pay(self) {
        let due = OWED.replace(OWED.get() & !self.0) & self.0;
        registry::for_each_free(|engine| {
            engine.enter(|state| {
                if due & Self::MESSAGES.0 != 0 {
                    state.complete_moved();
                }
                if due & Self::GETS.0 != 0 {
                    state.complete_gets();
                }
            });
        });
    }
}

impl Engine {
    /// Notes a request that has just started in an open batch, and whose wait the attribute has moved.
    #[inline(always)]
    pub fn note_moved(&self, request: &RawRequest) {
        #[inline(never)]
        fn note(engine: &Engine, id: RequestId) {
            engine.enter_batch(|state| state.note_moved(id));
            Owed::MESSAGES.incur();
        }
        if HAS_HEAP.get() {
            note(self, self.id_of(request));
        }
    }
}

impl State {
    fn note_moved(&mut self, id: RequestId) {
        let (requests, moved) = (&mut self.p2p.requests, &mut self.moved_waits);
        if moved.len() == moved.capacity() {
            // A slot that has been used again is listed twice.
            moved.sort_unstable();
            moved.dedup();
            moved.retain(|&id| requests[id].is_wait_moved && !requests.is_done(id));
            moved.reserve(moved.len());
        }
        requests[id].is_wait_moved = true;
        moved.push(id);
    }

    fn complete_moved(&mut self) {
        while let Some(id) = self.moved_waits.pop() {
            if self.p2p.requests[id].is_wait_moved {
                self.wait(id);
            }
        }
    }
}
