//! Keeps a heap's accesses in order with the transfers whose waits the attribute has moved.
//!
//! Through a heap, a transfer can matter to code that never names its buffer: a message may say that
//! a put is complete, or that a get is and the memory may be written again. The attribute cannot see
//! every use of a heap, so the runtime pays those waits when they fall due:
//!
//! - Before any use of a heap, the moved receives, collectives and exchanges complete.
//! - Before anything that another rank could notice, the gets in flight complete.
//!
//! In the plain program all of them were complete by then, so neither wait can cause a deadlock.

use std::cell::Cell;

use super::operation::OpId;
use super::state::Core;
use super::{Engine, registry};

/// A set of the kinds of transfer that may be incomplete.
#[derive(Clone, Copy)]
pub(crate) struct Debts(u8);

thread_local! {
    /// Of all this thread's engines.
    static OWED: Cell<u8> = const { Cell::new(0) };
    /// Until a rank has made a heap, nothing is noted.
    static HAS_HEAP: Cell<bool> = const { Cell::new(false) };
}

impl Debts {
    pub(crate) const MESSAGES: Self = Self(1);
    pub(crate) const GETS: Self = Self(2);
    pub(crate) const ALL: Self = Self(3);
    /// No transfer, but a sender's pause for its receiver, which falls due at the same points.
    pub(super) const PAUSES: Self = Self(4);
    pub(crate) const BEFORE_START: Self = Self(Self::GETS.0 | Self::PAUSES.0);

    /// Says that this rank has a heap.
    pub(crate) fn begin_to_count() {
        HAS_HEAP.set(true);
    }

    #[inline(always)]
    pub(crate) fn any() -> bool {
        OWED.get() & Self::ALL.0 != 0
    }

    #[inline]
    pub(crate) fn incur(self) {
        OWED.set(OWED.get() | self.0);
    }

    #[inline(always)]
    pub(crate) fn settle(self) {
        if OWED.get() & self.0 != 0 {
            self.pay();
        }
    }

    #[cold]
    fn pay(self) {
        let due = OWED.replace(OWED.get() & !self.0) & self.0;
        registry::for_each_free(|engine| {
            let mut core = engine.enter();
            if due & Self::MESSAGES.0 != 0 {
                core.complete_moved();
            }
            if due & Self::GETS.0 != 0 {
                core.complete_gets();
            }
            if due & Self::PAUSES.0 != 0 {
                core.pause();
            }
        });
    }
}

impl Engine {
    /// Notes an operation that has just started, and whose wait the attribute has moved.
    #[inline(always)]
    pub(crate) fn note_moved(&self, op: Option<OpId>) {
        if let Some(op) = op.filter(|_| HAS_HEAP.get()) {
            self.keep_moved(op);
        }
    }

    #[inline(never)]
    fn keep_moved(&self, op: OpId) {
        let mut core = self.enter_batch_at_once();
        let Core {
            ops: table, moved, ..
        } = &mut *core;
        if moved.len() == moved.capacity() {
            // A slot that has been used again is listed twice.
            moved.sort_unstable_by_key(|op| op.0);
            moved.dedup();
            moved.retain(|op| table[op.0].is_moved && !table[op.0].done);
            moved.reserve(moved.len());
        }
        table[op.0].is_moved = true;
        moved.push(op);
        Debts::MESSAGES.incur();
    }
}

impl Core {
    fn complete_moved(&mut self) {
        while let Some(op) = self.moved.pop() {
            if self.ops[op.0].is_moved {
                self.wait(op);
            }
        }
    }
}
