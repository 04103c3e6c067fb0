//! The executor, which runs every operation that takes more than one message.
//!
//! A *task* first runs a [`Schedule`], a fixed list of sends, receives and local steps. That is all that most
//! collectives need. Where the next step depends on what has arrived, a [`Continuation`] then takes over: it plans
//! the second half of a collective with `resize`, drives a call to MPI, or moves the tiles of a transpose.
//!
//! A task sleeps while its requests are in flight, and their completion wakes it. So a poll costs nothing for the
//! tasks that cannot move.

#[allow(unsafe_code)]
mod running;
mod schedule;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::label::Label;
use crate::observe::Event;
use crate::p2p::{Absence, Envelope, Kind, Messages, RequestId, Transfer};
pub use running::Operands;
pub(crate) use running::Task;
use running::wake;
pub(crate) use schedule::{Operand, Part, Schedule, Step};

/// What a task does once its schedule has run. Other ranks may depend on that, so it cannot be left to the wait.
///
/// Tasks that share one run one after another, in the order of their starts.
pub(crate) trait Continuation: Send + Sync {
    /// Does a little of what can be done now, on whichever thread drives the engine. It must not block.
    ///
    /// An error ends the job, and is worded to follow the call's label.
    fn advance(&self, p2p: &mut Messages, task: &mut Task) -> Result<Next, String>;
}

/// When to ask a continuation again.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    /// When one of the task's requests is complete.
    AfterAny,
    /// When all are.
    #[cfg_attr(not(feature = "relay"), expect(dead_code))]
    AfterAll,
    /// At the next poll.
    Poll { has_moved: bool },
    /// The task ends with its requests, or with the schedule that it has just been given.
    Never,
}

#[derive(Default)]
pub(crate) struct Tasks {
    /// Each is written in its place, since moving one would take a third of a small collective's time.
    tasks: Vec<Task>,
    vacant: Vec<usize>,
    /// Those that can move on without a message.
    ready: VecDeque<usize>,
    /// For the address of each shared continuation, the latest task that has it.
    last_in_line: FxHashMap<usize, usize>,
}

impl Tasks {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.tasks.len() == self.vacant.len()
    }

    /// Whether none will move on without a message.
    #[inline]
    pub(crate) fn are_asleep(&self) -> bool {
        self.ready.is_empty()
    }

    pub(crate) fn has_custom_operator(&self) -> bool {
        self.tasks.iter().any(Task::is_custom)
    }

    #[cold]
    fn grow(&mut self, schedule: &Arc<Schedule>, label: Label) -> usize {
        let number = self.tasks.len();
        let transfer = Transfer::internal(None, schedule.datatype, label);
        (self.tasks).push(Task::vacant(number, Arc::clone(schedule), transfer));
        number
    }

    /// Starts a task, whose schedule's messages all take the envelope's context and tag.
    #[inline]
    pub(crate) fn start(
        &mut self,
        p2p: &mut Messages,
        (envelope, label): (Envelope, Label),
        schedule: Arc<Schedule>,
        operands: Operands,
        continuation: Option<Arc<dyn Continuation>>,
    ) -> RequestId {
        let mut transfer = Transfer::new(envelope, 0, schedule.datatype, label);
        transfer.signature ^= schedule.signature;
        let number = (self.vacant.pop()).unwrap_or_else(|| self.grow(&schedule, label));
        let request = p2p.requests.insert(&transfer, Kind::Task(number));
        p2p.port.note(|| Event::Called(label));
        p2p.trace(request);
        // One that is made for each call has no line to join.
        let shared = continuation.as_ref().filter(|it| Arc::strong_count(it) > 1);
        let earlier =
            shared.and_then(|it| self.last_in_line.insert(Arc::as_ptr(it).addr(), number));
        let task = &mut self.tasks[number];
        task.load(p2p, schedule, operands);
        (task.transfer, task.request, task.continuation) = (transfer, request, continuation);
        match earlier {
            Some(earlier) => self.tasks[earlier].successor = Some(number),
            None => _ = self.advance(p2p, number),
        }
        request
    }

    /// Advances the tasks that can move, and says whether any did. The program's own operators run only `on_own_thread`.
    pub(crate) fn run(&mut self, p2p: &mut Messages, on_own_thread: bool) -> bool {
        wake(&mut self.tasks, p2p, &mut self.ready);
        let mut has_moved = false;
        for _ in 0..self.ready.len() {
            let number = self.ready.pop_front().expect("counted above");
            if !on_own_thread && self.tasks[number].is_custom() {
                self.ready.push_back(number);
            } else {
                has_moved |= self.advance(p2p, number);
            }
        }
        has_moved
    }

    /// Runs a task that is awake until it must wait. Says whether it moved on.
    fn advance(&mut self, p2p: &mut Messages, number: usize) -> bool {
        let has_moved = loop {
            let task = &mut self.tasks[number];
            if !task.run_steps(p2p) {
                // A receive may have found its message at once.
                wake(&mut self.tasks, p2p, &mut self.ready);
                if !self.tasks[number].must_wait() {
                    continue;
                }
                self.tasks[number].is_awake = false;
                p2p.prepost(Absence::None);
                return true;
            }
            let Some(continuation) = task.continuation.clone() else {
                task.unload(p2p);
                self.vacant.push(number);
                p2p.finish(task.request);
                return true;
            };
            let (next, label) = (continuation.advance(p2p, task), task.transfer.label);
            let next = next.unwrap_or_else(|it| p2p.port.fail(format_args!("{label} {it}")));
            task.wakes_early = matches!(next, Next::AfterAny | Next::Poll { .. });
            match next {
                Next::AfterAny => {
                    task.is_awake = false;
                    break false;
                }
                Next::Poll { has_moved } => {
                    self.ready.push_back(number);
                    break has_moved;
                }
                Next::AfterAll => {}
                Next::Never => {
                    task.continuation = None;
                    match task.successor.take() {
                        Some(successor) => self.ready.push_back(successor),
                        None => _ = self.last_in_line.remove(&Arc::as_ptr(&continuation).addr()),
                    }
                }
            }
        };
        wake(&mut self.tasks, p2p, &mut self.ready);
        has_moved
    }
}
