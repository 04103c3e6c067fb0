//! Operations that decide their next transfer as they go, which a fixed schedule cannot.

use std::sync::{Arc, Mutex};

use super::envelope::Envelope;
use super::operation::{Op, OpId, Role};
use super::schedule::Address;
use super::state::Core;
use crate::bytes::Bytes;
use crate::failure::lock;

/// Work that the engine advances at every step, on whichever thread drives it.
pub(crate) trait Pump: Send {
    /// Does a little of what can be done now. It must not block.
    fn turn(&mut self, core: &mut Core) -> Turn;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Moved,
    /// Only the completion of one of its transfers can change that.
    Blocked,
    /// It has completed all its operations, and the engine lets go of it.
    Finished,
}

#[derive(Default)]
pub(super) struct Pumps {
    running: Vec<Arc<Mutex<dyn Pump>>>,
    /// Whether one of them may have more to do with no message.
    pub(super) restless: bool,
}

impl Pumps {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }
}

impl Core {
    /// Starts an operation that a pump will complete.
    pub(crate) fn begin_pumped(&mut self, envelope: &Envelope) -> OpId {
        let op = OpId(self.ops.insert(Op::new(envelope, Role::Task, None)));
        self.note_call(envelope.label);
        self.note_start(op);
        op
    }

    /// Notes, for reports, whom such an operation waits for.
    pub(crate) fn blame(&mut self, op: OpId, peer: Address) {
        let envelope = &mut self.ops[op.0].envelope;
        (envelope.key.peer, envelope.named_peer) = (peer.rank, peer.named);
    }

    /// Completes it with `result` in its heap, and takes back a pooled buffer that it has used.
    pub(crate) fn complete_pumped(&mut self, op: OpId, result: Bytes, spent: Bytes) {
        self.pool.give(spent);
        self.ops[op.0].heap = result;
        self.complete(op);
    }

    /// Turns `pump` until it has finished, and keeps it alive that long.
    pub(crate) fn drive(&mut self, pump: Arc<Mutex<dyn Pump>>) {
        if !self.pumps.running.iter().any(|it| Arc::ptr_eq(it, &pump)) {
            self.pumps.running.push(pump);
        }
        self.turn_pumps();
    }

    /// Says whether any moved.
    pub(super) fn turn_pumps(&mut self) -> bool {
        let mut moved = false;
        for nth in (0..self.pumps.running.len()).rev() {
            let pump = Arc::clone(&self.pumps.running[nth]);
            let turn = lock(&pump).turn(self);
            moved |= turn != Turn::Blocked;
            if turn == Turn::Finished {
                self.pumps.running.swap_remove(nth);
            }
        }
        self.pumps.restless = moved && !self.pumps.is_empty();
        moved
    }
}
