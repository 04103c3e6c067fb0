//! However a job ends early, it says why, and does not pass for a success.

use std::time::Duration;

use mdmp::prelude::*;

use crate::harness::{Case, case, program};

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case!(one_rank_exits).fails_with(&["rank 1 of 2: called `exit(0)`"]),
        case!(an_abort_has_a_code_that_a_shell_reads_as_0).fails_with(&["code 256"]),
        case!(a_destructor_communicates_after_a_mistake).fails_with(&["names rank 7"]),
        case!(a_destructor_communicates_after_a_panic).fails_with(&["the input file is missing"]),
        case!(a_destructor_exits_after_a_mistake).fails_with(&["names rank 7"]),
    ];
    if !cfg!(feature = "mpi") {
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
