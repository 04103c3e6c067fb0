//! How many iterations of a loop to run between two polls.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::engine::{in_flight, progress};

/// Short beside the time that a socket's buffer takes to drain; long beside a poll.
const INTERVAL: Duration = Duration::from_micros(80);
/// How fast strips may grow, in case later iterations cost more than the first.
const GROWTH: u128 = 8;

thread_local! {
    /// Shared by a rank's loops, so that many short ones poll as often as one long one.
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) size: i64,
    since: Option<Instant>,
}

impl Pace {
    #[inline]
    pub(super) fn new(size: u32) -> Self {
        Self {
            size: size.into(),
            since: None,
        }
    }

    /// One strip, and no polls.
    pub(super) const IDLE: Self = Self {
        size: i64::MAX,
        since: None,
    };

    /// Polls if it is time, and sizes the next strip by the last, which had `done` iterations.
    #[cold]
    #[inline(never)]
    #[must_use]
    pub(super) fn after(self, done: i64) -> Self {
        if self.size == Self::IDLE.size || !in_flight() {
            return Self::IDLE;
        }
        let now = Instant::now();
        let size = self.since.map_or(self.size, |since| {
            let (done, taken) = (u128::from(done.unsigned_abs()), (now - since).as_nanos());
            let size = (INTERVAL.as_nanos() * done / taken.max(1)).min(done * GROWTH);
            size.try_into().unwrap_or(i64::MAX).max(1)
        });
        let mut since = now;
        if LAST_POLL
            .get()
            .is_none_or(|last| now - last >= INTERVAL / 2)
        {
            progress();
            since = Instant::now();
            LAST_POLL.set(Some(since));
        }
        Self {
            size,
            since: Some(since),
        }
    }
}

/// The counted poll of a `while` or a `loop`.
pub struct Ticker {
    left: i64,
    pace: Pace,
}

impl Ticker {
    /// Runs `first` iterations before it looks at the clock.
    #[inline]
    pub fn new(first: u32) -> Self {
        Self {
            left: i64::from(first) + 1,
            pace: Pace::new(first),
        }
    }

    /// Call once an iteration.
    #[inline]
    pub fn tick(&mut self) {
        self.left -= 1;
        if self.left == 0 {
            self.pace = self.pace.after(self.pace.size);
            self.left = self.pace.size;
        }
    }
}
