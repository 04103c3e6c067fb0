//! Ranks as MPI processes.

use super::{CHECKS, Settings, exit, foreign, job_number, run_rank, swap, wrapped};
use crate::comm::Comm;
use crate::engine::{Engine, Label};
use crate::failure::{Failure, watch_panics};
use crate::observe::Timeline;
use crate::transport::mpi::{self, Communicator, Mark, Mpi, Session};

pub(super) fn run<T>(
    settings: Result<Settings, Failure>,
    label: Label,
    program: impl Fn(&Comm) -> T,
) -> T {
    let threaded = (settings.as_ref()).is_ok_and(|it| it.config.progress.has_thread());
    swap::refuse_incompatible();
    let _session = Session::open(threaded).unwrap_or_else(|error| Failure::of_job(error).exit());
    let world = Communicator::world();
    let earlier = Mark::on(world.rsmpi());
    let comm = wrap(world.rsmpi(), settings, label);
    let program = |comm: &Comm| exit::watched(comm.rank(), comm.size(), None, || program(comm));
    let value = run_rank(&comm, program);
    if let Some(mark) = earlier {
        mark.put_on(world.rsmpi());
    }
    value.unwrap_or_else(|| mpi::abort(&comm.engine().failure("panicked after MPI was finalised.")))
}

/// Starts an engine for the ranks of `user`. Collective.
fn wrap(
    user: &impl ::mpi::traits::Communicator,
    settings: Result<Settings, Failure>,
    label: Label,
) -> Comm {
    let communicator = Communicator::wrapping(user, label);
    // First, since the wrong library is one reason for a process to find itself alone.
    swap::warn(&communicator);
    if Communicator::world().size() == 1 {
        foreign::refuse_launch(Some(&mpi::library_name()));
    }
    let is_kept = communicator.all_of(&[mpi::is_main_thread()])[0];
    if is_kept {
        wrapped::collect(&communicator);
    }
    let Settings { config, trace } = agree(&communicator, settings);
    let timeline = trace.map(|file| {
        let (job, offset) = mpi::align_clocks(&communicator, job_number(), label);
        let process = Communicator::world().rank();
        Timeline {
            file,
            job,
            process,
            offset,
        }
    });
    let has_helper = Mpi::allows_threads() && config.progress.has_thread();
    let transport = Box::new(Mpi::new(
        &communicator,
        config.shared_memory,
        has_helper,
        label,
    ));
    let engine = Engine::start(
        transport,
        communicator.rank(),
        communicator.size(),
        config,
        timeline,
        Mpi::allows_threads(),
    );
    let comm = Comm::mirroring(engine, communicator, label);
    if is_kept {
        wrapped::keep(&comm, user);
    }
    comm
}

/// Ends the job, with one report, unless every rank has settings and they fit together. Collective.
fn agree(ranks: &Communicator, settings: Result<Settings, Failure>) -> Settings {
    let reporter = ranks.lowest_where(settings.is_err());
    let settings = match (settings, reporter) {
        (Err(failure), _) => mpi::abort_in_turn(&failure, reporter == Some(ranks.rank())),
        (Ok(_), Some(reporter)) => {
            let what = format_args!("rank {reporter} has an MDMP_* variable that is wrong.");
            mpi::abort_in_turn(&Failure::of_job(what), false)
        }
        (Ok(settings), None) => settings,
    };
    let (names, values): (Vec<_>, Vec<_>) = settings.config.shared_settings().into_iter().unzip();
    if let Some(index) = ranks.first_disagreement(&values) {
        let failure = Failure::of_job(format_args!(
            "{} differs between ranks. Have the launcher pass it to every node.",
            names[index]
        ));
        mpi::abort_in_turn(&failure, ranks.rank() == 0);
    }
    settings
}

impl Comm {
    /// A communicator of the same ranks as an rsmpi one, for use beside existing MPI code. Its
    /// messages never match that code's.
    ///
    /// The first call for a communicator is collective. Later ones are local, cheap, and give the
    /// same `Comm` again. What it sets up lasts until the communicator is freed, the `Comm` and all
    /// that was made from it are dropped, and the same ranks wrap another.
    ///
    /// # Panics
    ///
    /// Unless it is called on the thread that initialised MPI, with an intra-communicator.
    #[track_caller]
    pub fn from_mpi(communicator: &impl ::mpi::traits::Communicator) -> Self {
        let label = Label::here("Comm::from_mpi");
        assert!(
            mpi::is_running(),
            "mdmp: {label} needs MPI to be initialised, and not yet finalised."
        );
        assert!(
            mpi::is_main_thread(),
            "mdmp: {label} must be called on the thread that initialised MPI."
        );
        wrapped::find(communicator).unwrap_or_else(|| {
            assert!(
                !communicator.test_inter(),
                "mdmp: {label} cannot wrap an inter-communicator."
            );
            watch_panics();
            let comm = wrap(communicator, Settings::from_env(), label);
            CHECKS.set(comm.engine().config.check);
            comm
        })
    }
}
