//! Blocking. A wait spins at first, and looks around more the longer it takes:
//!
//! | After | It also |
//! |---|---|
//! | 128 polls | Advances the thread's other engines, and lets other threads have the core. |
//! | 1 ms | Buffers the payloads that no receive has asked for, which frees their senders. |
//! | 100 ms with nothing moving | Takes part in the search for a deadlock. |
//! | `MDMP_TIMEOUT` | Ends the job. |

use std::time::{Duration, Instant};

use super::deferred::GUEST_PATIENCE;
use super::registry;
use super::state::State;
use crate::datatype::Datatype;
use crate::label::{Address, Label, Rank};
use crate::observe::Event;
use crate::p2p::{Envelope, Kind, Report, RequestId, Transfer};
use crate::port::Life;
use crate::transport::Lull;

/// Polls between two looks at the clock.
const SPINS: u32 = 128;
/// A peer that has taken a payload may announce its next one before MPI reports the first as taken.
const SPINS_BEFORE_BUFFERING: u64 = 16;
/// With this many receives left, a wait reads all that has arrived. Waits cost less once nothing is in flight.
const MANY: usize = 16;
/// How long a payload waits for its receive, which would save a copy, before it is buffered.
const BUFFER_AFTER: Duration = Duration::from_millis(1);
/// Shorter waits take no part in the search for a deadlock, and so cost no messages.
const PASSIVE_AFTER: Duration = Duration::from_millis(100);
/// How long a panic is held up for the transfers that it unwinds past.
const UNWINDING_PATIENCE: Duration = Duration::from_secs(1);

/// What a rank waits for when it watches its own memory.
pub(super) const A_STORE: &str = "another rank to change the word";

/// The course of one wait.
pub(super) struct WaitClock {
    began: Instant,
    last_event: Instant,
    has_warned: bool,
}

impl WaitClock {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            began: now,
            last_event: now,
            has_warned: false,
        }
    }
}

impl State {
    /// Blocks until the request is complete.
    #[inline]
    pub(super) fn wait(&mut self, id: RequestId) {
        self.p2p.flush();
        if !self.p2p.requests.is_done(id) {
            self.wait_until(id, |state| state.p2p.requests.is_done(id));
            if self.p2p.posted() > MANY {
                // Reading further would only take messages whose receives are still to come.
                for _ in 0..self.p2p.posted() {
                    if self.p2p.posted() == 0 || !self.step() {
                        break;
                    }
                }
            }
        }
    }

    /// Blocks until `is_over`, which only a message may make true. Reports name `id` as what the rank waits for.
    pub(super) fn wait_until(&mut self, id: RequestId, mut is_over: impl FnMut(&mut Self) -> bool) {
        let request = &self.p2p.requests[id];
        let is_sending = matches!(request.kind, Kind::Send);
        self.p2p
            .port
            .note(|| Event::Blocked(request.transfer.label));
        let (mut clock, mut doubts) = (None, 0_u64);
        loop {
            let mut has_moved = false;
            for _ in 0..SPINS {
                has_moved |= self.step();
                if is_over(self) {
                    return self.p2p.port.note(|| Event::Resumed);
                }
                if is_sending && self.p2p.blocks_a_sender() {
                    // Most likely this rank and its peer are each blocked on a send to the other.
                    doubts += 1;
                    if doubts > SPINS_BEFORE_BUFFERING {
                        self.p2p.buffer_payloads();
                    }
                }
            }
            self.linger(
                clock.get_or_insert_with(WaitClock::new),
                has_moved,
                Some(id),
            );
        }
    }

    /// The same for a condition that is no request. Reports say that `label` waits for the peer, or else for `what`.
    pub(super) fn block(
        &mut self,
        (label, peer): (Label, Option<Address>),
        what: Kind,
        mut is_over: impl FnMut(&mut Self) -> bool,
    ) {
        self.p2p.flush();
        if !is_over(self) {
            let id =
                (self.p2p.requests).insert(&Transfer::internal(peer, Datatype::BYTE, label), what);
            self.p2p.trace(id);
            self.wait_until(id, is_over);
            self.p2p.finish(id);
            self.p2p.free(id);
        }
    }

    /// Waits for the requests for a limited time, and says whether they are complete.
    pub(super) fn wait_briefly(&mut self, ids: impl IntoIterator<Item = RequestId>) -> bool {
        let deadline = Instant::now() + UNWINDING_PATIENCE;
        self.p2p.port.catches = true;
        self.p2p.flush();
        let are_done = ids.into_iter().all(|id| {
            while !self.p2p.requests.is_done(id) && Instant::now() < deadline {
                self.poll();
                self.p2p.buffer_payloads();
                std::thread::yield_now();
            }
            self.p2p.requests.is_done(id)
        });
        self.p2p.port.catches = false;
        are_done
    }

    /// Reads what has arrived, until a message matches the pattern.
    pub(super) fn read_up_to(&mut self, pattern: Envelope) {
        /// MPI hands a long backlog over in parts, each of which its sender must push.
        const BACKLOG: u32 = 32;
        /// All that it may spend on those gaps, and on frames that hold no message for this rank's program.
        const PATIENCE: Duration = Duration::from_millis(2);
        self.p2p.flush();
        let (mut frames, mut wasted) = (0, Duration::ZERO);
        while self.p2p.probe(pattern).is_none() && wasted < PATIENCE {
            let (began, before) = ((frames >= BACKLOG).then(Instant::now), self.p2p.arrivals());
            let has_moved = self.step();
            match began {
                None if !has_moved => return,
                None => frames += 1,
                Some(began) if before == self.p2p.arrivals() => wasted += began.elapsed(),
                Some(_) => {}
            }
        }
    }

    /// One round of waiting for the other ranks to finish. Says whether they have.
    pub(super) fn wind_down(&mut self, clock: &mut WaitClock) -> bool {
        self.p2p.flush();
        let has_moved = (0..SPINS).fold(false, |has_moved, _| self.step() | has_moved);
        let port = &mut self.p2p.port;
        if !self.termination.have_all_finished() {
            self.linger(clock, has_moved, None);
        } else if self.termination.deliver_profile(port) && port.transport.may_close() {
            port.life = Life::Closed;
            port.transport.close();
        } else {
            port.stop_if_job_failed();
            let (quiet, settled) = (clock.last_event.elapsed(), true);
            port.transport.idle(Lull { quiet, settled });
        }
        self.p2p.port.life == Life::Closed
    }

    /// What a rank does between two bursts of polls, while it waits for `awaited` or else has finished.
    #[cold]
    fn linger(&mut self, clock: &mut WaitClock, has_moved: bool, awaited: Option<RequestId>) {
        self.p2p.port.stop_if_job_failed();
        let now = Instant::now();
        if has_moved {
            clock.last_event = now;
        }
        let (waited, mut quiet) = (now - clock.began, now - clock.last_event);
        if let Some(id) = awaited {
            self.check_patience(id, waited, &mut clock.has_warned);
        }
        let buffers = self.p2p.blocks_a_sender() && (awaited.is_none() || waited >= BUFFER_AFTER);
        if buffers {
            self.p2p.buffer_payloads();
        }
        let are_others_busy = registry::serve_others(waited >= BUFFER_AFTER);
        self.serve_guests(awaited);
        if self.p2p.is_still() && self.tasks.are_asleep() && self.p2p.woken_tasks.is_empty() {
            self.urge_senders(awaited);
            if awaited.is_none() || quiet >= PASSIVE_AFTER {
                self.termination.be_passive(&mut self.p2p, awaited);
            }
        }
        if !(has_moved || buffers || self.termination.have_all_finished()) {
            if awaited
                .is_some_and(|id| matches!(self.p2p.requests[id].kind, Kind::Condition(A_STORE)))
            {
                // A store wakes no sleeper, so the rank naps later, and for a small share of its wait.
                quiet = quiet.min(Duration::from_micros(100)).max(quiet / 64);
            }
            let settled =
                !(self.p2p.blocks_a_sender() || are_others_busy) && self.tasks.are_asleep();
            self.p2p.port.transport.idle(Lull { quiet, settled });
        }
    }

    fn check_patience(&mut self, id: RequestId, waited: Duration, has_warned: &mut bool) {
        let report = Report(&self.p2p);
        if let Some(timeout) = self.timeout.filter(|&timeout| waited > timeout) {
            let (wait, notes) = (report.wait(id), report.notes(id, &self.p2p.unreceived()));
            self.p2p.port.fail(format_args!(
                "{wait},\n      and has done so for more than MDMP_TIMEOUT ({} s).{notes}",
                timeout.as_secs_f64()
            ));
        }
        // The sender may need the very workers that wait for it. No rank can tell that from a slow sender.
        let port = &self.p2p.port;
        if self.is_visited && port.abilities.is_threads && waited > GUEST_PATIENCE && !*has_warned {
            *has_warned = true;
            let what = format!(
                "another thread has long been waiting for a `Managed`: {}.\n      \
                 Ranks that are threads share rayon's pool, and the sender may be waiting for a worker.\n      \
                 Annotate the parallel loop, or give each rank a pool of its own.",
                report.wait(id)
            );
            eprintln!("{}", port.failure(what).message);
        }
    }

    /// Tells the senders that this rank is waiting for that their pauses are of no use.
    fn urge_senders(&mut self, awaited: Option<RequestId>) {
        let p2p = &mut self.p2p;
        if p2p.flow.has_pausing_senders() {
            match awaited.map(|id| Report(p2p).hold_up(id).0.envelope.peer()) {
                Some(Some(peer)) => p2p.flow.urge(&mut p2p.port, peer),
                Some(None) => {}
                None => p2p.flow.urge_all(&mut p2p.port),
            }
            p2p.flush();
        }
    }

    /// Pauses for the receivers that flow control has found to be behind.
    #[cold]
    pub(super) fn pause(&mut self) {
        while let Some((rank, label)) = self.p2p.flow.next_pause() {
            // A rank that only sends has not yet read its receipts.
            self.poll();
            if self.p2p.flow.patience(rank).is_none() {
                continue;
            }
            self.p2p.port.note(|| Event::Blocked(label));
            let has_helped = self.pause_for(rank);
            self.p2p.port.note(|| Event::Resumed);
            if !has_helped {
                // It is a wait like a send's, so a receiver that can never make room shows as a deadlock.
                let receiver = Some(Address { rank, named: rank });
                self.block((label, receiver), Kind::Send, |it| {
                    !it.p2p.flow.is_over_limit()
                });
                self.p2p.flow.raise_allowance(rank);
            }
        }
    }

    /// Says whether the backlog has shrunk enough.
    fn pause_for(&mut self, peer: Rank) -> bool {
        self.p2p.flow.send_mark(&mut self.p2p.port, peer, true);
        let (mut least, mut since) = (u64::MAX, Instant::now());
        while let Some(patience) = self.p2p.flow.patience(peer) {
            let Some(backlog) = self.p2p.flow.shrinkable_backlog(peer) else {
                return false;
            };
            if backlog < least {
                (least, since) = (backlog, Instant::now());
            }
            let quiet = since.elapsed();
            if quiet > patience {
                return false;
            }
            self.poll();
            // The peer, or a rank that it waits for, may be blocked on a send to this one.
            self.p2p.buffer_payloads();
            self.p2p.flow.urge(&mut self.p2p.port, peer);
            self.p2p.flush();
            let settled = !registry::serve_others(true) && self.tasks.are_asleep();
            self.p2p.port.transport.idle(Lull { quiet, settled });
        }
        true
    }
}
