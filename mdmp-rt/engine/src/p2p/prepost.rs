//! Posts a payload's receive to the transport before its header has arrived.
//!
//! A rank may sit in the program's own call to MPI with a receive in flight, while its peer is blocked on the
//! matching send. MPI can finish that payload alone only if its receive has been *preposted*, on the direct lane
//! that the sender will choose. It is done as the rank returns to the program, and before a task sleeps or does long
//! work of its own. A rank that waits in the engine sees the header soon enough.
//!
//! The message has not been checked by then, and Open MPI 4.1 writes one that is too long past the end of its buffer.
//! So the room must hold any length that the lane can carry. Where the program's buffer is shorter than that, the
//! receive waits for its header if there is a progress thread to read it, and otherwise takes a buffer and a copy.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::envelope::Envelope;
use super::lanes::ceiling;
use super::request::RequestState;
use super::{Landing, Length, Messages, Receive, RequestId, RequestTable};
use crate::transport::{CHUNK, Ticket};

#[derive(Clone, Copy)]
pub(super) enum Prepost {
    /// It expects an eager message, or has been matched.
    Needless,
    /// The number tells it from a later request in the same slot.
    Undecided(u64),
    Posted(Ticket),
    /// It is not preposted. Nor may later receives of the same stream be, or they would take its payload.
    Declined,
}

#[derive(Default)]
pub(super) struct Preposts {
    /// In the order of their starts.
    undecided: VecDeque<(RequestId, u64)>,
    serial: u64,
    /// How many receives of each pattern have declined.
    declined: FxHashMap<Envelope, usize>,
}

impl Preposts {
    /// Notes a posted receive whose message may be long.
    pub(super) fn consider(&mut self, requests: &mut RequestTable, id: RequestId) {
        self.serial += 1;
        self.undecided.push_back((id, self.serial));
        requests[id].prepost = Prepost::Undecided(self.serial);
    }

    /// Returns the ticket of a matched receive's payload, if that was preposted.
    pub(super) fn end(&mut self, request: &mut RequestState) -> Option<Ticket> {
        match std::mem::replace(&mut request.prepost, Prepost::Needless) {
            Prepost::Posted(ticket) => return Some(ticket),
            Prepost::Declined => {
                if let Entry::Occupied(mut count) = self.declined.entry(request.transfer.envelope) {
                    *count.get_mut() -= 1;
                    if *count.get() == 0 {
                        count.remove();
                    }
                }
            }
            Prepost::Needless | Prepost::Undecided(_) => {}
        }
        None
    }
}

/// How far to go for a receive whose prepost would cost a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Absence {
    /// The rank stays in the engine, so such a receive, and all after it, can be decided later. Preposting the
    /// others spares MPI from buffering the start of a payload that it has no receive for.
    None,
    /// The rank leaves, and a progress thread will read headers.
    Covered,
    /// The rank leaves, and nobody will.
    Uncovered,
}

impl Messages {
    #[inline]
    pub(crate) fn prepost(&mut self, absence: Absence) {
        if !self.preposts.undecided.is_empty() {
            self.decide_each(absence);
        }
    }

    fn decide_each(&mut self, absence: Absence) {
        while let Some(&(id, serial)) = self.preposts.undecided.front() {
            if matches!(self.requests[id].prepost, Prepost::Undecided(it) if it == serial) {
                match self.decide(id, absence == Absence::Uncovered) {
                    Prepost::Declined if absence == Absence::None => return,
                    Prepost::Declined => self.decline(id),
                    decision => self.requests[id].prepost = decision,
                }
            }
            self.preposts.undecided.pop_front();
        }
    }

    fn decline(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        let count = self.preposts.declined.entry(request.transfer.envelope);
        *count.or_default() += 1;
        request.prepost = Prepost::Declined;
    }

    /// Sees to it that a receive which has just started can be cancelled. Of several chunks, MPI might give back only some.
    pub(crate) fn allow_cancel(&mut self, id: RequestId) {
        let request = &self.requests[id];
        if let (Prepost::Undecided(_), Length::Exactly(len)) =
            (request.prepost, request.landing().length())
            && len > CHUNK
        {
            self.decline(id);
        }
    }

    /// Completes a receive with no message, unless one has matched it. Says whether it has.
    pub(crate) fn cancel(&mut self, id: RequestId) -> bool {
        let (request, transport) = (&mut self.requests[id], &mut self.port.transport);
        let may_go = |it: Receive| {
            it.request == id
                && match request.prepost {
                    Prepost::Posted(ticket) => transport.cancel_payload(ticket),
                    _ => true,
                }
        };
        let is_cancelled = self.posted.remove(request.transfer.envelope, may_go);
        if is_cancelled {
            self.preposts.end(request);
            self.finish(id);
        }
        is_cancelled
    }

    fn decide(&mut self, id: RequestId, may_copy: bool) -> Prepost {
        let request = &self.requests[id];
        let (envelope, datatype) = (request.transfer.envelope, request.transfer.datatype);
        let landing = request.landing();
        if datatype.size == 0 {
            return Prepost::Needless;
        }
        let (Length::Exactly(len), Some(peer)) = (landing.length(), envelope.peer()) else {
            return Prepost::Declined;
        };
        if len <= self.port.link_to(peer).limits.eager_if_room {
            return Prepost::Needless;
        }
        let declined = &self.preposts.declined;
        let is_next = declined.is_empty()
            || !(0..Envelope::SHAPES).any(|shape| declined.contains_key(&envelope.widened(shape)));
        // Between threads, a payload that is longer than its room stays inside it.
        let is_threads = self.port.abilities.is_threads;
        let bytes = if is_threads { len } else { ceiling(len) };
        let costs_a_copy =
            bytes != len && matches!(landing, Landing::Memory(_)) && datatype.validate.is_none();
        match self.lanes.direct(envelope, len) {
            Some(lane) if is_next && (may_copy || !costs_a_copy) => {
                let room = self.room(id, len, bytes);
                Prepost::Posted(self.port.transport.receive_payload(peer, lane, room))
            }
            _ => Prepost::Declined,
        }
    }
}
