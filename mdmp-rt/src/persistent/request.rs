//! A persistent request, without its element type.
//!
//! It owns its buffers and its operator. They are lent to the engine from a start to its wait, and every way to reach
//! or free them waits first. If the request is leaked, so are they.

use std::any::type_name;
use std::cell::{Cell, Ref, RefCell};

use mdmp_engine::collective::{self, Edges, Operation, Problem, Spec};
use mdmp_engine::memory::{Combiner, RecvBuf, freeze};
use mdmp_engine::{Envelope, Label, Landing, Length, Operands, RawRequest, RawStatus, Transfer};

use super::store::{Store, TOO_LONG, length};
use crate::comm::{Comm, Direction, Hints, Status, handle};
use crate::element::{Element, datatype, unit};
use crate::op::{Combining, Owner};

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
    /// With what it points to.
    operator: Option<(Combiner, Owner<'static>)>,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Input,
    Output,
}

enum Work {
    /// A transfer whose peer is `None`.
    Nothing,
    /// With the length of the message.
    Send(Transfer, usize),
    Receive(Transfer, usize),
    Collective(collective::Persistent),
}

/// A checked call, with buffers of its datatype.
pub(super) struct Prepared(Spec, Buffers);

impl Prepared {
    /// A reduction comes with its operator.
    pub(super) fn of<T: Element>(
        comm: &Comm,
        operation: Operation,
        op: Option<Combining<'static, T>>,
    ) -> Result<Self, Problem> {
        let (input, output) = operation.lengths(comm.rank(), comm.size());
        let store = |len: usize| match len {
            // Where a sum has saturated.
            usize::MAX => Err(TOO_LONG.to_owned()),
            _ => Store::of::<T>(len / unit::<T>()),
        };
        let in_place = matches!(operation, Operation::Bcast { .. });
        let input = (!in_place).then(|| store(input)).transpose()?;
        let spec = Spec::new(operation, datatype::<T>(), in_place);
        let mut buffers = Buffers::new(input, store(output)?);
        // SAFETY: the parts stay together, beside buffers of `T`.
        buffers.operator = op.map(|it| unsafe { it.into_parts() });
        Ok(Self(spec, buffers))
    }

    /// Its blocks are checked when they are read, whatever the edges say of them.
    pub(super) fn mixed(edges: Edges, input: Store, output: Store) -> Self {
        assert!(edges.is_mixed);
        let spec = Spec::new(Operation::Edges(Box::new(edges)), datatype::<u8>(), false);
        Self(spec, Buffers::new(Some(input), output))
    }
}

impl Buffers {
    fn new(input: Option<Store>, output: Store) -> Self {
        Self {
            input,
            output,
            operator: None,
        }
    }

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
        let combiner = self.operator.as_ref().map(|it| it.0);
        // SAFETY: the caller's promise. The operator and the buffers were made for one type.
        unsafe {
            Operands::lent(self.lend(Side::Input).as_send(), self.lend(Side::Output))
                .combined_by(combiner)
        }
    }
}

impl Reusable {
    /// A send or a receive of `len` elements. The peer, if there is one, comes with the rank that the program named.
    pub(super) fn transfer<T: Element>(
        comm: &Comm,
        label: Label,
        direction: Direction,
        peer: Option<(Envelope, usize)>,
        len: usize,
    ) -> Result<Self, Problem> {
        let transfer = peer.map(|it| Transfer::new(it.0, it.1 as u32, datatype::<T>(), label));
        let action = match (transfer, direction) {
            (None, _) => Work::Nothing,
            (Some(it), Direction::Send) => Work::Send(it, length::<T>(len)?),
            (Some(it), Direction::Receive) => Work::Receive(it, length::<T>(len)?),
        };
        let store = |side| Store::of::<T>(if side == direction { len } else { 0 });
        let buffers = Buffers::new(Some(store(Direction::Send)?), store(Direction::Receive)?);
        Ok(Self::new(comm, label, action, buffers))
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
        let collectives = comm.collectives();
        let number = collectives.count_request();
        let Prepared(spec, buffers) = call?;
        let Hints { engine, info } = hints.over(&comm.hints());
        // SAFETY: MPI only notes the addresses, and the request drops its action before its buffers.
        let call = (&spec, unsafe { buffers.operands() });
        let planned = collectives.persist(comm.engine(), (number, label), call, (engine, &info))?;
        let mut request = Self::new(comm, label, Work::Collective(planned), buffers);
        request.is_mixed = spec.operation.is_mixed();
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
            let engine = self.comm.engine();
            engine.assert_can_enter();
            let started = self.started.take();
            let started = started.expect("a wait that unwinds ends the job");
            self.status.set(Some(engine.wait(started, |it, _| it)));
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
            let engine = self.comm.engine();
            if self.started().is_some() && engine.may_wait_in_drop(self.started().as_slice()) {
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
