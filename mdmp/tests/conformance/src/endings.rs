//! However a job ends early, it says why, and does not pass for a success.

use std::time::Duration;

use mdmp::prelude::*;

use crate::harness::{Case, case, program};

const EXIT: &str = "CONFORMANCE_EXIT";

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case!(one_rank_exits).fails_with(&["rank 1 of 2: called `exit(0)`"]),
        case!(an_abort_has_a_code_that_a_shell_reads_as_0).fails_with(&["code 256"]),
        case!(a_destructor_communicates_after_a_mistake).fails_with(&["names rank 7"]),
        case!(a_destructor_communicates_after_a_panic).fails_with(&["the input file is missing"]),
        case!(a_destructor_exits_after_a_mistake).fails_with(&["names rank 7"]),
    ];
    if cfg!(feature = "mpi") {
        let leaves = |how, call| program!(a_rank_leaves_pmi).with(how).fails_with(&[call]);
        cases.extend([
            leaves(&[(EXIT, "0")], "rank calls MPI_Abort(1)"),
            leaves(&[(EXIT, "3")], "rank calls MPI_Abort(3)"),
            leaves(&[(EXIT, "by a panic")], "rank calls MPI_Abort(134)"),
        ]);
    } else {
        cases.push(program!(a_panic_aborts));
        cases.extend(
            [case!(all_ranks_exit), case!(the_last_rank_to_finish_exits)]
                .map(|it| it.alone().on(3..=3)),
        );
    }
    cases
}

fn one_rank_exits(comm: &Comm) {
    if comm.rank() == 1 {
        std::process::exit(0);
    }
    std::thread::sleep(Duration::from_secs(1000));
}

/// With the variables of `srun --mpi=pmi2`, under which only `MPI_Abort` ends a job.
fn a_rank_leaves_pmi() {
    for name in ["PMI_RANK", "PMI_JOBID"] {
        if std::env::var_os(name).is_none() {
            // SAFETY: no other thread has started.
            unsafe { std::env::set_var(name, "0") };
        }
    }
    mdmp::run(|comm| {
        if comm.rank() == 1 {
            let _abort = OnDrop(|| std::process::abort());
            std::process::exit(std::env::var(EXIT).unwrap().parse().unwrap());
        }
        barrier!(comm);
    });
}

/// Takes the place of the library's own, as a profiler would.
#[cfg(feature = "mpi")]
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Abort(comm: mdmp::mpi::ffi::MPI_Comm, code: i32) -> i32 {
    if std::env::var_os(EXIT).is_some() {
        eprintln!("a rank calls MPI_Abort({code})");
        // The launcher has time to pass that line on.
        std::thread::sleep(Duration::from_millis(200));
    }
    // SAFETY: the caller's arguments.
    unsafe { mdmp::mpi::ffi::PMPI_Abort(comm, code) }
}

fn all_ranks_exit(comm: &Comm) {
    barrier!(comm);
    std::process::exit(0);
}

fn the_last_rank_to_finish_exits(comm: &Comm) {
    barrier!(comm);
    if comm.rank() == 0 {
        std::process::exit(0);
    }
}

fn an_abort_has_a_code_that_a_shell_reads_as_0(comm: &Comm) {
    comm.abort(256);
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn a_destructor_communicates_after_a_mistake(comm: &Comm) {
    let _farewell = OnDrop(|| barrier!(comm));
    send!(comm, &0, to = (comm.rank() == 1).then_some(7));
    allreduce!(comm, &mut 1.0, op = Sum);
}

/// The other rank finds a barrier where it expects a sum.
fn a_destructor_communicates_after_a_panic(comm: &Comm) {
    let _farewell = OnDrop(|| barrier!(comm));
    assert!(comm.rank() == 0, "the input file is missing");
    allreduce!(comm, &mut 1.0, op = Sum);
}

/// As with `panic = "abort"`. The harness takes a signal for a crash, so this starts the job itself.
fn a_panic_aborts() {
    if std::env::var_os("IS_THE_JOB").is_some() {
        return mdmp::run(|comm| {
            let _abort = OnDrop(|| std::process::abort());
            assert!(comm.rank() == 0, "the input file is missing");
            barrier!(comm);
        });
    }
    let mut job = std::process::Command::new(std::env::current_exe().unwrap());
    let output = job.env("IS_THE_JOB", "1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code().is_none() && said.contains("the input file is missing"),
        "{output:?}"
    );
}

/// Only a report that comes before the unwinding can be seen.
fn a_destructor_exits_after_a_mistake(comm: &Comm) {
    let _farewell = OnDrop(|| {
        std::thread::sleep(Duration::from_millis(300));
        std::process::exit(3)
    });
    send!(comm, &0, to = 7);
}
