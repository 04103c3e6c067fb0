//! Kernels that read at indices from a table. Their strips go into a closure, which must borrow and
//! move no more than the loop does, whether or not its containers are `Managed`.

#![allow(unstable_name_collisions)]

use std::ops::Index;

use mdmp::Managed;
use mdmp::prelude::*;
use ndarray::Array1;
use rayon::prelude::*;

use crate::Ring;

const N: usize = 40;

struct Mesh<C> {
    x: C,
    y: C,
    next: Vec<u32>,
    names: Vec<String>,
}

#[mdmp::distributed]
fn fetch(comm: &Comm, ring: Ring, x: &mut Managed<Vec<usize>>) {
    send!(comm, &x[3..5], to = ring.right);
    recv!(comm, &mut x[N - 2..], from = ring.left);
}

fn mesh<C: From<Vec<usize>>>(ring: Ring) -> Mesh<C> {
    let cells = || Vec::from_iter((0..N).map(|k| 100 * ring.rank + k)).into();
    Mesh {
        x: cells(),
        y: cells(),
        next: (0..N as u32).map(|k| 7 * k % N as u32).collect(),
        names: (0..N).map(|k| k.to_string()).collect(),
    }
}

/// Each function gets a `Mesh` of vectors, and then of `Managed` ones with a receive pending.
macro_rules! kernels {
    ($(fn $name:ident($it:ident) $body:block)*) => {$(
        #[test]
        fn $name() {
            fn plain($it: &mut Mesh<Managed<Vec<usize>>>) -> usize $body
            #[mdmp::distributed]
            fn managed($it: &mut Mesh<Managed<Vec<usize>>>) -> usize $body
            #[mdmp::distributed]
            fn vectors($it: &mut Mesh<Vec<usize>>) -> usize $body
            mdmp::run_threads(2, |comm| {
                let ring = Ring::new(comm);
                let [mut first, mut second, third] = [(); 3].map(|()| {
                    let mut it: Mesh<Managed<_>> = mesh(ring);
                    fetch(comm, ring, &mut it.x);
                    it
                });
                let mut third = Mesh { x: third.x.into_inner(), ..mesh(ring) };
                let got = (managed(&mut first), first.y.to_vec());
                let expected = (plain(&mut second), second.y.to_vec());
                assert_eq!(got, expected);
                assert_eq!((vectors(&mut third), third.y), expected);
            });
        }
    )*};
}

fn at<C: Index<usize, Output = usize> + ?Sized>(x: &C, k: usize) -> usize {
    x[k]
}

kernels! {
    fn references_outlive_the_loop(it) {
        let (mut kept, names) = (Vec::<&str>::new(), &it.names);
        for i in any_order(0..N) {
            it.y[i] = it.x[it.next[i] as usize];
            kept.push(&names[i]);
        }
        kept.iter().map(|name| name.len()).sum()
    }

    fn a_part_is_lent_across_the_loop(it) {
        let name = it.names.first_mut().unwrap();
        for i in any_order(0..N) {
            it.y[i] += it.x[it.next[i] as usize];
        }
        name.push('!');
        name.len()
    }

    fn a_part_is_lent_to_a_closure(it) {
        let mut count = 0;
        let mut note = |i: usize| it.names[i].push('!');
        for i in any_order(0..N) {
            count += it.x[it.next[i] as usize];
            note(i);
        }
        count
    }

    fn a_part_is_lent_to_a_vector(it) {
        let mut lent = Vec::new();
        for name in &mut it.names[..2] {
            lent.push(name);
        }
        for i in any_order(0..N) {
            it.y[i] = it.x[it.next[i] as usize];
        }
        lent[0].len()
    }

    fn an_element_is_lent_across_the_loop(it) {
        let name = it.names[3].as_str();
        for i in any_order(0..N) {
            it.y[i] = it.x[it.next[i] as usize];
        }
        name.len()
    }

    fn a_part_is_lent_through_a_pattern(it) {
        let name = match it.names.first() { Some(name) => &name[..], None => "" };
        for i in any_order(0..N) {
            it.y[i] = it.x[it.next[i] as usize];
        }
        name.len()
    }

    fn a_part_is_lent_to_an_outer_loop(it) {
        for _ in &it.names[..2] {
            for i in any_order(0..N) {
                it.y[i] += it.x[it.next[i] as usize];
            }
        }
        0
    }

    fn rows_are_reborrowed(it) {
        fn add(row: &mut [usize], value: usize) { row[0] += value; }
        let (mut cells, mut other) = ([0; N], [0; N]);
        let mut rows: Vec<_> = cells.chunks_mut(1).collect();
        let (rows, out): (&mut [&mut [usize]], [&mut [usize]; 1]) = (&mut rows, [&mut other]);
        for i in any_order(0..N) {
            add(rows[i], it.x[it.next[i] as usize]);
        }
        for i in any_order(0..N) {
            out[0][i] = it.x[it.next[i] as usize];
        }
        cells.iter().chain(&other).sum()
    }

    fn it_lies_behind_a_guard(it) {
        let cell = std::cell::RefCell::new(it);
        let mut it = cell.borrow_mut();
        for i in any_order(0..N) {
            it.y[i] = it.x[it.next[i] as usize];
        }
        0
    }

    fn it_is_taken_apart(it) {
        let Mesh { x, y, next, .. } = it;
        for i in any_order(0..N) {
            y[i] = x[next[i] as usize].pow(2) + at(&y[..], i);
        }
        y[0]
    }

    fn references_to_its_fields(it) {
        let (x, y) = (&it.x, &mut it.y);
        let next: &[u32] = &it.next;
        'rows: for i in any_order(0..N) {
            for k in i..N.min(i + 3) {
                let cell = &x[next[k] as usize];
                if cell % 5 == 0 {
                    continue 'rows;
                }
                y[i] += *cell;
            }
        }
        y.len()
    }

    fn a_value_is_replaced_in_each_row(it) {
        let (mut text, mut last) = (String::new(), None);
        for i in any_order(0..N) {
            text = text + "a" + "b";
            last = last.max(Some(it.x[it.next[i] as usize]));
        }
        text.len() + last.unwrap()
    }

    fn macros_read_what_is_written(it) {
        let y = &mut it.y;
        for i in any_order(0..N) {
            y[i] = it.x[it.next[i] as usize];
            assert!(y[i] < 1000, "{y:?}");
            debug_assert_eq!(y[i], it.x[it.next[i] as usize]);
        }
        0
    }

    fn a_subscript_reads_what_is_written(it) {
        let y = &mut it.y;
        for i in any_order(0..N) {
            let cell = y[i] % 100;
            y[cell] = y[i] + it.x[it.next[i] as usize] * N;
        }
        0
    }

    fn rows_of_an_iterator(it) {
        let x = &it.x;
        for (y, &next) in any_order(it.y.iter_mut().zip(&it.next)) {
            *y = x[next as usize];
        }
        0
    }

    fn rows_on_rayon(it) {
        let (x, next) = (&it.x, &it.next);
        it.y.par_iter_mut().enumerate().for_each(|(i, y)| *y = x[next[i] as usize]);
        0
    }

    fn other_containers(it) {
        let (array, boxed) = (Array1::from_vec(it.x.to_vec()), Box::<[usize]>::from(&it.y[..]));
        let mut sum = 0;
        for i in any_order(0..N) {
            let k = it.next[i] as usize;
            sum += array[k] + boxed[k] + it.x[k] + it.names[k].len();
        }
        sum
    }
}

/// A signed type has no such method of its own.
trait Rounds {
    fn div_ceil(self, by: Self) -> Self;
}

impl Rounds for i32 {
    fn div_ceil(self, by: Self) -> Self {
        self + by
    }
}

same! {
    fn a_break_leaves_it(comm, ring) -> Vec<usize> {
        let (mut cells, mut results) = (vec![1; N], vec![0; N]);
        let (x, y): (&mut [usize], &mut [usize]) = (&mut cells, &mut results);
        let next: &[usize] = &[3, N - 1, 5, 7];
        ring.post_late(comm, 1, 2);
        recv!(comm, &mut x[N - 2..], from = ring.left);
        for i in 0..4 {
            y[i] = x[next[i]] + i;
            if i == 2 {
                break;
            }
        }
        results
    }

    fn a_rounding_of_the_programs_own(comm, ring) -> Vec<usize> {
        let (mut x, mut y) = (vec![1_usize; N], vec![0_usize; N]);
        ring.post_late(comm, 1, 2);
        recv!(comm, &mut x[N - 2..], from = ring.left);
        for i in any_order(0..38_i32) {
            y[i as usize] = x[i.div_ceil(2) as usize];
        }
        y
    }
}
