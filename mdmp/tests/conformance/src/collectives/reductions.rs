//! The directives that combine data.

use std::cell::Cell;
use std::fmt::Debug;

use mdmp::Element;
use mdmp::op::Operator;
use mdmp::prelude::*;
use num_complex::Complex;

use super::{compose, fold, maps, on_each_engine, uneven};
use crate::allocations::assert_settles;
use crate::harness::{Case, case, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(sums_in_every_form).on(1..=7),
        case!(a_closure_is_applied_in_rank_order).on(1..=8),
        case!(every_operator).on(1..=5),
        case!(a_closure_takes_an_array_whole_or_by_items),
        case!(a_closure_runs_on_its_own_thread).on(2..=3),
        case!(the_bits_follow_one_tree).on(1..=7),
        case!(a_repeated_allreduce_stops_allocating)
            .on(2..=2)
            .alone(),
    ]
}

/// Runs every reduction directive, in place and not, on lengths that reach each method.
fn check_all<T, O>(comm: &Comm, op: O, input: fn(usize, usize) -> Vec<T>, oracle: fn(T, T) -> T)
where
    T: Element + PartialEq,
    O: Operator<T> + Copy,
{
    let (rank, size) = (comm.rank(), comm.size());
    for block in [0, 1, 5, 1_201, 4_101] {
        let len = block * size + block.min(1);
        let (part, stale) = (input(rank, len), input(size, len));
        let upto = |ranks| fold(ranks, |rank| input(rank, len), oracle);
        let fresh = || (stale.clone(), part.clone());
        let total = upto(size);

        let (mut output, mut both) = fresh();
        allreduce!(comm, &part, &mut output, op = op);
        allreduce!(comm, &mut both, op = op);
        assert!(output == total && both == total);

        for root in 0..size {
            let (mut output, mut both) = fresh();
            reduce!(comm, &part, &mut output, op = op, root = root);
            reduce!(comm, &mut both, op = op, root = root);
            let expected = if rank == root {
                (&total, &total)
            } else {
                (&stale, &part)
            };
            assert!((&output, &both) == expected);
        }

        let (mut output, mut both) = fresh();
        scan!(comm, &part, &mut output, op = op);
        scan!(comm, &mut both, op = op);
        assert!(output == upto(rank + 1) && both == output);

        let (mut output, mut both) = fresh();
        exscan!(comm, &part, &mut output, op = op);
        exscan!(comm, &mut both, op = op);
        assert!(
            (output, both)
                == if rank > 0 {
                    (upto(rank), upto(rank))
                } else {
                    fresh()
                }
        );

        let mut output = input(size, block);
        reduce_scatter!(comm, &part[..block * size], &mut output, op = op);
        assert!(output == total[rank * block..][..block]);

        let counts = uneven(size, 0, block);
        let (mut output, start) = (input(size, counts[rank]), counts[..rank].iter().sum());
        let used = counts.iter().sum();
        reduce_scatter!(comm, &part[..used], &mut output, op = op, counts = &counts);
        assert!(output == total[start..][..counts[rank]]);
    }
}

fn sums_in_every_form(comm: &Comm) {
    // These sums are exact, in any order.
    let input = |rank, len| values(rank, 0, len);
    on_each_engine(comm, |comm| check_all(comm, Sum, input, |a, b| a + b));
}

fn a_closure_is_applied_in_rank_order(comm: &Comm) {
    check_all(comm, compose, maps, compose);
}

fn every_operator(comm: &Comm) {
    /// Long enough for a library's vector instructions, and each position has another order.
    fn check<T, O>(comm: &Comm, op: O, samples: &[T], oracle: impl Fn(T, T) -> T)
    where
        T: Element + PartialEq + Debug,
        O: Operator<T>,
    {
        let sample =
            |rank: usize, i: usize| samples[(i / samples.len() * rank + i) % samples.len()];
        let input = |rank| (0..100).map(|i| sample(rank, i)).collect::<Vec<_>>();
        let mut result = input(comm.rank());
        allreduce!(comm, &mut result, op = op);
        assert_eq!(result, fold(comm.size(), input, oracle));
    }
    macro_rules! integers {
        ($comm:ident: $($type:ty)*) => {$(
            let samples = [0, 1, 3, <$type>::MAX, <$type>::MIN, <$type>::MAX - 6, !0];
            check($comm, Sum, &samples, <$type>::wrapping_add);
            check($comm, Prod, &samples, <$type>::wrapping_mul);
            check($comm, Min, &samples, <$type>::min);
            check($comm, Max, &samples, <$type>::max);
            check($comm, BitAnd, &samples, |a, b| a & b);
            check($comm, BitOr, &samples, |a, b| a | b);
            check($comm, BitXor, &samples, |a, b| a ^ b);
        )*};
    }
    on_each_engine(comm, |comm| {
        integers!(comm: u8 i16 u32 i32 u64 i64);
        check(comm, Sum, &[0.5_f32, -2.0, 8.0], |a, b| a + b);
        check(comm, Prod, &[0.5, -2.0, 3.0], |a, b| a * b);
        check(comm, Min, &[0.5, -2.0, f64::INFINITY], f64::min);
        check(comm, Max, &[0.5, -2.0, f32::NEG_INFINITY], f32::max);
        let complex = [Complex::new(1.0, 2.0), Complex::new(0.5, -1.0)];
        check(comm, Sum, &complex, |a, b| a + b);
        check(comm, Prod, &complex, |a, b| a * b);
        check(comm, And, &[true, true, false], |a, b| a && b);
        check(comm, Or, &[false, true, false], |a, b| a || b);
        check(comm, BitXor, &[false, true, true], |a, b| a != b);
        let pairs = [(2, 5), (1, 4), (1, 3), (2, 1), (0, 9)];
        check(comm, MinLoc, &pairs, std::cmp::min);
        let greater =
            |a: (i32, usize), b: (i32, usize)| if (-b.0, b.1) < (-a.0, a.1) { b } else { a };
        check(comm, MaxLoc, &pairs, greater);

        let last = comm.size() - 1;
        let mut least = [0, last].map(|at| if comm.rank() == at { 1.5 } else { f64::NAN });
        allreduce!(comm, &mut least, op = Min);
        assert_eq!(least, [1.5; 2]);
    });
}

fn a_closure_takes_an_array_whole_or_by_items(comm: &Comm) {
    let (rank, last) = (comm.rank(), comm.size() - 1);
    // So many that the vector is cut into blocks, which must not split a triple.
    let mut triples = vec![[rank; 3]; 5_003];
    allreduce!(
        comm,
        &mut triples,
        op = |a: [usize; 3], b: [usize; 3]| [a[0], b[1], a[2] + b[2]]
    );
    assert!(triples == vec![[0, last, last * (last + 1) / 2]; 5_003]);

    let mut pair = [rank, 2 * rank];
    allreduce!(comm, &mut pair, op = |a: usize, b: usize| a.max(b));
    assert_eq!(pair, [last, 2 * last]);
}

/// The nap gives the progress thread its chance to take the operator.
fn a_closure_runs_on_its_own_thread(comm: &Comm) {
    #[mdmp::distributed]
    fn sum(comm: &Comm, op: impl Fn(usize, usize) -> usize) -> usize {
        let mut total = 1;
        allreduce!(comm, &mut total, op = op);
        std::thread::sleep(std::time::Duration::from_millis(20));
        total
    }
    let (home, mut calls) = (std::thread::current().id(), Cell::new(0));
    let total = sum(comm, |a, b| {
        assert_eq!(std::thread::current().id(), home);
        calls.set(calls.get() + 1);
        a + b
    });
    allreduce!(comm, calls.get_mut(), op = Sum);
    assert!(total == comm.size() && calls.get() >= comm.size() - 1);
}

/// The portable engine's sums are those of one bracketing, whatever the length, root or transport.
fn the_bits_follow_one_tree(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let value = |rank: usize, i: usize| {
        ((rank * 7919 + i) as f64).sin() * 10_f64.powi((rank + i) as i32 % 9)
    };
    let expected = |i: usize| {
        let x = [0, 1, 2, 3, 4, 5, 6].map(|rank| value(rank, i));
        match size {
            1 => x[0],
            2 => x[0] + x[1],
            3 => (x[0] + x[1]) + x[2],
            4 => (x[0] + x[1]) + (x[2] + x[3]),
            5 => ((x[0] + x[1]) + x[2]) + (x[3] + x[4]),
            6 => ((x[0] + x[1]) + (x[2] + x[3])) + (x[4] + x[5]),
            _ => ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + x[6]),
        }
    };
    for block in [20, 1_800, 4_200] {
        let part: Vec<_> = (0..block * size).map(|i| value(rank, i)).collect();
        let total: Vec<_> = (0..block * size).map(expected).collect();
        let (mut all, mut at_root, mut own) = (part.clone(), part.clone(), vec![0.0; block]);
        allreduce!(comm, &mut all, op = Sum);
        reduce!(comm, &mut at_root, op = Sum, root = size - 1);
        reduce_scatter!(comm, &part, &mut own, op = Sum);
        assert!(all == total && own == total[rank * block..][..block]);
        assert!(rank < size - 1 || at_root == total);
    }
}

fn a_repeated_allreduce_stops_allocating(comm: &Comm) {
    #[mdmp::distributed]
    fn annotated(comm: &Comm, cells: &mut [f64; 2]) {
        let part = cells[0];
        let mut most = 0.0;
        allreduce!(comm, &part, &mut most, op = |a: f64, b: f64| a.max(b));
        cells[1] += 1.0;
        cells[0] = most;
    }
    let (mut cells, weight) = ([1.0; 2], comm.size() as f64);
    assert_settles(comm, || {
        annotated(comm, &mut cells);
        allreduce!(comm, &mut cells, op = Max);
        allreduce!(comm, &mut cells[0], op = |a: f64, b: f64| (a + b) / weight);
    });
}
