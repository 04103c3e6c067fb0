//! Writes one rank's schedule.

use crate::collective::Membership;
use crate::collective::spec::Operation;
use crate::datatype::{Datatype, RESERVED, fingerprint};
use crate::group::Group;
use crate::task::{Operand, Part, Schedule, Step};

pub(in crate::collective) struct Builder<'a> {
    pub(in crate::collective) rank: usize,
    pub(in crate::collective) size: usize,
    /// Whether each message is known to be as long as its receive, so that empty ones need not go.
    pub(in crate::collective) lengths_agree: bool,
    group: &'a Group,
    schedule: Schedule,
    /// The datatype of the next step.
    pub(super) datatype: &'static Datatype,
}

impl<'a> Builder<'a> {
    pub(in crate::collective) fn new(members: &'a Membership, datatype: &'static Datatype) -> Self {
        Self {
            rank: members.rank,
            size: members.group.len(),
            lengths_agree: false,
            group: &members.group,
            schedule: Schedule::new(datatype, Vec::new()),
            datatype,
        }
    }

    /// Ends the schedule of a collective of this operation.
    pub(in crate::collective) fn finish(mut self, operation: &Operation) -> Schedule {
        // Lengths stay out, because each peer remembers every signature that it has seen.
        let op = match *operation {
            Operation::Reduction(.., op) => op.name.map_or(u32::MAX, |name| name as u32),
            _ => operation.is_mixed().into(),
        };
        let ((routine, root), choices) = (operation.routine(), self.schedule.signature);
        self.schedule.signature = fingerprint(routine, &[choices, root as u32, op]) & !RESERVED;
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
        let part = Operand::Scratch.part(self.schedule.scratch, len);
        self.schedule.scratch += self.datatype.bytes(len);
        part
    }

    /// Adds the messages of a collective, each carrying its type and length but no data.
    #[cfg(feature = "mpi")]
    pub(super) fn rehearse(&mut self, spec: &crate::collective::Spec) {
        let schedule = Schedule::new(self.datatype, Vec::new());
        let mut real = Self { schedule, ..*self };
        real.collective(spec);
        let counting = |count| Operand::Scratch.part(0, count);
        for step in real.schedule.steps {
            let (step, (peer, part, of)): (fn(_) -> _, _) = match step {
                Step::Send(message) => (Step::Send, message),
                Step::Receive(message) => (Step::Receive, message),
                Step::Wait | Step::Copy { .. } | Step::Combine { .. } => continue,
            };
            self.push(step((peer, counting(of.count(part.len)), of.counted())));
            if part.len > 0 {
                self.push(step((peer, counting(of.size), &super::compare::SIZE)));
            }
        }
    }

    /// Adds the steps that undo those of `write`, which only move data: the rounds between its waits come in
    /// reverse, and each step moves its data the other way.
    pub(super) fn backwards(&mut self, write: impl FnOnce(&mut Self)) {
        let first = self.schedule.steps.len();
        write(self);
        let steps = &mut self.schedule.steps[first..];
        steps.reverse();
        (steps.split_mut(|it| matches!(it, Step::Wait))).for_each(<[_]>::reverse);
        for step in steps {
            *step = match *step {
                Step::Send(message) => Step::Receive(message),
                Step::Receive(message) => Step::Send(message),
                Step::Copy { from, to } => Step::Copy { from: to, to: from },
                other => other,
            };
        }
    }

    pub(super) fn send(&mut self, peer: usize, part: Part) {
        if part.len > 0 || !self.lengths_agree {
            self.push(Step::Send((self.group.address(peer), part, self.datatype)));
        }
    }

    pub(super) fn receive(&mut self, peer: usize, part: Part) {
        if part.len > 0 || !self.lengths_agree {
            self.push(Step::Receive((
                self.group.address(peer),
                part,
                self.datatype,
            )));
        }
    }

    pub(super) fn wait(&mut self) {
        self.push(Step::Wait);
    }

    pub(in crate::collective) fn copy(&mut self, from: Part, to: Part) {
        if from != to && self.datatype.bytes(from.len) > 0 {
            self.push(Step::Copy { from, to });
        }
    }

    /// `left` stands for lower ranks than `right`.
    pub(super) fn combine(&mut self, left: Part, right: Part, to: Part) {
        if self.datatype.bytes(to.len) > 0 {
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
