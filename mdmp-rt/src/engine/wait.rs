//! Blocking: spin first, and look around more the longer it takes.

use std::time::{Duration, Instant};

use super::kept::GUEST_PATIENCE;
use super::operation::{OpId, Role};
use super::quiescence::Passive;
use super::registry;
use super::state::{Core, Driver, Life};
use crate::observe::Event;
use crate::transport::Lull;

/// Polls between two looks at the clock.
const SPINS: u32 = 128;
/// A peer that has taken a payload may announce its next one before MPI reports the first as taken.
const SPINS_BEFORE_ABSORBING: u64 = 16;
/// With this many receives left, a wait reads all that has arrived. Waits cost less once nothing is
/// in flight.
const MANY: usize = 16;
/// How long a payload waits for its receive, which would save a copy, before it is absorbed.
const ABSORB_AFTER: Duration = Duration::from_millis(1);
/// Shorter waits take no part in the search for a deadlock, and so cost no messages.
const PASSIVE_AFTER: Duration = Duration::from_millis(100);

/// How long a panic is held up for the transfers that it unwinds past.
const UNWINDING_PATIENCE: Duration = Duration::from_secs(1);

/// The course of one wait.
pub(super) struct Vigil {
    began: Instant,
    last_event: Instant,
    has_warned: bool,
}

impl Vigil {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            began: now,
            last_event: now,
            has_warned: false,
        }
    }
}

impl Core {
    /// Blocks until the operation is done.
    #[inline]
    pub(crate) fn wait(&mut self, op: OpId) {
        self.flush();
        if !self.is_done(op) {
            self.wait_until(op, |core| core.is_done(op));
            if self.posted.len() > MANY {
                // Reading further would only take messages whose receives are still to come.
                for _ in 0..self.posted.len() {
                    if self.posted.is_empty() || !self.step(self.waiter) {
                        break;
                    }
                }
            }
        }
    }

    /// Blocks until `over`, which only the completion of an operation may make true. Reports name
    /// `op` as what the rank waits for.
    pub(crate) fn wait_until(&mut self, op: OpId, over: impl Fn(&Self) -> bool) {
        self.note(move |core| Event::Blocked(core.label_of(op)));
        let (mut vigil, mut doubts) = (None, 0_u64);
        loop {
            let mut moved = false;
            for _ in 0..SPINS {
                moved |= self.step(self.waiter);
                if over(self) {
                    return self.note(|_| Event::Resumed);
                }
                if self.inbox.has_announced() && matches!(self.ops[op.0].role, Role::Send) {
                    // Most likely this rank and its peer are each blocked on a send to the other.
                    doubts += 1;
                    if doubts > SPINS_BEFORE_ABSORBING {
                        self.absorb();
                    }
                }
            }
            self.linger(
                vigil.get_or_insert_with(Vigil::new),
                moved,
                Passive::WaitingFor(op),
            );
        }
    }

    /// Waits for the operations for a limited time, and says whether they are done.
    pub(super) fn wait_briefly(&mut self, ops: &[OpId]) -> bool {
        let deadline = Instant::now() + UNWINDING_PATIENCE;
        self.is_settling = true;
        self.flush();
        let are_done = ops.iter().all(|&op| {
            while !self.is_done(op) && Instant::now() < deadline {
                self.poll(Driver::Owner);
                self.absorb();
                std::thread::yield_now();
            }
            self.is_done(op)
        });
        self.is_settling = false;
        are_done
    }

    /// One round of waiting for the other ranks to finish. Says whether they have.
    pub(super) fn wind_down(&mut self, vigil: &mut Vigil) -> bool {
        self.flush();
        let moved = (0..SPINS).fold(false, |moved, _| self.step(Driver::Owner) | moved);
        if !self.quiescence.all_finished {
            self.linger(vigil, moved, Passive::Finished);
        } else if self.end_harvest() && self.transport.may_close() {
            self.life = Life::Closed;
            self.transport.close();
        } else {
            self.stop_if_job_failed();
            let (quiet, settled) = (vigil.last_event.elapsed(), true);
            self.transport.idle(Lull { quiet, settled });
        }
        self.life == Life::Closed
    }

    #[cold]
    fn linger(&mut self, vigil: &mut Vigil, moved: bool, why: Passive) {
        self.stop_if_job_failed();
        let now = Instant::now();
        if moved {
            vigil.last_event = now;
        }
        let (waited, quiet) = (now - vigil.began, now - vigil.last_event);
        let (absorb_after, passive_after) = match why {
            Passive::Finished => (Duration::ZERO, Duration::ZERO),
            Passive::WaitingFor(op) => {
                if let Some(timeout) = self.timeout.filter(|&timeout| waited > timeout) {
                    self.fail_timeout(op, timeout);
                }
                if self.waiter == Driver::Helper && waited > GUEST_PATIENCE && !vigil.has_warned {
                    vigil.has_warned = true;
                    self.warn_of_shared_pool(op);
                }
                (ABSORB_AFTER, PASSIVE_AFTER)
            }
        };
        let absorb = self.inbox.has_announced() && waited >= absorb_after;
        if absorb {
            self.absorb();
        }
        let others_in_flight = self.guarded(|| registry::serve_others(waited >= ABSORB_AFTER));
        self.serve_guests(why.op());
        self.tell_awaited(why.op());
        if quiet >= passive_after && self.is_still() {
            self.be_passive(why);
        }
        if !(moved || absorb || self.quiescence.all_finished) {
            let settled =
                !(self.inbox.has_announced() || others_in_flight) && self.ready.is_empty();
            let quiet = self.remote.felt(quiet);
            self.transport.idle(Lull { quiet, settled });
        }
    }
}
