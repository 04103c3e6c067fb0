//! A user's methods and functions that have the names of the standard library's or `Comm`'s.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mdmp::prelude::*;

/// Each method gives the next number, counting from the start.
struct Counter(AtomicUsize);

impl Counter {
    fn from(start: usize) -> Self {
        Self(AtomicUsize::new(start))
    }

    fn advance(&self) -> usize {
        self.0.fetch_add(1, SeqCst)
    }

    fn len(&self) -> usize {
        self.advance()
    }

    fn rank(&self) -> usize {
        self.advance()
    }

    fn is_some(&self) -> bool {
        self.advance() % 2 == 1
    }

    fn checked_sub(&self, less: usize) -> Option<usize> {
        self.advance().checked_sub(less)
    }

    fn min(&self, other: usize) -> usize {
        self.advance().max(other)
    }
}

/// Its "counters" are the indices that it holds.
struct Sparse(Vec<usize>);

impl Sparse {
    fn iter(&self) -> &Self {
        self
    }

    fn enumerate(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter().map(|&index| (index, 2))
    }
}

/// Each method takes a message.
struct Mailbox<'a>(&'a Comm, usize);

impl Mailbox<'_> {
    fn len(&self) -> usize {
        let mut value = 0;
        recv!(self.0, &mut value, from = self.1);
        value
    }

    fn iter(&self) -> std::ops::Range<usize> {
        0..self.len()
    }
}

/// Sums what is "copied" into it.
struct Total<'a>(&'a AtomicUsize);

impl Total<'_> {
    fn copy_from_slice(&mut self, cells: &[usize]) {
        self.0.fetch_add(cells.iter().sum(), SeqCst);
    }
}

/// Takes the calls of `copy_from_slice` that a vector would pass on to its slice.
trait Append {
    fn copy_from_slice(&mut self, cells: &[usize]);
}

impl Append for Vec<u64> {
    fn copy_from_slice(&mut self, cells: &[usize]) {
        self.insert(0, cells[0] as u64);
    }
}

fn twice(value: usize) -> usize {
    2 * value
}

same! {
    fn len_in_an_index_grows(comm, ring) -> [usize; 2] {
        let (counter, mut u, mut sum) = (Counter::from(0), vec![0; 100], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[60], from = ring.left);
        for i in 0..40 {
            sum += u[i + counter.len()];
        }
        [sum, counter.advance()]
    }

    fn len_in_the_subscript_of_a_receive_grows(comm, ring) -> (Vec<usize>, usize) {
        let (counter, mut u) = (Counter::from(0), vec![0; 8]);
        ring.post(comm, 1, 1);
        let first = counter.advance();
        recv!(comm, &mut u[counter.len()], from = ring.left);
        u[7] = twice(first + 1);
        (u, counter.advance())
    }

    fn min_in_an_index_is_no_bound(comm, ring) -> [usize; 2] {
        let (counter, mut u, mut sum) = (Counter::from(0), vec![0; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[30], from = ring.left);
        for _ in 0..40 {
            sum += u[counter.min(3)];
        }
        [sum, counter.advance()]
    }

    fn rank_as_a_tag_grows(comm, ring) -> [usize; 3] {
        let (counter, u, mut got, mut tag) = (Counter::from(0), [5_usize, 6, 7], 0, 0);
        let first = counter.advance();
        send!(comm, &u[counter.rank()], to = ring.right, tag = counter.rank() as u32);
        recv!(comm, &mut got, from = ring.left, tag = Any, got_tag = &mut tag);
        [first, got, tag as usize]
    }

    fn rank_in_a_subscript_grows(comm, ring) -> [usize; 3] {
        let (counter, u, mut got) = (Counter::from(0), [5_usize, 6, 7], 0);
        let first = counter.advance();
        send!(comm, &u[counter.rank()], to = ring.right);
        recv!(comm, &mut got, from = ring.left);
        [first, got, counter.advance()]
    }

    fn is_some_as_a_condition_alternates(comm, ring) -> [usize; 3] {
        let (counter, yes, no, mut got) = (Counter::from(0), ring.rank + 1, ring.rank + 9, 0);
        let first = counter.advance();
        if counter.is_some() {
            send!(comm, &yes, to = ring.right);
        } else {
            send!(comm, &no, to = ring.right);
        }
        recv!(comm, &mut got, from = ring.left);
        [first, got, counter.advance()]
    }

    fn checked_sub_as_a_peer_grows(comm, ring) -> [usize; 3] {
        let (counter, mut got) = (Counter::from(ring.right), 0);
        let first = counter.advance();
        send!(comm, &ring.rank, to = counter.checked_sub(1));
        recv!(comm, &mut got, from = ring.left);
        [first, got, counter.advance()]
    }

    fn enumerate_does_not_count(comm, ring) -> usize {
        let (sparse, mut u, mut sum) = (Sparse(vec![3, 39, 1]), vec![1; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[39], from = ring.left);
        for (i, weight) in sparse.iter().enumerate() {
            sum += weight * u[i];
        }
        sum
    }

    fn enumerate_does_not_count_in_any_order(comm, ring) -> usize {
        let (sparse, mut u, mut sum) = (Sparse(vec![3, 39, 1]), vec![1; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[39], from = ring.left);
        any_order(sparse.enumerate()).for_each(|(i, weight)| sum += weight * u[i]);
        sum
    }

    fn len_receives(comm, ring) -> [usize; 2] {
        ring.post(comm, 2, 1);
        let (mailbox, mut sum, mut last) = (Mailbox(comm, ring.left), 0, 0);
        for i in 0..mailbox.len() {
            sum += i;
        }
        recv!(comm, &mut last, from = ring.left);
        [sum, last]
    }

    fn iter_receives(comm, ring) -> [usize; 2] {
        ring.post(comm, 2, 1);
        let (mailbox, mut sum, mut last) = (Mailbox(comm, ring.left), 0, 0);
        for i in mailbox.iter() {
            sum += i;
        }
        recv!(comm, &mut last, from = ring.left);
        [sum, last]
    }

    fn copy_from_slice_has_an_effect(comm, ring) -> usize {
        let (shared, mut inbox, mut sum) = (AtomicUsize::new(0), vec![0; 2], 0);
        let mut total = Total(&shared);
        ring.post(comm, 1, 2);
        recv!(comm, &mut inbox, from = ring.left);
        total.copy_from_slice(&inbox);
        for _ in any_order(0..40) {
            sum += shared.load(SeqCst);
        }
        sum
    }

    fn copy_from_slice_moves_other_cells(comm, ring) -> u64 {
        let (mut u, mut inbox, mut sum) = (vec![vec![1_u64; 4]; 3], vec![0; 1], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut inbox, from = ring.left);
        u[1].copy_from_slice(&inbox);
        for i in any_order(0..3) {
            for j in 0..u[i].len() {
                sum += u[i][j];
            }
        }
        sum
    }

    fn swap_is_a_function_that_adds(comm, ring) -> Vec<usize> {
        fn swap(u: &mut [usize], v: &mut [usize]) {
            u[1] += u[0] + v[1];
        }
        let (mut u, mut v) = (vec![ring.rank; 9], vec![0; 9]);
        for _ in 0..3 {
            for i in any_order(1..9) {
                v[i] = u[i] + u[i - 1];
            }
            send!(comm, &v[8], to = ring.right);
            recv!(comm, &mut u[0], from = ring.left);
            swap(&mut u, &mut v);
        }
        [u, v].concat()
    }

    fn a_closure_hides_an_index_function(comm, ring) -> usize {
        fn at(i: usize) -> usize {
            i
        }
        let (mut u, mut sum) = (vec![0; 40], at(1));
        let last = || 39;
        let at = |i: usize| last() - i;
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[39], from = ring.left);
        for i in 0..10 {
            sum += u[at(i)];
        }
        sum
    }

    fn the_size_of_an_item_reads_its_cells(comm, ring) -> usize {
        struct Bag(Vec<usize>);
        impl Bag {
            fn size(&self) -> usize {
                self.0.iter().sum()
            }
        }
        let (mut bags, mut total) = (vec![Bag(vec![1; 4]), Bag(vec![2; 4])], 0);
        ring.post_late(comm, 1, 1);
        recv!(comm, &mut bags[1].0[3..], from = ring.left);
        for i in 0..2 {
            total += bags[i].size();
        }
        total
    }
}
