//! `Managed`: whatever is done to one with transfers pending, it holds what the plain program's would.

use std::hash::{BuildHasher, RandomState};
use std::ops::{Index, IndexMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use mdmp::Managed;
use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::prelude::*;
use ndarray::{Array2, ShapeBuilder};
use rayon::prelude::*;

use crate::harness::{Case, LARGE, case, program, ring, values};

const HERE: &str = "at mdmp/tests/conformance/src/managed.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(every_way_in_waits).on(1..=3),
        case!(every_way_in_waits)
            .on(2..=2)
            .with(&[("MDMP_PROGRESS", "poll")]),
        case!(transfers_land_in_their_order),
        case!(dropped_and_leaked_ones_derail_nothing),
        case!(an_alias_waits_while_a_kernel_looks),
        case!(other_threads_wait_for_themselves).on(1..=3),
        case!(halos_and_transposes_in_any_storage_order).on(1..=4),
        case!(collectives_stay_pending).on(1..=3),
        case!(a_table_changes_between_products).on(1..=3),
        case!(a_column_is_out_of_bounds).fails_with(&["the index is 40", HERE]),
        case!(a_subscript_of_the_programs_own).on(1..=2),
        case!(a_length_of_the_programs_own).on(1..=2),
        case!(a_kernel_panics_on_another_thread).on(1..=2),
        case!(a_reduction_operator_reads_one).on(1..=3),
        program!(it_outlives_its_run).on(1..=1),
        program!(another_rank_reads_it_while_its_own_is_blocked).on(1..=1),
        program!(a_collective_goes_on_while_its_rank_is_blocked_elsewhere).on(1..=1),
        case!(a_message_of_the_wrong_length).fails_with(&["recv!", HERE, "expects 3 × f64"]),
        case!(a_worker_waits_for_a_message_that_nobody_sends).fails_with(&["deadlock", HERE]),
        case!(a_leaked_one_waits_for_a_message_that_nobody_sends).fails_with(&["deadlock", HERE]),
    ]
}

/// Replaces the first half with the left neighbour's second.
#[mdmp::distributed]
fn shift(comm: &Comm, u: &mut Managed<Vec<f64>>) {
    let ((left, right), half) = (ring(comm), u.len() / 2);
    send!(comm, &u[half..], to = right);
    recv!(comm, &mut u[..half], from = left);
}

/// One with a shift pending, and what it is to hold.
fn pending(comm: &Comm, round: usize, half: usize) -> (Managed<Vec<f64>>, Vec<f64>) {
    let mut u = Managed::new(values(comm.rank(), round, 2 * half));
    let expected = [&values(ring(comm).0, round, 2 * half)[half..], &u[half..]].concat();
    shift(comm, &mut u);
    (u, expected)
}

fn every_way_in_waits(comm: &Comm) {
    type Way = fn(Managed<Vec<f64>>) -> Vec<f64>;
    let ways: [Way; 10] = [
        Managed::into_inner,
        |u| u.to_vec(),
        |u| u.clone().into_inner(),
        |u| u.into_iter().collect(),
        |u| (&u).into_iter().copied().collect(),
        |mut u| std::mem::take(&mut *u),
        |mut u| {
            let len = u.len();
            u.resize(100 * len, 0.0);
            u[..len].to_vec()
        },
        |mut u| {
            let mut other = Managed::default();
            std::mem::swap(&mut u, &mut other);
            (*Box::new(other)).into_inner()
        },
        |u| serde_json::from_str(&format!("{u:?}")).unwrap(),
        |u| AsRef::<[f64]>::as_ref(&u).to_vec(),
    ];
    for half in [3, LARGE] {
        for (round, way) in ways.iter().enumerate() {
            let (u, expected) = pending(comm, round, half);
            assert!(way(u) == expected, "way {round}");
        }
        let (u, expected) = pending(comm, 0, half);
        assert!(u == Managed::new(expected));
    }
    let (mut words, state) = (Managed::new([comm.rank(); 2]), RandomState::new());
    sum(comm, &mut words);
    assert_eq!(
        state.hash_one(&words),
        state.hash_one([(0..comm.size()).sum::<usize>(); 2])
    );
}

#[mdmp::distributed]
fn sum(comm: &Comm, words: &mut Managed<[usize; 2]>) {
    allreduce!(comm, words, op = Sum);
}

#[mdmp::distributed]
fn transfers_land_in_their_order(comm: &Comm) {
    let ((left, right), mut u) = (ring(comm), Managed::new(vec![comm.rank(); 6]));
    for first in 0..3 {
        send!(comm, &[10 * first + comm.rank(); 3], to = right);
        recv!(comm, &mut u[first..first + 3], from = left);
    }
    // This passes on a cell that is still on its way.
    send!(comm, &u[4], to = right);
    recv!(comm, &mut u[5], from = left);
    let mut expected = vec![
        left,
        10 + left,
        20 + left,
        20 + left,
        20 + left,
        comm.rank(),
    ];
    expected[5] = 20 + (left + comm.size() - 1) % comm.size();
    assert_eq!(*u, expected);
}

fn dropped_and_leaked_ones_derail_nothing(comm: &Comm) {
    for half in [2, LARGE] {
        drop(pending(comm, 1, half));
        std::mem::forget(pending(comm, 2, half));
        let (u, expected) = pending(comm, 3, half);
        assert!(*u == expected);
    }
}

/// `look` reads through another reference, while `row` is a live slice.
#[mdmp::distributed]
fn beside(u: &Managed<Vec<f64>>, look: &dyn Fn() -> f64, v: &mut [f64]) {
    for i in any_order(0..u.len() / 2) {
        let row = &u[2 * i..2 * i + 2];
        v[i] = row[0] + look() + row[1];
    }
}

fn an_alias_waits_while_a_kernel_looks(comm: &Comm) {
    let ((mut u, mut expected), mut v) = (pending(comm, 0, 20), [0.0; 20]);
    beside(&u, &|| u[0], &mut v);
    for (i, got) in v.into_iter().enumerate() {
        assert_eq!(got, expected[2 * i] + expected[0] + expected[2 * i + 1]);
    }
    (u[39], expected[39]) = (1.0, 1.0);
    assert_eq!(u.into_inner(), expected);
}

fn pool() -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap()
}

fn other_threads_wait_for_themselves(comm: &Comm) {
    for half in [4, LARGE] {
        let (u, expected) = pending(comm, 0, half);
        assert!(pool().install(|| (0..2 * half).into_par_iter().all(|k| u[k] == expected[k])));

        let (u, expected) = pending(comm, 1, half);
        std::thread::scope(|scope| {
            let readers = [(); 3].map(|()| scope.spawn(|| *u == expected));
            barrier!(comm);
            assert!(*u == expected && readers.into_iter().all(|it| it.join().unwrap()));
        });

        let ((u, expected), (unread, _)) = (pending(comm, 2, half), pending(comm, 3, half));
        let owner = std::thread::spawn(move || (drop(unread), u.into_inner()).1);
        assert!(owner.join().unwrap() == expected);
    }
}

#[mdmp::distributed]
fn refresh(halo: &Halo<f64>, u: &mut Managed<Array2<f64>>) {
    exchange!(halo, u);
}

#[mdmp::distributed]
fn turn(transpose: &Transpose<f64>, from: &[f64], to: &mut Managed<Vec<f64>>) {
    exchange!(transpose, from, to);
}

fn halos_and_transposes_in_any_storage_order(comm: &Comm) {
    const SIDE: usize = 400;
    let cell =
        |[i, j]: [isize; 2], round| (i.rem_euclid(400) * 400 + j.rem_euclid(400) + round) as f64;
    let grid = |axis| {
        Layout::builder(comm, [SIDE; 2])
            .slabs(axis)
            .periodic([true; 2])
    };
    let (rows, columns) = (
        grid(0).halo([1, 1]).build().unwrap(),
        grid(1).build().unwrap(),
    );
    let (halo, transpose) = (
        Halo::new(&rows).unwrap(),
        Transpose::new(&rows, &columns).unwrap(),
    );
    let [is, js] = rows.owned();
    let index = |(i, j): (usize, usize)| [is.start + i as isize - 1, js.start + j as isize - 1];
    for round in 0..6 {
        let shape = (is.len() + 2, js.len() + 2).set_f(round % 2 == 1);
        let own = |at| {
            if is.contains(&index(at)[0]) && js.contains(&index(at)[1]) {
                cell(index(at), round)
            } else {
                -1.0
            }
        };
        let (mut u, mut turned) = (
            Managed::new(Array2::from_shape_fn(shape, own)),
            Managed::new(vec![0.0; columns.len()]),
        );
        turn(
            &transpose,
            &u.iter().copied().collect::<Vec<_>>(),
            &mut turned,
        );
        refresh(&halo, &mut u);
        let is_right = || {
            u.indexed_iter()
                .all(|(at, &value)| value == cell(index(at), round))
        };
        let (is, js) = (is.clone(), js.clone());
        assert!(
            if round < 3 {
                is_right()
            } else {
                std::thread::scope(|it| it.spawn(is_right).join().unwrap())
            },
            "{is:?} {js:?}"
        );
        assert!(
            columns
                .indices()
                .all(|at| turned[columns.offset(at)] == cell(at, round))
        );
    }
}

#[mdmp::distributed]
fn collect(comm: &Comm, part: &[usize], all: &mut [Managed<Vec<usize>>; 5]) {
    let [gathered, summed, told, scanned, grown] = all;
    allgather!(comm, part, gathered);
    allreduce!(comm, part, &mut summed[1..3], op = Sum);
    bcast!(comm, told, root = 0);
    scan!(
        comm,
        &mut scanned[..],
        op = |a: usize, b: usize| 2 * a.max(b) - a.max(b)
    );
    allgather!(comm, part, grown, resize);
}

fn collectives_stay_pending(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let mut all = [2 * size, 4, LARGE, 1, 0].map(|len| Managed::new(vec![rank + 7; len]));
    collect(comm, &[rank, 1], &mut all);
    let gathered: Vec<_> = (0..size).flat_map(|rank| [rank, 1]).collect();
    let summed = vec![rank + 7, (0..size).sum(), size, rank + 7];
    let expected = [
        gathered.clone(),
        summed,
        vec![7; LARGE],
        vec![rank + 7],
        gathered,
    ];
    assert!(
        std::thread::spawn(|| all.map(Managed::into_inner))
            .join()
            .unwrap()
            == expected
    );
}

/// All of a vector, once it has been given this length.
struct Resized(usize);

impl Index<Resized> for Vec<f64> {
    type Output = [f64];
    fn index(&self, _: Resized) -> &[f64] {
        self
    }
}

impl IndexMut<Resized> for Vec<f64> {
    fn index_mut(&mut self, Resized(len): Resized) -> &mut [f64] {
        self.resize(len, self[0]);
        self
    }
}

#[mdmp::distributed]
fn refill(comm: &Comm, u: &mut Managed<Vec<f64>>, len: usize) {
    let (left, right) = ring(comm);
    send!(comm, &values(comm.rank(), len, len), to = right);
    recv!(comm, &mut u[Resized(len)], from = left);
}

fn a_subscript_of_the_programs_own(comm: &Comm) {
    let (mut u, _) = pending(comm, 0, 2);
    u.reserve(1000);
    shift(comm, &mut u);
    refill(comm, &mut u, 1000);
    refill(comm, &mut u, 4);
    assert_eq!(*u, values(ring(comm).0, 4, 4));
}

/// Named like a communicator's and an array's, but they read a cell.
trait Measured {
    fn size(&self) -> f64;
    fn nrows(&self) -> f64;
}

impl Measured for Vec<f64> {
    fn size(&self) -> f64 {
        self[0]
    }
    fn nrows(&self) -> f64 {
        self[1]
    }
}

#[mdmp::distributed]
fn fill_with_size(u: &mut Managed<Vec<f64>>) {
    for i in any_order(20..40) {
        u[i] = u.size();
    }
}

#[mdmp::distributed]
fn fill_with_rows(u: &mut Managed<Vec<f64>>) {
    for i in any_order(20..40) {
        u[i] = u.nrows();
    }
}

fn a_length_of_the_programs_own(comm: &Comm) {
    for (cell, fill) in [fill_with_size, fill_with_rows].into_iter().enumerate() {
        let (mut u, expected) = pending(comm, cell, 20);
        fill(&mut u);
        assert_eq!(u[20..], [expected[cell]; 20]);
    }
}

/// Fails in the second half, and then says what the first cell holds.
fn after_a_caught_panic(mut u: Managed<Vec<f64>>) -> f64 {
    #[mdmp::distributed]
    fn kernel(u: &mut Managed<Vec<f64>>, fails: fn()) {
        for i in any_order(u.len() / 2..u.len()) {
            u[i] += 1.0;
            fails();
        }
    }
    let fails = || resume_unwind(Box::new(()));
    assert!(catch_unwind(AssertUnwindSafe(|| kernel(&mut u, fails))).is_err());
    u[0]
}

fn a_kernel_panics_on_another_thread(comm: &Comm) {
    let (u, expected) = pending(comm, 0, 20);
    let first = std::thread::spawn(|| after_a_caught_panic(u));
    assert_eq!(first.join().unwrap(), expected[0]);
}

fn a_reduction_operator_reads_one(comm: &Comm) {
    for on_another_thread in [false, true] {
        let ((u, expected), mut count) = (pending(comm, 0, 20), 1);
        let is_right = || match on_another_thread {
            true => std::thread::scope(|it| it.spawn(|| *u == expected).join().unwrap()),
            false => *u == expected,
        };
        let op = |a: usize, b: usize| usize::from(is_right()) * (a + b);
        allreduce!(comm, &mut count, op = op);
        assert_eq!(count, comm.size());
    }
}

fn it_outlives_its_run() {
    for (u, expected) in mdmp::run_threads(3, |comm| pending(comm, 0, LARGE)) {
        assert!(*u == expected);
    }
    for (u, expected) in mdmp::run_threads(2, |comm| pending(comm, 0, 20)) {
        assert_eq!(after_a_caught_panic(u), expected[0]);
    }
}

fn another_rank_reads_it_while_its_own_is_blocked() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let receiver = Mutex::new(receiver);
    mdmp::run_threads(2, |comm| {
        let ours = pending(comm, 0, 20);
        if comm.rank() == 0 {
            sender.send(ours).unwrap();
        } else {
            let (u, expected) = receiver.lock().unwrap().recv().unwrap();
            // By then its rank is in the barrier.
            std::thread::sleep(Duration::from_millis(50));
            assert!(*u == expected);
        }
        barrier!(comm);
    });
}

struct Product {
    columns: Vec<u32>,
    x: Managed<Vec<f64>>,
    y: Vec<f64>,
}

#[mdmp::distributed]
fn fetch(comm: &Comm, x: &mut Managed<Vec<f64>>, at: usize, ghosts: &[f64]) {
    send!(comm, ghosts, to = ring(comm).1);
    recv!(comm, &mut x[at..at + ghosts.len()], from = ring(comm).0);
}

#[mdmp::distributed]
fn gather(it: &mut Product) {
    for row in any_order(0..it.y.len()) {
        it.y[row] = it.x[it.columns[row] as usize];
    }
}

/// The same, while a part of `it` is lent.
#[mdmp::distributed]
fn gather_beside_a_borrow(it: &mut Product) {
    let y = &mut it.y;
    for row in any_order(0..it.columns.len()) {
        y[row] = it.x[it.columns[row] as usize];
    }
}

/// So little changes that a product keeps its order, which then calls a row free that is not.
fn a_table_changes_between_products(comm: &Comm) {
    let (n, count) = (3000, 10);
    let mut it = Product {
        columns: vec![0; n],
        x: values(comm.rank(), 0, n).into(),
        y: vec![0.0; n],
    };
    for kernel in [gather, gather_beside_a_borrow] {
        for at in [n - count, 2 * n / 3, 0] {
            for round in 1..5 {
                it.columns = (0..n as u32).collect();
                it.columns[101 + 307 * round] = (at + round) as u32;
                let mut x = it.x.to_vec();
                x[at..at + count].copy_from_slice(&values(ring(comm).0, at + round, count));
                fetch(comm, &mut it.x, at, &values(comm.rank(), at + round, count));
                kernel(&mut it);
                let expected: Vec<_> = it.columns.iter().map(|&k| x[k as usize]).collect();
                assert!(
                    it.y == expected && *it.x == x,
                    "ghosts at {at}, round {round}"
                );
            }
        }
    }
}

fn a_column_is_out_of_bounds(comm: &Comm) {
    let mut it = Product {
        columns: vec![0, 40, 39],
        x: vec![0.0; 40].into(),
        y: vec![0.0; 3],
    };
    fetch(comm, &mut it.x, 39, &[1.0]);
    gather(&mut it);
}

fn a_collective_goes_on_while_its_rank_is_blocked_elsewhere() {
    #[mdmp::distributed]
    fn sum(comm: &Comm, u: &mut Managed<Vec<f64>>) {
        allreduce!(comm, u, op = Sum);
    }
    let barrier = Barrier::new(2);
    mdmp::run_threads(2, |comm| {
        let mut u = Managed::new(vec![1.0; 1 << 18]);
        sum(comm, &mut u);
        assert!(comm.rank() == 1 || u.iter().all(|&it| it == 2.0));
        barrier.wait();
    });
}

#[mdmp::distributed]
fn expect_three(comm: &Comm, u: &mut Managed<Vec<f64>>) {
    recv!(comm, &mut u[..3], from = ring(comm).0);
}

fn a_message_of_the_wrong_length(comm: &Comm) {
    let mut u = Managed::new(vec![0.0; 4]);
    send!(comm, &[1.0; 2], to = ring(comm).1);
    expect_three(comm, &mut u);
    assert!(u[0] >= 0.0);
}

fn a_worker_waits_for_a_message_that_nobody_sends(comm: &Comm) {
    let mut u = Managed::new(vec![0.0; 4]);
    expect_three(comm, &mut u);
    assert!(pool().install(|| (0..4).into_par_iter().all(|k| u[k] >= 0.0)));
}

fn a_leaked_one_waits_for_a_message_that_nobody_sends(comm: &Comm) {
    let mut u = Managed::new(vec![0.0; 4]);
    expect_three(comm, &mut u);
    std::mem::forget(u);
}
