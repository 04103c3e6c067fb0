//! `MDMP_PROFILE`, `MDMP_TRACE` and `MDMP_DEBUG`, on programs whose traffic is known.

mod table;
mod timeline;

use std::time::Duration;

use mdmp::grid::{Halo, Layout, Method, Transpose};
use mdmp::heap::{Heap, Signal, Until};
use mdmp::prelude::*;
use mdmp::{Hints, Pattern};

use crate::harness::{Case, Outcome, case, program, ring};
use table::Table;
use timeline::Timeline;

const FILE: &str = "My Trace.json";
const TRACED: &[(&str, &str)] = &[("MDMP_TRACE", " My Trace.json ")];
const WATCHED: &[(&str, &str)] = &[
    ("MDMP_TRACE", FILE),
    ("MDMP_PROFILE", "1"),
    ("MDMP_DEBUG", "1"),
];
/// Too long to join a frame on any transport, and short enough for the table to give its bytes exactly.
const PAYLOAD: usize = 65_000;
const AWKWARD: &str = "a \"quote\", a \\, a\ttab,\na bell \u{7}, </script> and \u{2028}é";

pub fn cases() -> Vec<Case> {
    let features = |variables| case!(every_feature).with(variables).on(2..=2);
    let mut cases = vec![
        case!(point_to_point)
            .with(WATCHED)
            .on(3..=3)
            .checked_by(point_to_point_adds_up),
        features(&[("MDMP_TRACE", FILE), ("MDMP_PROFILE", "1")]).checked_by(every_feature_adds_up),
        features(&[
            ("MDMP_TRACE", FILE),
            ("MDMP_PROFILE", "1"),
            ("MDMP_SHARED_MEMORY", "0"),
            ("MDMP_COLLECTIVES", "native"),
        ])
        .checked_by(far_accesses_add_up),
        case!(a_kernel)
            .with(&[("MDMP_PROFILE", "1")])
            .on(2..=2)
            .checked_by(its_interior_ran_early),
        case!(a_panic_among_busy_ranks)
            .with(TRACED)
            .fails_with(&["rank 2 of 4: panicked"])
            .on(4..=4)
            .checked_by(the_panic_is_traced),
        case!(a_deadlock)
            .with(TRACED)
            .fails_with(&["deadlock"])
            .checked_by(both_waits_stay_open),
        case!(an_abort_while_a_rank_sleeps)
            .with(TRACED)
            .fails_with(&["code 3"])
            .checked_by(the_sleeper_is_traced),
        case!(a_mismatch)
            .with(TRACED)
            .fails_with(&["expects 1 × u8"])
            .checked_by(the_sleeper_is_traced),
        case!(a_deadlock)
            .with(&[("MDMP_TRACE", "No/such/folder.json")])
            .fails_with(&[
                "MDMP_TRACE is \"No/such/folder.json\", but that file cannot be written",
            ]),
        program!(several_runs_share_a_trace)
            .with(WATCHED)
            .on(if cfg!(feature = "mpi") { 4..=4 } else { 1..=1 })
            .checked_by(each_run_has_its_table_and_its_arrows),
    ];
    if !cfg!(feature = "mpi") {
        let many = case!(point_to_point).with(WATCHED).on(23..=23);
        cases.push(many.checked_by(point_to_point_adds_up));
    }
    cases
}

fn point_to_point(comm: &Comm) {
    #[mdmp::distributed]
    #[allow(clippy::needless_range_loop)]
    fn shift(comm: &Comm, cells: &mut [u64; 20], left: usize, right: usize) {
        for i in 0..10 {
            send!(comm, &cells[i], to = right, tag = i as u32);
        }
        for i in 0..10 {
            recv!(comm, &mut cells[10 + i], from = left, tag = i as u32);
        }
    }
    let (rank, (left, right)) = (comm.rank(), ring(comm));
    (0..3).for_each(|_| shift(comm, &mut [0; 20], left, right));
    let (data, mut inbox) = (vec![0_u8; PAYLOAD], vec![0_u8; PAYLOAD]);
    comm.region(|r| {
        r.send(&data, (rank == 0).then_some(1), 77);
        r.recv(&mut inbox, (rank == 1).then_some(0), 77);
        r.commit();
        std::thread::sleep(Duration::from_millis(20));
    });
    if rank != 2 {
        std::thread::sleep(Duration::from_millis(200));
    }
    barrier!(comm);
}

fn point_to_point_adds_up(outcome: &Outcome, ranks: usize) {
    let table = Table::only(outcome, ranks);
    assert_eq!(table.counts("send!"), [30 * ranks, 240 * ranks, 0]);
    assert_eq!(table.counts("recv!"), [30 * ranks, 0, 240 * ranks]);
    assert_eq!(table.counts("Region::send"), [1, PAYLOAD, 0]);
    assert_eq!(table.counts("Region::recv"), [1, 0, PAYLOAD]);
    assert_eq!(table.counts("barrier!"), [ranks, 0, 0]);
    assert_eq!(table.cell("all", "calls"), (61 * ranks + 2).to_string());
    assert_eq!(table.cell("send!", "batch"), "10.0");
    assert_eq!(table.cell("Region::send", "batch"), "1.0");
    assert_eq!(table.cell("barrier!", "hidden"), "0%");
    assert!(table.cell("barrier!", "most (rank)").ends_with("s (2)"));

    let timeline = Timeline::read(outcome);
    let arrows = timeline.whole_arrows();
    for rank in 0..ranks {
        let tags = arrows
            .iter()
            .filter(|it| it.ranks == (rank, (rank + 1) % ranks) && it.bytes == 8)
            .map(|arrow| arrow.tag.unwrap());
        assert!(tags.eq((0..30).map(|nth| nth % 10)));
    }
    let large: Vec<_> = arrows.iter().filter(|it| it.bytes > 8).collect();
    assert!(
        matches!(large[..], [it] if (it.ranks, it.tag, it.bytes) == ((0, 1), Some(77), PAYLOAD))
    );
    assert!(
        large[0].names[0]
            .starts_with("Region::send at mdmp/tests/conformance/src/observing/mod.rs:")
    );
    assert!(
        large[0].names[1]
            .starts_with("Region::recv at mdmp/tests/conformance/src/observing/mod.rs:")
    );

    for rank in 0..ranks {
        let (prefix, to) = (
            format!("mdmp: rank {rank} of {ranks}, "),
            (rank + 1) % ranks,
        );
        let is_send = |line: &&str| {
            line.starts_with(&prefix) && line.ends_with(&format!("sends 8 B to rank {to} (tag 9)"))
        };
        // A launcher may cut a line with another rank's output.
        let fewest = if cfg!(feature = "mpi") { 2 } else { 3 };
        assert!((fewest..=3).contains(&outcome.output.lines().filter(is_send).count()));
    }
}

fn every_feature(comm: &Comm) {
    let (rank, peer) = (comm.rank(), 1 - comm.rank());
    bcast!(comm, &mut [0_u8; 300], root = 0);
    let mut all = comm.alltoall_init::<u8>(50, &Hints::new()).unwrap();
    let mut out = comm.send_init::<u32>(7, peer, 0).unwrap();
    let mut inbox = comm.recv_init::<u32>(7, peer, 0).unwrap();
    for _ in 0..3 {
        all.start().wait();
        out.start().wait();
        inbox.start().wait();
    }

    let swap = Pattern::<u8>::new(comm, &[(peer, 0, 0..3000)], &[(peer, 0, 0..3000)]).unwrap();
    (0..4).for_each(|_| swap.start(&[0; 3000]).finish(&mut [0; 3000]));
    let slabs = |axis| Layout::builder(comm, [64, 64]).slabs(axis);
    let (x, y) = (
        slabs(0).halo([1, 0]).build().unwrap(),
        slabs(1).build().unwrap(),
    );
    let (mut u, mut v) = (vec![0_u32; x.len()], vec![0; y.len()]);
    Halo::<u32>::new(&x)
        .unwrap()
        .overlap(&mut u, |_, _: [_; 2]| {});
    for method in [Method::Pipelined, Method::Pairs] {
        let transpose = Transpose::<u32>::with_method(&x, &y, method).unwrap();
        exchange!(transpose, &u, &mut v);
    }

    let heap = Heap::new(comm, 4096).unwrap();
    let (words, flag) = (heap.alloc::<u64>(5).unwrap(), heap.alloc::<u32>(1).unwrap());
    put!(heap, &[1; 5], to = words.on(peer));
    heap.barrier();
    get!(heap, &mut [0; 5], from = words.on(peer));
    if rank == 0 {
        heap.put_signal(&1, words.on(1).at(0), flag.on(1), Signal::Set(1));
    } else {
        heap.wait_until(flag.own(), Until::Equal(1));
    }
}

fn every_feature_adds_up(outcome: &Outcome, ranks: usize) {
    let table = Table::only(outcome, ranks);
    assert_eq!(table.counts("bcast!"), [2, 300, 300]);
    // MPI's own call is handed the block that stays on its rank too.
    let blocks = table.counts("alltoall_init");
    assert!(
        [[6, 300, 300], [6, 600, 600]].contains(&blocks),
        "{blocks:?}"
    );
    assert_eq!(table.counts("send_init"), [6, 168, 0]);
    assert_eq!(table.counts("recv_init"), [6, 0, 168]);
    assert_eq!(table.counts("start"), [8, 24_000, 24_000]);
    assert_eq!(table.counts("overlap"), [2, 512, 512]);
    // In each of two transposes, each of two ranks sends a quarter of the grid.
    assert_eq!(table.counts("exchange!"), [4, 64 * 64 * 4, 64 * 64 * 4]);
    assert_eq!(table.counts("Heap::barrier"), [2, 0, 0]);
    assert_eq!(table.counts("Heap::wait_until"), [1, 0, 0]);
    assert!(!outcome.output.contains("mdmp-rt"), "{}", outcome.output);
    let arrows = Timeline::read(outcome).whole_arrows();
    let is_persistent = |it: &&timeline::Arrow| it.names[0].starts_with("send_init");
    assert_eq!(arrows.iter().filter(is_persistent).count(), 6);
}

fn far_accesses_add_up(outcome: &Outcome, ranks: usize) {
    every_feature_adds_up(outcome, ranks);
    let table = Table::only(outcome, ranks);
    assert_eq!(table.counts("put!"), [2, 80, 0]);
    assert_eq!(table.counts("get!"), [2, 0, 80]);
    assert_eq!(table.counts("Heap::put_signal"), [1, 8, 0]);
}

/// One row in twenty needs the halo, and rank 1 comes late.
#[mdmp::distributed(hoist = false)]
fn a_kernel(comm: &Comm) {
    let (n, peer) = (20, 1 - comm.rank());
    let (mut u, mut v) = (vec![1.0; (n + 1) * n], vec![0.0; (n + 1) * n]);
    if peer == 0 {
        std::thread::sleep(Duration::from_millis(200));
    }
    send!(comm, &u[n * n..], to = peer);
    recv!(comm, &mut u[..n], from = peer);
    for i in any_order(1..=n) {
        for k in i * n..(i + 1) * n {
            v[k] = u[k] + u[k - n];
        }
    }
    assert_eq!(v[n..], vec![2.0; n * n]);
}

fn its_interior_ran_early(outcome: &Outcome, ranks: usize) {
    let table = Table::only(outcome, ranks);
    assert_eq!(table.cell("recv!", "early"), "95%");
    assert_eq!(table.cell("send!", "early"), "-");
    assert!(table.cell("recv!", "most (rank)").ends_with("s (0)"));
}

/// Ranks 0 and 1 write events as fast as they can, until they are stopped.
fn a_panic_among_busy_ranks(comm: &Comm) {
    barrier!(comm);
    let rank = comm.rank();
    if rank == 2 {
        std::thread::sleep(Duration::from_millis(30));
        panic!("{AWKWARD}");
    }
    for _ in 0..if rank < 2 { usize::MAX } else { 0 } {
        send!(comm, &0, to = rank);
        recv!(comm, &mut 0, from = rank);
        mdmp::progress();
        let _ = comm.probe(Any, Any);
    }
}

fn the_panic_is_traced(outcome: &Outcome, _: usize) {
    let timeline = Timeline::read(outcome);
    assert!(timeline.failure(2).ends_with(AWKWARD));
    assert!(timeline.count(0, "s") > 2 && timeline.count(1, "f") > 2);
}

fn a_deadlock(comm: &Comm) {
    recv!(comm, &mut 0, from = 1 - comm.rank());
}

fn both_waits_stay_open(outcome: &Outcome, _: usize) {
    let timeline = Timeline::read(outcome);
    assert!(timeline.failure(0).contains("deadlock"));
    for rank in 0..2 {
        let counts = ["B", "E", "b", "e"].map(|phase| timeline.count(rank, phase));
        assert_eq!(counts, [1, 0, 1, 0]);
    }
}

fn rank_0_sends_and_sleeps(comm: &Comm) {
    if comm.rank() == 0 {
        send!(comm, &0_u32, to = 1);
        std::thread::sleep(Duration::from_secs(1000));
    }
}

fn an_abort_while_a_rank_sleeps(comm: &Comm) {
    rank_0_sends_and_sleeps(comm);
    recv!(comm, &mut 0_u32, from = 0);
    comm.abort(3);
}

fn a_mismatch(comm: &Comm) {
    rank_0_sends_and_sleeps(comm);
    recv!(comm, &mut 0_u8, from = 0);
}

fn the_sleeper_is_traced(outcome: &Outcome, _: usize) {
    let timeline = Timeline::read(outcome);
    assert!(timeline.failure(1).starts_with("mdmp: rank 1 of 2"));
    assert_eq!(timeline.count(0, "s"), 1);
}

/// Two jobs of two ranks each, at the same time.
fn several_runs_share_a_trace() {
    let swap = |comm: &Comm| {
        send!(comm, &0_u16, to = 1 - comm.rank());
        recv!(comm, &mut 0_u16, from = 1 - comm.rank());
    };
    #[cfg(feature = "mpi")]
    {
        use mdmp::mpi::topology::Color;
        use mdmp::mpi::traits::{Communicator, CommunicatorCollectives};
        let universe = mdmp::mpi::initialize().unwrap();
        let world = universe.world();
        if world.rank() == 0 {
            std::fs::write(FILE, "an earlier trace").unwrap();
        }
        world.barrier();
        let half = world.split_by_color(Color::with_value(world.rank() / 2));
        swap(&Comm::from_mpi(&half.unwrap()));
    }
    #[cfg(not(feature = "mpi"))]
    std::thread::scope(|scope| {
        std::fs::write(FILE, "an earlier trace").unwrap();
        scope.spawn(|| mdmp::run_threads(2, swap));
        mdmp::run_threads(2, swap);
    });
}

fn each_run_has_its_table_and_its_arrows(outcome: &Outcome, ranks: usize) {
    assert_eq!(outcome.output.matches("profile of 2 ranks").count(), 2);
    let arrows = Timeline::read(outcome).whole_arrows();
    let mut pairs: Vec<_> = arrows.iter().map(|arrow| arrow.ranks).collect();
    pairs.sort_unstable();
    match ranks {
        4 => assert_eq!(pairs, [(0, 1), (1, 0), (2, 3), (3, 2)]),
        _ => assert_eq!(pairs, [(0, 1), (0, 1), (1, 0), (1, 0)]),
    }
}
