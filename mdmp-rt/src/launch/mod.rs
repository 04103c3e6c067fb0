//! Starting ranks, and seeing them to their end.

#[cfg(feature = "mpi")]
mod mpi;

use std::fmt::Display;
use std::rc::Rc;

use mdmp_engine::{Label, launch};

use crate::comm::Comm;

/// Runs `program` on every rank, and returns this process's value.
///
/// With the feature `mpi` the ranks are MPI processes: this initialises MPI or attaches to it, and
/// finalises only what it started. Without the feature there is one rank. In either build,
/// `MDMP_RANKS=n` runs `n` ranks as threads instead, and rank 0's value is returned.
///
/// A mistake or a panic on any rank ends the whole job with a message and a non-zero exit code.
#[track_caller]
pub fn run<T>(program: impl Fn(&Comm) -> T + Sync) -> T {
    #[cfg(feature = "mpi")]
    if launch::wants_processes() {
        return mpi::run(Label::here("run"), program);
    }
    launch::run_job(|engine| program(&Comm::whole(Rc::clone(engine))))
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
    launch::run_threads(ranks, |engine| program(&Comm::whole(Rc::clone(engine))))
}
