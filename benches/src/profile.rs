//! What `MDMP_PROFILE=1` costs.

use mdmp::prelude::*;
use mpi::traits::Communicator;

use crate::harness::{Bench, Job};
use crate::stencil::Band;

/// Runs `start` with these variables set.
pub fn with_variables<T>(variables: &[(&str, &str)], start: impl FnOnce() -> T) -> T {
    let old: Vec<_> = variables.iter().map(|it| std::env::var_os(it.0)).collect();
    for (variable, value) in variables {
        // SAFETY: no other thread reads the environment once MPI and mdmp have started.
        unsafe { std::env::set_var(variable, value) };
    }
    let started = start();
    for ((variable, _), old) in variables.iter().zip(old) {
        // SAFETY: as above.
        unsafe {
            match old {
                Some(value) => std::env::set_var(variable, value),
                None => std::env::remove_var(variable),
            }
        }
    }
    started
}

/// A second engine on the same ranks, started with a variable set. It lasts as long as MPI.
pub fn twin_with(comm: &Comm, variable: &str, value: &str) -> Comm {
    let twin = comm.as_mpi().expect("ranks are processes").duplicate();
    with_variables(&[(variable, value)], || Comm::from_mpi(&twin))
}

/// The loop of the heat2d example, on its default plate and on a larger one.
pub fn cost(bench: &Bench) {
    let [plain, profiled] = ["0", "1"].map(|value| twin_with(bench.comm, "MDMP_PROFILE", value));
    for (side, steps) in [(512, 100), (2048, 6)] {
        let job = Job {
            title: format!("The profile's cost to heat2d on {side} × {side} cells"),
            steps,
            repeats: 101,
            seconds: 4.0,
            reset: &|band: &mut Band| band.reset(plain.rank()),
            answer: &Band::answer,
            variants: &[
                ("without", &|band| band.annotated(&plain, steps)),
                ("with", &|band| band.annotated(&profiled, steps)),
            ],
            partial: &[],
        };
        let mut band = Band::new(&plain, side / plain.size(), side + 2);
        bench
            .compare(&mut band, &job)
            .ratio("with", "without", Some(1.02));
    }
}
