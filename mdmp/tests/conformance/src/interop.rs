//! mdmp beside the user's own rsmpi calls.

use mdmp::mpi::collective::SystemOperation;
use mdmp::mpi::topology::{Color, SimpleCommunicator};
use mdmp::mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use mdmp::mpi::{self, Threading};
use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, program, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(an_rsmpi_barrier_stands_inside_a_window).on(2..=4),
        case!(an_rsmpi_wildcard_takes_only_its_own).on(2..=4),
        case!(as_mpi_has_the_same_ranks),
        case!(an_rsmpi_barrier_stands_inside_a_window)
            .on(2..=2)
            .with(&[("MDMP_PROGRESS", "poll")]),
        case!(windows_hold_on_any_communicator_and_tag)
            .on(2..=2)
            .with(&[("MDMP_PROGRESS", "poll")]),
        program!(from_mpi_works_without_run)
            .on(1..=3)
            .says(&["finalised"]),
        program!(run_attaches_and_leaves_mpi_running).says(&["finalised"]),
        program!(threads_have_no_mpi).on(1..=1),
        program!(a_panic_unwinds_through_the_universe)
            .fails_with(&["rank 1 of 2: panicked", "out of cheese"]),
        program!(finalize_reports_a_lost_message).fails_with(&["never received 1 × u8"]),
        program!(run_cannot_restart_mpi).fails_with(&["MPI has been finalised"]),
        program!(settings_differ).fails_with(&["MDMP_SHARED_MEMORY differs between ranks"]),
        program!(run_cannot_restart_mpi)
            .with(&[("FOREIGN_LAUNCHER", "1")])
            .fails_with(&[
                "started 2 processes, but each finds itself alone",
                "Open MPI",
                "MPICH",
            ]),
    ]
}

/// Rank 0 cannot reach the barrier until rank 1, which is already in it, has taken its message.
fn an_rsmpi_barrier_stands_inside_a_window(comm: &Comm) {
    #[mdmp::distributed]
    fn receive(comm: &Comm, world: &SimpleCommunicator, inbox: &mut [f64], tag: u32) {
        recv!(comm, inbox, from = 0, tag = tag);
        world.barrier();
    }
    #[mdmp::distributed]
    fn send(comm: &Comm, world: &SimpleCommunicator, data: &[f64], tag: u32) {
        send!(comm, data, to = 1, tag = tag);
        world.barrier();
    }
    let world = SimpleCommunicator::world();
    for (len, tag) in [(1, 0), (1000, 1), (LARGE, 32_768), (50 * LARGE, u32::MAX)] {
        for annotated in [[false, true], [true, false], [true, true]] {
            let (data, mut inbox) = (values(0, 0, len), vec![0.0; len]);
            match (comm.rank(), annotated) {
                (0, [true, _]) => send(comm, &world, &data, tag),
                (1, [_, true]) => receive(comm, &world, &mut inbox, tag),
                (rank, _) => {
                    send!(comm, &data, to = (rank == 0).then_some(1), tag = tag);
                    recv!(comm, &mut inbox, from = (rank == 1).then_some(0), tag = tag);
                    world.barrier();
                }
            }
            assert!(comm.rank() != 1 || inbox == data);
        }
    }
}

/// MPI's tags are too few for each to have its own.
fn windows_hold_on_any_communicator_and_tag(comm: &Comm) {
    #[mdmp::distributed]
    fn receive(comm: &Comm, world: &SimpleCommunicator, inbox: &mut [f64], tag: u32) {
        recv!(comm, inbox, from = 0, tag = tag);
        world.barrier();
    }
    let world = SimpleCommunicator::world();
    for nth in 0..70 {
        let (copy, tag, mut inbox) = (comm.duplicate(), (nth as u32 % 2) << 30, vec![0.0; LARGE]);
        if comm.rank() == 0 {
            send!(copy, &values(0, nth, LARGE), to = 1, tag = tag);
            world.barrier();
        } else {
            receive(&copy, &world, &mut inbox, tag);
            assert!(inbox == values(0, nth, LARGE));
        }
    }
}

#[mdmp::distributed]
fn an_rsmpi_wildcard_takes_only_its_own(comm: &Comm) {
    let (world, (left, right)) = (SimpleCommunicator::world(), ring(comm));
    for len in [1, LARGE] {
        let (data, mut inbox) = (values(comm.rank(), 0, len), vec![0.0; len]);
        send!(comm, &data, to = right);
        recv!(comm, &mut inbox, from = left);
        world.process_at_rank(right as i32).send(&-1.0_f64);
        let (theirs, _) = world.any_process().receive::<f64>();
        assert!(theirs == -1.0 && inbox == values(left, 0, len));
    }
}

fn as_mpi_has_the_same_ranks(comm: &Comm) {
    let part = comm.split(comm.rank() % 2, comm.size() - comm.rank());
    for comm in [comm, &part, &part.duplicate()] {
        let mirror = comm.as_mpi().unwrap();
        assert_eq!(
            [mirror.rank(), mirror.size()],
            [comm.rank() as i32, comm.size() as i32]
        );
        let (mut theirs, mut ours) = (0, comm.rank());
        mirror.all_reduce_into(&comm.rank(), &mut theirs, SystemOperation::sum());
        allreduce!(Comm::from_mpi(mirror), &mut ours, op = Sum);
        assert_eq!(ours, theirs);
    }
}

fn from_mpi_works_without_run() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let comm = Comm::from_mpi(&world);
    let half = world
        .split_by_color(Color::with_value(world.rank() % 2))
        .unwrap();
    let part = Comm::from_mpi(&half);
    drop(half);
    let (left, right) = ring(&comm);
    for step in 0..3000 {
        let mut got = 0;
        send!(Comm::from_mpi(&world), &step, to = right);
        recv!(comm, &mut got, from = left);
        assert_eq!(got, step);
    }
    // A send on one engine must not hang while its receiver waits on the other.
    let (mut inbox, mut count) = (vec![0.0; LARGE], 1);
    send!(comm, &values(comm.rank(), 0, LARGE), to = right);
    allreduce!(part, &mut count, op = Sum);
    recv!(comm, &mut inbox, from = left);
    assert!(inbox == values(left, 0, LARGE) && count == part.size());
    drop(universe);
    drop((comm, part));
    println!("finalised");
}

fn run_attaches_and_leaves_mpi_running() {
    let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
    for _ in 0..3 {
        let total = mdmp::run(|comm| {
            let mut total = 1;
            allreduce!(comm, &mut total, op = Sum);
            total
        });
        assert_eq!(total, universe.world().size());
        universe.world().barrier();
    }
    drop(universe);
    println!("finalised");
}

fn threads_have_no_mpi() {
    assert_eq!(
        mdmp::run_threads(2, |comm| comm.duplicate().as_mpi().is_none()),
        [true; 2]
    );
    assert!(!mpi::environment::is_initialized());
}

fn a_panic_unwinds_through_the_universe() {
    let universe = mpi::initialize().unwrap();
    let comm = Comm::from_mpi(&universe.world());
    assert!(comm.rank() != 1, "out of cheese");
    universe.world().barrier();
}

fn finalize_reports_a_lost_message() {
    let universe = mpi::initialize().unwrap();
    send!(Comm::from_mpi(&universe.world()), &1_u8, to = 0);
}

fn run_cannot_restart_mpi() {
    mdmp::run(|_| ());
    mdmp::run(|_| ());
}

fn settings_differ() {
    let universe = mpi::initialize().unwrap();
    // SAFETY: none of MPI's threads reads the environment once it has started.
    unsafe { std::env::set_var("MDMP_SHARED_MEMORY", universe.world().rank().to_string()) };
    mdmp::run(|_| ());
}
