//! The private channel of a plan or a heap, and the conversations that set one up.

use std::fmt::Display;

use mdmp_engine::collective::distances;
use mdmp_engine::memory::{SegmentKey, Talk, bytes_of};
use mdmp_engine::{
    Engine, Envelope, Label, Landing, Length, RawRequest, Traffic, Transfer, fingerprint,
};

use super::{Comm, Facts, handle};
use crate::buffer::resizable;
use crate::element::{Element, Values, datatype, unit};
use crate::error::Result;
use crate::op::Operator;

/// A tag of a communicator's that nothing else uses. So plans may run in any order, and overlap.
pub struct Channel {
    pub(crate) comm: Comm,
    pub(crate) tag: u32,
    pub(crate) label: Label,
}

impl Clone for Channel {
    fn clone(&self) -> Self {
        let comm = handle(&self.comm);
        Self { comm, ..*self }
    }
}

impl Channel {
    /// Every rank must open its channels in the same order. `label` is the call that makes the plan.
    #[must_use]
    pub fn open(comm: &Comm, label: Label) -> Self {
        let (comm, opened) = (handle(comm), &comm.0.channels);
        let tag = opened.replace(opened.get().wrapping_add(1));
        Self { comm, tag, label }
    }

    /// Its communicator.
    #[must_use]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The call that opened it.
    #[must_use]
    pub fn label(&self) -> Label {
        self.label
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        self.comm.engine()
    }

    /// Whether some of the job's ranks share no memory.
    #[must_use]
    pub fn has_far_peers(&self) -> bool {
        self.engine().has_far_peers()
    }

    /// Whether another communicator numbers the same ranks alike.
    #[must_use]
    pub fn has_ranks_of(&self, other: &Comm) -> bool {
        let same =
            |member| self.comm.group().to_job_rank(member) == other.group().to_job_rank(member);
        self.comm.is(other)
            || (std::ptr::eq(self.engine(), other.engine()) && (0..=other.size()).all(same))
    }

    /// Ends the job for a mistake of the program's.
    pub fn fail(&self, what: impl Display) -> ! {
        self.engine().fail(what)
    }

    /// Returns `outcome` if every rank has the same facts and none has an error. Collective.
    ///
    /// # Errors
    /// The same on every rank.
    pub fn agree<T>(&self, facts: &Facts, outcome: Result<T, String>) -> Result<T> {
        self.comm.agree_on(self.label, facts, outcome)
    }

    /// The same with no facts.
    ///
    /// # Errors
    /// The same on every rank.
    pub fn agree_on<T>(&self, outcome: Result<T, String>) -> Result<T> {
        self.agree(&Facts::default(), outcome)
    }

    /// Every rank's value. Collective.
    pub fn allgather<T: Element>(&self, value: T) -> Vec<T> {
        self.comm.allgather(value, self.label)
    }

    /// Reduces in place, by one of mdmp's own operators. Collective.
    pub fn allreduce<T: Element>(&self, values: &mut [T], op: impl Operator<T>) {
        self.comm.allreduce(values, op, self.label);
    }

    /// Both sides must agree on `T` and on `purpose`.
    #[inline]
    pub(crate) fn transfer<T: Element>(&self, peer: usize, purpose: u32, label: Label) -> Transfer {
        let (address, datatype) = (self.comm.group().address(peer), datatype::<T>());
        Transfer {
            envelope: self.envelope(Some(address.rank)),
            named_peer: address.named,
            signature: fingerprint("", &[datatype.fingerprint, purpose]),
            datatype,
            label,
        }
    }

    #[inline]
    fn envelope(&self, peer: Option<u32>) -> Envelope {
        Envelope::new(self.comm.context(Traffic::Plan), peer, Some(self.tag))
    }

    /// Sends a copy, and so never waits.
    pub(crate) fn tell<T: Element>(&self, peer: usize, values: &[T]) {
        let transfer = self.transfer::<T>(peer, u32::MAX, self.label);
        (self.engine().batch()).send_copy(&transfer, bytes_of(values), values.len() * unit::<T>());
    }

    /// Waits for what a peer tells, or with `None`, anybody.
    pub(crate) fn hear<T: Element>(&self, peer: impl Into<Option<usize>>) -> Vec<T> {
        self.heard(self.listen::<T>(peer.into())).1
    }

    /// The first half of that.
    pub(super) fn listen<T: Element>(&self, peer: Option<usize>) -> RawRequest {
        let mut transfer = self.transfer::<T>(peer.unwrap_or(0), u32::MAX, self.label);
        if peer.is_none() {
            transfer.envelope = self.envelope(None);
        }
        (self.engine().batch()).receive(&transfer, Landing::Buffer(Length::MultipleOf(unit::<T>())))
    }

    /// The second, which also says who told it.
    pub(super) fn heard<T: Element>(&self, request: RawRequest) -> (usize, Vec<T>) {
        let mut values = Vec::new();
        let source = self.engine().wait(request, |status, bytes| {
            resizable(&mut values).fill(Values::received(bytes, status.len / unit::<T>()));
            status.source
        });
        (self.comm.to_comm_rank(source), values)
    }

    /// Takes each parcel to its rank, and returns those for this one, ordered by sender. Collective.
    ///
    /// Nobody need know who will write to them: in round `k` a parcel moves `2^k` ranks on if that
    /// bit of its remaining distance is set. No rank holds anything as long as the communicator.
    pub(crate) fn deliver<T: Element>(
        &self,
        parcels: impl IntoIterator<Item = (usize, T)>,
    ) -> Vec<(usize, T)> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let mut held = Vec::from_iter(parcels.into_iter().map(|(to, it)| (rank, to, it)));
        for distance in distances(size) {
            let moves =
                |(_, to, _): &mut (_, usize, _)| ((*to + size - rank) % size) & distance != 0;
            let moving: Vec<(usize, usize, T)> = held.extract_if(.., moves).collect();
            self.tell((rank + distance) % size, &moving);
            held.extend(self.hear::<(usize, usize, T)>((rank + size - distance) % size));
        }
        held.sort_by_key(|&(from, ..)| from);
        held.into_iter().map(|(from, _, it)| (from, it)).collect()
    }

    /// Sends each list straight to its rank, and returns those for this one, ordered by sender. No
    /// rank is named twice. Collective.
    pub(crate) fn swap_lists<T: Element>(&self, lists: &[(usize, Vec<T>)]) -> Vec<(usize, Vec<T>)> {
        let senders = self.deliver(lists.iter().map(|&(peer, _)| (peer, ())));
        for (peer, list) in lists {
            self.tell(*peer, list);
        }
        senders.iter().map(|it| (it.0, self.hear(it.0))).collect()
    }
}

impl Talk for Channel {
    fn tell(&self, peer: usize, words: SegmentKey) {
        self.tell(peer, &[words]);
    }

    fn hear(&self, peer: usize) -> SegmentKey {
        self.hear(peer)[0]
    }
}
