//! Short cuts for the thousands of small transfers that a loop issues.
//!
//! Each does exactly what the general path would, for the common case alone, and otherwise does
//! nothing and says so. They take a third of the instructions.

use std::panic::Location;

use super::bundle::Waiter;
use super::early::Early;
use super::envelope::{Context, Envelope, Key};
use super::operation::{Arrival, Landing, Length, Op, OpId, Role};
use super::outbox::LinkId;
use super::state::Core;
use super::wire::{self, Content, Header, Record};
use crate::bytes::{Byte, copy};
use crate::element::Scalar;
use crate::transport::LEAST_INLINE;

/// All that a call must share with the last to have the same envelope but for its tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Habit {
    context: Context,
    named_peer: usize,
    at: usize,
    scalar: usize,
}

impl Habit {
    #[inline(always)]
    pub(crate) fn new(
        context: Context,
        named_peer: usize,
        at: &'static Location<'static>,
        scalar: &'static Scalar,
    ) -> Self {
        Self {
            context,
            named_peer,
            at: std::ptr::from_ref(at).addr(),
            scalar: std::ptr::from_ref(scalar).addr(),
        }
    }

    #[inline(always)]
    pub(super) fn of(envelope: &Envelope) -> Self {
        Self::new(
            envelope.key.context,
            envelope.named_peer as usize,
            envelope.label.at,
            envelope.scalar,
        )
    }
}

#[derive(Default)]
pub(super) struct Habits {
    send: Option<(Habit, LinkId, Header)>,
    receive: Option<(Habit, Envelope)>,
}

impl Habits {
    /// Notes a send whose site the peer knows of.
    #[inline(always)]
    pub(super) fn sent(&mut self, envelope: &Envelope, link: LinkId, header: Header) {
        self.send = Some((Habit::of(envelope), link, header));
    }

    /// Notes a receive from a named peer.
    #[inline(always)]
    pub(super) fn received(&mut self, envelope: &Envelope) {
        self.receive = Some((Habit::of(envelope), *envelope));
    }

    #[inline(always)]
    pub(super) fn like_last_receive(&self, habit: Habit) -> Option<&Envelope> {
        let (last, envelope) = self.receive.as_ref()?;
        (*last == habit).then_some(envelope)
    }
}

impl Core {
    /// Adds a message of these bytes to the frame that the last one went into.
    #[inline(always)]
    pub(crate) fn send_like_last(&mut self, habit: Habit, tag: u32, data: &[Byte]) -> Option<()> {
        let &(_, link, header) = self
            .habits
            .send
            .as_ref()
            .filter(|(last, ..)| *last == habit && data.len() <= LEAST_INLINE)?;
        let frame = self.outbox.open_frame(link, wire::OVERHEAD + data.len())?;
        Record::Message(Header { tag, ..header }, Content::Inline(data)).write(frame);
        self.quiescence.sent += 1;
        Some(())
    }

    /// Posts a small receive, if no message is waiting that it might match.
    ///
    /// # Safety
    /// As for [`Self::receive`].
    #[inline(always)]
    pub(crate) unsafe fn receive_like_last(
        &mut self,
        habit: Habit,
        tag: u32,
        landing: Landing,
    ) -> Option<OpId> {
        let is_small = matches!(landing.length(), Length::Exactly(len) if len <= LEAST_INLINE);
        let last = self.habits.like_last_receive(habit);
        let last = last.filter(|_| is_small && self.inbox.is_empty())?;
        let key = Key::new(last.key.context, Some(last.key.peer), Some(tag));
        let role = Role::Receive(landing, Early::Needless);
        let op = OpId(
            self.ops
                .insert(Op::new(&Envelope { key, ..*last }, role, None)),
        );
        self.posted.push(key, Waiter::Whole(op));
        Some(op)
    }

    /// Completes the oldest receive, if it is for just this message and needs only a copy.
    #[inline(always)]
    pub(super) fn deliver_to_oldest(
        &mut self,
        key: Key,
        header: Header,
        bytes: &[Byte],
    ) -> Option<()> {
        let op = match self.posted.oldest_for(key)? {
            Waiter::Whole(op) => &mut self.ops[op.0],
            Waiter::Share(share) => {
                self.fill_share(share, header.signature, bytes)?;
                self.posted.pop_oldest();
                return Some(());
            }
        };
        let Envelope {
            signature, scalar, ..
        } = op.envelope;
        if signature != header.signature
            || scalar.size == 0
            || scalar.validate.is_some()
            || op.parent.is_some()
            || op.detached
        {
            return None;
        }
        match op.role {
            Role::Receive(Landing::Memory(room, len), Early::Needless) if len == bytes.len() => {
                // SAFETY: the receive is in flight, its room is as long, and any bytes are valid.
                unsafe { copy(bytes.as_ptr(), room, len) };
            }
            Role::Receive(Landing::Heap(Length::Exactly(len)), Early::Needless)
                if len == bytes.len() =>
            {
                op.heap = self.pool.copy_of(bytes);
            }
            _ => return None,
        }
        op.arrival = Arrival {
            source: key.peer,
            tag: header.tag,
            len: bytes.len(),
        };
        op.done = true;
        self.posted.pop_oldest();
        Some(())
    }
}
