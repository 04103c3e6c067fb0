//! `hashtable`, beside the same chains in an MPI window.

#[expect(dead_code, reason = "the example also looks keys up")]
#[path = "../../../examples/hashtable/table.rs"]
mod table;
#[path = "../../../examples/hashtable/workload.rs"]
mod workload;

use mdmp::prelude::*;
use mpi::traits::CommunicatorCollectives;

use crate::application::Application;
use crate::by_hand::Style;
use crate::harness::{Bench, Setting};
use crate::heap::window::{Place, Window};
use table::Table;
use workload::addition;

/// A node is its key, its count and its link. A link is a node's place, packed; 0 ends a chain.
const NODE: usize = 3;

/// Each rank's words: its buckets, then its nodes.
struct Chains {
    window: Window,
    rank: usize,
    ranks: usize,
    buckets: usize,
    free: usize,
}

impl Chains {
    fn place(&self, link: u64) -> Place {
        (link as usize % self.ranks, link as usize / self.ranks)
    }

    /// The expert reads a node of its own directly.
    fn find(
        &self,
        style: Style,
        mut link: u64,
        mut is_it: impl FnMut([u64; NODE]) -> bool,
    ) -> Option<Place> {
        while link != 0 {
            let (mut node, place) = ([0; NODE], self.place(link));
            if style != Style::Blocking && place.0 == self.rank {
                self.window.read_own(place.1, &mut node);
            } else {
                self.window.get(place, &mut node);
            }
            if is_it(node) {
                return Some(place);
            }
            link = node[2];
        }
        None
    }

    fn add(&mut self, style: Style, key: u64, count: u64) {
        let bucket = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % self.buckets;
        let bucket = (bucket % self.ranks, bucket / self.ranks);
        let mut head = self.window.load(bucket);
        loop {
            if let Some((host, at)) = self.find(style, head, |node| node[0] == key) {
                // Nor does the expert wait for an addition.
                return match style {
                    Style::Blocking => _ = self.window.fetch_add((host, at + 1), count),
                    _ => self.window.add((host, at + 1), count),
                };
            }
            self.window.put((self.rank, self.free), &[key, count, head]);
            let link = (self.free * self.ranks + self.rank) as u64;
            match self.window.compare_and_swap(bucket, head, link) {
                old if old == head => return self.free += NODE,
                newer => head = newer,
            }
        }
    }

    /// The keys and counts in this rank's buckets.
    fn own(&self) -> Vec<[u64; 2]> {
        let mut found = Vec::new();
        for bucket in 0..self.buckets.div_ceil(self.ranks) {
            self.find(
                Style::Blocking,
                self.window.load((self.rank, bucket)),
                |[key, count, _]| {
                    found.push([key, count]);
                    false
                },
            );
        }
        found
    }
}

/// Both are made afresh for each run, which fills one of them.
struct Tables {
    ours: Table,
    theirs: Chains,
}

pub fn measure(bench: &Bench) {
    let (comm, world) = (bench.comm, bench.world());
    // Over a network each addition takes round trips, so the table is smaller, and as full.
    let scale = if bench.setting == Setting::Shared {
        1
    } else {
        400
    };
    let [additions, keys, buckets] = [200_000, 50_000, 30_000].map(|it: usize| it / scale);
    let (rank, ranks) = (comm.rank(), comm.size());
    let (heads, capacity) = (buckets.div_ceil(ranks), additions.div_ceil(ranks).min(keys));
    let fresh = || {
        Some(Tables {
            ours: Table::new(comm, buckets, capacity).expect("a small heap"),
            theirs: Chains {
                window: Window::new(world, heads + NODE * (capacity + 1))?,
                rank,
                ranks,
                buckets,
                free: heads,
            },
        })
    };
    let Some(mut tables) = fresh() else {
        return bench.skip("hashtable", "this library cannot make a window here");
    };
    let work = || {
        (rank..additions)
            .step_by(ranks)
            .map(|i| addition(i as u64, keys as u64))
    };
    let application = Application {
        name: "hashtable",
        size: format!("{additions} additions"),
        steps: additions,
        sent: 100,
        reset: &|it: &mut Tables| {
            let old = std::mem::replace(it, fresh().expect("it was made before"));
            old.theirs.window.free();
        },
        answer: &|it| {
            let mut entries: Vec<_> = it
                .ours
                .own_nodes()
                .iter()
                .map(|it| [it.key, it.count])
                .collect();
            barrier!(comm);
            entries.extend(it.theirs.own());
            world.barrier();
            let mix = |[key, count]: [u64; 2]| (key + 1).wrapping_mul(count.wrapping_pow(3) + 7);
            entries.into_iter().map(mix).fold(0, u64::wrapping_add)
        },
        by_hand: &|it, style| {
            work().for_each(|(key, count)| it.theirs.add(style, key, count));
            it.theirs.window.flush_all();
            world.barrier();
        },
        mdmp: &|it| {
            work().for_each(|(key, count)| it.ours.add(key, count).expect("there is room"));
            it.ours.settle();
        },
    };
    application.measure(bench, &mut tables);
    tables.theirs.window.free();
}
