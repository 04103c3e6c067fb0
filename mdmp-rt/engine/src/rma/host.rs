//! Carries out the accesses of far ranks.

use super::{Access, Location, Rma, RmaMessage, answering, room_for_data};
use crate::label::Rank;
use crate::memory::{Arena, ByteBuf, Pinned, Runs, Update, bytes_of};
use crate::p2p::{Kind, Landing, Lanes, Length, Messages, Notice, Report};
use crate::port::{Content, Header};

/// Follows the name and place of an access that `MDMP_CHECK` refuses.
pub const NOT_ALLOCATED: &str =
    "uses memory that has been freed, or that is not all in one allocation";

impl Rma {
    /// Handles a message of the one-sided context. Returns `None` if it is damaged.
    #[inline(never)]
    pub(crate) fn serve(
        &mut self,
        p2p: &mut Messages,
        source: Rank,
        header: Header,
        content: Content<'_>,
    ) -> Option<()> {
        let Content::Eager(mut data) = content else {
            return None;
        };
        let notice = &Notice::new(source, header, data.len());
        match RmaMessage::read(&mut data)? {
            RmaMessage::Put(at) if data.is_empty() => {
                let arena = self.admit(p2p, notice, at)?;
                self.receive_put(p2p, source, arena, at.runs);
            }
            RmaMessage::Put(at) => {
                let arena = self.admit(p2p, notice, at)?;
                (data.len() == at.runs.len()).then(|| arena.write(at.runs, bytes_of(data)))?;
                self.answer(p2p, source, RmaMessage::Acknowledge);
            }
            RmaMessage::Signal(at, update) => {
                self.apply(p2p, notice, at, update)?;
                self.answer(p2p, source, RmaMessage::Acknowledge);
            }
            RmaMessage::Update(at, update, access) => {
                let old = [self.apply(p2p, notice, at, update)?];
                self.tell(p2p, &answering(source), RmaMessage::Reply(access), |it| {
                    it.extend(bytes_of(&old))
                });
            }
            RmaMessage::Get(at, access) => {
                let (arena, len) = (self.admit(p2p, notice, at)?, at.runs.len());
                if len <= room_for_data(p2p, source) {
                    let read = |it: &mut ByteBuf| arena.read(at.runs, it.grow(len));
                    self.tell(p2p, &answering(source), RmaMessage::Reply(access), read);
                } else {
                    send_got(p2p, source, &arena, at.runs);
                }
            }
            RmaMessage::Reply(access) => self.reply_arrived(p2p, source, access, data)?,
            RmaMessage::Acknowledge => self.put_completed(p2p, source)?,
            RmaMessage::Leave(heap) => self.rank_left(p2p, heap)?,
            RmaMessage::Release(heap) => self.release(p2p, heap)?,
        }
        Some(())
    }

    /// The origin has checked the bounds, but only the host knows what is allocated.
    fn admit(&self, p2p: &mut Messages, notice: &Notice, at: Location) -> Option<Arena> {
        let arena = &self.exposures.get(&at.heap)?.arena;
        at.runs.fits(arena.size()).then_some(())?;
        if !arena.is_live(at.runs, at.stamp) {
            let (source, call) = (notice.envelope.peer, Report(p2p).sender(notice).to_owned());
            (p2p.port).fail(format_args!("on rank {source}, {call} {NOT_ALLOCATED}."));
        }
        Some(arena.clone())
    }

    fn apply(
        &self,
        p2p: &mut Messages,
        notice: &Notice,
        at: Location,
        update: Update,
    ) -> Option<u64> {
        let Runs { offset, width, .. } = at.runs;
        let arena = self.admit(p2p, notice, at)?;
        (matches!(width, 4 | 8) && offset.is_multiple_of(width))
            .then(|| arena.update(offset, width, update))
    }

    fn receive_put(&mut self, p2p: &mut Messages, source: Rank, arena: Arena, runs: Runs) {
        let kind = Kind::Receive(Landing::Buffer(Length::Exactly(runs.len())));
        let request = p2p.requests.insert(&answering(source), kind);
        p2p.requests[request].status.len = runs.len();
        let room = match runs.is_run() {
            true => arena.pinned(runs.offset, runs.width),
            false => p2p.room(request, runs.len(), runs.len()),
        };
        let ticket = (p2p.port.transport).receive_payload(source, Lanes::PUTS, room);
        self.follow(p2p, request, Access::Incoming(request, source, arena, runs));
        p2p.watch(ticket, request);
    }
}

fn send_got(p2p: &mut Messages, origin: Rank, arena: &Arena, runs: Runs) {
    let data = if runs.is_run() {
        arena.pinned(runs.offset, runs.width)
    } else {
        let mut packed = p2p.port.pool.take(runs.len());
        arena.read(runs, &mut packed);
        Pinned::of_buffer(packed)
    };
    let request = p2p.requests.insert(&answering(origin), Kind::Send);
    let ticket = p2p
        .port
        .transport
        .send_payload(origin, Lanes::GETS, data.for_sending());
    p2p.watch(ticket, request);
    p2p.free(request);
}
