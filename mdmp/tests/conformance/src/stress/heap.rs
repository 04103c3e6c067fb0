//! A step that makes a heap and uses it.

use mdmp::heap::{Handle, Heap, Signal, Until};
use mdmp::prelude::*;

use super::{Sample, Step};

#[mdmp::distributed]
fn put_across<T: Sample>(step: &Step<'_>, heap: &Heap, values: &[T], to: Handle<T>) {
    put!(heap, values, to = to);
    step.meanwhile();
}

#[mdmp::distributed]
fn get_across<T: Sample>(step: &Step<'_>, heap: &Heap, values: &mut [T], from: Handle<T>) {
    get!(heap, values, from = from);
    step.meanwhile();
}

pub fn access<T: Sample>(step: &Step<'_>) {
    let (mut random, rank, size) = (step.shared(), step.comm.rank(), step.comm.size());
    let (len, distance) = (step.len(&mut random, 2), random.usize(..size));
    let (ahead, behind) = ((rank + distance) % size, (rank + size - distance) % size);
    let heap = Heap::new(step.comm, 1 << 20).unwrap();
    let (array, words) = (heap.alloc::<T>(len).unwrap(), heap.alloc::<u64>(2).unwrap());
    let (counter, flag) = (words.on(distance).at(0), |rank| words.on(rank).at(1));

    // Each rank fills the array of the rank ahead, and takes a ticket.
    let values = step.values::<T>(rank, len);
    if step.own().bool() {
        heap.put_signal(&values, array.on(ahead), flag(ahead), Signal::Add(1));
        step.meanwhile();
    } else {
        put_across(step, &heap, &values, array.on(ahead));
        heap.fence();
        heap.store(flag(ahead), 1);
    }
    let mut tickets = vec![0; size];
    allgather!(step.comm, &heap.fetch_add(counter, 1), &mut tickets);
    tickets.sort_unstable();
    step.check(&tickets, &(0..size as u64).collect::<Vec<_>>());

    let (mut got, wanted) = (vec![T::default(); len], step.values::<T>(behind, len));
    heap.wait_until(flag(rank), Until::Equal(1));
    get!(heap, &mut got, from = array.own());
    step.check(&got, &wanted);

    heap.exclusive(|memory| memory.slice_mut(array.own()).reverse());
    let mut wanted = values;
    wanted.reverse();
    get_across(step, &heap, &mut got, array.on(ahead));
    step.check(&got, &wanted);

    let stride = random.usize(1..5);
    let (mut got, wanted): (_, Vec<_>) = (
        vec![T::default(); len.div_ceil(stride)],
        wanted.into_iter().step_by(stride).collect(),
    );
    get!(heap, &mut got, from = array.on(ahead).step_by(stride));
    step.check(&got, &wanted);
    if random.bool() {
        heap.free(array);
    }
}
