//! Two ranks swap one message each.

use mdmp::prelude::*;
use mpi::point_to_point::send_receive_into;
use mpi::request::scope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

use crate::harness::{Bench, Job, Setting, digest};

struct Buffers {
    out: Vec<f64>,
    inbox: Vec<f64>,
}

/// Each step sends on something that the last received, so no variant can run ahead.
#[mdmp::distributed]
pub fn annotated(comm: &Comm, out: &mut [f64], inbox: &mut [f64], steps: usize) {
    let peer = comm.rank() ^ 1;
    for _ in 0..steps {
        send!(comm, &out[..], to = peer);
        recv!(comm, &mut inbox[..], from = peer);
        out[0] = inbox[0] + 1.0;
    }
}

fn nonblocking(world: &SimpleCommunicator, out: &mut [f64], inbox: &mut [f64], steps: usize) {
    let peer = world.process_at_rank(world.rank() ^ 1);
    for _ in 0..steps {
        scope(|scope| {
            let receive = peer.immediate_receive_into(scope, &mut *inbox);
            peer.immediate_send(scope, &*out).wait_without_status();
            receive.wait_without_status();
        });
        out[0] = inbox[0] + 1.0;
    }
}

fn sendrecv(world: &SimpleCommunicator, out: &mut [f64], inbox: &mut [f64], steps: usize) {
    let peer = world.process_at_rank(world.rank() ^ 1);
    for _ in 0..steps {
        send_receive_into(&*out, &peer, inbox, &peer);
        out[0] = inbox[0] + 1.0;
    }
}

fn measure(bench: &Bench, bytes: usize) {
    let (comm, world) = (bench.comm, bench.world());
    let latency = if bench.setting == Setting::Tcp {
        50_000
    } else {
        4000
    };
    let (len, steps) = (bytes / 8, (16_000_000 / (bytes + latency)).max(4));
    let times = bench.compare(
        &mut Buffers {
            out: vec![0.0; len],
            inbox: vec![0.0; len],
        },
        &Job {
            title: format!("Exchange of {bytes} B"),
            steps,
            repeats: 41,
            seconds: 1.0,
            reset: &|it| {
                it.out
                    .iter_mut()
                    .zip(comm.rank()..)
                    .for_each(|(value, i)| *value = i as f64);
                it.inbox.fill(0.0);
            },
            answer: &|it| digest(&it.inbox),
            variants: &[
                ("rsmpi nonblocking", &|it| {
                    nonblocking(world, &mut it.out, &mut it.inbox, steps)
                }),
                ("rsmpi sendrecv", &|it| {
                    sendrecv(world, &mut it.out, &mut it.inbox, steps)
                }),
                ("mdmp", &|it| {
                    annotated(comm, &mut it.out, &mut it.inbox, steps)
                }),
            ],
            partial: &[],
        },
    );
    let raw = times.best(&["rsmpi nonblocking", "rsmpi sendrecv"]);
    match bytes {
        _ if bench.setting == Setting::Tcp => times.ratio("mdmp", raw, None),
        8 => times.excess("mdmp", raw, 100e-9),
        ..65_536 => times.ratio("mdmp", raw, Some(1.3)),
        _ => times.ratio("mdmp", raw, Some(1.05)),
    }
}

pub fn all_sizes(bench: &Bench) {
    for bytes in [
        8,
        64,
        256,
        1024,
        3000,
        4096,
        8192,
        16_384,
        50_000,
        65_536,
        100_000,
        1 << 20,
        12_000_000,
    ] {
        measure(bench, bytes);
    }
}

pub fn smallest(bench: &Bench) {
    measure(bench, 8);
}
