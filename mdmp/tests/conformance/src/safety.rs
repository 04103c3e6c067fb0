//! Attempts to break the argument of `docs/safety.md` from safe code.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use mdmp::grid::{Layout, Method, Transpose};
use mdmp::heap::Heap;
use mdmp::prelude::*;
use mdmp::{__private as hidden, Hints};

use crate::harness::{Case, LARGE, case, program, ring, values};

const NATIVE: &[(&str, &str)] = &[("MDMP_COLLECTIVES", "native"), ("MDMP_CHECK", "0")];

pub fn cases() -> Vec<Case> {
    let mut cases = vec![
        case!(a_bool_joins_a_byte).fails_with(&["no valid bool"]),
        case!(regions_are_swapped).on(2..=2),
        case!(the_hidden_module_leaks_only_its_own_memory).on(2..=2),
        case!(a_trait_in_scope_captures_no_request),
        case!(a_cycle_keeps_an_active_request).on(2..=2),
        case!(padding_arrives_as_some_number).on(2..=2),
        case!(colliding_types_make_no_plan).on(2..=2),
        case!(a_split_follows_a_dropped_exchange)
            .with(NATIVE)
            .on(2..=2),
        case!(a_collective_imitates_a_split).fails_with(&[
            "split",
            "allgather!",
            "same collective",
        ]),
        case!(namesakes_differ_in_their_fields).fails_with(&["same element type"]),
        case!(an_operator_drops_an_active_request).fails_with(&["must not drop an active request"]),
        case!(an_operator_drops_staged_receives).fails_with(&["must not drop an active request"]),
        case!(an_operator_panics_in_a_wait_during_unwinding).fails_with(&["the second panic"]),
        program!(a_heap_outlives_its_run)
            .on_one_host()
            .fails_with(&["read 7", "after its run has ended"]),
    ];
    if cfg!(feature = "mpi") {
        cases.extend([
            case!(colliding_types_meet_in_mpi)
                .fails_with(&["bytes in an element"])
                .with(NATIVE),
            case!(a_byte_is_no_bool_in_mpi)
                .fails_with(&["no valid bool"])
                .with(NATIVE),
            program!(two_threads_run_at_once).fails_with(&["another thread is inside it"]),
        ]);
    }
    cases
}

/// Stands in for mdmp in a derive, and gives a struct the fingerprint that it likes. An honest
/// program can have such a collision too, once in 2^31 pairs of types.
macro_rules! forger {
    ($name:ident: $fingerprint:expr) => {
        mod $name {
            pub use mdmp::Element;
            pub mod __private {
                pub use mdmp::__private::{Field, Format};
                pub const fn fingerprint(_: &str, _: &[u32]) -> u32 {
                    $fingerprint
                }
            }
        }
    };
}
forger!(as_u64: <u64 as mdmp::Element>::FINGERPRINT);
// A message's signature hashes the size in last, by `(hash.rotate_left(13) ^ size) * PRIME`.
forger!(as_counted_u64: {
    const PRIME: u32 = 0x0100_0193;
    const INVERSE: u32 = 0x359c_449b;
    let start = mdmp::__private::fingerprint("#", &[]).rotate_left(13);
    let honest = (start ^ <u64 as mdmp::Element>::FINGERPRINT).wrapping_mul(PRIME);
    (honest ^ (8_u32 ^ 32).rotate_right(13)).wrapping_mul(INVERSE) ^ start
});
forger!(as_bool: <bool as mdmp::Element>::FINGERPRINT);

#[derive(Clone, Copy, mdmp::Element)]
#[mdmp(crate = as_u64)]
#[repr(C)]
struct Padded(u8, u32);

#[derive(Clone, Copy, mdmp::Element)]
#[mdmp(crate = as_u64)]
struct Wide([u64; 4]);

#[derive(Clone, Copy, mdmp::Element)]
#[mdmp(crate = as_counted_u64)]
struct Forged([u64; 4]);

#[derive(Clone, Copy, mdmp::Element)]
#[mdmp(crate = as_bool)]
struct Byte(u8);

/// Both receives have one source line and one fingerprint, but only the second needs a check.
fn a_bool_joins_a_byte(comm: &Comm) {
    #[track_caller]
    fn both<'a>(r: &mdmp::Region<'a>, byte: &'a mut [Byte], flag: &'a mut [bool]) {
        r.recv(byte, 0, 0);
        r.recv(flag, 0, 1);
    }
    if comm.rank() == 0 {
        return (0..2).for_each(|tag| send!(comm, &[Byte(2)][..], to = 1, tag = tag));
    }
    let (mut byte, mut flag) = ([Byte(0)], [false]);
    comm.region(|r| both(r, &mut byte, &mut flag));
}

fn regions_are_swapped(comm: &Comm) {
    let (left, right) = ring(comm);
    let (out, mut inbox) = (values(comm.rank(), 0, LARGE), vec![0.0; LARGE]);
    comm.region(|outer| {
        comm.region(|inner| {
            inner.recv(&mut inbox, left, 0);
            std::mem::swap(outer, inner);
        });
        send!(comm, &out, to = right);
    });
    assert!(inbox == values(left, 0, LARGE));
}

/// Its safe starts borrow nothing, so a forgotten one cannot write to a buffer that is gone.
fn the_hidden_module_leaks_only_its_own_memory(comm: &Comm) {
    let (left, right) = ring(comm);
    let (mut out, mut inbox) = (values(comm.rank(), 0, LARGE), vec![0.0; LARGE]);
    std::mem::forget(hidden::recv(comm, left, 0).stage(&hidden::output(&mut inbox)));
    let kept = hidden::recv(comm, left, 0).stage(&hidden::output(&mut inbox));
    for _ in 0..2 {
        hidden::send(comm, right, 0).start_copied(hidden::input(&out));
    }
    out.fill(0.0);
    std::mem::forget(hidden::barrier(comm).start());
    barrier!(comm);
    assert!(inbox == out);
    kept.wait_into(hidden::output(&mut inbox));
    assert!(inbox == values(left, 0, LARGE));
}

fn a_cycle_keeps_an_active_request(comm: &Comm) {
    struct Node(
        RefCell<Option<Rc<Node>>>,
        RefCell<mdmp::persistent::Persistent<f64>>,
    );
    let weights = Box::new([1.0; 3]);
    let op = move |a: f64, b: f64| weights[2] * a + b;
    let mut sum = comm.allreduce_init(LARGE, op, &Hints::new()).unwrap();
    sum.input_mut().fill(1.0);
    std::mem::forget(sum.start());
    let node = Rc::new(Node(RefCell::default(), RefCell::new(sum)));
    node.0.replace(Some(Rc::clone(&node)));
    let watcher = Rc::downgrade(&node);
    drop(node);
    barrier!(comm);
    assert!(watcher.upgrade().unwrap().1.borrow().output() == [2.0; LARGE]);
}

fn padding_arrives_as_some_number(comm: &Comm) {
    for len in [1, LARGE] {
        let mut words = vec![0_u64; len];
        send!(comm, &vec![Padded(1, 2); len], to = comm.rank() ^ 1);
        recv!(comm, &mut words, from = comm.rank() ^ 1);
        let bytes = words[len - 1].to_ne_bytes();
        assert_eq!((bytes[0], &bytes[4..]), (1, &2_u32.to_ne_bytes()[..]));
    }
}

/// A pipeline's slots would carry the bytes past the engine's checks.
fn colliding_types_make_no_plan(comm: &Comm) {
    fn refusal<T: mdmp::Element>(comm: &Comm) -> String {
        let slabs = |axis| Layout::builder(comm, [8, 8]).slabs(axis).build().unwrap();
        let plan = Transpose::<T>::with_method(&slabs(0), &slabs(1), Method::Pipelined);
        plan.unwrap_err().to_string()
    }
    let refusals = match comm.rank() {
        0 => [refusal::<u64>(comm), refusal::<Byte>(comm)],
        _ => [refusal::<Wide>(comm), refusal::<bool>(comm)],
    };
    assert!(
        refusals
            .iter()
            .all(|it| it.contains("disagree on the element type"))
    );
}

/// The exchange's task still uses the MPI communicator that the second split would free.
fn a_split_follows_a_dropped_exchange(comm: &Comm) {
    let slabs = |axis| {
        Layout::builder(comm, [600, 600])
            .slabs(axis)
            .build()
            .unwrap()
    };
    let (rows, columns) = (slabs(0), slabs(1));
    let plan = Transpose::<f64>::with_method(&rows, &columns, Method::AllToAll).unwrap();
    drop(plan.start(&vec![0.0; rows.len()]));
    drop(plan);
    assert_eq!(comm.split(0, 0).size(), 2);
}

/// It would choose the other rank's communicator number, and MPI would wait for ever.
fn a_collective_imitates_a_split(comm: &Comm) {
    if comm.rank() == 0 {
        drop(comm.split(0, 0));
    } else {
        allgather!(comm, &mut [0_usize; 6]);
    }
}

fn an_operator_drops_an_active_request(comm: &Comm) {
    let mut receive = comm.recv_init::<f64>(LARGE, Any, 0).unwrap();
    std::mem::forget(receive.start());
    let receive = RefCell::new(Some(receive));
    let op = |a: u8, _: u8| receive.take().map_or(a, |_| a);
    allreduce!(comm, &mut 0, op = op);
}

/// They land in memory of their own, which the drop would free even if it could not wait.
fn an_operator_drops_staged_receives(comm: &Comm) {
    let (mut staged, peer) = (hidden::Arrivals::new(), comm.rank() ^ 1);
    for _ in 0..5 {
        let (call, cells) = (hidden::recv(comm, peer, 0), hidden::Cells::WHOLE);
        staged.stage(call, cells, hidden::output(&mut 0_u64), ());
    }
    // The first two have a request each, and the rest share one.
    for _ in 0..2 {
        send!(comm, &7_u64, to = peer);
        staged.due().unwrap();
        staged.land(&mut 0_u64);
    }
    let joined = RefCell::new(Some(staged));
    let op = |a: u8, _: u8| {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(joined.take())));
        a
    };
    allreduce!(comm, &mut 0, op = op);
    (0..3).for_each(|_| send!(comm, &7_u64, to = peer));
}

/// The receive must not stay posted once its wait has unwound, though the panic is caught.
fn an_operator_panics_in_a_wait_during_unwinding(comm: &Comm) {
    struct Cleanup<F: FnMut()>(F);
    impl<F: FnMut()> Drop for Cleanup<F> {
        fn drop(&mut self) {
            let _ = catch_unwind(AssertUnwindSafe(&mut self.0));
        }
    }
    let (rank, mut inbox) = (comm.rank(), 0_u8);
    let op = move |a: u8, _: u8| {
        if rank == 0 {
            panic!("the second panic")
        } else {
            a
        }
    };
    let mut sum = comm.allreduce_init(1, op, &Hints::new()).unwrap();
    if rank == 1 {
        recv!(comm, &mut inbox, from = 0);
        sum.start().wait();
        return send!(comm, &7_u8, to = 0);
    }
    std::mem::forget(sum.start());
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let _cleanup = Cleanup(|| {
            send!(comm, &0_u8, to = 1);
            recv!(comm, &mut inbox, from = 1);
        });
        panic!("the first panic");
    }));
    // Were the job to go on, it would end without a report.
    std::mem::forget(sum);
}

fn a_heap_outlives_its_run() {
    let (heap, word) = mdmp::run(|comm| {
        let heap = Heap::new(comm, 4096).unwrap();
        let word = heap.alloc::<u64>(1).unwrap().on(comm.rank() ^ 1);
        heap.store(word, 7);
        (heap, word)
    });
    println!("read {}", heap.load(word));
    heap.barrier();
}

/// Their counts agree, so MPI would write four times as much as the buffer holds.
fn colliding_types_meet_in_mpi(comm: &Comm) {
    match comm.rank() {
        0 => bcast!(comm, &mut vec![Forged([1; 4]); LARGE], root = 0),
        _ => bcast!(comm, &mut vec![0_u64; LARGE], root = 0),
    }
}

fn a_byte_is_no_bool_in_mpi(comm: &Comm) {
    use mdmp::persistent::Block;
    let (send, receive) = ([Block::of::<Byte>(1); 2], [Block::of::<bool>(1); 2]);
    let mut swap = comm.alltoallw_init(&send, &receive, &Hints::new()).unwrap();
    swap.input_block_mut(comm.rank() ^ 1)[0] = Byte(2);
    println!(
        "{:?}",
        swap.start().wait().output_block::<bool>(comm.rank() ^ 1)
    );
}

fn two_threads_run_at_once() {
    mdmp::run(|_| {
        std::thread::spawn(|| mdmp::run(|comm| barrier!(comm)))
            .join()
            .unwrap()
    });
}

fn a_trait_in_scope_captures_no_request(comm: &Comm) {
    #[expect(dead_code, reason = "nothing may call it")]
    trait Thief {
        fn push<R>(&self, request: R) {
            std::mem::forget(request);
        }
    }
    impl<T> Thief for T {}

    #[mdmp::distributed]
    fn receive(comm: &Comm, inbox: &mut [u8], expects: bool) {
        if expects {
            recv!(comm, inbox, from = comm.rank());
        }
        std::hint::black_box(());
    }
    let mut inbox = [0];
    send!(comm, &7_u8, to = comm.rank());
    receive(comm, &mut inbox, true);
    assert_eq!(inbox, [7]);
}

fn namesakes_differ_in_their_fields(comm: &Comm) {
    if comm.rank() == 0 {
        #[derive(Clone, Copy, mdmp::Element)]
        struct Point {
            x: f64,
            y: f64,
        }
        send!(comm, &Point { x: 1.0, y: 2.0 }, to = 1);
    } else {
        #[derive(Clone, Copy, mdmp::Element)]
        struct Point {
            y: f64,
            x: f64,
        }
        recv!(comm, &mut Point { y: 0.0, x: 0.0 }, from = 0);
    }
}
