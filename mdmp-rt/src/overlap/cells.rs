//! The box of a container's elements that a directive's buffer is.

use super::footprint::Span;

/// Deeper axes are not told apart.
pub(super) const AXES: usize = 4;

/// A box of a container's elements. `u[i][j]` and `u[[i, j]]` both have two axes.
#[derive(Clone, Copy, Debug)]
pub struct Cells {
    pub(super) axes: [Span; AXES],
    /// How many axes are fixed, if a further subscript would select on the next one.
    depth: Option<usize>,
    in_bounds: bool,
    /// None of the program's own code runs on the way to them, so naming them twice is harmless.
    pub(super) is_standard: bool,
}

impl Cells {
    /// All of a buffer that is reached without any of the program's own code.
    pub const WHOLE: Self = Self {
        axes: [Span::ALL; AXES],
        depth: None,
        in_bounds: true,
        is_standard: true,
    };

    /// A part that the program's own `Index` or `Deref` picks.
    pub const OPAQUE: Self = Self {
        in_bounds: false,
        is_standard: false,
        ..Self::WHOLE
    };

    #[inline]
    pub(super) fn picked(subscripts: &[Span], descends: bool, in_bounds: bool) -> Self {
        let mut cells = Self {
            depth: descends.then_some(subscripts.len()),
            in_bounds,
            ..Self::WHOLE
        };
        cells.axes[..subscripts.len()].copy_from_slice(subscripts);
        cells
    }

    /// Whether the place so far can be evaluated, to ask for the cells of its next step.
    #[inline]
    pub fn is_standard(&self) -> bool {
        self.is_standard
    }

    /// Narrows to the cells that the next step picks inside these.
    #[inline]
    #[must_use]
    pub fn then(mut self, inner: Self) -> Self {
        if let Some(depth) = self.depth.filter(|&depth| depth < AXES) {
            self.axes[depth..].copy_from_slice(&inner.axes[..AXES - depth]);
            self.depth = inner.depth.map(|more| depth + more);
        }
        self.is_standard &= inner.is_standard;
        self
    }

    /// Whether the subscript that picked these is sure not to panic.
    #[inline]
    pub fn in_bounds(self) -> bool {
        self.in_bounds
    }
}
