//! The engines that stand behind MPI's communicators, and when they go.
//!
//! Ending one is collective, so no drop can do it. It is done when the same ranks wrap another.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use crate::comm::{Comm, handle};
use crate::engine::Engine;
use crate::failure::describe_panic;
use crate::transport::mpi::{self, Communicator, Mark};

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
    static HOOKED: Cell<bool> = const { Cell::new(false) };
}

/// Notes that `comm` has the ranks of `user`.
pub(super) fn keep(comm: &Comm, user: &impl ::mpi::traits::Communicator) {
    let (users, ours) = (Mark::default(), Mark::default());
    ours.put_on(comm.as_mpi().expect("it has a mirror"));
    users.put_on(user);
    WRAPPED.with_borrow_mut(|all| {
        all.push(Wrapped {
            comm: handle(comm),
            users,
            ours,
        })
    });
    if !HOOKED.replace(true) {
        mpi::on_finalize(close_all);
    }
}

pub(super) fn find(user: &impl ::mpi::traits::Communicator) -> Option<Comm> {
    let mark = Mark::on(user)?;
    WRAPPED.with_borrow(|all| {
        let found = all.iter().rfind(|it| it.users == mark || it.ours == mark)?;
        found.comm.engine().is_open().then(|| handle(&found.comm))
    })
}

/// Ends those of the same `ranks` that none of them can reach any more. Collective.
pub(super) fn collect(ranks: &Communicator) {
    let has_them = |it: &Wrapped| {
        it.comm
            .communicator()
            .is_some_and(|it| it.has_ranks_of(ranks))
    };
    let is_unused = |it: &Wrapped| {
        let (shared, is_open) = (&it.comm.0, it.comm.engine().is_open());
        // The thread's list of engines holds an open one.
        let is_held = Rc::strong_count(shared) > 1
            || Rc::strong_count(&shared.engine) > 1 + usize::from(is_open);
        !(is_held || is_open && it.users.is_on_any())
    };
    let ballot: Vec<_> = WRAPPED.with_borrow(|all| {
        all.iter()
            .filter(|it| has_them(it))
            .map(is_unused)
            .collect()
    });
    let mut votes = ranks.all_of(&ballot).into_iter();
    let is_spent = |it: &mut Wrapped| has_them(it) && votes.next() == Some(true);
    let spent: Vec<_> = WRAPPED.with_borrow_mut(|all| all.extract_if(.., is_spent).collect());
    for Wrapped { comm, .. } in spent {
        Engine::close(&[Rc::clone(&comm.0.engine)]);
        comm.free_mirror();
    }
}

/// Sees the last messages off before MPI ends.
fn close_all() {
    let wrapped = WRAPPED.try_with(RefCell::take).unwrap_or_default();
    let engines = wrapped.iter().map(|it| Rc::clone(&it.comm.0.engine));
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
