//! Rank 0 puts, gets and adds in the memory of rank 1, which waits at a barrier.

pub mod window;

use std::hint::black_box;

use mdmp::heap::{Handle, Heap};
use mdmp::prelude::*;
use mpi::traits::CommunicatorCollectives;

use crate::harness::{Bench, Job, Setting, Times, Variant};
use window::Window;

const MIB: usize = (1 << 20) / 8;
const WINDOW: &str = "MPI window";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Put,
    Get,
    FetchAdd,
}

/// Memory on rank 1, and one way to reach it.
trait Remote {
    fn put(&mut self, words: &[u64]);
    fn get(&mut self, words: &mut [u64]);
    fn fetch_add(&mut self, value: u64) -> u64;
}

impl Remote for (&Heap, Handle<u64>) {
    #[inline(always)]
    fn put(&mut self, words: &[u64]) {
        put!(self.0, words, to = self.1);
        self.0.quiet();
    }

    #[inline(always)]
    fn get(&mut self, words: &mut [u64]) {
        get!(self.0, words, from = self.1);
    }

    #[inline(always)]
    fn fetch_add(&mut self, value: u64) -> u64 {
        self.0.fetch_add(self.1, value)
    }
}

impl Remote for &Window {
    fn put(&mut self, words: &[u64]) {
        Window::put(self, (1, 0), words);
    }

    fn get(&mut self, words: &mut [u64]) {
        Window::get(self, (1, 0), words);
    }

    fn fetch_add(&mut self, value: u64) -> u64 {
        Window::fetch_add(self, (1, 0), value)
    }
}

/// Rank 0's own memory, as the measure of a plain copy.
impl Remote for &mut [u64] {
    fn put(&mut self, words: &[u64]) {
        self.copy_from_slice(words);
    }

    fn get(&mut self, words: &mut [u64]) {
        words.copy_from_slice(self);
    }

    fn fetch_add(&mut self, value: u64) -> u64 {
        let sum = self[0] + value;
        std::mem::replace(&mut self[0], sum)
    }
}

/// Leaves in `words` what the remote memory ends with. `black_box` keeps every check in the loop.
fn repeat(operation: Operation, steps: usize, mut remote: impl Remote, words: &mut [u64]) {
    remote.put(words);
    match operation {
        Operation::Put => (0..steps).for_each(|_| {
            words[0] += 1;
            black_box(&mut remote).put(words);
        }),
        Operation::Get => (0..steps).for_each(|_| black_box(&mut remote).get(words)),
        Operation::FetchAdd => (0..steps).for_each(|_| {
            black_box(black_box(&mut remote).fetch_add(1));
        }),
    }
    words[0] = 0;
    remote.get(words);
}

struct Buffers {
    words: Vec<u64>,
    plain: Vec<u64>,
}

fn measure<'a>(
    bench: &Bench<'a>,
    (heap, array, window): (&Heap, Handle<u64>, Option<&Window>),
    (name, operation): (&str, Operation),
    len: usize,
) -> Times<'a> {
    let (is_origin, is_near) = (bench.comm.rank() == 0, bench.setting == Setting::Shared);
    let world = bench.world();
    let steps = match (len, is_near) {
        (1, true) => 20_000,
        (1, false) => 300,
        (_, true) => 60,
        (_, false) => 20,
    };
    // The host waits in the barrier of the library that must serve the operations.
    let ours = |it: &mut Buffers| {
        if is_origin {
            repeat(operation, steps, (heap, array.slice(..len)), &mut it.words);
        }
        heap.barrier();
    };
    let theirs = |it: &mut Buffers| {
        if let Some(window) = window.filter(|_| is_origin) {
            repeat(operation, steps, window, &mut it.words);
        }
        world.barrier();
    };
    let copy = |it: &mut Buffers| {
        if is_origin {
            repeat(operation, steps, &mut it.plain[..], &mut it.words);
        }
        heap.barrier();
    };
    let mut variants: Vec<Variant<'_, Buffers>> = vec![("mdmp", &ours)];
    if window.is_some() {
        variants.push((WINDOW, &theirs));
    }
    if is_near && len > 1 {
        variants.push(("memcpy", &copy));
    }
    bench.compare(
        &mut Buffers {
            words: vec![0; len],
            plain: vec![0; len],
        },
        &Job {
            title: format!("{name} of {} B", 8 * len),
            // With the put and the get that frame them.
            steps: steps + 2,
            repeats: 31,
            seconds: 0.0,
            reset: &|it| (it.words.iter_mut().zip(7..)).for_each(|(word, i)| *word = i),
            answer: &|it| {
                it.words
                    .iter()
                    .fold(0, |sum, word| sum.rotate_left(1) ^ word)
            },
            variants: &variants,
            partial: &[],
        },
    )
}

/// What `scripts/bench` has just measured with `shmem.c`, in the order of the operations.
fn openshmem() -> Vec<f64> {
    let text = std::env::var("BENCH_OPENSHMEM").unwrap_or_default();
    text.split_whitespace().flat_map(str::parse).collect()
}

pub fn one_sided(bench: &Bench) {
    let heap = Heap::new(bench.comm, 8 * MIB).expect("a small heap");
    let array = heap.alloc::<u64>(MIB).expect("it fits").on(1);
    let window = Window::new(bench.world(), MIB);
    let (is_near, openshmem) = (bench.setting == Setting::Shared, openshmem());
    if window.is_none() {
        bench.skip("MPI windows", "this library cannot make one here");
    }
    if is_near && openshmem.is_empty() {
        bench.skip("OpenSHMEM", "it comes with Open MPI's oshcc");
    }
    let operations = [
        ("Put and quiet", Operation::Put),
        ("Get", Operation::Get),
        ("Fetch-add", Operation::FetchAdd),
    ];
    for (len, operations) in [(1, &operations[..]), (MIB, &operations[..2])] {
        for (nth, &operation) in operations.iter().enumerate() {
            let times = measure(bench, (&heap, array, window.as_ref()), operation, len);
            if window.is_some() {
                times.ratio("mdmp", WINDOW, (!is_near).then_some(1.2));
            }
            if is_near && len > 1 {
                times.ratio("mdmp", "memcpy", Some(1.1));
            } else if let Some(theirs) = openshmem.get(nth).filter(|_| is_near) {
                let ratio = times.median("mdmp") / theirs;
                times.verdict(
                    &format!("mdmp / OpenSHMEM ({:.0} ns) = {ratio:.3}", theirs * 1e9),
                    Some(("at most 0.7".to_owned(), ratio <= 0.7)),
                );
            }
        }
    }
    window.into_iter().for_each(Window::free);
}
