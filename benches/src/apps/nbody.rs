//! `nbody`.

#[path = "../../../examples/nbody/ring.rs"]
mod ring;

use crate::application::Application;
use crate::by_hand::{Style, exchange, sent_as_bytes};
use crate::harness::{Bench, digest};
use ring::{Body, cloud, pull};

const BODIES: usize = 4000;
/// In one step alone, much would depend on what the last run left of the link's burst.
const STEPS: usize = 3;
const BODIES_BETWEEN_POLLS: usize = 16;

sent_as_bytes!(Body);

fn accelerations(bench: &Bench, style: Style, bodies: &[Body]) -> Vec<[f64; 3]> {
    let ranks = bench.comm.size();
    let mut accelerations = vec![[0.0; 3]; bodies.len()];
    // Shares differ by one body at the most.
    let mut visitors = [bodies, &bodies[..1], &bodies[..1]].concat();
    let (mut next, mut len) = (visitors.clone(), bodies.len());
    for hop in 0..ranks {
        let [left, right] = bench.ring().map(|peer| peer.filter(|_| hop + 1 < ranks));
        let (receive, here) = ((left, 0, &mut next[..]), &visitors[..len]);
        [len] = exchange(
            bench.world(),
            style,
            [receive],
            [(right, 0, here)],
            |poll| {
                for (nth, (body, acceleration)) in bodies.iter().zip(&mut accelerations).enumerate()
                {
                    if nth % BODIES_BETWEEN_POLLS == 0 {
                        poll();
                    }
                    let more = pull(body, here);
                    for axis in 0..3 {
                        acceleration[axis] += more[axis];
                    }
                }
            },
        );
        std::mem::swap(&mut visitors, &mut next);
    }
    accelerations
}

pub fn measure(bench: &Bench) {
    let bodies = cloud(bench.share(BODIES), BODIES);
    let application = Application {
        name: "nbody",
        size: format!("{BODIES} bodies"),
        steps: STEPS,
        sent: (bench.comm.size() - 1) * size_of_val(&bodies[..]),
        reset: &Vec::clear,
        answer: &|all: &Vec<[f64; 3]>| digest(all.as_flattened()),
        by_hand: &|all, style| (0..STEPS).for_each(|_| *all = accelerations(bench, style, &bodies)),
        mdmp: &|all| (0..STEPS).for_each(|_| *all = ring::accelerations(bench.comm, &bodies)),
    };
    application.measure(bench, &mut Vec::new());
}
