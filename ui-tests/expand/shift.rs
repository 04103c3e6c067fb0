use mdmp::prelude::*;

#[mdmp::distributed]
pub fn shift(comm: &Comm, edge: &[f64], halo: &mut [f64], field: &mut [f64], peer: usize) {
    send!(comm, edge, to = peer);
    recv!(comm, halo, from = peer);
    smooth(field);
    field[0] += halo[0];
}

fn smooth(_field: &mut [f64]) {}
