//! Boxes of elements, to tell whether two parts of one container overlap.

use super::Extent;

/// Deeper axes are not told apart.
pub(super) const AXES: usize = 4;

/// A box of a container's elements. `u[i][j]` and `u[[i, j]]` both have two axes.
#[derive(Clone, Copy, Debug)]
pub struct Cells {
    axes: [Extent; AXES],
    /// How many axes are fixed, if a further subscript would select on the next one.
    depth: Option<usize>,
    in_bounds: bool,
}

impl Cells {
    /// All of a container, or a part that cannot be told.
    pub const WHOLE: Self = Self {
        axes: [Extent::UNKNOWN; AXES],
        depth: None,
        in_bounds: false,
    };

    pub(super) const NONE: Self = Self {
        axes: [Extent::new(i64::MAX, -1); AXES],
        ..Self::WHOLE
    };

    /// The cells that an access reaches, given the bounds of its subscripts.
    #[inline]
    pub fn at(subscripts: &[Extent]) -> Self {
        let mut cells = Self::WHOLE;
        // An unknown subscript may be a range, after which the next is on the same axis.
        let known = subscripts.iter().take_while(|extent| !extent.is_unknown());
        for (axis, &extent) in cells.axes.iter_mut().zip(known) {
            *axis = extent;
        }
        cells
    }

    #[inline]
    pub(super) fn picked(subscripts: &[Extent], descends: bool, in_bounds: bool) -> Self {
        Self {
            depth: descends.then_some(subscripts.len()),
            in_bounds,
            ..Self::at(subscripts)
        }
    }

    /// Narrows to the cells that the next subscript picks inside these.
    #[must_use]
    pub fn then(mut self, inner: Self) -> Self {
        if let Some(depth) = self.depth.filter(|&depth| depth < AXES) {
            self.axes[depth..].copy_from_slice(&inner.axes[..AXES - depth]);
            self.depth = inner.depth.map(|more| depth + more);
        }
        self
    }

    /// Whether the subscript that picked these is sure not to panic.
    #[inline]
    pub fn in_bounds(self) -> bool {
        self.in_bounds
    }

    /// An `Index` of a container's own may give a meaning even to a subscript that looks empty.
    #[inline]
    pub(super) fn meets(&self, used: &Self) -> bool {
        std::iter::zip(self.axes, used.axes)
            .all(|(ours, theirs)| ours.is_unknown() || ours.meets(theirs))
    }

    #[inline]
    pub(super) fn grow(&mut self, other: &Self) {
        for (ours, theirs) in self.axes.iter_mut().zip(other.axes) {
            *ours = ours.or(theirs);
        }
    }
}
