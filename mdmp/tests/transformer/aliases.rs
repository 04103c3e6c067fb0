//! A buffer that is reached by another name is waited for, and the borrows still check.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use mdmp::prelude::*;

#[derive(Default)]
struct Fields {
    halo: [usize; 2],
    count: usize,
}

impl Fields {
    fn total(&self) -> usize {
        self.halo[0] + self.halo[1] + self.count
    }
}

#[derive(Default)]
struct Wrapper {
    inner: Fields,
}

impl Deref for Wrapper {
    type Target = Fields;
    fn deref(&self) -> &Fields {
        &self.inner
    }
}

impl DerefMut for Wrapper {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.inner
    }
}

fn head(grid: &mut [usize]) -> &mut [usize] {
    &mut grid[..2]
}

same! {
    fn made_earlier(comm, ring) -> Vec<usize> {
        ring.post(comm, 5, 2);
        let (mut grid, mut seen) = (vec![0; 4], Vec::new());
        let row = &mut grid[..2];
        recv!(comm, row, from = ring.left);
        seen.push(grid[0]);
        let row = head(&mut grid);
        recv!(comm, row, from = ring.left);
        seen.push(grid[0]);
        let mut rows = Vec::new();
        rows.extend([&mut grid[..]]);
        recv!(comm, &mut rows[0][..2], from = ring.left);
        recv!(comm, &mut rows[0][2..], from = ring.left);
        seen.push(grid[0] + grid[3]);
        let later;
        later = &mut grid[2..];
        recv!(comm, later, from = ring.left);
        [seen, grid].concat()
    }

    fn in_flight_on_only_some_paths(comm, ring) -> Vec<usize> {
        ring.post(comm, 4, 2);
        let (mut grid, mut seen) = (vec![0; 4], Vec::new());
        let (a, b) = grid.split_at_mut(2);
        if ring.rank < 9 {
            recv!(comm, a, from = ring.left);
        }
        recv!(comm, b, from = ring.left);
        if ring.rank == 0 {
            seen.push(a[0]);
        } else {
            seen.push(a[1]);
        }
        seen.push(b[0]);
        seen.push(grid[1]);
        let row = &mut grid[..2];
        if ring.rank == 1 {
            recv!(comm, row, from = ring.left);
        } else {
            recv!(comm, &mut grid[2..], from = ring.left);
        }
        let row = &mut grid[1..3];
        recv!(comm, row, from = ring.left);
        if ring.rank == 2 {
            row[0] += 1;
            seen.push(grid[1]);
        }
        [seen, grid].concat()
    }

    fn lent_by_a_loop(comm, ring) -> Vec<usize> {
        let mut grid: Vec<_> = (0..8).map(|i| i + 100 * ring.rank).collect();
        for (tag, row) in (1..).zip(grid.chunks_mut(4)) {
            send!(comm, &row[..2], to = ring.right, tag = tag);
            recv!(comm, &mut row[2..], from = ring.left, tag = tag);
        }
        ring.post(comm, 2, 4);
        let sum: usize = grid.iter().sum();
        if ring.rank < 9 {
            for row in grid.chunks_mut(4) {
                recv!(comm, row, from = ring.left);
            }
        }
        grid.push(sum);
        grid
    }

    fn through_a_cell(comm, ring) -> (usize, usize) {
        ring.post(comm, 2, 2);
        let cell = Rc::new(RefCell::new(vec![0; 2]));
        let other = Rc::clone(&cell);
        recv!(comm, &mut cell.borrow_mut()[..], from = ring.left);
        let first = other.borrow()[0];
        send!(comm, &cell.borrow()[..], to = ring.right, tag = 1);
        other.borrow_mut()[0] = 0;
        {
            let mut guard = cell.borrow_mut();
            recv!(comm, &mut guard[..], from = ring.left);
        }
        let mut echo = [0; 2];
        recv!(comm, &mut echo, from = ring.left, tag = 1);
        (first + echo[0], other.borrow()[1])
    }

    fn after_a_swap(comm, ring) -> [Vec<usize>; 2] {
        ring.post(comm, 4, 1);
        let (mut a, mut b) = (vec![0; 2], vec![1; 2]);
        let (mut old, mut new) = (&mut a, &mut b);
        for _ in 0..2 {
            recv!(comm, &mut old[..1], from = ring.left);
            recv!(comm, &mut old[1..], from = ring.left);
            std::mem::swap(&mut old, &mut new);
            old[0] += new[1];
        }
        [a, b]
    }

    fn fields_behind_a_deref(comm, ring) -> [usize; 4] {
        ring.post(comm, 3, 2);
        ring.post(comm, 2, 1);
        let (mut wrapper, mut boxed) = (Wrapper::default(), Box::<Fields>::default());
        recv!(comm, &mut wrapper.halo, from = ring.left);
        wrapper.count += 1;
        let first = wrapper.inner.total();
        let reference = &mut wrapper;
        recv!(comm, &mut reference.halo, from = ring.left);
        allreduce!(comm, &mut reference.count, op = Sum);
        let second = reference.total();
        recv!(comm, &mut boxed.halo, from = ring.left);
        boxed.count += 1;
        recv!(comm, &mut wrapper.halo[..1], from = ring.left);
        recv!(comm, &mut wrapper.halo[1..], from = ring.left);
        let third = wrapper.inner.total();
        [first, second, third, boxed.total()]
    }

    fn a_part_that_stays_borrowed(comm, ring) -> usize {
        ring.post(comm, 2, 1);
        let mut u = [5; 6].to_vec();
        recv!(comm, &mut u[..1], from = ring.left);
        recv!(comm, &mut u[5..], from = ring.left);
        let inner = &u[1..5];
        let edge = u[0];
        edge + inner[0] + u[5]
    }

    fn a_sent_buffer_that_is_then_changed(comm, ring) -> Vec<Vec<usize>> {
        let (mut u, mut got) = (vec![ring.rank; 40_000], vec![Vec::new(); 3]);
        send!(comm, &u, to = ring.right);
        u.fill(7);
        send!(comm, &u[..30_000], to = ring.right);
        for i in 0..40_000 {
            u[i] = i;
        }
        let view = u.as_slice();
        send!(comm, view, to = ring.right);
        u.clear();
        for message in &mut got {
            recv!(comm, message, from = ring.left, resize);
        }
        got
    }
}
