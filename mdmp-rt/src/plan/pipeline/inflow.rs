//! The receiving half of a pipeline.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use super::slots::Slots;
use super::{Cursor, Job, Link};
use crate::bytes::Span;
use crate::engine::{Address, Core, Landing, Length, OpId};
use crate::strided::Strided;
use crate::transport::segment::Segment;

pub(super) struct Inflow {
    /// Each with its peer's slots, if this rank has mapped them.
    links: Vec<(Link, Option<Segment>)>,
    /// For the tiles that come as messages.
    slots: Slots,
    next: Cursor,
    /// How many receives this exchange has posted.
    posted: usize,
    /// At most one for each slot, oldest first.
    expected: VecDeque<Expected>,
}

struct Expected {
    op: OpId,
    link: usize,
    copy: Strided,
    place: Place,
}

/// Where a tile is once its receive is done.
enum Place {
    /// The message says where.
    PeerSlot,
    OwnSlot(Span),
    Destination,
}

impl Inflow {
    pub(super) fn new(links: Vec<(Link, Option<Segment>)>, window: usize, size: usize) -> Self {
        let distant = links.iter().filter(|(_, segment)| segment.is_none());
        let (slots, _) = Slots::new(distant.map(|(link, _)| &link.passage), window, size, false);
        Self {
            expected: VecDeque::with_capacity(slots.count),
            links,
            slots,
            next: Cursor::default(),
            posted: 0,
        }
    }

    pub(super) fn workspace(&self) -> usize {
        self.slots.span.len
    }

    pub(super) fn rewind(&mut self) {
        (self.next, self.posted) = (Cursor::default(), 0);
    }

    /// The peer that it needs next, unless it has finished.
    pub(super) fn awaited(&self) -> Option<Address> {
        let link = self
            .expected
            .front()
            .map_or(self.next.link, |tile| tile.link);
        self.links.get(link).map(|(link, _)| link.address)
    }

    /// Unpacks at most one tile, and posts the receives that it can. Says whether it did either.
    pub(super) fn turn(&mut self, core: &mut Core, job: &Job) -> bool {
        let mut moved = false;
        if self
            .expected
            .front()
            .is_some_and(|tile| core.is_done(tile.op))
        {
            let tile = self.expected.pop_front().expect("it is the front");
            self.unpack(core, job, &tile);
            moved = true;
        }
        while self.next.link < self.links.len() && self.expected.len() < self.slots.count {
            self.post(core, job);
            moved = true;
        }
        moved
    }

    fn post(&mut self, core: &mut Core, job: &Job) {
        let (link, segment) = &self.links[self.next.link];
        let copy = link.passage.unpacking(self.next.tile);
        let memory = |room: Span| Landing::Memory(room.ptr, room.len);
        let (place, landing) = if segment.is_some() {
            (
                Place::PeerSlot,
                Landing::Heap(Length::Exactly(size_of::<usize>())),
            )
        } else if let Some([_, cells]) = copy.as_run() {
            (Place::Destination, memory(job.destination.part(cells)))
        } else {
            let len = copy.cells() * job.destination.size;
            let slot = self.slots.span.part(self.slots.start(self.posted), len);
            (Place::OwnSlot(slot), memory(slot))
        };
        self.expected.push_back(Expected {
            // SAFETY: the slot's last tile has been unpacked, and no other tile has these cells.
            op: unsafe { core.receive(&job.sign(&link.tiles), landing) },
            link: self.next.link,
            copy,
            place,
        });
        self.next.advance(link.passage.tiles());
        self.posted += 1;
    }

    fn unpack(&self, core: &mut Core, job: &Job, tile: &Expected) {
        let (link, segment) = &self.links[tile.link];
        let slot = core.collect(tile.op, |_, message| match tile.place {
            Place::PeerSlot => {
                // SAFETY: the engine has checked that the message is one `usize`.
                let start = unsafe { message.as_ptr().cast::<usize>().read_unaligned() };
                let len = tile.copy.cells() * job.destination.size;
                segment.as_ref().map(|slots| slots.span().part(start, len))
            }
            Place::OwnSlot(slot) => Some(slot),
            Place::Destination => None,
        });
        if let (Some(slot), Place::PeerSlot) = (slot, &tile.place) {
            core.note_data(job.label, 0, slot.len.saturating_sub(size_of::<usize>()));
        }
        if let Some(slot) = slot {
            fence(Ordering::Acquire);
            // SAFETY: the destination is the job's, and the slot is left alone until the answer. A
            // peer's slot holds an element for which any bytes are valid.
            unsafe {
                (job.destination.like(slot)).copy_to(job.destination, &tile.copy, job.stores())
            };
            fence(Ordering::Release);
        }
        core.send_copy(&job.sign(&link.answers), &[], 0);
    }
}
