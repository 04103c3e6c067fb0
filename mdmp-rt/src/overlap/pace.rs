//! How many iterations of a loop to run between two polls.

use std::cell::Cell;
use std::time::{Duration, Instant};

use mdmp_engine::{in_flight, progress, quiet_polls};

/// Short beside a handshake's part in a long transfer; long beside a poll.
const INTERVAL: Duration = Duration::from_micros(80);
/// While nothing happens the interval grows, by its first length after this many polls, to this
/// many times that length. A socket's buffer still takes longer to drain.
const PATIENCE: u32 = 8;
const MOST_INTERVALS: u32 = 6;
/// It also grows to this many times what the last poll took. On a network each poll that finds a
/// few more packets costs several system calls, and one later poll would take them all.
const WORK_PER_POLL: u32 = 48;
/// How fast strips may grow, in case later iterations cost more than the first.
const GROWTH: f64 = 32.0;

#[derive(Clone, Copy)]
struct Clock {
    looked: Instant,
    polled: Instant,
    /// What that poll took.
    cost: Duration,
}

thread_local! {
    /// Shared by a rank's loops, so that many short ones poll as often as one long one.
    static CLOCK: Cell<Option<Clock>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) size: i64,
}

impl Pace {
    /// One strip, and no polls.
    pub(super) const IDLE: Self = Self { size: i64::MAX };

    #[inline]
    pub(super) fn new(size: u32) -> Self {
        Self { size: size.into() }
    }

    /// Whether it has no more use for polls.
    #[inline]
    pub(super) fn is_idle(self) -> bool {
        self.size == Self::IDLE.size
    }

    /// Polls if it is time, and sizes the next strip by the last, which had `done` iterations.
    #[inline]
    #[must_use]
    pub(super) fn after(self, done: i64) -> Self {
        self.after_at_most(done, MOST_INTERVALS)
    }

    /// The same, for a strip that is to last at most this many intervals.
    #[cold]
    #[inline(never)]
    #[must_use]
    pub(super) fn after_at_most(self, done: i64, intervals: u32) -> Self {
        if self.is_idle() || !in_flight() {
            // The next transfer begins with quick polls, for its handshake.
            CLOCK.set(CLOCK.get().map(|it| Clock {
                cost: Duration::ZERO,
                ..it
            }));
            return Self::IDLE;
        }
        let (now, last) = (Instant::now(), CLOCK.get());
        let interval = (INTERVAL * (1 + quiet_polls() / PATIENCE))
            .max(last.map_or(Duration::ZERO, |last| last.cost * WORK_PER_POLL))
            .min(INTERVAL * intervals);
        // For a loop's first strip this includes what came before, which errs towards polling.
        let taken = last.map_or(interval, |last| now - last.looked);
        let size = done as f64 * interval.div_duration_f64(taken).min(GROWTH);
        CLOCK.set(Some(
            match last.filter(|last| now - last.polled < interval / 2) {
                Some(last) => Clock {
                    looked: now,
                    ..last
                },
                None => {
                    progress();
                    let polled = Instant::now();
                    Clock {
                        looked: polled,
                        polled,
                        cost: polled - now,
                    }
                }
            },
        ));
        Self {
            size: (size as i64).max(1),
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
