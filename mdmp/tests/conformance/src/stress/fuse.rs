//! A panic on one rank, at a chosen moment.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use mdmp::Comm;

pub const TEXT: &str = "the fuse has blown";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    /// With transfers in flight.
    Window,
    /// Inside the engine.
    Operator,
}

#[derive(Clone, Copy, Debug)]
pub struct Fuse {
    rank: usize,
    site: Site,
    ticks: usize,
}

thread_local! {
    static LIT: Cell<Option<Fuse>> = const { Cell::new(None) };
}
static HAS_BLOWN: AtomicBool = AtomicBool::new(false);

impl Fuse {
    pub fn new(random: &mut Rng, ranks: usize) -> Self {
        HAS_BLOWN.store(false, Ordering::Relaxed);
        let site = [Site::Window, Site::Window, Site::Operator][random.usize(..3)];
        // Of a pair of ranks, only the lower is sure to run an operator.
        let (rank, ticks) = match site {
            Site::Window => (random.usize(..ranks), random.usize(..12)),
            Site::Operator => (random.usize(..ranks) & !1, random.usize(..50)),
        };
        Self { rank, site, ticks }
    }

    pub fn light(self, comm: &Comm) {
        LIT.set(Some(self).filter(|_| self.rank == comm.rank()));
    }

    /// Whether a report blames this panic, and not a rank that it left waiting.
    pub fn explains(self, report: &str) -> bool {
        report.starts_with(&format!("mdmp: rank {} of", self.rank)) && report.contains(TEXT)
    }
}

/// Whether the latest fuse has.
pub fn has_blown() -> bool {
    HAS_BLOWN.load(Ordering::Relaxed)
}

pub fn tick(site: Site) {
    if let Some(fuse) = LIT.get().filter(|fuse| fuse.site == site) {
        LIT.set(
            fuse.ticks
                .checked_sub(1)
                .map(|ticks| Fuse { ticks, ..fuse }),
        );
        HAS_BLOWN.store(fuse.ticks == 0, Ordering::Relaxed);
        assert!(fuse.ticks > 0, "{TEXT}");
    }
}
