//! Describing a layout.

use std::ops::Range;
use std::rc::Rc;

use mdmp_rt::extend::{Label, handle};
use mdmp_rt::{Comm, Result};

use super::brick::{Brick, widen};
use super::layout::Layout;
use super::spec::{Division, Spec};

/// The options of a [`Layout`], from [`Layout::builder`].
///
/// Every rank must give the same options, except for [`owned`](Self::owned) and
/// [`padding`](Self::padding). Unless told otherwise, it divides the grid into blocks that are as
/// compact as it can make them. Of the methods that say how to divide it, the last one called counts.
#[must_use = "call `build` to make the layout"]
#[derive(Clone, Debug)]
pub struct LayoutBuilder<const D: usize> {
    comm: Rc<Comm>,
    spec: Spec,
}

impl<const D: usize> LayoutBuilder<D> {
    pub(super) fn new(comm: &Comm, shape: [usize; D]) -> Self {
        Self {
            comm: Rc::new(handle(comm)),
            spec: Spec::new(D, widen(shape, 1)),
        }
    }

    fn divided(mut self, division: Division) -> Self {
        self.spec.division = division;
        self
    }

    /// Divides each axis into this many parts, which must multiply to the number of ranks. Where
    /// cells are left over, the first parts take one each.
    pub fn parts(self, parts: [usize; D]) -> Self {
        self.divided(Division::Parts(widen(parts, 1)))
    }

    /// Divides only `axis`.
    pub fn slabs(self, axis: usize) -> Self {
        self.divided(Division::Slabs(axis))
    }

    /// Keeps `axis` whole on each rank, and divides the others.
    pub fn pencils(self, axis: usize) -> Self {
        self.divided(Division::Pencils(axis))
    }

    /// Cuts each axis before these indices: `[&[3, 10], &[]]` makes the three blocks `..3`, `3..10`
    /// and `10..` along the first of two axes. Equal cuts leave a block empty.
    pub fn cuts(self, cuts: [&[usize]; D]) -> Self {
        self.divided(Division::Cuts(widen(cuts, &[]).map(<[_]>::to_vec)))
    }

    /// Gives this rank a box of its own choice, which may be empty. Together the ranks' boxes must
    /// cover each cell once.
    ///
    /// Such a layout takes memory and planning time in proportion to the number of ranks.
    pub fn owned(self, cells: [Range<isize>; D]) -> Self {
        self.divided(Division::Owned(Brick::from_ranges(widen(cells, 0..1))))
    }

    /// Gives the whole grid to `rank`. A transpose to this layout gathers, and one from it scatters.
    pub fn on_rank(self, rank: usize) -> Self {
        self.divided(Division::OnRank(rank))
    }

    /// Names the rank of each block, with blocks counted along the last axis first. By default
    /// block `n` is on rank `n`.
    pub fn placement(mut self, ranks: &[usize]) -> Self {
        self.spec.placement = Some(ranks.to_vec());
        self
    }

    /// Lists the axes from slowest to fastest in memory. The default, `[0, 1, 2]`, is row-major, and
    /// `[2, 1, 0]` is Fortran's order.
    pub fn order(mut self, order: [usize; D]) -> Self {
        self.spec.order[..D].copy_from_slice(&order);
        self
    }

    /// Surrounds each rank's cells with a halo of this width along each axis.
    pub fn halo(self, widths: [usize; D]) -> Self {
        self.halo_sides(widths.map(|width| [width; 2]))
    }

    /// Sets the halo's width before and after each rank's cells, for each axis.
    pub fn halo_sides(mut self, widths: [[usize; 2]; D]) -> Self {
        self.spec.halo = widen(widths, [0; 2]);
        self
    }

    /// Adds this many cells before and after the halo, for each axis. No plan reads or writes them.
    pub fn padding(mut self, widths: [[usize; 2]; D]) -> Self {
        self.spec.padding = widen(widths, [0; 2]);
        self
    }

    /// Makes halos wrap around along these axes.
    pub fn periodic(mut self, axes: [bool; D]) -> Self {
        self.spec.periodic = widen(axes, false);
        self
    }

    /// Makes the layout. Every rank must call it.
    ///
    /// # Errors
    /// The same error on every rank, if any rank's options are wrong or the ranks disagree.
    #[track_caller]
    pub fn build(self) -> Result<Layout<D>> {
        let geometry = self.spec.agree(&self.comm, Label::here("Layout"))?;
        Ok(Layout::new(handle(&self.comm), geometry.into()))
    }
}
