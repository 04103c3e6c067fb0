//! Counts what one rank spends on 64 ranks and on 256. With `--nocapture` it prints the figures.

use std::alloc::{self, GlobalAlloc, System};
use std::cell::Cell;

use mdmp::__private::traffic;
use mdmp::grid::{Halo, Layout};
use mdmp::heap::Heap;
use mdmp::prelude::*;
use mdmp::{Ghosts, run_threads};

thread_local! {
    /// The bytes that this thread has asked for.
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: alloc::Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) };
    }
}

/// What a rank spends on one step of the program.
#[derive(Clone, Copy, Debug)]
struct Cost {
    step: &'static str,
    bytes: usize,
    messages: usize,
}

struct Bill<'a> {
    comm: &'a Comm,
    costs: Vec<Cost>,
}

impl Bill<'_> {
    fn add<T>(&mut self, step: &'static str, work: impl FnOnce() -> T) -> T {
        let sent = || traffic(self.comm).0 as usize;
        let (messages, bytes) = (sent(), ALLOCATED.get());
        let value = work();
        let (bytes, messages) = (ALLOCATED.get() - bytes, sent() - messages);
        self.costs.push(Cost {
            step,
            bytes,
            messages,
        });
        value
    }
}

fn program(comm: &Comm) -> Vec<Cost> {
    let mut bill = Bill {
        comm,
        costs: Vec::new(),
    };
    let (rank, size, side) = (comm.rank(), comm.size(), comm.size().isqrt());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);

    bill.add("ring", || {
        let mut heard = 0;
        send!(comm, &rank, to = right);
        recv!(comm, &mut heard, from = left);
        assert_eq!(heard, left);
    });
    let sum_of_ranks = |comm: &Comm| {
        let mut sum = rank;
        comm.region(|r| r.allreduce_in_place(&mut sum, Sum));
        sum
    };
    let sum = bill.add("allreduce", || sum_of_ranks(comm));
    assert_eq!(sum, size * (size - 1) / 2);
    bill.add("barrier", || barrier!(comm));
    bill.add("duplicate", || assert_eq!(comm.duplicate().rank(), rank));

    let row = bill.add("split", || comm.split(rank / side, size - rank));
    assert_eq!((row.size(), row.rank()), (side, side - 1 - rank % side));
    let sum = rank / side * side * side + side * (side - 1) / 2;
    assert_eq!(sum_of_ranks(&row), sum);

    let (layout, halo) = bill.add("Halo::new", || {
        let builder = Layout::builder(comm, [2 * side; 2]).halo([1; 2]);
        let layout = builder.periodic([true; 2]).build().unwrap();
        let halo = Halo::<isize>::new(&layout).unwrap();
        (layout, halo)
    });
    let n = 2 * side.cast_signed();
    let name = |[i, j]: [isize; 2]| i.rem_euclid(n) * n + j.rem_euclid(n);
    let mut field = vec![-1; layout.len()];
    for cell in layout.indices() {
        field[layout.offset(cell)] = name(cell);
    }
    bill.add("halo", || halo.start(&field).finish(&mut field));
    let [is, js] = layout.owned().map(|owned| owned.start - 1..=owned.end);
    for cell in is.flat_map(|i| js.clone().map(move |j| [i, j])) {
        assert_eq!(field[layout.offset(cell)], name(cell));
    }

    let ghosts = bill.add("Ghosts::new", || {
        Ghosts::<usize>::new(comm, rank..rank + 1, &[left, right]).unwrap()
    });
    let mut values = [rank, 0, 0];
    ghosts.start(&values).finish(&mut values);
    assert_eq!(values, [rank, left, right]);

    if is_far() {
        let heap = bill.add("Heap::new", || Heap::new(comm, 4096).unwrap());
        let word = bill.add("Heap::alloc", || heap.alloc::<usize>(1).unwrap());
        heap.store(word.on(right), rank);
        heap.barrier();
        assert_eq!(heap.load(word.own()), left);
    }
    bill.costs
}

/// Threads are all of one node, for each of whose ranks a heap has an entry. Without shared memory, each is its own.
fn is_far() -> bool {
    std::env::var_os("MDMP_SHARED_MEMORY").is_some_and(|it| it == "0")
}

/// Returns the rank's costs, and how many peers it keeps state for.
fn life(comm: &Comm) -> (Vec<Cost>, usize) {
    let silent = |step, bytes| Cost {
        step,
        bytes,
        messages: 0,
    };
    let started = ALLOCATED.get();
    program(comm);
    let mut costs = vec![
        silent("start", started),
        silent("first run", ALLOCATED.get() - started),
    ];
    // A dropped heap goes on sending in the background, which must not be billed to the next step.
    while mdmp::__private::in_flight() {
        mdmp::progress();
        std::thread::yield_now();
    }
    // The engine's tables grow by doubling, which blurs a first run. A new communicator plans anew.
    costs.extend(program(&comm.duplicate()));
    (costs, traffic(comm).1)
}

/// The messages and peers of the busiest rank, and the bytes that three in four ranks reach. A rank
/// spends more if its messages come out of order, or so late that it looks for a deadlock.
fn measure(size: usize) -> (Vec<Cost>, usize) {
    let ranks = run_threads(size, life);
    let summary = |nth: usize| {
        let mut costs: Vec<_> = ranks.iter().map(|(costs, _)| costs[nth]).collect();
        costs.sort_by_key(|cost| cost.bytes);
        Cost {
            messages: costs.iter().map(|cost| cost.messages).max().unwrap(),
            ..costs[size / 4]
        }
    };
    let links = ranks.iter().map(|&(_, links)| links).max().unwrap();
    ((0..ranks[0].0.len()).map(summary).collect(), links)
}

#[test]
fn no_cost_of_a_rank_grows_faster_than_documented() {
    let ((few, few_links), (many, many_links)) = (measure(64), measure(256));
    println!("peers: {few_links} and {many_links}");
    assert!(few_links <= 4 * 6 && many_links <= 4 * 8);
    for (few, many) in few.iter().zip(&many) {
        println!("{few:?} and {many:?}");
        let (bytes, messages) = match few.step {
            "start" => (few.bytes + 64, 0),
            "ring" | "halo" => (few.bytes + 512, few.messages),
            // The result has twice the ranks.
            "split" => (2 * few.bytes + 512, 2 * few.messages),
            // The logarithm grows by a third, at which a list may double. A table grows fourfold.
            _ => (2 * few.bytes + 512, few.messages * 3 / 2),
        };
        assert!(
            many.bytes <= bytes && many.messages <= messages,
            "{few:?} grows to {many:?}"
        );
    }
}

#[test]
fn a_poll_allocates_nothing() {
    for size in [64, 256] {
        run_threads(size, |comm| {
            let (rank, mut heard) = (comm.rank(), [0; 2]);
            comm.region(|r| {
                // A receive from anywhere is in flight, for which no message can come yet.
                r.recv(&mut heard, Any, 0);
                r.commit();
                let poll = |_| {
                    let before = ALLOCATED.get();
                    mdmp::progress();
                    ALLOCATED.get() - before
                };
                // Some polls meet the messages of ranks that are already in the barrier.
                assert_eq!((0..100).map(poll).min(), Some(0));
                barrier!(comm);
                send!(comm, &[rank, size], to = (rank + 1) % size);
            });
            assert_eq!(heard, [(rank + size - 1) % size, size]);
        });
    }
}

#[test]
fn nor_does_one_where_each_rank_is_a_node() {
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again
        .args(["no_cost_of_a_rank", "--nocapture"])
        .env("MDMP_SHARED_MEMORY", "0");
    let output = again.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{text}");
    assert!(output.status.success() && text.contains("Heap::new"));
}
