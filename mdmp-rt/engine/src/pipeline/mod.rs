//! Moves the large boxes of a transpose in *tiles* that stay in the cache, through a few *slots* that are used in turn.
//!
//! A sender packs a tile into a free slot. If the receiver has mapped the slots, it is told which
//! one and unpacks straight from there; otherwise the slot travels as a message. Either way it
//! answers when it has unpacked, which frees the slot and bounds the data on its way.
//!
//! Every rank serves its peers in order of their distance, upwards to send and downwards to
//! receive. So the earliest unfinished tile in that order always has a slot and a receive.

mod inflow;
mod outflow;
mod slots;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::datatype::Datatype;
use crate::engine::{Batch, Engine};
use crate::label::Label;
use crate::memory::{AXES, RecvBuf, SendBuf, Stores, StridedCopy, Talk, Tiling, View, share};
use crate::p2p::{Listener, Messages, RawRequest, Transfer};
use crate::sync::lock;
use crate::task::{Continuation, Next, Operands, Running, Schedule};
use inflow::Inflow;
use outflow::Outflow;
use slots::Slots;

/// The bytes of a message that says where a tile lies in its sender's slots: its start and its length.
const WHERE: usize = size_of::<[usize; 2]>();

/// A box of this rank's array that goes to a peer, or comes from one.
#[derive(Debug)]
pub struct Passage {
    /// As the communicator numbers it.
    pub peer: usize,
    /// Where its first cell is.
    pub start: usize,
    /// Boxes of one size share this.
    pub tiles: Arc<Tiles>,
}

/// How a box is cut up.
#[derive(Debug)]
pub struct Tiles {
    /// Those of the array.
    pub strides: [usize; AXES],
    /// The same on both ranks. A tile travels with its axes in the order that tiles are counted in.
    pub tiling: Tiling,
}

/// The box that stays on this rank.
#[derive(Clone, Copy, Debug)]
pub struct LocalBox {
    /// In the source.
    pub from: View,
    /// In the destination.
    pub to: View,
    /// How it is cut up.
    pub tiling: Tiling,
}

/// One rank's part in a pipelined exchange, as plain data. Each passage matches one of its peer's.
#[derive(Debug)]
pub struct Course {
    /// In order of their distance upwards.
    pub sends: Vec<Passage>,
    /// In order of their distance downwards.
    pub receives: Vec<Passage>,
    /// What needs no message.
    pub local: Option<LocalBox>,
    /// The cells that the slots of each direction may hold in all.
    pub in_flight: usize,
}

/// A rank's handle on a pipeline, whose exchanges run one after another.
pub struct Pipeline {
    runner: Arc<Mutex<Runner>>,
    /// It is empty: the task is all continuation.
    schedule: Arc<Schedule>,
    /// Names an exchange in reports.
    own: Transfer,
}

struct Runner {
    outflow: Outflow,
    inflow: Inflow,
    local: Option<LocalBox>,
    local_tiles_done: usize,
    /// The bytes of a cell, which are not 0.
    cell: usize,
    /// The tasks that have started, oldest first.
    tasks: VecDeque<usize>,
}

/// A passage, and how to talk to its peer.
struct PeerPassage {
    passage: Passage,
    /// For a tile, or for word of where it is.
    tiles: Transfer,
    answers: Transfer,
}

/// The next tile of a list of legs.
#[derive(Clone, Copy, Default)]
struct Cursor {
    leg: usize,
    tile: usize,
}

/// The exchange that is running.
struct Run {
    label: Label,
    listener: Option<Listener>,
    source: SendBuf,
    destination: RecvBuf,
    cell: usize,
}

impl Passage {
    fn len(&self) -> usize {
        self.tiles.tiling.len()
    }

    /// A tile's extents, and where it lies in the array and in a slot.
    fn tile(&self, nth: usize) -> ([usize; AXES], View, View) {
        let (start, &Tiles { strides, tiling }) = (self.start, &*self.tiles);
        let (corner, extents) = tiling.tile(nth);
        (
            extents,
            View { start, strides }.at(corner),
            tiling.packed(extents),
        )
    }
}

impl PeerPassage {
    fn new(passage: Passage, [mut tiles, answers]: [Transfer; 2], is_shared: bool) -> Self {
        if is_shared {
            (tiles.datatype, tiles.signature) = (Datatype::BYTE, !tiles.signature);
        }
        Self {
            passage,
            tiles,
            answers,
        }
    }
}

impl Cursor {
    fn advance(&mut self, tiles: usize) {
        self.tile += 1;
        if self.tile == tiles {
            (self.leg, self.tile) = (self.leg + 1, 0);
        }
    }
}

impl Run {
    fn unpack(&self, from: SendBuf, copy: &StridedCopy) {
        let stores = Stores::for_bytes(self.destination.len());
        self.destination.copy_cells(from, copy, self.cell, stores);
    }

    /// A transfer of the plan's, for this exchange.
    fn sign(&self, transfer: &Transfer) -> Transfer {
        Transfer {
            label: self.label,
            ..*transfer
        }
    }
}

impl Pipeline {
    /// Every rank of the course makes its own together, for cells of `cell` bytes, which must not be 0.
    ///
    /// `to` gives the transfers of a peer's tiles and of its answers, which have different envelopes. `own` is one of
    /// the plan's to this rank itself. `None` means that there is no memory for the slots.
    pub fn new(
        engine: &Engine,
        talk: &impl Talk,
        (course, cell): (Course, usize),
        own: Transfer,
        to: impl Fn(usize) -> [Transfer; 2],
    ) -> Option<Self> {
        // Values that need a check get it from the engine, and so must pass through it.
        let near = |passages: &[Passage]| {
            let peers = passages
                .iter()
                .map(|it| it.peer)
                .filter(|_| own.datatype.validate.is_none());
            Vec::from_iter(
                peers.filter(|&peer| engine.shares_memory_with(to(peer)[0].envelope.peer)),
            )
        };
        let (readers, owners) = (near(&course.sends), near(&course.receives));
        let outgoing = Slots::new(
            engine,
            &course.sends,
            course.in_flight,
            cell,
            !readers.is_empty(),
        )?;
        let shared = share(talk, outgoing.segment(), &readers, &owners);

        let mut mapped = std::iter::zip(readers, shared.is_mapped).peekable();
        let sends = course.sends.into_iter().map(|passage| {
            let (peer, transfers) = (passage.peer, to(passage.peer));
            let is_shared = mapped.next_if(|it| it.0 == peer).is_some_and(|it| it.1);
            (PeerPassage::new(passage, transfers, is_shared), is_shared)
        });
        let mut segments = std::iter::zip(owners, shared.segments).peekable();
        let receives = course.receives.into_iter().map(|passage| {
            let (peer, transfers) = (passage.peer, to(passage.peer));
            let slots = segments.next_if(|it| it.0 == peer).and_then(|it| it.1);
            (
                PeerPassage::new(passage, transfers, slots.is_some()),
                slots.map(Slots::of_peer),
            )
        });
        let receives: Vec<_> = receives.collect();
        let by_message = receives
            .iter()
            .filter(|it| it.1.is_none())
            .map(|it| &it.0.passage);
        let incoming = Slots::new(engine, by_message, course.in_flight, cell, false)?;
        let runner = Runner {
            outflow: Outflow::new(sends.collect(), outgoing),
            inflow: Inflow::new(receives, incoming),
            local: course.local,
            local_tiles_done: 0,
            cell,
            tasks: VecDeque::new(),
        };
        Some(Self {
            runner: Arc::new(Mutex::new(runner)),
            schedule: Arc::new(Schedule::new(own.datatype, Vec::new())),
            own,
        })
    }

    /// What its arrays hold.
    pub fn datatype(&self) -> &'static Datatype {
        self.own.datatype
    }

    /// The bytes of this rank's slots.
    pub fn workspace(&self) -> usize {
        let runner = lock(&self.runner);
        runner.outflow.slots.bytes() + runner.inflow.slots.bytes()
    }

    /// Starts an exchange from the input array to the output array.
    #[track_caller]
    pub fn start(&self, batch: &Batch<'_>, arrays: Operands, label: Label) -> RawRequest {
        let (call, runner) = ((self.own.envelope, label), Arc::clone(&self.runner));
        batch.start_task(call, Arc::clone(&self.schedule), arrays, Some(runner))
    }
}

impl Continuation for Mutex<Runner> {
    fn advance(&self, p2p: &mut Messages, task: Running<'_>) -> Next {
        let runner = &mut *lock(self);
        if !runner.tasks.contains(&task.number) {
            runner.tasks.push_back(task.number);
        }
        if runner.tasks[0] != task.number {
            return Next::Sleep;
        }
        let job = Run {
            label: task.label,
            listener: Some(Listener::Task(task.number)),
            source: task.workspace.input(),
            destination: task.workspace.output(),
            cell: runner.cell,
        };
        runner.turn(p2p, &job)
    }
}

impl Runner {
    /// Packs, unpacks and copies at most one tile each.
    fn turn(&mut self, p2p: &mut Messages, job: &Run) -> Next {
        let mut has_moved = self.outflow.turn(p2p, job);
        // The peer can unpack while this rank does.
        p2p.flush();
        has_moved |= self.inflow.turn(p2p, job);
        p2p.flush();

        // The local box keeps pace with the sends, whose tiles often share its pages and lines, and
        // fills the time in which there is nothing else to do.
        let (done, all) = (
            self.local_tiles_done,
            self.local.map_or(0, |it| it.tiling.len()),
        );
        if let Some(LocalBox { from, to, tiling }) = self.local
            && done < all
            && (!has_moved || self.outflow.is_further_than(done, all))
        {
            let (corner, extents) = tiling.tile(done);
            job.unpack(
                job.source,
                &StridedCopy::new(extents, from.at(corner), to.at(corner)),
            );
            self.local_tiles_done += 1;
            has_moved = true;
        }

        if self.local_tiles_done < all || !self.inflow.is_finished() || !self.outflow.is_finished()
        {
            return if has_moved {
                Next::Again { has_moved }
            } else {
                Next::Sleep
            };
        }
        self.outflow.rewind();
        self.inflow.rewind();
        self.local_tiles_done = 0;
        self.tasks.pop_front();
        p2p.woken_tasks.extend(self.tasks.front());
        Next::Done
    }
}
