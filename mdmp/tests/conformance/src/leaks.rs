//! Whatever is made and dropped many times leaves memory, threads and descriptors flat. So it leaves MPI's
//! communicators, or else MPICH would run out.

use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::heap::Heap;
use mdmp::prelude::*;
use mdmp::{Fields, Ghosts, Hints, Pattern};

use crate::harness::{Case, case, program, ring};

const ROUNDS: usize = 10_000;

pub fn cases() -> Vec<Case> {
    let pair = |case: Case| case.exclusive().on(2..=2);
    let mut cases = vec![
        pair(case!(duplicates_of_dropped_duplicates)),
        pair(case!(duplicates_of_dropped_duplicates).with(&[("MDMP_COLLECTIVES", "native")])),
        pair(case!(plans_and_requests)),
        pair(case!(heaps)),
        pair(case!(arrays_of_a_heap)),
        pair(case!(live_heaps_hold_no_descriptor)),
        case!(a_heap_is_larger_than_memory).on(1..=2),
        pair(program!(runs)),
    ];
    #[cfg(feature = "mpi")]
    cases.extend([
        pair(program!(wrappers_of_freed_communicators)),
        pair(case!(communicators_run_out)).fails_with(&[
            "at mdmp/tests/conformance/src/leaks.rs:",
            "another of MPI's communicators",
        ]),
    ]);
    cases.retain(|_| cfg!(target_os = "linux"));
    cases
}

fn entries(folder: &str) -> usize {
    std::fs::read_dir(folder).unwrap().count()
}

/// KiB of memory, threads and descriptors.
fn held() -> [usize; 3] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let memory = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    let memory = memory.trim_end_matches("kB").trim().parse().unwrap();
    [memory, entries("/proc/self/task"), entries("/proc/self/fd")]
}

/// A leak of 64 B in each round is too much.
fn assert_flat(mut round: impl FnMut()) {
    // The quick form still makes more communicators than MPICH has.
    let is_quick = cfg!(feature = "mpi") && std::env::var_os("MDMP_TEST_QUICK").is_some();
    let rounds = if is_quick { 2000 } else { ROUNDS };
    (0..rounds / 10).for_each(|_| round());
    let before = held();
    (0..rounds).for_each(|_| round());
    let after = held();
    // Another rank of this process may be in the midst of a round.
    let slack = [64 * ROUNDS / 1024, 3, 3];
    assert!(
        (0..3).all(|it| after[it] <= before[it] + slack[it]),
        "{before:?} grew to {after:?}"
    );
}

fn count_ranks(comm: &Comm) {
    let mut count = 1;
    allreduce!(comm, &mut count, op = Sum);
    assert_eq!(count, comm.size());
}

fn duplicates_of_dropped_duplicates(comm: &Comm) {
    let mut latest = comm.duplicate();
    assert_flat(|| {
        latest = latest.split(0, latest.size() - latest.rank());
        count_ranks(&latest.split(latest.rank(), 0));
    });
}

fn plans_and_requests(comm: &Comm) {
    let (rank, (_, right)) = (comm.rank(), ring(comm));
    assert_flat(|| {
        let layout = Layout::builder(comm, [4]).halo([1]).build().unwrap();
        let (halo, mut u) = (Halo::<u8>::new(&layout).unwrap(), vec![1_u8; 4]);
        let pattern = Pattern::<u8>::from_lists(comm, [(right, [0])], 3).unwrap();
        Fields::new()
            .with(&halo, &mut u)
            .with(&pattern, &mut vec![0_u8; 4])
            .exchange();
        exchange!(
            Transpose::<u8>::new(&layout, &layout).unwrap(),
            &u,
            &mut vec![0_u8; 4]
        );
        exchange!(
            Ghosts::<u8>::new(comm, rank..rank + 1, &[right]).unwrap(),
            &mut u[..2]
        );
        comm.barrier_init(&Hints::new()).unwrap().start().wait();
    });
}

fn heaps(comm: &Comm) {
    assert_flat(|| Heap::new(comm, 4096).unwrap().barrier());
}

fn arrays_of_a_heap(comm: &Comm) {
    let heap = Heap::new(comm, 4096).unwrap();
    assert_flat(|| heap.free(heap.alloc::<u64>(1).unwrap()));
}

fn live_heaps_hold_no_descriptor(comm: &Comm) {
    let before = entries("/proc/self/fd");
    let heaps: Vec<_> = (0..100)
        .map(|_| Heap::new(comm, 1 << 20).unwrap())
        .collect();
    assert!(entries("/proc/self/fd") < before + 10);
    let word = heaps[0].alloc::<u64>(1).unwrap();
    heaps[0].fetch_add(word.on(0), 1);
    heaps[0].barrier();
    assert_eq!(heaps[0].load(word.on(0)), 2);
}

fn a_heap_is_larger_than_memory(comm: &Comm) {
    let heap = Heap::new(&comm.split(comm.rank(), 0), 1 << 40).unwrap();
    let word = heap.alloc::<u64>(1).unwrap();
    assert_eq!(
        [heap.fetch_add(word.on(0), 5), heap.load(word.on(0))],
        [0, 5]
    );
}

fn runs() {
    #[cfg(feature = "mpi")]
    let _universe = mdmp::mpi::initialize_with_threading(mdmp::mpi::Threading::Multiple);
    assert_flat(|| mdmp::run(|comm| count_ranks(&comm.duplicate())));
}

#[cfg(feature = "mpi")]
fn wrappers_of_freed_communicators() {
    use mdmp::mpi::traits::Communicator;
    let (universe, _) =
        mdmp::mpi::initialize_with_threading(mdmp::mpi::Threading::Multiple).unwrap();
    let wrap = || Comm::from_mpi(&universe.world().duplicate());
    // Neither of these may go: one is held by a single rank, and the other through a child.
    let (held, child) = (Some(wrap()).filter(|it| it.rank() == 0), wrap().duplicate());
    assert_flat(|| count_ranks(&wrap()));
    count_ranks(&child);
    assert!(held.is_none_or(|it| it.probe(Any, Any).is_none()));
}

#[cfg(feature = "mpi")]
fn communicators_run_out(comm: &Comm) {
    // A split looks at all the children of its parent, so none has many.
    let mut parents = Vec::new();
    for _ in 0..400 {
        let parent = comm.split(comm.rank(), 0);
        let children: Vec<_> = (0..400).map(|_| parent.duplicate()).collect();
        parents.push(children);
    }
}
