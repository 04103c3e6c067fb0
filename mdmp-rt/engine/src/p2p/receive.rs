//! The receiving side. Every message takes the same path: it is matched, checked, and placed.

use super::envelope::{Context, Envelope, Likeness, Transfer};
use super::prepost::Prepost;
use super::request::RequestState;
use super::unexpected::Notice;
use super::{Kind, Landing, Length, Listener, Messages, RawStatus, Report, RequestId};
use crate::label::Rank;
use crate::memory::{ByteBuf, Pinned, Pool, RecvBuf, RecvVec, bytes_of, write};
use crate::observe::Event;
use crate::port::{Content, Header, Port};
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
        it.listener = listener;
        it.may_be_joined = landing.is_short() && transfer.envelope.peer().is_some();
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
    pub(crate) fn join(
        &mut self,
        id: RequestId,
        like: Likeness,
        tag: u32,
        landing: Landing,
    ) -> bool {
        let request = &mut self.requests[id];
        if !(request.may_be_joined && request.transfer.likeness() == like && landing.is_short()) {
            return false;
        }
        let Envelope { context, peer, .. } = request.transfer.envelope;
        request.outstanding += 1;
        if self.port.is_observed() {
            self.note_receive(id);
        }
        self.post(Envelope::new(context, Some(peer), Some(tag)), id, landing);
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
            notice.number = observer.number(source, false);
        }
        if let Content::Rendezvous { len, lane } = content {
            self.admit_payload(source, len, lane);
        }
        match self.posted.take_oldest(notice.envelope) {
            // The same step in each arm. Knowing the landing lets the compiler shorten it for those that loops use.
            Some(Receive {
                request,
                landing: landing @ Landing::Memory(_),
            }) => self.meet(Receive { request, landing }, notice, content),
            Some(Receive {
                request,
                landing: landing @ Landing::Part(..),
            }) => self.meet(Receive { request, landing }, notice, content),
            Some(receive) => self.meet(receive, notice, content),
            // In parts, so that the notice can stay in registers.
            None => self.arrive_out_of_turn(source, header, notice.number, content),
        }
    }

    #[inline(never)]
    fn arrive_out_of_turn(
        &mut self,
        source: Rank,
        header: Header,
        number: u64,
        content: Content<'_>,
    ) {
        let notice = Notice {
            number,
            ..Notice::new(source, header, content.len())
        };
        match self.posted.take(notice.envelope) {
            Some(receive) => self.meet(receive, notice, content),
            None => self.keep(notice, content),
        }
    }

    #[inline(always)]
    fn meet(&mut self, receive: Receive, notice: Notice, content: Content<'_>) {
        let Receive {
            request: id,
            landing,
        } = receive;
        let (request, length) = (&mut self.requests[id], landing.length());
        if !request.accept(length, notice, &mut self.port) {
            self.fail_mismatch(id, length, notice.envelope.peer, notice.header, notice.len);
        }
        let ticket = match request.prepost {
            Prepost::Needless => None,
            _ => self.preposts.end(request),
        };
        let bytes = match (content, ticket) {
            (Content::Eager(bytes), None) => bytes,
            (Content::Count(_), None) => &[],
            (Content::Rendezvous { lane, .. }, None) => return self.receive_payload(id, lane),
            (Content::Rendezvous { .. }, Some(ticket)) => return self.watch(ticket, id),
            (_, Some(_)) => self.port.fail_damaged(notice.envelope.peer),
        };
        if let Err(fault) = request.place(landing, bytes, &mut self.port.pool) {
            self.fail_for(id, fault);
        }
        if request.count_down() {
            self.announce(id);
        }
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
    pub(super) fn accept(&mut self, Receive { request, landing }: Receive, notice: Notice) {
        let (source, length) = (notice.envelope.peer, landing.length());
        if !self.requests[request].accept(length, notice, &mut self.port) {
            self.fail_mismatch(request, length, source, notice.header, notice.len);
        }
    }

    /// Completes an accepted receive with these bytes.
    fn deliver(&mut self, Receive { request, landing }: Receive, bytes: &[u8]) {
        let placed = self.requests[request].place(landing, bytes, &mut self.port.pool);
        placed.unwrap_or_else(|fault| self.fail_for(request, fault));
        self.finish(request);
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
            let checked = self.requests[receive.request].check(&buffer);
            checked.unwrap_or_else(|fault| self.fail_for(receive.request, fault));
            self.requests[receive.request].buffer = buffer;
            return self.finish(receive.request);
        }
        self.deliver(receive, &buffer);
        self.port.pool.give(buffer);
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
        let room = match request.landing() {
            Landing::Memory(room) if is_direct => Some(Pinned::lent(room)),
            Landing::Vector(vec) if is_direct => request.reserve(vec),
            _ => self.port.pool.try_take(bytes).map(Pinned::of_buffer),
        };
        room.unwrap_or_else(|| self.fail_for(id, Fault::NoMemory(len)))
    }

    #[cold]
    fn note_receive(&mut self, id: RequestId) {
        let transfer = self.requests[id].transfer;
        if transfer.envelope.context.is_point_to_point() {
            self.port.note(|| Event::Called(transfer.label));
        }
        if !self.requests[id].is_traced {
            self.trace(id);
        }
    }

    #[cold]
    fn fail_mismatch(
        &mut self,
        id: RequestId,
        length: Length,
        source: Rank,
        header: Header,
        len: usize,
    ) -> ! {
        let notice = Notice::new(source, header, len);
        let what = Report(self).mismatch(&self.requests[id].transfer, length, &notice);
        self.port.fail(what)
    }

    #[cold]
    fn fail_for(&mut self, id: RequestId, fault: Fault) -> ! {
        let (transfer, status) = (self.requests[id].transfer, self.requests[id].status);
        let source = transfer.envelope.peer().unwrap_or(status.source);
        match fault {
            Fault::Damaged => self.port.fail_damaged(source),
            Fault::Invalid => self.port.fail(format_args!(
                "{} received bytes from rank {source} that are no valid {}: a bool, a char or an enum is out of range.",
                transfer.label,
                (transfer.datatype.name)()
            )),
            Fault::NoMemory(len) => self.port.fail(format_args!(
                "there is no memory for a message of {len} bytes from rank {source}."
            )),
        }
    }
}

/// Why a message that was accepted cannot be placed.
#[derive(Clone, Copy)]
enum Fault {
    Damaged,
    Invalid,
    NoMemory(usize),
}

/// The steps of a receive. They are methods of its request, so that a message looks that up only once.
impl RequestState {
    /// Takes a message's status, if it is of the type and length that the receive expects. Says whether it is.
    #[inline(always)]
    fn accept(&mut self, length: Length, notice: Notice, port: &mut Port) -> bool {
        let Notice { header, len, .. } = notice;
        if self.transfer.signature != header.signature || !length.accepts(len) {
            return false;
        }
        let (source, tag) = (notice.envelope.peer, header.tag);
        self.status = RawStatus { source, tag, len };
        if port.is_observed() {
            self.note_matched(notice.number, port);
        }
        true
    }

    #[cold]
    fn note_matched(&self, number: u64, port: &mut Port) {
        let RawStatus { source, tag, len } = self.status;
        let message = self.transfer.as_message(source, tag, len, number);
        port.note(|| Event::Matched(message));
    }

    /// The bytes must be as many as the header said, and be values.
    #[inline(always)]
    fn check(&self, bytes: &[u8]) -> Result<(), Fault> {
        let datatype = self.transfer.datatype;
        if bytes.len() != datatype.bytes(self.status.len) {
            return Err(Fault::Damaged);
        }
        datatype.admits(bytes).then_some(()).ok_or(Fault::Invalid)
    }

    #[inline(always)]
    fn place(&mut self, landing: Landing, bytes: &[u8], pool: &mut Pool) -> Result<(), Fault> {
        self.check(bytes)?;
        match landing {
            Landing::Memory(room) => room.fill(bytes),
            Landing::Part(start, len) => {
                if self.buffer.len() < start + len {
                    pool.lengthen(&mut self.buffer, start + len);
                }
                write(&mut self.buffer[start..start + len], bytes_of(bytes));
            }
            Landing::Buffer(_) => self.buffer = pool.copy_of(bytes_of(bytes)),
            Landing::Vector(vec) => (self.reserve(vec))
                .ok_or(Fault::NoMemory(self.status.len))?
                .fill(bytes),
        }
        Ok(())
    }

    fn reserve(&self, vec: RecvVec) -> Option<Pinned<RecvBuf>> {
        let len = self.status.len;
        vec.reserve(len, self.transfer.datatype.bytes(len))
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
