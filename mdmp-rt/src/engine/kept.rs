//! Operations that outlive the function that started them, and that any thread may come to wait for.
//!
//! While an engine has such operations, its rank lends the state whenever it leaves the engine. A *guest*,
//! such as one of rayon's workers, can then borrow it as the helper thread does, while the rank blocks on
//! that very guest. A rank that stays in the engine puts their messages on a *shelf* instead, which anyone
//! can reach.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::lease::Lease;
use super::operation::OpId;
use super::state::{Core, Driver};
use super::{Engine, Label, registry};
use crate::bytes::{Byte, Bytes};
use crate::failure::lock;

/// How long another thread waits for a `Managed` before it says so.
pub(super) const GUEST_PATIENCE: Duration = Duration::from_secs(5);

/// Names a kept operation. Unlike its `OpId`, it is never used again.
type Serial = u64;

/// The operations of one transfer. Its drop waits for them.
pub(crate) struct Kept {
    lease: Arc<Lease>,
    shelf: Arc<Shelf>,
    /// The next one comes last.
    ops: Vec<(Serial, OpId)>,
    pub(crate) label: Label,
}

/// An engine's side of its kept operations.
#[derive(Default)]
pub(super) struct Keeping {
    /// Those that are neither collected nor shelved.
    open: BTreeMap<Serial, OpId>,
    made: Serial,
    shelf: Arc<Shelf>,
}

#[derive(Default)]
struct Shelf {
    messages: Mutex<BTreeMap<Serial, Bytes>>,
    /// The threads that want a message, and cannot borrow the engine.
    guests: AtomicUsize,
}

impl Keeping {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}

impl Shelf {
    fn take(&self, serial: Serial) -> Option<Bytes> {
        lock(&self.messages).remove(&serial)
    }
}

impl Engine {
    /// Takes over operations that have just started, of which there is at least one. A flush must follow.
    pub(crate) fn keep(&self, ops: Vec<OpId>) -> Kept {
        ops.iter().for_each(|&op| self.note_moved(Some(op)));
        // Peers may need this rank's part while it is blocked by some other means.
        self.ensure_helper(false);
        let mut core = self.enter_batch_at_once();
        let label = core.label_of(ops[0]);
        let first = core.kept.made;
        core.kept.made += ops.len() as Serial;
        let mut ops: Vec<_> = (first..).zip(ops).collect();
        core.kept.open.extend(ops.iter().copied());
        if core.has_custom_operator() {
            core.shelve_all();
        }
        ops.reverse();
        Kept {
            lease: Arc::clone(&self.lease),
            shelf: Arc::clone(&core.kept.shelf),
            ops,
            label,
        }
    }
}

impl Kept {
    /// Whether this is its rank's thread, and the run goes on.
    pub(crate) fn is_at_home(&self) -> bool {
        registry::engine_of(&self.lease).is_some()
    }

    /// Waits for each operation in turn, and shows `read` its message. That runs none of the user's code,
    /// and says how many bytes it has fetched by other means.
    pub(crate) fn collect(&mut self, mut read: impl FnMut(&[Byte]) -> usize) {
        self.collect_shelved(&mut read);
        if self.ops.is_empty() {
            return;
        }
        match registry::engine_of(&self.lease) {
            Some(engine) => self.collect_in(&mut engine.enter(), &mut read),
            None => self.collect_as_guest(&mut read),
        }
    }

    fn collect_shelved(&mut self, read: &mut impl FnMut(&[Byte]) -> usize) {
        while let Some(message) = self.ops.last().and_then(|it| self.shelf.take(it.0)) {
            self.ops.pop();
            read(&message);
        }
    }

    fn collect_in(&mut self, core: &mut Core, read: &mut impl FnMut(&[Byte]) -> usize) {
        while let Some(&(serial, op)) = self.ops.last() {
            if !core.kept.open.contains_key(&serial) {
                self.collect_shelved(read);
                continue;
            }
            core.wait(op);
            self.ops.pop();
            core.kept.open.remove(&serial);
            let fetched = core.collect(op, |_, message| read(message));
            core.note_data(self.label, 0, fetched);
        }
    }

    fn collect_as_guest(&mut self, read: &mut impl FnMut(&[Byte]) -> usize) {
        let (lease, mut began, mut outcome) =
            (Arc::clone(&self.lease), Some(Instant::now()), Ok(()));
        self.shelf.guests.fetch_add(1, Ordering::Relaxed);
        while !self.ops.is_empty() {
            if let Some(visit) = lease.visit(|core| self.collect_in(core, read)) {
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
            self.collect_shelved(read);
        }
        self.shelf.guests.fetch_sub(1, Ordering::Relaxed);
        outcome.unwrap_or_else(|payload| resume_unwind(payload));
    }
}

impl Core {
    /// The sender may need the very workers that wait for it. No rank can tell that from a slow sender.
    pub(super) fn warn_of_shared_pool(&self, op: OpId) {
        if self.transport.shares_process() {
            let (rank, size, wait) = (self.rank, self.size, self.describe_wait(op));
            eprintln!(
                "mdmp: rank {rank} of {size}: another thread has long been waiting for a `Managed`: {wait}.\n      \
                 Ranks that are threads share rayon's pool, and the sender may be waiting for a worker.\n      \
                 Annotate the parallel loop, or give each rank a pool of its own."
            );
        }
    }

    /// Completes the kept operations, so that their messages can be had without the engine: after the
    /// run, or by a reduction operator. The plain program has waited for them already.
    pub(super) fn shelve_all(&mut self) {
        while let Some((&serial, &op)) = self.kept.open.first_key_value() {
            self.wait(op);
            self.shelve(serial, op);
        }
    }

    /// Hands guests what is complete, while the rank is blocked on `awaited`.
    pub(super) fn serve_guests(&mut self, awaited: Option<OpId>) {
        if self.waiter == Driver::Owner && self.kept.shelf.guests.load(Ordering::Relaxed) > 0 {
            for (serial, op) in self.kept.open.clone() {
                if self.is_done(op) && Some(op) != awaited {
                    self.shelve(serial, op);
                }
            }
        }
    }

    fn shelve(&mut self, serial: Serial, op: OpId) {
        let message = self.take_message(op);
        self.kept.open.remove(&serial);
        lock(&self.kept.shelf.messages).insert(serial, message);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.ops.retain(|it| self.shelf.take(it.0).is_none());
        if self.ops.is_empty() {
            return;
        }
        let ops: Vec<_> = self.ops.iter().map(|it| it.1).collect();
        match registry::engine_of(&self.lease) {
            Some(engine) if !engine.may_wait_in_drop(&ops) => {}
            Some(_) => self.collect(|_| 0),
            // If that fails the job has ended, and no memory is in use.
            None => drop(catch_unwind(AssertUnwindSafe(|| self.collect(|_| 0)))),
        }
    }
}
