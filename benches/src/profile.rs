//! What `MDMP_PROFILE=1` costs.

use mdmp::mpi::traits::Communicator;
use mdmp::prelude::*;

use crate::harness::{Bench, Job};
use crate::stencil::Band;

/// A second engine on the same ranks, started with a variable set. It lasts as long as MPI.
pub fn twin_with(comm: &Comm, variable: &str, value: &str) -> Comm {
    // SAFETY: no other thread reads the environment once MPI and mdmp have started.
    unsafe { std::env::set_var(variable, value) };
    let twin = Comm::from_mpi(&comm.as_mpi().expect("ranks are processes").duplicate());
    // SAFETY: as above.
    unsafe { std::env::remove_var(variable) };
    twin
}

/// The loop of the heat2d example, on its default plate and on a larger one.
pub fn cost(bench: &Bench) {
    let [plain, profiled] = ["0", "1"].map(|value| twin_with(bench.comm, "MDMP_PROFILE", value));
    for (side, steps) in [(512, 100), (2048, 6)] {
        let job = Job {
            title: format!("The profile's cost to heat2d on {side} × {side} cells"),
            steps,
            repeats: 101,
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
