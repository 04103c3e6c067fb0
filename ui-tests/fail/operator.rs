use mdmp::prelude::*;

fn plain(comm: &Comm, flag: &mut bool) {
    allreduce!(comm, flag, op = Sum);
}

#[mdmp::distributed]
fn annotated(comm: &Comm, flag: &mut bool) {
    allreduce!(comm, flag, op = Sum);
}

fn main() {}
