//! Questions about a value that get an answer whatever its type is.
//!
//! A method here exists only for the types that say yes. For the others, method lookup derefs to a
//! fallback of the same name that says no.

use std::ops::{Deref, DerefMut};

use super::footprint::{Integer, Table};
use super::shape::{Container, Selects, Shape, Subscript};
use super::{Cells, Operand};

/// Asks about a value.
pub struct Probe<'a, T: ?Sized>(pub &'a T);

impl<'a, T: Table> Probe<'a, T> {
    /// The value, for a footprint to read.
    #[inline]
    pub fn operand(&self) -> Operand<'a> {
        Operand::of(self.0)
    }
}

impl<T: Container + ?Sized> Probe<'_, T> {
    /// The container's axes.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.0.shape()
    }
}

impl<T: Selects> Probe<'_, T> {
    /// What it selects.
    #[inline]
    pub fn subscript(&self) -> Subscript {
        self.0.subscript().unwrap_or(Subscript::OPAQUE)
    }
}

impl<T: Integer> Probe<'_, T> {
    /// Which cell it is as a subscript, if any.
    #[inline(always)]
    pub fn __cell(&self) -> Option<usize> {
        self.0.index()
    }
}

impl<T: ?Sized> Deref for Probe<'_, T> {
    type Target = Opaque;
    #[inline(always)]
    fn deref(&self) -> &Opaque {
        &Opaque
    }
}

/// Asks about a container and a subscript at once, which is less for rustc to check.
pub struct Indexed<'a, C: ?Sized, I>(pub &'a C, pub &'a I);

impl<C: Container + ?Sized, I: Selects> Indexed<'_, C, I> {
    /// The cells of `container[subscript]`.
    #[inline(always)]
    pub fn cells(&self) -> Cells {
        self.0.shape().index(Probe(self.1).subscript())
    }
}

impl<C: ?Sized, I> Deref for Indexed<'_, C, I> {
    type Target = Opaque;
    #[inline]
    fn deref(&self) -> &Opaque {
        &Opaque
    }
}

/// The cautious answers.
pub struct Opaque;

impl Opaque {
    #[inline(always)]
    pub fn __cell(&self) -> Option<usize> {
        None
    }

    #[inline]
    pub fn cells(&self) -> Cells {
        Cells::OPAQUE
    }

    #[inline]
    pub fn operand(&self) -> Operand<'static> {
        Operand::Unknown
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        Shape::OPAQUE
    }

    #[inline]
    pub fn subscript(&self) -> Subscript {
        Subscript::OPAQUE
    }
}

/// Holds the special cases of the methods of a `T`. Method lookup tries these first, and otherwise
/// derefs to the general ones.
pub struct Special<T>(pub(super) T);

impl<T> Deref for Special<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Special<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
