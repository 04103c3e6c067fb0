//! Ranks as MPI processes: each of MPI's communicators that the program wraps gets an engine.
//!
//! Ending one is collective, so no drop can do it. It is done when the same ranks wrap another.

use std::cell::RefCell;
use std::rc::Rc;

use mdmp_engine::mpi::{self, Communicator, Mark};
use mdmp_engine::{Engine, Label, launch};

use crate::comm::{Comm, handle};

struct Wrapped {
    comm: Comm,
    /// The user's communicator carries it until that is freed.
    users: Mark,
    /// The same for `Comm::as_mpi`, if that is another.
    ours: Mark,
}

thread_local! {
    /// In the order of their making, which ranks that share two of them agree on.
    static WRAPPED: RefCell<Vec<Wrapped>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn run<T>(label: Label, program: impl Fn(&Comm) -> T) -> T {
    let wrap_world = |world: &Communicator| {
        let comm = wrap(world.rsmpi(), label);
        (comm.shared_engine(), comm)
    };
    launch::run_processes(wrap_world, program)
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
        find(communicator).unwrap_or_else(|| {
            assert!(
                !communicator.test_inter(),
                "mdmp: {label} cannot wrap an inter-communicator."
            );
            wrap(communicator, label)
        })
    }
}

/// Starts an engine for the ranks of `user`. Collective.
fn wrap(user: &impl ::mpi::traits::Communicator, label: Label) -> Comm {
    let ranks = launch::duplicate(user, label);
    let [is_kept] = ranks.all_of(&[mpi::is_main_thread()]);
    if is_kept {
        collect(&ranks);
    }
    let comm = Comm::mirroring(launch::attach(&ranks, label), ranks, label);
    if is_kept {
        keep(&comm, user);
    }
    comm
}

/// Notes that `comm` has the ranks of `user`.
fn keep(comm: &Comm, user: &impl ::mpi::traits::Communicator) {
    let (users, ours) = (Mark::default(), Mark::default());
    ours.put_on(comm.as_mpi().expect("it has a mirror"));
    users.put_on(user);
    let comm = handle(comm);
    WRAPPED.with_borrow_mut(|all| all.push(Wrapped { comm, users, ours }));
    launch::close_at_finalize(take_engines);
}

fn find(user: &impl ::mpi::traits::Communicator) -> Option<Comm> {
    let mark = Mark::on(user)?;
    WRAPPED.with_borrow(|all| {
        let found = all.iter().rfind(|it| it.users == mark || it.ours == mark)?;
        found.comm.engine().is_open().then(|| handle(&found.comm))
    })
}

/// Ends those of the same `ranks` that none of them can reach any more. Collective.
fn collect(ranks: &Communicator) {
    let has_them = |it: &Wrapped| {
        it.comm
            .communicator()
            .is_some_and(|it| it.has_ranks_of(ranks))
    };
    let is_unused = |it: &Wrapped| {
        !(it.comm.is_held_elsewhere() || it.comm.engine().is_open() && it.users.is_on_any())
    };
    let ballot = |all: &Vec<_>| {
        all.iter()
            .filter(|it| has_them(it))
            .map(is_unused)
            .collect()
    };
    let mut votes = ranks.vote(WRAPPED.with_borrow(ballot));
    let is_spent = |it: &mut Wrapped| has_them(it) && votes.next() == Some(true);
    let spent: Vec<_> = WRAPPED.with_borrow_mut(|all| all.extract_if(.., is_spent).collect());
    for Wrapped { comm, .. } in spent {
        Engine::close(&[comm.shared_engine()]);
        comm.free_mirror();
    }
}

/// All of them, when MPI is about to end.
fn take_engines() -> Vec<Rc<Engine>> {
    let wrapped = WRAPPED.try_with(RefCell::take).unwrap_or_default();
    wrapped.iter().map(|it| it.comm.shared_engine()).collect()
}
