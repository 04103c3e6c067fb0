//! Names that look like plain fields and slices, but go through a user's `Deref`.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mdmp::prelude::*;

/// Stands for the side that a plain field picks.
struct ByField<T> {
    sides: [T; 2],
    front: usize,
}

impl<T> Deref for ByField<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.sides[self.front]
    }
}

impl<T> DerefMut for ByField<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.sides[self.front]
    }
}

fn by_field<T>(first: T, second: T) -> ByField<T> {
    ByField {
        sides: [first, second],
        front: 0,
    }
}

/// Stands for the side that an atomic picks, which others may change.
struct ByAtomic<'a, T> {
    sides: [T; 2],
    front: &'a AtomicUsize,
}

impl<T> Deref for ByAtomic<'_, T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.sides[self.front.load(SeqCst)]
    }
}

impl<T> DerefMut for ByAtomic<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.sides[self.front.load(SeqCst)]
    }
}

fn by_atomic<T>(front: &AtomicUsize, first: T, second: T) -> ByAtomic<'_, T> {
    ByAtomic {
        sides: [first, second],
        front,
    }
}

fn flip(front: &AtomicUsize) {
    front.fetch_xor(1, SeqCst);
}

/// Counts how often it is seen through.
struct Counted<T> {
    inner: T,
    calls: AtomicUsize,
}

impl<T> Deref for Counted<T> {
    type Target = T;
    fn deref(&self) -> &T {
        self.calls.fetch_add(1, SeqCst);
        &self.inner
    }
}

impl<T> DerefMut for Counted<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.calls.fetch_add(1000, SeqCst);
        &mut self.inner
    }
}

fn counted<T>(inner: T) -> Counted<T> {
    Counted {
        inner,
        calls: AtomicUsize::new(0),
    }
}

struct Cells {
    data: Vec<usize>,
}

fn cells(value: usize) -> Cells {
    Cells {
        data: vec![value; 4],
    }
}

struct At {
    at: usize,
}

fn twice(value: usize) -> usize {
    2 * value
}

same! {
    fn a_field_picks_the_sent_buffer(comm, ring) -> Vec<usize> {
        let (mut double, mut got) = (by_field(cells(1), cells(2)), vec![0; 4]);
        let one = twice(1) - 1;
        double.front = one;
        send!(comm, &double.data, to = ring.right);
        recv!(comm, &mut got, from = ring.left);
        got
    }

    fn an_atomic_picks_the_sent_buffer(comm, ring) -> Vec<usize> {
        #[mdmp::distributed]
        fn shift(comm: &Comm, double: &ByAtomic<Cells>, front: &AtomicUsize, got: &mut [usize]) {
            flip(front);
            send!(comm, &double.data, to = comm.rank());
            recv!(comm, got, from = comm.rank());
        }
        let (front, mut got) = (AtomicUsize::new(0), vec![0; 4]);
        shift(comm, &by_atomic(&front, cells(9), cells(ring.rank)), &front, &mut got);
        assert_eq!(got, [ring.rank; 4]);
        got
    }

    fn a_field_picks_the_subscript_of_a_send(comm, ring) -> usize {
        let (mut place, u) = (by_field(At { at: 0 }, At { at: 1 }), [3_usize, 4]);
        let mut got = 0;
        let work = twice(1);
        place.front = 1;
        send!(comm, &u[place.at], to = ring.right);
        recv!(comm, &mut got, from = ring.left);
        work + got
    }

    fn a_field_picks_the_peer(comm, ring) -> usize {
        let (mut to, mut got) = (by_field(At { at: ring.left }, At { at: ring.right }), 0);
        let work = twice(1);
        to.front = 1;
        send!(comm, &ring.rank, to = to.at);
        recv!(comm, &mut got, from = Any);
        work + got
    }

    fn an_atomic_picks_the_peer(comm, ring) -> usize {
        let front = AtomicUsize::new(0);
        let (to, mut got) = (by_atomic(&front, ring.left, ring.right), 0);
        flip(&front);
        send!(comm, &ring.rank, to = *to);
        recv!(comm, &mut got, from = Any);
        got
    }

    fn a_field_picks_the_condition(comm, ring) -> usize {
        let (mut go, mut got) = (by_field(At { at: 0 }, At { at: 1 }), 0_usize);
        let (yes, no) = (1_usize, twice(1));
        go.front = 1;
        if go.at > 0 {
            send!(comm, &yes, to = ring.right);
        } else {
            send!(comm, &no, to = ring.right);
        }
        recv!(comm, &mut got, from = ring.left);
        got
    }

    fn a_field_picks_the_communicator(comm, ring) -> usize {
        let (mut comms, mut got) = (by_field(comm.duplicate(), comm.duplicate()), 0);
        let work = twice(1);
        comms.front = 1;
        send!(comms, &ring.rank, to = ring.right);
        recv!(comms.sides[1], &mut got, from = ring.left);
        work + got
    }

    fn an_atomic_picks_the_communicator(comm, ring) -> usize {
        let (front, mut got) = (AtomicUsize::new(0), 0);
        let comms = by_atomic(&front, comm.duplicate(), comm.duplicate());
        flip(&front);
        send!(comms, &ring.rank, to = ring.right);
        recv!(comms.sides[1], &mut got, from = ring.left);
        got
    }

    fn a_field_moves_an_index_within_a_loop(comm, ring) -> usize {
        let (mut shift, mut u) = (by_field(At { at: 0 }, At { at: 50 }), vec![0; 151]);
        let mut sum = 0;
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[140], from = ring.left);
        for i in 0..100 {
            sum += u[i + shift.at];
            shift.front = usize::from(i > 80);
        }
        sum
    }

    fn an_atomic_moves_an_index_within_a_loop(comm, ring) -> usize {
        let (front, mut u, mut sum) = (AtomicUsize::new(0), vec![0; 151], 0);
        let shift = by_atomic(&front, 0, 50);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[140], from = ring.left);
        for i in 0..100 {
            sum += u[i + *shift];
            if i == 80 {
                flip(&front);
            }
        }
        sum
    }

    fn a_field_moves_where_a_receive_would_land(comm, ring) -> Vec<usize> {
        let mut double = by_field(cells(1), cells(2));
        ring.post(comm, 1, 1);
        recv!(comm, &mut double.data[0], from = ring.left);
        double.data[3] = twice(2);
        double.front = 1;
        double.data[2] = twice(3);
        double.sides.map(|side| side.data).concat()
    }

    fn an_atomic_moves_where_a_receive_would_land(comm, ring) -> Vec<usize> {
        let front = AtomicUsize::new(0);
        let mut double = by_atomic(&front, vec![1_usize; 4], vec![2; 4]);
        ring.post(comm, 1, 2);
        recv!(comm, &mut double[..2], from = ring.left);
        double[3] = twice(2);
        flip(&front);
        double[2] = twice(3);
        double.sides.concat()
    }

    fn an_atomic_moves_an_inner_row(comm, ring) -> Vec<usize> {
        let front = AtomicUsize::new(0);
        let mut rows = [0, 1].map(|row| by_atomic(&front, vec![row; 4], vec![7_usize; 4]));
        ring.post(comm, 1, 1);
        recv!(comm, &mut rows[0][0], from = ring.left);
        rows[1][0] = twice(2);
        flip(&front);
        rows.map(|row| row.sides.concat()).concat()
    }

    fn the_buffers_count_their_derefs(comm, ring) -> (usize, [usize; 2]) {
        let (edge, mut u) = (counted(cells(ring.rank + 1)), counted(vec![1_usize; 40]));
        let mut sum = twice(1);
        send!(comm, &edge.data[..2], to = ring.right);
        recv!(comm, &mut u[38..], from = ring.left);
        u[0] = twice(2);
        for i in 0..40 {
            sum += u[i];
        }
        (sum, [edge.calls.into_inner(), u.calls.into_inner()])
    }

    fn the_arguments_count_their_derefs(comm, ring) -> (usize, [usize; 3]) {
        let (link, peers, shift) = (counted(comm.duplicate()), counted(ring), counted(At { at: 1 }));
        let mut u = vec![ring.rank; 40];
        let mut sum = twice(1);
        send!(link, &u[shift.at], to = peers.right);
        recv!(link, &mut u[38 + shift.at], from = peers.left);
        for i in 0..39 {
            sum += u[i + shift.at];
        }
        (sum, [link.calls, peers.calls, shift.calls].map(AtomicUsize::into_inner))
    }
}
