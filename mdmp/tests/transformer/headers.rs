//! A loop that runs in strips must still evaluate its header once, and hand out each item once.

use std::cell::RefCell;

use mdmp::prelude::*;

use crate::bump;

const N: usize = 8;

/// Makes a test of each body, which runs while the last cell of `$u` is on its way.
macro_rules! in_flight {
    ($(fn $name:ident($u:ident, $v:ident) { $($body:tt)* })*) => {
        same! {$(
            fn $name(comm, ring) -> Vec<usize> {
                let (mut $u, mut $v) = (vec![1usize; N + 1], Vec::from_iter(0..N));
                ring.post_late(comm, 1, 1);
                recv!(comm, &mut $u[N..], from = ring.left);
                $($body)*
                $v
            }
        )*}
    };
}

in_flight! {
    fn the_header_takes_a_snapshot(u, v) {
        for (i, old) in v.clone().into_iter().enumerate() {
            v[(i + 1) % N] = 10 * old + u[i + 1];
        }
    }

    fn an_inner_header_takes_a_snapshot(u, v) {
        let mut rows = vec![vec![1usize; N]; N];
        for i in any_order(0..N) {
            for (j, old) in any_order(rows[i].clone().into_iter().enumerate()) {
                rows[i][(j + 1) % N] += old * u[j + 1];
            }
        }
        v.extend(rows.concat());
    }

    fn the_body_changes_a_flag_of_the_header(u, v) {
        let mut is_wide = false;
        for i in 0..if is_wide { N } else { N - 2 } {
            is_wide = true;
            v[i] += u[N - i];
        }
        v.push(usize::from(is_wide));
    }

    fn the_body_changes_what_the_header_lists(u, v) {
        let (mut a, mut b) = (1usize, 2usize);
        for (i, item) in [a, b].iter().enumerate() {
            a += item;
            b += u[N - 1 + i];
            v[i] = *item;
        }
        v.extend([a, b]);
    }

    fn the_header_has_an_effect(u, v) {
        let mut calls = 0;
        for i in { bump(&mut calls); 0..N } {
            v[i] += u[i + 1];
        }
        v.push(calls);
    }

    fn scratch_is_shared_by_an_inner_loop(u, v) {
        for i in any_order(0..N) {
            let total = &mut [0usize];
            for j in any_order(0..N) {
                total[0] += u[j + 1];
                v[i] = v[i].max(total[0]);
            }
        }
    }

    fn items_outlive_the_loop(u, v) {
        let mut picked = Vec::new();
        for (i, cell) in v.iter_mut().enumerate() {
            if u[i + 1] > 0 {
                picked.push(cell);
            }
        }
        picked.into_iter().for_each(|cell| *cell += 1);
    }

    fn an_item_lives_into_the_next_iteration(u, v) {
        let mut last = &mut 0usize;
        for (i, cell) in v.iter_mut().enumerate() {
            *cell = *last + u[i + 1];
            last = cell;
        }
    }

    fn a_loop_may_drop_a_guard(u, v) {
        let cell = RefCell::new(0);
        let guard = cell.borrow_mut();
        for i in 0..N {
            v[i] += 1;
            if i > 99 {
                drop(guard);
                break;
            }
        }
        v.extend([usize::from(cell.try_borrow().is_ok()), u[N]]);
    }
}
