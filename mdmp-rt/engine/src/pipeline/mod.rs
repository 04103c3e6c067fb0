//! Moves the large boxes of a transpose in *tiles* that stay in the cache, through a few *slots* that are used in turn.
//!
//! A sender packs a tile into a free slot. If the receiver has mapped the slots, it is told which
//! one and unpacks straight from there; otherwise the slot travels as a message. Either way it
//! answers when it has unpacked, which frees the slot and bounds the data on its way.
//!
//! Every rank serves its peers in order of their distance, upwards to send and downwards to
//! receive. So the earliest unfinished tile in that order always has a slot and a receive.

mod flow;
mod inflow;
mod outflow;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::datatype::Datatype;
use crate::engine::{Batch, Engine};
use crate::label::Label;
use crate::memory::{
    AXES, RecvBuf, SendBuf, Stores, Streaming, StridedCopy, Talk, Tiling, View, share,
};
use crate::p2p::{Listener, Messages, RawRequest, RequestId, Transfer};
use crate::sync::lock;
use crate::task::{Continuation, Next, Operands, Running, Schedule};
use flow::{Flow, Link};
use inflow::Expected;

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
    outflow: Flow,
    /// One for all near peers, which take the same slots in turn.
    streaming: Streaming,
    /// For each outgoing slot in use, oldest first: the receive of its answer, and its send.
    unanswered: VecDeque<(RequestId, Option<RequestId>)>,
    inflow: Flow,
    /// At most one for each incoming slot, oldest first.
    expected: VecDeque<Expected>,
    local: Option<LocalBox>,
    local_tiles_done: usize,
    /// The bytes of a cell, which are not 0.
    cell: usize,
    /// The tasks that have started, oldest first.
    tasks: VecDeque<usize>,
}

/// The exchange that is running.
struct Run {
    label: Label,
    listener: Option<Listener>,
    source: SendBuf,
    destination: RecvBuf,
    cell: usize,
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
        // The arrays hold values of this datatype, so every copy and every message must move whole ones.
        assert!(cell.is_multiple_of(own.datatype.size));
        let link = |passage: Passage| {
            let [mut tiles, answers] = to(passage.peer);
            tiles.datatype = own.datatype;
            Link {
                passage,
                tiles,
                answers,
                shared: None,
            }
        };
        let sends = Vec::from_iter(course.sends.into_iter().map(link));
        let mut receives = Vec::from_iter(course.receives.into_iter().map(link));
        // Values that need a check get it from the engine, and so must pass through it.
        let is_near = |link: &Link| {
            own.datatype.validate.is_none() && engine.shares_memory_with(link.tiles.envelope.peer)
        };
        let [readers, owners] = [&sends, &receives].map(|links| {
            let near = links.iter().filter(|it| is_near(it));
            Vec::from_iter(near.map(|it| it.passage.peer))
        });
        let room = (course.in_flight, cell);
        let mut outflow = Flow::new(engine, sends, room, !readers.is_empty())?;
        let shared = share(talk, outflow.segment.as_ref(), &readers, &owners);
        let near = outflow.links.iter_mut().filter(|it| is_near(it));
        for (link, is_mapped) in near.zip(shared.is_mapped) {
            link.share(outflow.segment.clone().filter(|_| is_mapped));
        }
        let near = receives.iter_mut().filter(|it| is_near(it));
        for (link, segment) in near.zip(shared.segments) {
            link.share(segment);
        }
        let inflow = Flow::new(engine, receives, room, false)?;
        let runner = Runner {
            streaming: Streaming::from_memory(),
            unanswered: VecDeque::with_capacity(outflow.slots),
            expected: VecDeque::with_capacity(inflow.slots),
            outflow,
            inflow,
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
        runner.outflow.workspace() + runner.inflow.workspace()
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
        let mut has_moved = self.send(p2p, job);
        // The peer can unpack while this rank does.
        p2p.flush();
        has_moved |= self.receive(p2p, job);
        p2p.flush();

        // The local box keeps pace with the sends, whose tiles often share its pages and lines, and
        // fills the time in which there is nothing else to do.
        let all = self.local.map_or(0, |it| it.tiling.len());
        let done = self.local_tiles_done;
        if let Some(LocalBox { from, to, tiling }) = self.local
            && done < all
            && (!has_moved || self.outflow.is_further_than(done, all))
        {
            let (corner, extents) = tiling.tile(done);
            let copy = StridedCopy::new(extents, from.at(corner), to.at(corner));
            job.unpack(job.source, &copy);
            self.local_tiles_done += 1;
            has_moved = true;
        }

        // A tile that has not begun waits for one that is under way.
        if self.local_tiles_done < all || !self.expected.is_empty() || !self.unanswered.is_empty() {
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
