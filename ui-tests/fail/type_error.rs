use mdmp::prelude::*;

#[mdmp::distributed]
fn relax(comm: &Comm, u: &mut [f64], v: &mut [f64], n: usize) {
    recv!(comm, &mut u[..n], from = 1);
    for i in any_order(n..2 * n) {
        let left: u32 = u[i - 1];
        v[i] = f64::from(left);
    }
}

fn main() {}
