//! Whether a long run grows.

use mdmp::prelude::*;

use crate::harness::Bench;
use crate::stencil::Band;

/// One of this process's memory figures in KiB, where Linux tells.
fn status(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    line.split_whitespace().next()?.parse().ok()
}

fn resident() -> Option<u64> {
    status("RssAnon:")
}

/// How many KiB more than at its start the process held at the most during `work`.
#[cfg(feature = "mpi")]
pub fn peak_during(work: impl FnOnce()) -> Option<u64> {
    // Writing 5 here resets the peak.
    let before = std::fs::write("/proc/self/clear_refs", "5")
        .ok()
        .and_then(|()| status("VmRSS:"));
    work();
    Some(status("VmHWM:")?.saturating_sub(before?))
}

pub fn a_million_steps(bench: &Bench) {
    let comm = bench.comm;
    let case = "Memory over a million steps of the stencil";
    bench.say(format_args!("\n{case}"));
    // Halos that travel inside a frame, and ones that do not.
    for n in [16, 520] {
        let mut band = Band::new(comm, 2, n);
        band.reset(comm.rank());
        band.annotated(comm, 10_000);
        let before = resident();
        band.annotated(comm, 1_000_000);
        let Some((before, after)) = before.zip(resident()) else {
            return bench.skip(case, "there is no /proc/self/status");
        };
        let mut growth = after.saturating_sub(before);
        allreduce!(comm, &mut growth, op = Max);
        // One byte leaked in each step would be 977 KiB.
        let figure = format!("rows of {n}: {before} KiB grew by {growth} KiB");
        bench.verdict(case, &figure, Some(("flat".to_owned(), growth < 256)));
    }
}
