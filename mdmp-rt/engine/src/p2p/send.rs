//! The sending side.

use super::envelope::{Context, Envelope, Likeness, Transfer};
use super::{Kind, Listener, Messages, RequestId};
use crate::memory::{Byte, ByteBuf, Pinned, SendBuf, bytes_of};
use crate::observe::Event;
use crate::port::{Content, Header, LinkId, Record};
use crate::transport::Lane;

/// A send whose site its peer knows of. The next one in a loop differs from it only in its tag and data.
pub(super) struct Latest {
    transfer: Transfer,
    link: LinkId,
    header: Header,
}

impl Messages {
    /// Adds a short message to the frame that holds the latest send, if the two are alike. Says whether it has.
    ///
    /// It writes the record that [`Self::send`] would, but has nothing to look up, which halves its cost.
    #[inline(always)]
    pub(crate) fn send_again(&mut self, like: Likeness, tag: u32, data: &[Byte]) -> bool {
        let Some(latest) = (self.latest.as_ref()).filter(|it| it.transfer.likeness() == like)
        else {
            return false;
        };
        let header = Header {
            tag,
            ..latest.header
        };
        let headroom = self.flow.weight_before_a_mark();
        if !self.port.append(latest.link, header, data, headroom) {
            return false;
        }
        if self.port.is_observed() {
            self.note_sent_again(tag, data.len());
        }
        true
    }

    /// Starts a send of length `len`. Returns a request unless `data` is already free again.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        transfer: &Transfer,
        data: SendBuf,
        len: usize,
        listener: Option<Listener>,
    ) -> Option<RequestId> {
        let lane = self.write_record(transfer, data.bytes(), len)?;
        // Only a header tells of a serial lane. Its receiver may be blocked in MPI until this send is
        // complete, with no thread to read that header.
        if listener.is_none() && self.lanes.is_serial(lane) && !self.port.abilities.is_attended {
            let copy = self.port.pool.copy_of(data.bytes());
            self.depart_freed(*transfer, lane, copy);
            return None;
        }
        Some(self.depart_awaited(*transfer, lane, Pinned::lent(data), len, listener))
    }

    /// Sends a copy of `data`, which nobody need wait for.
    #[inline(always)]
    pub(crate) fn send_copy(&mut self, transfer: &Transfer, data: &[Byte], len: usize) {
        if let Some(lane) = self.write_record(transfer, data, len) {
            let copy = self.port.pool.copy_of(data);
            self.depart_freed(*transfer, lane, copy);
        }
    }

    /// Sends a buffer of the pool's. Returns a request unless there is nothing to wait for.
    pub(crate) fn send_buffer(
        &mut self,
        transfer: &Transfer,
        message: ByteBuf,
    ) -> Option<RequestId> {
        let len = message.len();
        match self.write_record(transfer, bytes_of(&message), len) {
            None => self.port.pool.give(message),
            Some(lane) if self.lanes.is_serial(lane) && !self.port.abilities.is_attended => {
                self.depart_freed(*transfer, lane, message);
            }
            Some(lane) => {
                let data = Pinned::of_buffer(message).for_sending();
                return Some(self.depart_awaited(*transfer, lane, data, len, None));
            }
        }
        None
    }

    /// Sends all that has been gathered.
    #[inline]
    pub(crate) fn flush(&mut self) {
        if self.port.has_records() {
            self.port.flush();
            if !self.departures.is_empty() {
                self.send_payloads();
            }
        }
    }

    /// Has a payload leave with the next flush, behind the record that has just announced it.
    pub(crate) fn depart(
        &mut self,
        transfer: &Transfer,
        lane: Lane,
        data: Pinned<SendBuf>,
    ) -> RequestId {
        let request = self.requests.insert(transfer, Kind::Send);
        self.departures.push((request, lane, data));
        request
    }

    #[inline(never)]
    fn depart_awaited(
        &mut self,
        transfer: Transfer,
        lane: Lane,
        data: Pinned<SendBuf>,
        len: usize,
        listener: Option<Listener>,
    ) -> RequestId {
        let id = self.depart(&transfer, lane, data);
        self.requests[id].listener = listener;
        if listener.is_none() {
            self.trace(id);
        }
        self.flow.count_payload(&mut self.port, &transfer, len);
        id
    }

    #[inline(never)]
    fn depart_freed(&mut self, transfer: Transfer, lane: Lane, copy: ByteBuf) {
        let len = copy.len();
        let id = self.depart(&transfer, lane, Pinned::of_buffer(copy).for_sending());
        self.requests[id].listener = Some(Listener::Copy(len));
        self.trace(id);
        self.free(id);
        self.flow.count_copy(&mut self.port, &transfer, len);
    }

    fn send_payloads(&mut self) {
        let mut departures = std::mem::take(&mut self.departures);
        for (request, lane, data) in departures.drain(..) {
            let peer = self.requests[request].transfer.envelope.peer;
            let ticket = self.port.transport.send_payload(peer, lane, data);
            self.watch(ticket, request);
        }
        self.departures = departures;
    }

    /// Returns the lane that the data must take, unless the record holds it.
    #[inline(always)]
    fn write_record(&mut self, transfer: &Transfer, data: &[Byte], len: usize) -> Option<Lane> {
        let link = self.port.find(transfer.envelope.peer);
        let header = self.sites.header(&mut self.port, link, transfer);
        self.port.sent += 1;
        let lane = if data.len() == len && len <= self.port.link(link).limits.eager {
            // A lone send is not worth remembering.
            if transfer.envelope.context.is_point_to_point() && !self.port.link(link).is_sent() {
                let transfer = *transfer;
                self.latest = Some(Latest {
                    transfer,
                    link,
                    header,
                });
            }
            (self.port).push(link, Record::Message(header, Content::Eager(data)));
            None
        } else {
            self.write_long(link, header, *transfer, data, len)
        };
        if self.port.is_observed() {
            self.note_sent(link, *transfer, header.tag, len);
        }
        self.flow.count_records(&mut self.port, link, transfer);
        lane
    }

    #[inline(never)]
    fn write_long(
        &mut self,
        link: LinkId,
        header: Header,
        transfer: Transfer,
        data: &[Byte],
        len: usize,
    ) -> Option<Lane> {
        let bytes = data.len();
        assert_eq!(bytes, transfer.datatype.bytes(len));
        if bytes > 0 && self.port.try_send(link, header, data) {
            return None;
        }
        let lane = (bytes > 0).then(|| self.lanes.next(transfer.envelope, len));
        let content = match lane {
            Some(lane) => Content::Rendezvous { len, lane },
            None => Content::Count(len),
        };
        self.port.push(link, Record::Message(header, content));
        lane
    }

    #[cold]
    fn note_sent_again(&mut self, tag: u32, len: usize) {
        if let Some(Latest { transfer, link, .. }) = self.latest {
            self.note_sent(link, transfer, tag, len);
        }
    }

    #[cold]
    fn note_sent(&mut self, link: LinkId, transfer: Transfer, tag: u32, len: usize) {
        let Envelope { context, peer, .. } = transfer.envelope;
        // A heap's accesses are counted where they start.
        if context == Context::RMA {
            return;
        }
        if context.is_point_to_point() {
            self.port.note(|| Event::Called(transfer.label));
        }
        let number = (self.port.observer.as_mut()).map_or(0, |it| it.number(peer, true));
        let message = transfer.as_message(peer, tag, len, number);
        // A long message may have left at once.
        let link = self.port.link(link);
        let frame = link.frames.wrapping_sub(link.is_sent().into());
        self.port.note(|| Event::Sent(message, frame));
    }
}
