//! Explicit time steps on a stencil of five points.

use mdmp::prelude::*;

/// Diffusivity × time step / spacing². The scheme is stable up to 0.25.
pub const RATE: f64 = 0.2;

/// Advances `u`, which has `n` columns, and `rows` rows between two halo rows.
#[mdmp::distributed]
pub fn advance(comm: &Comm, u: &mut Vec<f64>, v: &mut Vec<f64>, rows: usize, n: usize, steps: u32) {
    let up = comm.rank().checked_sub(1);
    let down = Some(comm.rank() + 1).filter(|&r| r < comm.size());
    for _ in 0..steps {
        send!(comm, &u[n..2 * n], to = up);
        send!(comm, &u[rows * n..(rows + 1) * n], to = down);
        recv!(comm, &mut u[..n], from = up);
        recv!(comm, &mut u[(rows + 1) * n..], from = down);
        for i in any_order(1..=rows) {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = u[k] + RATE * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n] - 4.0 * u[k]);
            }
        }
        std::mem::swap(u, v);
    }
}
