//! Point-to-point messages, on which every other operation is built.
//!
//! The engine does its own matching, by MPI's rules. That gives it typed messages, 32-bit tags, receives of any
//! length, and batching. A send writes a record into its peer's frame. If the message is short, the record holds it
//! and the send is complete: the *eager* protocol. Otherwise the record announces a payload, which moves once the
//! receiver has posted room for it: the *rendezvous* protocol. A message that arrives before its receive waits among
//! the *unexpected* ones.

mod envelope;
mod fifo;
mod flow;
mod lanes;
mod matching;
mod prepost;
mod receive;
mod report;
mod request;
mod send;
mod sites;
mod unexpected;

use crate::memory::{ByteBuf, Keeper, Pinned, SendBuf};
use crate::observe::Event;
use crate::port::Port;
use crate::transport::{Lane, Ticket};
pub use envelope::{Context, Envelope, Likeness, Traffic, Transfer};
pub(crate) use flow::{ADVICE, Flow};
pub(crate) use lanes::Lanes;
use matching::MatchQueue;
pub(crate) use prepost::Absence;
use prepost::Preposts;
pub use receive::LONGEST_JOINED;
use receive::Receive;
pub(crate) use report::{COUNTS, Report};
pub(crate) use request::{Kind, Listener, RequestId, RequestTable};
pub use request::{Landing, Length, RawRequest, RawStatus};
use send::Latest;
use sites::Sites;
pub(crate) use unexpected::Notice;
use unexpected::Unexpected;

pub(crate) struct Messages {
    pub(crate) port: Port,
    pub(crate) requests: RequestTable,
    pub(crate) flow: Flow,
    /// The numbers of the tasks, and of the one-sided accesses, of which a request has completed.
    pub(crate) woken_tasks: Vec<usize>,
    pub(crate) woken_accesses: Vec<usize>,
    posted: MatchQueue<Receive>,
    unexpected: Unexpected,
    preposts: Preposts,
    lanes: Lanes,
    pub(crate) sites: Sites,
    latest: Option<Latest>,
    /// Payloads that leave with the next flush, behind their headers.
    departures: Vec<(RequestId, Lane, Pinned<SendBuf>)>,
    /// How many payloads the transport is watching.
    payloads: usize,
}

impl Messages {
    pub(crate) fn new(port: Port, unexpected_limit: u64) -> Self {
        Self {
            lanes: Lanes::new(port.abilities.lane_bits),
            port,
            requests: RequestTable::default(),
            flow: Flow::new(unexpected_limit),
            woken_tasks: Vec::new(),
            woken_accesses: Vec::new(),
            posted: MatchQueue::default(),
            unexpected: Unexpected::default(),
            preposts: Preposts::default(),
            sites: Sites::default(),
            latest: None,
            departures: Vec::new(),
            payloads: 0,
        }
    }

    /// Whether polling could achieve anything.
    #[inline]
    pub(crate) fn in_flight(&self) -> bool {
        self.posted.len() > 0
            || self.payloads > 0
            || self.port.has_records()
            || self.port.transport.has_backlog()
    }

    #[inline]
    pub(crate) fn has_payloads(&self) -> bool {
        self.payloads > 0
    }

    /// How many receives have no message yet.
    #[inline]
    pub(crate) fn posted(&self) -> usize {
        self.posted.len()
    }

    /// Whether no payload will move on without a message.
    pub(crate) fn is_still(&self) -> bool {
        self.payloads as u64 <= self.flow.parked && !self.blocks_a_sender()
    }

    /// Has a payload complete its request once it has moved.
    pub(crate) fn watch(&mut self, ticket: Ticket, id: RequestId) {
        self.payloads += 1;
        self.port.transport.watch(ticket, id.0);
    }

    pub(crate) fn payload_completed(&mut self, id: RequestId, keeper: Keeper) {
        self.payloads -= 1;
        match (keeper.into_buffer(), self.requests[id].kind) {
            (Some(mut buffer), Kind::Receive(_)) => {
                // Its room may have been longer.
                buffer.resize(self.requests[id].status.len);
                return self.deliver_buffer(id, buffer);
            }
            (Some(buffer), _) => self.port.pool.give(buffer),
            (None, _) => {}
        }
        self.finish(id);
    }

    /// Tells an observer that a request has begun, and so later that it is complete.
    #[inline(always)]
    pub(crate) fn trace(&mut self, id: RequestId) {
        if self.port.is_observed() {
            let request = &mut self.requests[id];
            request.is_traced = true;
            self.port
                .note(|| Event::Started(id.0, request.transfer.label));
        }
    }

    /// Completes a request or, if it has several receives, one of them.
    #[inline(always)]
    pub(crate) fn finish(&mut self, id: RequestId) {
        if self.requests[id].count_down() {
            self.announce(id);
        }
    }

    #[inline(never)]
    fn announce(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        let is_freed = request.is_freed;
        if std::mem::take(&mut request.is_traced) {
            self.port
                .note(|| Event::Finished(id.0, request.transfer.label));
        }
        match request.listener {
            None => {}
            Some(Listener::Task(task)) => self.woken_tasks.push(task),
            Some(Listener::Access(access)) => self.woken_accesses.push(access),
            Some(Listener::Copy(len)) => self.flow.copy_moved(request.transfer.envelope.peer, len),
            Some(Listener::Unexpected(message)) => {
                let payload = std::mem::take(&mut request.buffer);
                self.payload_buffered(message, payload);
            }
        }
        if is_freed {
            self.collect(id, |_, _| ());
        }
    }

    /// Forgets a complete request, after showing `read` its status and its buffer, which that may take.
    #[inline(always)]
    pub(crate) fn collect<R>(
        &mut self,
        id: RequestId,
        read: impl FnOnce(RawStatus, &mut ByteBuf) -> R,
    ) -> R {
        let request = &mut self.requests[id];
        assert!(
            request.outstanding == 0,
            "only a complete request is collected"
        );
        let result = read(request.status, &mut request.buffer);
        if request.buffer.capacity() > 0 {
            self.port.pool.give(std::mem::take(&mut request.buffer));
        }
        self.requests.vacate(id);
        result
    }

    /// Forgets a request, now or when it is complete.
    pub(crate) fn free(&mut self, id: RequestId) {
        self.requests[id].is_freed = true;
        if self.requests.is_done(id) {
            self.collect(id, |_, _| ());
        }
    }

    /// A request that is already complete, as if this rank had sent `message` to itself.
    pub(crate) fn loop_back(&mut self, transfer: &Transfer, message: ByteBuf) -> RequestId {
        let id = self.requests.insert(transfer, Kind::Send);
        let request = &mut self.requests[id];
        (request.outstanding, request.status.len, request.buffer) = (0, message.len(), message);
        id
    }
}
