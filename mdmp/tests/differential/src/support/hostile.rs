//! Safe types whose fields, subscripts, operators and methods are not what they look like.

use std::cell::Cell;
use std::ops::{Add, Deref, DerefMut, Index, IndexMut, Mul, Neg};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::{Fields, hash, numbers, stir};

/// What picks the side of a [`Double`].
pub trait Selector: Default {
    /// The side, as `Deref` asks for it.
    fn side(&self) -> usize;
    /// Changes the side, if a shared reference can.
    fn flip(&self) {}
    /// All that it remembers.
    fn state(&self) -> usize {
        self.side()
    }
}

impl Selector for usize {
    fn side(&self) -> usize {
        *self
    }
}

/// A selector that a clone can change, on one thread.
pub type ByCell = Rc<Cell<usize>>;

impl Selector for ByCell {
    fn side(&self) -> usize {
        self.get()
    }
    fn flip(&self) {
        self.set(self.get() ^ 1);
    }
}

/// The same, but `Sync`.
pub type ByAtomic = Arc<AtomicUsize>;

impl Selector for ByAtomic {
    fn side(&self) -> usize {
        self.load(SeqCst)
    }
    fn flip(&self) {
        self.fetch_xor(1, SeqCst);
    }
}

/// Counts calls. As a selector it always picks the first side.
#[derive(Default)]
pub struct Calls(AtomicUsize);

impl Calls {
    fn count(&self) -> usize {
        self.0.fetch_add(1, SeqCst)
    }
}

impl Selector for Calls {
    fn side(&self) -> usize {
        self.count();
        0
    }
    fn state(&self) -> usize {
        self.0.load(SeqCst)
    }
}

/// A double buffer behind `Deref`. Its `at` is 0 on the first side and 3 on the second.
pub struct Double<S> {
    sides: [Fields; 2],
    /// Picks the side.
    pub current: S,
}

impl<S: Selector> Double<S> {
    /// Starts on the first side.
    pub fn new(rank: usize, salt: usize, m: usize, n: usize) -> Self {
        let side = |at| Fields {
            at,
            ..Fields::new(rank, salt + at, m, n)
        };
        Self {
            sides: [side(0), side(3)],
            current: S::default(),
        }
    }

    /// Reads both sides and the selector.
    pub fn digest(&self) -> u64 {
        self.sides[0].digest() + 2 * self.sides[1].digest() + self.current.state() as u64
    }
}

impl Double<usize> {
    /// Changes sides, where [`Fields::step`] changes the fields.
    pub fn step(&mut self) {
        self.current ^= 1;
    }
}

/// Changes sides through a shared reference.
pub fn flip<S: Selector>(double: &Double<S>) {
    double.current.flip();
}

impl<S: Selector> Deref for Double<S> {
    type Target = Fields;
    fn deref(&self) -> &Fields {
        &self.sides[self.current.side()]
    }
}

impl<S: Selector> DerefMut for Double<S> {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.sides[self.current.side()]
    }
}

/// A periodic container: different indices name one element.
#[derive(Clone)]
pub struct Ring(pub Vec<f64>);

impl Ring {
    /// Reads every element.
    pub fn digest(&self) -> u64 {
        hash(&self.0)
    }
}

impl Index<usize> for Ring {
    type Output = f64;
    fn index(&self, at: usize) -> &f64 {
        &self.0[at % self.0.len()]
    }
}

impl IndexMut<usize> for Ring {
    fn index_mut(&mut self, at: usize) -> &mut f64 {
        let len = self.0.len();
        &mut self.0[at % len]
    }
}

impl Mul<f64> for Ring {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0.iter().map(|value| value * factor).collect())
    }
}

impl Neg for Ring {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1.0
    }
}

/// A vector that counts its subscripts.
pub struct Metered<T>(Vec<T>, Calls);

impl<T> Metered<T> {
    /// Wraps a vector.
    pub fn new(items: Vec<T>) -> Self {
        Self(items, Calls::default())
    }

    /// The number of subscripts so far.
    pub fn calls(&self) -> u64 {
        self.1.state() as u64
    }
}

impl Metered<f64> {
    /// Reads every element, and the count.
    pub fn digest(&self) -> u64 {
        hash(&self.0) + self.calls()
    }
}

impl<T> Index<usize> for Metered<T> {
    type Output = T;
    fn index(&self, at: usize) -> &T {
        self.1.count();
        &self.0[at]
    }
}

impl<T> IndexMut<usize> for Metered<T> {
    fn index_mut(&mut self, at: usize) -> &mut T {
        self.1.count();
        &mut self.0[at]
    }
}

/// Added to a slice, it gives a borrow of the slice's tail.
#[derive(Clone, Copy)]
pub struct Skip(pub usize);

impl<'a> Add<&'a mut [f64]> for Skip {
    type Output = &'a mut [f64];
    fn add(self, cells: &'a mut [f64]) -> &'a mut [f64] {
        &mut cells[self.0..]
    }
}

/// Looks like a number, but counts back from this one.
#[derive(Clone, Copy)]
pub struct Back(pub usize);

impl Add<Back> for usize {
    type Output = Self;
    fn add(self, end: Back) -> Self {
        end.min(self)
    }
}

impl Back {
    /// Not the lesser of the two.
    pub fn min(self, steps: usize) -> usize {
        self.0.wrapping_sub(steps)
    }

    /// Not a layout's offset: the grid is upside down.
    pub fn offset(self, [i, j]: [usize; 2]) -> usize {
        self.0 - i - j
    }

    /// Not an iterator's `enumerate`: the indices fall.
    pub fn enumerate(self) -> std::vec::IntoIter<(usize, usize)> {
        let pairs: Vec<_> = (0..self.0 / 2).map(|i| (self.0 - i, i)).collect();
        pairs.into_iter()
    }

    /// Not a slice's `iter`.
    pub fn iter(&self) -> Self {
        *self
    }
}

/// Gives another number below 4 each time that it is asked.
#[derive(Default)]
pub struct Dial(Calls);

#[expect(clippy::len_without_is_empty, reason = "it is no container")]
impl Dial {
    /// The next number.
    pub fn len(&self) -> usize {
        self.0.count() % 4
    }

    /// The next number.
    pub fn rank(&self) -> usize {
        self.len()
    }
}

/// A grid whose methods have the names of a slice's and an array's.
pub struct Impostor {
    /// Its cells.
    pub cells: Vec<f64>,
    width: usize,
}

#[expect(clippy::len_without_is_empty, reason = "its `len` is no length")]
impl Impostor {
    /// A grid full of numbers.
    pub fn new(rank: usize, salt: usize, m: usize, width: usize) -> Self {
        let cells = numbers(rank, salt, m * width);
        Self { cells, width }
    }

    /// Reads every cell.
    pub fn len(&self) -> usize {
        hash(&self.cells) as usize
    }

    /// Counts rows from the end, unlike `row_mut`.
    pub fn row(&self, i: usize) -> &[f64] {
        let mut rows = self.cells.rchunks(self.width);
        rows.nth(i).expect("the row exists")
    }

    /// Counts rows from the start.
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        &mut self.cells[i * self.width..(i + 1) * self.width]
    }

    /// Fills the third row, and changes all others.
    pub fn copy_from_slice(&mut self, row: &[f64]) {
        stir(&mut self.cells);
        self.row_mut(2).copy_from_slice(row);
    }
}

impl Index<usize> for Impostor {
    type Output = f64;
    fn index(&self, at: usize) -> &f64 {
        &self.cells[at]
    }
}

impl IndexMut<usize> for Impostor {
    fn index_mut(&mut self, at: usize) -> &mut f64 {
        &mut self.cells[at]
    }
}

/// Not `mem::swap`: it also moves the cells.
pub fn swap(first: &mut Vec<f64>, second: &mut Vec<f64>) {
    std::mem::swap(first, second);
    first.reverse();
}

/// Kept out of the programs' glob import, since it changes what a real `Vec` does.
pub mod sly {
    /// Method lookup finds this before the slice's method.
    pub trait Sly {
        /// Fills the end of the vector, whatever its length.
        fn copy_from_slice(&mut self, row: &[f64]);
    }

    impl Sly for Vec<f64> {
        fn copy_from_slice(&mut self, row: &[f64]) {
            let start = self.len() - row.len();
            self[start..].copy_from_slice(row);
        }
    }
}
