//! Code that must overlap. In each test rank 1 holds its message back until rank 0 has reached a
//! point inside the window, so a wait that comes too early never returns.

mod hoists;
mod polls;
mod strips;
mod waits;

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use mdmp::Comm;

/// Lets one rank wait for another to reach a point, out of mdmp's sight.
#[derive(Default)]
struct Gate(AtomicBool);

impl Gate {
    fn open(&self) {
        self.0.store(true, Ordering::Release);
    }

    fn is_open(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }

    fn pass(&self) {
        let start = Instant::now();
        while !self.is_open() {
            assert!(start.elapsed() < Duration::from_secs(20), "no overlap");
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Runs `ours` as rank 0 and `peer` as rank 1.
fn pair(ours: impl Fn(&Comm, &Gate) + Sync, peer: impl Fn(&Comm, &Gate) + Sync) {
    static NO_HELPER_THREAD: Once = Once::new();
    // SAFETY: only Rust code in this process reads the environment, and it takes a lock.
    NO_HELPER_THREAD.call_once(|| unsafe { std::env::set_var("MDMP_PROGRESS", "poll") });
    let gate = Gate::default();
    mdmp::run_threads(2, |comm| match comm.rank() {
        0 => ours(comm, &gate),
        _ => peer(comm, &gate),
    });
}

/// Runs `ours` as rank 0. Once it opens the gate, rank 1 sends it `messages`.
fn held_back(messages: &[&[f64]], ours: impl Fn(&Comm, &Gate) + Sync) {
    pair(ours, |comm, gate| {
        gate.pass();
        for message in messages {
            mdmp::send!(comm, message, to = 0);
        }
    });
}
