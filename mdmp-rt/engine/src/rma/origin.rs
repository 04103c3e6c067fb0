//! Starts accesses to far ranks. Nothing here blocks: the caller first waits for [`Rma::may_start`].

use std::collections::hash_map::Entry;

use super::{Access, Location, Rma, RmaMessage, room_for_data};
use crate::datatype::Datatype;
use crate::label::{Address, Label, Rank};
use crate::memory::{Byte, Pinned, Pool, SendBuf, Update};
use crate::observe::Event;
use crate::p2p::{Kind, Landing, Lanes, Length, Messages, RequestId, Transfer};
use crate::transport::Windows;

/// A rank that gets this far ahead of a host waits for it, so that its puts cannot fill memory.
const MOST_PUTS: usize = 1024;

/// An access to a far rank. It is never empty.
#[derive(Clone, Copy)]
pub struct RemoteAccess {
    /// That rank.
    pub host: Address,
    /// The bytes of its heap.
    pub at: Location,
    /// The call.
    pub label: Label,
}

/// The incomplete puts to one host.
#[derive(Default)]
pub(super) struct Puts {
    count: usize,
    /// Whether one is a payload, which a later message could overtake.
    has_payload: bool,
}

impl RemoteAccess {
    fn is_short(self, p2p: &mut Messages) -> bool {
        self.at.runs.len() <= room_for_data(p2p, self.host.rank)
    }

    /// The windows, if one of them can take it.
    fn window(self, p2p: &mut Messages) -> Option<&mut dyn Windows> {
        let Location { heap, runs, .. } = self.at;
        let windows = p2p.port.transport.windows()?;
        (runs.is_run() && windows.covers(heap, self.host.named, runs.offset, runs.width))
            .then_some(windows)
    }

    fn transfer(self, datatype: &'static Datatype) -> Transfer {
        Transfer::internal(Some(self.host), datatype, self.label)
    }
}

impl Rma {
    /// Whether an access would now take effect after this rank's earlier puts to its host. A message follows those
    /// that were messages, and an access through a window follows none.
    pub(crate) fn may_start(&self, p2p: &mut Messages, target: RemoteAccess) -> bool {
        self.puts.get(&target.host.rank).is_none_or(|puts| {
            let is_message = target.is_short(p2p) || target.window(p2p).is_none();
            is_message && !puts.has_payload && puts.count < MOST_PUTS
        })
    }

    /// Starts a put of `data`. If that is long, `pin` gives the memory to send it from, and there is a request.
    pub(crate) fn put(
        &mut self,
        p2p: &mut Messages,
        target: RemoteAccess,
        data: &[Byte],
        pin: impl FnOnce(&mut Pool) -> Pinned<SendBuf>,
    ) -> Option<RequestId> {
        let RemoteAccess { host, at, label } = target;
        assert_eq!(data.len(), at.runs.len());
        p2p.port.note(|| Event::Called(label));
        p2p.port.note_data(label, data.len(), 0);
        let is_short = target.is_short(p2p);
        self.count_put(host.rank, !is_short);
        let transfer = target.transfer(Datatype::BYTE);
        if is_short {
            self.tell(p2p, &transfer, RmaMessage::Put(at), |it| it.extend(data));
            return None;
        }
        let data = pin(&mut p2p.port.pool);
        let request = if let Some(window) = target.window(p2p) {
            let ticket = window.put(at.heap, host.named, at.runs.offset, data);
            let request = p2p.requests.insert(&transfer, Kind::Send);
            self.follow(p2p, request, Access::WindowPut(host.rank));
            p2p.watch(ticket, request);
            request
        } else {
            self.ask(p2p, target, RmaMessage::Put(at));
            p2p.depart(&transfer, Lanes::PUTS, data)
        };
        p2p.trace(request);
        Some(request)
    }

    /// Updates a word with no reply. It completes like a put.
    pub(crate) fn signal(&mut self, p2p: &mut Messages, target: RemoteAccess, update: Update) {
        self.count_put(target.host.rank, false);
        self.ask(p2p, target, RmaMessage::Signal(target.at, update));
    }

    /// The request's buffer gets what the word held before, as eight bytes.
    pub(crate) fn update(
        &mut self,
        p2p: &mut Messages,
        target: RemoteAccess,
        update: Update,
    ) -> RequestId {
        let landing = Landing::Buffer(Length::Exactly(size_of::<u64>()));
        let request = self.begin_read(p2p, target, Datatype::BYTE, landing);
        let access = self.follow(p2p, request, Access::Read(Some(request)));
        self.ask(p2p, target, RmaMessage::Update(target.at, update, access));
        request
    }

    /// Starts a get, whose landing is exactly as long as the target.
    pub(crate) fn get(
        &mut self,
        p2p: &mut Messages,
        target: RemoteAccess,
        datatype: &'static Datatype,
        landing: Landing,
    ) -> RequestId {
        let RemoteAccess { host, at, .. } = target;
        let request = self.begin_read(p2p, target, datatype, landing);
        let len = at.runs.len();
        assert_eq!(p2p.requests[request].status.len, len);
        // Behind a put, a message is quicker than waiting until the window may be used.
        let is_windowed = target.window(p2p).is_some() && !self.puts.contains_key(&host.rank);
        if target.is_short(p2p) && !is_windowed {
            let access = self.follow(p2p, request, Access::Read(Some(request)));
            self.ask(p2p, target, RmaMessage::Get(at, access));
            return request;
        }
        let access = self.follow(p2p, request, Access::Read(None));
        let room = p2p.room(request, len, len);
        let ticket = match target.window(p2p).filter(|_| is_windowed) {
            Some(window) => window.get(at.heap, host.named, at.runs.offset, room),
            None => {
                self.ask(p2p, target, RmaMessage::Get(at, access));
                p2p.port
                    .transport
                    .receive_payload(host.rank, Lanes::GETS, room)
            }
        };
        p2p.watch(ticket, request);
        request
    }

    fn ask(&mut self, p2p: &mut Messages, target: RemoteAccess, message: RmaMessage) {
        self.tell(p2p, &target.transfer(Datatype::BYTE), message, |_| {});
    }

    fn count_put(&mut self, host: Rank, is_payload: bool) {
        let puts = self.puts.entry(host).or_default();
        puts.count += 1;
        puts.has_payload |= is_payload;
    }

    /// Returns `None` if there was no such put.
    pub(super) fn put_completed(&mut self, p2p: &mut Messages, host: Rank) -> Option<()> {
        let Entry::Occupied(mut puts) = self.puts.entry(host) else {
            return None;
        };
        puts.get_mut().count -= 1;
        if puts.get().count == 0 {
            puts.remove();
            self.announce_leavings(p2p);
        }
        Some(())
    }

    fn begin_read(
        &mut self,
        p2p: &mut Messages,
        target: RemoteAccess,
        datatype: &'static Datatype,
        landing: Landing,
    ) -> RequestId {
        let Length::Exactly(len) = landing.length() else {
            panic!("a get has a length");
        };
        p2p.port.note(|| Event::Called(target.label));
        p2p.port.note_data(target.label, 0, len);
        (self.reads, self.last_read) = (self.reads + 1, Some(target.label));
        let request = (p2p.requests).insert(&target.transfer(datatype), Kind::Receive(landing));
        let status = &mut p2p.requests[request].status;
        (status.source, status.len) = (target.host.rank, len);
        p2p.trace(request);
        request
    }

    /// Returns `None` if nothing asked for it.
    pub(super) fn reply_arrived(
        &mut self,
        p2p: &mut Messages,
        source: Rank,
        access: usize,
        data: &[u8],
    ) -> Option<()> {
        let Access::Read(awaiting) = self.accesses.get_mut(access)? else {
            return None;
        };
        let request = awaiting.take_if(|it| p2p.requests[*it].status.source == source)?;
        p2p.deliver_bytes(request, data);
        Some(())
    }
}
