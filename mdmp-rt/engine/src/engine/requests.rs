//! Completing requests: MPI's wait, test, probe, cancel and free.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Engine, State, registry};
use crate::config::Progress;
use crate::failure::describe_panic;
use crate::memory::ByteBuf;
use crate::p2p::{Envelope, RawRequest, RawStatus, RequestId};

impl State {
    /// Waits, and shows `read` the message. That says how many bytes it has fetched by other means, for the profile.
    #[inline]
    pub(super) fn wait_and_read(&mut self, id: RequestId, read: impl FnOnce(&[u8]) -> usize) {
        if !self.p2p.requests.is_done(id) {
            self.wait(id);
        }
        let label = self.p2p.requests[id].transfer.label;
        let fetched = self.p2p.collect(id, |_, message| read(message));
        self.p2p.port.note_data(label, 0, fetched);
    }
}

impl Engine {
    #[inline(always)]
    pub(super) fn issue(&self, id: RequestId) -> RawRequest {
        RawRequest {
            id,
            engine: self.number,
        }
    }

    #[inline(always)]
    pub(super) fn id_of(&self, request: &RawRequest) -> RequestId {
        assert!(
            request.engine == self.number,
            "the request is another engine's"
        );
        request.id
    }

    /// Blocks until the request is complete, and shows `read` its status and its buffer, which that may take. Like
    /// every wait, it sends what has been gathered. `read` runs inside the engine, and so cannot communicate.
    #[inline(never)]
    #[track_caller]
    #[expect(
        clippy::needless_pass_by_value,
        reason = "a request is waited for once"
    )]
    pub fn wait<R>(
        &self,
        request: RawRequest,
        read: impl FnOnce(RawStatus, &mut ByteBuf) -> R,
    ) -> R {
        let id = self.id_of(&request);
        // Of a batch of receives, all but the first few are complete by the time of their wait.
        if self.is_at_hand() && self.inside(|state| state.p2p.requests.is_done(id)) {
            let result = self.inside(|state| state.p2p.collect(id, read));
            self.flush();
            return result;
        }
        self.enter(|state| {
            state.wait(id);
            state.p2p.collect(id, read)
        })
    }

    /// Waits for each in turn, and shows `read` its message. That says how many bytes it has fetched from shared
    /// memory instead, for the profile.
    #[inline]
    #[track_caller]
    pub fn wait_all(
        &self,
        requests: impl IntoIterator<Item = RawRequest>,
        mut read: impl FnMut(&[u8]) -> usize,
    ) {
        self.enter(|state| {
            state.p2p.flush();
            (requests.into_iter()).for_each(|it| state.wait_and_read(self.id_of(&it), &mut read));
        });
    }

    /// Blocks until one of them is complete. Reports name the first.
    #[track_caller]
    pub fn wait_for_any(&self, requests: &[&RawRequest]) {
        let is_any_done = |state: &mut State| requests.iter().any(|it| self.is_done(state, it));
        self.enter(|state| state.wait_until(self.id_of(requests[0]), is_any_done));
    }

    /// Whether a wait for each would return at once. It does not poll.
    #[inline]
    #[track_caller]
    pub fn are_done<'a>(&self, requests: impl IntoIterator<Item = &'a RawRequest>) -> bool {
        self.enter(|state| requests.into_iter().all(|it| self.is_done(state, it)))
    }

    #[inline(always)]
    fn is_done(&self, state: &State, request: &RawRequest) -> bool {
        state.p2p.requests.is_done(self.id_of(request))
    }

    /// Advances this rank's transfers on behalf of a program that is looking for a completion.
    #[track_caller]
    pub fn poll(&self) {
        self.enter(|state| {
            state.p2p.flush();
            state.p2p.port.transport.probing();
            state.poll();
            registry::serve_others(false);
        });
    }

    /// A poll that the attribute has added. Says whether anything moved.
    pub(super) fn poll_if_active(&self) -> bool {
        if self.config.progress == Progress::None {
            self.flush();
            return false;
        }
        self.is_active.get() && self.enter(State::poll)
    }

    /// The oldest unexpected message that the pattern matches, with its length in scalars.
    #[track_caller]
    pub fn probe(&self, pattern: Envelope) -> Option<RawStatus> {
        self.enter(|state| state.read_up_to(pattern));
        self.poll();
        self.enter(|state| state.p2p.probe(pattern))
    }

    /// Completes a [cancellable](super::Batch::receive_cancellable) receive with no message, unless one has matched it.
    /// Says whether it has. A wait must follow either way.
    #[track_caller]
    pub fn cancel(&self, request: &RawRequest) -> bool {
        self.enter(|state| state.p2p.cancel(self.id_of(request)))
    }

    /// Leaves requests to complete by themselves. They should use none of the program's memory, since nobody will
    /// learn when they have finished with it.
    #[inline]
    pub fn free(&self, requests: &mut Vec<RawRequest>) {
        if !requests.is_empty() && self.can_enter() {
            let ids = requests.iter().map(|it| self.id_of(it));
            self.enter(|state| ids.for_each(|id| state.p2p.free(id)));
        }
        requests.clear();
    }

    /// Returns a buffer to the pool, if that is at hand.
    pub fn recycle(&self, buffer: ByteBuf) {
        if self.is_at_hand() {
            self.inside(|state| state.p2p.port.pool.give(buffer));
        }
    }

    /// Whether a drop may wait for these requests. If not, the job has ended, and none of their buffers is in use.
    #[inline]
    pub fn may_wait_in_drop(&self, requests: &[RawRequest]) -> bool {
        if !self.can_enter() {
            if !requests.is_empty() {
                // Unless the run is over, this is an operator, and a panic would free the buffers.
                self.abandon(|| "a reduction operator must not drop an active request.".to_owned());
            }
            return false;
        }
        !std::thread::panicking() || self.settle_for_unwinding(requests)
    }

    /// Peers may never do their part once this rank has panicked, so the wait has a limit, past which the job ends.
    #[cold]
    fn settle_for_unwinding(&self, requests: &[RawRequest]) -> bool {
        let settle =
            || self.enter(|state| state.wait_briefly(requests.iter().map(|it| self.id_of(it))));
        // A second panic must not leave a drop.
        let is_settled = catch_unwind(AssertUnwindSafe(settle)).unwrap_or(false);
        if !is_settled {
            self.abandon(|| describe_panic(None));
        }
        is_settled
    }
}
