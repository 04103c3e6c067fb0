//! Plans a transpose: intersects this rank's boxes with the other layout's.

use std::sync::Arc;

use mdmp_rt::Element;
use mdmp_rt::extend::{
    AXES, Channel, Course, Leg, LocalBox, Passage, Required, Route, StridedCopy, Tiles, Tiling,
    View,
};

use super::brick::Brick;
use super::layout::Geometry;
use super::storage::Storage;

/// The tiles that may be on their way from a rank, and as many to it.
const TILES_IN_FLIGHT: usize = 3;

/// One rank's part in a transpose. Messages have their axes in the source's order, so a sender
/// copies rows, and a receiver permutes from memory that is still in a cache.
pub(super) struct Moves<'a> {
    pub(super) sends: Shares<'a>,
    pub(super) receives: Shares<'a>,
}

/// The parts of a box that each rank owns in the other layout. They are worked out, not listed,
/// since there may be one for every rank.
pub(super) struct Shares<'a> {
    pub(super) cells: Brick,
    ours: &'a Storage,
    theirs: &'a Geometry,
    is_source: bool,
}

impl Shares<'_> {
    /// For the part of each other rank.
    fn map<R>(&self, mut each: impl FnMut(usize, &Brick) -> R) -> Vec<R> {
        let mut all = Vec::new();
        (self.theirs.partition).for_each_owner(&self.cells, |peer, brick| {
            if peer != self.theirs.rank {
                all.push(each(peer, &brick));
            }
        });
        all
    }

    /// The part that stays on this rank.
    fn local(&self) -> Option<Brick> {
        self.cells.meet(&self.theirs.storage.owned)
    }

    /// The copy of a box into a message, at `start`. Unpacking runs it backwards.
    fn packing(&self, brick: &Brick, start: usize) -> StridedCopy {
        let theirs = &self.theirs.storage;
        let source = if self.is_source { self.ours } else { theirs };
        let message = View::dense(start, brick.extents(), source.order);
        self.ours.packing(brick, message, self.is_source)
    }

    fn leg(&self, peer: usize, brick: &Brick) -> Leg {
        Leg::of_copies(peer, vec![self.packing(brick, 0)], brick.cells())
    }

    /// One message for each other rank.
    pub(super) fn legs(&self) -> Vec<Leg> {
        self.map(|peer, brick| self.leg(peer, brick))
    }

    /// One message for all other ranks, in their order, and its number of cells for each.
    fn bulk(&self) -> (Leg, Vec<usize>) {
        let (mut counts, mut copies, mut len) = (vec![0; self.theirs.ranks], Vec::new(), 0);
        let mut shares = self.map(|peer, brick| (peer, *brick));
        shares.sort_unstable_by_key(|&(peer, _)| peer);
        for (peer, brick) in shares {
            copies.push(self.packing(&brick, len));
            counts[peer] = brick.cells();
            len += brick.cells();
        }
        (Leg::of_copies(Leg::BULK, copies, len), counts)
    }

    /// All the cells, in a message that has the shape of the array.
    fn image(&self) -> Leg {
        let view = (!self.cells.is_empty()).then(|| self.ours.view(&self.cells));
        let copy = view.map(|it| self.cells.copy(it, it));
        Leg::of_copies(Leg::BULK, Vec::from_iter(copy), self.ours.len)
    }

    fn passages(&self, tiling: impl Fn(&Brick) -> Tiling) -> Vec<Passage> {
        // A regular layout has only a few sizes of box, in long runs.
        let mut last: Option<([usize; AXES], Arc<Tiles>)> = None;
        self.map(|peer, brick| {
            let (View { start, strides }, extents) = (self.ours.view(brick), brick.extents());
            last.take_if(|(known, _)| !known.iter().eq(&extents));
            let (_, tiles) = last.get_or_insert_with(|| {
                let tiling = tiling(brick);
                (extents, Arc::new(Tiles { strides, tiling }))
            });
            let tiles = Arc::clone(tiles);
            Passage { peer, start, tiles }
        })
    }
}

impl<'a> Moves<'a> {
    /// The moves of some of the grid's cells.
    pub(super) fn within(from: &'a Geometry, to: &'a Geometry, cells: &Brick) -> Self {
        let shares = |ours: &'a Geometry, theirs, is_source| Shares {
            cells: ours.storage.owned.meet(cells).unwrap_or(Brick::EMPTY),
            ours: &ours.storage,
            theirs,
            is_source,
        };
        Self {
            sends: shares(from, to, true),
            receives: shares(to, from, false),
        }
    }

    fn sides(&self) -> [&Shares<'a>; 2] {
        [&self.sends, &self.receives]
    }

    /// A route with these sends and receives.
    pub(super) fn route<T: Element>(&self, channel: Channel, legs: [Vec<Leg>; 2]) -> Route<T> {
        let required = self.sides().map(|it| Required::Exactly(it.ours.len));
        let axes = self.sides().map(|it| it.ours.axes(it.theirs.axes));
        Route::new(channel, legs, required).with_axes(axes)
    }

    /// The cells that stay on this rank, from the source straight to the destination.
    pub(super) fn local_copy(&self) -> Option<StridedCopy> {
        let brick = self.sends.local()?;
        let [from, to] = self.sides().map(|it| it.ours.view(&brick));
        Some(brick.copy(from, to))
    }

    /// A route with these legs for the other ranks, and the message to this rank itself.
    fn with_local<T: Element>(&self, channel: Channel, mut legs: [Vec<Leg>; 2]) -> Route<T> {
        for (legs, side) in legs.iter_mut().zip(self.sides()) {
            legs.extend(side.local().map(|brick| side.leg(side.theirs.rank, &brick)));
        }
        (self.route(channel, legs)).with_local_copies(self.local_copy())
    }

    pub(super) fn by_pairs<T: Element>(&self, channel: Channel) -> Route<T> {
        self.with_local(channel, self.sides().map(Shares::legs))
    }

    /// Collective.
    pub(super) fn by_alltoall<T: Element>(&self, channel: Channel) -> Route<T> {
        let [(send, sent), (receive, received)] = self.sides().map(Shares::bulk);
        (self.with_local(channel, [vec![send], vec![receive]])).with_alltoall([sent, received])
    }

    /// In tiles of at most `tile` cells. Collective.
    pub(super) fn by_pipeline<T: Element>(&self, channel: Channel, tile: usize) -> Route<T> {
        let legs = self.sides().map(|it| vec![it.image()]);
        self.route(channel, legs).with_pipeline(self.course(tile))
    }

    fn course(&self, tile: usize) -> Course {
        let (from, to) = (self.sends.ours, self.receives.ours);
        let tiling = |brick: &Brick| Tiling::new(brick.extents(), from.order, to.order, tile);
        Course {
            sends: self.sends.passages(tiling),
            receives: self.receives.passages(tiling),
            local: self.sends.local().map(|brick| LocalBox {
                from: from.view(&brick),
                to: to.view(&brick),
                tiling: tiling(&brick),
            }),
            in_flight: TILES_IN_FLIGHT * tile,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::super::faces::{Faces, Reach};
    use super::super::spec::{Division, Spec};
    use super::*;

    /// With `--nocapture` it shows how long each took.
    #[test]
    fn one_rank_of_100_000_plans_for_its_own_peers_only() {
        let (ranks, rank) = (100_000, 54_321);
        let layout = |division, order| {
            let mut spec = Spec::new(3, [100_000, 100_000, 10_000, 1]);
            (spec.division, spec.order) = (division, order);
            (spec.halo, spec.periodic) =
                ([[2; 2], [2; 2], [2; 2], [0; 2]], [true, true, true, false]);
            spec.geometry(spec.blocks(ranks).unwrap(), rank, ranks, 0)
                .unwrap()
        };
        let parts = |[x, y, z]: [usize; 3]| Division::Parts([x, y, z, 1]);
        for (name, from, to, peers) in [
            (
                "x to y pencils",
                parts([1, 250, 400]),
                parts([250, 1, 400]),
                249,
            ),
            (
                "x to z pencils",
                Division::Pencils(0),
                Division::Pencils(2),
                2 * 320,
            ),
            (
                "blocks to pencils",
                parts([40, 50, 50]),
                parts([1, 250, 400]),
                40,
            ),
            (
                "x to y slabs",
                Division::Slabs(0),
                Division::Slabs(1),
                ranks - 1,
            ),
        ] {
            let began = Instant::now();
            let (from, to) = (layout(from, [2, 1, 0, 3]), layout(to, [0, 1, 2, 3]));
            let moves = Moves::within(&from, &to, &Brick::whole(from.shape));
            let course = moves.course(1 << 15);
            let reach = Reach {
                axes: vec![0, 1, 2],
                ..Reach::default()
            };
            let faces = Faces::plan(&from, &reach);
            println!(
                "{name}, {} peers, and a halo: {:?}",
                course.sends.len(),
                began.elapsed()
            );

            assert!(course.sends.len() <= peers, "{name}");
            assert!(matches!(faces.sends.len(), 5 | 9 | 26), "{name}");
            for (shares, grid) in [(&moves.sends, &from), (&moves.receives, &to)] {
                let cells: usize = shares.map(|_, brick| brick.cells()).iter().sum();
                assert_eq!(
                    cells + shares.local().map_or(0, |it| it.cells()),
                    grid.storage.owned.cells()
                );
            }
        }
    }
}
