//! A plan's private channel, and the conversations that set one up.

use crate::buffer::resizable;
use crate::bytes::bytes_of;
use crate::collective::{allreduce_slice, distances};
use crate::comm::{Comm, handle};
use crate::element::{Element, Scalar, fingerprint, unit};
use crate::engine::{Channel, Envelope, Key, Label, Length};
use crate::error::Result;
use crate::op;
use crate::transfer::Staged;

/// Messages on one line match no others, so plans may run in any order and overlap.
pub(crate) struct Line {
    pub(crate) comm: Comm,
    pub(super) tag: u32,
    /// The call that made the plan.
    pub(crate) label: Label,
}

impl Clone for Line {
    fn clone(&self) -> Self {
        Self {
            comm: handle(&self.comm),
            ..*self
        }
    }
}

impl Line {
    /// Every rank must open its lines in the same order.
    pub(crate) fn open(comm: &Comm, label: Label) -> Self {
        let tag = comm.0.plans.replace(comm.0.plans.get().wrapping_add(1));
        Self {
            comm: handle(comm),
            tag,
            label,
        }
    }

    /// Both sides must agree on `T` and on `purpose`.
    #[inline]
    pub(crate) fn envelope<T: Element>(&self, peer: usize, purpose: u32, label: Label) -> Envelope {
        let (address, scalar) = (self.comm.address(peer), Scalar::of::<T>());
        Envelope {
            key: Key::new(
                self.comm.context(Channel::Plan),
                Some(address.rank),
                Some(self.tag),
            ),
            named_peer: address.named,
            signature: fingerprint("", &[scalar.fingerprint, purpose]),
            scalar,
            label,
        }
    }

    /// Sends a copy, and so never waits.
    pub(crate) fn tell<T: Element>(&self, peer: usize, values: &[T]) {
        let envelope = self.envelope::<T>(peer, u32::MAX, self.label);
        let mut core = self.comm.engine().enter();
        core.send_copy(&envelope, bytes_of(values), values.len() * unit::<T>());
        core.flush();
    }

    pub(crate) fn hear<T: Element>(&self, peer: usize) -> Vec<T> {
        let envelope = self.envelope::<T>(peer, u32::MAX, self.label);
        let (mut values, length) = (Vec::new(), Length::MultipleOf(unit::<T>()));
        let op = self.comm.engine().enter().receive_pooled(&envelope, length);
        Staged::<T>::new(handle(&self.comm), Some(op)).wait_into(resizable(&mut values));
        values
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
        let mut held: Vec<_> = parcels
            .into_iter()
            .map(|(to, parcel)| ((rank, to), parcel))
            .collect();
        for distance in distances(size) {
            let moves = |((_, to), _): &mut ((usize, usize), T)| {
                ((*to + size - rank) % size) & distance != 0
            };
            let moving: Vec<_> = held.extract_if(.., moves).collect();
            self.tell((rank + distance) % size, &moving);
            held.extend(self.hear::<((usize, usize), T)>((rank + size - distance) % size));
        }
        held.sort_by_key(|&((from, _), _)| from);
        held.into_iter()
            .map(|((from, _), parcel)| (from, parcel))
            .collect()
    }

    /// Sends each list straight to its rank, and returns those for this one, ordered by sender. No
    /// rank is named twice. Collective.
    pub(crate) fn swap_lists<T: Element>(&self, lists: &[(usize, Vec<T>)]) -> Vec<(usize, Vec<T>)> {
        let senders = self.deliver(lists.iter().map(|&(peer, _)| (peer, ())));
        for (peer, list) in lists {
            self.tell(*peer, list);
        }
        senders
            .into_iter()
            .map(|(peer, ())| (peer, self.hear(peer)))
            .collect()
    }

    /// Gives every rank the error of the lowest rank that has one. Collective.
    pub(crate) fn agree<T>(&self, outcome: Result<T, String>) -> Result<T> {
        self.comm.agree(self.label, outcome)
    }

    /// An error on every rank unless all name the same element type. Collective.
    pub(crate) fn agree_on_type<T: Element>(&self) -> Result<()> {
        let rank = self.comm.rank();
        // Shared memory bypasses the engine's checks, so the last two must agree exactly.
        let ours = [T::FINGERPRINT as usize, size_of::<T>(), T::CHECKED.into()];
        let mut first = if rank == 0 { ours } else { [0; 3] };
        allreduce_slice(&self.comm, &mut first, op::Max, self.label);
        let name = std::any::type_name::<T>();
        let differs =
            || format!("rank {rank} makes a plan of {name}, but rank 0 makes one of another type.");
        self.agree((first == ours).then_some(()).ok_or_else(differs))
    }
}
