//! The step as it was, in rsmpi. It is kept to compare with.

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

/// One Jacobi step from `u` into `v`. Both have a halo row above their own rows and one below.
pub fn relax(world: &SimpleCommunicator, u: &mut [f64], v: &mut [f64], n: usize) {
    let (rank, rows) = (world.rank(), u.len() / n - 2);
    // Everyone sends up and then everyone sends down, or the blocking calls would deadlock.
    if rank > 0 {
        world.process_at_rank(rank - 1).send(&u[n..2 * n]);
    }
    if rank + 1 < world.size() {
        let below = world.process_at_rank(rank + 1);
        below.receive_into(&mut u[(rows + 1) * n..]);
        below.send(&u[rows * n..(rows + 1) * n]);
    }
    if rank > 0 {
        world.process_at_rank(rank - 1).receive_into(&mut u[..n]);
    }
    for i in 1..=rows {
        for j in 1..n - 1 {
            let k = i * n + j;
            v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
        }
    }
}
