//! Moves the large boxes of a transpose in *tiles* that stay in the cache, through a few *slots* that are used in turn.
//!
//! A sender packs a tile into a free slot. If the receiver has mapped the slots, it is told which
//! one and unpacks straight from there; otherwise the slot travels as a message. Either way it
//! answers when it has unpacked, which frees the slot and bounds the data on its way.
//!
//! Every rank serves its peers in order of their distance, upwards to send and downwards to
//! receive. So the earliest unfinished tile in that order always has a slot and a receive.

mod flow;
mod runner;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::datatype::Datatype;
use crate::engine::{Batch, Engine};
use crate::label::Label;
use crate::memory::{AXES, Streaming, Talk, Tiling, View, share};
use crate::p2p::{RawRequest, Transfer};
use crate::sync::lock;
use crate::task::{Operands, Schedule};
use flow::{Flow, Link};
use runner::Runner;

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
                // Values that need a check get it from the engine, and so must pass through it.
                is_near: own.datatype.validate.is_none()
                    && engine.shares_memory_with(tiles.envelope.peer),
                shared: None,
            }
        };
        let sends = Vec::from_iter(course.sends.into_iter().map(link));
        let mut receives = Vec::from_iter(course.receives.into_iter().map(link));
        let [readers, owners] = [&sends, &receives].map(|links| {
            let near = links.iter().filter(|it| it.is_near);
            Vec::from_iter(near.map(|it| it.passage.peer))
        });
        let room = (course.in_flight, cell);
        let mut outflow = Flow::new(engine, sends, room, true)?;
        let shared = share(talk, outflow.segment.as_ref(), &readers, &owners);
        let near = outflow.links.iter_mut().filter(|it| it.is_near);
        for (link, is_mapped) in near.zip(shared.is_mapped) {
            link.share(outflow.segment.clone().filter(|_| is_mapped));
        }
        let near = receives.iter_mut().filter(|it| it.is_near);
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
