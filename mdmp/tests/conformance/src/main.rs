//! The conformance suite. Without the feature `mpi` its cases run on threads. With it they run under
//! the launcher that `MDMP_TEST_LAUNCHER` names, or else `mpirun`.

mod allocations;
mod batches;
mod buffers;
mod cancelling;
mod collectives;
mod communicators;
mod computing;
mod elements;
mod endings;
mod exact;
mod faults;
mod fields;
mod files;
mod flow;
mod grid;
mod harness;
mod heap;
#[cfg(feature = "mpi")]
mod hosts;
#[cfg(feature = "mpi")]
mod interop;
mod leaks;
#[cfg(feature = "mpi")]
mod libraries;
mod managed;
mod mistakes;
mod objects;
mod observing;
mod plans;
mod point_to_point;
mod regions;
mod reports;
mod safety;
mod sparse;
mod starting;
mod stress;
mod surface;

fn main() {
    let groups = [
        allocations::cases(),
        batches::cases(),
        buffers::cases(),
        cancelling::cases(),
        collectives::cases(),
        communicators::cases(),
        computing::cases(),
        elements::cases(),
        endings::cases(),
        exact::cases(),
        sparse::cases(),
        fields::cases(),
        files::cases(),
        flow::cases(),
        faults::cases(),
        grid::cases(),
        heap::cases(),
        #[cfg(feature = "mpi")]
        hosts::cases(),
        #[cfg(feature = "mpi")]
        interop::cases(),
        leaks::cases(),
        #[cfg(feature = "mpi")]
        libraries::cases(),
        managed::cases(),
        mistakes::cases(),
        objects::cases(),
        observing::cases(),
        point_to_point::cases(),
        plans::cases(),
        regions::cases(),
        reports::cases(),
        safety::cases(),
        starting::cases(),
        stress::cases(),
        surface::cases(),
    ];
    harness::main(groups.into_iter().flatten().collect());
}
