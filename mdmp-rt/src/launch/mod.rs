//! Starting ranks, and seeing them to their end.

#[allow(unsafe_code)]
mod exit;
mod foreign;
#[cfg(all(feature = "mpi", unix, not(miri)))]
#[allow(unsafe_code)]
mod leave;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "mpi")]
mod swap;
mod threads;
#[cfg(feature = "mpi")]
mod wrapped;

use std::cell::Cell;
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use crate::comm::Comm;
use crate::config::{self, Config, MOST_THREAD_RANKS};
use crate::engine::{Engine, Label};
use crate::failure::{Failure, describe_panic, holding_panics, watch_panics};
use crate::observe::TraceFile;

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

/// Whether `MDMP_CHECK` is on for this rank.
#[inline]
pub fn checks_enabled() -> bool {
    CHECKS.get()
}

/// Runs `program` on every rank, and returns this process's value.
///
/// With the feature `mpi` the ranks are MPI processes: this initialises MPI or attaches to it, and
/// finalises only what it started. Without the feature there is one rank. In either build,
/// `MDMP_RANKS=n` runs `n` ranks as threads instead, and rank 0's value is returned.
///
/// A mistake or a panic on any rank ends the whole job with a message and a non-zero exit code.
#[track_caller]
pub fn run<T>(program: impl Fn(&Comm) -> T + Sync) -> T {
    let settings = Settings::from_env();
    watch_panics();
    #[cfg(feature = "mpi")]
    if !config::wants_threads() {
        return mpi::run(settings, Label::here("run"), program);
    }
    let settings = settings.unwrap_or_else(|failure| foreign::exit_as_one(&failure));
    if settings.config.ranks.is_none() {
        foreign::refuse_launch(None);
    }
    threads::run(settings, program)
}

/// Like [`run`], for a program that can fail. An `Err` on any rank is printed with its rank, and
/// ends the job.
#[track_caller]
pub fn try_run<T, E: Display>(program: impl Fn(&Comm) -> Result<T, E> + Sync) -> T {
    let label = Label::here("try_run");
    run(|comm| {
        program(comm).unwrap_or_else(|error| {
            comm.engine()
                .fail(format_args!("{error:#}\n      returned to {label}."))
        })
    })
}

/// Runs `program` on `ranks` threads, in either build, and returns their values in rank order.
///
/// It may be called any number of times, and from several tests at once.
///
/// # Panics
///
/// If a rank panics or makes a mistake, with that rank's message.
#[track_caller]
pub fn run_threads<T: Send>(ranks: usize, program: impl Fn(&Comm) -> T + Sync) -> Vec<T> {
    assert!(
        (1..=MOST_THREAD_RANKS).contains(&ranks),
        "mdmp: run_threads was asked for {ranks} ranks, but it runs from 1 to {MOST_THREAD_RANKS}."
    );
    watch_panics();
    match Settings::from_env().and_then(|settings| threads::run_all(ranks, settings, program)) {
        Ok(values) => values,
        Err(failure) => panic!("{}", failure.message),
    }
}

/// Runs one rank until all have finished. Returns `None` once the job's failure is on record.
fn run_rank<T>(comm: &Comm, program: impl FnOnce(&Comm) -> T) -> Option<T> {
    let engine = &comm.0.engine;
    let outer_checks = CHECKS.replace(engine.config.check);
    let value = holding_panics(engine.size > 1, || {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let value = program(comm);
            Engine::close(&[Rc::clone(engine)]);
            value
        }));
        let fail = |payload: Box<_>| {
            engine.abandon(|| engine.failure(describe_panic(Some(&*payload))));
        };
        outcome.map_err(fail).ok()
    });
    CHECKS.set(outer_checks);
    value
}
