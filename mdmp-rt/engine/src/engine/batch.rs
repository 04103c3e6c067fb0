//! Starting transfers.

use std::sync::Arc;

use super::{Engine, Owed, State};
use crate::datatype::Datatype;
use crate::label::Label;
use crate::memory::{Byte, ByteBuf, SendBuf};
use crate::observe::Event;
use crate::p2p::{Envelope, Landing, Likeness, RawRequest, Transfer};
use crate::task::{Continuation, Operands, Schedule};

/// Starts transfers, and gathers their short messages into one frame for each peer. The frames leave when it is
/// dropped, or at any wait.
#[must_use]
pub struct Batch<'a>(pub(super) &'a Engine);

impl Engine {
    /// Begins a batch, or goes on with one that was [left open](Batch::leave_open).
    #[inline(always)]
    pub fn batch(&self) -> Batch<'_> {
        Batch(self)
    }

    /// Adds a short send to an open batch whose latest send is `like` it. If it says that it has not, nothing has happened.
    #[inline(always)]
    pub fn send_again(&self, like: Likeness, tag: u32, data: &[Byte]) -> bool {
        self.is_in_batch()
            && !Owed::GETS.is_due()
            && self.inside(
                #[inline(always)]
                |state| state.p2p.send_again(like, tag, data),
            )
    }

    /// Sends what has been gathered.
    #[inline]
    pub fn flush(&self) {
        if self.is_batching.get() && self.can_enter() {
            self.enter(|_| ());
        }
    }
}

impl Drop for Batch<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.flush();
    }
}

impl Batch<'_> {
    /// Keeps the frames back for the starts that follow. It is for the directives: the code that the attribute
    /// writes calls [`flush`](crate::flush) before any of the program's own runs.
    #[inline(always)]
    pub fn leave_open(self) {
        std::mem::forget(self);
    }

    /// Enters for a start that another rank will notice, which must wait for what is [owed](Owed) and for flow control.
    #[inline(always)]
    #[track_caller]
    pub(super) fn outgoing<R>(&self, start: impl FnOnce(&mut State) -> R) -> R {
        Owed::GETS.settle();
        self.0.enter_batch(
            #[inline(always)]
            |state| {
                if state.p2p.flow.is_pause_due() {
                    state.pause();
                }
                start(state)
            },
        )
    }

    /// Starts a send of length `len`. Returns a request unless `data` may already be reused.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, transfer: &Transfer, data: SendBuf, len: usize) -> Option<RawRequest> {
        let id = self.outgoing(
            #[inline(always)]
            |state| state.p2p.send(transfer, data, len, None),
        );
        id.map(|id| self.0.issue(id))
    }

    /// Sends a copy of `data`, which nobody need wait for.
    #[inline(always)]
    #[track_caller]
    pub fn send_copy(&self, transfer: &Transfer, data: &[Byte], len: usize) {
        self.outgoing(
            #[inline(always)]
            |state| state.p2p.send_copy(transfer, data, len),
        );
    }

    /// Sends a [buffer](Self::buffer). Returns a request unless there is nothing to wait for.
    #[track_caller]
    pub fn send_buffer(&self, transfer: &Transfer, message: ByteBuf) -> Option<RawRequest> {
        self.outgoing(|state| state.p2p.send_buffer(transfer, message))
            .map(|id| self.0.issue(id))
    }

    /// Starts a receive.
    #[inline(always)]
    #[track_caller]
    pub fn receive(&self, transfer: &Transfer, landing: Landing) -> RawRequest {
        self.0.issue(self.0.enter_batch(
            #[inline(always)]
            |state| state.p2p.receive(transfer, landing, None),
        ))
    }

    /// Starts a receive that may be [cancelled](Engine::cancel).
    #[inline]
    #[track_caller]
    pub fn receive_cancellable(&self, transfer: &Transfer, landing: Landing) -> RawRequest {
        self.0.issue(self.0.enter_batch(|state| {
            let id = state.p2p.receive(transfer, landing, None);
            state.p2p.allow_cancel(id);
            id
        }))
    }

    /// Starts a receive as a part of an earlier one that is `like` it, so that one wait completes both. Says whether
    /// it has: each must land in memory or in a part no longer than [`LONGEST_JOINED`](crate::LONGEST_JOINED).
    #[inline(always)]
    #[track_caller]
    pub fn join(&self, earlier: &RawRequest, like: Likeness, tag: u32, landing: Landing) -> bool {
        earlier.engine == self.0.number
            && self.0.enter_batch(
                #[inline(always)]
                |state| state.p2p.join(earlier.id, like, tag, landing),
            )
    }

    /// A request that is already complete, as if this rank had sent `message` to itself.
    #[track_caller]
    pub fn loop_back(&self, label: Label, message: ByteBuf) -> RawRequest {
        let transfer = Transfer::internal(None, Datatype::BYTE, label);
        let id = (self.0).enter_batch(|state| state.p2p.loop_back(&transfer, message));
        self.0.issue(id)
    }

    /// `len` bytes with unspecified contents, in which to build a message.
    #[inline]
    #[track_caller]
    pub fn buffer(&self, len: usize) -> ByteBuf {
        self.0.enter_batch(|state| state.p2p.port.pool.take(len))
    }

    /// The same, with a copy of `data`.
    #[track_caller]
    pub fn copy_of(&self, data: &[Byte]) -> ByteBuf {
        self.0
            .enter_batch(|state| state.p2p.port.pool.copy_of(data))
    }

    /// Has the profile count a call that is neither one message nor one task.
    #[inline]
    #[track_caller]
    pub fn count_call(&self, label: Label) {
        self.0
            .enter_batch(|state| state.p2p.port.note(move || Event::Called(label)));
    }

    /// Has it count bytes that travel by other means than its messages: through shared memory, or between devices.
    #[inline]
    #[track_caller]
    pub fn count_beside(&self, label: Label, [sent, received]: [usize; 2]) {
        self.0
            .enter_batch(|state| state.p2p.port.note_data(label, sent, received));
    }

    #[inline]
    #[track_caller]
    pub(crate) fn start_task(
        &self,
        call: (Envelope, Label),
        schedule: Arc<Schedule>,
        operands: Operands,
        continuation: Option<Arc<dyn Continuation>>,
    ) -> RawRequest {
        self.0.issue(self.outgoing(|state| {
            if operands.is_custom() {
                state.shelve_all();
            }
            (state.tasks).start(&mut state.p2p, call, schedule, operands, continuation)
        }))
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.0
    }
}
