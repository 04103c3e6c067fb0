//! The receiving side. Every message takes the same path: it is matched, checked, and placed.

use super::envelope::{Context, Envelope, Transfer};
use super::prepost::Prepost;
use super::unexpected::Notice;
use super::{Kind, Landing, Length, Listener, Messages, RawStatus, Report, RequestId};
use crate::label::Rank;
use crate::memory::{ByteBuf, Pinned, RecvBuf, RecvVec, bytes_of, write};
use crate::observe::{Event, Message};
use crate::port::{Content, Header};
use crate::transport::{LEAST_EAGER, Lane};

/// The longest receive that can join another's request. Its message is always eager.
pub const LONGEST_JOINED: usize = LEAST_EAGER;

impl Landing {
    #[inline(always)]
    fn is_short(&self) -> bool {
        match *self {
            Self::Memory(room) => room.len() <= LONGEST_JOINED,
            Self::Part(_, len) => len <= LONGEST_JOINED,
            Self::Vector(_) | Self::Buffer(_) => false,
        }
    }
}

/// A receive that has no message yet.
#[derive(Clone, Copy)]
pub(super) struct Receive {
    pub(super) request: RequestId,
    pub(super) landing: Landing,
}

impl Messages {
    /// Starts a receive.
    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        transfer: &Transfer,
        landing: Landing,
        listener: Option<Listener>,
    ) -> RequestId {
        let request = self.requests.insert(transfer, Kind::Receive(landing));
        let it = &mut self.requests[request];
        (it.listener, it.may_be_joined) = (listener, landing.is_short());
        if listener.is_none() && self.port.is_observed() {
            self.note_receive(request);
        }
        let is_posted = self.post(transfer.envelope, request, landing);
        if is_posted && !matches!(landing.length(), Length::Exactly(..=LEAST_EAGER)) {
            self.preposts.consider(&mut self.requests, request);
        }
        request
    }

    /// Adds a short receive to a request that differs from it at most in its tag, and says whether it did.
    ///
    /// Each is matched by itself, but they share an entry in the table and a wait, which are most of what a short
    /// receive costs.
    #[inline(always)]
    pub(crate) fn join(&mut self, id: RequestId, transfer: &Transfer, landing: Landing) -> bool {
        let request = &mut self.requests[id];
        let (first, next) = (&request.transfer, transfer);
        let is_alike = (first.envelope.context, first.envelope.peer)
            == (next.envelope.context, next.envelope.peer)
            && first.label.at.address() == next.label.at.address()
            && first.datatype == next.datatype
            && request.may_be_joined;
        if !(is_alike && landing.is_short()) {
            return false;
        }
        request.outstanding += 1;
        if self.port.is_observed() {
            self.note_receive(id);
        }
        self.post(transfer.envelope, id, landing);
        true
    }

    /// Gives the receive an unexpected message, or else queues it and returns true.
    #[inline(always)]
    fn post(&mut self, pattern: Envelope, request: RequestId, landing: Landing) -> bool {
        // Each branch makes its own, so that the second can keep it in registers.
        if let Some(message) = self.unexpected.take(pattern) {
            self.claim(message, Receive { request, landing });
            return false;
        }
        self.posted.push(pattern, Receive { request, landing });
        true
    }

    /// Handles a message that has just come off the wire.
    #[inline(always)]
    pub(crate) fn arrive(&mut self, source: Rank, header: Header, content: Content<'_>) {
        let mut notice = Notice::new(source, header, content.len());
        if let Some(observer) = &mut self.port.observer {
            notice.number = observer.number_arrived(source);
        }
        if let Content::Rendezvous { len, lane } = content {
            self.admit_payload(source, len, lane);
        }
        match self.posted.take_oldest(notice.envelope) {
            Some(receive) => self.meet(receive, notice, content),
            // A copy, so that the original can stay in registers.
            None => self.arrive_out_of_turn(Notice { ..notice }, content),
        }
    }

    #[inline(never)]
    fn arrive_out_of_turn(&mut self, notice: Notice, content: Content<'_>) {
        match self.posted.take(notice.envelope) {
            Some(receive) => self.meet(receive, notice, content),
            None => self.keep(notice, content),
        }
    }

    #[inline(always)]
    fn meet(&mut self, receive: Receive, notice: Notice, content: Content<'_>) {
        self.accept(receive, notice);
        let id = receive.request;
        let ticket = match self.requests[id].prepost {
            Prepost::Needless => None,
            _ => self.preposts.end(&mut self.requests[id]),
        };
        match (content, ticket) {
            (Content::Eager(bytes), None) => self.deliver(receive, bytes),
            (Content::Count(_), None) => self.deliver_bytes(id, &[]),
            (Content::Rendezvous { lane, .. }, None) => self.receive_payload(id, lane),
            (Content::Rendezvous { .. }, Some(ticket)) => self.watch(ticket, id),
            (_, Some(_)) => self.port.fail_damaged(notice.envelope.peer),
        }
    }

    /// Returns `None` if the description is damaged.
    pub(crate) fn learn_site(&mut self, source: Rank, header: Header, body: &[u8]) -> Option<()> {
        self.sites.learn(source, header, body)
    }

    #[inline(never)]
    fn admit_payload(&mut self, source: Rank, len: usize, lane: Lane) {
        if len <= self.port.link_to(source).limits.eager
            || lane >> self.port.abilities.lane_bits != 0
        {
            self.port.fail_damaged(source);
        }
        if self.lanes.begin_again(source, lane) {
            // The payloads that took these lanes the last time round must be posted first.
            self.buffer_all_payloads();
        }
    }

    /// Ends the job unless the message is of the type and length that the receive expects.
    #[inline(always)]
    pub(super) fn accept(&mut self, receive: Receive, notice: Notice) {
        let request = &mut self.requests[receive.request];
        let length = receive.landing.length();
        if request.transfer.signature != notice.header.signature || !length.accepts(notice.len) {
            self.fail_mismatch(receive.request, length, Notice { ..notice });
        }
        request.status = RawStatus {
            source: notice.envelope.peer,
            tag: notice.header.tag,
            len: notice.len,
        };
        let transfer = &request.transfer;
        self.port.note(move || {
            Event::Matched(Message {
                label: transfer.label,
                peer: notice.envelope.peer,
                tag: notice.envelope.program_tag(),
                bytes: transfer.datatype.bytes(notice.len),
                number: notice.number,
            })
        });
    }

    /// Completes an accepted receive with these bytes.
    #[inline(always)]
    fn deliver(
        &mut self,
        Receive {
            request: id,
            landing,
        }: Receive,
        bytes: &[u8],
    ) {
        self.check(id, bytes);
        let request = &mut self.requests[id];
        match landing {
            Landing::Memory(room) => room.fill(bytes),
            Landing::Part(start, len) => {
                if request.buffer.len() < start + len {
                    self.port.pool.lengthen(&mut request.buffer, start + len);
                }
                write(&mut request.buffer[start..start + len], bytes_of(bytes));
            }
            Landing::Buffer(_) => request.buffer = self.port.pool.copy_of(bytes_of(bytes)),
            Landing::Vector(vec) => self.make_room(id, vec).fill(bytes),
        }
        self.finish(id);
    }

    /// The same for a request that has one receive.
    #[inline(never)]
    pub(crate) fn deliver_bytes(&mut self, request: RequestId, bytes: &[u8]) {
        let landing = self.requests[request].landing();
        self.deliver(Receive { request, landing }, bytes);
    }

    pub(super) fn deliver_buffer(&mut self, request: RequestId, buffer: ByteBuf) {
        let landing = self.requests[request].landing();
        self.deliver_held(Receive { request, landing }, buffer);
    }

    /// The same for a message in a buffer of the pool's, which need not be copied if it is to stay in one.
    #[inline]
    pub(super) fn deliver_held(&mut self, receive: Receive, buffer: ByteBuf) {
        if let Landing::Buffer(_) = receive.landing {
            self.check(receive.request, &buffer);
            self.requests[receive.request].buffer = buffer;
            return self.finish(receive.request);
        }
        self.deliver(receive, &buffer);
        self.port.pool.give(buffer);
    }

    /// Ends the job unless the bytes are as many as the header said, and are values.
    #[inline(always)]
    fn check(&mut self, id: RequestId, bytes: &[u8]) {
        let request = &self.requests[id];
        let (datatype, RawStatus { source, len, .. }) = (request.transfer.datatype, request.status);
        if bytes.len() != datatype.bytes(len) {
            self.port.fail_damaged(source);
        }
        if !datatype.admits(bytes) {
            self.fail_invalid(id);
        }
    }

    /// Posts the payload of an accepted receive, and has it complete that.
    pub(crate) fn receive_payload(&mut self, id: RequestId, lane: Lane) {
        let RawStatus { source, len, .. } = self.requests[id].status;
        if self.requests[id].transfer.datatype.size == 0 {
            self.port.fail_damaged(source);
        }
        let room = self.room(id, len, len);
        let ticket = self.port.transport.receive_payload(source, lane, room);
        self.watch(ticket, id);
    }

    /// `bytes` of memory for a receive's payload of `len`, which the receive must accept.
    pub(crate) fn room(&mut self, id: RequestId, len: usize, bytes: usize) -> Pinned<RecvBuf> {
        let request = &self.requests[id];
        // Bytes that need a check reach the program's memory only after it.
        let is_direct = bytes == len && request.transfer.datatype.validate.is_none();
        match request.landing() {
            Landing::Memory(room) if is_direct => Pinned::lent(room),
            Landing::Vector(vec) if is_direct => self.make_room(id, vec),
            _ => match self.port.pool.try_take(bytes) {
                Some(buffer) => Pinned::of_buffer(buffer),
                None => self.fail_memory(id, len),
            },
        }
    }

    fn make_room(&mut self, id: RequestId, vec: RecvVec) -> Pinned<RecvBuf> {
        let request = &self.requests[id];
        let len = request.status.len;
        let room = vec.reserve(len, request.transfer.datatype.bytes(len));
        room.unwrap_or_else(|| self.fail_memory(id, len))
    }

    #[cold]
    fn note_receive(&mut self, id: RequestId) {
        let request = &self.requests[id];
        let (
            Transfer {
                envelope, label, ..
            },
            is_traced,
        ) = (request.transfer, request.is_traced);
        if envelope.context.is_point_to_point() {
            self.port.note(|| Event::Called(label));
        }
        if !is_traced {
            self.trace(id);
        }
    }

    #[cold]
    fn fail_mismatch(&mut self, id: RequestId, length: Length, notice: Notice) -> ! {
        let what = Report(self).mismatch(&self.requests[id].transfer, length, &notice);
        self.port.fail(what)
    }

    #[cold]
    fn fail_invalid(&mut self, id: RequestId) -> ! {
        let request = &self.requests[id];
        let (
            Transfer {
                label, datatype, ..
            },
            source,
        ) = (request.transfer, request.status.source);
        self.port.fail(format_args!(
            "{label} received bytes from rank {source} that are no valid {}: a bool, a char or an enum is out of range.",
            (datatype.name)()
        ))
    }

    #[cold]
    fn fail_memory(&mut self, id: RequestId, len: usize) -> ! {
        let request = &self.requests[id];
        let source = (request.transfer.envelope.peer()).unwrap_or(request.status.source);
        self.port.fail(format_args!(
            "there is no memory for a message of {len} bytes from rank {source}."
        ))
    }
}

impl Notice {
    #[inline(always)]
    pub(crate) fn new(source: Rank, header: Header, len: usize) -> Self {
        Self {
            envelope: Envelope::new(Context(header.context), Some(source), Some(header.tag)),
            header,
            len,
            number: 0,
        }
    }
}
