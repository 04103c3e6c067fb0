//! The memory that a task works on.

use super::schedule::{Operand, Part};
use crate::memory::{ByteBuf, Combiner, Pinned, Pool, RecvBuf, SendBuf};

/// The input and the output of a collective or a transpose, and the operator of a reduction.
pub struct Operands {
    input: SendBuf,
    output: RecvBuf,
    pub(super) combiner: Option<Combiner>,
    owned: Option<Box<Owned>>,
}

#[derive(Default)]
pub(super) struct Owned {
    input: ByteBuf,
    output: ByteBuf,
}

/// # Safety
/// The result is used only while the buffer is kept, unchanged, by the same task.
unsafe fn view(buffer: &mut ByteBuf) -> RecvBuf {
    // SAFETY: the caller's promise. A buffer's bytes stay where they are when it is moved, and any will do.
    unsafe { RecvBuf::new(buffer.start(), buffer.len()) }
}

impl Operands {
    /// The program's own memory.
    #[inline]
    pub fn lent(input: SendBuf, output: RecvBuf) -> Self {
        Self {
            input,
            output,
            combiner: None,
            owned: None,
        }
    }

    /// Those of a barrier.
    #[inline]
    pub fn none() -> Self {
        Self::lent(SendBuf::EMPTY, RecvBuf::EMPTY)
    }

    pub(super) fn owned(mut owned: Box<Owned>, input: ByteBuf, output: ByteBuf) -> Self {
        *owned = Owned { input, output };
        // SAFETY: the operands keep both.
        let views =
            unsafe { Self::lent(view(&mut owned.input).as_send(), view(&mut owned.output)) };
        Self {
            owned: Some(owned),
            ..views
        }
    }

    /// Adds the operator.
    #[inline]
    #[must_use]
    pub fn combined_by(self, combiner: Option<Combiner>) -> Self {
        Self { combiner, ..self }
    }

    /// Whether the program's own operator combines them. It runs inside the engine, and may read a `Managed`.
    #[inline]
    pub(crate) fn is_custom(&self) -> bool {
        self.combiner.is_some_and(Combiner::is_custom)
    }
}

/// A task's operands and its scratch. Views of them go only to that task's own requests, which it outlives.
pub(crate) struct Workspace {
    pub(super) operands: Operands,
    scratch: ByteBuf,
    /// Not borrowed afresh from `scratch`, which would invalidate the parts in flight.
    scratch_view: RecvBuf,
    /// The vector that an owned output has moved to.
    vector: Option<Box<Pinned<RecvBuf>>>,
}

impl Workspace {
    #[inline]
    pub(crate) fn new(operands: Operands, mut scratch: ByteBuf) -> Self {
        Self {
            operands,
            // SAFETY: it keeps the scratch.
            scratch_view: unsafe { view(&mut scratch) },
            scratch,
            vector: None,
        }
    }

    pub(crate) fn input(&self) -> SendBuf {
        self.operands.input
    }

    pub(crate) fn output(&self) -> RecvBuf {
        self.operands.output
    }

    /// What has been written to an owned output.
    pub(crate) fn owned_output(&self) -> &[u8] {
        &self.operands.owned.as_ref().expect("it is owned").output
    }

    #[inline]
    pub(crate) fn read(&self, part: Part) -> SendBuf {
        match part.operand {
            Operand::Input => self.operands.input.part(part.start, part.len),
            _ => self.write(part).as_send(),
        }
    }

    #[inline]
    pub(crate) fn write(&self, part: Part) -> RecvBuf {
        match part.operand {
            Operand::Input => panic!("a schedule never writes its input"),
            Operand::Output => self.operands.output.part(part.start, part.len),
            Operand::Scratch => self.scratch_view.part(part.start, part.len),
        }
    }

    /// Has an owned task go on with the program's memory.
    pub(crate) fn continue_in(&mut self, input: SendBuf, output: RecvBuf) {
        (self.operands.input, self.operands.output) = (input, output);
    }

    /// The same with room in a vector, which takes its length when the task ends.
    ///
    /// # Safety
    /// The rest of the task writes all of the room.
    pub(crate) unsafe fn continue_in_vector(&mut self, input: SendBuf, room: Pinned<RecvBuf>) {
        // SAFETY: the workspace keeps the room.
        self.continue_in(input, unsafe { room.memory() });
        self.vector = Some(Box::new(room));
    }

    /// No request may be using the old scratch.
    #[inline]
    pub(super) fn renew_scratch(&mut self, pool: &mut Pool, len: usize) {
        if len == 0 && self.scratch.is_empty() {
            return;
        }
        let fresh = pool.take(len);
        pool.give(std::mem::replace(&mut self.scratch, fresh));
        // SAFETY: it keeps the scratch.
        self.scratch_view = unsafe { view(&mut self.scratch) };
    }

    /// Ends a task that has run to its end, and returns its output if that is owned, with the box for other operands.
    #[inline]
    pub(super) fn finish(&mut self, pool: &mut Pool) -> Option<(ByteBuf, Box<Owned>)> {
        self.renew_scratch(pool, 0);
        let mut owned = std::mem::replace(&mut self.operands, Operands::none()).owned?;
        pool.give(std::mem::take(&mut owned.input));
        // SAFETY: the promise of `continue_in_vector`.
        drop(self.vector.take().map(|room| unsafe { room.filled() }));
        Some((std::mem::take(&mut owned.output), owned))
    }
}
