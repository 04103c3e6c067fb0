//! The `main` of a compiled batch.
//!
//! It announces each run on standard output before it starts, and dies at the first fault. The last
//! line then says which program failed and how, even after a crash.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, panic, process, thread};

use super::Outcome;
use super::panics::text_of;
use super::world::{Inputs, World};

/// Far longer than any program takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(20);
/// A row of this many `f64` is too long to be batched or sent eagerly.
const LONG_ROW: usize = 520;
/// A job that a panic ends may first wait a second for its transfers. Once is enough.
const SLOW_END: Duration = Duration::from_millis(900);

type Entry = fn(&mut World<'_>) -> Outcome;

/// A program's number in the batch, its seed, and its plain and annotated forms.
pub struct Case(pub usize, pub u64, pub Entry, pub Entry);

/// Runs the cases whose number is at least the first command-line argument.
pub fn run(cases: &[Case], unwinds: bool) {
    if unwinds {
        // These programs mean to panic, and `compare` prints the reports that matter.
        panic::set_hook(Box::new(|_| {}));
    }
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
            n: random.usize(4..=12) + if ranks == long { LONG_ROW } else { 0 },
            k: random.usize(..1 << 16),
        };
        let mut launch = |stage: &str, entry: Entry, check: usize| {
            let delivery = random.u32(..);
            set("MDMP_SEED", &delivery.to_string());
            set("MDMP_CHECK", &check.to_string());
            println!(
                "{number} {stage} {ranks} ranks, {inputs:?}, MDMP_CHECK={check} MDMP_SEED={delivery}"
            );
            let rank = |comm: &_| {
                let mut world = World::new(comm, inputs);
                (entry(&mut world), world.digests(), world.panic.take())
            };
            panic::catch_unwind(|| mdmp::run_threads(ranks, rank)).map_err(|it| text_of(&*it))
        };
        let expected = launch("plain", plain, 1).unwrap_or_else(|report| die(&report));
        let check = (ranks + checked) % 2;
        let start = Instant::now();
        let actual = match launch("annotated", annotated, check) {
            Ok(actual) => actual,
            Err(report) => {
                // A caught panic may end the job, if the report names it.
                let mut panics = expected.iter().filter_map(|rank| rank.2.as_ref());
                if !panics.any(|text| report.contains(text)) {
                    die(&report);
                }
                if start.elapsed() > SLOW_END {
                    return;
                }
                continue;
            }
        };
        let Some(rank) = (0..ranks).find(|&rank| expected[rank] != actual[rank]) else {
            continue;
        };
        let (expected, actual) = (&expected[rank], &actual[rank]);
        let buffers = std::iter::zip(&expected.1, &actual.1).filter(|(a, b)| a != b);
        let result = (expected.0 != actual.0).then_some("the result");
        let names: Vec<_> = buffers.map(|(a, _)| a.0).chain(result).collect();
        println!("{number} differs {ranks} ranks, {inputs:?}, MDMP_CHECK={check}");
        die(&format!("rank {rank} differs in: {}", names.join(", ")));
    }
}

fn die(report: &str) -> ! {
    eprintln!("{report}");
    process::exit(1)
}

fn set(name: &str, value: &str) {
    // SAFETY: between jobs the only other threads are the watchdog and rayon's idle workers, which
    // read no variable.
    unsafe { env::set_var(name, value) };
}
