//! Starting ranks, and seeing them to their end.

mod exit;
mod foreign;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "mpi")]
mod swap;
mod threads;

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{self, Config, MOST_THREAD_RANKS};
use crate::engine::Engine;
use crate::failure::{Failure, as_rank, describe_panic, watch_panics};
use crate::observe::TraceFile;
use crate::transport::threads::Fabric;
#[cfg(feature = "mpi")]
pub use crate::{config::wants_processes, transport::mpi::Running};
#[cfg(feature = "mpi")]
pub use mpi::{abort, attach, close_at_finalize, duplicate, run_processes, start_mpi};

thread_local! {
    static CHECKS: Cell<bool> = const { Cell::new(false) };
}

/// All that the environment asks for.
struct Settings {
    config: Config,
    trace: Option<Arc<TraceFile>>,
}

impl Settings {
    fn from_env() -> Result<Self, Failure> {
        watch_panics();
        let config = Config::from_env().map_err(Failure::of_job)?;
        let trace = config::trace_path().map(|path| TraceFile::open(&path));
        let trace = trace.transpose().map_err(Failure::of_job)?;
        Ok(Self { config, trace })
    }
}

/// Tells an engine's events from those of any other in the same trace.
fn job_number() -> u64 {
    RandomState::new().hash_one(())
}

/// Waits for other threads for no longer than `grace`. Says whether they `are_done`.
fn finish_within(grace: Duration, are_done: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + grace;
    while !are_done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

/// Whether `MDMP_CHECK` is on for this rank.
#[inline]
pub fn checks_enabled() -> bool {
    CHECKS.get()
}

/// Runs `program` as a whole job of `MDMP_RANKS` threads, and returns rank 0's value.
pub fn run_job<T>(program: impl Fn(&Rc<Engine>) -> T + Sync) -> T {
    let settings = Settings::from_env().unwrap_or_else(|failure| foreign::exit_as_one(&failure));
    if settings.config.ranks.is_none() {
        foreign::refuse_launch(None);
    }
    threads::run(settings, program)
}

/// Runs `program` on `ranks` threads, and returns their values. A failure is a panic, since this may be one test of many.
#[track_caller]
pub fn run_threads<T: Send>(ranks: usize, program: impl Fn(&Rc<Engine>) -> T + Sync) -> Vec<T> {
    assert!(
        (1..=MOST_THREAD_RANKS).contains(&ranks),
        "mdmp: run_threads was asked for {ranks} ranks, but it runs from 1 to {MOST_THREAD_RANKS}."
    );
    match Settings::from_env().and_then(|settings| threads::run_all(ranks, settings, program)) {
        Ok(values) => values,
        Err(failure) => panic!("{}", failure.message),
    }
}

/// Runs one rank until all have finished. Returns `None` once the job's failure is on record.
///
/// Ranks that are threads have a `fabric`.
fn run_rank<T>(
    engine: &Rc<Engine>,
    fabric: Option<&Arc<Fabric>>,
    program: impl FnOnce() -> T,
) -> Option<T> {
    let outer_checks = CHECKS.replace(engine.config().check);
    let value = as_rank(fabric.map(|it| &it.fate), engine.size() > 1, || {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = exit::watched(engine, fabric, program);
            Engine::close(&[Rc::clone(engine)]);
            value
        }));
        let fail = |payload: Box<_>| engine.abandon(|| describe_panic(Some(&*payload)));
        outcome.map_err(fail).ok()
    });
    CHECKS.set(outer_checks);
    value
}
