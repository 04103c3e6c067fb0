//! Heaps, teams, allocating and freeing.

use mdmp::heap::Heap;
use mdmp::prelude::*;

use super::{Bodies, FAR_UNCHECKED, bodies, fetch, heap};
use crate::harness::{Case, case, ring};

pub const BODIES: Bodies = bodies![
    uneven_arrays_share_an_offset,
    a_small_heap_sits_beside_large_ones,
    a_full_heap_is_an_error_and_stays_usable,
    freed_space_comes_back_as_zeros,
    ranks_that_disagree_all_get_an_error,
    teams_and_heaps_keep_apart,
];

/// Cases that look at their process, and so need it to themselves.
pub fn memory() -> Vec<Case> {
    let mut cases = vec![
        case!(more_heaps_than_mpi_has_windows_come_and_go)
            .with(FAR_UNCHECKED)
            .on(2..=2),
    ];
    if cfg!(target_os = "linux") {
        let unchecked = &[("MDMP_CHECK", "0")];
        cases.push(case!(only_used_parts_take_memory).with(unchecked).on(2..=2));
    }
    cases
}

fn uneven_arrays_share_an_offset(comm: &Comm) {
    let (heap, rank) = (heap(comm), comm.rank());
    // Allocations of its own must not shift a rank's collective ones.
    for _ in 0..rank {
        heap.alloc_local::<u8>(1000).unwrap();
    }
    let lengths = |rank: usize| [rank * 7, 5, 100 / (rank + 1)];
    let arrays = lengths(rank).map(|len| heap.alloc::<usize>(len).unwrap());
    for (nth, array) in arrays.iter().enumerate() {
        put!(
            heap,
            &vec![10 * rank + nth; lengths(rank)[nth]],
            to = array.own()
        );
    }
    heap.barrier();
    for (nth, array) in arrays.iter().enumerate() {
        let mut highest = array.own().offset();
        allreduce!(comm, &mut highest, op = Max);
        assert_eq!(highest, array.own().offset());
        for host in 0..comm.size() {
            let expected = vec![10 * host + nth; lengths(host)[nth]];
            assert_eq!(fetch(&heap, array.on(host)), expected);
        }
    }
}

fn a_small_heap_sits_beside_large_ones(comm: &Comm) {
    let sized = |small, large| if comm.rank() == 0 { small } else { large };
    let heap = Heap::new(comm, sized(64, 1 << 20)).unwrap();
    let first = heap.alloc::<u64>(sized(4, 100_000)).unwrap();
    let second = heap.alloc::<u64>(sized(0, 10)).unwrap();
    let node = heap.alloc_local::<u64>(4).unwrap().handle();
    put!(heap, &[7; 4], to = node);
    heap.barrier();
    assert_eq!(fetch(&heap, first.on(0)), [0; 4]);
    assert_eq!(fetch(&heap, second.on(0)), [0_u64; 0]);
    assert_eq!(heap.alloc_local::<u8>(1).is_ok(), comm.rank() > 0);
    let empty = Heap::new(comm, 0).unwrap();
    assert!(empty.alloc::<u8>(0).is_ok() && empty.alloc::<u8>(1).is_err());
}

fn a_full_heap_is_an_error_and_stays_usable(comm: &Comm) {
    let (heap, last) = (Heap::new(comm, 8000).unwrap(), comm.size() - 1);
    let kept = heap.alloc::<u64>(500).unwrap();
    heap.store(kept.own().at(499), 7);
    let block = (comm.rank() == last).then(|| heap.alloc_local::<u64>(100).unwrap());
    let error = heap.alloc::<u64>(500).unwrap_err().to_string();
    for fact in [
        &format!("heap of rank {last} is full"),
        "500 × u64",
        "allocation.rs",
    ] {
        assert!(error.contains(fact), "{error}");
    }
    for len in [501, usize::MAX / 8, usize::MAX] {
        assert!(heap.alloc::<u64>(len).is_err());
        let error = heap.alloc_local::<u64>(len).unwrap_err().to_string();
        assert!(error.contains("is full"), "{error}");
    }
    if let Some(block) = block {
        heap.free_local(block.handle());
    }
    assert_eq!(
        fetch(&heap, heap.alloc::<u64>(500).unwrap().on(last)),
        [0; 500]
    );
    assert_eq!(heap.load(kept.on(last).at(499)), 7);
    for bytes in [1 << 62, usize::MAX] {
        let error = Heap::new(comm, if comm.rank() == last { bytes } else { 64 }).unwrap_err();
        assert!(error.to_string().contains(&format!("refuses rank {last}")));
    }
}

fn freed_space_comes_back_as_zeros(comm: &Comm) {
    let (heap, (_, right)) = (Heap::new(comm, 100_000).unwrap(), ring(comm));
    heap.alloc::<u8>(5).unwrap();
    for len in [99_000, 70_001, 99_984] {
        let array = heap.alloc::<u8>(len).unwrap();
        assert!(fetch(&heap, array.on(right)) == vec![0; len]);
        put!(heap, &vec![0xff; len], to = array.on(right));
        heap.free(array);
        let halves = [0, 1].map(|_| heap.alloc_local::<u8>(len / 2 - 16).unwrap().handle());
        for half in halves {
            assert!(fetch(&heap, half) == vec![0; half.len()]);
            put!(heap, &vec![0xff; half.len()], to = half);
            heap.free_local(half);
        }
    }
}

fn ranks_that_disagree_all_get_an_error(comm: &Comm) {
    let (heaps, odd) = ([heap(comm), heap(comm)], comm.rank() % 2);
    let of_types = if odd == 1 {
        heaps[0].alloc::<f64>(1).err()
    } else {
        heaps[0].alloc::<u64>(1).err()
    };
    let of_heaps = heaps[odd].alloc::<u64>(1).err();
    for (error, fact) in [
        (of_types, "rank 0 has u64, and rank 1 has f64"),
        (of_heaps, "disagree on the heap"),
    ] {
        assert_eq!(
            error.is_some_and(|it| it.to_string().contains(fact)),
            comm.size() > 1
        );
    }
    for heap in heaps {
        let counter = heap.alloc::<usize>(1).unwrap();
        heap.fetch_add(counter.on(0), 1);
        heap.barrier();
        assert_eq!(heap.load(counter.on(0)), comm.size());
    }
}

fn teams_and_heaps_keep_apart(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let team = comm.split(rank % 2, size - rank);
    let (all, few) = (heap(comm), heap(&team));
    let members: Vec<_> = (0..size).rev().filter(|it| it % 2 == rank % 2).collect();
    let (sum, names) = (
        all.alloc::<usize>(1).unwrap(),
        few.alloc::<usize>(1).unwrap(),
    );
    all.fetch_add(sum.on(0), rank);
    few.store(names.own(), rank);
    few.barrier();
    all.barrier();
    for (member, &name) in members.iter().enumerate() {
        assert_eq!(few.load(names.on(member)), name);
    }
    assert_eq!(all.load(sum.on(0)), (0..size).sum::<usize>());
}

fn more_heaps_than_mpi_has_windows_come_and_go(comm: &Comm) {
    let (left, right) = ring(comm);
    let descriptors = || std::fs::read_dir("/dev/fd").unwrap().count();
    let mut early = 0;
    for round in 0..if cfg!(feature = "mpi") { 270 } else { 30 } {
        let heap = Heap::new(comm, 4096).unwrap();
        let word = heap.alloc::<usize>(1).unwrap();
        put!(heap, &(round + comm.rank()), to = word.on(right));
        heap.barrier();
        assert_eq!(fetch(&heap, word.on(right)), [round + comm.rank()]);
        assert_eq!(heap.load(word.own()), round + left);
        if round == 10 {
            early = descriptors();
        }
    }
    assert!(descriptors() < early + 10);
}

/// This process's resident memory, in MiB.
fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib = line.unwrap().trim().trim_end_matches(" kB");
    kib.parse::<usize>().unwrap() >> 10
}

fn only_used_parts_take_memory(comm: &Comm) {
    const MIB: usize = 1 << 20;
    let in_dev_shm = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.matches("/dev/shm").count()
    };
    barrier!(comm);
    let (before, mapped) = (resident(), in_dev_shm());
    let heap = Heap::new(comm, 1024 * MIB).unwrap();
    // Each rank has a long part of one array and a short part of the other.
    let arrays = [0, 1].map(|long| {
        let len = if comm.rank() == long { 32 * MIB } else { 1 };
        heap.alloc::<u8>(len).unwrap()
    });
    heap.exclusive(|memory| {
        for array in &arrays {
            memory.slice_mut(array.own()).fill(1);
        }
    });
    let ranks_here = if cfg!(feature = "mpi") { 1 } else { 2 };
    let grown = resident() - before;
    assert!(
        (31 * ranks_here..44 * ranks_here).contains(&grown),
        "{grown} MiB"
    );
    assert_eq!(in_dev_shm(), mapped, "a small /dev/shm must not matter");
    arrays.into_iter().for_each(|array| heap.free(array));
    heap.barrier();
    assert!(resident() < before + 20);
}
