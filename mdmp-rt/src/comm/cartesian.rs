//! Communicators whose ranks form a grid.

use std::fmt;
use std::ops::Deref;

use mdmp_engine::Label;

use super::graph::{Graph, Neighbours};
use super::{Comm, Facts};
use crate::error::Result;

/// A communicator whose ranks form a grid of `N` axes, the last of which varies fastest.
///
/// It is a [`Graph`] whose sources and destinations are both, for each axis in turn, the neighbour
/// below and then the one above. What a rank sends upwards arrives from below, even where the two
/// are the same rank.
///
/// ```
/// mdmp::run_threads(6, |comm| {
///     let grid = comm.cartesian([0, 0], [false, true]).unwrap();
///     assert_eq!(grid.dims(), [3, 2]);
///     if grid.coords() == [0, 1] {
///         assert_eq!(grid.sources(), [None, Some(3), Some(0), Some(0)]);
///     }
/// });
/// ```
pub struct Cartesian<const N: usize> {
    graph: Graph,
    axes: Axes<N>,
}

#[derive(Clone, Copy)]
struct Axes<const N: usize> {
    dims: [usize; N],
    periodic: [bool; N],
}

impl Comm {
    /// Arranges the ranks as a grid. An axis whose length is 0 gets one, so that the grid is as even
    /// as it can be, with the longer axes first. Every rank must call it.
    ///
    /// # Errors
    /// The same on every rank, if the ranks disagree or the lengths cannot multiply to their number.
    #[track_caller]
    pub fn cartesian<const N: usize>(
        &self,
        dims: [usize; N],
        periodic: [bool; N],
    ) -> Result<Cartesian<N>> {
        let (label, size) = (Label::here("cartesian"), self.size());
        let mut facts = Facts::default();
        facts.add("lengths of the axes", dims);
        facts.add("periodic axes", periodic);
        let refusal = || format!("a grid of {dims:?} cannot have exactly {size} ranks.");
        let dims = self.agree_on(label, &facts, complete(dims, size).ok_or_else(refusal))?;
        let axes = Axes { dims, periodic };
        let sides = (0..N).flat_map(|axis| [-1, 1].map(|by| axes.shifted(self.rank(), axis, by)));
        let neighbours = Neighbours {
            sources: sides.clone().collect(),
            destinations: sides.collect(),
            are_sides: true,
        };
        let graph = Graph::new(self.duplicate_for(label), neighbours, label);
        Ok(Cartesian { graph, axes })
    }
}

/// Fills in the zeros, so that the product is `size`.
fn complete<const N: usize>(mut dims: [usize; N], size: usize) -> Option<[usize; N]> {
    let given = dims
        .iter()
        .try_fold(1_usize, |product, &len| product.checked_mul(len.max(1)));
    let rest = size / given.filter(|&given| size.is_multiple_of(given))?;
    let open = dims.iter().filter(|&&len| len == 0).count();
    let lengths = factors(rest, open, rest)?;
    std::iter::zip(dims.iter_mut().filter(|len| **len == 0), lengths)
        .for_each(|(len, it)| *len = it);
    Some(dims)
}

/// `count` factors of `product` in descending order, none above `most` and each as small as it can be.
fn factors(product: usize, count: usize, most: usize) -> Option<Vec<usize>> {
    if count == 0 {
        return (product == 1).then(Vec::new);
    }
    let mut divisors = (1..=most.min(product)).filter(|&first| product.is_multiple_of(first));
    divisors
        .find_map(|first| Some([vec![first], factors(product / first, count - 1, first)?].concat()))
}

impl<const N: usize> Axes<N> {
    fn coords(self, mut rank: usize) -> [usize; N] {
        let mut coords = [0; N];
        for axis in (0..N).rev() {
            (coords[axis], rank) = (rank % self.dims[axis], rank / self.dims[axis]);
        }
        coords
    }

    fn rank_at(self, coords: [i128; N]) -> Option<usize> {
        (0..N).try_fold(0, |rank, axis| {
            let at = coords[axis].rem_euclid(self.dims[axis] as i128);
            (self.periodic[axis] || at == coords[axis])
                .then(|| rank * self.dims[axis] + at as usize)
        })
    }

    fn shifted(self, rank: usize, axis: usize, by: isize) -> Option<usize> {
        let mut coords = self.coords(rank).map(|at| at as i128);
        coords[axis] += by as i128;
        self.rank_at(coords)
    }
}

impl<const N: usize> Cartesian<N> {
    /// The length of each axis.
    #[must_use]
    pub fn dims(&self) -> [usize; N] {
        self.axes.dims
    }

    /// Whether each axis wraps round.
    #[must_use]
    pub fn periodic(&self) -> [bool; N] {
        self.axes.periodic
    }

    /// This rank's place.
    #[must_use]
    pub fn coords(&self) -> [usize; N] {
        self.axes.coords(self.rank())
    }

    /// A rank's place, or `None` if there is no such rank.
    #[must_use]
    pub fn coords_of(&self, rank: usize) -> Option<[usize; N]> {
        (rank < self.size()).then(|| self.axes.coords(rank))
    }

    /// The rank at a place, or `None` beyond the end of an axis that is not periodic.
    #[must_use]
    pub fn rank_at(&self, coords: [isize; N]) -> Option<usize> {
        self.axes.rank_at(coords.map(|at| at as i128))
    }

    /// The rank that lies `by` places from this one along an axis, as a peer for `send!` or `recv!`.
    ///
    /// # Panics
    /// If there is no such axis.
    #[must_use]
    #[track_caller]
    pub fn neighbor(&self, axis: usize, by: isize) -> Option<usize> {
        assert!(axis < N, "mdmp: a grid of {N} axes has no axis {axis}.");
        self.axes.shifted(self.rank(), axis, by)
    }

    /// The communicator of the ranks whose places differ from this one's only along the axes marked
    /// `true`, such as a row or a plane. Every rank must call it, with the same marks.
    #[must_use]
    #[track_caller]
    pub fn sub(&self, along: [bool; N]) -> Comm {
        let (coords, dims) = (self.coords(), self.dims());
        let fixed = (0..N).filter(|&axis| !along[axis]);
        let color = fixed.fold(0, |color, axis| color * dims[axis] + coords[axis]);
        self.split(color, self.rank())
    }
}

impl<const N: usize> fmt::Debug for Cartesian<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cartesian")
            .field("dims", &self.dims())
            .field("periodic", &self.periodic())
            .field("coords", &self.coords())
            .finish_non_exhaustive()
    }
}

impl<const N: usize> Deref for Cartesian<N> {
    type Target = Graph;
    fn deref(&self) -> &Graph {
        &self.graph
    }
}

#[cfg(test)]
mod tests {
    use super::complete;

    #[test]
    fn open_axes_are_as_even_as_they_can_be() {
        assert_eq!(complete([0, 0], 72), Some([9, 8]));
        assert_eq!(complete([0, 0, 0], 100_000), Some([50, 50, 40]));
        assert_eq!(complete([0, 3, 0], 21), Some([7, 3, 1]));
        assert_eq!(complete([], 1), Some([]));
        assert_eq!(complete([0, 3], 7), None);
        assert_eq!(complete([2, 3], 12), None);
        assert_eq!(complete([usize::MAX, 2], 2), None);
    }
}
