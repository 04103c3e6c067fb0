//! From a call to MPI's arguments.

use std::ffi::c_int;
use std::ops::Range;

use crate::collective::Problem;
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Edge, Reduction, Rooted, Shape, Spec};
use crate::element::Scalar;
use crate::op::Name;
use crate::transport::mpi::{Arithmetic, Blocks, Collective, Number, Operation};

/// Libraries overflow in their own sums of counts, so these must stay well inside an `int`.
const LONGEST: usize = 1 << 30;

/// `None` if the call should be portable, which follows only from what all ranks know.
pub(super) fn collective(
    spec: &Spec,
    rank: usize,
    size: usize,
) -> Result<Option<Collective>, Problem> {
    let (shape, scalar) = (&spec.shape, spec.scalar);
    let is_mixed = matches!(shape, Shape::Edges(edges) if edges.is_mixed);
    let blocks = match shape {
        Shape::Bcast { .. } | Shape::Reduction { .. } => 1,
        _ if shape.is_even() => size,
        _ => 1,
    };
    let is_plain = scalar.size > 0 && scalar.validate.is_none();
    if !(is_plain || is_mixed || *shape == Shape::Barrier)
        || shape.shared_len(size).saturating_mul(blocks) > LONGEST
    {
        return Ok(None);
    }
    let (number, op) = match *shape {
        Shape::Reduction { op, .. } => match op.and_then(|op| arithmetic(op, scalar)) {
            Some(both) => both,
            None => return Ok(None),
        },
        _ if is_mixed => (Number::U8, Arithmetic::Sum),
        _ => (word(scalar), Arithmetic::Sum),
    };
    let operation = Counter(number).operation(shape, op, rank, size).ok_or_else(|| {
        format!(
            "has a buffer above {} GiB, which is more than MPI's uneven collectives can count. Use the portable engine.",
            2 * number.size()
        )
    })?;
    Ok(Some(Collective { operation, number }))
}

/// The widest integer that a scalar is a whole number of, for data that is only moved.
fn word(scalar: &Scalar) -> Number {
    let mut words = [Number::U64, Number::U32, Number::U16].into_iter();
    let word = words.find(|word| scalar.size.is_multiple_of(word.size()));
    word.unwrap_or(Number::U8)
}

/// MPI's operator, where it means the same as ours. It does not for the least or greatest float,
/// because of NaN, and libraries saturate narrow integers and compare unsigned ones as signed.
fn arithmetic(op: Name, scalar: &Scalar) -> Option<(Number, Arithmetic)> {
    let op = match op {
        Name::Sum => Arithmetic::Sum,
        Name::Prod => Arithmetic::Prod,
        Name::Min => Arithmetic::Min,
        Name::Max => Arithmetic::Max,
        Name::BitAnd => Arithmetic::BitAnd,
        Name::BitOr => Arithmetic::BitOr,
        Name::BitXor => Arithmetic::BitXor,
        Name::And | Name::Or | Name::MinLoc | Name::MaxLoc => return None,
    };
    let compares = matches!(op, Arithmetic::Min | Arithmetic::Max);
    let number = match ((scalar.name)(), scalar.size, compares) {
        ("f32", _, false) => Number::F32,
        ("f64", _, false) => Number::F64,
        ("i32" | "isize", 4, true) => Number::I32,
        ("i64" | "isize", 8, true) => Number::I64,
        // Unsigned arithmetic wraps to the same bits, and signed overflow is undefined in C.
        ("u32" | "i32" | "usize" | "isize", 4, false) => Number::U32,
        ("u64" | "i64" | "usize" | "isize", 8, false) => Number::U64,
        _ => return None,
    };
    Some((number, op))
}

/// Turns lengths into counts. Each method gives `None` if one is too large.
struct Counter(Number);

impl Counter {
    fn count(&self, len: usize) -> Option<c_int> {
        (len / self.0.size()).try_into().ok()
    }

    fn ranges(&self, ranges: impl Iterator<Item = Range<usize>>) -> Option<Blocks> {
        let mut blocks = Blocks::default();
        for range in ranges {
            self.count(range.end)?;
            blocks.counts.push(self.count(range.len())?);
            blocks.starts.push(self.count(range.start)?);
        }
        Some(blocks)
    }

    fn operation(
        &self,
        shape: &Shape,
        op: Arithmetic,
        rank: usize,
        size: usize,
    ) -> Option<Operation> {
        let blocks = |cuts: &Cuts| self.ranges((0..size).map(|block| cuts.block(block)));
        let own = |cuts: &Cuts| self.count(cuts.block(rank).len());
        let uneven = |rooted: &Rooted| match *rooted {
            Rooted::All(ref cuts) => Some((own(cuts)?, blocks(cuts)?)),
            Rooted::Own(len) | Rooted::Even(len) => Some((self.count(len)?, Blocks::default())),
        };
        let edges = |edges: &[Edge]| {
            self.ranges(
                edges
                    .iter()
                    .map(|it| it.start..it.start + it.scalar.bytes(it.len)),
            )
        };
        Some(match *shape {
            Shape::Barrier => Operation::Barrier,
            Shape::Bcast { root, len } => Operation::Bcast(self.count(len)?, root as c_int),
            Shape::Gather { root, ref blocks } => match (uneven(blocks)?, shape.is_even()) {
                ((own, _), true) => Operation::Gather(own, root as c_int),
                ((own, all), false) => Operation::Gatherv(own, all, root as c_int),
            },
            Shape::Scatter { root, ref blocks } => match (uneven(blocks)?, shape.is_even()) {
                ((own, _), true) => Operation::Scatter(own, root as c_int),
                ((own, all), false) => Operation::Scatterv(all, own, root as c_int),
            },
            Shape::Allgather(ref cuts) if shape.is_even() => Operation::Allgather(own(cuts)?),
            Shape::Allgather(ref cuts) => Operation::Allgatherv(own(cuts)?, blocks(cuts)?),
            Shape::Alltoall { ref send, .. } if shape.is_even() => Operation::Alltoall(own(send)?),
            Shape::Alltoall {
                ref send,
                ref receive,
            } => Operation::Alltoallv(blocks(send)?, blocks(receive)?),
            Shape::Edges(ref all) => match (edges(&all.send)?, edges(&all.receive)?) {
                (send, receive) if all.are_neighbours => {
                    Operation::NeighborAlltoallv(send, receive)
                }
                (send, receive) => Operation::Alltoallv(send, receive),
            },
            Shape::Reduction { ref kind, len, .. } => match (kind, self.count(len)?) {
                (&Reduction::To(root), count) => Operation::Reduce(count, op, root as c_int),
                (Reduction::All, count) => Operation::Allreduce(count, op),
                (Reduction::Scatter(cuts @ Cuts::Even(_)), _) => {
                    Operation::ReduceScatterBlock(own(cuts)?, op)
                }
                (Reduction::Scatter(cuts), _) => Operation::ReduceScatter(blocks(cuts)?.counts, op),
                (Reduction::Scan, count) => Operation::Scan(count, op),
                (Reduction::Exscan, count) => Operation::Exscan(count, op),
            },
        })
    }
}
