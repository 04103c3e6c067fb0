//! What is done about an MPI library other than the one that the program was built with.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use super::foreign;
use crate::config;
use crate::failure::Failure;
use crate::transport::mpi::{Communicator, Swap};

fn unmeant() -> Option<Swap> {
    let is_meant = config::allows_any_mpi()
        .unwrap_or_else(|error| foreign::exit_as_one(&Failure::of_job(error)));
    Swap::find().filter(|_| !is_meant)
}

/// Ends the process if the library would crash on the program's handles. Call it before MPI starts.
pub(super) fn refuse_incompatible() {
    if let Some(swap) = unmeant().filter(|swap| !swap.is_compatible) {
        // Only some nodes may have it, so every process reports.
        Failure::of_job(swap.report).exit();
    }
}

/// Has the lowest rank with such a library say so, once. Collective.
pub(super) fn warn(ranks: &Communicator) {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    let is_first = !HAS_LOOKED.swap(true, Ordering::Relaxed);
    let swap = is_first.then(unmeant).flatten();
    let is_reporter = ranks.lowest(swap.is_some()) == Some(ranks.rank());
    if let Some(Swap { report, .. }) = swap.filter(|_| is_reporter) {
        let rank = Communicator::world().rank();
        let warning = format!("mdmp: warning: on rank {rank}, {report}\n");
        _ = std::io::stderr().write_all(warning.as_bytes());
    }
}
