//! What befalls a job on a cluster. Most of it needs the hosts that `scripts/hosts` makes.

use std::process::Command;

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, Outcome, case, is_across_hosts, ring};

pub fn cases() -> Vec<Case> {
    let killed = case!(a_rank_is_killed).fails_with(&["all ranks are at work"]);
    let mut cases = vec![killed.on(3..=3).checked_by(leaves_no_rank)];
    if is_across_hosts() {
        cases.extend([
            case!(ranks_lie_on_two_hosts).alone().on(3..=4),
            case!(a_link_is_cut)
                .with(&[("MDMP_TIMEOUT", "3")])
                .fails_with(&[
                    "mdmp/tests/conformance/src/hosts.rs:",
                    "rank 1",
                    "MDMP_TIMEOUT (3 s)",
                ])
                .checked_by(leaves_no_rank),
        ]);
    }
    cases
}

fn leaves_no_rank(Outcome { output, .. }: &Outcome, _: usize) {
    assert!(!output.contains("The job left these running"), "{output}");
}

fn ranks_lie_on_two_hosts(comm: &Comm) {
    let host = std::fs::read("/proc/sys/kernel/hostname").unwrap();
    let mut initials = vec![0_u8; comm.size()];
    allgather!(comm, &host[0], &mut initials);
    let layout: &[u8] = if comm.size() == 3 { b"eew" } else { b"ewew" };
    assert_eq!(initials, layout);
    let (node, mut neighbours) = (comm.split_shared(), Vec::<usize>::new());
    allgather!(node, &comm.rank(), &mut neighbours, resize);
    assert!(
        (0..comm.size())
            .filter(|&it| layout[it] == host[0])
            .eq(neighbours)
    );
}

/// Passes messages round for ever. The last rank runs `mishap` once they flow.
fn work_through(comm: &Comm, mishap: &mut Command) {
    let ((left, right), mut data) = (ring(comm), vec![0.0; LARGE]);
    for step in 0_u64.. {
        send!(comm, &data, to = right);
        recv!(comm, &mut data, from = left);
        if step == 5 && comm.rank() == 0 {
            println!("all ranks are at work");
        }
        if step == 10 && comm.rank() == comm.size() - 1 {
            // The launcher has time to pass that line on.
            std::thread::sleep(std::time::Duration::from_millis(300));
            assert!(mishap.status().unwrap().success());
        }
    }
}

fn a_rank_is_killed(comm: &Comm) {
    work_through(comm, Command::new("sh").args(["-c", "kill -KILL $PPID"]));
}

fn a_link_is_cut(comm: &Comm) {
    let cut = ["link", "set", "cluster0", "down"];
    work_through(comm, Command::new("ip").args(cut));
}
