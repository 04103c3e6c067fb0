//! Random programs that mix every feature, checked against what a serial program would compute.
//!
//! A program is a tree of steps. Each starts some communication, runs further steps while that is
//! in flight, and checks what arrives. Every value is a function of the seed, the rank and the
//! position, so a rank can work out the right answer by itself. `STRESS_SEEDS=100..200` chooses the
//! programs, and `STRESS_RANKS` caps the number of threads.

mod collectives;
mod fuse;
mod heap;
mod messages;
mod plans;

use std::cell::Cell;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;
use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Element, Hints};

use crate::harness::{Case, case, program};
use fuse::Fuse;

pub fn cases() -> Vec<Case> {
    if cfg!(feature = "mpi") {
        let far = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_CHECK", "0")];
        let ranks = || case!(on_these_ranks).says(&[PASSED]);
        let unchecked = &[("MDMP_CHECK", "0"), ("MDMP_PROGRESS", "poll")];
        vec![
            ranks().on(4..=4),
            ranks().with(far).on(3..=3),
            ranks().with(unchecked).on(2..=2),
            case!(until_a_panic).fails_with(&[fuse::TEXT]).on(3..=3),
        ]
    } else {
        let threads = || program!(on_threads).says(&[PASSED]).on(1..=1);
        vec![
            threads(),
            threads().with(&[
                ("MDMP_SHARED_MEMORY", "0"),
                ("MDMP_CHECK", "0"),
                ("STRESS_RANKS", "12"),
            ]),
            threads().with(&[("MDMP_SEED", "5"), ("STRESS_RANKS", "6")]),
        ]
    }
}

const PASSED: &str = "every seed passed";

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("STRESS_SEEDS") else {
        return 0..8;
    };
    let bounds = text.split_once("..");
    let range = bounds.and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.expect("STRESS_SEEDS is a range, such as 100..200")
}

/// Every third program has a panic, which must end that job with its message and harm no other.
fn on_threads() {
    let most = std::env::var("STRESS_RANKS").map_or(64, |text| text.parse().unwrap());
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        let ranks = match seed % 16 {
            0 => 64,
            8 | 11 => random.usize(9..64),
            _ => random.usize(1..9),
        };
        let ranks = 1 + (ranks - 1) % most;
        let fuse = (seed % 3 == 2).then(|| Fuse::new(&mut random, ranks));
        println!("seed {seed} on {ranks}");
        let outcome = catch_unwind(|| {
            mdmp::run_threads(ranks, |comm| {
                fuse.inspect(|fuse| fuse.light(comm));
                run(comm, seed);
            })
        });
        let report = outcome.err().map(|it| *it.downcast::<String>().unwrap());
        match (fuse.filter(|_| fuse::has_blown()), report) {
            (None, None) => {}
            (Some(fuse), Some(report)) if fuse.explains(&report) => {}
            (fuse, report) => panic!("seed {seed} with {fuse:?} ended with {report:?}"),
        }
    }
    println!("{PASSED}");
}

fn on_these_ranks(comm: &Comm) {
    for seed in seeds() {
        println!("seed {seed}");
        run(comm, seed);
    }
    println!("{PASSED}");
}

fn until_a_panic(comm: &Comm) {
    Fuse::new(&mut Rng::with_seed(seeds().start), comm.size()).light(comm);
    (seeds().start..u64::MAX).for_each(|seed| run(comm, seed));
}

fn run(comm: &Comm, seed: u64) {
    let steps = if comm.size() > 8 { 3 } else { 10 };
    (0..steps).for_each(|nth| Step::new(comm, mix(seed, nth), 0).run());
}

fn mix(a: u64, b: u64) -> u64 {
    Rng::with_seed(a.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ b).u64(..)
}

/// An element that steps move: a plain one, or one with padding that needs a check.
trait Sample: Element + Default + PartialEq + Debug {
    fn of(bits: u64) -> Self;
}

impl Sample for u64 {
    fn of(bits: u64) -> Self {
        bits
    }
}

impl Sample for (bool, u32) {
    fn of(bits: u64) -> Self {
        (bits >> 63 == 1, bits as u32)
    }
}

struct Step<'a> {
    comm: &'a Comm,
    /// The same on every rank.
    salt: u64,
    depth: u32,
    nested: Cell<u64>,
}

impl<'a> Step<'a> {
    const DEEPEST: u32 = 3;

    fn new(comm: &'a Comm, salt: u64, depth: u32) -> Self {
        Self {
            comm,
            salt,
            depth,
            nested: Cell::new(0),
        }
    }

    fn run(&self) {
        type Checked = (bool, u32);
        let kinds: [fn(&Step<'_>); 18] = [
            messages::shifts::<u64>,
            messages::shifts::<u64>,
            messages::shifts::<Checked>,
            messages::wildcards,
            messages::stencil,
            collectives::movement::<u64>,
            collectives::movement::<Checked>,
            collectives::reduction,
            collectives::reduction,
            collectives::persistent,
            plans::ghosts,
            plans::halo::<u64>,
            plans::transpose::<u64>,
            plans::transpose::<Checked>,
            heap::access::<u64>,
            heap::access::<Checked>,
            split_up,
            split_up,
        ];
        kinds[mix(self.salt, 0) as usize % kinds.len()](self);
    }

    /// Runs further steps. Every rank must call it equally often.
    fn meanwhile(&self) {
        fuse::tick(fuse::Site::Window);
        let salt = mix(self.salt, 1000 + self.nested.replace(self.nested.get() + 1));
        for nth in 0..(salt % 3).min((Self::DEEPEST - self.depth).into()) {
            Step::new(self.comm, mix(salt, nth), self.depth + 1).run();
        }
    }

    /// Choices that every rank makes alike.
    fn shared(&self) -> Rng {
        Rng::with_seed(self.salt)
    }

    /// Choices that are this rank's own.
    fn choices_of(&self, rank: usize) -> Rng {
        Rng::with_seed(mix(self.salt, 1 + rank as u64))
    }

    fn own(&self) -> Rng {
        Rng::with_seed(self.choices_of(self.comm.rank()).u64(..))
    }

    fn value<T: Sample>(&self, stream: usize, index: usize) -> T {
        let start = self.salt.wrapping_add(stream as u64);
        T::of(
            (start.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ index as u64)
                .wrapping_mul(0xd129_0d3b_5f3c_9e4b),
        )
    }

    fn values<T: Sample>(&self, stream: usize, len: usize) -> Vec<T> {
        (0..len).map(|index| self.value(stream, index)).collect()
    }

    /// A length in words, often near one at which a transport or a collective changes its method.
    /// Where a rank holds `copies` such buffers, it is shorter.
    fn len(&self, random: &mut Rng, copies: usize) -> usize {
        let len = match random.u8(..8) {
            0..3 => random.usize(..4),
            3 | 4 => random.usize(..100),
            5 | 6 => random.choice([128, 512, 2048, 7936, 8192]).unwrap() + random.usize(..3) - 1,
            _ => random.usize(..40_000),
        };
        len.min(160_000 / (copies * self.comm.size().max(4)))
    }

    #[track_caller]
    fn check<T: PartialEq + Debug>(&self, got: &[T], wanted: &[T]) {
        assert_eq!(got.len(), wanted.len());
        if let Some(at) = std::iter::zip(got, wanted).position(|(got, wanted)| got != wanted) {
            panic!(
                "at {at} of {}: {:?}, not {:?}",
                got.len(),
                got[at],
                wanted[at]
            );
        }
    }
}

/// Parts of the ranks run steps of their own, some on MPI's collectives.
fn split_up(step: &Step<'_>) {
    let (mut random, comm) = (step.shared(), step.comm);
    let colors = random.usize(1..4);
    let place = |rank| {
        let mut random = step.choices_of(rank);
        (random.usize(..colors), random.usize(..3), rank)
    };
    let (color, key, _) = place(comm.rank());
    let part = comm.split(color, key);
    if random.bool() {
        part.set_hints(&Hints::new().engine(CollectiveEngine::Native));
    }
    let mut members: Vec<_> = (0..comm.size())
        .map(place)
        .filter(|it| it.0 == color)
        .collect();
    members.sort_unstable();
    let mut ranks = vec![0; part.size()];
    allgather!(part, &comm.rank(), &mut ranks);
    step.check(&ranks, &members.iter().map(|it| it.2).collect::<Vec<_>>());
    for nth in 0..if step.depth < Step::DEEPEST { 3 } else { 0 } {
        Step::new(
            &part,
            mix(step.salt, 100 + 3 * color as u64 + nth),
            step.depth + 1,
        )
        .run();
    }
}
