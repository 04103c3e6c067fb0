//! A persistent request, without its element type.
//!
//! It owns its buffers and its operator. They are lent to the engine from a start to its wait, and every way to reach
//! or free them waits first. If the request is leaked, so are they.

use std::any::{Any, type_name};
use std::cell::{Cell, Ref, RefCell};

use mdmp_engine::collective::{self, Operation, Problem, Spec};
use mdmp_engine::memory::{Combiner, RecvBuf, freeze};
use mdmp_engine::{Label, Landing, Length, Operands, RawRequest, RawStatus, Transfer};

use super::store::Store;
use crate::comm::{Comm, Direction, Hints, Status, handle};
use crate::element::{Element, datatype};
use crate::op::{self, reduces::sealed::Whole};
use crate::request::Combining;

pub(super) struct Reusable {
    /// The latest start, until its wait begins.
    started: RefCell<Option<RawRequest>>,
    /// Until that wait has returned.
    is_active: Cell<bool>,
    action: Work,
    pub(super) comm: Comm,
    pub(super) label: Label,
    buffers: Buffers,
    is_mixed: bool,
    status: Cell<Option<RawStatus>>,
}

struct Buffers {
    /// `None` if it is the output.
    input: Option<Store>,
    output: Store,
    operator: Option<Operator>,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Input,
    Output,
}

pub(super) enum Work {
    /// A transfer whose peer is `None`.
    Nothing,
    /// With the length of the message.
    Send(Transfer, usize),
    Receive(Transfer, usize),
    Collective(collective::Persistent),
}

pub(super) struct Operator {
    combiner: Combiner,
    /// What the combiner points to.
    _owner: Box<dyn Any>,
}

/// A checked call, with its buffers.
pub(super) struct Prepared {
    pub(super) spec: Spec,
    pub(super) input: Option<Store>,
    pub(super) output: Store,
    pub(super) operator: Option<Operator>,
}

impl Prepared {
    /// Makes a reduction of it.
    pub(super) fn combined_by<T: Element>(self, op: impl op::Operator<T> + 'static) -> Self {
        self.output.block::<T>(0);
        // SAFETY: the parts stay together, and the buffers have just proved to be of `T`.
        let (combiner, owner) = unsafe { Combining::<T>::owning::<_, Whole>(op).into_parts() };
        let _owner = Box::new(owner);
        Self {
            operator: Some(Operator { combiner, _owner }),
            ..self
        }
    }
}

impl Buffers {
    #[inline]
    fn store(&self, side: Side) -> &Store {
        match (side, &self.input) {
            (Side::Input, Some(input)) => input,
            _ => &self.output,
        }
    }

    /// # Safety
    /// The terms of lending.
    #[inline]
    unsafe fn lend(&self, side: Side) -> RecvBuf {
        let bytes = self.store(side).bytes();
        // SAFETY: the caller's promise.
        unsafe { RecvBuf::new(bytes.cast(), bytes.len()) }
    }

    /// # Safety
    /// The terms of lending.
    #[inline]
    unsafe fn operands(&self) -> Operands {
        // SAFETY: the caller's promise.
        unsafe { Operands::lent(self.lend(Side::Input).as_send(), self.lend(Side::Output)) }
            .combined_by(self.operator.as_ref().map(|it| it.combiner))
    }
}

impl Reusable {
    pub(super) fn transfer(
        comm: &Comm,
        label: Label,
        action: Work,
        input: Store,
        output: Store,
    ) -> Self {
        let (input, operator) = (Some(input), None);
        Self::new(
            comm,
            label,
            action,
            Buffers {
                input,
                output,
                operator,
            },
        )
    }

    fn new(comm: &Comm, label: Label, action: Work, buffers: Buffers) -> Self {
        Self {
            started: RefCell::new(None),
            is_active: Cell::new(false),
            action,
            comm: handle(comm),
            label,
            buffers,
            is_mixed: false,
            status: Cell::new(None),
        }
    }

    pub(super) fn collective(
        comm: &Comm,
        label: Label,
        hints: &Hints,
        call: Result<Prepared, Problem>,
    ) -> Result<Self, Problem> {
        let number = comm.collectives().count_request();
        let Prepared {
            spec,
            input,
            output,
            operator,
        } = call?;
        let (buffers, hints) = (
            Buffers {
                input,
                output,
                operator,
            },
            hints.over(&comm.hints()),
        );
        // SAFETY: MPI only notes the addresses, and the request drops its action before its buffers.
        let call = (&spec, unsafe { buffers.operands() });
        let planned = (comm.collectives()).persist(
            comm.engine(),
            (number, label),
            call,
            (hints.engine, hints.iter()),
        )?;
        let mut request = Self::new(comm, label, Work::Collective(planned), buffers);
        request.is_mixed = matches!(&spec.operation, Operation::Edges(edges) if edges.is_mixed);
        Ok(request)
    }

    /// With `batching`, a flush must follow.
    #[inline]
    #[track_caller]
    pub(super) fn start(&mut self, batching: bool) {
        self.settle();
        let (comm, label) = (&self.comm, self.label);
        match &self.action {
            Work::Send(it, _) => comm.check_hoists(Direction::Send, it.envelope, label),
            Work::Receive(it, _) => comm.check_hoists(Direction::Receive, it.envelope, label),
            Work::Nothing | Work::Collective(_) => {}
        }
        let (batch, buffers) = (comm.engine().batch(), &self.buffers);
        // SAFETY: see the module. The unique borrow has ended all borrows of the buffers.
        let started = unsafe {
            match &self.action {
                Work::Nothing => None,
                Work::Send(it, len) => batch.send(it, buffers.lend(Side::Input).as_send(), *len),
                Work::Receive(it, len) if buffers.output.bytes().is_empty() => {
                    Some(batch.receive_cancellable(it, Landing::Buffer(Length::Exactly(*len))))
                }
                Work::Receive(it, _) => {
                    Some(batch.receive_cancellable(it, Landing::Memory(buffers.lend(Side::Output))))
                }
                Work::Collective(it) => Some(it.start(&batch, buffers.operands(), label)),
            }
        };
        self.is_active.set(started.is_some());
        *self.started.get_mut() = started;
        if batching {
            batch.leave_open();
        }
    }

    /// Waits for the latest start, unless that has been done.
    #[inline]
    #[track_caller]
    pub(super) fn settle(&self) {
        if self.is_active.get() {
            // An operator that comes here in mid-wait is refused.
            self.comm.engine().assert_can_enter();
            let started = self
                .started
                .take()
                .expect("a wait that unwinds ends the job");
            self.status
                .set(Some(self.comm.engine().wait(started, |status, _| status)));
            self.is_active.set(false);
        }
    }

    /// Ends the latest start if it is a receive that no message has matched. Says whether it has.
    #[track_caller]
    pub(super) fn cancel(&self) -> bool {
        let is_cancelled = match (&self.action, &*self.started()) {
            (Work::Receive(..), Some(started)) => self.comm.engine().cancel(started),
            _ => false,
        };
        if is_cancelled {
            self.settle();
            self.status.set(None);
        }
        is_cancelled
    }

    /// What a drop does: waits if it may, and otherwise makes the engine let go of the buffers.
    #[inline]
    pub(super) fn release(&self) {
        if self.is_active.get() {
            let may_wait = self.started().is_some()
                && self
                    .comm
                    .engine()
                    .may_wait_in_drop(self.started().as_slice());
            if may_wait {
                self.settle();
            }
            self.started.take();
            self.is_active.set(false);
        }
    }

    /// The operation that a wait would have to collect.
    #[inline]
    pub(super) fn started(&self) -> Ref<'_, Option<RawRequest>> {
        self.started.borrow()
    }

    /// Whether a wait would return at once. It does not poll.
    #[track_caller]
    pub(super) fn is_done(&self) -> bool {
        self.comm.engine().are_done(&*self.started())
    }

    /// Panics unless there is such a block of `T`.
    #[inline]
    #[track_caller]
    pub(super) fn block<T: Element>(&self, side: Side, index: usize) -> &[T] {
        // SAFETY: nothing can start while `self` is borrowed.
        unsafe { &*self.settled(side, index) }
    }

    #[inline]
    #[track_caller]
    pub(super) fn block_mut<T: Element>(&mut self, side: Side, index: usize) -> &mut [T] {
        // SAFETY: the same, and the borrow is unique.
        unsafe { &mut *self.settled(side, index) }
    }

    /// A block of valid values, which the engine does not hold.
    #[inline]
    #[track_caller]
    fn settled<T: Element>(&self, side: Side, index: usize) -> *mut [T] {
        self.settle();
        let block = self.buffers.store(side).block::<T>(index);
        // The engine checks what arrives against a datatype, of which MPI's own mixed collectives have none.
        if T::CHECKED && self.is_mixed && matches!(side, Side::Output) {
            freeze(block.cast());
            // SAFETY: they are the block's bytes.
            let bytes =
                unsafe { std::slice::from_raw_parts(block.cast(), block.len() * size_of::<T>()) };
            assert!(
                datatype::<T>().admits(bytes),
                "mdmp: block {index} holds bytes that are no valid {}: a bool, a char or an enum is out of range.",
                type_name::<T>()
            );
        }
        block
    }

    #[track_caller]
    pub(super) fn status(&self) -> Option<Status> {
        self.settle();
        let (Work::Receive(transfer, _), Some(status)) = (&self.action, self.status.get()) else {
            return None;
        };
        Some(Status {
            source: self.comm.to_comm_rank(status.source),
            tag: status.tag,
            len: transfer.datatype.count(status.len),
        })
    }
}

impl Drop for Reusable {
    fn drop(&mut self) {
        self.release();
    }
}
