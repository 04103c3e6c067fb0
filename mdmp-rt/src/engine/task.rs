//! Runs schedules.

use std::sync::Arc;

use super::envelope::Envelope;
use super::operation::{Landing, Op, OpId, Role};
use super::schedule::{Address, Area, Part, Schedule, Step};
use super::state::{Core, Driver};
use crate::bytes::{Bytes, Span};
use crate::op::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TaskId(usize);

/// A reduction operator, without its types.
#[derive(Clone, Copy)]
pub(crate) struct Combiner {
    pub(crate) kernel: Kernel,
    /// The user's operator, which may be tied to its thread. `None` for a built-in one.
    pub(crate) custom: Option<*const ()>,
}

/// What a schedule works on.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    pub(crate) input: Span,
    pub(crate) output: Span,
    pub(crate) combiner: Option<Combiner>,
}

pub(super) struct Task {
    schedule: Arc<Schedule>,
    operands: Operands,
    scratch: Bytes,
    /// Not borrowed afresh from `scratch`, which would invalidate the parts in flight.
    scratch_span: Span,
    next: usize,
    /// Transfers under way, and one more while the task runs.
    pending: usize,
    pub(super) op: OpId,
}

impl Task {
    #[inline]
    fn span(&self, part: Part) -> Span {
        let area = match part.area {
            Area::Input => self.operands.input,
            Area::Output => self.operands.output,
            Area::Scratch => self.scratch_span,
        };
        area.part(part.start, part.len)
    }

    #[inline]
    fn span_mut(&self, part: Part) -> Span {
        assert_ne!(part.area, Area::Input);
        self.span(part)
    }
}

impl Core {
    /// Starts a schedule, whose messages all take the envelope's context, tag and signature.
    ///
    /// # Safety
    /// The operands hold elements of the envelope's scalar, which the combiner is for, and are the
    /// task's until it is done or the engine stops. The schedule cuts them between elements, reads
    /// only what has been written, and leaves alone the parts that are in use.
    pub(crate) unsafe fn start_task(
        &mut self,
        envelope: &Envelope,
        schedule: Arc<Schedule>,
        operands: Operands,
    ) -> OpId {
        let op = OpId(self.ops.insert(Op::new(envelope, Role::Task, None)));
        let mut scratch = self.pool.take(schedule.scratch);
        let id = TaskId(self.tasks.insert(Task {
            schedule,
            operands,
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

    pub(super) fn task_op(&self, id: TaskId) -> OpId {
        self.tasks[id.0].op
    }

    /// Advances the tasks whose transfers are complete, and says whether there were any.
    pub(super) fn run_tasks(&mut self, driver: Driver) -> bool {
        let mut moved = false;
        for _ in 0..self.ready.len() {
            let id = self.ready.pop_front().expect("counted above");
            let combiner = self.tasks[id.0].operands.combiner;
            if driver == Driver::Helper && combiner.is_some_and(|it| it.custom.is_some()) {
                self.ready.push_back(id);
            } else {
                self.advance(id);
                moved = true;
            }
        }
        moved
    }

    /// Runs steps until one must wait.
    fn advance(&mut self, id: TaskId) {
        self.tasks[id.0].pending = 1;
        loop {
            let task = &mut self.tasks[id.0];
            let step = task.schedule.steps.get(task.next).copied();
            if matches!(step, None | Some(Step::Wait)) && task.pending > 1 {
                task.pending -= 1;
                return;
            }
            task.next += 1;
            match step {
                Some(step) => self.run_step(id, step),
                None => break,
            }
        }
        let Task { scratch, op, .. } = self.tasks.remove(id.0);
        self.pool.give(scratch);
        self.complete(op);
    }

    #[inline]
    fn run_step(&mut self, id: TaskId, step: Step) {
        let task = &mut self.tasks[id.0];
        let envelope_to = |peer: Address| {
            let mut envelope = self.ops[task.op.0].envelope;
            envelope.key.peer = peer.rank;
            envelope.named_peer = peer.named;
            envelope
        };
        match step {
            Step::Wait => {}
            Step::Send(peer, part) => {
                let (envelope, data) = (envelope_to(peer), task.span(part));
                // SAFETY: `start_task`'s contract keeps the part as it is until the send is done.
                let op = unsafe { self.send_for(Some(id), &envelope, data.as_slice(), data.len) };
                self.tasks[id.0].pending += usize::from(op.is_some());
            }
            Step::Receive(peer, part) => {
                let (envelope, room) = (envelope_to(peer), task.span_mut(part));
                task.pending += 1;
                // SAFETY: `start_task`'s contract gives the part to the receive until it is done.
                unsafe {
                    self.receive_for(Some(id), &envelope, Landing::Memory(room.ptr, room.len))
                };
            }
            Step::Copy { from, to } => {
                let (from, to) = (task.span(from), task.span_mut(to));
                assert_eq!(from.len, to.len);
                // SAFETY: both parts are in bounds and not in use.
                unsafe { std::ptr::copy(from.ptr, to.ptr, to.len) };
            }
            Step::Combine { left, right, to } => {
                let (left, right, to) = (task.span(left), task.span(right), task.span_mut(to));
                assert!(left.len == to.len && right.len == to.len);
                let Combiner { kernel, custom } =
                    task.operands.combiner.expect("a reduction has an operator");
                let op = custom.unwrap_or(std::ptr::dangling());
                // SAFETY: the parts hold the kernel's elements. A built-in operator has no size, and
                // a custom one is alive and on its own thread.
                unsafe { kernel(op, left.ptr, right.ptr, to.ptr, to.len) };
            }
        }
    }
}
