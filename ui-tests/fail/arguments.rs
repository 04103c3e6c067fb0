use mdmp::prelude::*;

fn plain(comm: &Comm, buf: &mut Vec<f64>) {
    send!(comm, &*buf);
    send!(comm, &*buf, to = 1, tag = 1, tag = 2);
    send!(comm, &*buf, dest = 1);
    recv!(comm, buf, form = 1);
    recv!(comm, buf, from = 1, resise);
    recv!(comm, buf, from = 1, resize = true);
    recv!(comm, buf, from = 1, colour = 2);
    send!(comm, &*buf, to = 1, resize);
    send!(comm, &*buf, 1);
    gather!(comm, &*buf, root = 0);
}

#[mdmp::distributed]
fn annotated(comm: &Comm, buf: &mut Vec<f64>) {
    recv!(comm, buf, from = 1, tga = 2);
}

fn main() {}
