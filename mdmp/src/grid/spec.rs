//! Checks a layout's options, on one rank and between ranks.

use std::array::from_fn;

use mdmp_rt::Comm;
use mdmp_rt::extend::{AXES, Channel, Facts, Label, abridged};

use super::brick::{Brick, Margins, ROW_MAJOR};
use super::layout::Geometry;
use super::partition::{Cuts, Partition, Placement, choose_parts};
use super::storage::Storage;

/// Indices, with their halos and periodic images, stay well inside `isize`.
const LONGEST_AXIS: usize = isize::MAX as usize / 8;
/// A plan has a copy for each image of the grid that a halo reaches.
const MOST_IMAGES: usize = 1 << 16;

#[derive(Clone, Debug)]
pub(super) enum Division {
    Blocks,
    Slabs(usize),
    Pencils(usize),
    Parts([usize; AXES]),
    Cuts([Vec<usize>; AXES]),
    Owned(Brick),
    OnRank(usize),
}

/// A layout's options as the user gave them.
#[derive(Clone, Debug)]
pub(super) struct Spec {
    axes: usize,
    pub(super) shape: [usize; AXES],
    pub(super) division: Division,
    pub(super) placement: Option<Vec<usize>>,
    pub(super) order: [usize; AXES],
    pub(super) halo: Margins,
    pub(super) padding: Margins,
    pub(super) periodic: [bool; AXES],
}

impl Spec {
    pub(super) fn new(axes: usize, shape: [usize; AXES]) -> Self {
        Self {
            axes,
            shape,
            division: Division::Blocks,
            placement: None,
            order: ROW_MAJOR,
            halo: [[0; 2]; AXES],
            padding: [[0; 2]; AXES],
            periodic: [false; AXES],
        }
    }

    /// Collective.
    pub(super) fn agree(&self, comm: &Comm, label: Label) -> crate::Result<Geometry> {
        let mut facts = self.facts();
        let channel = Channel::open(comm, label);
        channel.agree(&facts, self.check())?;
        let partition = if let Division::Owned(brick) = self.division {
            let all = channel.allgather([brick.start, brick.end]);
            facts.add("boxes", &all);
            let bricks = all.into_iter().map(|[start, end]| Brick { start, end });
            self.boxes(bricks.collect(), comm.rank())
        } else {
            self.blocks(comm.size())
        };
        let place = |partition| self.geometry(partition, comm.rank(), comm.size(), facts.digest());
        channel.agree_on(partition.and_then(place))
    }

    fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        let axes = self.axes;
        facts.add("shape", &self.shape[..axes]);
        let division = match &self.division {
            Division::Blocks => "automatic blocks".to_owned(),
            Division::Slabs(axis) => format!("slabs({axis})"),
            Division::Pencils(axis) => format!("pencils({axis})"),
            Division::Parts(parts) => format!("parts({:?})", &parts[..axes]),
            Division::Cuts(cuts) => format!("cuts({:?})", &cuts[..axes]),
            Division::Owned(_) => "owned(..)".to_owned(),
            Division::OnRank(rank) => format!("on_rank({rank})"),
        };
        facts.add("division", format_args!("{division}"));
        facts.add("placement", &self.placement);
        facts.add("order", &self.order[..axes]);
        facts.add("halo", &self.halo[..axes]);
        facts.add("periodic axes", &self.periodic[..axes]);
        facts
    }

    /// What can be checked without knowing the ranks.
    fn check(&self) -> Result<(), String> {
        let axes = self.axes;
        let (shape, halo) = (&self.shape[..axes], &self.halo[..axes]);
        let mut lens = shape.iter().map(|&len| len.max(1));
        let cells = lens.try_fold(1, usize::checked_mul);
        if cells.is_none_or(|cells| cells > LONGEST_AXIS) {
            return Err(format!(
                "the shape {shape:?} overflows: it has too many cells."
            ));
        }
        if halo.iter().flatten().any(|&width| width > LONGEST_AXIS) {
            return Err(format!("the halo {halo:?} overflows: it is too wide."));
        }
        let images = (0..axes)
            .filter(|&axis| self.periodic[axis] && shape[axis] > 0)
            .map(|axis| halo[axis].map(|width| width.div_ceil(shape[axis])))
            .map(|[before, after]| before + 1 + after)
            .fold(1, usize::saturating_mul);
        if images > MOST_IMAGES {
            return Err(format!(
                "the halo {halo:?} wraps around the grid {shape:?} more than {MOST_IMAGES} times."
            ));
        }
        let order = &self.order[..axes];
        if (0..axes).any(|axis| !order.contains(&axis)) {
            return Err(format!(
                "the order {order:?} is no permutation: it must name each axis from 0 to {} once.",
                axes - 1
            ));
        }
        if self.placement.is_some()
            && matches!(self.division, Division::Owned(_) | Division::OnRank(_))
        {
            return Err(
                "a placement needs blocks, but `owned` or `on_rank` names the ranks.".into(),
            );
        }
        Ok(())
    }

    /// Any division that every rank can work out alone.
    pub(super) fn blocks(&self, ranks: usize) -> Result<Partition, String> {
        let even = |parts: [usize; AXES]| from_fn(|axis| Cuts::even(self.shape[axis], parts[axis]));
        let over = |divides: &dyn Fn(usize) -> bool| {
            let axes = self.order[..self.axes].iter().copied();
            let axes: Vec<_> = axes.filter(|&axis| divides(axis)).collect();
            if axes.is_empty() && ranks > 1 {
                return Err(format!(
                    "pencils leave a grid of one axis nothing to divide among {ranks} ranks."
                ));
            }
            Ok(even(choose_parts(self.shape, &axes, ranks)))
        };
        if let Division::Slabs(axis) | Division::Pencils(axis) = self.division {
            check_axis(axis, self.axes)?;
        }
        let cuts = match self.division {
            Division::Blocks => over(&|_| true)?,
            Division::Slabs(divided) => over(&|axis| axis == divided)?,
            Division::Pencils(whole) => over(&|axis| axis != whole)?,
            Division::Parts(parts) => even(parts),
            Division::Cuts(ref cuts) => self.bounds(cuts)?,
            Division::OnRank(rank) => return self.on_rank(rank, ranks),
            Division::Owned(_) => unreachable!("boxes are gathered from all ranks"),
        };
        let parts = cuts.each_ref().map(Cuts::parts);
        if parts.into_iter().try_fold(1, usize::checked_mul) != Some(ranks) {
            return Err(format!(
                "the parts {:?} do not multiply to the number of ranks, {ranks}.",
                &parts[..self.axes]
            ));
        }
        let placement = self
            .placement
            .as_deref()
            .map(|it| Placement::new(it, ranks));
        Ok(Partition::Blocks {
            cuts,
            placement: placement.transpose()?,
        })
    }

    fn bounds(&self, cuts: &[Vec<usize>; AXES]) -> Result<[Cuts; AXES], String> {
        let bounds: [_; AXES] =
            from_fn(|axis| [&[0], &cuts[axis][..], &[self.shape[axis]]].concat());
        match bounds.iter().position(|bounds| !bounds.is_sorted()) {
            Some(axis) => Err(format!(
                "the cuts {} along axis {axis} must ascend, and none may exceed its length, {}.",
                abridged(&cuts[axis]),
                self.shape[axis]
            )),
            None => Ok(bounds.map(Cuts::At)),
        }
    }

    fn on_rank(&self, rank: usize, ranks: usize) -> Result<Partition, String> {
        if rank >= ranks {
            return Err(format!(
                "`on_rank` names rank {rank}, but there are {ranks} ranks."
            ));
        }
        let (first, bricks) = (rank, vec![Brick::whole(self.shape)]);
        Ok(Partition::Boxes { first, bricks })
    }

    /// Each rank checks its own box against the rest, so that none does quadratic work.
    fn boxes(&self, mut bricks: Vec<Brick>, rank: usize) -> Result<Partition, String> {
        let whole = Brick::whole(self.shape);
        let show = |brick: &Brick| format!("{:?}", &brick.ranges::<AXES>()[..self.axes]);
        for (rank, brick) in bricks.iter_mut().enumerate() {
            if brick.is_empty() {
                // Its other ranges may be anything.
                *brick = Brick::EMPTY;
            } else if brick.meet(&whole) != Some(*brick) {
                let (brick, whole) = (show(brick), show(&whole));
                return Err(format!(
                    "rank {rank}'s box {brick} lies outside the grid {whole}."
                ));
            }
        }
        for other in (0..bricks.len()).filter(|&other| other != rank) {
            if let Some(both) = bricks[other].meet(&bricks[rank]).as_ref().map(show) {
                return Err(format!(
                    "the boxes of ranks {rank} and {other} overlap in {both}."
                ));
            }
        }
        let cells = bricks.iter().map(Brick::cells);
        let covered = cells.fold(0, usize::saturating_add);
        // More than all is an overlap, which the ranks concerned report.
        if covered < whole.cells() {
            return Err(format!(
                "the ranks' boxes leave a hole: they cover {covered} of the grid's {} cells.",
                whole.cells()
            ));
        }
        Ok(Partition::Boxes { first: 0, bricks })
    }

    pub(super) fn geometry(
        &self,
        partition: Partition,
        rank: usize,
        ranks: usize,
        digest: u64,
    ) -> Result<Geometry, String> {
        let owned = partition.brick_of(rank);
        let storage = Storage::new(owned, self.halo, self.padding, self.order);
        let storage = storage.ok_or_else(|| {
            format!(
                "the length of rank {rank}'s array overflows: it has {:?} cells, the halo {:?} and the padding {:?}.",
                &owned.extents()[..self.axes],
                &self.halo[..self.axes],
                &self.padding[..self.axes],
            )
        })?;
        Ok(Geometry {
            axes: self.axes,
            shape: self.shape,
            periodic: self.periodic,
            halo: self.halo,
            partition,
            rank,
            ranks,
            storage,
            digest,
        })
    }
}

pub(super) fn check_axis(axis: usize, axes: usize) -> Result<(), String> {
    if axis >= axes {
        return Err(format!(
            "there is no axis {axis}: the grid has axes 0 to {}.",
            axes - 1
        ));
    }
    Ok(())
}
