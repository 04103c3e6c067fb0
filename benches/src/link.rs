//! The shaped link: which one suits a job, and how to lift its limit for a while.

use std::process::Command;
use std::time::Instant;

use mdmp::prelude::*;

use crate::harness::refuse;

/// From two Ethernet packets to two of the loopback device's own.
const BURSTS: [usize; 2] = [2 * 1500, 2 * 65_536];
/// Faster than the loopback device.
const NO_LIMIT: &str = "rate 200gbit burst 16m limit 64m";

/// Prints the Mbit/s, packet size and burst of a link that carries a job's messages while it
/// computes. Each rank has `sent` bytes in each of the `steps` steps that `compute` does.
pub fn print_shape<S>(
    comm: &Comm,
    mut sent: usize,
    steps: usize,
    state: &mut S,
    reset: impl Fn(&mut S),
    compute: impl Fn(&mut S),
) {
    let time = |_| {
        reset(state);
        barrier!(comm);
        let began = Instant::now();
        compute(state);
        began.elapsed().as_secs_f64()
    };
    let seconds = (0..7).map(time).fold(f64::INFINITY, f64::min) / steps as f64;
    // Both directions share the loopback device's one queue.
    allreduce!(comm, &mut sent, op = Sum);
    let rate = (8.0 * sent as f64 / seconds / 1e6).ceil();
    // An idle link saves up a burst, which even a blocking exchange gets for free. But small
    // packets cost processor time, so the burst is no smaller than it must be.
    let burst = (sent / 10).clamp(BURSTS[0], BURSTS[1]);
    // With room for two packets, a timer that fires late loses no credit.
    let packet = burst / 2;
    if comm.rank() == 0 {
        println!("{rate} {packet} {burst}");
    }
}

/// The link of the network namespace that `scripts/bench` made for this launch.
pub struct Link<'a> {
    comm: &'a Comm,
    /// The arguments of its token bucket.
    shape: String,
    is_shaped: bool,
}

impl<'a> Link<'a> {
    pub fn new(comm: &'a Comm) -> Self {
        // Only the namespace has this variable, so the machine's own device is never touched.
        let shape = std::env::var("BENCH_LINK");
        Self {
            comm,
            shape: shape.unwrap_or_else(|_| refuse("only scripts/bench can make the link")),
            is_shaped: true,
        }
    }

    /// Imposes or lifts the limit, and says whether that is a change. Every rank must call it.
    pub fn set_shaped(&mut self, is_shaped: bool) -> bool {
        if std::mem::replace(&mut self.is_shaped, is_shaped) == is_shaped {
            return false;
        }
        if self.comm.rank() == 0 {
            // To delete the queue would drop its packets, and TCP would then slow down.
            let shape = if is_shaped { &self.shape } else { NO_LIMIT };
            let words = format!("qdisc change dev lo root tbf {shape}");
            match Command::new("tc").args(words.split(' ')).status() {
                Ok(status) if status.success() => {}
                Ok(status) => refuse(&format!("`tc {words}` ended with {status}")),
                Err(why) => refuse(&format!("cannot run tc: {why}")),
            }
        }
        barrier!(self.comm);
        true
    }
}
