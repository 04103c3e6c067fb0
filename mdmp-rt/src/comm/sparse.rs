//! An exchange in which no rank knows who will send to it.
//!
//! It is the nonblocking consensus of Hoefler, Siebert and Lumsdaine (2010). A rank sends its messages, and
//! acknowledges those that come. Once its own have all been acknowledged, it enters a barrier, and goes on receiving.
//! When the barrier is complete, no message is left anywhere.

use mdmp_engine::collective::{Operation, Spec};
use mdmp_engine::{Label, Operands};

use super::{Channel, Comm, handle};
use crate::element::{Element, datatype};

/// A communicator's first channels: one for data and one for acknowledgements, for even rounds and for odd ones. The
/// barrier keeps any rank from being two rounds ahead of another.
pub(super) const CHANNELS: u32 = 4;

impl Comm {
    /// Sends each vector to its rank, and returns those that were sent here with their senders. Every rank must call it.
    ///
    /// The result is in the order of the senders, and each sender's vectors are in the order that it gave them. A rank may
    /// be named several times, or be this one, and an empty vector arrives too. The cost grows with this rank's own
    /// messages, and with the logarithm of the number of ranks.
    ///
    /// ```
    /// let inboxes = mdmp::run_threads(3, |comm| {
    ///     let letters = (comm.rank() > 0).then(|| (0, vec![7; comm.rank()]));
    ///     comm.sparse_exchange(letters)
    /// });
    /// assert_eq!(inboxes, [vec![(1, vec![7]), (2, vec![7, 7])], vec![], vec![]]);
    /// ```
    #[track_caller]
    pub fn sparse_exchange<T: Element>(
        &self,
        outgoing: impl IntoIterator<Item = (usize, Vec<T>)>,
    ) -> Vec<(usize, Vec<T>)> {
        // The iterator is the program's code, which may itself communicate.
        let (outgoing, label) = (Vec::from_iter(outgoing), Label::here("sparse_exchange"));
        self.engine().assert_can_enter();
        let round = u32::from(self.0.is_odd_round.replace(!self.0.is_odd_round.get()));
        let [data, receipts] = [0, 1].map(|nth| Channel {
            comm: handle(self),
            tag: 2 * round + nth,
            label,
        });
        let mut awaited = Vec::new();
        for (to, values) in outgoing {
            self.resolve(to, "to", label);
            data.tell(to, &values);
            awaited.push(receipts.listen::<u8>(Some(to)));
        }

        let (mut incoming, mut next) = (Vec::new(), data.listen::<T>(None));
        let barrier = std::iter::once_with(|| {
            let spec = Spec::new(Operation::Barrier, datatype::<()>(), true);
            let batch = self.engine().batch();
            (self.collectives()).start_internal(&batch, &spec, Operands::none(), label)
        });
        for request in awaited.into_iter().chain(barrier) {
            while !self.engine().are_done([&request]) {
                self.engine().wait_for_any(&[&request, &next]);
                if self.engine().are_done([&next]) {
                    let (source, values) = data.heard(next);
                    receipts.tell::<u8>(source, &[]);
                    incoming.push((source, values));
                    next = data.listen::<T>(None);
                }
            }
            self.engine().wait(request, |_, _| ());
        }
        // Nothing more can come, so this ends the last receive.
        data.tell::<T>(self.rank(), &[]);
        data.heard::<T>(next);
        incoming.sort_by_key(|it| it.0);
        incoming
    }
}
