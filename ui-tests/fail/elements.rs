use mdmp::prelude::*;

fn plain(comm: &Comm, name: std::path::PathBuf) {
    send!(comm, &name, to = 1);
}

#[mdmp::distributed]
fn annotated(comm: &Comm, pointers: &mut [*const u8]) {
    recv!(comm, &mut pointers[..1], from = 1);
}

fn main() {}
