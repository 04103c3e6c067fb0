//! Requests that are started too often or too seldom, and what a program leaves behind.

use mdmp::heap::Heap;
use mdmp::prelude::*;
use mdmp::{Hints, Pattern};

use super::{Fault, fault, pick};
use crate::harness::LARGE;

pub fn faults() -> Vec<Fault> {
    let (lost, finished) = ("never received", "has finished");
    vec![
        fault!(a_request_is_started_once_more, ["deadlock", finished]).and_native(),
        fault!(a_request_meets_a_directive, ["deadlock", "barrier_init"]),
        fault!(
            requests_are_awaited_in_a_cycle,
            ["deadlock", "alltoall_init"]
        ),
        fault!(a_request_is_freed_unmatched, ["deadlock", "recv_init"]),
        fault!(a_send_is_started_once_more, [lost, "send_init"]),
        fault!(a_region_is_left_unmatched, ["deadlock", "Region::recv"]),
        fault!(an_exchange_is_started_once_more, [lost]),
        fault!(messages_are_lost, ["2 messages", lost, "20000 × f64"]),
        fault!(a_communicator_is_freed_with_a_message, [lost, "1 × u8"]),
        fault!(a_probed_message_is_left, [lost, "(tag 3)"]),
        fault!(allocations_are_never_freed, ["is full"]),
    ]
}

fn a_request_is_started_once_more(comm: &Comm, faulty: bool) {
    let mut sum = comm.allreduce_init::<f64>(1, Sum, &Hints::new()).unwrap(); // !
    sum.input_mut()[0] = 1.0;
    for _ in 0..pick(faulty, 2 - comm.rank(), 2) {
        assert_eq!(sum.start().wait(), [2.0]);
    }
}

fn a_request_meets_a_directive(comm: &Comm, faulty: bool) {
    let mut barrier = comm.barrier_init(&Hints::new()).unwrap(); // !
    if faulty && comm.rank() == 1 {
        barrier!(comm); // !
    } else {
        assert_eq!(barrier.start().wait(), []);
    }
}

fn requests_are_awaited_in_a_cycle(comm: &Comm, faulty: bool) {
    let mut requests = [
        comm.allgather_init::<u8>(1, &Hints::new()).unwrap(), // !
        comm.alltoall_init::<u8>(1, &Hints::new()).unwrap(),  // !
    ];
    requests.rotate_left(comm.rank());
    let [first, second] = &mut requests;
    let active = first.start();
    if faulty {
        active.wait();
        return;
    }
    assert_eq!(second.start().wait(), active.wait());
}

fn a_request_is_freed_unmatched(comm: &Comm, faulty: bool) {
    let mut receive = comm.recv_init::<u8>(1, comm.rank() ^ 1, 0).unwrap(); // !
    std::mem::forget(receive.start());
    if !faulty {
        send!(comm, &7_u8, to = comm.rank() ^ 1);
        assert_eq!(receive.output(), [7]);
    }
}

fn a_send_is_started_once_more(comm: &Comm, faulty: bool) {
    let (mut send, mut value) = (comm.send_init::<u8>(1, comm.rank() ^ 1, 0).unwrap(), 7_u8); // !
    for _ in 0..pick(faulty, 2, 1) {
        send.start().wait();
    }
    recv!(comm, &mut value, from = comm.rank() ^ 1);
    assert_eq!(value, 0);
}

fn a_region_is_left_unmatched(comm: &Comm, faulty: bool) {
    let mut value = 0;
    comm.region(|r| {
        r.recv(&mut value, comm.rank() ^ 1, 0); // !
        if faulty {
            return;
        }
        r.send(&7, comm.rank() ^ 1, 0);
    });
    assert_eq!(value, 7);
}

fn an_exchange_is_started_once_more(comm: &Comm, faulty: bool) {
    let (edge, mut cell) = ([(comm.rank() ^ 1, 0, 0..1)], comm.rank());
    let plan = Pattern::<usize>::new(comm, &edge, &edge).unwrap();
    exchange!(plan, &mut cell);
    if comm.rank() == 0 || !faulty {
        drop(plan.start(&cell)); // !
    }
    assert_eq!(cell, comm.rank() ^ 1);
}

fn messages_are_lost(comm: &Comm, faulty: bool) {
    let (mut small, mut large) = (comm.rank(), vec![comm.rank() as f64; LARGE]);
    if comm.rank() == 0 {
        send!(comm, &small, to = 1, tag = 3); // !
        send!(comm, &large, to = 1, tag = 4); // !
    } else if !faulty {
        recv!(comm, &mut large, from = 0, tag = 4);
        recv!(comm, &mut small, from = 0, tag = 3);
        assert!(small == 0 && large == [0.0; LARGE]);
    }
}

fn a_communicator_is_freed_with_a_message(comm: &Comm, faulty: bool) {
    let (copy, mut value) = (comm.duplicate(), 0_u8);
    send!(copy, &7_u8, to = comm.rank() ^ 1); // !
    if !faulty {
        recv!(copy, &mut value, from = comm.rank() ^ 1);
        assert_eq!(value, 7);
    }
    drop(copy);
    barrier!(comm.duplicate());
}

fn a_probed_message_is_left(comm: &Comm, faulty: bool) {
    let (peer, mut value) = (comm.rank() ^ 1, 0);
    send!(comm, &7, to = peer, tag = 3); // !
    while comm.probe(peer, 3).is_none() {
        std::thread::yield_now();
    }
    if !faulty {
        recv!(comm, &mut value, from = peer, tag = 3);
        assert_eq!(value, 7);
    }
}

fn allocations_are_never_freed(comm: &Comm, faulty: bool) {
    let heap = Heap::new(comm, 4096).unwrap();
    for _ in 0..5 {
        let array = heap.alloc::<u64>(128).unwrap(); // !
        assert_eq!(heap.fetch_add(array.own().at(0), 1), 0);
        if !faulty {
            heap.free(array);
        }
    }
}
