use mdmp::prelude::*;

pub struct Links {
    peers: [usize; 2],
    inbox: [Vec<f64>; 2],
}

fn smooth(_: &mut [f64]) {}

#[mdmp::distributed]
pub fn tag_is_a_cast(comm: &Comm, halo: &mut [f64], field: &mut [f64], axis: usize) {
    smooth(field);
    recv!(comm, halo, from = 0, tag = (2 * axis + 1) as u32);
}

#[mdmp::distributed]
pub fn peers_are_only_read(comm: &Comm, links: &mut Links, edge: &mut [f64]) {
    smooth(edge);
    send!(comm, &*edge, to = links.peers[0]);
    recv!(comm, &mut links.inbox[0], from = links.peers[1]);
}

#[mdmp::distributed]
pub fn nothing_to_hide(comm: &Comm, links: &mut Links) {
    recv!(comm, &mut links.inbox[0], from = 0);
    recv!(comm, &mut links.inbox[1], from = 1);
}

#[mdmp::distributed]
pub fn read_in_the_next_step(comm: &Comm, field: &mut [f64]) {
    let mut norm = f64::MAX;
    for _ in 0..100 {
        smooth(field);
        if norm < 1e-9 {
            break;
        }
        let own = field[0];
        allreduce!(comm, &own, &mut norm, op = Sum);
    }
}
