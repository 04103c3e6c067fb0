//! The thread that keeps transfers moving while their rank is in code that does not poll.
//!
//! It may share a core with its rank, so it naps, and wakes often only while that has been of use: while it finds
//! transfers that the rank has left alone, and that may be crossing a network.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::handover::Guest;
use super::state::State;
use crate::failure::{Failure, describe_panic};
use crate::port::Life;

/// The nap while the thread is doing the polling. Each waking takes the core from the rank, on a
/// virtual machine for some 40 µs, so the thread keeps this pace only while that pays.
const SHORT_NAP: Duration = Duration::from_micros(500);
/// The nap at all other times.
const LONG_NAP: Duration = Duration::from_millis(8);
/// The rank looks for a sleeper without a fence, so it may miss one. This bounds the harm.
const DEEP_SLEEP: Duration = Duration::from_millis(200);
/// A rank that lends the engine this often, on average, is polling.
const POLLING: Duration = Duration::from_micros(200);
/// The most short naps that go by with nothing for the thread to do.
const MOST_CREDIT: u32 = 8;

#[derive(Default)]
struct Signals {
    /// Counts the times that the rank has lent the engine. Only the rank writes it.
    lendings: AtomicU32,
    asleep: AtomicBool,
    stop: AtomicBool,
}

pub(super) struct ProgressThread {
    signals: Arc<Signals>,
    thread: JoinHandle<()>,
}

impl ProgressThread {
    pub(super) fn spawn(state: Guest<State>, busy: bool) -> std::io::Result<Self> {
        let signals = Arc::<Signals>::default();
        let theirs = Arc::clone(&signals);
        let thread = thread::Builder::new()
            .name("mdmp progress".to_owned())
            .spawn(move || {
                let work = if busy { spin } else { doze };
                if let Err(payload) = catch_unwind(AssertUnwindSafe(|| work(&state, &theirs))) {
                    // The rank would wait for its engine for ever.
                    let panic = describe_panic(Some(&*payload));
                    Failure::of_job(format_args!("the progress thread {panic}")).exit();
                }
            })?;
        Ok(Self { signals, thread })
    }

    /// Notes that the rank has just lent the engine.
    #[inline]
    pub(super) fn note_lending(&self) {
        let (lendings, asleep) = (&self.signals.lendings, &self.signals.asleep);
        let count = lendings.load(Ordering::Relaxed).wrapping_add(1);
        lendings.store(count, Ordering::Relaxed);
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
            .expect("the thread exits the process rather than unwind");
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    /// Nothing is in flight, or the rank is in the engine itself.
    Nothing,
    /// Transfers that are copies, which would only take their time from the rank's own work.
    Copies,
    /// Transfers that may be crossing a network.
    Network,
}

/// Polls if the engine is lent, and says what is still in flight.
fn help(state: &Guest<State>) -> Found {
    let is_busy = |state: &State| state.p2p.port.life == Life::Open && state.in_flight();
    let poll = |state: &mut State| {
        if is_busy(state) {
            state.poll();
        }
        match is_busy(state) {
            false => Found::Nothing,
            true if state.p2p.port.abilities.has_network || state.rma.is_serving() => {
                Found::Network
            }
            true => Found::Copies,
        }
    };
    let found = state.visit(|state| state.as_guest(poll));
    found.and_then(Result::ok).unwrap_or(Found::Nothing)
}

fn spin(state: &Guest<State>, signals: &Signals) {
    while !signals.stop.load(Ordering::Relaxed) {
        help(state);
        thread::yield_now();
    }
}

fn doze(state: &Guest<State>, signals: &Signals) {
    // A waking that was needed earns one more short nap, and any other spends one.
    let (mut nap, mut credit, mut seen) = (SHORT_NAP, MOST_CREDIT, 0_u32);
    while !signals.stop.load(Ordering::Relaxed) {
        thread::park_timeout(nap);
        let lendings = signals.lendings.load(Ordering::Relaxed);
        let recent = lendings.wrapping_sub(std::mem::replace(&mut seen, lendings));
        let found = (POLLING * recent < nap).then(|| help(state));
        credit = match (found, recent) {
            (Some(Found::Network), 0) => MOST_CREDIT.min(credit + 1),
            // The next waking will tell whether the rank is coming back.
            (Some(Found::Network), _) => credit.max(1),
            _ => credit.saturating_sub(1),
        };
        if (found, recent) == (Some(Found::Nothing), 0) {
            sleep_until_lent(signals, seen);
        }
        nap = if credit > 0 { SHORT_NAP } else { LONG_NAP };
    }
}

fn sleep_until_lent(signals: &Signals, seen: u32) {
    signals.asleep.store(true, Ordering::SeqCst);
    while signals.lendings.load(Ordering::SeqCst) == seen && !signals.stop.load(Ordering::Relaxed) {
        thread::park_timeout(DEEP_SLEEP);
    }
    signals.asleep.store(false, Ordering::Relaxed);
}
