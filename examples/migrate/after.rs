//! The step in mdmp: each call became a directive, and the loop gained `any_order`.

use mdmp::prelude::*;
use mpi::topology::SimpleCommunicator;

/// One Jacobi step from `u` into `v`. Both have a halo row above their own rows and one below. The
/// attribute relaxes the inner rows while the halos travel.
#[mdmp::distributed]
pub fn relax(world: &SimpleCommunicator, u: &mut [f64], v: &mut [f64], n: usize) {
    let comm = Comm::from_mpi(world);
    let (rank, rows) = (comm.rank(), u.len() / n - 2);
    if rank > 0 {
        send!(comm, &u[n..2 * n], to = rank - 1);
    }
    if rank + 1 < comm.size() {
        recv!(comm, &mut u[(rows + 1) * n..], from = rank + 1);
        send!(comm, &u[rows * n..(rows + 1) * n], to = rank + 1);
    }
    if rank > 0 {
        recv!(comm, &mut u[..n], from = rank - 1);
    }
    for i in any_order(1..=rows) {
        for j in 1..n - 1 {
            let k = i * n + j;
            v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
        }
    }
}
