//! Types that communicate or keep a record where the source shows no call.

use std::cell::Cell;
use std::ops::{Add, Index, Shl};

use mdmp::prelude::*;

use super::containers::neighbours;

/// Passes numbers to the right under one tag, by operators and subscripts.
#[derive(Clone, Copy)]
pub struct Talker<'a>(pub &'a Comm, pub u32);

impl Talker<'_> {
    fn tell(self, value: f64) {
        send!(self.0, &value, to = neighbours(self.0).1, tag = self.1);
    }

    fn hear(self) -> f64 {
        let mut value = 0.0;
        recv!(
            self.0,
            &mut value,
            from = neighbours(self.0).0,
            tag = self.1
        );
        value
    }
}

/// Receives a number, and adds to it.
impl Add<f64> for Talker<'_> {
    type Output = f64;
    fn add(self, other: f64) -> f64 {
        self.hear() + other
    }
}

/// Sends a number, and returns it.
impl Shl<f64> for Talker<'_> {
    type Output = f64;
    fn shl(self, value: f64) -> f64 {
        self.tell(value);
        value
    }
}

/// Sends the index.
impl Index<usize> for Talker<'_> {
    type Output = f64;
    fn index(&self, at: usize) -> &f64 {
        self.tell(at as f64);
        &0.5
    }
}

/// Receives one number in `next`, or sends the one that it is given.
pub struct Stream<'a>(Option<Talker<'a>>, Option<f64>);

impl<'a> Stream<'a> {
    /// A stream of one item.
    pub fn new(talker: Talker<'a>, outgoing: Option<f64>) -> Self {
        Self(Some(talker), outgoing)
    }
}

impl Iterator for Stream<'_> {
    type Item = f64;
    fn next(&mut self) -> Option<f64> {
        let talker = self.0.take()?;
        Some(self.1.map_or_else(|| talker.hear(), |it| talker << it))
    }
}

/// Runs a stream when it is dropped.
pub struct Farewell<'a>(pub Stream<'a>);

impl Drop for Farewell<'_> {
    fn drop(&mut self) {
        self.0.next();
    }
}

/// Records the order in which [`Note`]s come and go.
#[derive(Default)]
pub struct Log {
    history: Cell<u32>,
    open: Cell<u64>,
}

impl Log {
    /// A guard with this number.
    pub fn note(&self, id: usize) -> Note<'_> {
        self.record(2 * id);
        self.open.set(self.open.get() + 1);
        Note(self, id)
    }

    /// How many guards are alive.
    pub fn open(&self) -> u64 {
        self.open.get()
    }

    /// A digest of all events, in their order.
    pub fn digest(&self) -> u64 {
        self.history.get().into()
    }

    fn record(&self, event: usize) {
        let earlier = self.history.get().wrapping_mul(1_000_003);
        self.history.set(earlier.wrapping_add(event as u32 + 1));
    }
}

/// A guard that its [`Log`] sees come and go.
pub struct Note<'a>(&'a Log, usize);

impl Note<'_> {
    /// Returns `value`, so that the guard can be a temporary in any expression.
    pub fn pass<T>(&self, value: T) -> T {
        value
    }
}

impl Drop for Note<'_> {
    fn drop(&mut self) {
        self.0.record(2 * self.1 + 1);
        self.0.open.set(self.0.open.get() - 1);
    }
}
