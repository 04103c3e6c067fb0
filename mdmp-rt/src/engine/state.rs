//! The engine's state, and the step that advances it.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use slab::Slab;

use super::bundle::Waiter;
use super::early::Earliness;
use super::envelope::{Context, Key};
use super::flow::Flow;
use super::inbox::{Inbox, MessageId};
use super::kept::Keeping;
use super::lanes::Lanes;
use super::matching::Posted;
use super::operation::{Arrival, OpId};
use super::outbox::{LinkId, Outbox};
use super::pump::Pumps;
use super::quiescence::Quiescence;
use super::remote::{Errand, Remote};
use super::send::Departure;
use super::shortcut::Habits;
use super::table::Table;
use super::task::{Task, TaskId};
use super::tree::Harvest;
use super::wire::{Content, Record};
use crate::bytes::{Byte, Bytes, Pool};
use crate::config::Config;
use crate::failure::{Failure, Stopped, describe_panic};
use crate::observe::{Event, Observer};
use crate::transport::{Rank, Ticket, Token, Transport};

/// Copying a part of a payload from the network takes longer than this.
const SHORTEST_PART: Duration = Duration::from_micros(8);
/// Bounds a poll where idle calls are often slow, as when ranks share a core.
const MOST_PARTS: u32 = 16;

pub(crate) struct Core {
    /// First, so that it lets go of posted memory before the fields that own some are dropped.
    pub(super) transport: Box<dyn Transport>,
    pub(super) rank: Rank,
    pub(super) size: Rank,
    pub(super) life: Life,
    pub(super) timeout: Option<Duration>,
    pub(super) lanes: Lanes,
    pub(super) pool: Pool,
    pub(super) ops: Table,
    pub(super) outbox: Outbox,
    /// Payloads that leave with the next flush, behind their headers.
    pub(super) departures: Vec<Departure>,
    pub(super) posted: Posted<Waiter>,
    pub(super) earliness: Earliness,
    pub(super) habits: Habits,
    pub(super) inbox: Inbox,
    pub(super) flights: Slab<Flight>,
    landed: Vec<Token>,
    /// What an idle call to the network costs here.
    quickest_step: Duration,
    pub(super) tasks: Slab<Task>,
    pub(super) ready: VecDeque<TaskId>,
    pub(super) pumps: Pumps,
    pub(super) quiescence: Quiescence,
    pub(super) remote: Remote,
    /// Holds every unfinished operation that `is_moved`.
    pub(super) moved: Vec<OpId>,
    pub(super) kept: Keeping,
    /// Who runs the waits.
    pub(super) waiter: Driver,
    /// Whether it waits for a drop that catches its unwinding.
    pub(super) is_settling: bool,
    pub(super) flow: Flow,
    pub(super) observer: Option<Box<Observer>>,
    pub(super) harvest: Option<Harvest>,
}

// SAFETY: the raw pointers inside name buffers of elements, which are `Send + Sync`, and operators,
// which only run on another thread if they are built in (see `Core::run_tasks`).
unsafe impl Send for Core {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Open,
    /// Every rank has finished.
    Closed,
    Failed,
}

/// Who is advancing the engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Driver {
    Owner,
    Helper,
}

/// A payload under way.
pub(super) enum Flight {
    Send(OpId),
    /// A send from a copy that the engine owns, with its operation if it has one.
    SentCopy(Bytes, LinkId, Option<OpId>),
    /// The same, for the answer to a get.
    Copied(Bytes),
    Receive(OpId),
    /// A payload with no receive yet, on its way into the heap.
    Absorbed(MessageId, Bytes),
    Remote(Errand),
}

impl Core {
    pub(super) fn new(
        transport: Box<dyn Transport>,
        rank: Rank,
        size: Rank,
        config: &Config,
        observer: Option<Box<Observer>>,
    ) -> Self {
        Self {
            lanes: Lanes::new(transport.lane_bits()),
            transport,
            rank,
            size,
            life: Life::Open,
            timeout: config.timeout,
            pool: Pool::default(),
            ops: Table::default(),
            outbox: Outbox::default(),
            departures: Vec::new(),
            posted: Posted::new(),
            earliness: Earliness::default(),
            habits: Habits::default(),
            inbox: Inbox::new(),
            flights: Slab::new(),
            landed: Vec::new(),
            quickest_step: Duration::MAX,
            tasks: Slab::new(),
            ready: VecDeque::new(),
            pumps: Pumps::default(),
            quiescence: Quiescence::default(),
            remote: Remote::default(),
            moved: Vec::new(),
            kept: Keeping::default(),
            waiter: Driver::Owner,
            is_settling: false,
            flow: Flow::new(config.unmatched_limit),
            observer,
            harvest: None,
        }
    }

    /// Whether polling could achieve anything.
    #[inline]
    pub(super) fn in_flight(&self) -> bool {
        !(self.posted.is_empty()
            && self.flights.is_empty()
            && self.tasks.is_empty()
            && self.pumps.is_empty()
            && self.outbox.is_empty())
            || self.remote.is_serving()
            || self.transport.has_backlog()
    }

    #[inline]
    pub(crate) fn is_done(&self, op: OpId) -> bool {
        self.ops[op.0].done
    }

    /// Forgets a completed operation, after showing `read` the message if it landed in the heap.
    #[inline(always)]
    pub(crate) fn collect<R>(&mut self, op: OpId, read: impl FnOnce(Arrival, &[Byte]) -> R) -> R {
        let slot = &mut self.ops[op.0];
        assert!(slot.done, "an operation is collected only once complete");
        let result = read(slot.arrival, &slot.heap);
        if slot.heap.capacity() > 0 {
            self.pool.give(std::mem::take(&mut slot.heap));
        }
        self.ops.vacate(op.0);
        result
    }

    /// The same, but hands over the pooled buffer that holds the message.
    pub(crate) fn take_message(&mut self, op: OpId) -> Bytes {
        assert!(
            self.is_done(op),
            "an operation is collected only once complete"
        );
        let message = std::mem::take(&mut self.ops[op.0].heap);
        self.collect(op, |_, _| ());
        message
    }

    /// Has the engine forget an operation, now or when it is done. It must use no user's memory.
    pub(super) fn detach(&mut self, op: OpId) {
        self.ops[op.0].detached = true;
        if self.is_done(op) {
            self.collect(op, |_, _| ());
        }
    }

    /// Sends all that has been gathered.
    #[inline]
    pub(crate) fn flush(&mut self) {
        if !self.outbox.is_empty() {
            self.outbox.flush(&mut *self.transport);
            if !self.departures.is_empty() {
                self.send_payloads();
            }
        }
    }

    /// Handles one frame and the payloads that have moved. Says whether there were any.
    #[inline]
    pub(super) fn step(&mut self, driver: Driver) -> bool {
        let mut moved = false;
        if let Some((source, frame)) = self.transport.poll(&mut self.landed) {
            // SAFETY: the frame is valid until it is released, and reading it does not poll.
            moved = self.read_frame(source, unsafe { frame.as_slice() });
            self.transport.release_frame();
        }
        while let Some(token) = self.landed.pop() {
            moved = true;
            self.land(token);
        }
        if !self.ready.is_empty() {
            moved |= self.run_tasks(driver);
        }
        if !self.pumps.is_empty() {
            moved |= self.turn_pumps();
        }
        self.flush();
        moved
    }

    /// Does what can be done now, but not without end while a peer keeps sending. Says whether
    /// anything moved.
    pub(super) fn poll(&mut self, driver: Driver) -> bool {
        self.flush();
        let mut parts = MOST_PARTS;
        let steps = (0..256)
            .take_while(|_| self.step_or_stream(driver, &mut parts))
            .count();
        self.stop_if_job_failed();
        steps > 0
    }

    /// A step that also counts up to `parts` parts of a payload as movement. MPI takes one off the
    /// network in each call, and only the time that the call took shows that it did.
    #[inline]
    fn step_or_stream(&mut self, driver: Driver, parts: &mut u32) -> bool {
        if self.flights.is_empty() || *parts == 0 || !self.transport.has_far_peers() {
            return self.step(driver);
        }
        let began = Instant::now();
        let moved = self.step(driver);
        let taken = began.elapsed();
        self.quickest_step = self.quickest_step.min(taken);
        let has_streamed = taken > SHORTEST_PART.max(4 * self.quickest_step);
        *parts -= u32::from(has_streamed);
        moved || has_streamed
    }

    /// Says whether the frame held a message.
    #[inline(never)]
    fn read_frame(&mut self, source: Rank, mut frame: &[Byte]) -> bool {
        let before = self.quiescence.received;
        while !frame.is_empty() {
            // SAFETY: the frame was written by a peer's engine.
            let whole = match unsafe { Record::read(&mut frame) } {
                Some(Record::Message(header, content)) => {
                    self.quiescence.received += 1;
                    let key = Key::new(Context(header.context), Some(source), Some(header.tag));
                    let delivered = match content {
                        Content::Inline(bytes) if !self.is_observed() => {
                            self.deliver_to_oldest(key, header, bytes)
                        }
                        _ => None,
                    };
                    if delivered.is_none() {
                        self.arrive(key, header, content);
                    }
                    true
                }
                Some(Record::Site(header, body)) => self.inbox.learn_site(source, header, body),
                Some(Record::Control(body)) => self.read_control(source, body),
                None => false,
            };
            if !whole {
                self.fail_damaged(source);
            }
        }
        self.quiescence.received != before
    }

    pub(super) fn launch(&mut self, ticket: Ticket, flight: Flight) {
        let token = self.flights.insert(flight);
        self.transport.watch(ticket, token);
    }

    fn land(&mut self, token: Token) {
        match self.flights.remove(token) {
            Flight::Send(op) => self.complete(op),
            Flight::SentCopy(bytes, link, op) => {
                self.copy_landed(link, bytes.len());
                self.pool.give(bytes);
                op.into_iter().for_each(|op| self.complete(op));
            }
            Flight::Copied(bytes) => self.pool.give(bytes),
            Flight::Receive(op) => self.payload_received(op),
            Flight::Absorbed(message, bytes) => self.payload_absorbed(message, bytes),
            Flight::Remote(errand) => self.errand_landed(errand),
        }
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, id: OpId) {
        let op = &mut self.ops[id.0];
        op.done = true;
        if let Some(task) = op.parent {
            self.collect(id, |_, _| ());
            return self.step_finished(task);
        }
        let is_detached = op.detached;
        self.note_finish(id);
        if is_detached {
            self.collect(id, |_, _| ());
        }
    }

    /// Runs `work`, and ends the job if it unwinds. The guard that has entered the engine cannot see
    /// that happen if the thread was unwinding already.
    pub(super) fn guarded<R>(&mut self, work: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
            self.abandon_for(&*payload);
            resume_unwind(payload)
        })
    }

    /// Runs `work` on a thread that is not the rank's. If it unwinds, the job ends.
    pub(super) fn as_guest<R>(
        &mut self,
        work: impl FnOnce(&mut Self) -> R,
    ) -> std::thread::Result<R> {
        if self.life == Life::Failed {
            return Err(Box::new(Stopped));
        }
        self.waiter = Driver::Helper;
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        self.waiter = Driver::Owner;
        outcome.inspect_err(|payload| self.abandon_for(&**payload))
    }

    #[cold]
    fn abandon_for(&mut self, payload: &(dyn Any + Send)) {
        let (rank, size) = (self.rank as usize, self.size as usize);
        let panic = describe_panic(Some(payload));
        self.abandon(Some(Failure::of_rank(rank, size, panic)));
    }

    #[inline]
    pub(super) fn stop_if_job_failed(&mut self) {
        if self.transport.job_failed() {
            self.stop(None);
        }
    }

    /// Ends the job, saying what this rank found wrong.
    #[cold]
    pub(crate) fn fail(&mut self, what: impl Display) -> ! {
        let failure = Failure::of_rank(self.rank as usize, self.size as usize, what);
        self.stop(Some(failure))
    }

    #[cold]
    pub(super) fn stop(&mut self, failure: Option<Failure>) -> ! {
        self.abandon(failure);
        // Unlike a panic, this prints nothing: the failure is reported once, by the launcher.
        if self.is_settling || self.waiter == Driver::Helper {
            resume_unwind(Box::new(Stopped))
        }
        crate::failure::stop()
    }

    /// Ends the job without unwinding. No buffer is in use if this returns.
    #[cold]
    pub(super) fn abandon(&mut self, failure: Option<Failure>) {
        self.life = Life::Failed;
        if let Some(failure) = failure.as_ref().filter(|_| !self.transport.job_failed()) {
            self.note(|_| Event::Failed(&failure.message));
        }
        self.observer = None;
        self.transport.fail(failure);
    }
}
