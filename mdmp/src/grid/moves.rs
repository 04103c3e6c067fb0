//! Plans a transpose: intersects this rank's boxes with the other layout's.

use std::sync::Arc;

use mdmp_rt::extend::{
    AXES, Course, Leg, LocalBox, Passage, Required, Requirements, Selection, StridedCopy, Tiles,
    Tiling, View,
};

use super::brick::Brick;
use super::layout::Geometry;
use super::storage::Storage;

/// One rank's part in a transpose. Messages have their axes in the source's order, so a sender
/// copies rows, and a receiver permutes from memory that is still in a cache.
pub(super) struct Moves<'a> {
    from: &'a Storage,
    to: &'a Storage,
    pub(super) sends: Shares<'a>,
    pub(super) receives: Shares<'a>,
    pub(super) local: Option<Brick>,
}

/// The parts of a box that other ranks own in the other layout. They are worked out, not listed,
/// since there may be one for every rank.
pub(super) struct Shares<'a> {
    cells: Brick,
    theirs: &'a Geometry,
}

impl Shares<'_> {
    pub(super) fn map<R>(&self, mut each: impl FnMut(usize, &Brick) -> R) -> Vec<R> {
        let Geometry {
            partition, rank, ..
        } = self.theirs;
        let mut all = Vec::new();
        partition.for_each_owner(&self.cells, |peer, brick| {
            if peer != *rank {
                all.push(each(peer, &brick));
            }
        });
        all
    }
}

impl<'a> Moves<'a> {
    pub(super) fn plan(from: &'a Geometry, to: &'a Geometry) -> Self {
        Self::within(from, to, &Brick::whole(from.shape))
    }

    /// The moves of some of the grid's cells.
    pub(super) fn within(from: &'a Geometry, to: &'a Geometry, cells: &Brick) -> Self {
        let owned = |grid: &Geometry| grid.storage.owned.meet(cells).unwrap_or(Brick::EMPTY);
        let shares = |ours, theirs| Shares {
            cells: owned(ours),
            theirs,
        };
        Self {
            from: &from.storage,
            to: &to.storage,
            sends: shares(from, to),
            receives: shares(to, from),
            local: owned(from).meet(&owned(to)),
        }
    }

    /// How many cells leave this rank, and arrive.
    pub(super) fn travelling(&self) -> usize {
        let local = self.local.as_ref().map_or(0, Brick::cells);
        self.sends.cells.cells() - local + (self.receives.cells.cells() - local)
    }

    pub(super) fn requirements(&self) -> Requirements {
        Requirements {
            source: Required::Exactly(self.from.len),
            destination: Required::Exactly(self.to.len),
            joint: None,
            axes: Some([self.from, self.to].map(|it| it.axes(self.sends.theirs.axes))),
        }
    }

    /// One message to each other rank, and one from each.
    pub(super) fn legs(&self) -> [Vec<Leg>; 2] {
        let legs = |shares: &Shares<'_>, copy: fn(&Self, &Brick, usize) -> StridedCopy| {
            shares.map(|peer, brick| {
                Leg::new(
                    peer,
                    Selection::of_copies([copy(self, brick, 0)], brick.cells()),
                )
            })
        };
        [
            legs(&self.sends, Self::source_copy),
            legs(&self.receives, Self::destination_copy),
        ]
    }

    fn packed(&self, brick: &Brick, start: usize) -> View {
        View::dense(start, brick.extents(), self.from.order)
    }

    /// The copy of a box of the source into a message, at `start`.
    pub(super) fn source_copy(&self, brick: &Brick, start: usize) -> StridedCopy {
        StridedCopy::new(
            brick.extents(),
            self.from.view(brick),
            self.packed(brick, start),
        )
    }

    /// The same for the destination. Unpacking runs it backwards.
    pub(super) fn destination_copy(&self, brick: &Brick, start: usize) -> StridedCopy {
        StridedCopy::new(
            brick.extents(),
            self.packed(brick, start),
            self.to.view(brick),
        )
        .reversed()
    }

    /// From the source straight to the destination.
    pub(super) fn local_copy(&self, brick: &Brick) -> StridedCopy {
        StridedCopy::new(brick.extents(), self.from.view(brick), self.to.view(brick))
    }

    /// The same moves in tiles of at most `tile` cells, with room for `in_flight` cells in flight.
    pub(super) fn course(&self, tile: usize, in_flight: usize) -> Course {
        let tiling =
            |brick: &Brick| Tiling::new(brick.extents(), self.from.order, self.to.order, tile);
        let passages = |shares: &Shares<'_>, storage: &Storage| {
            // A regular layout has only a few sizes of box, in long runs.
            let mut last: Option<([usize; AXES], Arc<Tiles>)> = None;
            shares.map(|peer, brick| {
                let (View { start, strides }, extents) = (storage.view(brick), brick.extents());
                last.take_if(|(known, _)| !known.iter().eq(&extents));
                let (_, tiles) = last.get_or_insert_with(|| {
                    let tiling = tiling(brick);
                    (extents, Arc::new(Tiles { strides, tiling }))
                });
                let tiles = Arc::clone(tiles);
                Passage { peer, start, tiles }
            })
        };
        Course {
            sends: passages(&self.sends, self.from),
            receives: passages(&self.receives, self.to),
            local: self.local.map(|brick| LocalBox {
                from: self.from.view(&brick),
                to: self.to.view(&brick),
                tiling: tiling(&brick),
            }),
            in_flight,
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
            let moves = Moves::plan(&from, &to);
            let course = moves.course(1 << 15, 1 << 17);
            let reach = Reach {
                axes: [true; 4],
                corners: true,
                wide_faces: false,
            };
            let faces = Faces::plan(&from, reach);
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
                    cells + moves.local.as_ref().map_or(0, Brick::cells),
                    grid.storage.owned.cells()
                );
            }
        }
    }
}
