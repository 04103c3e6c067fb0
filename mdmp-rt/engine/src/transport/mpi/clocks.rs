//! Lines up the clocks of the ranks, for a trace.

use mpi::traits::{Destination as _, Source as _};

use super::communicator::Communicator;
use crate::observe::{Nanos, now, offset_from_round_trips};

const ROUND_TRIPS: usize = 8;

/// Returns rank 0's `word`, and what to add to this rank's clock to get that rank's. Collective.
pub(crate) fn align_clocks(
    ranks: &Communicator,
    mut word: u64,
    call: impl std::fmt::Display,
) -> (u64, Nanos) {
    let private = ranks.private_duplicate(call);
    let (rank, size, mut offset) = (private.rank(), private.size(), 0);
    // In each round, the ranks that know the time each tell one that does not.
    for known in (0..size.next_power_of_two().ilog2()).map(|round| 1 << round) {
        if rank < known && rank + known < size {
            let pupil = private.process(rank + known);
            for _ in 0..ROUND_TRIPS {
                pupil.receive::<u8>();
                pupil.send(&(now() + offset));
            }
            pupil.send(&word);
        } else if (known..2 * known).contains(&rank) {
            let teacher = private.process(rank - known);
            offset = offset_from_round_trips([(); ROUND_TRIPS].map(|()| {
                let asked = now();
                teacher.send(&0_u8);
                [asked, teacher.receive().0, now()]
            }));
            word = teacher.receive().0;
        }
    }
    private.free();
    (word, offset)
}
