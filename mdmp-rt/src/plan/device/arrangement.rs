//! Where each leg lies in an exchange's buffer on the device.
//!
//! First come the messages to other ranks, then the rank's own, which is sent and received in one place, and then
//! those from other ranks. All counts are in cells, for one field.

use std::ops::Range;
use std::sync::Arc;

use mdmp_device::{Direction, Mover, Part};
use mdmp_engine::memory::StridedCopy;

use super::part;
use crate::plan::Leg;

pub(super) struct Arrangement {
    /// For each send, and for each receive, unless it is left out.
    places: [Vec<Option<Range<usize>>>; 2],
    pub(super) outgoing_end: usize,
    pub(super) incoming_start: usize,
    pub(super) len: usize,
    pub(super) pack: Mover,
    pub(super) unpack: Mover,
}

impl Arrangement {
    /// Packing also makes the copies `within` each field.
    pub(super) fn new(
        legs: &[Arc<[Leg]>; 2],
        rank: usize,
        (skips_own, within): (bool, &[StridedCopy]),
    ) -> Self {
        let cells = |is_own: bool| {
            legs[0]
                .iter()
                .filter(|it| (it.peer == rank) == is_own)
                .map(|it| it.selection.count())
                .sum::<usize>()
        };
        let own = cells(false)..cells(false) + if skips_own { 0 } else { cells(true) };
        let mut ends = [0, own.end];
        let places = [0, 1].map(|side| {
            let place = |leg: &Leg| {
                if leg.peer == rank {
                    return (!skips_own).then(|| own.clone());
                }
                ends[side] += leg.selection.count();
                Some(ends[side] - leg.selection.count()..ends[side])
            };
            Vec::from_iter(legs[side].iter().map(place))
        });
        let [pack, unpack] =
            [(0, Direction::Pack), (1, Direction::Unpack)].map(|(side, direction)| {
                let parts = legs[side]
                    .iter()
                    .zip(&places[side])
                    .filter_map(|(leg, at)| {
                        let mut part = part(&leg.selection, at.as_ref()?.start);
                        part.list.extend(
                            leg.repeats
                                .iter()
                                .map(|&(position, index)| [index, position]),
                        );
                        Some(part)
                    });
                let within = (side == 0).then(|| Part {
                    boxes: within.to_vec(),
                    is_within: true,
                    ..Part::default()
                });
                Mover::new(parts.chain(within).collect(), direction)
            });
        Self {
            places,
            outgoing_end: own.end,
            incoming_start: own.start,
            len: ends[1],
            pack,
            unpack,
        }
    }

    /// The sends (side 0) or the receives (side 1) that it holds, with their places.
    pub(super) fn placed<'a>(
        &'a self,
        legs: &'a [Arc<[Leg]>; 2],
        side: usize,
    ) -> impl Iterator<Item = (&'a Leg, Range<usize>)> {
        (legs[side].iter().zip(&self.places[side])).filter_map(|(leg, at)| Some((leg, at.clone()?)))
    }
}
