//! The types in which programs keep their buffers and their communicator.

use std::ops::{
    Deref, DerefMut, Index, IndexMut, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo,
};

use mdmp::prelude::*;

use super::{ROW_TAG, bits, hash, number, numbers, stir};

/// The ranks to the left and right in a ring.
pub(super) fn neighbours(comm: &Comm) -> (usize, usize) {
    let (rank, size) = (comm.rank(), comm.size());
    ((rank + size - 1) % size, (rank + 1) % size)
}

/// Buffers as the fields of a struct.
pub struct Fields {
    /// A grid.
    pub cur: Vec<f64>,
    /// Another grid.
    pub next: Vec<f64>,
    /// A row.
    pub halo: Vec<f64>,
    /// A number.
    pub norm: f64,
    /// An index below 4.
    pub at: usize,
}

impl Fields {
    /// Fields full of numbers.
    pub fn new(rank: usize, salt: usize, m: usize, n: usize) -> Self {
        Self {
            cur: numbers(rank, salt + 100, m * n),
            next: numbers(rank, salt + 200, m * n),
            halo: numbers(rank, salt + 300, n),
            norm: number(rank, salt),
            at: 1,
        }
    }

    /// Reads every field.
    pub fn digest(&self) -> u64 {
        hash(&self.cur) + 2 * hash(&self.next) + hash(&self.halo) + bits(self.norm) + self.at as u64
    }

    /// Writes every field.
    pub fn step(&mut self) {
        std::mem::swap(&mut self.cur, &mut self.next);
        stir(&mut self.halo);
        self.norm = 0.5 * self.norm + self.cur[0];
        self.at = 3 - self.at;
    }

    /// Reads every field, under a name that on a slice reads none.
    pub fn size(&self) -> u64 {
        self.digest()
    }

    /// Writes every field, under a name that on an array only reads.
    pub fn sum(&mut self) {
        self.step();
    }
}

/// Fields behind `Deref`, which the borrow checker does not tell apart.
pub struct Wrapped(pub Fields);

impl Deref for Wrapped {
    type Target = Fields;
    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl DerefMut for Wrapped {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.0
    }
}

/// A struct that holds the communicator beside its buffers.
pub struct Solver<'a> {
    /// The same communicator as the parameter `comm`.
    pub comm: &'a Comm,
    /// A row.
    pub inbox: Vec<f64>,
    /// The rest.
    pub data: Fields,
}

impl Solver<'_> {
    /// The rank to the left.
    pub fn left(&self) -> usize {
        neighbours(self.comm).0
    }

    /// The rank to the right.
    pub fn right(&self) -> usize {
        neighbours(self.comm).1
    }

    /// Reads every buffer.
    pub fn digest(&self) -> u64 {
        hash(&self.inbox) + self.data.digest()
    }

    /// Writes every buffer.
    pub fn step(&mut self) {
        stir(&mut self.inbox);
        self.data.step();
    }

    /// Sends a row to the right.
    pub fn post(&self) {
        Link::new(self.comm).post(&self.inbox);
    }
}

/// The communicator, where no signature shows it.
#[derive(Clone, Copy)]
pub struct Link<'a>(&'a Comm);

impl<'a> Link<'a> {
    /// Wraps the communicator.
    pub fn new(comm: &'a Comm) -> Self {
        Self(comm)
    }

    /// Sends a row to the right.
    pub fn post(self, row: &[f64]) {
        send!(self.0, row, to = neighbours(self.0).1, tag = ROW_TAG);
    }

    /// Receives a row from the left.
    pub fn fetch(self, row: &mut [f64]) {
        recv!(self.0, row, from = neighbours(self.0).0, tag = ROW_TAG);
    }

    /// The same, under a name that on a slice takes no time.
    pub fn get(self, row: &mut [f64]) {
        self.fetch(row);
    }
}

/// An alias inside a struct.
pub struct View<'a> {
    /// What it borrows.
    pub cells: &'a mut [f64],
}

/// An alias that writes when it goes out of scope.
pub struct Bump<'a>(pub &'a mut [f64]);

impl Drop for Bump<'_> {
    fn drop(&mut self) {
        stir(self.0);
    }
}

/// A grid that counts single indices from its end, so that they say nothing about its ranges.
pub struct Mirror(pub Vec<f64>);

impl Deref for Mirror {
    type Target = [f64];
    fn deref(&self) -> &[f64] {
        &self.0
    }
}

impl DerefMut for Mirror {
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.0
    }
}

impl Index<usize> for Mirror {
    type Output = f64;
    fn index(&self, at: usize) -> &f64 {
        &self.0[self.0.len() - 1 - at]
    }
}

impl IndexMut<usize> for Mirror {
    fn index_mut(&mut self, at: usize) -> &mut f64 {
        let last = self.0.len() - 1;
        &mut self.0[last - at]
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl Index<$range> for Mirror {
            type Output = [f64];
            fn index(&self, range: $range) -> &[f64] {
                &self.0[range]
            }
        }

        impl IndexMut<$range> for Mirror {
            fn index_mut(&mut self, range: $range) -> &mut [f64] {
                &mut self.0[range]
            }
        }
    )*};
}
ranges!(
    Range<usize>,
    RangeInclusive<usize>,
    RangeFrom<usize>,
    RangeTo<usize>,
    RangeFull
);
