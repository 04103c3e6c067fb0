//! The receiving side of the protocol.

use super::bundle::Waiter;
use super::early::Early;
use super::envelope::{Context, Envelope, Key};
use super::inbox::Notice;
use super::operation::{Arrival, Landing, Length, Op, OpId, Role};
use super::state::{Core, Flight};
use super::task::TaskId;
use super::wire::{Content, Header};
use crate::bytes::{Byte, Bytes, Span, copy};
use crate::transport::{LEAST_INLINE, Lane, Rank, Ticket};

impl Core {
    /// Starts a receive into a pooled buffer, which its owner reads when it collects it.
    #[inline(always)]
    pub(crate) fn receive_pooled(&mut self, envelope: &Envelope, length: Length) -> OpId {
        // SAFETY: the heap is the engine's own.
        unsafe { self.receive(envelope, Landing::Heap(length)) }
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// The landing's memory holds elements of the envelope's scalar, and is the receive's alone
    /// until it is done or the engine stops.
    #[inline(always)]
    pub(crate) unsafe fn receive(&mut self, envelope: &Envelope, landing: Landing) -> OpId {
        if self.is_observed() {
            // SAFETY: the caller's promise.
            return unsafe { self.receive_observed(envelope, landing) };
        }
        if envelope.key.peer().is_some() {
            self.habits.received(envelope);
        }
        // SAFETY: the caller's promise.
        unsafe { self.receive_for(None, envelope, landing) }
    }

    /// # Safety
    /// As for [`Self::receive`].
    #[cold]
    #[inline(never)]
    unsafe fn receive_observed(&mut self, envelope: &Envelope, landing: Landing) -> OpId {
        self.note_receive(self.ops.next(), envelope);
        // SAFETY: the caller's promise.
        unsafe { self.receive_for(None, envelope, landing) }
    }

    /// # Safety
    /// As for [`Self::receive`].
    #[inline(always)]
    pub(super) unsafe fn receive_for(
        &mut self,
        parent: Option<TaskId>,
        envelope: &Envelope,
        landing: Landing,
    ) -> OpId {
        let role = Role::Receive(landing, Early::Needless);
        let op = OpId(self.ops.insert(Op::new(envelope, role, parent)));
        if let Some(message) = self.inbox.take(envelope.key) {
            self.claim(message, op);
            return op;
        }
        self.posted.push(envelope.key, Waiter::Whole(op));
        if !matches!(landing.length(), Length::Exactly(len) if len <= LEAST_INLINE) {
            self.consider_early(op);
        }
        op
    }

    /// Handles a message that has just come off the wire.
    #[inline(never)]
    pub(super) fn arrive(&mut self, key: Key, header: Header, content: Content<'_>) {
        if let Content::Payload { len, lane } = content {
            self.admit_payload(key.peer, len, lane);
        }
        let mut notice = Notice {
            key,
            header,
            len: content.len(),
            number: 0,
        };
        if key.context == Context::REMOTE {
            return self.serve(&notice, content);
        }
        if self.is_observed() {
            self.number(&mut notice);
        }
        let op = match self.posted.take(key) {
            Some(Waiter::Whole(op)) => op,
            Some(Waiter::Share(share)) => return self.arrive_at_share(share, &notice, content),
            None => return self.keep(notice, content),
        };
        self.accept(op, &notice);
        match (content, self.end_early(op)) {
            (Content::Inline(bytes), None) => self.deliver(op, bytes),
            (Content::Weightless(_), None) => self.deliver(op, &[]),
            (Content::Payload { lane, .. }, None) => self.receive_payload(op, lane),
            (Content::Payload { .. }, Some(ticket)) => self.launch(ticket, Flight::Receive(op)),
            (_, Some(_)) => self.fail_damaged(key.peer),
        }
    }

    fn admit_payload(&mut self, source: Rank, len: usize, lane: Lane) {
        let link = self.outbox.link(source, &*self.transport);
        let link = self.outbox.get(link);
        if len <= link.limits.inline || lane >> self.transport.lane_bits() != 0 {
            self.fail_damaged(source);
        }
        if lane == self.lanes.serial(0) && std::mem::replace(&mut link.has_serial_arrivals, true) {
            // The serial lanes begin again, so their earlier payloads must be posted first.
            self.absorb_all();
        }
    }

    /// Ends the job unless the message is of the type and length that the receive expects.
    #[inline(always)]
    pub(super) fn accept(&mut self, id: OpId, notice: &Notice) {
        let op = &mut self.ops[id.0];
        if op.envelope.signature != notice.header.signature
            || !op.landing().length().accepts(notice.len)
        {
            self.fail_mismatch(id, notice);
        }
        op.arrival = Arrival {
            source: notice.key.peer,
            tag: notice.header.tag,
            len: notice.len,
        };
        self.note_match(id, notice);
    }

    pub(super) fn receive_payload(&mut self, id: OpId, lane: Lane) {
        let op = &self.ops[id.0];
        let Arrival { source, len, .. } = op.arrival;
        if op.envelope.scalar.size == 0 {
            self.fail_damaged(source);
        }
        if matches!(op.landing().length(), Length::MultipleOf(_)) {
            self.expect_memory(source, len);
        }
        let ticket = self.post_payload(id, source, lane, len, len);
        self.launch(ticket, Flight::Receive(id));
    }

    /// Ends the job with a report where an allocation for a peer's length would end the process.
    pub(super) fn expect_memory(&mut self, source: Rank, len: usize) {
        if len > 1 << 30
            && std::hint::black_box(&mut Bytes::new())
                .try_reserve_exact(len)
                .is_err()
        {
            self.fail(format_args!(
                "there is no memory for a message of {len} bytes from rank {source}."
            ));
        }
    }

    /// Posts `room` bytes for a payload of `len`, which the receive must accept. Its scalar must have
    /// a size.
    pub(super) fn post_payload(
        &mut self,
        id: OpId,
        source: Rank,
        lane: Lane,
        len: usize,
        room: usize,
    ) -> Ticket {
        let op = &mut self.ops[id.0];
        // Bytes that need a check reach the user's memory only after it.
        let direct = if room == len && op.envelope.scalar.validate.is_none() {
            // SAFETY: the receive is in flight and accepts `len`.
            unsafe { op.landing().room(len, len) }
        } else {
            None
        };
        let room = direct.unwrap_or_else(|| {
            op.heap = self.pool.take(room);
            Span::writing(&mut op.heap)
        });
        // SAFETY: the room is the operation's, which is not done until the payload has landed.
        unsafe { self.transport.receive_payload(source, lane, room) }
    }

    pub(super) fn payload_received(&mut self, id: OpId) {
        let op = &mut self.ops[id.0];
        if op.heap.is_empty() {
            // SAFETY: the payload filled the room, with a scalar for which any bytes are valid.
            unsafe { op.landing().filled(op.arrival.len) };
            self.complete(id);
        } else {
            let mut bytes = std::mem::take(&mut op.heap);
            bytes.truncate(op.arrival.len);
            self.deliver_owned(id, bytes);
        }
    }

    /// Completes an accepted receive with these bytes.
    #[inline(always)]
    pub(super) fn deliver(&mut self, id: OpId, bytes: &[Byte]) {
        if !self.place(id, bytes) {
            self.ops[id.0].heap = self.pool.copy_of(bytes);
        }
        self.complete(id);
    }

    pub(super) fn deliver_owned(&mut self, id: OpId, bytes: Bytes) {
        if self.place(id, &bytes) {
            self.pool.give(bytes);
        } else {
            self.ops[id.0].heap = bytes;
        }
        self.complete(id);
    }

    /// Checks the bytes, and copies them to the user's memory unless the receive lands in the heap.
    #[inline(always)]
    fn place(&mut self, id: OpId, bytes: &[Byte]) -> bool {
        let op = &self.ops[id.0];
        let (scalar, Arrival { source, len, .. }) = (op.envelope.scalar, op.arrival);
        if bytes.len() != scalar.bytes(len) {
            self.fail_damaged(source);
        }
        if scalar.validate.is_some_and(|is_valid| !is_valid(bytes)) {
            self.fail_invalid(id);
        }
        let landing = op.landing();
        // SAFETY: the receive is in flight and has accepted `len`; the bytes are valid values, and
        // exactly fill the room.
        unsafe {
            let Some(room) = landing.room(len, bytes.len()) else {
                return false;
            };
            copy(bytes.as_ptr(), room.ptr, room.len);
            landing.filled(len);
        }
        true
    }
}
