//! Subscripts that go through a user's `Index`.

use std::ops::{Deref, Index, IndexMut, Range};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mdmp::prelude::*;

/// Subscripts wrap around.
struct Periodic(Vec<usize>);

impl Index<usize> for Periodic {
    type Output = usize;
    fn index(&self, i: usize) -> &usize {
        &self.0[i % self.0.len()]
    }
}

impl IndexMut<usize> for Periodic {
    fn index_mut(&mut self, i: usize) -> &mut usize {
        let len = self.0.len();
        &mut self.0[i % len]
    }
}

/// Subscripts count from the end, though it derefs to a slice whose subscripts do not.
struct Mirrored(Vec<usize>);

impl Deref for Mirrored {
    type Target = [usize];
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl Index<usize> for Mirrored {
    type Output = usize;
    fn index(&self, i: usize) -> &usize {
        &self.0[self.0.len() - 1 - i]
    }
}

impl Index<Range<usize>> for Mirrored {
    type Output = [usize];
    fn index(&self, range: Range<usize>) -> &[usize] {
        &self.0[range]
    }
}

impl IndexMut<Range<usize>> for Mirrored {
    fn index_mut(&mut self, range: Range<usize>) -> &mut [usize] {
        &mut self.0[range]
    }
}

/// Each subscript moves all later ones along by one.
struct Drifting {
    data: [usize; 8],
    calls: AtomicUsize,
}

impl Index<usize> for Drifting {
    type Output = usize;
    fn index(&self, i: usize) -> &usize {
        &self.data[(i + self.calls.fetch_add(1, SeqCst)) % 8]
    }
}

impl IndexMut<usize> for Drifting {
    fn index_mut(&mut self, i: usize) -> &mut usize {
        &mut self.data[(i + self.calls.fetch_add(1, SeqCst)) % 8]
    }
}

fn drifting(data: [usize; 8]) -> Drifting {
    Drifting {
        data,
        calls: AtomicUsize::new(0),
    }
}

/// A subscript of a user's type, on a plain vector.
struct FromEnd(usize);

impl Index<FromEnd> for Vec<usize> {
    type Output = usize;
    fn index(&self, i: FromEnd) -> &usize {
        &self[self.len() - 1 - i.0]
    }
}

fn twice(value: usize) -> usize {
    2 * value
}

same! {
    fn a_periodic_index_wraps_onto_a_receive(comm, ring) -> usize {
        let (mut u, mut sum) = (Periodic(vec![0; 50]), 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[0], from = ring.left);
        for i in any_order(1..50) {
            sum += u[i + 1];
        }
        sum
    }

    fn an_inner_index_is_periodic(comm, ring) -> usize {
        let mut u = Vec::from([0, 1].map(|row| Periodic(vec![row; 4])));
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[1][0], from = ring.left);
        let wrapped = u[1][4];
        twice(wrapped)
    }

    fn an_index_hides_that_of_a_slice(comm, ring) -> usize {
        let (mut u, mut sum) = (Mirrored(vec![0; 40]), 0);
        ring.post(comm, 1, 2);
        recv!(comm, &mut u[38..40], from = ring.left);
        for i in 0..10 {
            sum += u[i];
        }
        sum
    }

    fn an_index_counts_its_calls(comm, ring) -> (usize, [usize; 8], usize) {
        let (mut u, mut sum) = (drifting([1, 2, 3, 4, 5, 6, 7, 8]), twice(1));
        sum += u[0];
        send!(comm, &u[0], to = ring.right);
        recv!(comm, &mut u[1], from = ring.left);
        u[4] = twice(9);
        for i in 0..5 {
            sum += (i + 1) * u[i];
        }
        (sum, u.data, u.calls.into_inner())
    }

    fn a_table_of_offsets_counts_its_calls(comm, ring) -> (usize, usize) {
        let (offsets, mut u) = (drifting([0, 0, 0, 0, 0, 0, 0, 9]), vec![1; 40]);
        let mut sum = 0;
        ring.post(comm, 1, 10);
        recv!(comm, &mut u[30..], from = ring.left);
        for i in 0..30 {
            sum += u[i + offsets[0]];
        }
        (sum, offsets.calls.into_inner())
    }

    fn a_vector_takes_a_subscript_of_another_type(comm, ring) -> usize {
        let (mut u, first) = (vec![0_usize; 40], FromEnd(0));
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[39], from = ring.left);
        let last = u[first];
        twice(last)
    }
}
