//! The `main` of a compiled batch.
//!
//! It announces each run on standard output before it starts, and dies at the first fault. The last
//! line then says which program failed and how, even after a crash.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, process, thread};

use super::Outcome;
use super::world::{Inputs, World};

/// Far longer than any program takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(20);
/// A row of this many `f64` is too long to be batched or sent eagerly.
const LONG_ROW: usize = 520;

type Entry = fn(&mut World<'_>) -> Outcome;

/// A program's number in the batch, its seed, and its plain and annotated forms.
pub struct Case(pub usize, pub u64, pub Entry, pub Entry);

/// Runs the cases whose number is at least the first command-line argument.
pub fn run(cases: &[Case]) {
    let first = env::args().nth(1).map_or(0, |number| {
        number.parse().expect("the argument is a case's number")
    });
    let (heartbeat, watchdog) = mpsc::channel();
    thread::spawn(move || {
        let silence =
            std::iter::repeat_with(|| watchdog.recv_timeout(PATIENCE)).find_map(Result::err);
        if silence == Some(RecvTimeoutError::Timeout) {
            eprintln!("still running after {PATIENCE:?}");
            process::exit(1);
        }
    });
    for case in cases.iter().filter(|case| case.0 >= first) {
        heartbeat.send(()).expect("the watchdog is running");
        compare(case);
    }
}

fn compare(&Case(number, seed, plain, annotated): &Case) {
    let mut random = fastrand::Rng::with_seed(!seed);
    let (long, checked) = (random.usize(1..=4), random.usize(..2));
    for ranks in 1..=4 {
        let inputs = Inputs {
            m: random.usize(4..=if ranks == long { 5 } else { 12 }),
            n: random.usize(4..8) + if ranks == long { LONG_ROW } else { 0 },
            k: random.usize(..1 << 16),
        };
        let mut launch = |stage: &str, entry: Entry, check: usize| {
            let delivery = random.u32(..);
            set("MDMP_SEED", &delivery.to_string());
            set("MDMP_CHECK", &check.to_string());
            println!(
                "{number} {stage} {ranks} ranks, {inputs:?}, MDMP_CHECK={check} MDMP_SEED={delivery}"
            );
            mdmp::run_threads(ranks, |comm| {
                let mut world = World::new(comm, inputs);
                (entry(&mut world), world.digests())
            })
        };
        let expected = launch("plain", plain, 1);
        let check = (ranks + checked) % 2;
        let actual = launch("annotated", annotated, check);
        let Some(rank) = (0..ranks).find(|&rank| expected[rank] != actual[rank]) else {
            continue;
        };
        let (expected, actual) = (&expected[rank], &actual[rank]);
        let buffers = std::iter::zip(&expected.1, &actual.1).filter(|(a, b)| a != b);
        let result = (expected.0 != actual.0).then_some("the result");
        let names: Vec<_> = buffers.map(|(a, _)| a.0).chain(result).collect();
        println!("{number} differs {ranks} ranks, {inputs:?}, MDMP_CHECK={check}");
        eprintln!("rank {rank} differs in: {}", names.join(", "));
        process::exit(1);
    }
}

fn set(name: &str, value: &str) {
    // SAFETY: between jobs the only other thread is the watchdog, which reads no variable.
    unsafe { env::set_var(name, value) };
}
