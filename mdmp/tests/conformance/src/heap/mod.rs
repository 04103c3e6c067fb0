//! Symmetric memory, with every peer near and with every peer far.

mod access;
mod allocation;
mod annotated;
mod atomics;
mod mistakes;

use mdmp::heap::{Handle, Heap};
use mdmp::prelude::*;

use crate::harness::{Case, case};

/// Far peers, with and without the checks, which keep MPI's windows out of use.
const FAR: &[(&str, &str)] = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_CHECK", "1")];
const FAR_UNCHECKED: &[(&str, &str)] = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_CHECK", "0")];

/// Ranks that TCP alone joins. Each library ignores the other's variables.
const OVER_TCP: &[(&str, &str)] = &[
    ("MDMP_SHARED_MEMORY", "0"),
    ("MDMP_CHECK", "0"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "tcp,self"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("MPIR_CVAR_NOLOCAL", "1"),
    ("UCX_TLS", "tcp,self"),
    ("UCX_NET_DEVICES", "lo"),
];

/// Open MPI makes windows over TCP only with a component that Debian turns off, and that refuses
/// the progress thread.
const WINDOWS_OVER_TCP: &[(&str, &str)] = &[
    ("MDMP_SHARED_MEMORY", "0"),
    ("MDMP_CHECK", "0"),
    ("MDMP_PROGRESS", "poll"),
    ("OMPI_MCA_osc", "^ucx"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "tcp,self"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
];

pub fn cases() -> Vec<Case> {
    let all = || case!(everything);
    let mut cases: Vec<_> = correct()
        .map(|(name, body)| Case::rank(name, body))
        .collect();
    cases.extend(allocation::memory());
    cases.extend(mistakes::cases());
    if cfg!(feature = "mpi") {
        cases.push(all().with(OVER_TCP).on(2..=2));
        cases.push(all().with(WINDOWS_OVER_TCP).on(2..=2));
        #[cfg(target_os = "linux")]
        cases.push(
            case!(one_rank_cannot_share_its_memory)
                .on_one_host()
                .on(3..=3),
        );
        #[cfg(feature = "mpi")]
        cases.push(
            case!(a_window_covers_the_larger_heap)
                .with(WINDOWS_OVER_TCP)
                .on(2..=2),
        );
        #[cfg(feature = "mpi")]
        cases.push(crate::harness::program!(heaps_on_wrapped_communicators).with(WINDOWS_OVER_TCP));
    } else {
        let seeded = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_SEED", "3")];
        cases.push(all().with(FAR).on(1..=2));
        cases.push(case!(all_but_the_spinning).with(seeded).on(3..=3));
    }
    cases.push(all().with(FAR_UNCHECKED).on(3..=3));
    cases
}

/// The host is in a call of its own to MPI, with no progress thread, so only a window can serve the get.
#[cfg(feature = "mpi")]
fn a_window_covers_the_larger_heap(comm: &Comm) {
    use mdmp::mpi::traits::CommunicatorCollectives;
    let heap = Heap::new(comm, [0, 1 << 20][comm.rank()]).unwrap();
    let mut word = Handle::NULL;
    if comm.rank() == 1 {
        word = heap.alloc_local::<u64>(1).unwrap().handle();
        heap.store(word, 7);
    }
    bcast!(comm, &mut word, root = 1);
    if comm.rank() == 0 {
        let mut value = 0;
        get!(heap, &mut value, from = word);
        assert_eq!(value, 7);
    }
    comm.as_mpi().unwrap().barrier();
}

/// One group, so that under MPI they share a launch.
fn correct() -> impl Iterator<Item = (&'static str, fn(&Comm))> {
    let files = [
        access::BODIES,
        allocation::BODIES,
        annotated::BODIES,
        atomics::BODIES,
    ];
    files.into_iter().flatten().copied()
}

fn everything(comm: &Comm) {
    for (name, body) in correct() {
        if comm.rank() == 0 {
            println!("{name}");
        }
        body(comm);
    }
}

/// Rank 1 is then far from the others, while they are near it and each other.
#[cfg(target_os = "linux")]
fn one_rank_cannot_share_its_memory(comm: &Comm) {
    if comm.rank() == 1 {
        let mut limit = std::process::Command::new("prlimit");
        limit.args(["--fsize=65536:", "--pid", &std::process::id().to_string()]);
        assert!(limit.status().expect("util-linux has prlimit").success());
    }
    let heap = heap(comm);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let lengths = maps
        .lines()
        .filter(|line| line.contains("memfd:mdmp"))
        .map(|line| {
            let mut ends = line
                .split(['-', ' '])
                .map(|end| usize::from_str_radix(end, 16).unwrap());
            ends.next().unwrap().abs_diff(ends.next().unwrap())
        });
    // With the stamps of `MDMP_CHECK`, or without.
    assert_eq!(
        lengths
            .filter(|len| [4 << 20, 5 << 20].contains(len))
            .count(),
        2
    );
    drop(heap);
    everything(comm);
}

/// Each has an engine of its own, and their windows are still open when MPI is finalised.
#[cfg(feature = "mpi")]
fn heaps_on_wrapped_communicators() {
    use mdmp::mpi::traits::Communicator;

    let universe = mdmp::mpi::initialize().unwrap();
    let world = universe.world();
    let reversed =
        world.split_by_color_with_key(mdmp::mpi::topology::Color::with_value(0), -world.rank());
    let comms = [Comm::from_mpi(&world), Comm::from_mpi(&reversed.unwrap())];
    let heaps = comms.each_ref().map(heap);
    for (comm, heap) in comms.iter().zip(&heaps) {
        let name = heap.alloc::<usize>(1).unwrap();
        heap.store(name.own(), comm.rank());
        heap.barrier();
        assert_eq!(fetch(heap, name.on(1 - comm.rank())), [1 - comm.rank()]);
    }
    // The heaps outlive MPI.
    drop(universe);
}

/// A seed holds frames back until every rank is blocked, which a rank that spins never is.
fn all_but_the_spinning(comm: &Comm) {
    let files = [access::BODIES, allocation::BODIES, annotated::BODIES];
    files.into_iter().flatten().for_each(|(_, body)| body(comm));
}

type Bodies = &'static [(&'static str, fn(&Comm))];

macro_rules! bodies {
    ($($function:ident),* $(,)?) => {
        &[$((concat!("conformance::heap::", stringify!($function)), $function)),*]
    };
}
use bodies;

fn heap(comm: &Comm) -> Heap {
    Heap::new(comm, 4 << 20).unwrap()
}

fn fetch<T: mdmp::Element + Default>(heap: &Heap, handle: Handle<T>) -> Vec<T> {
    let mut values = vec![T::default(); handle.len()];
    get!(heap, &mut values, from = handle);
    values
}
