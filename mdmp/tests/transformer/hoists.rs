//! Starts that rise, out of branches among other places.

use std::cell::Cell;

use mdmp::prelude::*;

fn twice(value: usize) -> usize {
    2 * value
}

same! {
    fn the_work_changes_the_condition(comm, ring) -> Vec<usize> {
        let (mut count, mut got) = (0, vec![0; 2]);
        count += twice(1);
        if count > 0 {
            send!(comm, &ring.rank, to = ring.right);
        } else {
            send!(comm, &ring.left, to = ring.right, tag = 1);
        }
        recv!(comm, &mut got[0], from = ring.left);
        got
    }

    fn the_condition_is_still_in_flight(comm, ring) -> Vec<usize> {
        let (mut flag, mut got) = (vec![0], vec![0; 2]);
        let mut go = twice(0);
        ring.post(comm, 2, 1);
        recv!(comm, &mut go, from = ring.left);
        got[1] = twice(1);
        if go > 0 {
            recv!(comm, &mut flag, from = ring.left);
        }
        [flag, got].concat()
    }

    fn the_condition_compares_cells(comm, ring) -> usize {
        let (ours, theirs, mut got) = (Cell::new(0), Cell::new(1), twice(0));
        ours.set(1);
        if ours != theirs {
            send!(comm, &ring.left, to = ring.right);
        }
        ring.post(comm, 1, 1);
        recv!(comm, &mut got, from = ring.left);
        got
    }

    fn the_condition_guards_the_arguments(comm, ring) -> Vec<usize> {
        let (u, mut got) = (vec![7_usize; ring.rank], vec![0; 2]);
        got[1] = twice(1);
        if ring.rank > 0 && 6 / ring.rank > 0 {
            send!(comm, &u[ring.rank - 1], to = ring.rank - 1);
        }
        if ring.rank + 1 < comm.size() {
            recv!(comm, &mut got[0], from = ring.rank + 1);
        }
        got
    }

    fn both_arms_use_the_same_buffers(comm, ring) -> Vec<usize> {
        let (u, mut got) = (vec![ring.rank; 2], vec![0; 2]);
        let before = twice(ring.rank);
        if ring.rank % 2 != 1 {
            send!(comm, &u, to = ring.right);
            recv!(comm, &mut got, from = ring.left);
        } else {
            recv!(comm, &mut got, from = ring.left);
            send!(comm, &u, to = ring.right);
        }
        [got, vec![before]].concat()
    }

    fn an_arm_has_a_constant_of_its_own(comm, ring) -> Vec<usize> {
        const AT: usize = 0;
        let (u, mut got) = (vec![1_usize, 2], vec![0; 2]);
        got[1] = twice(AT);
        if ring.rank < 9 {
            const AT: usize = 1;
            send!(comm, &u[AT], to = ring.right);
        }
        recv!(comm, &mut got[0], from = ring.left);
        got
    }

    fn two_buffers_shift_in_place(comm, ring) -> Vec<usize> {
        let (mut a, mut b, mut seen) = (vec![ring.rank; ring.rank], [ring.rank; 600], Vec::new());
        for _ in 0..3 {
            seen.push(twice(a.iter().chain(&b).sum()));
            send!(comm, &a, to = ring.right);
            send!(comm, &b[1..], to = ring.left);
            recv!(comm, &mut a, from = ring.left, resize);
            recv!(comm, &mut b[1..], from = ring.right);
        }
        [seen, a].concat()
    }

    fn a_buffer_grows_between_its_send_and_its_receive(comm, ring) -> Vec<usize> {
        let mut a = vec![ring.rank];
        let first = twice(a[0]);
        send!(comm, &a, to = None);
        ring.post(comm, 1, 2);
        a.push(first);
        recv!(comm, &mut a, from = ring.left);
        a
    }

    fn a_shift_from_nobody_empties_its_buffer(comm, ring) -> Vec<usize> {
        let (mut a, from) = (vec![ring.rank + 1], ring.rank.checked_sub(1));
        let to = Some(ring.right).filter(|&right| right > 0);
        let first = twice(a[0]);
        send!(comm, &a, to = to);
        recv!(comm, &mut a, from = from, resize);
        a.push(first);
        a
    }

    fn a_send_is_given_more_than_it_needs(comm, ring) -> Vec<usize> {
        let (mut u, mut got) = (vec![ring.rank; 2], vec![0; 4]);
        let first = twice(u[0]);
        send!(comm, &mut u, to = ring.right);
        send!(comm, u.as_mut_slice(), to = ring.right);
        let second = twice(u[1]);
        recv!(comm, &mut got[..2], from = ring.left);
        recv!(comm, &mut got[2..], from = ring.left);
        [got, vec![first, second]].concat()
    }

    fn a_break_in_the_work_lands_nothing(comm, ring) -> Vec<usize> {
        let (mut u, mut sum) = (vec![0; 4], 0);
        for i in 0..100 {
            if i > ring.rank {
                break;
            }
            sum += i;
        }
        send!(comm, &sum, to = ring.right);
        recv!(comm, &mut u[0], from = ring.left);
        u[ring.rank + 1] = twice(sum);
        u
    }
}
