//! Writes one rank's schedule.

use crate::collective::spec::Shape;
use crate::comm::{Comm, Group};
use crate::element::{RESERVED, Scalar, fingerprint};
use crate::engine::{Area, Part, Schedule, Step};

/// A rank's place in a communicator. Unlike the communicator, it may go to the helper thread.
#[derive(Clone)]
pub(in crate::collective) struct Team {
    pub(in crate::collective) rank: usize,
    pub(in crate::collective) group: Group,
}

impl Team {
    pub(in crate::collective) fn of(comm: &Comm) -> Self {
        Self {
            rank: comm.rank(),
            group: comm.group().clone(),
        }
    }
}

pub(in crate::collective) struct Builder<'a> {
    pub(in crate::collective) rank: usize,
    pub(in crate::collective) size: usize,
    /// Whether each message is known to be as long as its receive, so that empty ones need not go.
    pub(in crate::collective) lengths_agree: bool,
    group: &'a Group,
    schedule: Schedule,
    /// The scalar of the next step.
    pub(super) scalar: &'static Scalar,
}

impl<'a> Builder<'a> {
    pub(in crate::collective) fn new(team: &'a Team, scalar: &'static Scalar) -> Self {
        Self {
            rank: team.rank,
            size: team.group.len(),
            lengths_agree: false,
            group: &team.group,
            schedule: Schedule::new(scalar, Vec::new()),
            scalar,
        }
    }

    /// Ends the schedule of a collective of this shape.
    pub(in crate::collective) fn finish(mut self, shape: &Shape) -> Schedule {
        let signature = fingerprint("", &[self.schedule.signature])
            ^ fingerprint("arguments", &shape.arguments());
        self.schedule.signature = signature & !RESERVED;
        self.schedule
    }

    /// Makes a choice part of the signature. Every rank must note the same ones, in the same order.
    pub(in crate::collective) fn note(&mut self, choice: &str) {
        self.schedule.signature = fingerprint(choice, &[self.schedule.signature]);
    }

    fn push(&mut self, step: Step) {
        self.schedule.steps.push(step);
    }

    pub(in crate::collective) fn scratch(&mut self, len: usize) -> Part {
        let part = Area::Scratch.part(self.schedule.scratch, len);
        self.schedule.scratch += self.scalar.bytes(len);
        part
    }

    pub(super) fn retype(&mut self, scalar: &'static Scalar) {
        if std::mem::replace(&mut self.scalar, scalar) != scalar {
            self.push(Step::Retype(scalar));
        }
    }

    /// Adds the messages of some steps, each carrying its type and length but no data.
    #[cfg(feature = "mpi")]
    pub(super) fn rehearse(&mut self, steps: impl FnOnce(&mut Self)) {
        let (mut scalar, mut real) = (
            self.scalar,
            Self {
                schedule: Schedule::new(self.scalar, Vec::new()),
                ..*self
            },
        );
        steps(&mut real);
        for step in real.schedule.steps {
            let (message, peer, part): (fn(_, _) -> _, _, _) = match step {
                Step::Send(peer, part) => (Step::Send, peer, part),
                Step::Receive(peer, part) => (Step::Receive, peer, part),
                Step::Retype(next) => {
                    scalar = next;
                    continue;
                }
                Step::Wait | Step::Copy { .. } | Step::Combine { .. } => continue,
            };
            self.retype(scalar.counted());
            self.push(message(peer, Area::Scratch.part(0, scalar.count(part.len))));
            if part.len > 0 {
                self.retype(&super::agree::SIZE);
                self.push(message(peer, Area::Scratch.part(0, scalar.size)));
            }
        }
    }

    pub(super) fn send(&mut self, peer: usize, part: Part) {
        if part.len > 0 || !self.lengths_agree {
            self.push(Step::Send(self.group.address(peer), part));
        }
    }

    pub(super) fn receive(&mut self, peer: usize, part: Part) {
        if part.len > 0 || !self.lengths_agree {
            self.push(Step::Receive(self.group.address(peer), part));
        }
    }

    pub(super) fn wait(&mut self) {
        self.push(Step::Wait);
    }

    pub(in crate::collective) fn copy(&mut self, from: Part, to: Part) {
        if from != to && from.len > 0 {
            self.push(Step::Copy { from, to });
        }
    }

    /// `left` stands for lower ranks than `right`.
    pub(super) fn combine(&mut self, left: Part, right: Part, to: Part) {
        if to.len > 0 {
            self.push(Step::Combine { left, right, to });
        }
    }

    /// Combines this rank's part with one that `peer` sent.
    pub(super) fn merge(&mut self, ours: Part, (peer, theirs): (usize, Part), to: Part) {
        if peer < self.rank {
            self.combine(theirs, ours, to);
        } else {
            self.combine(ours, theirs, to);
        }
    }

    /// The rank that many places after this one, on a ring.
    pub(super) fn ahead(&self, distance: usize) -> usize {
        (self.rank + distance) % self.size
    }

    pub(super) fn behind(&self, distance: usize) -> usize {
        (self.rank + self.size - distance) % self.size
    }
}
