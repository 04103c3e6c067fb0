//! Each misuse of a heap ends the whole job with a message that names its cause and its place.

use std::panic::catch_unwind;

use mdmp::heap::{Handle, Heap, Signal, Symmetric, Until};
use mdmp::prelude::*;

use super::{FAR, FAR_UNCHECKED, fetch, heap};
use crate::harness::{Case, LARGE, case, program};

const HERE: &str = "at mdmp/tests/conformance/src/heap/mistakes.rs:";
const CHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "1")];
const UNCHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "0")];

pub fn cases() -> Vec<Case> {
    let panic = case!(a_panic_while_a_peer_spins).fails_with(&["panicked", HERE, "out of cheese"]);
    let mut cases = vec![panic.clone().with(CHECKED), panic.with(FAR)];
    cases.extend([
        case!(use_after_free_is_harmless_unchecked)
            .with(UNCHECKED)
            .on(2..=2),
        case!(use_after_free_is_harmless_unchecked)
            .with(FAR_UNCHECKED)
            .on(2..=2),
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

fn use_after_free_is_harmless_unchecked(comm: &Comm) {
    let heap = heap(comm);
    let array = heap.alloc::<u64>(LARGE).unwrap();
    let stale = array.on(1 - comm.rank());
    heap.free(array);
    heap.barrier();
    put!(heap, &vec![5; LARGE], to = stale);
    assert!(fetch(&heap, stale) == vec![5; LARGE]);
}

fn a_panic_while_a_peer_spins(comm: &Comm) {
    let heap = heap(comm);
    let flag = heap.alloc::<u32>(1).unwrap();
    assert!(comm.rank() == 0, "out of cheese");
    while heap.load(flag.own()) == 0 {}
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
        ("array of another heap", |comm, _, array| {
            super::heap(comm).free(array)
        }),
        ("no rank 2", |_, heap, array| heap.store(array.on(2), 1)),
        ("`.on(rank)`", |_, heap, array| {
            heap.store(array.handle().at(0), 1)
        }),
        ("`on` picks", |_, heap, array| {
            heap.store(array.own().on(0), 1)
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
