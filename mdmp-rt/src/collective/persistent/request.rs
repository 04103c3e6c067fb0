//! A persistent request, without its element type.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use super::store::Store;
use crate::collective::hints::Hints;
use crate::collective::native::Bound;
use crate::collective::spec::Spec;
use crate::collective::{Problem, plan};
use crate::comm::{Comm, Status, handle};
use crate::engine::{
    Arrival, Channel, Combiner, Core, Envelope, Key, Label, Landing, OpId, Operands, Schedule,
};
use crate::transfer::may_wait_in_drop;

pub(super) struct Reusable {
    /// The latest start, until it has been waited for.
    op: Cell<Option<OpId>>,
    action: Action,
    pub(super) comm: Comm,
    pub(super) label: Label,
    /// `None` if it is the output.
    input: Option<Store>,
    output: Store,
    arrival: Cell<Option<Arrival>>,
}

pub(super) enum Action {
    /// A transfer whose peer is `None`.
    Nothing,
    /// With the length of the message.
    Send(Envelope, usize),
    Receive(Envelope, usize),
    Collective(Collective),
}

pub(super) struct Collective {
    key: Key,
    schedule: Arc<Schedule>,
    operator: Option<Operator>,
    /// With the scratch that MPI knows, since a task's own differs from start to start.
    native: Option<Box<(Bound, Store)>>,
}

pub(super) struct Operator {
    pub(super) combiner: Combiner,
    /// What the combiner points to.
    pub(super) _owner: Rc<dyn Any>,
}

/// A checked call, with its buffers.
pub(super) struct Prepared {
    pub(super) spec: Spec,
    pub(super) input: Option<Store>,
    pub(super) output: Store,
    pub(super) operator: Option<Operator>,
}

impl Reusable {
    pub(super) fn new(
        comm: &Comm,
        label: Label,
        action: Action,
        input: Option<Store>,
        output: Store,
    ) -> Self {
        Self {
            op: Cell::new(None),
            action,
            comm: handle(comm),
            label,
            input,
            output,
            arrival: Cell::new(None),
        }
    }

    /// A call that fails on one rank still counts, so that the ranks' later requests pair up.
    pub(super) fn collective(
        comm: &Comm,
        label: Label,
        hints: &Hints,
        call: Result<Prepared, Problem>,
    ) -> Result<Self, Problem> {
        let collectives = &comm.0.collectives;
        let number = collectives.requests.get();
        collectives.requests.set(number.wrapping_add(1));
        let Prepared {
            spec,
            input,
            output,
            operator,
        } = call?;
        let hints = hints.over(&collectives.hints.borrow());
        let (schedule, native) = plan(comm, &spec, &hints, true)?;
        let (tag, native) = match native {
            // The tags with the top bit set are the native engine's.
            None => (number % (1 << 31), None),
            Some(native) => {
                let scratch = Store::of::<u8>(schedule.scratch)?;
                let areas = [input.as_ref().unwrap_or(&output), &output, &scratch].map(Store::span);
                // SAFETY: the request owns all three, and drops them after its action.
                let (tag, bound) = unsafe { native.bind(comm, areas, &hints) };
                (tag, Some(Box::new((bound, scratch))))
            }
        };
        let action = Action::Collective(Collective {
            key: Key::new(comm.context(Channel::Request), None, Some(tag)),
            schedule: Arc::new(schedule),
            operator,
            native,
        });
        Ok(Self::new(comm, label, action, input, output))
    }

    /// With `batching`, a flush must follow. The caller has the request's owner borrowed uniquely.
    #[inline]
    #[track_caller]
    pub(super) fn start(&self, batching: bool) {
        self.settle();
        let (comm, label) = (&self.comm, self.label);
        match self.action {
            Action::Send(Envelope { key, .. }, _) => comm.0.hoists.check_send(comm, key, label),
            Action::Receive(Envelope { key, .. }, _) => {
                comm.0.hoists.check_receive(comm, key, label)
            }
            Action::Nothing | Action::Collective(_) => {}
        }
        let mut core = if batching {
            comm.engine().enter_batch()
        } else {
            crate::engine::Debts::BEFORE_START.settle();
            comm.engine().enter()
        };
        self.op.set(self.begin(&mut core));
        if !batching {
            core.flush();
        }
    }

    #[inline]
    fn begin(&self, core: &mut Core) -> Option<OpId> {
        let input = self.input.as_ref().unwrap_or(&self.output).span();
        let output = self.output.span();
        // SAFETY: the action was planned for these buffers. They and the operator are on the heap,
        // and are neither handed out nor freed until `op` is done.
        unsafe {
            match self.action {
                Action::Nothing => None,
                Action::Send(ref envelope, len) => core.send(envelope, input.as_slice(), len),
                Action::Receive(ref envelope, len) => {
                    Some(core.receive(envelope, Landing::Memory(output.ptr, len)))
                }
                Action::Collective(ref it) => {
                    let operands = Operands {
                        input,
                        output,
                        combiner: it.operator.as_ref().map(|operator| operator.combiner),
                    };
                    let sequel = it.native.as_deref().map(|(bound, _)| bound.sequel());
                    let schedule = Arc::clone(&it.schedule);
                    Some(core.start_task(it.key, self.label, schedule, operands, sequel))
                }
            }
        }
    }

    /// Waits for the latest start, unless that has been done.
    #[inline]
    #[track_caller]
    pub(super) fn settle(&self) {
        // An operator that comes here in mid-wait still finds `op`, and so fails to enter.
        if let Some(op) = self.op.get() {
            let mut core = self.comm.engine().enter();
            core.wait(op);
            self.arrival
                .set(Some(core.collect(op, |arrival, _| arrival)));
            self.op.set(None);
        }
    }

    /// What a drop does: waits if it may, and otherwise makes the engine let go of the buffers.
    #[inline]
    pub(super) fn release(&self) {
        if let Some(op) = self.op.get() {
            if may_wait_in_drop(&self.comm, op) {
                self.settle();
            }
            self.op.set(None);
        }
    }

    /// The operation that a wait would have to collect.
    pub(super) fn op(&self) -> Option<OpId> {
        self.op.get()
    }

    #[track_caller]
    pub(super) fn test(&self) -> bool {
        self.op()
            .is_none_or(|op| self.comm.engine().look().is_done(op))
    }

    #[inline]
    #[track_caller]
    pub(super) fn input(&self) -> &Store {
        self.settle();
        self.input.as_ref().unwrap_or(&self.output)
    }

    #[inline]
    #[track_caller]
    pub(super) fn output(&self) -> &Store {
        self.settle();
        &self.output
    }

    #[track_caller]
    pub(super) fn status(&self) -> Option<Status> {
        self.settle();
        let (Action::Receive(envelope, _), Some(arrival)) = (&self.action, self.arrival.get())
        else {
            return None;
        };
        Some(Status {
            source: self.comm.member_at(arrival.source),
            tag: arrival.tag,
            len: envelope.scalar.count(arrival.len),
        })
    }
}

impl Drop for Reusable {
    fn drop(&mut self) {
        self.release();
    }
}
