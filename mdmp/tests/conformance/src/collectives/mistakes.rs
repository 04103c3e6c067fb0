//! Ranks that disagree end the job even without `MDMP_CHECK`, and before MPI sees their call.

use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Hints};

use crate::harness::{Case, LARGE, case};

const HERE: &str = "at mdmp/tests/conformance/src/collectives/mistakes.rs:";
const UNCHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "0")];
const NATIVE: &[(&str, &str)] = &[("MDMP_COLLECTIVES", " Native"), ("MDMP_CHECK", "0")];

pub fn cases() -> Vec<Case> {
    let same = "All ranks must make the same collective calls";
    let mut cases = vec![
        case!(roots_differ)
            .fails_with(&["never received", "bcast! (root = 1)"])
            .with(UNCHECKED),
        case!(methods_differ)
            .fails_with(&["allreduce!", HERE, same])
            .with(UNCHECKED),
        case!(native_lengths_differ)
            .fails_with(&["20000 × f64", "2000000 × f64", HERE, same])
            .with(NATIVE),
    ];
    if has_native_requests() {
        cases.push(case!(engines_differ).fails_with(&["deadlock", "never received", "bcast_init"]));
    }
    cases
}

/// With another library, requests are portable whatever the hints say.
#[cfg(feature = "mpi")]
fn has_native_requests() -> bool {
    let library = mdmp::mpi::environment::library_version().unwrap();
    library.starts_with("Open MPI") || library.starts_with("MPICH")
}

#[cfg(not(feature = "mpi"))]
fn has_native_requests() -> bool {
    false
}

fn roots_differ(comm: &Comm) {
    bcast!(comm, &mut 1, root = comm.rank());
}

/// One rank sends its whole vector, and the other half of one twice as long.
fn methods_differ(comm: &Comm) {
    allreduce!(comm, &mut vec![0.0; (LARGE / 4) << comm.rank()], op = Sum);
}

/// MPI would write past the end of the buffer.
fn native_lengths_differ(comm: &Comm) {
    let len = [100 * LARGE, LARGE][comm.rank()];
    bcast!(comm, &mut vec![0.0; len], root = 0);
}

/// This also shows that the library's persistent calls have been found.
fn engines_differ(comm: &Comm) {
    let engine = [CollectiveEngine::Portable, CollectiveEngine::Native][comm.rank()];
    let request = comm.bcast_init::<u8>(1, 0, &Hints::new().engine(engine));
    request.unwrap().start().wait();
}
