//! Each misuse of a heap ends the whole job with a message that names its cause and its place.

use std::panic::catch_unwind;

use mdmp::heap::{Handle, Heap, Signal, Symmetric, Until};
use mdmp::prelude::*;

use super::{FAR, FAR_UNCHECKED, fetch, heap};
use crate::harness::{Case, LARGE, case, program};

const HERE: &str = "at tests/src/heap/mistakes.rs:";
const CHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "1")];
const UNCHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "0")];
const FREED: &str = "uses memory that has been freed";

pub fn cases() -> Vec<Case> {
    let returned = [
        "deadlock",
        "Heap::wait_until",
        HERE,
        "rank 1 of 2: has finished",
    ];
    let near_and_far = [
        case!(beyond_the_heap).fails_with(&["put!", HERE, "out of range: that heap has 64 bytes"]),
        case!(a_byte_is_no_bool).fails_with(&["get!", HERE, "no valid bool"]),
        case!(a_get_after_free).fails_with(&["get!", HERE, FREED]),
        case!(a_put_after_free_and_reuse).fails_with(&["put!", HERE, FREED]),
        case!(the_signaller_returns_early).fails_with(&returned),
        case!(a_panic_while_a_peer_spins).fails_with(&["panicked", HERE, "out of cheese"]),
    ];
    let mut cases: Vec<_> = near_and_far
        .into_iter()
        .flat_map(|case| [case.clone().with(CHECKED), case.with(FAR)])
        .collect();
    cases.extend([
        case!(use_after_free_is_harmless_unchecked)
            .with(UNCHECKED)
            .on(2..=2),
        case!(use_after_free_is_harmless_unchecked)
            .with(FAR_UNCHECKED)
            .on(2..=2),
        case!(a_barrier_meets_a_phase).fails_with(&[
            "Heap::barrier",
            "Heap::exclusive",
            "same collective calls",
        ]),
    ]);
    // These are refused before any transport is involved.
    if !cfg!(feature = "mpi") {
        cases.extend([
            program!(handles_of_arbitrary_bytes).with(UNCHECKED),
            program!(handles_of_arbitrary_bytes).with(FAR),
            program!(each_misuse_names_its_cause),
        ]);
    }
    cases
}

fn beyond_the_heap(comm: &Comm) {
    let heap = Heap::new(comm, [4096, 64][comm.rank()]).unwrap();
    put!(heap, &[1_u64, 2], to = heap.handle_at::<u64>(1, 56, 2));
}

fn a_byte_is_no_bool(comm: &Comm) {
    let heap = heap(comm);
    let bytes = heap.alloc::<u8>(8 * LARGE).unwrap();
    put!(heap, &2, to = bytes.own().at(LARGE));
    heap.barrier();
    let flags = heap.handle_at::<bool>(1 - comm.rank(), 0, 8 * LARGE);
    get!(heap, &mut vec![false; 8 * LARGE], from = flags);
}

fn a_get_after_free(comm: &Comm) {
    let (heap, mut value) = (heap(comm), 0);
    let array = heap.alloc::<u64>(1).unwrap();
    let stale = array.on(1 - comm.rank());
    heap.free(array);
    get!(heap, &mut value, from = stale);
}

fn a_put_after_free_and_reuse(comm: &Comm) {
    let heap = heap(comm);
    let mut stale = heap.alloc_local::<u64>(1).unwrap().handle();
    heap.free_local(stale);
    let fresh = heap.alloc_local::<u64>(1).unwrap().handle();
    assert_eq!(fresh.offset(), stale.offset());
    bcast!(comm, &mut stale, root = 1);
    if comm.rank() == 0 {
        put!(heap, &1, to = stale);
    }
}

fn use_after_free_is_harmless_unchecked(comm: &Comm) {
    let heap = heap(comm);
    let array = heap.alloc::<u64>(LARGE).unwrap();
    let stale = array.on(1 - comm.rank());
    heap.free(array);
    heap.barrier();
    put!(heap, &vec![5; LARGE], to = stale);
    assert!(fetch(&heap, stale) == vec![5; LARGE]);
}

fn the_signaller_returns_early(comm: &Comm) {
    let heap = heap(comm);
    let flag = heap.alloc::<u32>(1).unwrap();
    if comm.rank() == 0 {
        heap.wait_until(flag.own(), Until::Equal(2));
    } else {
        heap.store(flag.on(0), 1);
    }
}

fn a_panic_while_a_peer_spins(comm: &Comm) {
    let heap = heap(comm);
    let flag = heap.alloc::<u32>(1).unwrap();
    assert!(comm.rank() == 0, "out of cheese");
    while heap.load(flag.own()) == 0 {}
}

fn a_barrier_meets_a_phase(comm: &Comm) {
    let heap = heap(comm);
    if comm.rank() == 0 {
        heap.exclusive(|_| std::process::exit(0));
    } else {
        heap.barrier();
    }
}

/// What ends a job of two ranks in which rank 0 does this, with an array of 4 + rank words.
fn report(misuse: impl Fn(&Comm, &Heap, Symmetric<u64>) + Sync) -> Option<String> {
    let job = std::panic::AssertUnwindSafe(|| {
        mdmp::run_threads(2, |comm| {
            let heap = Heap::new(comm, 4096).unwrap();
            misuse(comm, &heap, heap.alloc::<u64>(4 + comm.rank()).unwrap());
        })
    });
    let report = catch_unwind(job).err()?.downcast::<String>().unwrap();
    Some(report.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn each_misuse_names_its_cause() {
    type Misuse = fn(&Comm, &Heap, Symmetric<u64>);
    let misuses: &[(&str, Misuse)] = &[
        ("a null handle", |_, heap, _| heap.store(Handle::NULL, 1)),
        ("another heap", |comm, _, array| {
            super::heap(comm).store(array.on(0).at(0), 1)
        }),
        ("array of another heap", |comm, _, array| {
            super::heap(comm).free(array)
        }),
        ("misaligned", |_, heap, _| {
            heap.store(heap.handle_at(0, 4, 1), 1_u64)
        }),
        ("on no rank", |_, heap, array| {
            heap.store(array.handle().on(2).at(0), 1)
        }),
        ("no rank 2", |_, heap, array| heap.store(array.on(2), 1)),
        ("`.on(rank)`", |_, heap, array| {
            heap.store(array.handle().at(0), 1)
        }),
        ("`on` picks", |_, heap, array| {
            heap.store(array.own().on(0), 1)
        }),
        ("has 4 elements", |_, heap, array| {
            heap.store(array.handle().on(0).at(4), 1)
        }),
        ("index 4 is out of range", |_, heap, array| {
            heap.store(array.on(0).at(4), 1)
        }),
        ("range 2..6 is out", |_, heap, array| {
            heap.store(array.on(0).slice(2..=5), 1)
        }),
        ("step must be", |_, heap, array| {
            put!(heap, &1, to = array.own().step_by(0))
        }),
        ("one element", |_, heap, array| heap.store(array.on(0), 1)),
        ("buffer of 2 × u64, but selects 4", |_, heap, array| {
            put!(heap, &[1, 2], to = array.on(0))
        }),
        ("buffer of 1 × u64, but selects 2", |_, heap, array| {
            get!(heap, &mut 0, from = array.on(0).step_by(2))
        }),
        ("same rank as the data", |_, heap, array| {
            heap.put_signal(&1, array.on(0).at(0), array.on(1).at(0), Signal::Set(1))
        }),
        ("own memory", |_, heap, array| {
            _ = heap.wait_until(array.on(0).at(0), Until::Equal(0))
        }),
        ("not the start", |_, heap, array| {
            heap.free_local(array.own())
        }),
        ("freed already", |_, heap, _| {
            let node = heap.alloc_local::<u8>(1).unwrap().handle();
            heap.free_local(node);
            heap.alloc_local::<u8>(1).unwrap();
            heap.free_local(node);
        }),
        ("same collective calls", |comm, heap, array| {
            let other = heap.alloc(1).unwrap();
            heap.free(if comm.rank() == 0 { array } else { other });
        }),
        ("`exclusive` phase", |_, heap, array| {
            heap.exclusive(|_| heap.store(array.on(0).at(0), 1))
        }),
        ("`exclusive` phase", |_, heap, array| {
            let unwind = || heap.exclusive(|_| std::panic::resume_unwind(Box::new(())));
            assert!(catch_unwind(std::panic::AssertUnwindSafe(unwind)).is_err());
            heap.store(array.on(0).at(0), 1);
        }),
        ("own memory", |_, heap, array| {
            heap.exclusive(|memory| memory.slice_mut(array.on(0)).fill(1))
        }),
        ("overlaps a slice", |_, heap, array| {
            heap.exclusive(|memory| {
                let first = memory.slice_mut(array.own().slice(1..3));
                first.swap_with_slice(memory.slice_mut(array.own().slice(..2)));
            });
        }),
        ("no valid bool", |comm, heap, array| {
            heap.store(array.own().at(0), 2);
            heap.exclusive(|memory| {
                memory
                    .slice_mut(heap.handle_at(comm.rank(), 0, 8))
                    .fill(true)
            });
        }),
    ];
    for (cause, misuse) in misuses {
        let report = report(misuse).unwrap_or_default();
        assert!(
            report.contains(cause) && report.contains(HERE),
            "{cause}: {report}"
        );
    }
}

/// A true handle with words changed at random is refused, or stays inside the heap.
fn handles_of_arbitrary_bytes() {
    let (mut used, mut refused) = (0, 0);
    for seed in 0..100 {
        let outcome = report(|comm, heap, array| {
            let mut random = fastrand::Rng::with_seed(seed);
            let cell = heap.alloc_local::<Handle<u64>>(1).unwrap().handle();
            put!(heap, &array.handle().on(1 - comm.rank()).at(0), to = cell);
            let words = heap.handle_at::<u32>(comm.rank(), cell.offset(), size_of_val(&cell) / 4);
            for _ in 0..random.usize(1..3) {
                let choices = [0, 1, 8, 4088, 4096, u32::MAX, random.u32(..)];
                heap.store(
                    words.at(random.usize(..words.len())),
                    random.choice(choices).unwrap(),
                );
            }
            let forged = fetch(heap, cell)[0];
            let (forged, step) = (forged.slice(..forged.len().min(1 << 40)), 1 << 39);
            let mut values = vec![7; forged.len().div_ceil(step)];
            heap.barrier();
            put!(heap, &values, to = forged.step_by(step));
            get!(heap, &mut values, from = forged.step_by(step));
            assert!(values.is_empty() || values == [7] && forged.offset() <= 4088);
        });
        match outcome {
            None => used += 1,
            Some(report) => {
                assert!(
                    report.contains("put! at") && !report.contains("panicked"),
                    "{report}"
                );
                refused += 1;
            }
        }
    }
    assert!(used > 2 && refused > 25, "{used} used, {refused} refused");
}
