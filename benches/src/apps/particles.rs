//! `particles`.

#[path = "../../../examples/particles/motion.rs"]
mod motion;

use crate::application::Application;
use crate::by_hand::{Style, exchange, sent_as_bytes};
use crate::harness::{Bench, digest};
use motion::Particle;

const COUNT: u32 = 200_000;
const STEPS: usize = 4;
const PARTICLES_BETWEEN_POLLS: usize = 4096;

sent_as_bytes!(Particle);

struct Slab {
    particles: Vec<Particle>,
    /// The expert keeps room for the longest message, and so posts receives before it is known.
    inboxes: [Vec<Particle>; 2],
}

fn step(bench: &Bench, style: Style, Slab { particles, inboxes }: &mut Slab) {
    let (rank, ranks, [left, right]) = (bench.comm.rank(), bench.comm.size(), bench.ring());
    let (to_left, to_right) = motion::take_leavers(particles, rank, ranks);
    let [from_left, from_right] = inboxes;
    let receives = [(left, 1, &mut from_left[..]), (right, 0, from_right)];
    let sends = [(left, 0, &to_left[..]), (right, 1, &to_right)];
    let lens = exchange(bench.world(), style, receives, sends, |poll| {
        for some in particles.chunks_mut(PARTICLES_BETWEEN_POLLS) {
            poll();
            some.iter_mut().for_each(Particle::drift);
        }
    });
    for mut particle in inboxes
        .iter()
        .zip(lens)
        .flat_map(|(it, len)| it[..len].iter().copied())
    {
        assert_eq!(particle.owner(ranks), rank, "a particle skipped a slab");
        particle.drift();
        particles.push(particle);
    }
}

pub fn measure(bench: &Bench) {
    let (rank, ranks) = (bench.comm.rank(), bench.comm.size());
    let all = (0..COUNT).map(|id| Particle::new(id, ranks));
    let mut start: Vec<_> = all.filter(|it| it.owner(ranks) == rank).collect();
    // None leaves in the first step.
    motion::step(bench.comm, &mut start);
    let leaving = start.iter().filter(|it| it.owner(ranks) != rank);
    let application = Application {
        name: "particles",
        size: format!("{COUNT} particles"),
        steps: STEPS,
        sent: leaving.count() * size_of::<Particle>(),
        reset: &|slab: &mut Slab| slab.particles.clone_from(&start),
        answer: &|slab| digest(slab.particles.iter().flat_map(|it| &it.position)),
        by_hand: &|slab, style| (0..STEPS).for_each(|_| step(bench, style, slab)),
        mdmp: &|slab| (0..STEPS).for_each(|_| _ = motion::step(bench.comm, &mut slab.particles)),
    };
    let mut slab = Slab {
        particles: Vec::new(),
        inboxes: [start.clone(), start.clone()],
    };
    application.measure(bench, &mut slab);
}
