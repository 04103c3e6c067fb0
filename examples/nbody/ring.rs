//! Gravity between all pairs. Each rank's bodies travel once round a ring.

use std::ops::Range;

use mdmp::prelude::*;

/// Added to each squared distance, so that a close pass, or a body's pull on itself, stays finite.
const SOFTENING: f64 = 1e-4;

#[derive(Clone, Copy, mdmp::Element)]
pub struct Body {
    pub position: [f64; 3],
    pub mass: f64,
}

/// Some of `count` bodies, which fill the unit cube evenly and weigh about 1 in all.
pub fn cloud(owned: Range<usize>, count: usize) -> Vec<Body> {
    let body = |id: usize| {
        let spread = |root: f64| (id as f64 * root.sqrt()).fract();
        Body {
            position: [2.0, 3.0, 5.0].map(spread),
            mass: (0.5 + spread(7.0)) / count as f64,
        }
    };
    owned.map(body).collect()
}

/// The acceleration that `others` give to `body`.
#[inline(never)]
pub fn pull(body: &Body, others: &[Body]) -> [f64; 3] {
    let mut total = [0.0; 3];
    for other in others {
        let d = [0, 1, 2].map(|axis| other.position[axis] - body.position[axis]);
        let r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + SOFTENING;
        let strength = other.mass / (r2 * r2.sqrt());
        for axis in 0..3 {
            total[axis] += strength * d[axis];
        }
    }
    total
}

/// The acceleration of each of this rank's bodies. The attribute passes the visitors on while they
/// are still being used.
#[mdmp::distributed]
pub fn accelerations(comm: &Comm, bodies: &[Body]) -> Vec<[f64; 3]> {
    let (rank, ranks) = (comm.rank(), comm.size());
    let mut accelerations = vec![[0.0; 3]; bodies.len()];
    let mut visitors = bodies.to_vec();
    for hop in 0..ranks {
        for (body, acceleration) in bodies.iter().zip(&mut accelerations) {
            let more = pull(body, &visitors);
            for axis in 0..3 {
                acceleration[axis] += more[axis];
            }
        }
        if hop + 1 < ranks {
            send!(comm, &visitors, to = (rank + 1) % ranks);
            recv!(
                comm,
                &mut visitors,
                from = (rank + ranks - 1) % ranks,
                resize
            );
        }
    }
    accelerations
}
