//! Making communicators from others.

use std::hash::BuildHasher;
use std::rc::Rc;

use mdmp_engine::collective::{Membership, distances};
use mdmp_engine::{Context, Group, Label};
use rustc_hash::FxBuildHasher;

use super::{Channel, Comm, CommState};
use crate::op;

impl Comm {
    /// Divides the ranks into one communicator for each `color`, ordered by `key` and then by rank.
    /// Every rank must call it.
    #[must_use]
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Self {
        let label = Label::here("split");
        self.child(label, || self.members_with((true, color), key, label))
    }

    /// Like [`split`](Self::split), but a rank whose `color` is `None` stays out. Every rank must call it.
    #[must_use]
    #[track_caller]
    pub fn split_optional(&self, color: Option<usize>, key: usize) -> Option<Self> {
        let label = Label::here("split_optional");
        // Each that stays out makes a communicator of its own.
        let shade = (color.is_some(), color.unwrap_or(self.rank()));
        let child = self.child(label, || self.members_with(shade, key, label));
        color.map(|_| child)
    }

    /// A communicator of the ranks that are on this one's node, in their order. Ranks that are threads are all on one
    /// node. Every rank must call it.
    #[must_use]
    #[track_caller]
    pub fn split_shared(&self) -> Self {
        let label = Label::here("split_shared");
        #[cfg(feature = "mpi")]
        if let Some(communicator) = self.communicator() {
            return self.child(label, || {
                // MPI's call blocks without serving the engine, which is safe now that every rank has come.
                let node = communicator.ranks_on_node(label);
                let rank = node.partition_point(|&it| (it as usize) < self.rank());
                let in_job = |&it: &u32| self.group().address(it as usize).rank;
                let group = Group::of(&Vec::from_iter(node.iter().map(in_job)));
                Membership { rank, group }
            });
        }
        self.duplicate_for(label)
    }

    /// A communicator of the same ranks, whose messages never match this one's. Every rank must
    /// call it.
    #[must_use]
    #[track_caller]
    pub fn duplicate(&self) -> Self {
        self.duplicate_for(Label::here("duplicate"))
    }

    pub(crate) fn duplicate_for(&self, label: Label) -> Self {
        self.child(label, || self.collectives().members.clone())
    }

    /// Finds the ranks of this one's colour, with no table of all ranks. Collective.
    ///
    /// Each colour has a *registrar*, which a hash picks. The ranks send it their keys, it sorts them, and the group then
    /// goes down a binomial tree of its own members.
    fn members_with(&self, color: (bool, usize), key: usize, label: Label) -> Membership {
        let [entries, groups] = [(); 2].map(|()| Channel::open(self, label));
        let registrar = FxBuildHasher.hash_one(color) as usize % self.size();
        let mut entered = entries.deliver([(registrar, (color, key))]);
        entered.sort_by_key(|&(_, color_and_key)| color_and_key);
        for same_color in entered.chunk_by(|a, b| a.1.0 == b.1.0) {
            let ranks = Vec::from_iter(same_color.iter().map(|it| self.group().address(it.0).rank));
            groups.tell(same_color[0].0, &Group::of(&ranks).to_words());
        }
        let words = groups.hear::<u32>(None);
        let group = Group::from_words(&words);
        let rank = (group.to_comm_rank(self.engine().rank())).expect("a rank has its own colour");
        let children = distances(group.len())
            .filter(|&it| it > rank)
            .map(|it| rank + it);
        for child in children.filter_map(|it| group.to_job_rank(it)) {
            groups.tell(self.to_comm_rank(child), &words);
        }
        Membership { rank, group }
    }

    /// Makes a communicator, and asks for its members only once every rank has come. Collective.
    fn child(&self, label: Label, members: impl FnOnce() -> Membership) -> Self {
        // No member has used this number. The groups of one split share it.
        let mut number = [self.engine().next_communicator.get()];
        self.allreduce(&mut number, op::Max, label);
        let ([number], members) = (number, members());
        if number >= Context::MOST_COMMUNICATORS {
            self.engine().fail(format_args!(
                "{label} exceeds the limit of {number} communicators in one run."
            ));
        }
        self.engine().next_communicator.set(number + 1);
        let shared = CommState::new(Rc::clone(&self.0.engine), number, members);
        #[cfg(feature = "mpi")]
        let shared = shared.mirroring_part_of(self, label);
        Self(Rc::new(shared))
    }
}
