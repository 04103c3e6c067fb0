//! Carries out the requests of far ranks.

use std::sync::Arc;

use super::{Errand, Message, Place};
use crate::bytes::{Byte, Bytes, Span, bytes_of};
use crate::engine::envelope::Label;
use crate::engine::inbox::Notice;
use crate::engine::lanes::Lanes;
use crate::engine::state::{Core, Flight};
use crate::engine::wire::Content;
use crate::transport::Rank;
use crate::transport::arena::{Arena, Extent, Update};

/// Follows the name and place of an access that `MDMP_CHECK` refuses.
pub(crate) const NOT_ALLOCATED: &str =
    "uses memory that has been freed, or that is not all in one allocation";

fn answering() -> Label {
    Label::here("a heap's answer")
}

impl Core {
    /// Handles a message of the remote context.
    #[inline(never)]
    pub(in crate::engine) fn serve(&mut self, notice: &Notice, content: Content<'_>) {
        let served = match content {
            Content::Inline(bytes) => self.obey(notice, bytes),
            _ => None,
        };
        if served.is_none() {
            self.fail_damaged(notice.key.peer);
        }
    }

    /// Returns `None` if the message is damaged.
    fn obey(&mut self, notice: &Notice, mut data: &[Byte]) -> Option<()> {
        let source = notice.key.peer;
        // SAFETY: the message was written by a peer's engine.
        match unsafe { Message::read(&mut data) }? {
            Message::Put(place) => {
                let arena = self.admit(notice, place)?;
                if data.is_empty() {
                    self.expect_payload(source, arena, place.extent);
                } else {
                    (data.len() == place.extent.len()).then(|| arena.write(place.extent, data))?;
                    self.tell(source, answering(), Message::Acknowledge, &[]);
                }
            }
            Message::Signal(place, update) => {
                self.apply(notice, place, update)?;
                self.tell(source, answering(), Message::Acknowledge, &[]);
            }
            Message::Update(place, update, op) => {
                let old = [self.apply(notice, place, update)?];
                self.tell(source, answering(), Message::Reply(op), bytes_of(&old));
            }
            Message::Get(place, op) => {
                let (arena, len) = (self.admit(notice, place)?, place.extent.len());
                (len <= self.room_for_data(source)).then_some(())?;
                self.tell_with(source, answering(), Message::Reply(op), |draft| {
                    let start = draft.len();
                    draft.resize(start + len, Byte::uninit());
                    arena.read(place.extent, &mut draft[start..]);
                });
            }
            Message::GetPayload(place) => {
                let arena = self.admit(notice, place)?;
                self.answer_with_payload(source, arena, place.extent);
            }
            Message::Reply(op) => self.reply_arrived(source, op, data)?,
            Message::Acknowledge => self.put_completed(source)?,
            Message::Leave(heap) => self.rank_left(heap)?,
            Message::Release(heap) => self.release(heap)?,
        }
        Some(())
    }

    /// The origin has checked the bounds, but only the host knows what is allocated.
    fn admit(&mut self, notice: &Notice, place: Place) -> Option<Arc<Arena>> {
        let arena = Arc::clone(self.remote.tenures.arena(place.heap)?);
        place.extent.fits(arena.size()).then_some(())?;
        if !arena.is_live(place.extent, place.stamp) {
            let (source, call) = (notice.key.peer, self.describe_message(notice).1.to_owned());
            self.fail(format_args!("on rank {source}, {call} {NOT_ALLOCATED}."));
        }
        Some(arena)
    }

    fn apply(&mut self, notice: &Notice, place: Place, update: Update) -> Option<u64> {
        let Extent { offset, width, .. } = place.extent;
        let arena = self.admit(notice, place)?;
        (matches!(width, 4 | 8) && offset.is_multiple_of(width))
            .then(|| arena.update(offset, width, update))
    }

    fn expect_payload(&mut self, source: Rank, arena: Arc<Arena>, extent: Extent) {
        let mut packed = (!extent.is_run()).then(|| (extent, self.pool.take(extent.len())));
        let room = match &mut packed {
            Some((_, bytes)) => Span::writing(bytes),
            None => arena.span(extent.offset, extent.width),
        };
        // SAFETY: the errand keeps the room alive, and payloads may race with an arena's users.
        let ticket = unsafe { self.transport.receive_payload(source, Lanes::PUTS, room) };
        let errand = Errand::Incoming {
            source,
            arena,
            packed,
        };
        self.launch(ticket, Flight::Remote(errand));
    }

    pub(super) fn put_arrived(
        &mut self,
        source: Rank,
        arena: &Arena,
        packed: Option<(Extent, Bytes)>,
    ) {
        if let Some((extent, bytes)) = packed {
            arena.write(extent, &bytes);
            self.pool.give(bytes);
        }
        self.tell(source, answering(), Message::Acknowledge, &[]);
    }

    fn answer_with_payload(&mut self, source: Rank, arena: Arc<Arena>, extent: Extent) {
        let (data, flight) = if extent.is_run() {
            let data = arena.span(extent.offset, extent.width);
            (data, Flight::Remote(Errand::Outgoing(arena)))
        } else {
            let mut bytes = self.pool.take(extent.len());
            arena.read(extent, &mut bytes);
            (Span::reading(&bytes), Flight::Copied(bytes))
        };
        // SAFETY: the flight keeps the data alive, and payloads may race with an arena's users.
        let ticket = unsafe { self.transport.send_payload(source, Lanes::GETS, data) };
        self.launch(ticket, flight);
    }
}
