//! The calls for heaps that have far ranks.

use super::wait::A_STORE;
use super::{Batch, Engine, Owed, State};
use crate::datatype::Datatype;
use crate::group::Group;
use crate::label::Label;
use crate::memory::{Arena, Byte, Pinned, SendBuf, Update, take_word};
use crate::observe::Event;
use crate::p2p::{Kind, Landing, RawRequest};
use crate::rma::{HeapId, RemoteAccess};

const OWN_ACCESSES: Kind = Kind::Condition("this rank's puts and gets");

impl State {
    /// Waits until an access cannot overtake this rank's puts.
    fn await_turn(&mut self, target: RemoteAccess) {
        let may_start = |state: &mut Self| state.rma.may_start(&mut state.p2p, target);
        if !may_start(self) {
            self.block((target.label, Some(target.host)), OWN_ACCESSES, may_start);
        }
    }

    pub(super) fn complete_gets(&mut self) {
        if let Some(label) = self.rma.pending_read() {
            self.block((label, None), OWN_ACCESSES, |it| {
                it.rma.pending_read().is_none()
            });
        }
    }
}

impl Batch<'_> {
    /// Starts a put. Returns a request unless `data` is already free again.
    #[track_caller]
    pub fn put(&self, target: RemoteAccess, data: SendBuf) -> Option<RawRequest> {
        self.outgoing(|state| {
            state.await_turn(target);
            let id = (state.rma).put(&mut state.p2p, target, data.bytes(), |_| Pinned::lent(data));
            id.map(|id| self.0.issue(id))
        })
    }

    /// Puts a copy of `data`, which nobody need wait for.
    #[track_caller]
    pub fn put_copy(&self, target: RemoteAccess, data: &[Byte]) {
        self.outgoing(|state| {
            state.await_turn(target);
            let id = state.rma.put(&mut state.p2p, target, data, |pool| {
                Pinned::of_buffer(pool.copy_of(data)).for_sending()
            });
            id.into_iter().for_each(|id| state.p2p.free(id));
        });
    }

    /// Updates a word after this rank's earlier puts to its host. It completes like a put.
    #[track_caller]
    pub fn signal(&self, target: RemoteAccess, update: Update) {
        self.outgoing(|state| {
            state.await_turn(target);
            state.rma.signal(&mut state.p2p, target, update);
        });
    }

    /// Starts a get, whose landing is exactly as long as the target.
    #[track_caller]
    pub fn get(
        &self,
        target: RemoteAccess,
        datatype: &'static Datatype,
        landing: Landing,
    ) -> RawRequest {
        Owed::GETS.incur();
        self.0.issue(self.0.enter_batch(|state| {
            state.await_turn(target);
            state.rma.get(&mut state.p2p, target, datatype, landing)
        }))
    }
}

impl Engine {
    /// Serves the accesses of `team` to this rank's part of a heap, until all have [left](Self::leave_heap) it.
    #[track_caller]
    pub fn expose(&self, heap: HeapId, arena: Arena, team: Group) {
        let member = team
            .to_comm_rank(self.rank())
            .expect("a rank is of its own team");
        self.enter(|state| state.rma.expose(heap, arena, &team, member));
    }

    /// Says that this rank will start no more accesses to the heap. If it cannot, the heap lasts until the end of the run.
    pub fn leave_heap(&self, heap: HeapId) {
        if self.can_enter() && !std::thread::panicking() {
            self.enter(|state| state.rma.leave(&mut state.p2p, heap));
        }
    }

    /// Runs an atomic operation, and returns what the word held before.
    #[track_caller]
    pub fn fetch_and_op(&self, target: RemoteAccess, update: Update) -> u64 {
        self.enter(|state| {
            state.await_turn(target);
            let id = state.rma.update(&mut state.p2p, target, update);
            state.wait(id);
            let old = state.p2p.collect(id, |_, reply| take_word(&mut &reply[..]));
            old.expect("the reply has been checked")
        })
    }

    /// Blocks until this rank's puts and gets are all complete.
    #[track_caller]
    pub fn quiet(&self, label: Label) {
        self.enter(|state| state.block((label, None), OWN_ACCESSES, |it| it.rma.is_quiet()));
    }

    /// Blocks until `has_found` what it is after in memory that other ranks write.
    #[track_caller]
    pub fn watch(&self, label: Label, mut has_found: impl FnMut() -> bool) {
        self.enter(|state| {
            state.p2p.port.note(|| Event::Called(label));
            state.block((label, None), Kind::Condition(A_STORE), |_| has_found());
            // The search for a deadlock must learn that this rank woke, so the waking counts as a
            // message. A store that has not woken it yet is seen before it answers the next wave.
            state.p2p.port.sent += 1;
            state.p2p.port.received += 1;
        });
    }
}

/// The calls that make and free MPI's windows. They block without serving the engine, so all ranks of the heap must
/// first have met, and then need nothing more from each other than what MPI itself moves.
#[cfg(feature = "mpi")]
impl Engine {
    fn with_windows<R>(&self, work: impl FnOnce(&mut crate::mpi::OpenWindows) -> R) -> R {
        self.enter(|state| {
            let windows = state.p2p.port.transport.windows();
            work(windows.expect("ranks are processes").open())
        })
    }

    /// Makes a window for a heap if MPI can, and says whether it has. It first frees those of the same `team`, which is a
    /// communicator and its number, that all ranks have left. Collective.
    pub fn open_window(
        &self,
        team: (&crate::mpi::Communicator, u32),
        heap: HeapId,
        arena: &Arena,
        label: Label,
    ) -> bool {
        self.with_windows(|windows| windows.open(team, heap, arena, label))
    }

    /// Frees a heap's window, which no rank may be using. Collective.
    pub fn close_window(&self, heap: HeapId) {
        self.with_windows(|windows| windows.free(heap));
    }

    /// Blocks until `is_over`, which only a message may make true. Reports say that `label` waits for `what`.
    pub(crate) fn block(&self, label: Label, what: &'static str, is_over: impl Fn() -> bool) {
        self.enter(|state| state.block((label, None), Kind::Condition(what), |_| is_over()));
    }
}
