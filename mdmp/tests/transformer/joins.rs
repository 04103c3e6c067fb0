//! Transfers that meet only where paths join, or only through the type of a struct.

use std::ops::{Deref, DerefMut};

use mdmp::prelude::*;

struct Grids {
    old: Vec<usize>,
    new: Vec<usize>,
    steps: usize,
}

struct Handle(Grids);

impl Handle {
    fn new() -> Self {
        Self(Grids {
            old: vec![1, 2, 3, 4],
            new: vec![5, 6, 7, 8],
            steps: 0,
        })
    }
}

impl Deref for Handle {
    type Target = Grids;
    fn deref(&self) -> &Grids {
        &self.0
    }
}

impl DerefMut for Handle {
    fn deref_mut(&mut self) -> &mut Grids {
        &mut self.0
    }
}

impl Grids {
    /// Writes, under a name that on an array only reads.
    fn sum(&mut self) {
        self.old[0] = self.old.iter().sum();
    }
}

fn twice(value: usize) -> usize {
    2 * value
}

same! {
    fn one_arm_stages_what_another_borrows(comm, ring) -> Vec<usize> {
        let (mut u, mut seen) = (vec![1, 2, 3, 4], Vec::new());
        for step in 0..3 {
            if step != 1 {
                ring.post(comm, 1, 2);
            }
            if step == 0 {
                recv!(comm, &mut u[..2], from = ring.left);
                seen.push(u[step + 3]);
            } else if step == 1 {
                allreduce!(comm, &mut u, op = Sum);
                seen.push(twice(step));
            } else {
                recv!(comm, &mut u[2..], from = ring.left);
                seen.push(twice(step));
            }
            seen.push(twice(step));
            seen.extend(&u);
        }
        seen
    }

    fn one_arm_stages_what_an_earlier_send_borrows(comm, ring) -> Vec<usize> {
        let (mut u, mut v) = (vec![ring.rank, 0, 0], vec![0; 3]);
        send!(comm, &u[0], to = ring.right);
        if twice(ring.rank) == 0 {
            recv!(comm, &mut v[1], from = ring.left);
        } else {
            recv!(comm, &mut u[1], from = ring.left);
        }
        let mut last = 0;
        if u[2] == 0 {
            last = twice(u[1]);
        }
        [u, v, vec![last]].concat()
    }

    fn one_arm_stages_an_alias_of_what_another_writes(comm, ring) -> Vec<usize> {
        let (mut u, mut seen) = (vec![1, 2, 3, 4], 0);
        for step in 0..2 {
            let alias = &mut u[..];
            if step == 0 {
                ring.post(comm, 1, 2);
                recv!(comm, &mut alias[..2], from = ring.left);
                seen += alias[step + 2];
            } else {
                u[3] = 9;
            }
            seen += twice(step);
        }
        u.push(seen);
        u
    }

    fn an_item_is_staged_within_its_iteration(comm, ring) -> Vec<usize> {
        let mut u = vec![0; 6];
        ring.post(comm, 3, 1);
        for pair in u.chunks_mut(2) {
            send!(comm, &twice(pair[0]), to = None);
            if ring.rank == 0 {
                recv!(comm, &mut pair[ring.rank % 2], from = ring.left);
            } else {
                recv!(comm, &mut pair[ring.rank % 2], from = ring.left);
            }
        }
        u
    }

    fn each_step_receives_into_the_same_items(comm, ring) -> Vec<usize> {
        let (mut u, mut rows) = (vec![0; 4], vec![vec![0; 2]; 2]);
        for _ in 0..3 {
            for half in 0..2 {
                send!(comm, &u[2 * half..][..2], to = ring.right);
            }
            for part in u.chunks_mut(2) {
                recv!(comm, part, from = ring.left);
            }
        }
        ring.post(comm, 8, 1);
        for row in [1, 0, 1, 0] {
            for cell in rows[row].iter_mut() {
                recv!(comm, cell, from = ring.left);
            }
        }
        [u, rows.concat()].concat()
    }

    fn a_start_stays_below_a_borrow_of_another_field(comm, ring) -> Vec<usize> {
        let (handle, mut got) = (&mut Handle::new(), vec![0; 4]);
        let old = &mut handle.old[1..];
        old[0] = twice(old[1]);
        send!(comm, &handle.new, to = ring.right);
        recv!(comm, &mut got, from = ring.left);
        [&got[..], &handle.old].concat()
    }

    fn a_closure_keeps_the_items_that_it_is_given(comm, ring) -> Vec<usize> {
        let (mut u, mut rows) = (vec![0; 4], Vec::new());
        ring.post(comm, 1, 2);
        u.chunks_mut(2).for_each(|row| rows.push(row));
        recv!(comm, &mut rows[1][..], from = ring.left);
        let last = twice(u[3]);
        u.push(last);
        u
    }

    fn items_of_one_field_behind_deref_hold_the_others(comm, ring) -> Vec<usize> {
        let handle = &mut Handle::new();
        ring.post(comm, 2, 2);
        for row in handle.old.chunks_mut(2) {
            recv!(comm, row, from = ring.left);
        }
        handle.steps += twice(1);
        [&handle.old[..], &[handle.steps]].concat()
    }

    fn a_method_of_an_element_may_write_its_fields(comm, ring) -> Vec<usize> {
        let (mut blocks, mut got) = ([Handle::new().0, Handle::new().0], vec![0; 4]);
        send!(comm, &blocks[0].old, to = ring.right);
        blocks[0].sum();
        recv!(comm, &mut got, from = ring.left);
        [&got[..], &blocks[0].old].concat()
    }

    fn a_report_goes_into_the_container_of_a_staged_receive(comm, ring) -> Vec<usize> {
        let (mut blocks, mut got) = ([Handle::new().0, Handle::new().0], vec![0; 2]);
        ring.post(comm, 2, 2);
        recv!(comm, &mut blocks[0].old[..2], from = ring.left);
        recv!(comm, &mut got, from = ring.left, source = &mut blocks[0].steps);
        let first = twice(blocks[0].old[0]);
        [got, vec![first, blocks[0].steps]].concat()
    }

    fn a_field_behind_deref_lands_before_another_is_lent(comm, ring) -> Vec<usize> {
        let mut handle = Handle::new();
        let mut sums = vec![0; 4];
        ring.post(comm, 1, 2);
        recv!(comm, &mut handle.new[2..], from = ring.left);
        let old = &handle.old[..];
        for i in 0..4 {
            sums[i] = old[i] + handle.new[i];
        }
        sums
    }

    fn an_outer_loops_item_is_the_same_in_each_inner_iteration(comm, ring) -> Vec<usize> {
        let mut u = vec![ring.rank, 1, 2, 3];
        for row in u.chunks_mut(2) {
            for _ in 0..3 {
                send!(comm, &row[..], to = ring.right);
                row[0] = twice(row[1]);
                recv!(comm, &mut row[..], from = ring.left);
            }
        }
        u
    }

    fn a_receive_that_ends_with_its_arm_meets_nothing_in_the_next_iteration(comm, ring) -> Vec<usize> {
        let (mut handle, mut got, mut step) = (Handle::new(), vec![0; 4], 0);
        ring.post(comm, 2, 1);
        loop {
            if step == 2 || twice(handle.old[1]) == 1 {
                break;
            }
            step += 1;
            scatter!(comm, &handle.old[..comm.size()], &mut got[handle.steps], root = 0);
            let at = step % 4;
            if at > 0 {
                recv!(comm, &mut handle.old[at], from = ring.left);
            }
        }
        [got, handle.0.old].concat()
    }
}
