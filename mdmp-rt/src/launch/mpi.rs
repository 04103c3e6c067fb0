//! Ranks as MPI processes.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use super::{CHECKS, Settings, foreign, job_number, run_rank};
use crate::comm::{Comm, handle};
use crate::config::Progress;
use crate::engine::{Engine, Label};
use crate::failure::{Failure, describe_panic, watch_panics};
use crate::observe::Timeline;
use crate::transport::mpi::{self, Communicator, Mpi, Session};

thread_local! {
    /// The MPI communicators that have an engine, indexed by the mark that each carries.
    static WRAPPED: RefCell<Vec<Comm>> = const { RefCell::new(Vec::new()) };
    static HOOKED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn run<T>(settings: Result<Settings, Failure>, program: impl Fn(&Comm) -> T) -> T {
    let progress = settings.as_ref().map(|settings| settings.config.progress);
    let threaded = matches!(progress, Ok(Progress::Auto | Progress::Thread));
    let _session = Session::open(threaded).unwrap_or_else(|error| Failure::of_job(error).exit());
    let world = Communicator::world();
    let earlier = Communicator::mark(world.rsmpi());
    let comm = wrap(world.rsmpi(), settings);
    let value = run_rank(&comm, program);
    if let Some(mark) = earlier {
        Communicator::set_mark(world.rsmpi(), mark);
    }
    value.unwrap_or_else(|| mpi::abort(&comm.engine().failure("panicked after MPI was finalised.")))
}

/// Starts an engine for the ranks of `user`. Collective.
fn wrap(user: &impl ::mpi::traits::Communicator, settings: Result<Settings, Failure>) -> Comm {
    if Communicator::world().size() == 1 {
        foreign::refuse_launch(Some(&mpi::library_name()));
    }
    let communicator = Communicator::wrapping(user);
    let Settings { config, trace } = agree(&communicator, settings);
    let timeline = trace.map(|file| {
        let (job, offset) = mpi::align_clocks(&communicator, job_number());
        let process = Communicator::world().rank();
        Timeline {
            file,
            job,
            process,
            offset,
        }
    });
    let transport = Box::new(Mpi::new(&communicator, config.shared_memory));
    let engine = Engine::start(
        transport,
        communicator.rank(),
        communicator.size(),
        config,
        timeline,
        Mpi::allows_threads(),
    );
    let comm = Comm::mirroring(engine, communicator);
    if mpi::is_main_thread() {
        WRAPPED.with_borrow_mut(|wrapped| {
            Communicator::set_mark(user, wrapped.len());
            Communicator::set_mark(comm.as_mpi().expect("it has a mirror"), wrapped.len());
            wrapped.push(handle(&comm));
        });
        if !HOOKED.replace(true) {
            mpi::on_finalize(close_all);
        }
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

/// Sees the last messages off before MPI ends.
fn close_all() {
    let wrapped = WRAPPED.try_with(RefCell::take).unwrap_or_default();
    let engines = wrapped.iter().map(|comm| Rc::clone(&comm.0.engine));
    let engines: Vec<_> = engines.filter(|engine| engine.is_open()).collect();
    let Some(first) = engines.first() else { return };
    // rsmpi finalises while a panic unwinds, and the other ranks would wait for ever.
    if std::thread::panicking()
        || catch_unwind(AssertUnwindSafe(|| Engine::close(&engines))).is_err()
    {
        let failure = first.failure(describe_panic(None));
        first.abandon(|| failure.clone());
        mpi::abort(&failure);
    }
}

impl Comm {
    /// A communicator of the same ranks as an rsmpi one, for use beside existing MPI code. Its
    /// messages never match that code's.
    ///
    /// The first call for a communicator is collective. Later ones are local, cheap, and give the
    /// same `Comm` again. What it sets up lasts until MPI is finalised, so to make many
    /// communicators, wrap one and [`split`](Self::split) it.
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
        let known = Communicator::mark(communicator)
            .and_then(|mark| WRAPPED.with_borrow(|wrapped| wrapped.get(mark).map(handle)));
        known
            .filter(|comm| comm.engine().is_open())
            .unwrap_or_else(|| {
                assert!(
                    !communicator.test_inter(),
                    "mdmp: {label} cannot wrap an inter-communicator."
                );
                watch_panics();
                let comm = wrap(communicator, Settings::from_env());
                CHECKS.set(comm.engine().config.check);
                comm
            })
    }
}
