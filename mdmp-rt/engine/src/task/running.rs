//! One task, and the memory that it works on.
//!
//! Other code names that memory only by [`Part`]s, and the task itself starts every request on it. So it knows how
//! many are in flight, and lets go of nothing until they are complete.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Continuation;
use super::schedule::{Operand, Part, Schedule, Step};
use crate::datatype::Datatype;
use crate::label::Address;
use crate::memory::{ByteBuf, Combiner, Pinned, RecvBuf, Segment, SendBuf, Stores, StridedCopy};
use crate::p2p::{Absence, Landing, Length, Listener, Messages, RequestId, Transfer};

/// Before local work on this many bytes, the peers get what they are waiting for.
const LONG_WORK: usize = 4 << 10;

/// The input and the output of a collective or a transpose, and the operator of a reduction.
pub struct Operands {
    memory: Memory,
    combiner: Option<Combiner>,
}

enum Memory {
    Lent(SendBuf, RecvBuf),
    Owned(ByteBuf, ByteBuf),
}

impl Operands {
    /// The program's own memory.
    #[inline]
    pub fn lent(input: SendBuf, output: RecvBuf) -> Self {
        let (memory, combiner) = (Memory::Lent(input, output), None);
        Self { memory, combiner }
    }

    /// Those of a barrier.
    #[inline]
    pub fn none() -> Self {
        Self::lent(SendBuf::EMPTY, RecvBuf::EMPTY)
    }

    /// Buffers of the engine's. The wait shows the output to its caller.
    pub fn owned(input: ByteBuf, output: ByteBuf) -> Self {
        let (memory, combiner) = (Memory::Owned(input, output), None);
        Self { memory, combiner }
    }

    /// Adds the operator.
    ///
    /// # Safety
    /// The operands hold values of the type that it was made for.
    #[inline]
    #[must_use]
    pub unsafe fn combined_by(self, combiner: Option<Combiner>) -> Self {
        Self { combiner, ..self }
    }

    #[cfg(test)]
    pub(crate) fn combined_idly(self) -> Self {
        // SAFETY: it touches nothing.
        unsafe { self.combined_by(Some(Combiner::IDLE)) }
    }

    /// Whether the program's own operator combines them. It runs inside the engine, and may read a `Managed`.
    #[inline]
    pub(crate) fn is_custom(&self) -> bool {
        self.combiner.is_some_and(Combiner::is_custom)
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn into_lent(self) -> Option<(SendBuf, RecvBuf)> {
        match self.memory {
            Memory::Lent(input, output) => Some((input, output)),
            Memory::Owned(..) => None,
        }
    }
}

pub(crate) struct Task {
    number: usize,
    schedule: Arc<Schedule>,
    /// The index of the next step.
    next: usize,
    operands: Operands,
    scratch: ByteBuf,
    segments: Vec<Arc<Segment>>,
    /// Where each is in that list, by its address.
    segment_numbers: FxHashMap<usize, u32>,
    /// What keeps the output of a second schedule. A vector takes its length at the end.
    room: Option<Box<Pinned<RecvBuf>>>,
    /// How many of its requests are in flight.
    pending: usize,
    /// What the schedule's messages have in common.
    pub(crate) transfer: Transfer,
    /// What its end completes.
    pub(super) request: RequestId,
    pub(super) continuation: Option<Arc<dyn Continuation>>,
    /// The next task that has the same continuation.
    pub(super) successor: Option<usize>,
    /// Whether each of its requests wakes it, and not only the last.
    pub(super) wakes_early: bool,
    pub(super) is_awake: bool,
}

/// Counts the requests that have completed, and lists the sleeping tasks that can now go on.
#[inline]
pub(super) fn wake(tasks: &mut [Task], p2p: &mut Messages, ready: &mut VecDeque<usize>) {
    while let Some(number) = p2p.woken_tasks.pop() {
        let task = &mut tasks[number];
        task.pending -= 1;
        if !task.must_wait() && !std::mem::replace(&mut task.is_awake, true) {
            ready.push_back(number);
        }
    }
}

impl Task {
    pub(super) fn vacant(number: usize, schedule: Arc<Schedule>, transfer: Transfer) -> Self {
        Self {
            number,
            schedule,
            next: 0,
            operands: Operands::none(),
            scratch: ByteBuf::default(),
            segments: Vec::new(),
            segment_numbers: FxHashMap::default(),
            room: None,
            pending: 0,
            transfer,
            request: RequestId(0),
            continuation: None,
            successor: None,
            wakes_early: false,
            is_awake: true,
        }
    }

    /// Gives it work, once it has [unloaded](Self::unload) the last.
    #[inline]
    pub(super) fn load(&mut self, p2p: &mut Messages, schedule: Arc<Schedule>, operands: Operands) {
        assert!(self.pending == 0 && self.room.is_none());
        if schedule.scratch > 0 {
            self.scratch = p2p.port.pool.take(schedule.scratch);
        }
        (self.schedule, self.next, self.operands) = (schedule, 0, operands);
    }

    /// Lets go of the memory of a schedule that has run to its end. An owned output goes to the task's request.
    #[inline]
    pub(super) fn unload(&mut self, p2p: &mut Messages) {
        assert!(self.pending == 0 && self.next == self.schedule.steps.len());
        if !self.scratch.is_empty() {
            p2p.port.pool.give(std::mem::take(&mut self.scratch));
        }
        if let Memory::Owned(input, output) = &mut self.operands.memory {
            p2p.port.pool.give(std::mem::take(input));
            p2p.requests[self.request].buffer = std::mem::take(output);
        }
        self.operands = Operands::none();
        if !self.segments.is_empty() {
            self.segments.clear();
            self.segment_numbers.clear();
        }
        // SAFETY: all steps have run, and `continue_with` has seen that they write all of it.
        drop(self.room.take().map(|room| unsafe { room.filled() }));
    }

    /// Has it go on with another schedule, which must write all of `room` unless that is only lent.
    pub(crate) fn continue_with(
        &mut self,
        p2p: &mut Messages,
        schedule: Schedule,
        input: SendBuf,
        room: Pinned<RecvBuf>,
    ) {
        // SAFETY: the task keeps the room as long as the operands.
        let output = unsafe { room.memory() };
        assert!(room.is_lent() || schedule.written() >= output.len());
        self.unload(p2p);
        self.load(p2p, Arc::new(schedule), Operands::lent(input, output));
        self.room = Some(Box::new(room));
    }

    #[inline]
    pub(super) fn must_wait(&self) -> bool {
        self.pending > 0 && !self.wakes_early
    }

    #[inline]
    pub(super) fn is_custom(&self) -> bool {
        self.operands.is_custom()
    }

    /// Whether these are its operands.
    #[cfg(feature = "mpi")]
    pub(crate) fn works_on(&self, lent: (SendBuf, RecvBuf)) -> bool {
        matches!(self.operands.memory, Memory::Lent(input, output) if (input, output) == lent)
    }

    /// The whole of its input and of its output.
    pub(crate) fn arrays(&self) -> [Part; 2] {
        let (input, output) = match &self.operands.memory {
            Memory::Lent(input, output) => (input.len(), output.len()),
            Memory::Owned(input, output) => (input.len(), output.len()),
        };
        [(Operand::Input, input), (Operand::Output, output)].map(|(it, len)| it.part(0, len))
    }

    /// What has been written to an owned output.
    pub(crate) fn owned_output(&self) -> &[u8] {
        match &self.operands.memory {
            Memory::Owned(_, output) if self.pending == 0 => output,
            _ => panic!("the output is lent, or in use"),
        }
    }

    /// Makes a segment one of its operands.
    pub(crate) fn keep(&mut self, segment: &Arc<Segment>) -> Operand {
        let number = self.segment_numbers.entry(Arc::as_ptr(segment).addr());
        Operand::Segment(*number.or_insert_with(|| {
            self.segments.push(Arc::clone(segment));
            self.segments.len() as u32 - 1
        }))
    }

    /// # Safety
    /// As for [`Self::write`].
    #[inline]
    pub(crate) unsafe fn read(&mut self, part: Part) -> SendBuf {
        // SAFETY: the caller's promise.
        let whole = unsafe {
            match (part.operand, &mut self.operands.memory) {
                (Operand::Input, Memory::Lent(input, _)) => *input,
                (Operand::Input, Memory::Owned(input, _)) => view(input).as_send(),
                _ => return self.write(part).as_send(),
            }
        };
        whole.part(part.start, part.len)
    }

    /// # Safety
    /// The result is used only until the task's schedule is replaced, or the task ends.
    #[inline]
    pub(crate) unsafe fn write(&mut self, part: Part) -> RecvBuf {
        // SAFETY: the caller's promise. The task keeps all of these that long.
        let whole = unsafe {
            match (part.operand, &mut self.operands.memory) {
                (Operand::Input, _) => panic!("a task never writes its input"),
                (Operand::Output, Memory::Lent(_, output)) => *output,
                (Operand::Output, Memory::Owned(_, output)) => view(output),
                (Operand::Scratch, _) => view(&mut self.scratch),
                (Operand::Segment(nth), _) => {
                    let segment = &self.segments[nth as usize];
                    RecvBuf::new(segment.start(), segment.len())
                }
            }
        };
        whole.part(part.start, part.len)
    }

    /// Returns a request unless the part is already free again.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        p2p: &mut Messages,
        to: &Transfer,
        part: Part,
    ) -> Option<RequestId> {
        let data = match to.datatype.size {
            0 => SendBuf::EMPTY,
            // SAFETY: the request is counted below.
            _ => unsafe { self.read(part) },
        };
        let request = p2p.send(to, data, part.len, Some(Listener::Task(self.number)));
        self.pending += usize::from(request.is_some());
        request
    }

    /// Without a place, the `len` bytes land in the request's buffer.
    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        p2p: &mut Messages,
        from: &Transfer,
        place: Option<Part>,
        len: usize,
    ) -> RequestId {
        let landing = match place.filter(|_| from.datatype.size > 0) {
            // SAFETY: the request is counted below.
            Some(part) => Landing::Memory(unsafe { self.write(part) }),
            None => Landing::Buffer(Length::Exactly(len)),
        };
        self.pending += 1;
        p2p.receive(from, landing, Some(Listener::Task(self.number)))
    }

    /// Runs a copy of cells of `size` bytes.
    pub(crate) fn copy_cells(
        &mut self,
        [from, to]: [Part; 2],
        copy: &StridedCopy,
        size: usize,
        stores: Stores,
    ) {
        // SAFETY: they are used at once.
        let (from, to) = unsafe { (self.read(from), self.write(to)) };
        to.copy_cells(from, copy, size, stores);
    }

    /// Runs the schedule until it must wait. Says whether it has come to its end instead.
    #[inline]
    pub(super) fn run_steps(&mut self, p2p: &mut Messages) -> bool {
        while let Some(&step) = self.schedule.steps.get(self.next) {
            match step {
                Step::Wait if self.pending > 0 => return false,
                Step::Wait => {}
                Step::Send((peer, part, datatype)) => {
                    let to = self.transfer_with(peer, datatype);
                    if let Some(request) = self.send(p2p, &to, part) {
                        p2p.free(request);
                    }
                }
                Step::Receive((peer, part, datatype)) => {
                    let from = self.transfer_with(peer, datatype);
                    let request = self.receive(p2p, &from, Some(part), part.len);
                    p2p.free(request);
                }
                Step::Copy { from, to } => {
                    before_work(p2p, to);
                    // SAFETY: they are used at once.
                    unsafe { self.write(to).copy_from(self.read(from)) };
                }
                Step::Combine { left, right, to } => {
                    before_work(p2p, to);
                    let combiner = self.operands.combiner.expect("a reduction has an operator");
                    // SAFETY: they are used at once.
                    unsafe { combiner.apply(self.read(left), self.read(right), self.write(to)) };
                }
            }
            self.next += 1;
        }
        !self.must_wait()
    }

    #[inline]
    fn transfer_with(&self, peer: Address, datatype: &'static Datatype) -> Transfer {
        let mut it = self.transfer;
        it.signature ^= it.datatype.fingerprint ^ datatype.fingerprint;
        (it.envelope.peer, it.named_peer, it.datatype) = (peer.rank, peer.named, datatype);
        it
    }
}

/// # Safety
/// The result is used only while the buffer is kept, unchanged.
#[inline]
unsafe fn view(buffer: &mut ByteBuf) -> RecvBuf {
    // SAFETY: the caller's promise. Any bytes will do, and asking where they are leaves earlier views valid.
    unsafe { RecvBuf::new(buffer.start(), buffer.len()) }
}

#[inline]
fn before_work(p2p: &mut Messages, on: Part) {
    if on.len >= LONG_WORK {
        p2p.prepost(Absence::None);
        p2p.flush();
    }
}
