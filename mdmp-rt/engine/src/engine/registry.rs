//! The engines of the current thread: usually one, and one more for each wrapped MPI communicator.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::handover::Guest;
use super::{Engine, State};
use crate::failure::describe_panic;
use crate::label::Label;
use crate::observe::Event;

thread_local! {
    /// Never dropped: an engine that is still open when the process exits has memory posted.
    static ENGINES: ManuallyDrop<RefCell<Vec<Rc<Engine>>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// How many of them have transfers in flight. Kept apart so that an idle poll is one load.
    static ACTIVE: Cell<usize> = const { Cell::new(0) };
    /// How many polls have gone by since anything started or arrived.
    static QUIET_POLLS: Cell<u32> = const { Cell::new(0) };
    /// Whether the latest engine keeps a profile.
    static IS_PROFILED: Cell<bool> = const { Cell::new(false) };
    /// Whether there has been one that no other thread may advance.
    static IS_BOUND: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn add(engine: Rc<Engine>, allows_guests: bool) {
    IS_BOUND.set(IS_BOUND.get() || !allows_guests);
    IS_PROFILED.set(engine.config.profile);
    ENGINES.with(|engines| engines.borrow_mut().push(engine));
}

/// Whether a request of this thread's could be waited for by any other.
#[inline]
pub fn may_defer() -> bool {
    !IS_BOUND.get()
}

/// The open engine of this thread that has this state.
pub(super) fn host_of(guest: &Guest<State>) -> Option<Rc<Engine>> {
    let is_it = |engine: &&Rc<Engine>| engine.state.is_host_of(guest);
    ENGINES.with(|engines| engines.borrow().iter().find(is_it).cloned())
}

pub(super) fn remove(engine: &Engine) {
    ENGINES.with(|engines| {
        let mut engines = engines.borrow_mut();
        engines.retain(|other| !std::ptr::eq(&**other, engine));
        engines.shrink_to_fit();
    });
}

#[inline]
pub(super) fn count_active(active: bool) {
    let count = ACTIVE.get();
    ACTIVE.set(if active { count + 1 } else { count - 1 });
}

/// Notes that the rank has used an engine.
#[inline]
pub(super) fn stir() {
    QUIET_POLLS.set(0);
}

/// How many polls have gone by since anything started or arrived.
pub fn quiet_polls() -> u32 {
    QUIET_POLLS.get()
}

/// Calls `each` on the engines that are not in use further up the stack.
#[inline]
pub(super) fn for_each_free(mut each: impl FnMut(&Engine)) {
    // No borrow is held meanwhile: an operator may run, and start or end an engine.
    let nth = |n: usize| ENGINES.with(|engines| engines.borrow().get(n).cloned());
    for engine in (0..).map_while(nth).filter(|engine| engine.can_enter()) {
        each(&engine);
    }
}

/// Whether this rank has transfers that polling could advance.
#[inline]
pub fn in_flight() -> bool {
    ACTIVE.get() > 0
}

/// Sends the small messages that have been gathered for each peer.
#[inline]
pub fn flush() {
    if in_flight() {
        for_each_free(Engine::flush);
    }
}

/// Advances this rank's transfers. With none in flight it costs one load and a branch.
///
/// `#[mdmp::distributed]` adds such polls by itself. Call it by hand in a long computation that the
/// attribute cannot see.
#[inline]
pub fn progress() {
    #[cold]
    #[inline(never)]
    fn poll() {
        let (quiet, mut moved) = (QUIET_POLLS.get(), false);
        for_each_free(|engine| moved |= engine.poll_if_active());
        QUIET_POLLS.set(if moved { 0 } else { quiet.saturating_add(1) });
    }
    if in_flight() {
        poll();
    }
}

/// Ends the job if a panic is unwinding. It is for where the attribute has moved a transfer, so
/// that code which caught the panic would find what the plain program never leaves behind.
#[inline]
pub fn end_job_on_panic() {
    #[cold]
    fn end() {
        // An engine that ends leaves the list.
        let engines = ENGINES.with(|all| all.borrow().clone());
        let cause = std::cell::LazyCell::new(|| describe_panic(None));
        for engine in engines.iter().filter(|engine| engine.can_enter()) {
            engine.abandon(|| cause.clone());
        }
    }
    if std::thread::panicking() {
        end();
    }
}

/// Whether `MDMP_PROFILE` is on for this rank.
#[inline]
pub fn is_profiled() -> bool {
    IS_PROFILED.get()
}

/// Tells the profile what share of a kernel could run before the directive at `label` was complete.
pub fn note_overlap(label: Label, early: f64) {
    for_each_free(|engine| engine.enter(|it| it.p2p.port.note(|| Event::Overlapped(label, early))));
}

/// Keeps the other engines going while one blocks. Says whether they have payloads in flight.
pub(super) fn serve_others(buffers: bool) -> bool {
    let mut are_busy = false;
    for_each_free(|engine| {
        are_busy |= engine.enter(|state| {
            state.poll();
            if buffers {
                state.p2p.buffer_payloads();
            }
            state.p2p.has_payloads()
        });
    });
    are_busy
}
