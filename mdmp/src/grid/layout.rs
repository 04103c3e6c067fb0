//! A grid, divided among ranks.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use mdmp_rt::extend::{AXES, Facts, Label, handle, refusal};
use mdmp_rt::{Comm, Confined, Result};

use super::brick::{Brick, Margins, narrow, widen};
use super::builder::LayoutBuilder;
use super::partition::Partition;
use super::spec::{Spec, check_axis};
use super::storage::{Indexer, Storage};

/// How a grid of `D` axes, from 1 to 4, is divided among ranks, and how each rank stores its part.
///
/// A layout holds no cells, so it serves any element type: a field is a buffer of [`len`](Self::len)
/// elements. Cells are named by their global index, as `isize`, since a halo may lie outside the
/// grid. Other threads, such as rayon's, may ask it about cells, but cannot make a plan from it.
///
/// ```
/// use mdmp::grid::Layout;
///
/// mdmp::run_threads(4, |comm| {
///     let x = Layout::builder(comm, [8, 6]).parts([2, 2]).halo([1, 1]).build().unwrap();
///     let mut u = vec![0.0; x.len()];
///     for [i, j] in x.indices() {
///         u[x.offset([i, j])] = (i * j) as f64;
///     }
///     assert_eq!(x.owned_by(3), [4..8, 3..6]);
///     assert_eq!(x.len(), (4 + 2) * (3 + 2));
/// });
/// ```
pub struct Layout<const D: usize> {
    pub(super) comm: Confined<Comm>,
    pub(super) geometry: Arc<Geometry>,
    indexer: Indexer<D>,
}

/// All that one rank knows about a layout. Plans are made from it with no communication.
pub(super) struct Geometry {
    pub(super) axes: usize,
    pub(super) shape: [usize; AXES],
    pub(super) periodic: [bool; AXES],
    pub(super) halo: Margins,
    pub(super) partition: Partition,
    pub(super) rank: usize,
    pub(super) ranks: usize,
    pub(super) storage: Storage,
    /// Equal on two ranks if they made this layout with the same arguments.
    pub(super) digest: u64,
}

impl Geometry {
    /// An error unless this rank's array of `T`, and a message beside it, could exist.
    pub(super) fn admit<T>(&self) -> Result<(), String> {
        let (len, rank, name) = (self.storage.len, self.rank, std::any::type_name::<T>());
        if len.saturating_mul(size_of::<T>()) > isize::MAX as usize / 2 {
            return Err(format!(
                "the size of rank {rank}'s array, {len} × {name}, overflows."
            ));
        }
        Ok(())
    }
}

/// The same on all ranks of one layout, and different for another.
impl fmt::Debug for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} #{:016x}", &self.shape[..self.axes], self.digest)
    }
}

impl<const D: usize> Layout<D> {
    /// Begins a layout of a grid with `shape` cells along its axes, over the ranks of `comm`.
    pub fn builder(comm: &Comm, shape: [usize; D]) -> LayoutBuilder<D> {
        const { assert!(1 <= D && D <= AXES, "a grid has 1 to 4 axes") };
        LayoutBuilder::new(comm, shape)
    }

    pub(super) fn new(comm: Comm, geometry: Arc<Geometry>) -> Self {
        Self {
            comm: Confined::new(comm),
            indexer: geometry.storage.indexer(),
            geometry,
        }
    }

    /// The layout of the faces between this one's cells along `axis`, for a field on a staggered grid. It takes
    /// no communication.
    ///
    /// Face `i` lies before cell `i`, and belongs to the same rank. So `n` cells have `n + 1` faces, and the last
    /// cell's rank has one more. A periodic axis has `n`, for its last face is its first. All other options stay
    /// as they are. Stagger again along another axis for edges or corners.
    ///
    /// # Errors
    /// If there is no such axis, or if the array's length overflows.
    #[track_caller]
    pub fn staggered(&self, axis: usize) -> Result<Self> {
        let (cells, label) = (&*self.geometry, Label::here("staggered"));
        check_axis(axis, D).map_err(|problem| refusal(label, problem))?;
        let more = usize::from(!cells.periodic[axis] && cells.shape[axis] > 0);
        let partition = cells.partition.lengthened(axis, cells.shape[axis], more);
        let (mut spec, mut facts) = (Spec::new(D, cells.shape), Facts::default());
        spec.shape[axis] += more;
        (spec.halo, spec.periodic) = (cells.halo, cells.periodic);
        (spec.padding, spec.order) = (cells.storage.padding, cells.storage.order);
        facts.add("staggered", (cells.digest, axis));
        let faces = spec.geometry(partition, cells.rank, cells.ranks, facts.digest());
        let faces = faces.map_err(|problem| refusal(label, problem))?;
        Ok(Self::new(handle(&self.comm), Arc::new(faces)))
    }

    /// The number of cells along each axis of the whole grid.
    #[must_use]
    pub fn shape(&self) -> [usize; D] {
        narrow(self.geometry.shape)
    }

    /// The number of blocks along each axis, unless ranks were given boxes of their own.
    #[must_use]
    pub fn parts(&self) -> Option<[usize; D]> {
        match &self.geometry.partition {
            Partition::Blocks { cuts, .. } => Some(std::array::from_fn(|axis| cuts[axis].parts())),
            Partition::Boxes { .. } => None,
        }
    }

    /// The length of this rank's array, with halo and padding. It is 0 if the rank owns nothing.
    #[must_use]
    pub fn len(&self) -> usize {
        self.geometry.storage.len
    }

    /// Whether this rank owns nothing.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The global indices of this rank's cells, along each axis.
    #[must_use]
    pub fn owned(&self) -> [Range<isize>; D] {
        self.geometry.storage.owned.ranges()
    }

    /// The global indices of any rank's cells.
    ///
    /// # Panics
    /// If there is no such rank.
    #[must_use]
    #[track_caller]
    pub fn owned_by(&self, rank: usize) -> [Range<isize>; D] {
        let ranks = self.geometry.ranks;
        assert!(
            rank < ranks,
            "mdmp: a layout over {ranks} ranks has no rank {rank}"
        );
        self.geometry.partition.brick_of(rank).ranges()
    }

    /// The rank that owns a cell. Periodic axes wrap; beyond the end of any other there is none.
    #[must_use]
    pub fn owner(&self, index: [isize; D]) -> Option<usize> {
        let (grid, mut start) = (&*self.geometry, widen(index, 0));
        for axis in (0..D).filter(|&axis| grid.periodic[axis]) {
            start[axis] = start[axis].checked_rem_euclid(grid.shape[axis].cast_signed())?;
        }
        let (end, mut owner) = (start.map(|cell| cell.saturating_add(1)), None);
        (grid.partition).for_each_owner(&Brick { start, end }, |rank, _| owner = Some(rank));
        owner
    }

    /// The global index of each of this rank's cells, in the order of its array.
    pub fn indices(&self) -> impl Iterator<Item = [isize; D]> + use<D> {
        let Storage { owned, order, .. } = self.geometry.storage;
        owned.indices(order).map(narrow)
    }

    /// Where the cell with this global index is in this rank's array.
    ///
    /// An inner loop is faster if it finds the start of its row here and then uses
    /// [`strides`](Self::strides).
    ///
    /// # Panics
    /// If the cell is neither one of this rank's nor in their halo.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn offset(&self, index: [isize; D]) -> usize {
        self.indexer.offset(index)
    }

    /// The distance in this rank's array between neighbours along each axis.
    #[inline]
    #[must_use]
    pub fn strides(&self) -> [usize; D] {
        self.indexer.strides
    }

    /// [`offset`](Self::offset) as a value that is `Copy` and `Send`.
    #[must_use]
    pub fn indexer(&self) -> Indexer<D> {
        self.indexer
    }
}

impl<const D: usize> Clone for Layout<D> {
    fn clone(&self) -> Self {
        Self::new(handle(&self.comm), Arc::clone(&self.geometry))
    }
}

impl<const D: usize> fmt::Debug for Layout<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout")
            .field("shape", &self.shape())
            .field("parts", &self.parts())
            .field("owned", &self.owned())
            .field("strides", &self.strides())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
