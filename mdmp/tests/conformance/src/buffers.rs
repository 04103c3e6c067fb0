//! Every kind of buffer and element.

use std::cell::RefCell;
use std::fmt::Debug;

use mdmp::Element;
use mdmp::prelude::*;
use ndarray::{Array2, Array3, s};
use num_complex::Complex;

use crate::harness::{Case, LARGE, case, ring};

pub fn cases() -> Vec<Case> {
    vec![
        case!(every_element_survives),
        case!(containers_and_pointers_are_buffers),
        case!(messages_are_typed_by_their_scalar),
        case!(a_loop_receives_into_each_inbox),
        case!(strided_views_travel_in_logical_order),
    ]
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
struct Padded {
    alive: bool,
    position: [f64; 3],
    kind: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[repr(C, packed)]
struct Packed(u8, u64, bool);

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[repr(align(256))]
struct Aligned<T>(T);

fn survives<T: Element + Default + PartialEq + Debug>(comm: &Comm, make: impl Fn(usize) -> T) {
    let (left, right) = ring(comm);
    let mut one = T::default();
    send!(comm, &make(comm.rank()), to = right);
    recv!(comm, &mut one, from = left);
    assert_eq!(one, make(left));
    for len in [5, LARGE * 8 / size_of::<T>()] {
        let of = |rank| (0..len).map(|i| make(rank + i)).collect::<Vec<_>>();
        let (mut fixed, mut resized) = (vec![T::default(); len], Vec::<T>::new());
        let ours = of(comm.rank());
        send!(comm, &ours, to = right);
        send!(comm, &ours, to = right);
        recv!(comm, &mut fixed, from = left);
        recv!(comm, &mut resized, from = left, resize);
        assert!(fixed == of(left) && resized == fixed);
    }
}

fn every_element_survives(comm: &Comm) {
    survives(comm, |i| i as i16);
    survives(comm, |i| u128::MAX - i as u128);
    survives(comm, |i| i as f32 / 3.0);
    survives(comm, |i| i % 3 == 0);
    survives(comm, |i| [i as f64, 0.5, -1.0]);
    survives(comm, |i| (i as u8, (i % 2 == 0, [i; 2])));
    survives(comm, |i| Complex::new(i as f64, -2.0));
    survives(comm, |i| Padded {
        alive: i % 2 == 1,
        position: [i as f64; 3],
        kind: i as u16,
    });
    survives(comm, |i| Packed(i as u8, i as u64 * 77, i % 5 == 0));
    survives(comm, |i| Aligned(i as u32));
}

fn containers_and_pointers_are_buffers(comm: &Comm) {
    let me = comm.rank();
    let (array, boxed, cell): ([i32; 2], Box<[i32]>, _) =
        ([1, 2], Box::new([3, 4]), RefCell::new(vec![5, 6]));
    let slice: &[i32] = &array;
    send!(comm, &array, to = me);
    send!(comm, &boxed, to = me);
    send!(comm, &cell.borrow(), to = me);
    send!(comm, slice, to = me);
    send!(comm, &slice, to = me);
    let (mut array, mut boxed, mut vec) = ([0; 2], vec![0; 2].into_boxed_slice(), vec![0; 4]);
    recv!(comm, &mut boxed, from = me);
    recv!(comm, &mut cell.borrow_mut(), from = me);
    recv!(comm, &mut array, from = me);
    let tail = &mut vec[2..];
    recv!(comm, tail, from = me);
    tail[0] += 10;
    recv!(comm, &mut vec[..2], from = me);
    assert_eq!(
        (&*boxed, &cell.borrow()[..], array, vec),
        (&[1, 2][..], &[3, 4][..], [5, 6], vec![1, 2, 11, 2])
    );
}

fn messages_are_typed_by_their_scalar(comm: &Comm) {
    let me = comm.rank();
    send!(comm, &vec![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], to = me);
    let (mut flat, mut pairs) = ([0.0; 6], Vec::<[f64; 2]>::new());
    recv!(comm, &mut flat, from = me);
    send!(comm, &flat[..], to = me);
    recv!(comm, &mut pairs, from = me, resize);
    assert_eq!(pairs, [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]);
}

#[mdmp::distributed]
#[allow(clippy::needless_range_loop)]
fn a_loop_receives_into_each_inbox(comm: &Comm) {
    let (left, right) = ring(comm);
    let face = |rank: usize, d: usize| vec![[rank as f64, d as f64, 0.25]; d * 1000];
    let out: Vec<_> = (0..6).map(|d| face(comm.rank(), d)).collect();
    let mut inbox: Vec<_> = (0..6).map(|d| vec![[0.0; 3]; d * 1000]).collect();
    for d in 0..6 {
        send!(comm, &out[d], to = right, tag = d as u32);
    }
    for d in 0..6 {
        recv!(comm, &mut inbox[d], from = left, tag = d as u32);
    }
    assert!((0..6).all(|d| inbox[d] == face(left, d)));
}

fn strided_views_travel_in_logical_order(comm: &Comm) {
    let (left, right) = ring(comm);
    for rows in [3, LARGE] {
        let of =
            |rank| Array2::from_shape_fn((rows, 4), |(i, j)| (rank * 1_000_000 + i * 4 + j) as f64);
        let (ours, theirs) = (of(comm.rank()), of(left));
        send!(comm, &ours.column(1), to = right);
        send!(comm, ours.t(), to = right);
        send!(comm, &ours, to = right);
        let (mut grid, mut turned) = (
            Array2::<f64>::zeros((rows, 4)),
            Array2::<f64>::zeros((4, rows)),
        );
        let mut cube = Array3::<f64>::zeros((rows, 2, 8));
        recv!(comm, &mut grid.column_mut(3), from = left);
        recv!(comm, &mut turned, from = left);
        recv!(comm, cube.slice_mut(s![..;-1, 1, ..;2]), from = left);
        assert!(grid.column(3) == theirs.column(1) && grid.sum() == theirs.column(1).sum());
        assert!(turned == theirs.t());
        assert!(cube.slice(s![..;-1, 1, ..;2]) == theirs && cube.sum() == theirs.sum());
    }
}
