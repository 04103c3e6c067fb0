//! Types that only a directive, or only later code, settles.

#[mdmp::distributed]
fn run(comm: &mdmp::Comm) {
    use mdmp::prelude::Sum;
    use mdmp::{allgather, allreduce, recv, send};

    let (part, mut all, mut total) = (3_u64, vec![0; comm.size()], 0);
    allgather!(comm, &part, &mut all);
    allreduce!(comm, &part, &mut total, op = Sum);
    let (mut u, mut seen) = (vec![Default::default(); 4], Vec::new());
    send!(comm, &[1.5_f32], to = 0);
    recv!(comm, &mut u[..1], from = 0);
    for i in 0..4 {
        seen.push(u[i]);
    }
    let seen: Vec<f32> = seen;
    assert_eq!((all, total, seen), (vec![3], 3, vec![1.5, 0.0, 0.0, 0.0]));
}

fn main() {
    mdmp::run_threads(1, run);
}
