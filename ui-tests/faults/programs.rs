//! Faulty programs that do not compile. With `--cfg faulty`, each line that ends in an error's code
//! must draw that error. Without it these are their correct twins, which the conformance suite runs
//! on two ranks.

#![allow(unexpected_cfgs)]

use mdmp::heap::Heap;
use mdmp::prelude::*;
use mdmp::{Hints, Pattern};

pub const TWINS: &[fn(&Comm)] = &[
    a_negative_rank,
    a_negative_tag,
    a_send_to_any_rank,
    a_send_with_any_tag,
    an_operator_that_the_type_lacks,
    a_pointer_as_data,
    a_receive_into_a_constant,
    buffers_of_two_types,
    a_put_of_the_wrong_type,
    an_atomic_byte,
    a_communicator_on_another_thread,
    a_freed_communicator,
    a_read_during_a_receive,
    a_write_during_a_send,
    two_receives_into_one_buffer,
    a_receive_into_a_sent_buffer,
    an_input_that_is_the_output,
    a_buffer_freed_in_flight,
    a_write_to_an_active_request,
    a_read_of_an_active_request,
    a_second_start,
    a_second_wait,
    a_wait_without_a_start,
    a_request_freed_while_active,
    a_second_finish,
    a_freed_array,
    a_slice_that_outlives_its_phase,
];

// Invalid arguments and types.

fn a_negative_rank(comm: &Comm) {
    let mut value = 7;
    #[cfg(faulty)]
    recv!(comm, &mut value, from = -1_i32); // E0277
    recv!(comm, &mut value, from = None);
    assert_eq!(value, 7);
}

fn a_negative_tag(comm: &Comm) {
    #[cfg(faulty)]
    send!(comm, &7, to = comm.rank(), tag = -1); // E0277
    send!(comm, &7, to = comm.rank(), tag = 0);
    expect_seven(comm);
}

fn a_send_to_any_rank(comm: &Comm) {
    #[cfg(faulty)]
    send!(comm, &7, to = Any); // E0277
    send!(comm, &7, to = comm.rank());
    expect_seven(comm);
}

fn a_send_with_any_tag(comm: &Comm) {
    #[cfg(faulty)]
    send!(comm, &7, to = comm.rank(), tag = Any); // E0308
    send!(comm, &7, to = comm.rank());
    expect_seven(comm);
}

fn expect_seven(comm: &Comm) {
    let mut value = 0;
    recv!(comm, &mut value, from = comm.rank());
    assert_eq!(value, 7);
}

fn an_operator_that_the_type_lacks(comm: &Comm) {
    let mut total = 1.0_f64;
    #[cfg(faulty)]
    allreduce!(comm, &mut total, op = BitAnd); // E0277
    allreduce!(comm, &mut total, op = Sum);
    assert_eq!(total, 2.0);
}

fn a_pointer_as_data(comm: &Comm) {
    let data = [7];
    #[cfg(faulty)]
    send!(comm, &data.as_ptr(), to = comm.rank()); // E0277
    send!(comm, &data, to = comm.rank());
    expect_seven(comm);
}

fn a_receive_into_a_constant(comm: &Comm) {
    #[cfg(faulty)]
    let value = comm.rank();
    #[cfg(not(faulty))]
    let mut value = comm.rank();
    bcast!(comm, &mut value, root = 0); // E0596
    assert_eq!(value, 0);
}

fn buffers_of_two_types(comm: &Comm) {
    let mut total = 0.0_f64;
    #[cfg(faulty)]
    allreduce!(comm, &1.0_f32, &mut total, op = Sum); // E0271
    allreduce!(comm, &1.0_f64, &mut total, op = Sum);
    assert_eq!(total, 2.0);
}

fn a_put_of_the_wrong_type(comm: &Comm) {
    let heap = Heap::new(comm, 4096).unwrap();
    let word = heap.alloc::<u64>(1).unwrap().own();
    #[cfg(faulty)]
    put!(heap, &7.0_f64, to = word); // E0277
    put!(heap, &7_u64, to = word);
    assert_eq!(heap.load(word), 7);
}

fn an_atomic_byte(comm: &Comm) {
    let heap = Heap::new(comm, 4096).unwrap();
    #[cfg(faulty)]
    heap.fetch_add(heap.alloc::<u8>(1).unwrap().own(), 1); // E0277
    assert_eq!(heap.fetch_add(heap.alloc::<i64>(1).unwrap().own(), 1), 0);
}

fn a_communicator_on_another_thread(comm: &Comm) {
    let seven = std::thread::scope(|scope| {
        #[cfg(faulty)]
        scope.spawn(|| barrier!(comm)); // E0277
        scope.spawn(|| 7).join().unwrap()
    });
    send!(comm, &seven, to = comm.rank());
    expect_seven(comm);
}

fn a_freed_communicator(comm: &Comm) {
    let copy = comm.duplicate();
    #[cfg(faulty)]
    drop(copy);
    assert_eq!(copy.size(), 2); // E0382
}

// Races on a buffer.

fn a_read_during_a_receive(comm: &Comm) {
    let mut value = 0;
    comm.region(|r| {
        r.recv(&mut value, comm.rank() ^ 1, 0);
        r.send(&7, comm.rank() ^ 1, 0);
        #[cfg(faulty)]
        assert_eq!(value, 7); // E0502
    });
    assert_eq!(value, 7);
}

fn a_write_during_a_send(comm: &Comm) {
    let value = &mut [7];
    comm.region(|r| {
        r.send(&*value, comm.rank(), 0);
        #[cfg(faulty)]
        value.fill(0); // E0502
    });
    value.fill(0);
    expect_seven(comm);
}

fn two_receives_into_one_buffer(comm: &Comm) {
    let (mut first, mut second) = (0, 0);
    let (first, second) = (&mut first, &mut second);
    comm.region(|r| {
        r.send(&1, comm.rank(), 0);
        r.send(&2, comm.rank(), 0);
        r.recv(first, comm.rank(), 0);
        #[cfg(faulty)]
        r.recv(first, comm.rank(), 0); // E0499
        r.recv(second, comm.rank(), 0);
    });
    assert_eq!((*first, *second), (1, 2));
}

fn a_receive_into_a_sent_buffer(comm: &Comm) {
    let mut cells = [comm.rank(); 2];
    let [out, inbox] = &mut cells;
    comm.region(|r| {
        r.recv(inbox, comm.rank() ^ 1, 0);
        #[cfg(faulty)]
        r.send(inbox, comm.rank() ^ 1, 0); // E0502
        r.send(out, comm.rank() ^ 1, 0);
    });
    assert_eq!(cells, [comm.rank(), comm.rank() ^ 1]);
}

fn an_input_that_is_the_output(comm: &Comm) {
    let mut total = 1;
    #[cfg(faulty)]
    allreduce!(comm, &total, &mut total, op = Sum); // E0502
    allreduce!(comm, &mut total, op = Sum);
    assert_eq!(total, 2);
}

fn a_buffer_freed_in_flight(comm: &Comm) {
    #[cfg(not(faulty))]
    let data = 7;
    comm.region(|r| {
        #[cfg(faulty)]
        let data = 7;
        r.send(&data, comm.rank(), 0); // E0597
    });
    expect_seven(comm);
}

fn a_write_to_an_active_request(comm: &Comm) {
    let mut sum = comm.allreduce_init::<u8>(1, Sum, &Hints::new()).unwrap();
    sum.input_mut()[0] = 1;
    let active = sum.start();
    #[cfg(faulty)]
    sum.input_mut().fill(2); // E0499
    assert_eq!(active.wait(), [2]);
}

fn a_read_of_an_active_request(comm: &Comm) {
    let mut all = comm.allgather_init::<u8>(1, &Hints::new()).unwrap();
    let active = all.start();
    #[cfg(faulty)]
    assert_eq!(all.output(), [0, 0]); // E0502
    active.wait();
    assert_eq!(all.output(), [0, 0]);
}

// The life cycle of requests and of memory.

fn a_second_start(comm: &Comm) {
    let mut all = comm.allgather_init::<u8>(1, &Hints::new()).unwrap();
    let first = all.start();
    #[cfg(not(faulty))]
    first.wait();
    assert_eq!(all.start().wait(), [0, 0]); // E0499
}

fn a_second_wait(comm: &Comm) {
    let mut all = comm.allgather_init::<u8>(1, &Hints::new()).unwrap();
    let active = all.start();
    #[cfg(faulty)]
    active.wait();
    assert_eq!(active.wait(), [0, 0]); // E0382
}

fn a_wait_without_a_start(comm: &Comm) {
    let mut all = comm.allgather_init::<u8>(1, &Hints::new()).unwrap();
    #[cfg(faulty)]
    all.wait(); // E0599
    assert_eq!(all.start().wait(), [0, 0]);
}

fn a_request_freed_while_active(comm: &Comm) {
    let mut all = comm.allgather_init::<u8>(1, &Hints::new()).unwrap();
    let active = all.start();
    #[cfg(faulty)]
    drop(all); // E0505
    assert_eq!(active.wait(), [0, 0]);
}

fn a_second_finish(comm: &Comm) {
    let (edge, mut cell) = ([(comm.rank() ^ 1, 0, 0..1)], comm.rank());
    let pending = Pattern::<usize>::new(comm, &edge, &edge)
        .unwrap()
        .start(&cell);
    #[cfg(faulty)]
    pending.finish(&mut cell);
    pending.finish(&mut cell); // E0382
    assert_eq!(cell, comm.rank() ^ 1);
}

fn a_freed_array(comm: &Comm) {
    let heap = Heap::new(comm, 4096).unwrap();
    let array = heap.alloc::<u64>(1).unwrap();
    #[cfg(faulty)]
    heap.free(array);
    assert_eq!(heap.load(array.on(0)), 0); // E0382
}

fn a_slice_that_outlives_its_phase(comm: &Comm) {
    let heap = Heap::new(comm, 4096).unwrap();
    let (array, mut kept) = (heap.alloc::<u64>(1).unwrap(), Vec::new());
    heap.exclusive(|memory| {
        #[cfg(faulty)]
        kept.push(memory.slice_mut(array.own())); // E0521
        #[cfg(not(faulty))]
        kept.push(memory.slice_mut(array.own()).to_vec());
    });
    assert_eq!(kept, [[0]]);
}
