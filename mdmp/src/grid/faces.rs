//! Plans a halo exchange: which cells go to whom.

use std::array::from_fn;
use std::collections::BTreeSet;
use std::ops::Range;

use mdmp_rt::extend::{AXES, Leg, StridedCopy, View};

use super::brick::{Brick, Margins, ROW_MAJOR};
use super::layout::Geometry;

/// Which parts of a halo are exchanged.
#[derive(Clone, Default)]
pub(super) struct Reach {
    pub(super) axes: Vec<usize>,
    /// Whether cells that lie outside along several axes are left out.
    pub(super) faces_only: bool,
    /// Whether a face goes on through the halos of the axes that are not exchanged.
    pub(super) wide_faces: bool,
}

/// One rank's part in a halo exchange.
#[derive(Default)]
pub(super) struct Faces {
    pub(super) sends: Vec<Leg>,
    pub(super) receives: Vec<Leg>,
    /// Its message to itself, around periodic axes, as copies straight into the halo.
    pub(super) local: Vec<StridedCopy>,
    /// The widths of the rim: the owned cells whose stencils reach what other ranks send.
    pub(super) rim: Margins,
}

/// Halo cells that one rank fills from one image of its box.
#[derive(Clone, Copy)]
struct Piece {
    halo: Brick,
    /// The same cells, as their owner names them.
    source: Brick,
    /// For each axis, whether it lies before (0) or after (1) the receiver's box.
    sides: [Option<usize>; AXES],
}

impl Piece {
    /// Extends it through the `other` halos, on the sides where both ranks have them.
    fn widen(&mut self, other: Margins, receiver: &Brick, owner: &Brick) {
        let margins: Margins = from_fn(|axis| {
            let (ours, theirs) = (receiver.range(axis), owner.range(axis));
            let are_level = [ours.start == theirs.start, ours.end == theirs.end];
            from_fn(|side| other[axis][side] * usize::from(are_level[side]))
        });
        (self.halo, self.source) = (self.halo.grown(margins), self.source.grown(margins));
    }
}

/// A piece along one axis.
#[derive(Clone)]
struct Stretch {
    halo: Range<isize>,
    /// From the owner's index to the receiver's.
    shift: isize,
    side: Option<usize>,
}

impl Faces {
    pub(super) fn plan(grid: &Geometry, reach: &Reach) -> Self {
        let (storage, mut faces) = (&grid.storage, Self::default());
        if storage.owned.is_empty() {
            return faces;
        }
        // The halos of the axes that are exchanged, and those of the others.
        let [halo, other]: [Margins; 2] = [true, false].map(|is_exchanged| {
            let has = |axis| usize::from(reach.axes.contains(&axis) == is_exchanged);
            from_fn(|axis| grid.halo[axis].map(|width| width * has(axis)))
        });
        let between = |receiver: &Brick, owner: &Brick| {
            let mut pieces = pieces(grid, halo, receiver, owner);
            for piece in pieces.iter_mut().filter(|_| reach.wide_faces) {
                piece.widen(other, receiver, owner);
            }
            pieces.retain(|piece| !reach.faces_only || piece.sides.iter().flatten().count() == 1);
            pieces
        };

        for peer in neighbours(grid, halo.map(|[before, after]| [after, before])) {
            let pieces = between(&grid.partition.brick_of(peer), &storage.owned);
            let bricks = pieces.iter().map(|piece| piece.source);
            faces.sends.extend(leg(grid, peer, bricks));
        }
        let mut remote = Vec::new();
        for peer in neighbours(grid, halo) {
            let pieces = between(&storage.owned, &grid.partition.brick_of(peer));
            let bricks = pieces.iter().map(|piece| piece.halo);
            faces.receives.extend(leg(grid, peer, bricks));
            if peer != grid.rank {
                remote.extend(pieces);
            }
        }
        let copy = |it: &Piece| (it.halo).copy(storage.view(&it.source), storage.view(&it.halo));
        faces.local = paired(between(&storage.owned, &storage.owned).iter().map(copy));
        faces.rim = rim(remote, halo, storage.order);
        faces
    }
}

/// The ranks that own cells within `margins` of this rank's, itself included.
fn neighbours(grid: &Geometry, margins: Margins) -> BTreeSet<usize> {
    let region = grid.storage.owned.grown(margins);
    let wrapped: [_; AXES] = from_fn(|axis| {
        let (range, len) = (region.range(axis), grid.shape[axis].cast_signed());
        if !grid.periodic[axis] {
            return vec![range];
        }
        let start = range.start.rem_euclid(len);
        let end = start + (range.end - range.start).min(len);
        vec![start..end, start - len..end - len]
    });
    let mut ranks = BTreeSet::new();
    for ranges in combinations(&wrapped, ROW_MAJOR) {
        let region = Brick::from_ranges(ranges.map(Clone::clone));
        grid.partition.for_each_owner(&region, |rank, _| {
            ranks.insert(rank);
        });
    }
    ranks
}

/// What `owner` holds of `receiver`'s halo. Both ranks get the same list, which orders the message.
fn pieces(grid: &Geometry, halo: Margins, receiver: &Brick, owner: &Brick) -> Vec<Piece> {
    let held = receiver.grown(halo);
    let stretches: [Vec<Stretch>; AXES] = from_fn(|axis| {
        let len = grid.shape[axis].cast_signed();
        let zones = [
            (Some(0), held.start[axis]..receiver.start[axis]),
            (Some(1), receiver.end[axis]..held.end[axis]),
            (None, receiver.range(axis)),
        ];
        let images = |(side, zone): (Option<usize>, Range<isize>)| {
            let turns = if grid.periodic[axis] {
                zone.start.div_euclid(len)..=(zone.end - 1).div_euclid(len)
            } else {
                0..=0
            };
            turns.map(move |turn| {
                let shift = turn * len;
                let (start, end) = (owner.start[axis] + shift, owner.end[axis] + shift);
                let halo = start.max(zone.start)..end.min(zone.end);
                Stretch { halo, shift, side }
            })
        };
        let stretches = zones.into_iter().flat_map(images);
        stretches.filter(|it| !it.halo.is_empty()).collect()
    });
    let piece = |stretches: [&Stretch; AXES]| {
        let halo = Brick::from_ranges(stretches.map(|it| it.halo.clone()));
        Piece {
            halo,
            source: halo.moved(stretches.map(|it| -it.shift)),
            sides: stretches.map(|it| it.side),
        }
    };
    let all = combinations(&stretches, grid.storage.order).map(piece);
    all.filter(|piece| piece.sides != [None; AXES]).collect()
}

/// Every choice of one item for each axis.
fn combinations<T>(
    items: &[Vec<T>; AXES],
    order: [usize; AXES],
) -> impl Iterator<Item = [&T; AXES]> {
    let choices = Brick::whole(items.each_ref().map(Vec::len)).indices(order);
    choices.map(|choice| from_fn(|axis| &items[axis][choice[axis].cast_unsigned()]))
}

/// The message that holds these boxes of the array, one after another, if there are any.
fn leg(grid: &Geometry, peer: usize, bricks: impl Iterator<Item = Brick>) -> Option<Leg> {
    let mut start = 0;
    let copies = paired(bricks.map(|brick| {
        let packed = View::dense(start, brick.extents(), grid.storage.order);
        start += brick.cells();
        brick.copy(grid.storage.view(&brick), packed)
    }));
    (start > 0).then(|| Leg::of_copies(peer, copies, start))
}

/// Joins opposite faces across the fastest axis, which follow each other in a list of pieces.
fn paired(copies: impl Iterator<Item = StridedCopy>) -> Vec<StridedCopy> {
    let (mut copies, mut joined) = (copies.peekable(), Vec::new());
    while let Some(copy) = copies.next() {
        let pair = copies.peek().and_then(|next| copy.paired_with(next));
        if pair.is_some() {
            copies.next();
        }
        joined.push(pair.unwrap_or(copy));
    }
    joined
}

/// A cell reaches a piece only if it is near every side that the piece lies beyond, so the rim
/// needs just one of them. The slowest axis is best: it leaves rows whole.
fn rim(mut remote: Vec<Piece>, halo: Margins, order: [usize; AXES]) -> Margins {
    let mut rim = [[0; 2]; AXES];
    remote.sort_by_key(|piece| piece.sides.iter().flatten().count());
    for piece in remote {
        let beyond = |axis: usize| Some((axis, piece.sides[axis]?));
        let mut sides = order.into_iter().filter_map(beyond);
        if sides.clone().all(|(axis, side)| rim[axis][side] == 0)
            && let Some((axis, side)) = sides.next()
        {
            rim[axis][side] = halo[axis][side];
        }
    }
    rim
}
