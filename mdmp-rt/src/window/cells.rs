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

impl Extent {
    /// The cells that one subscript with these bounds reaches.
    #[inline]
    pub fn cells(self) -> Cells {
        Cells::at(&[self])
    }
}

/// The cells that some receives will write.
pub struct Area {
    /// Encloses all.
    hull: Cells,
    /// Each box, once there are two and until there are too many.
    each: Vec<Cells>,
}

impl Area {
    /// Above this many, only the hull is compared, so that a loop of transfers takes linear time.
    const SCANNED: usize = 64;

    pub(super) const EMPTY: Self = Self {
        hull: Cells::NONE,
        each: Vec::new(),
    };

    #[inline(always)]
    pub(super) fn add(&mut self, cells: Cells, is_first: bool) {
        if !is_first && self.each.len() <= Self::SCANNED {
            self.list(cells);
        }
        self.hull.grow(&cells);
    }

    fn list(&mut self, cells: Cells) {
        if self.each.is_empty() {
            self.each.push(self.hull);
        }
        self.each.push(cells);
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.hull = Cells::NONE;
        self.each.clear();
    }

    /// Whether it may hold any of `used`.
    #[inline]
    pub fn meets(&self, used: &[Cells]) -> bool {
        let is_listed = (1..=Self::SCANNED).contains(&self.each.len());
        let meets = |used| {
            self.hull.meets(used) && (!is_listed || self.each.iter().any(|cells| cells.meets(used)))
        };
        used.iter().any(meets)
    }
}
