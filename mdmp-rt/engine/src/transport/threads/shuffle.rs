//! `MDMP_SEED`: delays and reorders frames, the same way on every run.
//!
//! Frames are held until every rank is blocked. The job's state is then a function of the
//! deliveries so far and not of timing, so a seeded choice of the next one replays exactly.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Fabric;
use crate::label::Rank;
use crate::memory::ByteBuf;

/// A rank that blocks outside mdmp never stalls here, so frames are not held for ever.
const PATIENCE: Duration = Duration::from_millis(100);

/// A frame's receiver, its sender, and its serial number. Each pair keeps its order, as on any transport.
type Key = (Rank, Rank, u64);

pub(super) struct Shuffle {
    held: BTreeMap<Key, ByteBuf>,
    serial: u64,
    stalled: Vec<bool>,
    running: usize,
    random: fastrand::Rng,
    waiting_since: Instant,
}

impl Shuffle {
    pub(super) fn new(size: usize, seed: u64) -> Self {
        Self {
            held: BTreeMap::new(),
            serial: 0,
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
        self.serial += 1;
        self.held.insert((to, from, self.serial), frame);
    }

    pub(super) fn resume(&mut self, rank: Rank) {
        if std::mem::take(&mut self.stalled[rank as usize]) {
            self.running += 1;
        }
    }

    pub(super) fn stall(&mut self, rank: Rank, fabric: &Fabric) {
        if !std::mem::replace(&mut self.stalled[rank as usize], true) {
            self.running -= 1;
        }
        if self.running == 0
            && let Some((to, ..)) = self.choose(|to| (to, 0, 0))
        {
            self.release_to(to, fabric);
        }
    }

    /// The first frame from the `key` of a random rank on. A list to choose from would make each
    /// delivery cost in proportion to the number of ranks.
    fn choose(&mut self, key: impl Fn(Rank) -> Key) -> Option<Key> {
        let first_from = |rank| self.held.range(key(rank)..key(Rank::MAX)).next();
        let first = first_from(0)?;
        let found = first_from(self.random.u32(..self.stalled.len() as Rank));
        Some(*found.unwrap_or(first).0)
    }

    pub(super) fn release_overdue(&mut self, fabric: &Fabric) {
        if !self.held.is_empty() && self.waiting_since.elapsed() > PATIENCE {
            for ((to, from, _), frame) in std::mem::take(&mut self.held) {
                self.resume(to);
                fabric.deliver(from, to, frame);
            }
        }
    }

    /// Delivers one frame. A rank that probes in a loop never blocks, so it asks for this itself.
    pub(super) fn release_to(&mut self, to: Rank, fabric: &Fabric) {
        let key = self.choose(|from| (to, from, 0));
        if let Some(((_, from, _), frame)) = key.and_then(|it| self.held.remove_entry(&it)) {
            self.waiting_since = Instant::now();
            self.resume(to);
            fabric.deliver(from, to, frame);
        }
    }
}
