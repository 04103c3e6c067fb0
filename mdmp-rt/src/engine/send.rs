//! The sending side of the protocol.

use super::envelope::Envelope;
use super::operation::{Op, OpId, Role};
use super::outbox::LinkId;
use super::report;
use super::state::{Core, Flight};
use super::task::TaskId;
use super::wire::{self, Content, Header, Record};
use crate::bytes::{Byte, Bytes, Span};
use crate::transport::{Lane, Rank};

pub(super) struct Departure {
    peer: Rank,
    lane: Lane,
    data: Span,
    flight: Flight,
}

impl Core {
    /// Starts a send of length `len`. Returns an operation unless `data` is already free again.
    ///
    /// # Safety
    /// `data` stays alive and unchanged until that operation is done or the engine stops.
    #[inline(always)]
    pub(crate) unsafe fn send(
        &mut self,
        envelope: &Envelope,
        data: &[Byte],
        len: usize,
    ) -> Option<OpId> {
        // SAFETY: the caller's promise.
        unsafe { self.send_for(None, envelope, data, len) }
    }

    /// # Safety
    /// As for [`Self::send`].
    #[inline(always)]
    pub(super) unsafe fn send_for(
        &mut self,
        parent: Option<TaskId>,
        envelope: &Envelope,
        data: &[Byte],
        len: usize,
    ) -> Option<OpId> {
        let lane = self.write_record(envelope, data, len)?;
        // Only a header tells of a serial lane. Its receiver may be blocked in MPI until this send is
        // complete, with no thread to read that header.
        if parent.is_none() && self.lanes.is_serial(lane) && !self.transport.is_attended() {
            self.depart_copied(envelope, lane, data);
            return None;
        }
        let op = OpId(self.ops.insert(Op::new(envelope, Role::Send, parent)));
        if parent.is_none() {
            self.note_start(op);
        }
        self.count_borrowed(envelope.key.peer, data.len(), envelope.label);
        self.depart(envelope, lane, Span::reading(data), Flight::Send(op));
        Some(op)
    }

    /// Sends a copy of `data`, which nobody need wait for.
    #[inline(always)]
    pub(crate) fn send_copy(&mut self, envelope: &Envelope, data: &[Byte], len: usize) {
        if let Some(lane) = self.write_record(envelope, data, len) {
            self.depart_copied(envelope, lane, data);
        }
    }

    #[inline(never)]
    fn depart_copied(&mut self, envelope: &Envelope, lane: Lane, data: &[Byte]) {
        let link = self.count_copy(envelope.key.peer, data.len(), envelope.label);
        let copy = self.pool.copy_of(data);
        // Only an observer needs an operation for it.
        let op = self.is_observed().then(|| {
            let op = OpId(self.ops.insert(Op::new(envelope, Role::Send, None)));
            self.note_start(op);
            self.detach(op);
            op
        });
        let data = Span::reading(&copy);
        self.depart(envelope, lane, data, Flight::SentCopy(copy, link, op));
    }

    /// A pooled buffer in which to build a message.
    #[inline]
    pub(crate) fn blank(&mut self, len: usize) -> Bytes {
        self.pool.take(len)
    }

    /// Sends a pooled buffer. Returns an operation unless the send is already complete.
    pub(crate) fn send_owned(&mut self, envelope: &Envelope, message: Bytes) -> Option<OpId> {
        // SAFETY: the operation owns the message.
        let op = unsafe { self.send(envelope, &message, message.len()) };
        match op {
            Some(op) => self.ops[op.0].heap = message,
            None => self.pool.give(message),
        }
        op
    }

    /// Puts a pooled buffer that an operation uses into its heap.
    pub(crate) fn keep_with(&mut self, op: OpId, bytes: Bytes) {
        self.ops[op.0].heap = bytes;
    }

    /// A complete operation that holds `message` in the heap, as if this rank had sent it to itself.
    pub(crate) fn loop_back(&mut self, envelope: &Envelope, message: Bytes) -> OpId {
        OpId(self.ops.insert(Op {
            done: true,
            heap: message,
            ..Op::new(envelope, Role::Send, None)
        }))
    }

    fn depart(&mut self, envelope: &Envelope, lane: Lane, data: Span, flight: Flight) {
        let peer = envelope.key.peer;
        self.departures.push(Departure {
            peer,
            lane,
            data,
            flight,
        });
    }

    /// Returns the lane that the data must take, unless the record holds it.
    #[inline(always)]
    fn write_record(&mut self, envelope: &Envelope, data: &[Byte], len: usize) -> Option<Lane> {
        let key = envelope.key;
        let link = self.outbox.link(key.peer, &*self.transport);
        let header = Header {
            context: key.context.0,
            tag: key.tag().expect("a send has a tag"),
            signature: envelope.signature,
            site: envelope.site(),
        };
        if self.outbox.is_new_site(link, header.site, header.variant()) {
            self.describe_site(link, header, envelope);
        }
        self.habits.sent(envelope, link, header);
        self.quiescence.sent += 1;
        let lane = if data.len() == len && len <= self.outbox.get(link).limits.inline {
            let record = Record::Message(header, Content::Inline(data));
            self.outbox
                .push(link, record, wire::OVERHEAD + len, &mut *self.transport);
            None
        } else {
            self.write_announcement(link, header, envelope, len)
        };
        if self.is_observed() {
            self.note_sent(link, envelope, data.len());
        }
        self.mark_if_due(link, &envelope.label);
        lane
    }

    #[inline(never)]
    fn write_announcement(
        &mut self,
        link: LinkId,
        header: Header,
        envelope: &Envelope,
        len: usize,
    ) -> Option<Lane> {
        let lane = (envelope.scalar.size > 0).then(|| {
            self.lanes.direct(envelope.key, len).unwrap_or_else(|| {
                let serial = &mut self.outbox.get(link).serial;
                self.lanes
                    .serial(std::mem::replace(serial, serial.wrapping_add(1)))
            })
        });
        let content = lane.map_or(Content::Weightless(len), |lane| Content::Payload {
            len,
            lane,
        });
        let record = Record::Message(header, content);
        self.outbox
            .push(link, record, wire::OVERHEAD, &mut *self.transport);
        lane
    }

    #[cold]
    fn describe_site(&mut self, link: LinkId, header: Header, envelope: &Envelope) {
        let body = report::Site::of(envelope).to_bytes();
        self.write_aside(link, Record::Site(header, &body), body.len());
    }

    /// Adds a record that is not a message.
    pub(super) fn write_aside(&mut self, link: LinkId, record: Record<'_>, len: usize) {
        self.outbox
            .push(link, record, wire::OVERHEAD + len, &mut *self.transport);
    }

    pub(super) fn send_payloads(&mut self) {
        let mut departures = std::mem::take(&mut self.departures);
        for Departure {
            peer,
            lane,
            data,
            flight,
        } in departures.drain(..)
        {
            // SAFETY: the flight owns the data, or `send`'s caller has promised it.
            let ticket = unsafe { self.transport.send_payload(peer, lane, data) };
            self.launch(ticket, flight);
        }
        self.departures = departures;
    }
}
