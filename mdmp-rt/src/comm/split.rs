//! Making communicators from others.

use std::rc::Rc;

use super::group::Group;
use super::{Comm, Shared};
use crate::collective;
use crate::engine::{Context, Label};
use crate::op;

impl Comm {
    /// Divides the ranks into one communicator for each `color`, ordered by `key` and then by rank.
    /// Every rank must call it.
    #[must_use]
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Self {
        let label = Label::here("split");
        let next = self.engine().next_communicator.get() as usize;
        let all = collective::allgather_one(self, [color, key, next], label);
        let mut members: Vec<_> = (0..self.size())
            .filter(|&member| all[member][0] == color)
            .collect();
        members.sort_by_key(|&member| all[member][1]);
        let rank = members.iter().position(|&member| member == self.rank());
        let group = Group::of(
            members
                .iter()
                .map(|&member| self.address(member).rank)
                .collect(),
        );
        let number = all
            .iter()
            .fold(0, |most, &[.., next]| most.max(next as u32));
        self.child(
            number,
            rank.expect("a rank has its own colour"),
            group,
            label,
        )
    }

    /// A communicator of the same ranks, whose messages never match this one's. Every rank must
    /// call it.
    #[must_use]
    #[track_caller]
    pub fn duplicate(&self) -> Self {
        self.duplicate_for(Label::here("duplicate"))
    }

    pub(crate) fn duplicate_for(&self, label: Label) -> Self {
        let mut number = [self.engine().next_communicator.get()];
        collective::allreduce_slice(self, &mut number, op::Max, label);
        self.child(number[0], self.rank(), self.0.group.clone(), label)
    }

    fn child(&self, number: u32, rank: usize, group: Group, label: Label) -> Self {
        if number >= Context::MOST_COMMUNICATORS {
            self.engine().fail(format_args!(
                "{label} exceeds the limit of {number} communicators in one run."
            ));
        }
        self.engine().next_communicator.set(number + 1);
        let shared = Shared::new(Rc::clone(&self.0.engine), number, rank, group);
        #[cfg(feature = "mpi")]
        let shared = Shared {
            mirror: self
                .0
                .mirror
                .as_ref()
                .map(|mirror| mirror.split(self, &shared, label)),
            ..shared
        };
        Self(Rc::new(shared))
    }
}
