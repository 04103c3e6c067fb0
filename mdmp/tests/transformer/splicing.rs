//! Helpers whose meaning would change if their bodies were simply pasted into their callers.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use mdmp::prelude::*;

use crate::Ring;

/// Makes a test of each module, whose `main` gives the result.
macro_rules! same_modules {
    ($($name:ident { $($item:item)* })*) => {$(
        #[test]
        fn $name() {
            #[mdmp::distributed(off)]
            mod plain { use super::*; $($item)* }
            #[mdmp::distributed]
            mod annotated { use super::*; $($item)* }
            for ranks in 1..=3 {
                let expected = mdmp::run_threads(ranks, |comm| plain::main(comm, Ring::new(comm)));
                let got = mdmp::run_threads(ranks, |comm| annotated::main(comm, Ring::new(comm)));
                assert_eq!(got, expected, "on {ranks} ranks");
            }
        }
    )*};
}

struct Guard<'a>(&'a RefCell<Vec<usize>>, usize);

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().push(self.1);
    }
}

/// Each `DerefMut` turns to the other side, and its own `Index` reaches neither.
struct Sides([Vec<usize>; 2], usize);

impl Deref for Sides {
    type Target = [usize];
    fn deref(&self) -> &[usize] {
        &self.0[self.1 % 2]
    }
}

impl DerefMut for Sides {
    fn deref_mut(&mut self) -> &mut [usize] {
        self.1 += 1;
        &mut self.0[self.1 % 2]
    }
}

impl std::ops::Index<(usize, usize)> for Sides {
    type Output = usize;
    fn index(&self, _: (usize, usize)) -> &usize {
        &self.1
    }
}

trait Halve {
    fn abs(self) -> Self;
}

impl Halve for i64 {
    fn abs(self) -> Self {
        self / 2
    }
}

same_modules! {
    a_reborrowed_vector_is_passed_on_as_a_slice {
        fn post(comm: &Comm, u: &[usize], to: usize) {
            send!(comm, &u[2..], to = to);
        }
        fn refresh(comm: &Comm, u: &mut [usize], ring: Ring) {
            post(comm, u, ring.right);
            recv!(comm, &mut u[..2], from = ring.left);
        }
        fn grow(comm: &Comm, u: &mut Vec<usize>, ring: Ring) {
            u.push(ring.rank);
            refresh(comm, &mut *u, ring);
        }
        pub fn main(comm: &Comm, ring: Ring) -> Vec<usize> {
            let mut u = vec![7; 3];
            grow(comm, &mut u, ring);
            u
        }
    }

    names_do_not_meet {
        fn scale(x: usize) -> usize { 3 * x }
        fn shift(comm: &Comm, ring: Ring, n: &mut [usize], u: usize) -> String {
            let (got, Ring { left, right, .. }) = (u + 1, ring);
            send!(comm, &n[..u], to = right);
            recv!(comm, &mut n[got..got + u], from = left);
            let ring = Ring { left, right, rank: got };
            'outer: for u in 0..3 { if u == ring.rank { break 'outer; } n[0] += u; }
            format!("{got:u$} {n:?} {}", ring.left)
        }
        fn scaled(comm: &Comm, u: &mut [usize]) {
            allreduce!(comm, &mut u[0], op = Sum);
            u[1] = scale(u[1]);
        }
        pub fn main(comm: &Comm, ring: Ring) -> (Vec<usize>, String, usize) {
            let (mut u, n, got) = (vec![ring.rank + 1; 6], 2, 7);
            let mut text = String::new();
            'outer: for _ in 0..2 {
                let more = shift(comm, ring, &mut u, n);
                text += &more;
                if got == 0 { break 'outer; }
            }
            let scale = |x: usize| x + 100;
            scaled(comm, &mut u);
            (u, text, scale(got))
        }
    }

    destructors_run_where_they_did {
        fn step(comm: &Comm, log: &RefCell<Vec<usize>>, _first: Guard, (_, kept): (Guard, usize), u: &mut [usize]) -> usize {
            let _second = Guard(log, 2);
            let moved = Guard(log, 3);
            allreduce!(comm, &mut u[0], op = Sum);
            if kept == 0 { drop(moved); return 0; }
            log.borrow_mut().push(4);
            kept
        }
        fn locked(comm: &Comm, log: &RefCell<Vec<usize>>) {
            let mut entries = log.borrow_mut();
            allreduce!(comm, &mut entries[0], op = Sum);
        }
        fn made<'a>(comm: &Comm, log: &'a RefCell<Vec<usize>>, u: &mut [usize]) -> Guard<'a> {
            allreduce!(comm, &mut u[1], op = Max);
            Guard(log, 8)
        }
        pub fn main(comm: &Comm, ring: Ring) -> (Vec<usize>, Vec<usize>) {
            let (log, mut u) = (RefCell::new(Vec::new()), vec![ring.rank; 2]);
            for kept in 0..2 {
                let got = step(comm, &log, Guard(&log, 0), (Guard(&log, 1), kept), &mut u);
                log.borrow_mut().push(10 + got);
                locked(comm, &log);
                made(comm, &log, &mut u);
                log.borrow_mut().push(20);
            }
            (log.into_inner(), u)
        }
    }

    arguments_are_coerced_once_and_in_order {
        fn fill(comm: &Comm, ring: Ring, a: usize, u: &mut [usize], b: usize) {
            send!(comm, &u[..1], to = ring.right);
            recv!(comm, &mut u[1..2], from = ring.left);
            u[2] = 10 * a + b + u.len();
        }
        fn next(count: &mut usize) -> usize { *count += 1; *count }
        pub fn main(comm: &Comm, ring: Ring) -> (Vec<Vec<usize>>, usize) {
            let (mut sides, mut count) = (Sides([vec![ring.rank; 3], vec![7; 4]], 0), 0);
            fill(comm, ring, count, &mut sides, next(&mut count));
            fill(comm, ring, next(&mut count), &mut sides, count);
            let (cell, mut boxed, mut array) = (RefCell::new(vec![1; 3]), Box::new(vec![2; 3]), [3; 3]);
            fill(comm, ring, 0, &mut cell.borrow_mut(), 0);
            fill(comm, ring, 1, &mut boxed, 1);
            fill(comm, ring, 2, &mut array, 2);
            fill(comm, ring, 2, &mut array[..], 3);
            (vec![sides.0.concat(), cell.take(), *boxed, array.to_vec()], sides[(0, 0)])
        }
    }

    a_slice_stays_a_slice {
        fn size<T>(_: T) -> usize { size_of::<T>() }
        fn pairs(comm: &Comm, u: &mut [(usize, usize)]) -> usize {
            allreduce!(comm, &mut u[0].0, op = Sum);
            let (a, b) = (&mut u[0].0, &mut u[1].1);
            std::mem::swap(a, b);
            0
        }
        #[allow(clippy::iter_count, clippy::into_iter_on_ref)]
        fn whole(comm: &Comm, u: &mut [usize], v: &[usize]) -> Vec<usize> {
            allreduce!(comm, u, op = Sum);
            u[u.len() - 1] = size(v) + size(&*u) + size_of_val(v);
            for x in &mut *u { *x += 1; }
            if let [first, .., last] = u { std::mem::swap(first, last); }
            let pick = move |at: usize| v[at];
            vec![pick(0), v.into_iter().count(), usize::from(v == [1, 2])]
        }
        pub fn main(comm: &Comm, ring: Ring) -> (Vec<usize>, Vec<(usize, usize)>) {
            let (mut u, v, mut both) = (vec![ring.rank; 3], vec![1, 2], vec![(ring.rank, 5), (6, 7)]);
            let mut got = whole(comm, &mut u, &v);
            got.push(0);
            pairs(comm, &mut both);
            ([u, v, got].concat(), both)
        }
    }

    a_parameter_is_read_while_it_is_lent {
        pub struct Row(Vec<usize>);
        impl Row {
            fn set(&mut self, comm: &Comm, len: usize) {
                allreduce!(comm, &mut self.0[..len], op = Sum);
                let mut bump = move || self.0[0] += 1;
                bump();
            }
        }
        fn put(u: &mut [usize], value: usize) { u[0] += value; }
        fn lengths(comm: &Comm, u: &mut [usize]) {
            allreduce!(comm, &mut u[0], op = Sum);
            u[u.len() - 1] = 1;
            u.swap(0, u.len() - 2);
            put(u, u.len());
        }
        fn cells(comm: &Comm, u: &mut [usize]) {
            allreduce!(comm, &mut u[0], op = Sum);
            u[u[2]] += u[0];
            put(u, u[1]);
        }
        fn wrapped(comm: &Comm, u: &mut [std::num::Wrapping<usize>]) {
            allreduce!(comm, &mut u[0].0, op = Sum);
            u[0] += u[1];
        }
        pub fn main(comm: &Comm, ring: Ring) -> Vec<usize> {
            let (mut u, mut w, mut row) = (vec![ring.rank; 3], vec![std::num::Wrapping(2); 2], Row(vec![3; 2]));
            lengths(comm, &mut u);
            cells(comm, &mut u);
            wrapped(comm, &mut w);
            row.set(comm, row.0.len());
            row.set(comm, 1);
            [u, row.0, vec![w[0].0]].concat()
        }
    }

    exits_leave_only_the_helper {
        fn checked(comm: &Comm, ring: Ring, u: &mut [usize], step: usize) -> Result<usize, Box<dyn std::error::Error>> {
            send!(comm, &u[0], to = ring.right);
            recv!(comm, &mut u[1], from = ring.left);
            let parsed: usize = ["1", "x", "2", "3"][step].parse()?;
            for i in 0..parsed { if i == 1 { return Ok(u[2]); } u[2] += u[2 - i]; }
            let first = || -> Option<usize> { let at = step.checked_sub(1)?; Some(at) };
            Ok(first().unwrap_or(9))
        }
        fn maybe(comm: &Comm, u: &mut [usize], step: usize) -> Option<()> {
            allreduce!(comm, &mut u[0], op = Sum);
            u[2] += step.checked_sub(2)?;
            Some(())
        }
        fn all(comm: &Comm, ring: Ring, u: &mut [usize], log: &mut Vec<String>) -> Option<()> {
            for step in [0, 2, 1, 3] {
                let outcome = checked(comm, ring, u, step);
                log.push(format!("{outcome:?} {u:?}"));
                match step { 0 => continue, 1 => maybe(comm, u, step)?, _ => drop(maybe(comm, u, step)) }
            }
            Some(())
        }
        pub fn main(comm: &Comm, ring: Ring) -> (Vec<String>, Vec<usize>, bool) {
            let (mut u, mut log) = (vec![ring.rank + 1, 0, 1], Vec::new());
            let ended = all(comm, ring, &mut u, &mut log);
            (log, u, ended.is_some())
        }
    }

    types_come_from_the_signature {
        fn small(comm: &Comm, _step: u8) -> u8 {
            let mut total = 200;
            allreduce!(comm, &mut total, op = Max);
            total
        }
        fn gather(comm: &Comm, all: &mut Vec<u16>, one: u16) {
            allgather!(comm, &one, all, resize);
        }
        fn halved<T: mdmp::Element + Halve>(comm: &Comm, u: &mut [T]) {
            bcast!(comm, u, root = 0);
            u[0] = u[0].abs();
        }
        fn zeros<T: mdmp::Element + Default>(comm: &Comm) -> Vec<T> {
            let mut made = vec![T::default(); size_of::<T>()];
            bcast!(comm, &mut made, root = 0);
            made
        }
        pub fn main(comm: &Comm, _: Ring) -> String {
            let (step, mut all) = (1, Vec::new());
            let most = small(comm, step);
            gather(comm, &mut all, 3);
            let mut u: Vec<i64> = vec![-8];
            halved(comm, &mut u);
            let (a, b): (Vec<u32>, _) = (zeros(comm), 0);
            let c: Vec<u16> = zeros(comm);
            let d = zeros::<u8>(comm);
            format!("{} {} {all:?} {u:?} {a:?} {b:?} {c:?} {d:?}", size_of_val(&most), size_of_val(&step))
        }
    }

    a_result_is_there_before_its_first_use {
        fn total(comm: &Comm, part: usize) -> usize {
            let mut sum = part;
            allreduce!(comm, &mut sum, op = Sum);
            sum
        }
        pub fn main(comm: &Comm, ring: Ring) -> Vec<usize> {
            let (mut seen, mut x) = (Vec::new(), ring.rank);
            for step in 0..4 {
                let sum = step;
                let sum = total(comm, sum + x);
                x = total(comm, x + 1);
                if step == 2 { continue; }
                x += total(comm, sum);
                seen.push(step);
                seen.push(format!("{sum}").len());
                if step == 1 { x = total(comm, 5); }
            }
            seen.push(x);
            seen
        }
    }

    only_the_very_function_is_spliced {
        pub struct Cell(usize);
        trait Step { fn step(&self, _: &Comm) -> usize { 1000 } }
        impl Step for Cell {}
        impl Cell {
            fn step(&mut self, comm: &Comm) -> usize {
                allreduce!(comm, &mut self.0, op = Sum);
                self.0
            }
        }
        fn count(comm: &Comm, depth: usize, u: &mut [usize]) {
            allreduce!(comm, &mut u[0], op = Sum);
            if depth > 0 { count(comm, depth - 1, u); }
        }
        fn once(comm: &Comm, u: &mut [usize]) -> usize {
            static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
            allreduce!(comm, &mut u[0], op = Max);
            std::ptr::from_ref(&CALLS).addr()
        }
        fn sum(comm: &Comm, u: &mut [usize]) { allreduce!(comm, u, op = Sum); }
        pub fn main(comm: &Comm, ring: Ring) -> Vec<usize> {
            let (mut cell, mut u) = (Cell(ring.rank + 1), vec![1]);
            let by_trait = cell.step(comm);
            let inherent = Cell::step(&mut cell, comm);
            count(comm, 2, &mut u);
            let first = once(comm, &mut u);
            let second = once(comm, &mut u);
            sum(comm, &mut u);
            let sum = |_: &Comm, u: &mut [usize]| u[0] += 1;
            sum(comm, &mut u);
            vec![by_trait, inherent, u[0], first - second]
        }
    }
}

#[mdmp::distributed]
mod lines {
    use mdmp::prelude::*;

    pub const HELPER: u32 = line!() + 3;

    fn exchange(comm: &Comm, u: &mut [u8], len: usize) {
        recv!(comm, &mut u[..len], from = 1 - comm.rank());
        assert!(len < 3);
    }

    pub fn main(comm: &Comm, len: usize) {
        let mut u = vec![0; 4];
        send!(comm, &[1_u8, 2, 3], to = 1 - comm.rank());
        exchange(comm, &mut u, len);
        u[3] = 1;
    }
}

#[test]
fn reports_and_panics_keep_the_helpers_line() {
    let report = |len| {
        let outcome =
            std::panic::catch_unwind(|| mdmp::run_threads(2, |comm| lines::main(comm, len)));
        *outcome.unwrap_err().downcast::<String>().unwrap()
    };
    let at = |below| format!("splicing.rs:{}", lines::HELPER + below);
    for (len, texts) in [
        (2, [at(0), "expects 2 × u8".to_owned()]),
        (3, [at(1), "assertion failed: len < 3".to_owned()]),
        (5, [at(0), "out of range".to_owned()]),
    ] {
        let report = report(len);
        assert!(texts.iter().all(|it| report.contains(it)), "{report}");
    }
}
