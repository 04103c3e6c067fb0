//! Many small, scattered messages to one peer.

use std::hint::black_box;

use mdmp::Pattern;
use mdmp::prelude::*;
use mpi::point_to_point::send_receive_into;
use mpi::request::{RequestCollection, multiple_scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

use crate::harness::{Bench, Job, digest};
use crate::memory::peak_during;

/// A message is the first `LEN` values of a block.
const LEN: usize = 8;
const BLOCK: usize = 16;

struct Cells {
    out: Vec<f64>,
    inbox: Vec<f64>,
    packed: [Vec<f64>; 2],
}

impl Cells {
    fn new(count: usize) -> Self {
        let cells = vec![0.0; count * BLOCK];
        black_box(Self {
            out: cells.clone(),
            inbox: cells,
            packed: [(); 2].map(|()| vec![0.0; count * LEN]),
        })
    }

    fn reset(&mut self, rank: usize) {
        self.out
            .iter_mut()
            .zip(rank..)
            .for_each(|(value, i)| *value = i as f64);
        self.inbox.fill(0.0);
    }

    fn by_hand(&mut self, world: &SimpleCommunicator) {
        let (peer, [out, inbox]) = (world.process_at_rank(world.rank() ^ 1), &mut self.packed);
        for (packed, block) in out.chunks_exact_mut(LEN).zip(self.out.chunks_exact(BLOCK)) {
            packed.copy_from_slice(&block[..LEN]);
        }
        send_receive_into(&out[..], &peer, &mut inbox[..], &peer);
        for (packed, block) in inbox
            .chunks_exact(LEN)
            .zip(self.inbox.chunks_exact_mut(BLOCK))
        {
            block[..LEN].copy_from_slice(packed);
        }
    }

    fn one_by_one(&mut self, world: &SimpleCommunicator) {
        let (peer, count) = (
            world.process_at_rank(world.rank() ^ 1),
            2 * self.out.len() / BLOCK,
        );
        multiple_scope(
            count,
            |scope, requests: &mut RequestCollection<'_, [f64]>| {
                for block in self.inbox.chunks_exact_mut(BLOCK) {
                    requests.add(peer.immediate_receive_into(scope, &mut block[..LEN]));
                }
                for block in self.out.chunks_exact(BLOCK) {
                    requests.add(peer.immediate_send(scope, &block[..LEN]));
                }
                requests.wait_all(&mut Vec::with_capacity(count));
            },
        );
    }

    fn by_region(&mut self, comm: &Comm) {
        let peer = comm.rank() ^ 1;
        comm.region(|r| {
            for (out, inbox) in self
                .out
                .chunks_exact(BLOCK)
                .zip(self.inbox.chunks_exact_mut(BLOCK))
            {
                r.recv(&mut inbox[..LEN], peer, 0);
                r.send(&out[..LEN], peer, 0);
            }
        });
    }
}

#[mdmp::distributed]
fn by_directives(comm: &Comm, out: &[f64], inbox: &mut [f64]) {
    let (peer, count) = (comm.rank() ^ 1, out.len() / BLOCK);
    for i in 0..count {
        send!(comm, &out[i * BLOCK..i * BLOCK + LEN], to = peer);
    }
    for i in 0..count {
        recv!(comm, &mut inbox[i * BLOCK..i * BLOCK + LEN], from = peer);
    }
}

#[mdmp::distributed]
fn by_iterators(comm: &Comm, out: &[f64], inbox: &mut [f64]) {
    let peer = comm.rank() ^ 1;
    for (out, inbox) in out.chunks_exact(BLOCK).zip(inbox.chunks_exact_mut(BLOCK)) {
        send!(comm, &out[..LEN], to = peer);
        recv!(comm, &mut inbox[..LEN], from = peer);
    }
}

pub fn small_messages(bench: &Bench) {
    const COUNT: usize = 1000;
    const STEPS: usize = 50;
    let (comm, world) = (bench.comm, bench.world());
    let ranges: Vec<_> = (0..COUNT)
        .map(|i| (comm.rank() ^ 1, 0, i * BLOCK..i * BLOCK + LEN))
        .collect();
    let plan = Pattern::<f64>::new(comm, &ranges, &ranges).expect("the ranks agree");
    let times = bench.compare(
        &mut Cells::new(COUNT),
        &Job {
            title: format!("{COUNT} × {} B to one peer", 8 * LEN),
            steps: STEPS,
            repeats: 31,
            seconds: 0.0,
            reset: &|cells| cells.reset(comm.rank()),
            answer: &|cells| digest(&cells.inbox),
            variants: &[
                ("separate MPI messages", &|cells| {
                    (0..STEPS).for_each(|_| cells.one_by_one(world))
                }),
                ("packed by hand", &|cells| {
                    (0..STEPS).for_each(|_| cells.by_hand(world))
                }),
                ("region", &|cells| {
                    (0..STEPS).for_each(|_| cells.by_region(comm))
                }),
                ("directives", &|cells| {
                    (0..STEPS).for_each(|_| by_directives(comm, &cells.out, &mut cells.inbox))
                }),
                ("directives over iterators", &|cells| {
                    (0..STEPS).for_each(|_| by_iterators(comm, &cells.out, &mut cells.inbox))
                }),
                ("plan", &|cells| {
                    (0..STEPS).for_each(|_| exchange!(plan, &cells.out, &mut cells.inbox))
                }),
            ],
            partial: &[],
        },
    );
    times.ratio("separate MPI messages", "packed by hand", None);
    times.ratio("region", "packed by hand", Some(4.0));
    times.ratio("directives", "packed by hand", Some(4.0));
    times.ratio("directives over iterators", "packed by hand", Some(4.0));
    times.ratio("plan", "packed by hand", Some(1.15));
}

pub fn growth(bench: &Bench) {
    let comm = bench.comm;
    let [(few_time, few_memory), (many_time, many_memory)] = [100_000, 1_000_000].map(|count| {
        let mut cells = Cells::new(count);
        cells.reset(comm.rank());
        let memory = peak_during(|| cells.by_region(comm));
        let job = Job {
            title: format!("A region of {count} sends and as many receives, each pair"),
            steps: count,
            repeats: 7,
            seconds: 0.0,
            reset: &|cells: &mut Cells| cells.reset(comm.rank()),
            answer: &|cells| digest(&cells.inbox),
            variants: &[
                ("packed by hand", &|cells| {
                    cells.by_hand(comm.as_mpi().expect("ranks are processes"))
                }),
                ("region", &|cells| cells.by_region(comm)),
            ],
            partial: &[],
        };
        (
            bench.compare(&mut cells, &job).median("region"),
            memory.map(|kib| 1024 * kib / count as u64),
        )
    });
    let (case, growth) = (
        "A region of ten times the transfers",
        10.0 * many_time / few_time,
    );
    bench.verdict(case, &format!("{growth:.1} times as long"), None);
    if let (Some(few), Some(many)) = (few_memory, many_memory) {
        let figure = format!("new memory for each pair: {few} B, then {many} B");
        bench.verdict(case, &figure, None);
    }
}
