//! Operations that outlive the function that started them, and that any thread may come to wait for.
//!
//! While an engine has such operations, its rank lends the state whenever it leaves the engine. A *guest*,
//! such as one of rayon's workers, can then borrow it as the helper thread does, while the rank blocks on
//! that very guest.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::lease::Lease;
use super::operation::OpId;
use super::state::{Core, Driver, Life};
use super::{Engine, Label, registry};
use crate::bytes::Byte;
use crate::failure::Stopped;

/// The operations of one transfer. Its drop waits for them.
pub(crate) struct Kept {
    lease: Arc<Lease>,
    /// The next one comes last.
    ops: Vec<OpId>,
    pub(crate) label: Label,
}

impl Engine {
    /// Takes over operations that have just started, of which there is at least one. A flush must follow.
    pub(crate) fn keep(&self, mut ops: Vec<OpId>) -> Kept {
        ops.iter().for_each(|&op| self.note_moved(Some(op)));
        let mut core = self.enter_batch_at_once();
        core.kept.extend(ops.iter().map(|op| op.0));
        let label = core.label_of(ops[0]);
        ops.reverse();
        Kept {
            lease: Arc::clone(&self.lease),
            ops,
            label,
        }
    }
}

impl Kept {
    /// Waits for each operation in turn, and shows `read` its message. That runs none of the user's code,
    /// and says how many bytes it has fetched by other means.
    pub(crate) fn collect(&mut self, mut read: impl FnMut(&[Byte]) -> usize) {
        let (ops, label) = (&mut self.ops, self.label);
        let mut collect = |core: &mut Core| {
            while let Some(&op) = ops.last() {
                core.wait(op);
                ops.pop();
                core.kept.remove(&op.0);
                let fetched = core.collect(op, |_, message| read(message));
                core.note_data(label, 0, fetched);
            }
        };
        match registry::engine_of(&self.lease) {
            Some(engine) => collect(&mut engine.enter()),
            None => visit(&self.lease, collect),
        }
    }
}

/// Runs `work` as a guest.
fn visit(lease: &Lease, mut work: impl FnMut(&mut Core)) {
    let mut as_guest = |core: &mut Core| {
        if core.life == Life::Failed {
            return Err(Box::new(Stopped) as Box<_>);
        }
        core.waiter = Driver::Helper;
        let outcome = catch_unwind(AssertUnwindSafe(|| core.guarded_visit(&mut work)));
        core.waiter = Driver::Owner;
        outcome.inspect_err(|_| lease.note_failure())
    };
    loop {
        match lease.try_borrow(&mut as_guest) {
            Some(outcome) => return outcome.unwrap_or_else(|payload| resume_unwind(payload)),
            None => std::thread::yield_now(),
        }
    }
}

impl Core {
    fn guarded_visit(&mut self, work: impl FnOnce(&mut Self)) {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        outcome.unwrap_or_else(|payload| self.guarded(|| resume_unwind(payload)));
    }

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

    /// Completes the kept operations, so that their messages can still be collected after the run.
    pub(super) fn complete_kept(&mut self) {
        let mut ops: Vec<_> = self.kept.iter().copied().collect();
        ops.sort_unstable();
        ops.into_iter().for_each(|op| self.wait(OpId(op)));
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if self.ops.is_empty() {
            return;
        }
        match registry::engine_of(&self.lease) {
            Some(engine) if !engine.is_free() => {
                engine.abandon(|| {
                    engine.failure(
                        "a reduction operator must not drop a `Managed` with transfers pending.",
                    )
                });
            }
            Some(engine) if !engine.may_wait_in_drop(&self.ops) => {}
            Some(_) => self.collect(|_| 0),
            // If that fails the job has ended, and no memory is in use.
            None => drop(catch_unwind(AssertUnwindSafe(|| self.collect(|_| 0)))),
        }
    }
}
