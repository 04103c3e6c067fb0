//! The thread that keeps transfers moving while their rank is in code that does not poll.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::lease::Lease;
use super::state::{Driver, Life};
use crate::failure::{Failure, describe_panic};

/// The nap while the helper is doing the polling. Each waking takes the core from the rank, on a
/// virtual machine for some 40 µs, so the helper keeps this pace only while that pays.
const SHORT_NAP: Duration = Duration::from_micros(500);
/// The nap at all other times.
const LONG_NAP: Duration = Duration::from_millis(8);
/// The rank looks for a sleeper without a fence, so it may miss one. This bounds the harm.
const DEEP_SLEEP: Duration = Duration::from_millis(200);
/// A rank that visits the engine this often, on average, is polling.
const POLLING: Duration = Duration::from_micros(200);
/// The most short naps that go by with nothing for the helper to do.
const MOST_CREDIT: u32 = 8;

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    /// Nothing is in flight, or the rank is in the engine itself.
    Nothing,
    /// Transfers that are copies, which would only take their time from the rank's own work.
    Copies,
    /// Transfers that may be crossing a network.
    Journeys,
}

/// Polls if the engine is lent, and says what is still in flight.
fn help(lease: &Lease) -> Found {
    let found = lease.visit(|core| {
        if core.life == Life::Open && core.in_flight() {
            core.poll(Driver::Helper);
        }
        match core.life == Life::Open && core.in_flight() {
            false => Found::Nothing,
            true if core.transport.has_far_peers() || core.remote.is_serving() => Found::Journeys,
            true => Found::Copies,
        }
    });
    found.and_then(Result::ok).unwrap_or(Found::Nothing)
}

fn spin(lease: &Lease, signals: &Signals) {
    while !signals.stop.load(Ordering::Relaxed) {
        help(lease);
        thread::yield_now();
    }
}

fn doze(lease: &Lease, signals: &Signals) {
    // A waking that was needed earns one more short nap, and any other spends one.
    let (mut nap, mut credit, mut seen) = (SHORT_NAP, MOST_CREDIT, 0_u32);
    while !signals.stop.load(Ordering::Relaxed) {
        thread::park_timeout(nap);
        let visits = signals.visits.load(Ordering::Relaxed);
        let recent = visits.wrapping_sub(std::mem::replace(&mut seen, visits));
        let found = (POLLING * recent < nap).then(|| help(lease));
        credit = match (found, recent) {
            (Some(Found::Journeys), 0) => MOST_CREDIT.min(credit + 1),
            // The next waking will tell whether the rank is coming back.
            (Some(Found::Journeys), _) => credit.max(1),
            _ => credit.saturating_sub(1),
        };
        if (found, recent) == (Some(Found::Nothing), 0) {
            sleep_until_visited(signals, seen);
        }
        nap = if credit > 0 { SHORT_NAP } else { LONG_NAP };
    }
}

fn sleep_until_visited(signals: &Signals, seen: u32) {
    signals.asleep.store(true, Ordering::SeqCst);
    while signals.visits.load(Ordering::SeqCst) == seen && !signals.stop.load(Ordering::Relaxed) {
        thread::park_timeout(DEEP_SLEEP);
    }
    signals.asleep.store(false, Ordering::Relaxed);
}
