//! An uneven all-to-all that a plan runs again and again.

use super::super::cache::Plan;
use super::super::cuts::Cuts;
use super::super::plan;
use super::super::spec::{Shape, Spec};
use super::{Call, Then};
use crate::bytes::{Bytes, Span};
use crate::comm::Comm;
use crate::element::{Element, Scalar};
use crate::engine::{Label, OpId, Operands};

pub(crate) struct PlannedAlltoall {
    /// Its own, so that its starts need no order among the user's collectives.
    comm: Comm,
    plan: Plan,
    /// The bytes that it sends, and those that it receives.
    lengths: [usize; 2],
}

impl PlannedAlltoall {
    /// Collective. The counts are of `T` for each rank, and their bytes have a sum that is a `usize`.
    pub(crate) fn new<T: Element>(comm: &Comm, counts: [Vec<usize>; 2], label: Label) -> Self {
        let [send, receive] = counts.map(|counts| {
            let lengths = counts.into_iter().map(|n| n.checked_mul(size_of::<T>()));
            Cuts::of_lengths(lengths).expect("the caller has checked")
        });
        let lengths = [&send, &receive].map(|cuts| cuts.start(comm.size()));
        let spec = Spec {
            shape: Shape::Alltoall { send, receive },
            scalar: Scalar::of::<T>(),
            in_place: false,
        };
        let (hints, comm) = (comm.hints(), comm.duplicate_for(label));
        let (schedule, native) =
            Call::labelled(&comm, label).checked(plan(&comm, &spec, &hints, false));
        Self {
            plan: Plan::new(schedule, native),
            comm,
            lengths,
        }
    }

    /// `message` is a pooled buffer with the values to send, and then room for those that arrive.
    /// It ends up in the operation's heap. A flush must follow.
    #[track_caller]
    pub(crate) fn start(&self, mut message: Bytes, label: Label) -> OpId {
        let (whole, [sent, received]) = (Span::writing(&mut message), self.lengths);
        let operands = Operands {
            input: whole.part(0, sent),
            output: whole.part(sent, received),
            combiner: None,
        };
        let Plan { schedule, native } = self.plan.clone();
        let then = native.map_or(Then::Nothing, Then::Native);
        // SAFETY: the operands are those of the spec, and the operation comes to own them.
        let mut request =
            unsafe { Call::labelled(&self.comm, label).launch(schedule, operands, then) };
        let op = request
            .take_bare()
            .flatten()
            .expect("a launch is one operation");
        self.comm.engine().enter_batch().keep_with(op, message);
        op
    }
}
