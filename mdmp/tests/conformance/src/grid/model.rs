//! Random layouts, and what every cell of their arrays should hold, worked out the slow way.

use std::array::from_fn;
use std::ops::Range;

use fastrand::Rng;
use mdmp::grid::Layout;
use mdmp::prelude::*;

pub type Cells<const D: usize> = [Range<isize>; D];

/// A layout, and an account of it that does not come from the layout.
#[derive(Debug)]
pub struct Model<const D: usize> {
    pub layout: Layout<D>,
    pub shape: [usize; D],
    /// Each rank's cells.
    pub boxes: Vec<Cells<D>>,
    pub halo: [[usize; 2]; D],
    pub periodic: [bool; D],
    pub order: [usize; D],
    padding: [[usize; 2]; D],
    rank: usize,
}

/// What a place in a rank's array is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place<const D: usize> {
    Owned([isize; D]),
    Halo([isize; D]),
    Padding,
}

pub fn random_shape<const D: usize>(rng: &mut Rng) -> [usize; D] {
    let most = [40, 14, 8, 5][D - 1];
    from_fn(|_| rng.usize(1..=most))
}

impl<const D: usize> Model<D> {
    /// All ranks must pass generators in the same state.
    pub fn random(comm: &Comm, rng: &mut Rng, shape: [usize; D]) -> Self {
        let (rank, ranks) = (comm.rank(), comm.size());
        let mut builder = Layout::builder(comm, shape);
        let whole: Cells<D> = shape.map(|len| 0..len as isize);
        let boxes = match rng.u8(..8) {
            0 => {
                let root = rng.usize(..ranks);
                builder = builder.on_rank(root);
                let of = |rank| {
                    if rank == root {
                        whole.clone()
                    } else {
                        from_fn(|_| 0..0)
                    }
                };
                (0..ranks).map(of).collect()
            }
            1 | 2 => {
                let boxes = bisect(rng, whole, ranks);
                builder = builder.owned(boxes[rank].clone());
                boxes
            }
            kind => {
                let (parts, even) = (factors::<D>(rng, ranks), kind < 6);
                let cuts: [_; D] = from_fn(|axis| cuts(rng, shape[axis], parts[axis], even));
                builder = if even {
                    builder.parts(parts)
                } else {
                    builder.cuts(cuts.each_ref().map(|bounds| &bounds[1..bounds.len() - 1]))
                };
                let mut placement = Vec::from_iter(0..ranks);
                if rng.bool() {
                    rng.shuffle(&mut placement);
                    builder = builder.placement(&placement);
                }
                let mut boxes = vec![whole; ranks];
                for (block, &rank) in placement.iter().enumerate() {
                    let place = unravel(block, parts, from_fn(|axis| axis));
                    let bound = |axis: usize, end| cuts[axis][place[axis] + end] as isize;
                    boxes[rank] = from_fn(|axis| bound(axis, 0)..bound(axis, 1));
                }
                boxes
            }
        };
        let mut order = from_fn(|axis| axis);
        rng.shuffle(&mut order);
        let widest = if D == 4 { 2 } else { 3 };
        let halo = from_fn(|_| from_fn(|_| rng.usize(..=widest)));
        let periodic = from_fn(|_| rng.bool());
        let mut own = Rng::with_seed(rng.u64(..) ^ rank as u64);
        let padding = from_fn(|_| from_fn(|_| own.usize(..5).saturating_sub(2)));
        let builder = builder.order(order).halo_sides(halo).padding(padding);
        Self {
            layout: builder.periodic(periodic).build().unwrap(),
            shape,
            boxes,
            halo,
            periodic,
            order,
            padding,
            rank,
        }
    }

    /// This rank's array, place by place.
    pub fn places(&self) -> Vec<Place<D>> {
        let owned = &self.boxes[self.rank];
        if owned.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let held = self.held(self.rank);
        let extents: [_; D] =
            from_fn(|axis| held[axis].len() + self.padding[axis].iter().sum::<usize>());
        let place = |at| {
            let corner = unravel(at, extents, self.order);
            let index = from_fn(|axis| {
                held[axis].start + corner[axis] as isize - self.padding[axis][0] as isize
            });
            match (contains(owned, index), contains(&held, index)) {
                (true, _) => Place::Owned(index),
                (false, true) => Place::Halo(index),
                (false, false) => Place::Padding,
            }
        };
        (0..extents.iter().product()).map(place).collect()
    }

    /// A rank's cells with their halo.
    pub fn held(&self, rank: usize) -> Cells<D> {
        let owned = &self.boxes[rank];
        if owned.iter().any(Range::is_empty) {
            return from_fn(|_| 0..0);
        }
        from_fn(|axis| {
            let [before, after] = self.halo[axis].map(|width| width as isize);
            owned[axis].start - before..owned[axis].end + after
        })
    }

    /// The cell of the grid that an index stands for, if there is one.
    pub fn wrap(&self, index: [isize; D]) -> Option<[isize; D]> {
        let shape = self.shape.map(|len| len as isize);
        let wrapped = from_fn(|axis| {
            if self.periodic[axis] {
                index[axis].rem_euclid(shape[axis])
            } else {
                index[axis]
            }
        });
        contains(&shape.map(|len| 0..len), wrapped).then_some(wrapped)
    }

    /// An array with `value` in each owned cell, and `other` elsewhere.
    pub fn field<T: Copy>(&self, value: impl Fn([isize; D]) -> T, other: T) -> Vec<T> {
        let fill = |place| {
            if let Place::Owned(index) = place {
                value(index)
            } else {
                other
            }
        };
        self.places().into_iter().map(fill).collect()
    }
}

/// A number that no other cell has, in this round or any other.
pub fn name<const D: usize>(round: usize, index: [isize; D]) -> i64 {
    index
        .iter()
        .fold(round as i64 + 1, |name, &i| name * 1000 + i as i64)
}

pub fn contains<const D: usize>(cells: &Cells<D>, index: [isize; D]) -> bool {
    std::iter::zip(cells, index).all(|(range, i)| range.contains(&i))
}

pub fn indices<const D: usize>(cells: Cells<D>) -> impl Iterator<Item = [isize; D]> {
    let extents = cells.each_ref().map(ExactSizeIterator::len);
    (0..extents.iter().product()).map(move |at| {
        let corner = unravel(at, extents, from_fn(|axis| axis));
        from_fn(|axis| cells[axis].start + corner[axis] as isize)
    })
}

fn unravel<const D: usize>(mut at: usize, extents: [usize; D], order: [usize; D]) -> [usize; D] {
    let mut corner = [0; D];
    for axis in order.into_iter().rev() {
        (corner[axis], at) = (at % extents[axis], at / extents[axis]);
    }
    corner
}

fn factors<const D: usize>(rng: &mut Rng, mut ranks: usize) -> [usize; D] {
    let mut parts = [1; D];
    while let Some(prime) = (2..=ranks).find(|&factor| ranks.is_multiple_of(factor)) {
        parts[rng.usize(..D)] *= prime;
        ranks /= prime;
    }
    parts
}

/// Where each part begins, and where the last ends.
fn cuts(rng: &mut Rng, len: usize, parts: usize, even: bool) -> Vec<usize> {
    let mut sizes = vec![0; parts];
    let favourite = rng.usize(..parts);
    for cell in 0..len {
        let uneven = if rng.bool() {
            favourite
        } else {
            rng.usize(..parts)
        };
        sizes[if even { cell % parts } else { uneven }] += 1;
    }
    (0..=parts).map(|part| sizes[..part].iter().sum()).collect()
}

/// Boxes whose cuts do not line up, in any order. Some may be empty.
fn bisect<const D: usize>(rng: &mut Rng, whole: Cells<D>, ranks: usize) -> Vec<Cells<D>> {
    let mut boxes = vec![whole];
    while boxes.len() < ranks {
        let (nth, axis) = (rng.usize(..boxes.len()), rng.usize(..D));
        let mut other = boxes[nth].clone();
        let cut = rng.isize(other[axis].start..=other[axis].end);
        (boxes[nth][axis].end, other[axis].start) = (cut, cut);
        boxes.push(other);
    }
    rng.shuffle(&mut boxes);
    boxes
}

/// Runs a check that is generic over the number of axes, a few times for each.
macro_rules! in_each_dimension {
    ($comm:expr, $rounds:expr, $check:ident) => {
        let mut rng = fastrand::Rng::with_seed(u64::from(line!()) << 8 | $comm.size() as u64);
        for _ in 0..$rounds {
            $check::<1>($comm, &mut rng);
            $check::<2>($comm, &mut rng);
            $check::<3>($comm, &mut rng);
            $check::<4>($comm, &mut rng);
        }
    };
}
pub(crate) use in_each_dimension;
