//! Many small receives from one place in the program, as one operation.
//!
//! Each is matched by itself, but their owner will wait for all of them together. So they share an
//! entry in the table, a wait and a collection, which are most of what a small receive costs.

use super::early::Early;
use super::envelope::{Envelope, Key};
use super::inbox::Notice;
use super::operation::{Landing, Op, OpId, Role};
use super::shortcut::Habit;
use super::state::Core;
use super::wire::Content;
use crate::bytes::{Byte, Span, copy};
use crate::transport::LEAST_INLINE;

/// What a posted receive completes.
#[derive(Clone, Copy)]
pub(super) enum Waiter {
    Whole(OpId),
    Share(Share),
}

/// One receive of a bundle.
#[derive(Clone, Copy)]
pub(super) struct Share {
    bundle: OpId,
    room: *mut Byte,
    len: u32,
}

impl Core {
    /// Posts a receive of `len` bytes as the first of a bundle, if it is like the last one and any
    /// bytes will do for it. Only then is `room` called.
    ///
    /// # Safety
    /// The room is `len` long, and the bundle's alone until it is done or the engine stops.
    #[inline(always)]
    pub(crate) unsafe fn begin_bundle(
        &mut self,
        habit: Habit,
        tag: u32,
        len: usize,
        room: impl FnOnce(&mut Self) -> *mut Byte,
    ) -> Option<OpId> {
        let envelope = self.habits.like_last_receive(habit)?;
        let is_plain = envelope.scalar.size > 0 && envelope.scalar.validate.is_none();
        if !is_plain || len > LEAST_INLINE || !self.inbox.is_empty() {
            return None;
        }
        let bundle = OpId(self.ops.insert(Op::new(envelope, Role::Bundle(0), None)));
        let ptr = room(self);
        // SAFETY: the caller's promise.
        unsafe { self.extend_bundle(bundle, habit, tag, Span { ptr, len }) }
            .expect("a new bundle takes its first receive");
        Some(bundle)
    }

    /// Adds a receive to an operation, if that is an unfinished bundle of the same habit.
    ///
    /// # Safety
    /// The room is the bundle's alone until it is done or the engine stops.
    #[inline(always)]
    pub(crate) unsafe fn extend_bundle(
        &mut self,
        bundle: OpId,
        habit: Habit,
        tag: u32,
        room: Span,
    ) -> Option<()> {
        let op = &mut self.ops[bundle.0];
        let Role::Bundle(outstanding) = &mut op.role else {
            return None;
        };
        // A waiting message might match, and only the general path looks.
        if op.done
            || Habit::of(&op.envelope) != habit
            || room.len > LEAST_INLINE
            || !self.inbox.is_empty()
        {
            return None;
        }
        *outstanding += 1;
        let Key { context, peer, .. } = op.envelope.key;
        let share = Share {
            bundle,
            room: room.ptr,
            len: room.len as u32,
        };
        self.posted.push(
            Key::new(context, Some(peer), Some(tag)),
            Waiter::Share(share),
        );
        Some(())
    }

    /// Completes a share, unless the message is not what it expects.
    #[inline(always)]
    pub(super) fn fill_share(
        &mut self,
        share: Share,
        signature: u32,
        bytes: &[Byte],
    ) -> Option<()> {
        let op = &mut self.ops[share.bundle.0];
        let Role::Bundle(outstanding) = &mut op.role else {
            unreachable!("a share belongs to a bundle");
        };
        if op.envelope.signature != signature || bytes.len() != share.len as usize {
            return None;
        }
        // SAFETY: the bundle is in flight, the room is as long, and any bytes are valid.
        unsafe { copy(bytes.as_ptr(), share.room, bytes.len()) };
        *outstanding -= 1;
        op.done = *outstanding == 0;
        Some(())
    }

    /// Completes a share, or ends the job as a lone receive would.
    pub(super) fn arrive_at_share(&mut self, share: Share, notice: &Notice, content: Content<'_>) {
        if let Content::Inline(bytes) = content
            && self
                .fill_share(share, notice.header.signature, bytes)
                .is_some()
        {
            return;
        }
        let lone = self.lone(notice.key, share);
        let lone = OpId(self.ops.insert(lone));
        self.accept(lone, notice);
        self.fail_damaged(notice.key.peer)
    }

    /// A receive of the bundle that has no message yet, as if it were alone.
    pub(super) fn unfilled_share(&self, bundle: OpId) -> Option<Op> {
        self.posted.iter().find_map(|(key, waiter)| match waiter {
            Waiter::Share(share) if share.bundle == bundle => Some(self.lone(key, share)),
            _ => None,
        })
    }

    fn lone(&self, key: Key, share: Share) -> Op {
        let envelope = Envelope {
            key,
            ..self.ops[share.bundle.0].envelope
        };
        let landing = Landing::Memory(share.room, share.len as usize);
        Op::new(&envelope, Role::Receive(landing, Early::Needless), None)
    }
}
