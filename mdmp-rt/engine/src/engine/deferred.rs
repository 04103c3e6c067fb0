//! Requests that outlive the function that started them, in a `Managed`, and that any thread may come to wait for.
//!
//! While an engine has such requests, its rank lends the state whenever it leaves. A guest, such as one of rayon's
//! workers, can then take it as the progress thread does, even while the rank blocks on that very guest. A rank that
//! stays in the engine puts their messages on a *shelf* instead, which anyone can reach.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::handover::Guest;
use super::{Engine, State, registry};
use crate::label::Label;
use crate::memory::ByteBuf;
use crate::p2p::{RawRequest, RequestId};
use crate::sync::lock;

/// How long another thread waits for a `Managed` before it says so.
pub(super) const GUEST_PATIENCE: Duration = Duration::from_secs(5);

/// Names a deferred request. Unlike its `RequestId`, it is never used again.
type Serial = u64;

/// The requests of one transfer, which any thread may wait for. Its drop does.
pub struct Deferred {
    state: Guest<State>,
    queue: Queue,
    label: Label,
}

struct Queue {
    /// The next one comes last.
    requests: Vec<(Serial, RequestId)>,
    shelf: Arc<Shelf>,
}

/// An engine's side of its deferred requests.
#[derive(Default)]
pub(super) struct Deferrals {
    /// Those that are neither collected nor shelved.
    open: BTreeMap<Serial, RequestId>,
    made: Serial,
    shelf: Arc<Shelf>,
}

#[derive(Default)]
struct Shelf {
    messages: Mutex<BTreeMap<Serial, ByteBuf>>,
    /// The threads that want a message, and cannot take the state.
    guests: AtomicUsize,
}

impl Deferrals {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}

impl Engine {
    /// Takes over requests that have just started in an open batch, of which there is at least one.
    #[track_caller]
    pub fn defer(&self, requests: Vec<RawRequest>) -> Deferred {
        assert!(registry::may_defer(), "MPI lets no other thread wait");
        requests.iter().for_each(|it| self.note_moved(it));
        // Peers may need this rank's part while it is blocked by some other means.
        self.ensure_progress_thread();
        self.enter_batch(|state| {
            let label = state.p2p.requests[requests[0].id].transfer.label;
            let numbered = (state.deferrals.made..).zip(requests.iter().map(|it| self.id_of(it)));
            let mut requests: Vec<_> = numbered.collect();
            state.deferrals.made += requests.len() as Serial;
            state.deferrals.open.extend(requests.iter().copied());
            if state.tasks.has_custom_operator() {
                state.shelve_all();
            }
            requests.reverse();
            let shelf = Arc::clone(&state.deferrals.shelf);
            Deferred {
                state: self.state.guest(),
                queue: Queue { requests, shelf },
                label,
            }
        })
    }
}

impl Deferred {
    /// The call that started it.
    pub fn label(&self) -> Label {
        self.label
    }

    /// Whether this is its rank's thread, and the run goes on.
    pub fn is_at_home(&self) -> bool {
        registry::host_of(&self.state).is_some()
    }

    /// As [`Engine::wait_all`]. `read` must run none of the program's code.
    pub fn wait_all(&mut self, mut read: impl FnMut(&[u8]) -> usize) {
        self.queue.read_shelved(&mut read);
        if self.queue.requests.is_empty() {
            return;
        }
        match registry::host_of(&self.state) {
            Some(engine) => engine.enter(|state| self.queue.wait_in(state, &mut read)),
            None => self.wait_as_guest(&mut read),
        }
    }

    fn wait_as_guest(&mut self, read: &mut impl FnMut(&[u8]) -> usize) {
        let (queue, mut began, mut outcome) = (&mut self.queue, Some(Instant::now()), Ok(()));
        queue.shelf.guests.fetch_add(1, Ordering::Relaxed);
        while !queue.requests.is_empty() {
            if let Some(visit) = (self.state).visit(|it| it.as_guest(|it| queue.wait_in(it, read)))
            {
                outcome = visit;
                break;
            }
            if began.take_if(|it| it.elapsed() > GUEST_PATIENCE).is_some() {
                eprintln!(
                    "mdmp: another thread has long been waiting for a `Managed`: {} is not complete.",
                    self.label
                );
            }
            std::thread::yield_now();
            queue.read_shelved(read);
        }
        queue.shelf.guests.fetch_sub(1, Ordering::Relaxed);
        outcome.unwrap_or_else(|payload| resume_unwind(payload));
    }
}

impl Queue {
    fn take(&self, serial: Serial) -> Option<ByteBuf> {
        lock(&self.shelf.messages).remove(&serial)
    }

    fn read_shelved(&mut self, read: &mut impl FnMut(&[u8]) -> usize) {
        while let Some(message) = self.requests.last().and_then(|it| self.take(it.0)) {
            self.requests.pop();
            read(&message);
        }
    }

    fn wait_in(&mut self, state: &mut State, read: &mut impl FnMut(&[u8]) -> usize) {
        while let Some(&(serial, id)) = self.requests.last() {
            if !state.deferrals.open.contains_key(&serial) {
                self.read_shelved(read);
                continue;
            }
            state.wait(id);
            self.requests.pop();
            state.deferrals.open.remove(&serial);
            state.wait_and_read(id, &mut *read);
        }
    }
}

impl State {
    /// Completes the deferred requests, so that their messages can be had without the engine: after the
    /// run, or by a reduction operator. The plain program has waited for them already.
    pub(super) fn shelve_all(&mut self) {
        while let Some((&serial, &id)) = self.deferrals.open.first_key_value() {
            self.wait(id);
            self.shelve(serial, id);
        }
    }

    /// Hands guests what is complete, while the rank is blocked on `awaited`.
    pub(super) fn serve_guests(&mut self, awaited: Option<RequestId>) {
        if !self.is_visited && self.deferrals.shelf.guests.load(Ordering::Relaxed) > 0 {
            for (serial, id) in self.deferrals.open.clone() {
                if self.p2p.requests.is_done(id) && Some(id) != awaited {
                    self.shelve(serial, id);
                }
            }
        }
    }

    fn shelve(&mut self, serial: Serial, id: RequestId) {
        let message = self.p2p.collect(id, |_, message| std::mem::take(message));
        self.deferrals.open.remove(&serial);
        lock(&self.deferrals.shelf.messages).insert(serial, message);
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        let mut requests = std::mem::take(&mut self.queue.requests);
        requests.retain(|it| self.queue.take(it.0).is_none());
        if requests.is_empty() {
            return;
        }
        self.queue.requests = requests;
        let raw = |engine: &Engine| {
            Vec::from_iter(self.queue.requests.iter().map(|it| engine.issue(it.1)))
        };
        match registry::host_of(&self.state) {
            Some(engine) if !engine.may_wait_in_drop(&raw(&engine)) => {}
            Some(_) => self.wait_all(|_| 0),
            // If that fails the job has ended, and no memory is in use.
            None => drop(catch_unwind(AssertUnwindSafe(|| self.wait_all(|_| 0)))),
        }
    }
}
