//! The executor, which runs every operation that takes more than one message.
//!
//! A *task* first runs a [`Schedule`], a fixed list of sends, receives and local steps. That is all that most
//! collectives need. Where the next step depends on what has arrived, a [`Continuation`] then takes over: it plans
//! the second half of a collective with `resize`, drives a call to MPI, or moves the tiles of a transpose.
//!
//! A task sleeps while its requests are in flight, and their completion wakes it. So a poll costs nothing for the
//! tasks that cannot move.

#[allow(unsafe_code)]
mod operands;
mod schedule;

use std::collections::VecDeque;
use std::sync::Arc;

use crate::datatype::Datatype;
use crate::label::{Address, Label};
use crate::memory::{ByteBuf, RecvBuf, SendBuf};
use crate::observe::Event;
use crate::p2p::{
    Absence, Envelope, Kind, Landing, Length, Listener, Messages, RequestId, Transfer,
};
pub use operands::Operands;
use operands::Owned;
pub(crate) use operands::Workspace;
pub(crate) use schedule::{Operand, Part, Schedule, Step};

/// Before local work on this many bytes, the peers get what they are waiting for.
const LONG_WORK: usize = 4 << 10;

/// What a task does once its schedule has run. Other ranks may depend on that, so it cannot be left to the wait.
pub(crate) trait Continuation: Send + Sync {
    /// Does a little of what can be done now, on whichever thread drives the engine. It must not block. A request
    /// that it starts with the task's listener wakes it again.
    fn advance(&self, p2p: &mut Messages, task: Running<'_>) -> Next;
}

pub(crate) struct Running<'a> {
    pub(crate) number: usize,
    pub(crate) label: Label,
    pub(crate) workspace: &'a mut Workspace,
}

pub(crate) enum Next {
    /// The task goes on with this, and has no further continuation.
    Schedule(Schedule),
    /// What is wrong with the call, worded to follow its label.
    Fail(String),
    /// Only the completion of one of its requests can change anything.
    Sleep,
    /// Ask again at the next poll.
    Again { has_moved: bool },
    /// It has collected all its requests.
    Done,
}

#[derive(Default)]
pub(crate) struct Tasks {
    /// Each is written in its place, since moving one would take a third of a small collective's time.
    tasks: Vec<Task>,
    vacant: Vec<usize>,
    #[expect(clippy::vec_box, reason = "it keeps the boxes for use again")]
    spare_operands: Vec<Box<Owned>>,
    /// Those that can move on without a message.
    ready: VecDeque<usize>,
}

struct Task {
    schedule: Arc<Schedule>,
    /// The index of the next step. Past the end, the continuation has begun.
    next: usize,
    continuation: Option<Arc<dyn Continuation>>,
    workspace: Workspace,
    /// That of the latest message.
    transfer: Transfer,
    /// How many of the schedule's requests are in flight.
    pending: usize,
    is_awake: bool,
    request: RequestId,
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
        (self.tasks.iter()).any(|it| it.workspace.operands.is_custom())
    }

    /// Operands that are buffers of the engine's.
    pub(crate) fn own(&mut self, input: ByteBuf, output: ByteBuf) -> Operands {
        Operands::owned(self.spare_operands.pop().unwrap_or_default(), input, output)
    }

    #[cold]
    fn grow(&mut self, schedule: &Arc<Schedule>, label: Label) -> usize {
        self.tasks.push(Task {
            schedule: Arc::clone(schedule),
            next: 0,
            continuation: None,
            workspace: Workspace::new(Operands::none(), ByteBuf::default()),
            transfer: Transfer::internal(None, schedule.datatype, label),
            pending: 0,
            is_awake: false,
            request: RequestId(0),
        });
        self.tasks.len() - 1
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
        let number = self
            .vacant
            .pop()
            .unwrap_or_else(|| self.grow(&schedule, label));
        let request = p2p.requests.insert(&transfer, Kind::Task(number));
        p2p.port.note(|| Event::Called(label));
        p2p.trace(request);
        let task = &mut self.tasks[number];
        task.workspace.operands = operands;
        task.workspace
            .renew_scratch(&mut p2p.port.pool, schedule.scratch);
        (task.schedule, task.next, task.continuation) = (schedule, 0, continuation);
        (task.transfer, task.is_awake, task.request) = (transfer, true, request);
        self.advance(p2p, number);
        request
    }

    /// Advances the tasks that can move, and says whether any did. The program's own operators run only `on_own_thread`.
    pub(crate) fn run(&mut self, p2p: &mut Messages, on_own_thread: bool) -> bool {
        self.wake(p2p);
        let mut has_moved = false;
        for _ in 0..self.ready.len() {
            let number = self.ready.pop_front().expect("counted above");
            if !on_own_thread && self.tasks[number].workspace.operands.is_custom() {
                self.ready.push_back(number);
            } else {
                has_moved |= self.advance(p2p, number);
            }
        }
        has_moved
    }

    #[inline]
    fn wake(&mut self, p2p: &mut Messages) {
        while let Some(number) = p2p.woken_tasks.pop() {
            let task = &mut self.tasks[number];
            task.pending = task.pending.saturating_sub(1);
            if task.pending == 0 && !std::mem::replace(&mut task.is_awake, true) {
                self.ready.push_back(number);
            }
        }
    }

    /// Runs a task that is awake until it must wait. Says whether it moved on.
    fn advance(&mut self, p2p: &mut Messages, number: usize) -> bool {
        loop {
            let task = &mut self.tasks[number];
            let step = task.schedule.steps.get(task.next).copied();
            if matches!(step, None | Some(Step::Wait)) && task.pending > 0 {
                // A receive may have found its message at once.
                self.wake(p2p);
                if self.tasks[number].pending == 0 {
                    continue;
                }
                self.tasks[number].is_awake = false;
                p2p.prepost(Absence::None);
                return true;
            }
            if let Some(step) = step {
                task.next += 1;
                task.run(p2p, step, Some(Listener::Task(number)));
                continue;
            }
            let Some(continuation) = &task.continuation else {
                break;
            };
            let (label, workspace) = (task.transfer.label, &mut task.workspace);
            let running = Running {
                number,
                label,
                workspace,
            };
            match continuation.advance(p2p, running) {
                Next::Schedule(schedule) => {
                    task.workspace
                        .renew_scratch(&mut p2p.port.pool, schedule.scratch);
                    task.retype(schedule.datatype);
                    (task.schedule, task.next, task.continuation) = (Arc::new(schedule), 0, None);
                }
                Next::Fail(problem) => p2p.port.fail(format_args!("{label} {problem}")),
                Next::Sleep => {
                    task.is_awake = false;
                    self.wake(p2p);
                    return false;
                }
                Next::Again { has_moved } => {
                    self.ready.push_back(number);
                    self.wake(p2p);
                    return has_moved;
                }
                Next::Done => {
                    self.wake(p2p);
                    break;
                }
            }
        }
        let task = &mut self.tasks[number];
        if let Some((output, spare)) = task.workspace.finish(&mut p2p.port.pool) {
            p2p.requests[task.request].buffer = output;
            self.spare_operands.push(spare);
        }
        (task.continuation, task.pending) = (None, 0);
        self.vacant.push(number);
        p2p.finish(task.request);
        true
    }
}

impl Task {
    #[inline]
    fn run(&mut self, p2p: &mut Messages, step: Step, listener: Option<Listener>) {
        // The parts of a datatype with no size only count scalars.
        let is_weightless = self.transfer.datatype.size == 0;
        let read = |part| match is_weightless {
            true => SendBuf::EMPTY,
            false => self.workspace.read(part),
        };
        let write = |part| match is_weightless {
            true => RecvBuf::EMPTY,
            false => self.workspace.write(part),
        };
        let started = match step {
            Step::Wait => None,
            Step::Retype(datatype) => return self.retype(datatype),
            Step::Send(peer, part) => {
                p2p.send(&self.transfer_to(peer), read(part), part.len, listener)
            }
            Step::Receive(peer, part) => {
                let landing = match is_weightless {
                    true => Landing::Buffer(Length::Exactly(part.len)),
                    false => Landing::Memory(write(part)),
                };
                Some(p2p.receive(&self.transfer_to(peer), landing, listener))
            }
            Step::Copy { from, to } => {
                before_work(p2p, write(to)).copy_from(read(from));
                None
            }
            Step::Combine { left, right, to } => {
                let combiner =
                    (self.workspace.operands.combiner).expect("a reduction has an operator");
                combiner.apply(read(left), read(right), before_work(p2p, write(to)));
                None
            }
        };
        if let Some(request) = started {
            self.pending += 1;
            p2p.free(request);
        }
    }

    #[inline]
    fn transfer_to(&self, peer: Address) -> Transfer {
        let mut transfer = self.transfer;
        (transfer.envelope.peer, transfer.named_peer) = (peer.rank, peer.named);
        transfer
    }

    #[inline]
    fn retype(&mut self, datatype: &'static Datatype) {
        self.transfer.signature ^= self.transfer.datatype.fingerprint ^ datatype.fingerprint;
        self.transfer.datatype = datatype;
    }
}

#[inline]
fn before_work(p2p: &mut Messages, on: RecvBuf) -> RecvBuf {
    if on.len() >= LONG_WORK {
        p2p.prepost(Absence::None);
        p2p.flush();
    }
    on
}
