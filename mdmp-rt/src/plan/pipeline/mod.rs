//! Moves large boxes in tiles that stay in the cache, through a few slots that are used in turn.
//!
//! A sender packs a tile into a free slot. If the receiver has mapped the slots, it is told which
//! one and unpacks straight from there; otherwise the slot travels as a message. Either way it
//! answers when it has unpacked, which frees the slot and bounds the data on its way.
//!
//! Every rank serves its peers in order of their distance, upwards to send and downwards to
//! receive. So the earliest unfinished tile in that order always has a slot and a receive.

mod inflow;
mod outflow;
#[forbid(unsafe_code)]
mod slots;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::line::Line;
use crate::bytes::{Bytes, Span};
use crate::element::Element;
use crate::engine::{Address, Core, Envelope, Label, OpId, Pump, Turn};
use crate::failure::lock;
use crate::strided::{AXES, Stores, Strided, Tiling, View};
use crate::transport::segment::{Key, NO_KEY, Segment};
use inflow::Inflow;
use outflow::Outflow;
use slots::Slots;

/// A box of this rank's array that goes to a peer, or comes from one.
#[derive(Debug)]
pub(crate) struct Passage {
    pub(crate) peer: usize,
    /// Where its first cell is.
    pub(crate) start: usize,
    pub(crate) shape: Arc<Shape>,
}

/// What the passages of one size have in common.
#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) strides: [usize; AXES],
    /// The same on both ranks. A tile travels with its axes in the order that tiles are counted in.
    pub(crate) tiling: Tiling,
}

/// The box that stays on this rank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortcut {
    pub(crate) from: View,
    pub(crate) to: View,
    pub(crate) tiling: Tiling,
}

/// One rank's part in a pipelined exchange, as plain data.
#[derive(Debug)]
pub(crate) struct Course {
    pub(crate) sends: Vec<Passage>,
    pub(crate) receives: Vec<Passage>,
    pub(crate) local: Option<Shortcut>,
    /// The cells that the slots of each direction may hold in all.
    pub(crate) window: usize,
}

/// A passage, and how to talk to its peer.
struct Link {
    passage: Passage,
    address: Address,
    /// For a tile, or for word of where it is.
    tiles: Envelope,
    answers: Envelope,
}

/// The next tile of a list of links.
#[derive(Clone, Copy, Default)]
struct Cursor {
    link: usize,
    tile: usize,
}

/// An array of cells, which its exchange may use until it is done.
#[derive(Clone, Copy)]
struct Array {
    bytes: Span,
    /// The size of a cell, which is not 0.
    size: usize,
}

struct Job {
    op: OpId,
    label: Label,
    source: Array,
    destination: Array,
    /// The memory of the two arrays, where it is not the user's.
    owned: [Bytes; 2],
}

/// The exchanges of one plan, which run one after another.
struct Runner {
    outflow: Outflow,
    inflow: Inflow,
    local: Option<Shortcut>,
    local_tiles_done: usize,
    jobs: VecDeque<Job>,
}

/// A rank's handle on a pipeline.
pub(crate) struct Pipeline {
    runner: Arc<Mutex<Runner>>,
    size: usize,
    /// What reports say of an exchange.
    envelope: Envelope,
}

impl Passage {
    fn tiles(&self) -> usize {
        self.shape.tiling.len()
    }

    /// A tile's extents, and where it lies in the array and in a slot.
    fn tile(&self, nth: usize) -> ([usize; AXES], View, View) {
        let (start, Shape { strides, tiling }) = (self.start, &*self.shape);
        let ((corner, extents), strides) = (tiling.tile(nth), *strides);
        (
            extents,
            View { start, strides }.at(corner),
            tiling.packed(extents),
        )
    }

    fn packing(&self, tile: usize) -> Strided {
        let (extents, array, slot) = self.tile(tile);
        Strided::new(extents, array, slot)
    }

    fn unpacking(&self, tile: usize) -> Strided {
        let (extents, array, slot) = self.tile(tile);
        Strided::new(extents, slot, array)
    }
}

impl Link {
    fn new<T: Element>(lines: &[Line; 2], passage: Passage, shared: bool) -> Self {
        let ([tiles, answers], peer) = (lines, passage.peer);
        Self {
            passage,
            address: tiles.comm.address(peer),
            tiles: if shared {
                tiles.envelope::<usize>(peer, 0, tiles.label)
            } else {
                tiles.envelope::<T>(peer, 1, tiles.label)
            },
            answers: answers.envelope::<u8>(peer, 0, answers.label),
        }
    }
}

impl Cursor {
    fn advance(&mut self, tiles: usize) {
        self.tile += 1;
        if self.tile == tiles {
            (self.link, self.tile) = (self.link + 1, 0);
        }
    }
}

impl Array {
    /// Memory that holds the same kind of cell.
    fn like(self, bytes: Span) -> Self {
        Self { bytes, ..self }
    }

    /// The memory of these cells.
    fn part(self, cells: std::ops::Range<usize>) -> Span {
        self.bytes
            .part(cells.start * self.size, cells.len() * self.size)
    }

    /// # Safety
    /// The arrays are apart, and nothing else is using the cells that the copy writes.
    unsafe fn copy_to(self, to: Self, copy: &Strided, stores: Stores) {
        assert!(copy.fits(self.bytes.len / self.size, to.bytes.len / self.size));
        // SAFETY: the copy fits; the rest is the caller's promise.
        unsafe { copy.copy_raw(self.bytes.ptr, to.bytes.ptr, self.size, stores) };
    }
}

impl Job {
    fn stores(&self) -> Stores {
        Stores::for_bytes(self.destination.bytes.len)
    }

    /// An envelope of the plan's, for this exchange.
    fn sign(&self, envelope: &Envelope) -> Envelope {
        Envelope {
            label: self.label,
            ..*envelope
        }
    }
}

impl Pipeline {
    /// Collective. `T` must have a size, and each passage must match one of its peer's.
    pub(crate) fn new<T: Element>(line: &Line, mut course: Course) -> Self {
        let (comm, size) = (&line.comm, size_of::<T>());
        let lines = [(); 2].map(|()| Line::open(comm, line.label));
        let (rank, ranks) = (comm.rank(), comm.size());
        course
            .sends
            .sort_by_key(|it| (it.peer + ranks - rank) % ranks);
        course
            .receives
            .sort_by_key(|it| (rank + ranks - it.peer) % ranks);

        // Values that need a check get it from the engine, and so must pass through it.
        let may_share = comm.engine().config.shared_memory && !T::CHECKED;
        let (outgoing, offer) = Slots::new(&course.sends, course.window, size, may_share);
        let key = offer.as_ref().map_or(NO_KEY, |offer| offer.key);
        for passage in &course.sends {
            line.tell(passage.peer, &[key]);
        }
        let map_slots = |passage: Passage| {
            let key = line.hear::<Key>(passage.peer).pop();
            let segment = key.filter(|&key| key != NO_KEY).and_then(Segment::open);
            lines[1].tell(passage.peer, &[segment.is_some()]);
            (Link::new::<T>(&lines, passage, segment.is_some()), segment)
        };
        let senders = course.receives.into_iter().map(map_slots).collect();
        let ask = |passage: Passage| {
            let shared = lines[1].hear::<bool>(passage.peer) == [true];
            (Link::new::<T>(&lines, passage, shared), shared)
        };
        let receivers = course.sends.into_iter().map(ask).collect();
        drop(offer);

        Self {
            runner: Arc::new(Mutex::new(Runner {
                outflow: Outflow::new(receivers, outgoing),
                inflow: Inflow::new(senders, course.window, size),
                local: course.local,
                local_tiles_done: 0,
                jobs: VecDeque::new(),
            })),
            size,
            envelope: line.envelope::<T>(rank, 0, line.label),
        }
    }

    /// The bytes of this rank's slots.
    pub(crate) fn workspace(&self) -> usize {
        let runner = lock(&self.runner);
        runner.outflow.workspace() + runner.inflow.workspace()
    }

    /// Starts an exchange between the user's arrays. A flush must follow.
    ///
    /// # Safety
    /// They hold the plan's element, and are the exchange's until it is done or the engine stops.
    pub(crate) unsafe fn start(&self, core: &mut Core, arrays: [Span; 2], label: Label) -> OpId {
        self.enqueue(core, arrays, Default::default(), label)
    }

    /// Starts an exchange from one pooled array to another, which ends up in the operation's heap.
    /// A flush must follow.
    pub(crate) fn start_owned(&self, core: &mut Core, mut owned: [Bytes; 2], label: Label) -> OpId {
        let arrays = owned.each_mut().map(|bytes| Span::writing(bytes));
        self.enqueue(core, arrays, owned, label)
    }

    fn enqueue(&self, core: &mut Core, arrays: [Span; 2], owned: [Bytes; 2], label: Label) -> OpId {
        let op = core.begin_pumped(&Envelope {
            label,
            ..self.envelope
        });
        let [source, destination] = arrays.map(|bytes| Array {
            bytes,
            size: self.size,
        });
        lock(&self.runner).jobs.push_back(Job {
            op,
            label,
            source,
            destination,
            owned,
        });
        core.drive(Arc::clone(&self.runner) as _);
        op
    }
}

impl Pump for Runner {
    fn turn(&mut self, core: &mut Core) -> Turn {
        let Some(job) = self.jobs.front() else {
            return Turn::Finished;
        };
        let mut moved = self.outflow.turn(core, job);
        // The peer can unpack while this rank does.
        core.flush();
        moved |= self.inflow.turn(core, job);
        core.flush();

        // The local box keeps pace with the sends, whose tiles often share its pages and lines, and
        // fills the time in which there is nothing else to do.
        let (done, all) = (
            self.local_tiles_done,
            self.local.map_or(0, |it| it.tiling.len()),
        );
        if let Some(Shortcut { from, to, tiling }) = self.local
            && done < all
            && (!moved || self.outflow.is_further_than(done, all))
        {
            let (corner, extents) = tiling.tile(done);
            let copy = Strided::new(extents, from.at(corner), to.at(corner));
            // SAFETY: the arrays are the job's, and no other tile has these cells.
            unsafe { job.source.copy_to(job.destination, &copy, job.stores()) };
            self.local_tiles_done += 1;
            moved = true;
        }

        if let Some(peer) = self.inflow.awaited().or(self.outflow.awaited()) {
            self.jobs.iter().for_each(|job| core.blame(job.op, peer));
        } else if self.local_tiles_done == all {
            let Job { op, owned, .. } = self.jobs.pop_front().expect("it is the front");
            let [source, destination] = owned;
            core.complete_pumped(op, destination, source);
            self.outflow.rewind();
            self.inflow.rewind();
            self.local_tiles_done = 0;
            return if self.jobs.is_empty() {
                Turn::Finished
            } else {
                Turn::Moved
            };
        }
        if moved { Turn::Moved } else { Turn::Blocked }
    }
}
