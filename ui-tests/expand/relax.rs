use mdmp::prelude::*;

#[mdmp::distributed]
pub fn relax(comm: &Comm, u: &mut Vec<f64>, v: &mut Vec<f64>, rows: usize, n: usize) -> f64 {
    let up = comm.rank().checked_sub(1);
    let down = Some(comm.rank() + 1).filter(|&r| r < comm.size());
    for _ in 0..1000 {
        send!(comm, &u[n..2 * n], to = up);
        send!(comm, &u[rows * n..(rows + 1) * n], to = down);
        recv!(comm, &mut u[..n], from = up);
        recv!(comm, &mut u[(rows + 1) * n..], from = down);
        for i in any_order(1..=rows) {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
        std::mem::swap(u, v);
    }
    let mut heat: f64 = u[n..(rows + 1) * n].iter().sum();
    allreduce!(comm, &mut heat, op = Sum);
    heat
}
