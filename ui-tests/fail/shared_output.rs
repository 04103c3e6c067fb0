use mdmp::prelude::*;

#[mdmp::distributed]
fn receive(comm: &Comm, buf: Vec<f64>) {
    recv!(comm, &buf, from = 1);
    allreduce!(comm, &1.0, &buf[0], op = Sum);
}

fn main() {}
