//! Runs schedules.

use std::sync::Arc;

use super::envelope::{Envelope, Key, Label};
use super::operation::{Landing, Op, OpId, Role};
use super::schedule::{Address, Area, Part, Schedule, Step};
use super::state::{Core, Driver};
use crate::bytes::{Bytes, Span};
use crate::element::{Element, Scalar};
use crate::op::{Kernel, Operator, kernel};

/// Before local work on this many bytes, the peers get what they are waiting for.
const LONG_WORK: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TaskId(usize);

/// A reduction operator, without its types.
#[derive(Clone, Copy)]
pub(crate) struct Combiner {
    pub(crate) kernel: Kernel,
    /// The user's operator, which may be tied to its thread. `None` for a built-in one.
    pub(crate) custom: Option<*const ()>,
}

impl Combiner {
    /// It points to `op`, unless that is built in.
    #[inline]
    pub(crate) fn of<T: Element, O: Operator<T>>(op: &O) -> Self {
        match O::BUILTIN {
            Some(builtin) => Self {
                kernel: builtin.kernel,
                custom: None,
            },
            None => Self {
                kernel: kernel::<T, O>,
                custom: Some(std::ptr::from_ref(op).cast()),
            },
        }
    }
}

/// What a schedule works on.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    pub(crate) input: Span,
    pub(crate) output: Span,
    pub(crate) combiner: Option<Combiner>,
}

impl Operands {
    /// Whether the program's own operator combines them. It runs inside the engine, and may read a `Managed`.
    #[inline]
    fn is_custom(&self) -> bool {
        self.combiner.is_some_and(|it| it.custom.is_some())
    }
}

/// Says what a task does once its schedule has run, given its input, output and scratch. Other ranks
/// may depend on that, so it cannot be left to the owner's wait.
pub(crate) type Sequel = Box<dyn FnMut([Span; 3]) -> Next + Send>;

pub(crate) enum Next {
    /// The task goes on with this, and has no further sequel.
    Schedule(Schedule, Operands),
    /// What is wrong with the call, worded to follow its label.
    Fail(String),
    /// Ask again at the next poll. Nothing but polls may be needed for the answer to change.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    NotYet,
    /// With the bytes that it has moved by other means than the schedule's.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    Done { sent: usize, received: usize },
}

pub(super) struct Task {
    schedule: Arc<Schedule>,
    operands: Operands,
    sequel: Option<Sequel>,
    /// That of the latest message.
    envelope: Envelope,
    scratch: Bytes,
    /// Not borrowed afresh from `scratch`, which would invalidate the parts in flight.
    scratch_span: Span,
    next: usize,
    /// Transfers under way, and one more while the task runs.
    pending: usize,
    op: OpId,
}

impl Task {
    #[inline]
    fn span(&self, part: Part) -> Span {
        let area = match part.area {
            Area::Input => self.operands.input,
            Area::Output => self.operands.output,
            Area::Scratch => self.scratch_span,
        };
        if self.envelope.scalar.size == 0 {
            area.part(0, 0)
        } else {
            area.part(part.start, part.len)
        }
    }

    #[inline]
    fn span_mut(&self, part: Part) -> Span {
        assert_ne!(part.area, Area::Input);
        self.span(part)
    }

    #[inline]
    fn envelope_to(&self, peer: Address) -> Envelope {
        let mut envelope = self.envelope;
        envelope.key.peer = peer.rank;
        envelope.named_peer = peer.named;
        envelope
    }

    #[inline]
    fn retype(&mut self, scalar: &'static Scalar) {
        self.envelope.signature ^= self.envelope.scalar.fingerprint ^ scalar.fingerprint;
        self.envelope.scalar = scalar;
    }
}

impl Core {
    /// Starts a schedule, whose messages all take the key's context and tag.
    ///
    /// # Safety
    /// The operands hold the schedule's scalars, which the combiner is for, and are the task's until
    /// it is done or the engine stops. The schedule cuts them between the combiner's operands, reads
    /// only what has been written, and leaves alone the parts that are in use. The same goes for
    /// what the sequel returns.
    #[inline]
    pub(crate) unsafe fn start_task(
        &mut self,
        key: Key,
        label: Label,
        schedule: Arc<Schedule>,
        operands: Operands,
        sequel: Option<Sequel>,
    ) -> OpId {
        if operands.is_custom() {
            self.shelve_all();
        }
        let envelope = Envelope {
            key,
            named_peer: 0,
            signature: schedule.signature ^ schedule.scalar.fingerprint,
            scalar: schedule.scalar,
            label,
        };
        let op = OpId(self.ops.insert(Op::new(&envelope, Role::Task, None)));
        self.note_call(label);
        self.note_start(op);
        let mut scratch = self.pool.take(schedule.scratch);
        let id = TaskId(self.tasks.insert(Task {
            schedule,
            operands,
            sequel,
            envelope,
            scratch_span: Span::writing(&mut scratch),
            scratch,
            next: 0,
            pending: 0,
            op,
        }));
        self.advance(id);
        op
    }

    pub(super) fn step_finished(&mut self, id: TaskId) {
        let task = &mut self.tasks[id.0];
        task.pending -= 1;
        if task.pending == 0 {
            self.ready.push_back(id);
        }
    }

    #[cfg(test)]
    pub(crate) fn messages_sent(&self) -> u64 {
        self.quiescence.sent
    }

    pub(super) fn has_custom_operator(&self) -> bool {
        self.tasks.iter().any(|(_, it)| it.operands.is_custom())
    }

    pub(super) fn task_op(&self, id: TaskId) -> OpId {
        self.tasks[id.0].op
    }

    /// Advances the tasks whose transfers are complete, and says whether there were any.
    pub(super) fn run_tasks(&mut self, driver: Driver) -> bool {
        let mut moved = false;
        for _ in 0..self.ready.len() {
            let id = self.ready.pop_front().expect("counted above");
            if driver == Driver::Helper && self.tasks[id.0].operands.is_custom() {
                self.ready.push_back(id);
            } else {
                moved |= self.advance(id);
            }
        }
        moved
    }

    /// Runs steps until one must wait. Says whether the task moved on.
    fn advance(&mut self, id: TaskId) -> bool {
        self.tasks[id.0].pending = 1;
        loop {
            let task = &mut self.tasks[id.0];
            let step = task.schedule.steps.get(task.next).copied();
            if matches!(step, None | Some(Step::Wait)) && task.pending > 1 {
                task.pending -= 1;
                self.post_early_if_free();
                return true;
            }
            match (step, &mut task.sequel) {
                (Some(step), _) => {
                    task.next += 1;
                    self.run_step(id, step);
                }
                (None, None) => break,
                (None, Some(sequel)) => {
                    let Operands { input, output, .. } = task.operands;
                    match sequel([input, output, task.scratch_span]) {
                        Next::Schedule(schedule, operands) => {
                            self.continue_with(id, schedule, operands)
                        }
                        Next::Fail(problem) => {
                            let label = task.envelope.label;
                            self.fail(format_args!("{label} {problem}"));
                        }
                        Next::NotYet => {
                            self.ready.push_back(id);
                            return false;
                        }
                        Next::Done { sent, received } => {
                            let label = task.envelope.label;
                            self.note_data(label, sent, received);
                            break;
                        }
                    }
                }
            }
        }
        let Task { scratch, op, .. } = self.tasks.remove(id.0);
        self.pool.give(scratch);
        self.complete(op);
        true
    }

    #[cold]
    fn continue_with(&mut self, id: TaskId, schedule: Schedule, operands: Operands) {
        let task = &mut self.tasks[id.0];
        let scratch = self.pool.take(schedule.scratch);
        self.pool
            .give(std::mem::replace(&mut task.scratch, scratch));
        task.scratch_span = Span::writing(&mut task.scratch);
        task.retype(schedule.scalar);
        (task.schedule, task.operands) = (Arc::new(schedule), operands);
        (task.next, task.sequel) = (0, None);
    }

    #[inline]
    fn run_step(&mut self, id: TaskId, step: Step) {
        let task = &mut self.tasks[id.0];
        match step {
            Step::Wait => {}
            Step::Retype(scalar) => task.retype(scalar),
            Step::Send(peer, part) => {
                let (envelope, data) = (task.envelope_to(peer), task.span(part));
                // SAFETY: `start_task`'s contract keeps the part as it is until the send is done.
                let op = unsafe { self.send_for(Some(id), &envelope, data.as_slice(), part.len) };
                self.tasks[id.0].pending += usize::from(op.is_some());
            }
            Step::Receive(peer, part) => {
                let (envelope, room) = (task.envelope_to(peer), task.span_mut(part));
                task.pending += 1;
                let landing = Landing::Memory(room.ptr, part.len);
                // SAFETY: `start_task`'s contract gives the part to the receive until it is done.
                unsafe { self.receive_for(Some(id), &envelope, landing) };
            }
            Step::Copy { from, to } => {
                let (from, to) = (task.span(from), task.span_mut(to));
                assert_eq!(from.len, to.len);
                self.flush_before_work(to.len);
                // SAFETY: both parts are in bounds, and `to` is not in use.
                unsafe { std::ptr::copy(from.ptr, to.ptr, to.len) };
            }
            Step::Combine { left, right, to } => {
                let (left, right, to) = (task.span(left), task.span(right), task.span_mut(to));
                assert!(left.len == to.len && right.len == to.len);
                let Combiner { kernel, custom } =
                    task.operands.combiner.expect("a reduction has an operator");
                let op = custom.unwrap_or(std::ptr::dangling());
                self.flush_before_work(to.len);
                // SAFETY: the parts hold the kernel's elements. A built-in operator has no size, and
                // a custom one is alive and on its own thread.
                self.guarded(|| unsafe { kernel(op, left.ptr, right.ptr, to.ptr, to.len) });
            }
        }
    }

    #[inline]
    fn flush_before_work(&mut self, len: usize) {
        if len >= LONG_WORK {
            self.post_early_if_free();
            self.flush();
        }
    }
}
