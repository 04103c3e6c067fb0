//! `MDMP_SEED`: delays and reorders frames, the same way on every run.
//!
//! Frames are held until every rank is blocked. The job's state is then a function of the
//! deliveries so far and not of timing, so a seeded choice of the next one replays exactly.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::label::Rank;
use crate::memory::ByteBuf;

/// A rank that blocks outside mdmp never stalls here, so frames are not held for ever.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Shuffle {
    /// By receiver and sender. Each pair keeps its order, as on any transport.
    held: BTreeMap<(Rank, Rank), VecDeque<ByteBuf>>,
    stalled: Vec<bool>,
    running: usize,
    random: fastrand::Rng,
    waiting_since: Instant,
}

impl Shuffle {
    pub(super) fn new(size: usize, seed: u64) -> Self {
        Self {
            held: BTreeMap::new(),
            stalled: vec![false; size],
            running: size,
            random: fastrand::Rng::with_seed(seed),
            waiting_since: Instant::now(),
        }
    }

    pub(super) fn hold(&mut self, from: Rank, to: Rank, frame: ByteBuf) {
        if self.held.is_empty() {
            self.waiting_since = Instant::now();
        }
        self.held.entry((to, from)).or_default().push_back(frame);
    }

    pub(super) fn resume(&mut self, rank: Rank) {
        if std::mem::take(&mut self.stalled[rank as usize]) {
            self.running += 1;
        }
    }

    pub(super) fn stall(&mut self, rank: Rank, deliver: impl Fn(Rank, Rank, ByteBuf)) {
        if !std::mem::replace(&mut self.stalled[rank as usize], true) {
            self.running -= 1;
        }
        if self.running == 0
            && let Some((to, _)) = self.choose(|to| (to, 0))
        {
            self.release_to(to, deliver);
        }
    }

    /// The first pair with frames, from the `pair` of a random rank on. A list to choose from would make each
    /// delivery cost in proportion to the number of ranks.
    fn choose(&mut self, pair: impl Fn(Rank) -> (Rank, Rank)) -> Option<(Rank, Rank)> {
        let first_from = |rank| self.held.range(pair(rank)..=pair(Rank::MAX)).next();
        let first = first_from(0)?;
        let found = first_from(self.random.u32(..self.stalled.len() as Rank));
        Some(*found.unwrap_or(first).0)
    }

    pub(super) fn release_overdue(&mut self, deliver: impl Fn(Rank, Rank, ByteBuf)) {
        if !self.held.is_empty() && self.waiting_since.elapsed() > PATIENCE {
            for ((to, from), frames) in std::mem::take(&mut self.held) {
                self.resume(to);
                frames
                    .into_iter()
                    .for_each(|frame| deliver(from, to, frame));
            }
        }
    }

    /// Delivers one frame. A rank that probes in a loop never blocks, so it asks for this itself.
    pub(super) fn release_to(&mut self, to: Rank, deliver: impl Fn(Rank, Rank, ByteBuf)) {
        let Some((_, from)) = self.choose(|from| (to, from)) else {
            return;
        };
        let frames = self.held.get_mut(&(to, from)).expect("the pair is held");
        let frame = frames.pop_front().expect("empty queues are removed");
        if frames.is_empty() {
            self.held.remove(&(to, from));
        }
        self.waiting_since = Instant::now();
        self.resume(to);
        deliver(from, to, frame);
    }
}
