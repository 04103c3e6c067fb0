//! One rank's schedule for each collective. Lengths are in bytes.

use crate::comm::Comm;
use crate::engine::{Area, Schedule, Step};

/// Powers of two below `size`.
fn distances(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..size.next_power_of_two().ilog2()).map(|round| 1 << round)
}

/// Dissemination.
pub(super) fn barrier(comm: &Comm) -> Schedule {
    let (rank, size, nothing) = (comm.rank(), comm.size(), Area::Scratch.part(0, 0));
    let steps = distances(size).flat_map(|distance| {
        [
            Step::Send(comm.address((rank + distance) % size), nothing),
            Step::Receive(comm.address((rank + size - distance) % size), nothing),
            Step::Wait,
        ]
    });
    Schedule {
        steps: steps.collect(),
        scratch: 0,
    }
}

/// A binomial tree over the output.
pub(super) fn bcast(comm: &Comm, root: usize, len: usize) -> Schedule {
    let (size, data) = (comm.size(), Area::Output.part(0, len));
    let place = (comm.rank() + size - root) % size;
    let address = |place: usize| comm.address((place + root) % size);
    let mut steps = Vec::new();
    let reach = if place == 0 {
        size
    } else {
        1 << place.trailing_zeros()
    };
    if place > 0 {
        steps.extend([Step::Receive(address(place - reach), data), Step::Wait]);
    }
    let children = distances(reach).rev().map(|distance| place + distance);
    steps.extend(
        children
            .filter(|&child| child < size)
            .map(|child| Step::Send(address(child), data)),
    );
    Schedule { steps, scratch: 0 }
}

/// Recursive doubling over the output, in rank order. Surplus ranks first join their neighbour.
pub(super) fn allreduce(comm: &Comm, len: usize) -> Schedule {
    let (rank, size) = (comm.rank(), comm.size());
    let (ours, theirs) = (Area::Output.part(0, len), Area::Scratch.part(0, len));
    let combine = |peer: usize| {
        let (left, right) = if peer < rank {
            (theirs, ours)
        } else {
            (ours, theirs)
        };
        Step::Combine {
            left,
            right,
            to: ours,
        }
    };
    let core = 1 << size.ilog2();
    let surplus = size - core;
    let paired = rank < 2 * surplus;
    if paired && rank % 2 == 0 {
        let partner = comm.address(rank + 1);
        let steps = vec![
            Step::Send(partner, ours),
            Step::Wait,
            Step::Receive(partner, ours),
        ];
        return Schedule { steps, scratch: 0 };
    }
    let mut steps = Vec::new();
    if paired {
        steps.extend([
            Step::Receive(comm.address(rank - 1), theirs),
            Step::Wait,
            combine(rank - 1),
        ]);
    }
    let place = if paired { rank / 2 } else { rank - surplus };
    for other in distances(core).map(|distance| place ^ distance) {
        let peer = if other < surplus {
            2 * other + 1
        } else {
            other + surplus
        };
        let address = comm.address(peer);
        steps.extend([
            Step::Send(address, ours),
            Step::Receive(address, theirs),
            Step::Wait,
            combine(peer),
        ]);
    }
    if paired {
        steps.push(Step::Send(comm.address(rank - 1), ours));
    }
    Schedule {
        steps,
        scratch: len,
    }
}

/// Bruck's algorithm, for `len` bytes from each rank.
pub(super) fn allgather(comm: &Comm, len: usize) -> Schedule {
    let (rank, size) = (comm.rank(), comm.size());
    let blocks = |area: Area, first: usize, count: usize| area.part(first * len, count * len);
    let held = |first, count| blocks(Area::Scratch, first, count);
    let mut steps = vec![Step::Copy {
        from: blocks(Area::Input, 0, 1),
        to: held(0, 1),
    }];
    for distance in distances(size) {
        let count = distance.min(size - distance);
        steps.extend([
            Step::Send(
                comm.address((rank + size - distance) % size),
                held(0, count),
            ),
            Step::Receive(
                comm.address((rank + distance) % size),
                held(distance, count),
            ),
            Step::Wait,
        ]);
    }
    steps.extend([
        Step::Copy {
            from: held(0, size - rank),
            to: blocks(Area::Output, rank, size - rank),
        },
        Step::Copy {
            from: held(size - rank, rank),
            to: blocks(Area::Output, 0, rank),
        },
    ]);
    Schedule {
        steps,
        scratch: size * len,
    }
}
