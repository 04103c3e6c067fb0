//! `run`, `run_threads` and the environment.

use std::panic::catch_unwind;
use std::rc::Rc;

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, program};

pub fn cases() -> Vec<Case> {
    let sum = program!(run_returns_a_value_that_is_not_send);
    let mut cases = vec![
        sum.clone().says(&["rank 0 of 2 has 3"]),
        sum.clone()
            .on(1..=1)
            .with(&[("MDMP_RANKS", " 3 "), ("MDMP_PROGRESS", " Poll")])
            .says(&["rank 0 of 3 has 6"]),
        sum.clone()
            .with(&[("MDMP_PROGRESS", "THREAD")])
            .says(&["rank 0 of 2 has 3"]),
        sum.clone()
            .with(&[("MDMP_RANKS", "two")])
            .fails_with(&["MDMP_RANKS is \"two\"", "from 1 to"]),
        sum.clone()
            .with(&[("MDMP_PROGRESS", "fast")])
            .fails_with(&["MDMP_PROGRESS", "auto, poll, thread, none"]),
        program!(a_communicator_outlives_its_run)
            .fails_with(&["dropped one", "used after its run has ended"]),
        program!(run_threads_panics_with_the_ranks_message).on(1..=1),
    ];
    if !cfg!(feature = "mpi") {
        cases.extend([
            sum.clone()
                .on(1..=1)
                .with(&[("MDMP_RANKS", "")])
                .says(&["rank 0 of 1 has 1"]),
            sum.clone()
                .with(&[("MDMP_RANKS", ""), ("SLURM_STEP_NUM_TASKS", "4")])
                .fails_with(&["srun started 4 processes", "feature `mpi`"]),
            // A batch script, the shell of `srun --pty`, and `mpirun -n 1` in an allocation.
            sum.clone()
                .with(&[("MDMP_RANKS", ""), ("SLURM_NTASKS", "4")])
                .says(&["rank 0 of 1"]),
            sum.clone()
                .with(&[
                    ("MDMP_RANKS", ""),
                    ("SLURM_STEP_NUM_TASKS", "4"),
                    ("SLURM_PTY_PORT", "1"),
                ])
                .says(&["rank 0 of 1"]),
            sum.clone()
                .with(&[
                    ("MDMP_RANKS", ""),
                    ("SLURM_STEP_NUM_TASKS", "4"),
                    ("PMI_SIZE", "1"),
                ])
                .says(&["rank 0 of 1"]),
            sum.with(&[("MDMP_RANKS", ""), ("PMI_SIZE", "4")])
                .fails_with(&["started 4 processes", "feature `mpi`"]),
            program!(a_seed_replays_its_order).on(1..=1),
            program!(hundreds_of_ranks_run).on(1..=1),
        ]);
    }
    cases
}

fn run_returns_a_value_that_is_not_send() {
    let (rank, size, sum) = *mdmp::try_run(|comm| {
        let (before, mut sum) = (comm.wtime(), comm.rank() + 1);
        allreduce!(comm, &mut sum, op = Sum);
        assert!(comm.wtime() >= before);
        Ok::<_, String>(Rc::new((comm.rank(), comm.size(), sum)))
    });
    println!("rank {rank} of {size} has {sum}");
}

fn a_communicator_outlives_its_run() {
    let (one, other) = mdmp::run(|comm| (comm.duplicate(), comm.split(0, 0)));
    drop(one);
    println!("dropped one");
    barrier!(other);
}

fn run_threads_panics_with_the_ranks_message() {
    let message_of = |program: fn(&Comm)| {
        let panic = catch_unwind(|| mdmp::run_threads(3, program)).unwrap_err();
        *panic.downcast::<String>().unwrap()
    };
    let message = message_of(|comm| {
        assert!(comm.rank() != 2, "out of cheese");
        recv!(comm, &mut vec![0.0; LARGE], from = 2);
    });
    assert!(
        message
            .starts_with("mdmp: rank 2 of 3: panicked at mdmp/tests/conformance/src/starting.rs:"),
        "{message}"
    );
    assert!(message.ends_with("out of cheese"), "{message}");
    let (line, message) = (line!(), message_of(|comm| send!(comm, &0, to = 3)));
    assert!(
        message.contains(&format!(
            "send! at mdmp/tests/conformance/src/starting.rs:{line} "
        )) || message.contains(&format!(":{} ", line + 1)),
        "{message}"
    );
    assert_eq!(mdmp::run_threads(3, Comm::rank), [0, 1, 2]);
}

fn a_seed_replays_its_order() {
    let order = |seed: u64| {
        // SAFETY: no other thread runs between two jobs.
        unsafe { std::env::set_var("MDMP_SEED", seed.to_string()) };
        mdmp::run_threads(5, |comm| {
            (0..4).for_each(|_| send!(comm, &comm.rank(), to = 0));
            let mut order = vec![0_usize; if comm.rank() == 0 { 20 } else { 0 }];
            order
                .iter_mut()
                .for_each(|slot| recv!(comm, slot, from = Any));
            order
        })
    };
    // A rank that the system holds up for long lets frames go early, so a rare run may differ.
    let replayed = (0..20).filter(|&seed| order(seed) == order(seed)).count();
    assert!(replayed >= 17, "{replayed} of 20 seeds replayed");
    let orders: std::collections::HashSet<_> = (0..10).map(order).collect();
    assert_eq!(orders.len(), 10);
}

fn hundreds_of_ranks_run() {
    let sums = mdmp::run_threads(256, |comm| {
        let (row, mut sum) = (comm.split(comm.rank() / 16, 0), comm.rank());
        allreduce!(row, &mut sum, op = Sum);
        sum
    });
    assert!(
        sums.iter()
            .enumerate()
            .all(|(rank, &sum)| sum == rank / 16 * 256 + 120)
    );
}
