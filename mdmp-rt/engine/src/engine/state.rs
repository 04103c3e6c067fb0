//! The parts of an engine, and the step that advances them all.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::deferred::Deferrals;
use crate::failure::{Stopped, describe_panic};
use crate::label::Rank;
use crate::p2p::{Context, Messages, RequestId};
use crate::port::{Content, Control, Life, Record};
use crate::rma::Rma;
use crate::task::Tasks;
use crate::termination::Termination;
use crate::transport::Completions;

/// Copying a part of a payload from the network takes longer than this.
const SHORTEST_PART: Duration = Duration::from_micros(8);
/// Bounds a poll where idle calls are often slow, as when ranks share a core.
const MOST_PARTS: u32 = 16;

pub(crate) struct State {
    /// First, so that its transport lets go of posted memory before the tasks that own some are dropped.
    pub(crate) p2p: Messages,
    pub(super) rma: Rma,
    pub(super) tasks: Tasks,
    pub(super) termination: Termination,
    pub(super) deferrals: Deferrals,
    /// Holds every incomplete request that `is_wait_moved`.
    pub(super) moved_waits: Vec<RequestId>,
    /// Whether a thread other than the rank's has it.
    pub(super) is_visited: bool,
    /// What such a thread does first.
    #[cfg(feature = "relay")]
    pub(super) on_visit: Option<Box<dyn Fn() + Send>>,
    pub(super) timeout: Option<Duration>,
    moved: Completions,
    /// What an idle call to the network costs here.
    quickest_step: Duration,
}

impl State {
    pub(super) fn new(p2p: Messages, timeout: Option<Duration>) -> Self {
        Self {
            p2p,
            rma: Rma::default(),
            tasks: Tasks::default(),
            termination: Termination::default(),
            deferrals: Deferrals::default(),
            moved_waits: Vec::new(),
            is_visited: false,
            #[cfg(feature = "relay")]
            on_visit: None,
            timeout,
            moved: Completions::new(),
            quickest_step: Duration::MAX,
        }
    }

    /// Whether polling could achieve anything.
    #[inline]
    pub(super) fn in_flight(&self) -> bool {
        !self.tasks.is_empty() || self.rma.is_serving() || self.p2p.in_flight()
    }

    /// Handles one frame and the payloads that have moved, and runs the tasks that those wake. Says whether there
    /// were any.
    #[inline]
    pub(super) fn step(&mut self) -> bool {
        let mut has_moved = false;
        if let Some((source, frame)) = self.p2p.port.transport.poll(&mut self.moved) {
            has_moved = self.read_frame(source, frame.bytes());
            self.p2p.port.transport.release(frame);
        }
        while let Some((number, keeper)) = self.moved.pop() {
            has_moved = true;
            self.p2p.payload_completed(RequestId(number), keeper);
        }
        if !self.p2p.woken_accesses.is_empty() {
            self.rma.advance(&mut self.p2p);
        }
        if !(self.p2p.woken_tasks.is_empty() && self.tasks.are_asleep()) {
            has_moved |= self.tasks.run(&mut self.p2p, !self.is_visited);
        }
        self.p2p.flush();
        has_moved
    }

    /// Does what can be done now, but not without end while a peer keeps sending. Says whether anything moved.
    pub(super) fn poll(&mut self) -> bool {
        self.p2p.flush();
        let mut parts = MOST_PARTS;
        let steps = (0..256)
            .take_while(|_| self.step_or_stream(&mut parts))
            .count();
        self.p2p.port.stop_if_job_failed();
        steps > 0
    }

    /// A step that also counts up to `parts` parts of a payload as movement. MPI takes one off the
    /// network in each call, and only the time that the call took shows that it did.
    #[inline]
    fn step_or_stream(&mut self, parts: &mut u32) -> bool {
        if !self.p2p.has_payloads() || *parts == 0 || !self.p2p.port.abilities.has_network {
            return self.step();
        }
        let began = Instant::now();
        let has_moved = self.step();
        let taken = began.elapsed();
        self.quickest_step = self.quickest_step.min(taken);
        let has_streamed = taken > SHORTEST_PART.max(4 * self.quickest_step);
        *parts -= u32::from(has_streamed);
        has_moved || has_streamed
    }

    /// Hands each record to the part that it is for. Says whether any could wake the rank.
    #[inline(never)]
    fn read_frame(&mut self, source: Rank, mut frame: &[u8]) -> bool {
        let before = self.p2p.port.received;
        while !frame.is_empty() {
            // Apart from the other kinds, its header stays in registers.
            if let Some((header, data, rest)) = Record::eager(frame)
                && header.context != Context::RMA.0
            {
                self.p2p.port.received += 1;
                self.p2p.arrive(source, header, Content::Eager(data));
                frame = rest;
            } else {
                let mut rest = frame;
                if self.read_record(source, &mut rest).is_none() {
                    self.p2p.port.fail_damaged(source);
                }
                frame = rest;
            }
        }
        self.p2p.port.received != before
    }

    /// Returns `None` if it is damaged.
    #[inline(never)]
    fn read_record(&mut self, source: Rank, frame: &mut &[u8]) -> Option<()> {
        let p2p = &mut self.p2p;
        Record::read(frame).and_then(|record| match record {
            Record::Message(header, content) => {
                p2p.port.received += 1;
                if header.context == Context::RMA.0 {
                    return self.rma.serve(p2p, source, header, content);
                }
                p2p.arrive(source, header, content);
                Some(())
            }
            Record::Site(header, body) => p2p.sites.learn(source, header, body),
            Record::Control(kind @ (Control::Mark | Control::Receipt | Control::Parked), body) => {
                p2p.flow.read(&mut p2p.port, source, kind, body)
            }
            Record::Control(kind, body) => self.termination.read(&mut p2p.port, kind, body),
        })
    }

    /// Runs `work` on a thread that is not the rank's. If it unwinds, the job ends.
    pub(super) fn as_guest<R>(
        &mut self,
        work: impl FnOnce(&mut Self) -> R,
    ) -> std::thread::Result<R> {
        if self.p2p.port.life == Life::Failed {
            return Err(Box::new(Stopped));
        }
        #[cfg(feature = "relay")]
        self.on_visit.iter().for_each(|prepare| prepare());
        (self.is_visited, self.p2p.port.catches) = (true, true);
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        (self.is_visited, self.p2p.port.catches) = (false, false);
        outcome.inspect_err(|payload| {
            let failure = self.p2p.port.failure(describe_panic(Some(&**payload)));
            self.p2p.port.abandon(Some(failure));
        })
    }
}
