//! The thread that keeps transfers moving while their rank is in code that does not poll.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::lease::Lease;
use super::state::{Driver, Life};
use crate::failure::{Failure, describe_panic};

/// The nap while the helper is doing the polling. Each waking takes the core from the rank.
const SHORTEST_NAP: Duration = Duration::from_micros(500);
/// The nap while the rank does its own.
const LONGEST_NAP: Duration = Duration::from_millis(8);
/// The rank looks for a sleeper without a fence, so it may miss one. This bounds the harm.
const DEEP_SLEEP: Duration = Duration::from_millis(200);
/// Visits to the engine within one nap that show a rank to be polling.
const POLLING: u32 = 4;

#[derive(Default)]
struct Signals {
    /// Counts the times that the rank has lent the engine. Only the rank writes it.
    visits: AtomicU32,
    asleep: AtomicBool,
    stop: AtomicBool,
}

pub(super) struct Helper {
    signals: Arc<Signals>,
    thread: JoinHandle<()>,
}

impl Helper {
    pub(super) fn spawn(lease: Arc<Lease>, busy: bool) -> std::io::Result<Self> {
        let signals = Arc::<Signals>::default();
        let theirs = Arc::clone(&signals);
        let thread = thread::Builder::new()
            .name("mdmp progress".to_owned())
            .spawn(move || {
                let work = if busy { spin } else { doze };
                if let Err(payload) = catch_unwind(AssertUnwindSafe(|| work(&lease, &theirs))) {
                    // The rank would wait for its engine for ever.
                    let panic = describe_panic(Some(&*payload));
                    Failure::of_job(format_args!("the progress thread {panic}")).exit();
                }
            })?;
        Ok(Self { signals, thread })
    }

    /// Notes that the rank has just lent the engine.
    #[inline]
    pub(super) fn visit(&self) {
        let Signals { visits, asleep, .. } = &*self.signals;
        visits.store(
            visits.load(Ordering::Relaxed).wrapping_add(1),
            Ordering::Relaxed,
        );
        if asleep.load(Ordering::Relaxed) {
            asleep.store(false, Ordering::Relaxed);
            self.thread.thread().unpark();
        }
    }

    pub(super) fn stop(self) {
        self.signals.stop.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
        self.thread
            .join()
            .expect("the helper exits the process rather than unwind");
    }
}

/// Polls if the engine is lent, and says whether transfers are still in flight.
fn help(lease: &Lease) -> bool {
    let in_flight = lease.try_borrow(|core| {
        core.life == Life::Open && core.in_flight() && {
            core.poll(Driver::Helper);
            core.in_flight()
        }
    });
    in_flight == Some(true)
}

fn spin(lease: &Lease, signals: &Signals) {
    while !signals.stop.load(Ordering::Relaxed) {
        help(lease);
        thread::yield_now();
    }
}

fn doze(lease: &Lease, signals: &Signals) {
    let (mut nap, mut seen) = (SHORTEST_NAP, 0_u32);
    while !signals.stop.load(Ordering::Relaxed) {
        thread::park_timeout(nap);
        let visits = signals.visits.load(Ordering::Relaxed);
        let recent = visits.wrapping_sub(std::mem::replace(&mut seen, visits));
        if recent >= POLLING {
            nap = (nap * 2).min(LONGEST_NAP);
        } else if help(lease) {
            nap = SHORTEST_NAP;
        } else if recent == 0 && !signals.stop.load(Ordering::Relaxed) {
            signals.asleep.store(true, Ordering::SeqCst);
            while signals.visits.load(Ordering::SeqCst) == seen
                && !signals.stop.load(Ordering::Relaxed)
            {
                thread::park_timeout(DEEP_SLEEP);
            }
            signals.asleep.store(false, Ordering::Relaxed);
            nap = SHORTEST_NAP;
        }
    }
}
