//! Chooses the one rank that reports, when several find a mistake at about the same time.
//!
//! The others may be anywhere, so nothing here waits for them. A rank that has heard no claim sends
//! its own to all, and after a pause the lowest claimant prints. The others stop sending when they
//! hear from below, so a mistake that all ranks make does not cost a claim for each pair of them.

use std::time::{Duration, Instant};

use super::communicator::Communicator;
use crate::label::Rank;

/// Beside that of frames, and the one that idle ranks probe for.
const CLAIM: u32 = 2;
/// How long a claim may take to arrive. A slower one costs only a second report.
const PAUSE: Duration = Duration::from_millis(60);
/// High ranks claim later, so that few do if all fail together.
const STAGGER: Duration = Duration::from_millis(10);

/// How many claims a rank sends between two looks for a lower one.
const BURST: Rank = 16;

/// Whether this rank is to print its report. `frames` is an engine's private communicator.
pub(super) fn wins(frames: &Communicator) -> bool {
    let (rank, size) = (frames.rank(), frames.size());
    if size == 1 {
        return true;
    }
    if hears_claim(frames, STAGGER * (1 + (rank + 1).ilog2()), size) {
        return false;
    }
    // The ranks just above come first, since they claim next.
    for distance in 1..size {
        frames.signal((rank + distance) % size, CLAIM);
        if distance % BURST == 1 && hears_claim(frames, Duration::ZERO, rank) {
            return false;
        }
    }
    !hears_claim(frames, PAUSE, rank)
}

/// Whether a rank below `bound` claims within this time.
fn hears_claim(frames: &Communicator, time: Duration, bound: Rank) -> bool {
    let deadline = Instant::now() + time;
    // A probe may only fetch what the next one finds, so a few follow the deadline.
    let mut last_looks = 8;
    while last_looks > 0 {
        match frames.take_signal(CLAIM) {
            Some(claimant) if claimant < bound => return true,
            Some(_) => {}
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_micros(200)),
            None => last_looks -= 1,
        }
    }
    false
}
