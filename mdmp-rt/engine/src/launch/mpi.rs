//! Ranks as MPI processes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use super::{CHECKS, Settings, foreign, job_number, run_rank, swap};
use crate::config::Config;
use crate::engine::Engine;
use crate::failure::{Failure, describe_panic};
use crate::label::Label;
use crate::observe::Timeline;
use crate::transport::mpi::{self, Communicator, Mark, Mpi, Running};

/// Runs this process's rank of a job. It initialises MPI or attaches to it, and finalises only what it started.
///
/// `wrap` [attaches](attach) an engine to the world, and returns it with whatever `program` needs.
pub fn run_processes<C, T>(
    wrap: impl FnOnce(&Communicator) -> (Rc<Engine>, C),
    program: impl FnOnce(&C) -> T,
) -> T {
    let _running = start_mpi();
    let world = Communicator::world();
    // The program may have wrapped the world itself, and finds that again afterwards.
    let earlier = Mark::on(world.rsmpi());
    let outer_checks = CHECKS.get();
    let (engine, wrapped) = wrap(&world);
    CHECKS.set(outer_checks);
    let value = run_rank(&engine, None, || program(&wrapped));
    earlier.inspect(|mark| mark.put_on(world.rsmpi()));
    value.unwrap_or_else(|| mpi::abort(&engine.failure("panicked after MPI was finalised.")))
}

/// Initialises MPI, unless it is running.
#[must_use]
pub fn start_mpi() -> Running {
    let wants_thread = Config::from_env().is_ok_and(|it| it.progress.has_thread());
    swap::refuse_incompatible();
    Running::open(wants_thread).unwrap_or_else(|error| Failure::of_job(error).exit())
}

/// Ends the job for a mistake that no engine is there to report.
pub fn abort(what: impl std::fmt::Display) -> ! {
    mpi::abort(&Failure::of_job(what))
}

/// The world itself, or else a duplicate, since the program may free the original. Collective.
pub fn duplicate(user: &impl ::mpi::traits::Communicator, label: Label) -> Communicator {
    let ranks = Communicator::wrapping(user, label);
    // First, since the wrong library is one reason for a process to find itself alone.
    swap::warn(&ranks);
    if Communicator::world().size() == 1 {
        foreign::refuse_launch(Some(&mpi::library_name()));
    }
    ranks
}

/// Starts an engine for these ranks. Collective.
pub fn attach(ranks: &Communicator, label: Label) -> Rc<Engine> {
    let Settings { config, trace } = agree(ranks, Settings::from_env());
    let timeline = trace.map(|file| {
        let (job, offset) = mpi::align_clocks(ranks, job_number(), label);
        let process = Communicator::world().rank();
        Timeline {
            file,
            job,
            process,
            offset,
        }
    });
    let transport = Mpi::new(ranks, &config, label);
    let (place, near) = ((ranks.rank(), ranks.size()), transport.near());
    CHECKS.set(config.check);
    Engine::start(Box::new(transport), place, near, config, timeline)
}

/// Ends the job, with one report, unless every rank has settings and they fit together. Collective.
fn agree(ranks: &Communicator, settings: Result<Settings, Failure>) -> Settings {
    let settings = match (ranks.lowest(settings.is_err()), settings) {
        (reporter, Err(failure)) => mpi::abort_in_turn(&failure, reporter == Some(ranks.rank())),
        (None, Ok(settings)) => settings,
        (Some(reporter), Ok(_)) => {
            let what = format_args!("rank {reporter} has an MDMP_* variable that is wrong.");
            mpi::abort_in_turn(&Failure::of_job(what), false)
        }
    };
    let shared = settings.config.shared_settings();
    if let Some(index) = ranks.first_difference(shared.map(|(_, value)| value)) {
        let failure = Failure::of_job(format_args!(
            "{} differs between ranks. Have the launcher pass it to every node.",
            shared[index].0
        ));
        mpi::abort_in_turn(&failure, ranks.rank() == 0);
    }
    settings
}

/// Has `MPI_Finalize` first see off the last messages of the engines that `take` gives. Only the first call counts.
pub fn close_at_finalize(take: fn() -> Vec<Rc<Engine>>) {
    mpi::on_finalize(move || {
        let mut engines = take();
        engines.retain(|engine| engine.is_open());
        let Some(first) = engines.first() else { return };
        // rsmpi finalises while a panic unwinds, and the other ranks would wait for ever.
        if std::thread::panicking()
            || catch_unwind(AssertUnwindSafe(|| Engine::close(&engines))).is_err()
        {
            let panic = describe_panic(None);
            first.abandon(|| panic.clone());
            mpi::abort(&first.failure(panic));
        }
    });
}
