//! A rank's engine, as its callers see it. One serves all the rank's communicators.
//!
//! The engine's [`State`] is put together from the parts below this module. Every call here *enters* it, which takes
//! it back from the progress thread if it was lent, and *leaves* it again. Leaving sends the records that have been
//! gathered, and lends the state if transfers are in flight. The starts of a [`Batch`] put off leaving until the last.

mod batch;
#[cfg(all(test, not(loom)))]
mod damage;
mod deferred;
#[allow(unsafe_code)]
mod handover;
mod heaps;
mod order;
mod progress_thread;
mod registry;
mod requests;
mod state;
mod wait;

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::num::NonZeroU64;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::config::{Config, Progress};
use crate::failure::{self, Failure, describe_panic};
use crate::group::Group;
use crate::label::Rank;
use crate::memory::{Scope, Segment};
use crate::observe::{Event, Observer, Timeline};
use crate::p2p::{Absence, Messages};
use crate::port::{Life, Port};
use crate::transport::Transport;
pub use batch::Batch;
pub use deferred::Deferred;
use handover::{Owner, Whereabouts};
pub use order::Owed;
use progress_thread::ProgressThread;
pub use registry::{
    end_job_on_panic, flush, in_flight, is_profiled, may_defer, note_overlap, progress, quiet_polls,
};
use state::State;
use wait::WaitClock;

static STARTED: AtomicU64 = AtomicU64::new(0);

/// A rank's handle on its engine. It stays on the rank's thread.
pub struct Engine {
    /// No other engine of the process has it.
    number: NonZeroU64,
    rank: Rank,
    size: Rank,
    config: Config,
    /// The ranks that share memory with this one, if any may. The others are *far*.
    near: Option<Group>,
    /// Who must be able to open a segment for those to map it.
    scope: Scope,
    /// No communicator of this rank has this number or a higher one.
    pub next_communicator: Cell<u32>,
    state: Owner<State>,
    progress_thread: RefCell<Option<ProgressThread>>,
    /// A copy of the port's, readable without entering.
    life: Cell<Life>,
    /// Whether a batch has put off leaving. The engine is then open, and its state is not lent.
    is_batching: Cell<bool>,
    /// Whether the registry counts this engine as having transfers in flight.
    is_active: Cell<bool>,
}

/// Ends the job if it is dropped, which only unwinding does: a step has been cut short, perhaps by an operator's
/// panic, and no buffer can be trusted to the engine any more.
struct CutShort<'a>(&'a Engine);

impl Drop for CutShort<'_> {
    #[cold]
    fn drop(&mut self) {
        self.0.state.with(|state| {
            let port = &mut state.p2p.port;
            if port.life == Life::Open {
                port.abandon(Some(port.failure(describe_panic(None))));
            }
        });
        self.0.leave();
    }
}

impl Engine {
    /// Starts an engine on this thread.
    pub(crate) fn start(
        transport: Box<dyn Transport>,
        (rank, size): (Rank, Rank),
        near: Option<Group>,
        config: Config,
        timeline: Option<Timeline>,
    ) -> Rc<Self> {
        let observer = Observer::new(&config, timeline, rank, size);
        let port = Port::new(transport, (rank, size), observer);
        let scope = match near {
            Some(_) if !port.abilities.is_threads => Scope::Processes,
            _ => Scope::Threads,
        };
        let may_have_thread = port.abilities.allows_threads && config.progress.has_thread();
        // Between threads, whichever side looks first copies a payload, so most programs need none.
        let needs_thread = may_have_thread && !port.abilities.is_threads;
        let p2p = Messages::new(port, config.unmatched_limit);
        let engine = Rc::new(Self {
            number: NonZeroU64::MIN.saturating_add(STARTED.fetch_add(1, Ordering::Relaxed)),
            rank,
            size,
            config,
            near,
            scope,
            next_communicator: Cell::new(1),
            state: Owner::new(State::new(p2p, config.timeout)),
            progress_thread: RefCell::new(None),
            life: Cell::new(Life::Open),
            is_batching: Cell::new(false),
            is_active: Cell::new(false),
        });
        if needs_thread {
            engine.ensure_progress_thread();
        }
        registry::add(Rc::clone(&engine), may_have_thread);
        engine
    }

    fn ensure_progress_thread(&self) {
        if self.progress_thread.borrow().is_some() {
            return;
        }
        match ProgressThread::spawn(self.state.guest(), self.config.progress == Progress::Thread) {
            Ok(thread) => *self.progress_thread.borrow_mut() = Some(thread),
            Err(error) => self.fail(format_args!(
                "cannot start the progress thread: {error}. MDMP_PROGRESS=poll does without it."
            )),
        }
    }

    /// This rank's number in the job.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn size(&self) -> Rank {
        self.size
    }

    /// What the environment has asked for.
    #[inline]
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The ranks that share memory with this one, itself among them, in order. They all get the same list. It is not
    /// the node: it holds only this rank if sharing is turned off, or has failed there.
    pub fn shared_memory_ranks(&self) -> Vec<Rank> {
        let list = |it: &Group| (0..).map_while(|member| it.to_job_rank(member)).collect();
        self.near.as_ref().map_or(vec![self.rank], list)
    }

    /// Whether that is another of them.
    pub fn shares_memory_with(&self, rank: Rank) -> bool {
        rank != self.rank && (self.near.as_ref()).is_some_and(|it| it.to_comm_rank(rank).is_some())
    }

    /// Whether some ranks share no memory. All ranks get the same answer.
    pub fn has_far_peers(&self) -> bool {
        (self.near.as_ref()).is_none_or(|it| it.len() < self.size as usize)
    }

    /// A new segment, which the near ranks can map if it `is_for_sharing`.
    pub fn segment(&self, len: usize, is_for_sharing: bool) -> Option<Arc<Segment>> {
        let scope = is_for_sharing.then_some(self.scope);
        Segment::new(len, scope.unwrap_or(Scope::Threads))
    }

    /// Has every other thread call `prepare` before it drives the engine, and so calls MPI.
    #[cfg(feature = "relay")]
    pub fn prepare_guests(&self, prepare: impl Fn() + Send + 'static) {
        self.enter(|state| state.on_visit = Some(Box::new(prepare)));
    }

    /// How many messages this rank has sent, and how many peers it keeps state for.
    pub fn traffic(&self) -> (u64, usize) {
        self.enter(|state| (state.p2p.port.sent, state.p2p.port.peers()))
    }

    /// Whether its run has neither ended nor failed.
    #[inline]
    pub fn is_open(&self) -> bool {
        if self.state.whereabouts() == Whereabouts::Lent && self.state.is_flagged() {
            self.retire(Life::Failed);
        }
        self.life.get() == Life::Open
    }

    /// Whether it is open, and no call further up the stack is inside it.
    #[inline]
    fn can_enter(&self) -> bool {
        self.is_open() && self.state.whereabouts() != Whereabouts::InUse
    }

    /// Panics, as every call would, if it is closed or a reduction operator is the caller.
    #[inline(always)]
    #[track_caller]
    pub fn assert_can_enter(&self) {
        // A retired engine's state stays lent.
        if !self.is_at_hand() && !self.can_enter() {
            self.refuse();
        }
    }

    #[cold]
    #[track_caller]
    fn refuse(&self) -> ! {
        match self.life.get() {
            Life::Open => panic!("mdmp: a reduction operator must not communicate"),
            Life::Closed => panic!("mdmp: this communicator is used after its run has ended"),
            Life::Failed => failure::stop(),
        }
    }

    /// Enters, runs `work`, and leaves.
    #[inline(always)]
    #[track_caller]
    fn enter<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.take_state();
        let result = self.inside(work);
        self.leave();
        result
    }

    /// The same without leaving, which the end of the batch does.
    #[inline(always)]
    #[track_caller]
    fn enter_batch<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        if !self.is_in_batch() {
            self.begin_batch();
        }
        self.inside(work)
    }

    #[inline(always)]
    fn is_in_batch(&self) -> bool {
        self.is_batching.get() && self.is_at_hand()
    }

    #[inline(never)]
    #[track_caller]
    fn begin_batch(&self) {
        self.take_state();
        self.is_batching.set(true);
        self.set_active(true);
        if std::thread::panicking() {
            failure::show_panic();
        }
    }

    /// Whether work that leaves what is in flight as it is can run [inside](Self::inside) with no entering.
    #[inline(always)]
    fn is_at_hand(&self) -> bool {
        self.state.whereabouts() == Whereabouts::AtHand
    }

    #[inline(always)]
    #[track_caller]
    fn take_state(&self) {
        // A retired engine's state stays lent.
        if !self.is_at_hand() {
            self.take_state_back();
        }
    }

    #[inline(never)]
    #[track_caller]
    fn take_state_back(&self) {
        self.assert_can_enter();
        self.state.take_back();
        if self.state.is_flagged() {
            self.retire(Life::Failed);
            self.refuse();
        }
        self.state
            .with(|state| state.p2p.port.note(|| Event::Returned));
    }

    #[inline(always)]
    fn inside<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        let cut_short = CutShort(self);
        let result = self.state.with(work);
        std::mem::forget(cut_short);
        result
    }

    fn leave(&self) {
        self.is_batching.set(false);
        // The panic may have begun in mid-batch.
        if std::thread::panicking() {
            failure::show_panic();
        }
        let thread = self.progress_thread.borrow();
        let (life, is_active, lends) = self.state.with(|state| {
            if state.p2p.port.life != Life::Open {
                return (state.p2p.port.life, false, false);
            }
            state.p2p.flush();
            let is_active = state.in_flight();
            state.p2p.prepost(match *thread {
                Some(_) => Absence::Covered,
                None => Absence::Uncovered,
            });
            // An observed engine is lent even to nobody, so that it sees the rank return.
            let has_guest = thread.is_some() || state.p2p.port.is_observed();
            let lends = (is_active && has_guest) || !state.deferrals.is_empty();
            if lends {
                state.p2p.port.note(|| Event::Left);
            }
            (Life::Open, is_active, lends)
        });
        if life != Life::Open {
            drop(thread);
            return self.retire(life);
        }
        self.set_active(is_active);
        registry::stir();
        if lends {
            self.state.lend();
            thread.iter().for_each(ProgressThread::note_lending);
        }
    }

    #[inline(always)]
    fn set_active(&self, is_active: bool) {
        if self.is_active.replace(is_active) != is_active {
            registry::count_active(is_active);
        }
    }

    /// Lets go of the thread's resources, once the engine is closed or has failed.
    #[cold]
    fn retire(&self, life: Life) {
        if self.life.replace(life) == Life::Open {
            self.is_batching.set(false);
            self.set_active(false);
            registry::remove(self);
            if let Some(thread) = self.progress_thread.take() {
                thread.stop();
            }
        }
        // Other threads may still collect what was deferred.
        self.state.lend();
    }

    /// Ends the job, saying what this rank found wrong.
    #[cold]
    pub fn fail(&self, what: impl Display) -> ! {
        self.end_job(self.failure(what))
    }

    /// The same, with an exit code.
    #[cold]
    pub fn abort(&self, what: impl Display, code: i32) -> ! {
        let mut failure = self.failure(what);
        failure.code = Some(code);
        self.end_job(failure)
    }

    pub(crate) fn failure(&self, what: impl Display) -> Failure {
        Failure::of_rank(self.rank, self.size, what)
    }

    fn end_job(&self, failure: Failure) -> ! {
        if self.life.get() == Life::Closed || self.state.whereabouts() == Whereabouts::InUse {
            panic!("{}", failure.message);
        }
        self.enter(|state| state.p2p.port.stop(Some(failure)))
    }

    /// Ends the job without unwinding, unless it has ended. No buffer is in use if this returns.
    #[cold]
    pub(crate) fn abandon(&self, what: impl FnOnce() -> String) {
        if !self.is_open() {
            return;
        }
        if self.state.whereabouts() == Whereabouts::InUse {
            // An operator is dropping a transfer, whose buffer the engine cannot let go of now.
            self.failure(what()).exit();
        }
        self.enter(|state| state.p2p.port.abandon(Some(self.failure(what()))));
    }

    /// Waits until every rank has finished with these engines, and closes them.
    pub fn close(engines: &[Rc<Self>]) {
        let engines = Vec::from_iter(engines.iter().filter(|it| it.life.get() != Life::Closed));
        for engine in engines.iter().filter(|it| it.is_open()) {
            engine.enter_batch(State::shelve_all);
        }
        let (mut open, mut clock) = (engines.clone(), WaitClock::new());
        while !open.is_empty() {
            open.retain(|engine| {
                let is_closed = engine.enter_batch(|state| state.wind_down(&mut clock));
                is_closed.then(|| engine.leave()).is_none()
            });
        }
        // Freeing a window blocks, so it comes last, and in an order that all ranks share.
        for engine in engines {
            engine.state.take_back();
            engine.state.with(|state| {
                if let Some(windows) = state.p2p.port.transport.windows() {
                    windows.free_all();
                }
                state.rma = Default::default();
            });
            engine.state.lend();
        }
    }
}
