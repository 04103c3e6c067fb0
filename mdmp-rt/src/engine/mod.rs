//! One engine serves all the communicators of a rank: it matches, batches and keeps things moving.

mod bundle;
mod diagnosis;
mod early;
mod envelope;
mod events;
mod flow;
#[cfg(test)]
mod growth;
mod helper;
mod inbox;
mod kept;
mod lanes;
mod lease;
mod line;
mod matching;
mod operation;
mod order;
mod outbox;
mod pump;
mod quiescence;
mod receive;
mod registry;
mod remote;
mod report;
mod schedule;
mod send;
mod shortcut;
mod state;
mod table;
mod task;
mod tree;
mod wait;
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use crate::bytes::{Byte, Bytes};
use crate::config::{Config, Progress};
use crate::failure::{self, Failure, describe_panic};
use crate::observe::{Event, Observer, Timeline};
use crate::transport::{Rank, Transport};
pub(crate) use envelope::{Channel, Context, Envelope, Key, Label};
use helper::Helper;
pub(crate) use kept::Kept;
use lease::Lease;
pub(crate) use operation::{Arrival, Landing, Length, OpId};
pub(crate) use order::Debts;
pub(crate) use pump::{Pump, Turn};
pub(crate) use registry::{end_job_on_panic, is_profiled, may_keep, note_overlap, quiet_polls};
pub use registry::{flush, in_flight, progress};
pub(crate) use remote::{HeapId, NOT_ALLOCATED, Place, Target};
pub(crate) use report::COUNTS;
pub(crate) use schedule::{Address, Area, Part, Schedule, Step};
pub(crate) use shortcut::Habit;
pub(crate) use state::Core;
use state::{Driver, Life};
pub(crate) use task::{Combiner, Next, Operands, Sequel};
use wait::Vigil;
pub(crate) use wire::take_word;

/// A rank's handle on its engine.
pub(crate) struct Engine {
    pub(crate) rank: Rank,
    pub(crate) size: Rank,
    pub(crate) config: Config,
    /// No communicator of this rank has this number or a higher one.
    pub(crate) next_communicator: Cell<u32>,
    lease: Arc<Lease>,
    helper: RefCell<Option<Helper>>,
    /// A copy of the core's, readable without entering it.
    life: Cell<Life>,
    entered: Cell<bool>,
    lent: Cell<bool>,
    /// Whether transfers have started since the last flush.
    gathering: Cell<bool>,
    /// Whether the registry counts this engine as having transfers in flight.
    active: Cell<bool>,
}

/// Exclusive use of an engine's state. Unless it is batching, its end sends what has been gathered.
pub(crate) struct Entered<'a> {
    engine: &'a Engine,
    /// Whether more starts or a flush follow before any of the user's code runs.
    batching: bool,
    was_panicking: bool,
}

impl Engine {
    /// Starts an engine on this thread. With `threaded`, another thread may use the transport too.
    pub(crate) fn start(
        transport: Box<dyn Transport>,
        rank: Rank,
        size: Rank,
        config: Config,
        timeline: Option<Timeline>,
        threaded: bool,
    ) -> Rc<Self> {
        let observer = Observer::new(&config, timeline, rank, size);
        let may_have_helper = config.progress.has_thread();
        registry::note_binding(transport.is_bound_to_thread() || !may_have_helper);
        let core = Core::new(transport, rank, size, &config, observer);
        let engine = Rc::new(Self {
            rank,
            size,
            config,
            next_communicator: Cell::new(1),
            lease: Arc::new(Lease::new(core)),
            helper: RefCell::new(None),
            life: Cell::new(Life::Open),
            entered: Cell::new(false),
            lent: Cell::new(false),
            gathering: Cell::new(false),
            active: Cell::new(false),
        });
        if threaded && may_have_helper {
            engine.ensure_helper(config.progress == Progress::Thread);
        }
        registry::add(Rc::clone(&engine));
        engine
    }

    /// Starts the progress thread, unless it is running.
    fn ensure_helper(&self, busy: bool) {
        if self.helper.borrow().is_some() {
            return;
        }
        match Helper::spawn(Arc::clone(&self.lease), busy) {
            Ok(helper) => *self.helper.borrow_mut() = Some(helper),
            Err(error) => self.fail(format_args!(
                "cannot start the progress thread: {error}. MDMP_PROGRESS=poll does without it."
            )),
        }
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        if self.lent.get() && self.lease.has_failed() {
            self.follow_guest();
        }
        self.life.get() == Life::Open
    }

    /// Retires an engine that has failed while it was lent.
    #[cold]
    fn follow_guest(&self) {
        self.lent.set(false);
        if self.active.replace(false) {
            registry::count_active(false);
        }
        self.retire(Life::Failed);
    }

    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        self.is_open() && !self.entered.get()
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn expect_free(&self) {
        if !self.is_free() {
            self.refuse();
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn enter(&self) -> Entered<'_> {
        self.expect_free();
        self.entered.set(true);
        if self.lent.replace(false) {
            self.reclaim();
        }
        Entered {
            engine: self,
            batching: false,
            was_panicking: std::thread::panicking(),
        }
    }

    #[inline(never)]
    fn reclaim(&self) {
        self.lease.reclaim();
        if self.lease.has_failed() {
            self.entered.set(false);
            // SAFETY: a retired engine is never entered.
            unsafe { self.lease.lend() };
            self.follow_guest();
            self.refuse();
        }
        // SAFETY: the state is no longer lent, and the guard has yet to be made.
        unsafe { &mut *self.lease.core() }.note(|_| Event::Returned);
    }

    /// Enters to start a transfer that a flush will follow.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn enter_batch(&self) -> Entered<'_> {
        Debts::BEFORE_START.settle();
        self.enter_batch_at_once()
    }

    /// The same, for a start that need not follow the gets in flight.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn enter_batch_at_once(&self) -> Entered<'_> {
        let mut entered = self.enter();
        entered.batching = true;
        if entered.was_panicking {
            failure::show_panic();
        }
        entered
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

    /// Runs `work`, which must not poll, flush or panic, if a batch is being gathered. That takes
    /// none of the bookkeeping of a guard.
    #[inline(always)]
    pub(crate) fn in_batch<R>(&self, work: impl FnOnce(&mut Core) -> Option<R>) -> Option<R> {
        if !self.gathering.get() || self.entered.get() {
            return None;
        }
        // SAFETY: an engine that is gathering is open and not lent, no guard exists, and `work`
        // runs none of the user's code.
        work(unsafe { &mut *self.lease.core() })
    }

    /// Whether the state is at hand, for work that leaves what is in flight as it is.
    #[inline(always)]
    fn is_at_rest(&self) -> bool {
        !self.lent.get() && self.is_free()
    }

    /// Waits for an operation and collects it. Like every wait, it sends what has been gathered.
    #[inline(never)]
    pub(crate) fn complete(&self, op: OpId, read: impl FnOnce(Arrival, &[Byte])) {
        let mut core = self.enter();
        core.wait(op);
        core.collect(op, read);
    }

    /// The same, for a `read` that runs none of the user's code.
    #[inline(never)]
    pub(crate) fn complete_plain(&self, op: OpId, read: impl FnOnce(Arrival, &[Byte])) {
        if self.is_at_rest() {
            // SAFETY: the state is not lent, no guard exists, and `read` makes none.
            let core = unsafe { &mut *self.lease.core() };
            // Of a batch of receives, all but the first few are done by the time of their wait.
            if core.is_done(op) {
                core.collect(op, read);
                return self.flush();
            }
        }
        self.complete(op, read);
    }

    /// Whether some ranks share no memory. All ranks get the same answer.
    pub(crate) fn has_far_peers(&self) -> bool {
        !self.config.shared_memory || self.enter().transport.has_far_peers()
    }

    /// Returns a buffer to the pool, if that is at hand.
    pub(crate) fn recycle(&self, bytes: Bytes) {
        if self.is_at_rest() {
            // SAFETY: the state is not lent, and no guard exists.
            unsafe { &mut *self.lease.core() }.pool.give(bytes);
        }
    }

    /// Sends what has been gathered.
    #[inline]
    pub(crate) fn flush(&self) {
        if self.gathering.get() {
            drop(self.enter());
        }
    }

    /// Says whether anything moved.
    fn poll_if_active(&self) -> bool {
        if self.config.progress == Progress::None {
            self.flush();
            return false;
        }
        self.active.get() && self.enter().poll(Driver::Owner)
    }

    /// Advances this rank's transfers on behalf of a program that is looking for a completion.
    #[track_caller]
    pub(crate) fn look(&self) -> Entered<'_> {
        let mut core = self.enter();
        core.flush();
        core.transport.probing();
        core.poll(Driver::Owner);
        registry::serve_others(false);
        core
    }

    /// The oldest message that has arrived and that the pattern matches.
    #[track_caller]
    pub(crate) fn probe(&self, pattern: Key) -> Option<Arrival> {
        self.enter().read_up_to(pattern);
        self.look().probe(pattern)
    }

    /// Ends the job, saying what this rank found wrong.
    #[cold]
    pub(crate) fn fail(&self, what: impl Display) -> ! {
        self.end_job(self.failure(what))
    }

    pub(crate) fn failure(&self, what: impl Display) -> Failure {
        Failure::of_rank(self.rank as usize, self.size as usize, what)
    }

    #[cold]
    pub(crate) fn end_job(&self, failure: Failure) -> ! {
        if self.life.get() == Life::Closed || self.entered.get() {
            panic!("{}", failure.message);
        }
        self.enter().stop(Some(failure))
    }

    /// Ends the job without unwinding, unless it has ended. No buffer is in use if this returns.
    #[cold]
    pub(crate) fn abandon(&self, failure: impl FnOnce() -> Failure) {
        if !self.is_open() {
            return;
        }
        if self.entered.get() {
            // An operator is dropping a transfer, whose buffer the engine cannot let go of now.
            failure().exit();
        }
        self.enter().abandon(Some(failure()));
    }

    /// Whether a drop may wait for these operations. If not, none of their buffers is in use.
    #[inline]
    pub(crate) fn may_wait_in_drop(&self, ops: &[OpId]) -> bool {
        if std::thread::panicking() {
            return self.settle_for_unwinding(ops);
        }
        self.is_open()
    }

    /// Peers may never do their part once this rank has panicked, so the wait has a limit, past
    /// which the job ends.
    #[cold]
    fn settle_for_unwinding(&self, ops: &[OpId]) -> bool {
        let settle = AssertUnwindSafe(|| self.enter().wait_briefly(ops));
        // A second panic must not leave a drop.
        let settled = self.is_free() && catch_unwind(settle).unwrap_or(false);
        if !settled && !ops.is_empty() {
            self.abandon(|| self.failure(describe_panic(None)));
        }
        settled
    }

    /// Leaves operations that use no user's memory to complete by themselves.
    #[inline]
    pub(crate) fn detach(&self, ops: &[OpId]) {
        if !ops.is_empty() && self.is_free() {
            let mut core = self.enter();
            ops.iter().for_each(|&op| core.detach(op));
            core.flush();
        }
    }

    /// Waits until every rank has finished with these engines, and closes them.
    pub(crate) fn close(engines: &[Rc<Self>]) {
        let mut open: Vec<_> = engines
            .iter()
            .enumerate()
            .filter(|(_, engine)| engine.life.get() != Life::Closed)
            .collect();
        open.iter()
            .filter(|it| it.1.is_open())
            .for_each(|it| it.1.enter_batch().shelve_all());
        let (mut vigil, mut heaps) = (Vigil::new(), BTreeMap::new());
        while !open.is_empty() {
            open.retain(|&(nth, engine)| {
                let mut core = engine.enter_batch();
                let is_closed = core.wind_down(&mut vigil);
                heaps.extend(is_closed.then(|| (nth, std::mem::take(&mut core.remote))));
                !is_closed
            });
        }
        // Freeing a window blocks, so it comes last, and in an order that all ranks share.
        heaps.into_values().for_each(remote::Remote::close);
    }

    /// Lets go of the thread's resources, once the engine is closed or has failed.
    #[cold]
    fn retire(&self, life: Life) {
        self.life.set(life);
        registry::remove(self);
        if let Some(helper) = self.helper.take() {
            helper.stop();
        }
    }
}

impl Deref for Entered<'_> {
    type Target = Core;
    #[inline]
    fn deref(&self) -> &Core {
        // SAFETY: the state is not lent, and `entered` admits one guard at a time.
        unsafe { &*self.engine.lease.core() }
    }
}

impl DerefMut for Entered<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Core {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.engine.lease.core() }
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let engine = self.engine;
        // In the midst of a batch nothing has changed.
        if self.batching
            && engine.gathering.get()
            && self.life == Life::Open
            && !std::thread::panicking()
        {
            return engine.entered.set(false);
        }
        Self::leave(std::mem::ManuallyDrop::new(Self { ..*self }));
    }
}

impl Entered<'_> {
    /// Takes a copy of the guard, so that the guard itself can stay in registers.
    fn leave(mut this: std::mem::ManuallyDrop<Self>) {
        let engine = this.engine;
        if std::thread::panicking() && !this.was_panicking && this.life == Life::Open {
            // A panic, such as an operator's, has cut a step short: no buffer can be trusted to it.
            this.abandon(Some(engine.failure(describe_panic(None))));
        }
        let life = this.life;
        if life == Life::Open && !this.batching {
            this.flush();
        }
        engine.gathering.set(life == Life::Open && this.batching);
        let active = life == Life::Open && (this.batching || this.in_flight());
        engine.entered.set(false);
        if engine.active.replace(active) != active {
            registry::count_active(active);
        }
        if life != Life::Open {
            engine.retire(life);
            // SAFETY: a retired engine is never entered. Guests may still collect what was kept.
            unsafe { engine.lease.lend() };
        } else if !this.batching {
            registry::stir();
            let helper = engine.helper.borrow();
            this.post_early(helper.is_some());
            // An observed engine is lent even to nobody, so that `reclaim` sees the rank return.
            if !(active && (helper.is_some() || this.is_observed())) && this.kept.is_empty() {
                return;
            }
            this.note(|_| Event::Left);
            engine.lent.set(true);
            // SAFETY: this guard is the rank's last use until `enter` reclaims the state.
            unsafe { engine.lease.lend() };
            helper.iter().for_each(Helper::visit);
        }
    }
}
