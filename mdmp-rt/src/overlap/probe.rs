//! Questions about a value that get an answer whatever its type is.
//!
//! A method here exists only for the types that say yes. For the others, method lookup derefs to a
//! fallback of the same name that says no.

use std::ops::Deref;

use super::footprint::Table;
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

impl<T: ?Sized> Deref for Probe<'_, T> {
    type Target = Opaque;
    #[inline]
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
