//! Where each leg lies in an exchange's buffer on the device.
//!
//! First come the messages to other ranks, then the rank's own, which is sent and received in one place, and then
//! those from other ranks. All counts are in cells, for one field.

use std::ops::Range;

use mdmp_device::{Direction, Mover, Part};
use mdmp_engine::memory::{StridedCopy, View};

use crate::plan::exchange::Own;
use crate::plan::leg::Leg;
use crate::plan::route::RawRoute;

pub(super) struct Arrangement {
    /// Among the sends, and among the receives, the number and the place of each leg that it holds.
    places: [Vec<(usize, Range<usize>)>; 2],
    /// The place of the rank's own message. What is sent ends with it, and what is received begins with it.
    pub(super) own: Range<usize>,
    pub(super) len: usize,
    pub(super) pack: Mover,
    pub(super) unpack: Mover,
}

impl Arrangement {
    /// For [`Own::Within`], packing also makes the route's local copies.
    pub(super) fn new(route: &RawRoute, way: Own) -> Self {
        let (legs, rank) = (route.legs(), route.channel.comm.rank());
        let cells = |is_own: bool| -> usize {
            let legs = legs[0].iter().filter(|it| (it.peer == rank) == is_own);
            legs.map(|it| it.count()).sum()
        };
        let is_packed = way == Own::Packed;
        let own = cells(false)..cells(false) + if is_packed { cells(true) } else { 0 };
        let mut ends = [0, own.end];
        let places = [0, 1].map(|side| {
            let place = |(nth, leg): (usize, &Leg)| {
                if leg.peer == rank {
                    return is_packed.then(|| (nth, own.clone()));
                }
                ends[side] += leg.count();
                Some((nth, ends[side] - leg.count()..ends[side]))
            };
            Vec::from_iter(legs[side].iter().enumerate().filter_map(place))
        });
        let [mut sent, received] = [0, 1].map(|side| {
            let places = places[side].iter();
            Vec::from_iter(places.map(|(nth, at)| part(&legs[side][*nth], at.start)))
        });
        sent.extend((way == Own::Within).then(|| Part {
            boxes: route.local_copies.clone(),
            is_within: true,
            ..Part::default()
        }));
        Self {
            places,
            own,
            len: ends[1],
            pack: Mover::new(sent, Direction::Pack),
            unpack: Mover::new(received, Direction::Unpack),
        }
    }

    /// The sends (side 0) or the receives (side 1) that it holds, with their places.
    pub(super) fn placed<'a>(
        &'a self,
        route: &'a RawRoute,
        side: usize,
    ) -> impl Iterator<Item = (&'a Leg, &'a Range<usize>)> {
        (self.places[side].iter()).map(move |(nth, at)| (&route.legs()[side][*nth], at))
    }
}

/// A leg as the kernel takes it, for a part of a message that begins at `start`.
fn part(leg: &Leg, start: usize) -> Part {
    /// A shorter run would leave most of a block's threads idle.
    const WORTH_A_BOX: usize = 256;
    let (mut boxes, mut list) = (Vec::new(), Vec::new());
    match leg.copies() {
        Some(copies) => boxes = copies.to_vec(),
        None => leg.for_each_run(1, |index, at, len| {
            if len < WORTH_A_BOX {
                return list.extend((0..len).map(|nth| [index + nth, at + nth]));
            }
            let (extents, order) = ([len, 1, 1, 1], [0, 1, 2, 3]);
            let [from, to] = [index, at].map(|start| View::dense(start, extents, order));
            boxes.push(StridedCopy::new(extents, from, to));
        }),
    }
    list.extend(leg.repeats.iter().map(|&(at, index)| [index, at]));
    Part {
        start,
        len: leg.count(),
        boxes,
        list,
        is_within: false,
    }
}
