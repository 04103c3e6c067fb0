//! A temporary in a `for` header lives until the loop ends.

use std::cell::{Cell, RefCell};

use mdmp::prelude::*;

/// Sets a flag for as long as it lives.
struct Raised<'a>(&'a Cell<usize>);

impl<'a> Raised<'a> {
    fn new(flag: &'a Cell<usize>) -> Self {
        flag.set(flag.get() + 1);
        Self(flag)
    }

    fn pass<T>(&self, value: T) -> T {
        value
    }
}

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

same! {
    fn in_a_loop_that_only_polls(_comm, ring) -> usize {
        let (list, mut held) = (RefCell::new(vec![ring.rank; 40]), 0);
        for _ in 0..list.borrow().len() {
            held += usize::from(list.try_borrow_mut().is_err());
        }
        held
    }

    fn in_a_loop_beside_a_transfer(comm, ring) -> [usize; 3] {
        let (flag, mut got, mut held) = (Cell::new(0), 0, 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut got, from = ring.left);
        for _ in 0..Raised::new(&flag).pass(40) {
            held += flag.get();
        }
        [held, flag.get(), got]
    }

    fn at_both_ends_of_a_range_in_strips(comm, ring) -> [usize; 2] {
        let (flag, mut u, mut sum) = (Cell::new(0), vec![1; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[20], from = ring.left);
        for i in Raised::new(&flag).pass(0)..=Raised::new(&flag).pass(39) {
            sum += flag.get() * u[i];
        }
        [sum, flag.get()]
    }

    fn in_any_order(comm, ring) -> [usize; 2] {
        let (flag, mut u, mut sum) = (Cell::new(0), vec![1; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[0], from = ring.left);
        for i in any_order(0..Raised::new(&flag).pass(40)) {
            sum += flag.get() * u[i];
        }
        [sum, flag.get()]
    }

    fn in_the_inner_loop_of_a_nest(comm, ring) -> [usize; 2] {
        let (flag, mut u, mut sum) = (Cell::new(0), vec![[1; 8]; 8], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[3][0], from = ring.left);
        for i in any_order(0..8) {
            for j in any_order(0..Raised::new(&flag).pass(8)) {
                sum += flag.get() * u[i][j];
            }
        }
        [sum, flag.get()]
    }

    fn in_the_count_of_a_take(comm, ring) -> Vec<usize> {
        let (flag, mut u, mut v) = (Cell::new(0), vec![1; 40], vec![0; 40]);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[20], from = ring.left);
        for (i, out) in v.iter_mut().enumerate().take(Raised::new(&flag).pass(30)) {
            *out = flag.get() * u[i];
        }
        v
    }

    fn in_the_receiver_of_a_for_each(comm, ring) -> Vec<usize> {
        let (flag, mut u, mut v) = (Cell::new(0), vec![1; 40], vec![0; 40]);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[0], from = ring.left);
        any_order(v.chunks_mut(Raised::new(&flag).pass(2)).enumerate()).for_each(|(i, pair)| {
            pair[0] = flag.get() * u[i];
        });
        v
    }

    fn in_a_loop_that_breaks(comm, ring) -> [usize; 2] {
        let (flag, mut u, mut sum) = (Cell::new(0), vec![1; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[9], from = ring.left);
        'rows: for i in 0..Raised::new(&flag).pass(40) {
            for _ in 0..2 {
                if i == 30 {
                    break 'rows;
                }
                sum += flag.get() * u[i];
            }
        }
        [sum, flag.get()]
    }

    fn that_the_iterator_borrows(comm, ring) -> usize {
        let (weights, mut u, mut sum) = (RefCell::new(vec![2; 40]), vec![1; 40], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[0], from = ring.left);
        for (i, weight) in any_order(weights.borrow().iter().enumerate()) {
            sum += weight * u[i] + usize::from(weights.try_borrow_mut().is_err());
        }
        sum
    }

    fn in_a_directive_ends_with_it(comm, ring) -> [usize; 2] {
        let (flag, mut got) = (Cell::new(0), 0);
        send!(comm, &ring.rank, to = Raised::new(&flag).pass(ring.right));
        recv!(comm, &mut got, from = Raised::new(&flag).pass(ring.left));
        let held = flag.get();
        [held, got]
    }
}
