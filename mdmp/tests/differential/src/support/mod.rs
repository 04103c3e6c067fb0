//! What generated programs import: the code that a user would have written around them.
//!
//! Every grid has `m` rows of `n` numbers, both at least 4. The numbers differ by rank and position,
//! so that a stale or misplaced one changes the result.

mod containers;
mod effects;
mod hostile;
mod panics;
mod runner;
mod sparse;
mod world;

pub use std::cell::{Cell, RefCell};
pub use std::fmt::Write as _;
pub use std::mem;
use std::ops::Range;
pub use std::rc::Rc;
pub use std::sync::Mutex;

pub use containers::{Bump, Fields, Link, Mirror, Solver, View, Wrapped};
pub use effects::{Farewell, Log, Note, Stream, Talker};
pub use hostile::{
    Back, ByAtomic, ByCell, Calls, Dial, Double, Impostor, Metered, Ring, Selector, Skip, flip,
    sly, swap,
};
pub use mdmp::Managed;
pub use mdmp::grid::{Halo, Layout};
pub use mdmp::prelude::*;
use mdmp::{Ghosts, Pattern};
pub use ndarray::{Array2, Array3, ArrayView1, Axis, s};
use ndarray::{ArrayRef2, ArrayRef3};
pub(crate) use panics::PANIC_TAGS;
pub use panics::{caught, stumble};
pub use rayon::prelude as parallel;
pub use runner::{Case, run};
pub use sparse::{Sparse, hash_counts, rewire};
pub use world::World;

pub use crate::{leave_if, peek};

/// What a program returns. `Err` is an early exit, not a failure.
pub type Outcome = Result<u64, u64>;

/// The tag of the rows that helpers send. Programs use it too, so that the order matters.
pub const ROW_TAG: u32 = 0;

/// Reads a value where the attribute cannot see it.
#[macro_export]
macro_rules! peek {
    ($value:expr) => {
        $crate::support::bits($value)
    };
}

/// Returns where the attribute cannot see it.
#[macro_export]
macro_rules! leave_if {
    ($condition:expr, $acc:expr) => {
        if $condition {
            return Err($acc);
        }
    };
}

/// Folds words into 32 bits, so that a program can add up many results without overflow.
fn fold(words: impl Iterator<Item = u64>) -> u64 {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(words.fold(1, mix), 0) >> 32
}

/// A digest of one number.
pub fn bits(value: f64) -> u64 {
    hash(&[value])
}

/// A digest of a slice.
pub fn hash(values: &[f64]) -> u64 {
    fold(values.iter().map(|value| value.to_bits()))
}

/// A digest of rows.
pub fn hash_rows(rows: &[Vec<f64>]) -> u64 {
    fold(rows.iter().map(|row| hash(row)))
}

/// A digest of an array.
pub fn hash_array(array: &ArrayRef2<f64>) -> u64 {
    fold(array.iter().map(|value| value.to_bits()))
}

/// A digest of planes of rows.
pub fn hash_planes(planes: &[Vec<Vec<f64>>]) -> u64 {
    fold(planes.iter().map(|plane| hash_rows(plane)))
}

/// A digest of an array with three axes.
pub fn hash_cube(cube: &ArrayRef3<f64>) -> u64 {
    fold(cube.iter().map(|value| value.to_bits()))
}

/// A digest of text.
pub fn hash_text(text: &str) -> u64 {
    fold(text.bytes().map(u64::from))
}

/// A number between 0 and 1.
pub fn number(rank: usize, salt: usize) -> f64 {
    fold([rank as u64, salt as u64].into_iter()) as f64 / f64::from(u32::MAX)
}

/// `len` such numbers.
pub fn numbers(rank: usize, salt: usize, len: usize) -> Vec<f64> {
    (0..len).map(|at| number(rank, salt << 16 | at)).collect()
}

/// A grid as rows.
pub fn nested(rank: usize, salt: usize, m: usize, n: usize) -> Vec<Vec<f64>> {
    (0..m).map(|i| numbers(rank, salt << 8 | i, n)).collect()
}

/// A grid as an array.
pub fn array(rank: usize, salt: usize, m: usize, n: usize) -> Array2<f64> {
    Array2::from_shape_vec((m, n), numbers(rank, salt, m * n)).expect("the shape fits")
}

/// A grid with three axes, as planes of rows.
pub fn planes(rank: usize, salt: usize, m: usize, p: usize, q: usize) -> Vec<Vec<Vec<f64>>> {
    (0..m).map(|i| nested(rank, salt << 8 | i, p, q)).collect()
}

/// The same as an array.
pub fn cube(rank: usize, salt: usize, m: usize, p: usize, q: usize) -> Array3<f64> {
    Array3::from_shape_vec((m, p, q), numbers(rank, salt, m * p * q)).expect("the shape fits")
}

/// Changes every element.
pub fn stir(values: &mut [f64]) {
    for value in values {
        *value = 0.9 - 0.7 * *value;
    }
}

/// Updates `out` from the whole of `input`, whatever their lengths.
pub fn kernel(input: &[f64], out: &mut [f64]) {
    let digest = hash(input) as f64 / f64::from(u32::MAX);
    for value in out {
        *value = 0.5 * (*value + digest);
    }
}

/// Makes an alias that only the signature shows.
pub fn through(values: &mut [f64]) -> &mut [f64] {
    values
}

/// Makes an alias through an output parameter.
pub fn lend<'a>(values: &'a mut [f64], slot: &mut Option<&'a mut [f64]>) {
    *slot = Some(values);
}

/// An index below 4 that depends on a value.
pub fn position(value: f64) -> usize {
    bits(value) as usize % 4
}

/// The row at `cursor`, which moves on.
pub fn advance(cursor: &mut usize, n: usize) -> Range<usize> {
    let row = std::mem::replace(cursor, (*cursor + 1) % 4);
    row * n..(row + 1) * n
}

/// Returns `value`, and counts the call.
pub fn counted<T>(calls: &mut u64, value: T) -> T {
    *calls += 1;
    value
}

/// Something to apply `?` to.
pub fn unless(stop: bool, acc: u64) -> Result<(), u64> {
    if stop { Err(acc) } else { Ok(()) }
}

/// Passes a row to the right.
pub fn shift(comm: &Comm, row: &mut [f64]) {
    let link = Link::new(comm);
    link.post(row);
    link.fetch(row);
}

/// Passes a row to the right, with transfers of its own in flight.
#[mdmp::distributed]
pub fn shift_overlapped(comm: &Comm, row: &mut [f64]) {
    let (left, right) = containers::neighbours(comm);
    let mut inbox = vec![0.0; row.len()];
    send!(comm, &row[..], to = right, tag = ROW_TAG);
    recv!(comm, &mut inbox, from = left, tag = ROW_TAG);
    stir(row);
    kernel(&inbox, row);
}

/// A plan that fills a grid's first and last rows from its neighbours'.
pub fn pattern(comm: &Comm, m: usize, n: usize) -> Pattern<f64> {
    let (left, right) = containers::neighbours(comm);
    let row = |i| i * n..(i + 1) * n;
    let sends = [(left, 0, row(1)), (right, 1, row(m - 2))];
    let receives = [(right, 0, row(m - 1)), (left, 1, row(0))];
    Pattern::new(comm, &sends, &receives).expect("the lists pair up")
}

/// A plan that fills a grid's last row from all over the other rows of every rank.
pub fn ghosts(comm: &Comm, m: usize, n: usize) -> Ghosts<f64> {
    let (owned, rank) = ((m - 1) * n, comm.rank());
    let needed: Vec<_> = (0..n)
        .map(|j| (rank + j * (owned + 3)) % (owned * comm.size()))
        .collect();
    Ghosts::new(comm, rank * owned..(rank + 1) * owned, &needed).expect("the ranges tile")
}
