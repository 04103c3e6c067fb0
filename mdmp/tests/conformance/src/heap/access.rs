//! Puts, gets, handles and the exclusive phase.

use std::time::Duration;

use mdmp::heap::{Handle, Heap};
use mdmp::prelude::*;
use ndarray::Array2;

use super::{Bodies, bodies, fetch, heap};
use crate::harness::{LARGE, ring, values};

pub const BODIES: Bodies = bodies![
    heaps_that_live_together_keep_their_own_values,
    puts_and_gets_of_every_size,
    a_rank_sees_its_own_accesses_in_order,
    strided_on_both_sides,
    elements_with_padding_checks_or_no_size,
    quiet_makes_puts_visible_to_a_third_rank,
    a_flood_of_puts_arrives_whole,
    handles_travel_and_link,
    handles_slice_and_turn_into_offsets,
    a_racing_get_gives_only_values,
    the_exclusive_phase_lends_slices,
    memory_outlives_its_hosts_drop,
];

fn puts_and_gets_of_every_size(comm: &Comm) {
    let (heap, (left, right), rank) = (heap(comm), ring(comm), comm.rank());
    let array = heap.alloc::<f64>(LARGE + 2).unwrap();
    // Around the longest that a message holds, on each transport.
    for len in [0, 1, 2, 245, 246, 501, 502, 7925, 7926, LARGE] {
        put!(
            heap,
            &values(rank, len, len),
            to = array.on(right).slice(1..=len)
        );
        heap.barrier();
        let expected = |from| [vec![0.0], values(from, len, len), vec![0.0]].concat();
        assert!(fetch(&heap, array.own().slice(..len + 2)) == expected(left));
        assert!(fetch(&heap, array.on(right).slice(..len + 2)) == expected(rank));
        heap.barrier();
    }
}

/// Each rank works at random on a part of its own on every host, beside a plain copy.
fn a_rank_sees_its_own_accesses_in_order(comm: &Comm) {
    let (heap, rank, size) = (heap(comm), comm.rank(), comm.size());
    let array = heap.alloc::<u64>(size * LARGE).unwrap();
    let mut random = fastrand::Rng::with_seed(rank as u64);
    let mut models = vec![vec![0_u64; LARGE]; size];
    for round in 1..=80 {
        let (host, start) = (random.usize(..size), random.usize(..8));
        let (step, reach) = ([1, 1, 2][random.usize(..3)], [9, LARGE][random.usize(..2)]);
        let part = array.on(host).slice(rank * LARGE..).slice(start..reach);
        let model = &mut models[host][start..reach];
        let mut buffer: Vec<_> = (round << 32..).take(model.len().div_ceil(step)).collect();
        match random.usize(..5) {
            0 | 1 => {
                put!(heap, &buffer, to = part.step_by(step));
                let cells = model.iter_mut().step_by(step);
                cells.zip(buffer).for_each(|(cell, value)| *cell = value);
            }
            2 | 3 => {
                get!(heap, &mut buffer, from = part.step_by(step));
                assert!(buffer.iter().eq(model.iter().step_by(step)));
            }
            _ => {
                assert_eq!(heap.fetch_add(part.at(0), 3), model[0]);
                model[0] += 3;
            }
        }
    }
    heap.barrier();
    for (host, model) in models.iter().enumerate() {
        assert!(fetch(&heap, array.on(host).slice(rank * LARGE..).slice(..LARGE)) == *model);
    }
}

fn strided_on_both_sides(comm: &Comm) {
    let (heap, (left, right)) = (heap(comm), ring(comm));
    let (rows, columns) = (5, 3);
    let matrix = heap.alloc::<u16>(rows * columns).unwrap();
    let of =
        |rank| Array2::from_shape_fn((rows, columns), |(i, j)| (rank * 100 + i * 10 + j) as u16);
    let (ours, mut back) = (of(comm.rank()), Array2::<u16>::zeros((rows, columns)));
    let column = |j: usize| matrix.on(right).slice(j..).step_by(columns);
    for j in 0..columns {
        put!(heap, &ours.column(j), to = column(j));
    }
    heap.barrier();
    assert_eq!(fetch(&heap, matrix.own()), of(left).as_slice().unwrap());
    for j in 0..columns {
        get!(heap, &mut back.column_mut(j), from = column(j));
    }
    assert_eq!(back, ours);
    let mut first = 1;
    get!(heap, &mut first, from = matrix.own().step_by(usize::MAX));
    assert_eq!(first, of(left)[[0, 0]]);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, mdmp::Element)]
#[repr(align(64))]
struct Padded {
    flag: bool,
    weight: f64,
}

fn elements_with_padding_checks_or_no_size(comm: &Comm) {
    let (heap, (_, right)) = (heap(comm), ring(comm));
    heap.alloc::<u8>(1).unwrap();
    for len in [3, 2000] {
        let array = heap.alloc::<Padded>(len).unwrap();
        assert_eq!(array.own().offset() % 64, 0);
        let padded = |i| Padded {
            flag: i % 3 == 1,
            weight: i as f64,
        };
        let ours: Vec<_> = (0..len).map(padded).collect();
        put!(heap, &ours, to = array.on(right));
        assert!(fetch(&heap, array.on(right)) == ours);
    }
    let (points, mut flat) = (heap.alloc::<i32>(4).unwrap(), [0; 4]);
    put!(heap, &vec![[1, 2], [3, 4]], to = points.on(right));
    get!(heap, &mut flat, from = points.on(right));
    assert_eq!(flat, [1, 2, 3, 4]);
    let nothing = heap.alloc::<()>(usize::MAX).unwrap();
    put!(heap, &[(); 3], to = nothing.on(right).slice(..3));
    assert_eq!(fetch(&heap, nothing.on(right).slice(5..7)), [(); 2]);
}

fn quiet_makes_puts_visible_to_a_third_rank(comm: &Comm) {
    let (heap, (left, right), rank) = (heap(comm), ring(comm), comm.rank());
    let (array, mut token) = (heap.alloc::<f64>(LARGE).unwrap(), 0);
    for len in [1, LARGE, 7] {
        put!(
            heap,
            &values(rank, len, len),
            to = array.on(right).slice(..len)
        );
        heap.quiet();
        send!(comm, &len, to = left);
        recv!(comm, &mut token, from = right);
        let written = array.on((right + 1) % comm.size()).slice(..token);
        assert!(fetch(&heap, written) == values(right, len, len));
        heap.barrier();
    }
}

fn a_flood_of_puts_arrives_whole(comm: &Comm) {
    let (heap, (left, right)) = (heap(comm), ring(comm));
    let array = heap.alloc::<f64>(3000).unwrap();
    for (i, value) in values(comm.rank(), 0, 3000).iter().enumerate() {
        put!(heap, value, to = array.on(right).at(i));
    }
    heap.barrier();
    assert!(fetch(&heap, array.own()) == values(left, 0, 3000));
}

#[derive(Clone, Copy, Default, mdmp::Element)]
struct Node {
    value: usize,
    next: Handle<Node>,
}

/// A list grows as its head passes from rank to rank, and then each walks it.
fn handles_travel_and_link(comm: &Comm) {
    let (heap, rank, size) = (heap(comm), comm.rank(), comm.size());
    let mut head = Handle::<Node>::NULL;
    for value in 0..3 * size {
        if value % size == rank {
            let node = heap.alloc_local::<Node>(1).unwrap().handle();
            assert!(fetch(&heap, node)[0].next.is_null());
            put!(heap, &Node { value, next: head }, to = node);
            head = node;
        }
        bcast!(comm, &mut head, root = value % size);
    }
    for value in (0..3 * size).rev() {
        let node = fetch(&heap, head)[0];
        assert_eq!((node.value, head.rank()), (value, Some(value % size)));
        head = node.next;
    }
    assert_eq!(head, Handle::NULL);
}

fn handles_slice_and_turn_into_offsets(comm: &Comm) {
    let (heap, (_, right)) = (heap(comm), ring(comm));
    let array = heap.alloc::<u32>(10 + comm.rank()).unwrap();
    let ours: Vec<_> = (0..10).collect();
    put!(heap, &ours, to = array.own().slice(..10));
    heap.barrier();
    let mut team = array.handle().slice(2..8);
    bcast!(comm, &mut team, root = 0);
    assert_eq!((team.rank(), team.len()), (None, 6));
    let part = team.on(right).slice(1..=3);
    assert_eq!(part, array.on(right).slice(3..6));
    assert_eq!(part.offset(), array.own().offset() + 12);
    let again = heap.handle_at::<u32>(right, part.offset(), 3);
    assert_eq!(again, part);
    assert_eq!([fetch(&heap, part), fetch(&heap, again)], [[3, 4, 5]; 2]);
    assert!(part.slice(3..).is_empty());
}

fn a_racing_get_gives_only_values(comm: &Comm) {
    let heap = heap(comm);
    let (flags, bytes) = (
        heap.alloc::<bool>(999).unwrap(),
        heap.alloc::<u8>(999).unwrap(),
    );
    for round in 0..40 {
        put!(heap, &vec![round % 2 == 0; 999], to = flags.on(0));
        put!(heap, &vec![1 << comm.rank(); 999], to = bytes.on(0));
        assert!(
            fetch(&heap, flags.on(0))
                .iter()
                .all(|&it| u8::from(it) <= 1)
        );
        assert!(
            fetch(&heap, bytes.on(0))
                .iter()
                .all(|it| it.is_power_of_two())
        );
    }
}

fn the_exclusive_phase_lends_slices(comm: &Comm) {
    let (heap, (left, right), rank) = (heap(comm), ring(comm), comm.rank());
    let input = heap.alloc::<f64>(LARGE).unwrap();
    let mut output = heap.alloc_local::<f64>(LARGE).unwrap().handle();
    put!(heap, &values(rank, 0, LARGE), to = input.on(right));
    let last = heap.exclusive(|memory| {
        // A rank that left the phase before this one would read zeros.
        std::thread::sleep(Duration::from_millis(5 * rank as u64));
        let (from, to) = (memory.slice_mut(input.own()), memory.slice_mut(output));
        to.iter_mut().zip(from).for_each(|(to, from)| *to = -*from);
        assert!(memory.slice_mut(output.slice(..0)).is_empty());
        memory.reset();
        let last = memory.slice_mut(output.at(LARGE - 1))[0];
        send!(comm, &output, to = left);
        recv!(comm, &mut output, from = right);
        last
    });
    assert_eq!(last, -values(left, 0, LARGE)[LARGE - 1]);
    let negated: Vec<_> = values(rank, 0, LARGE).iter().map(|it| -it).collect();
    assert!(fetch(&heap, output) == negated);
}

fn memory_outlives_its_hosts_drop(comm: &Comm) {
    let heap = Heap::new(comm, 1 << 20).unwrap();
    let array = heap.alloc::<f64>(LARGE).unwrap();
    put!(heap, &values(comm.rank(), 0, LARGE), to = array.own());
    // All but the last rank drop theirs before it looks.
    let heap = (comm.rank() + 1 == comm.size()).then_some(heap);
    barrier!(comm);
    if let Some(heap) = heap {
        assert!(fetch(&heap, array.on(0)) == values(0, 0, LARGE));
        put!(heap, &values(9, 9, LARGE), to = array.on(0));
    }
}

/// Each may have a window, and a window must not be taken for another, live or freed.
fn heaps_that_live_together_keep_their_own_values(comm: &Comm) {
    let (right, mut heaps) = ((comm.rank() + 1) % comm.size(), Vec::new());
    for nth in 0..6 {
        let heap = heap(comm);
        let array = heap.alloc::<usize>(100).unwrap();
        put!(heap, &[10 * nth + comm.rank(); 100], to = array.own());
        heap.barrier();
        heaps.push((nth, heap, array));
        for (nth, heap, array) in &heaps {
            assert_eq!(fetch(heap, array.on(right)), [10 * nth + right; 100]);
        }
        barrier!(comm);
        if nth >= 2 {
            heaps.remove(nth % 2);
        }
    }
}
