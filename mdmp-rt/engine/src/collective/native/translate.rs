//! From a call to MPI's arguments.

use std::ffi::c_int;
use std::ops::Range;

use crate::collective::Problem;
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Edge, Operation, Reduction, Rooted, Spec};
use crate::datatype::Datatype;
use crate::label::OpName as Name;
use crate::transport::mpi::{Arithmetic, Blocks, Collective, Number, Routine};

/// Libraries overflow in their own sums of counts, so these must stay well inside an `int`.
const LONGEST: usize = 1 << 30;

/// `None` if the call should be portable, which follows only from what all ranks know.
pub(super) fn collective(
    spec: &Spec,
    rank: usize,
    size: usize,
) -> Result<Option<Collective>, Problem> {
    let (operation, datatype) = (&spec.operation, spec.datatype);
    let is_mixed = matches!(operation, Operation::Edges(edges) if edges.is_mixed);
    let blocks = match operation {
        Operation::Bcast { .. } | Operation::Reduction { .. } => 1,
        _ if operation.is_even() => size,
        _ => 1,
    };
    let is_plain = datatype.size > 0 && datatype.validate.is_none();
    if !(is_plain || is_mixed || *operation == Operation::Barrier)
        || operation.shared_len(size).saturating_mul(blocks) > LONGEST
    {
        return Ok(None);
    }
    let (number, op) = match *operation {
        Operation::Reduction { op, .. } => match op.and_then(|op| arithmetic(op, datatype)) {
            Some(both) => both,
            None => return Ok(None),
        },
        _ if is_mixed => (Number::U8, Arithmetic::Sum),
        _ => (word(datatype), Arithmetic::Sum),
    };
    let routine = Counter(number).routine(operation, op, rank, size).ok_or_else(|| {
        format!(
            "has a buffer above {} GiB, which is more than MPI's uneven collectives can count. Use the portable engine.",
            2 * number.size()
        )
    })?;
    Ok(Some(Collective { routine, number }))
}

/// The widest integer that a datatype is a whole number of, for data that is only moved.
fn word(datatype: &Datatype) -> Number {
    let mut words = [Number::U64, Number::U32, Number::U16].into_iter();
    let word = words.find(|word| datatype.size.is_multiple_of(word.size()));
    word.unwrap_or(Number::U8)
}

/// MPI's operator, where it means the same as ours. It does not for the least or greatest float,
/// because of NaN, and libraries saturate narrow integers and compare unsigned ones as signed.
fn arithmetic(op: Name, datatype: &Datatype) -> Option<(Number, Arithmetic)> {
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
    let number = match ((datatype.name)(), datatype.size, compares) {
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

    fn routine(
        &self,
        operation: &Operation,
        op: Arithmetic,
        rank: usize,
        size: usize,
    ) -> Option<Routine> {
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
                    .map(|it| it.start..it.start + it.datatype.bytes(it.len)),
            )
        };
        Some(match *operation {
            Operation::Barrier => Routine::Barrier,
            Operation::Bcast { root, len } => Routine::Bcast(self.count(len)?, root as c_int),
            Operation::Gather { root, ref blocks } => {
                match (uneven(blocks)?, operation.is_even()) {
                    ((own, _), true) => Routine::Gather(own, root as c_int),
                    ((own, all), false) => Routine::Gatherv(own, all, root as c_int),
                }
            }
            Operation::Scatter { root, ref blocks } => match (uneven(blocks)?, operation.is_even())
            {
                ((own, _), true) => Routine::Scatter(own, root as c_int),
                ((own, all), false) => Routine::Scatterv(all, own, root as c_int),
            },
            Operation::Allgather(ref cuts) if operation.is_even() => Routine::Allgather(own(cuts)?),
            Operation::Allgather(ref cuts) => Routine::Allgatherv(own(cuts)?, blocks(cuts)?),
            Operation::Alltoall { ref send, .. } if operation.is_even() => {
                Routine::Alltoall(own(send)?)
            }
            Operation::Alltoall {
                ref send,
                ref receive,
            } => Routine::Alltoallv(blocks(send)?, blocks(receive)?),
            Operation::Edges(ref all) => match (edges(&all.send)?, edges(&all.receive)?) {
                (send, receive) if all.are_neighbours => Routine::NeighborAlltoallv(send, receive),
                (send, receive) => Routine::Alltoallv(send, receive),
            },
            Operation::Reduction { ref kind, len, .. } => match (kind, self.count(len)?) {
                (&Reduction::To(root), count) => Routine::Reduce(count, op, root as c_int),
                (Reduction::All, count) => Routine::Allreduce(count, op),
                (Reduction::Scatter(cuts @ Cuts::Even(_)), _) => {
                    Routine::ReduceScatterBlock(own(cuts)?, op)
                }
                (Reduction::Scatter(cuts), _) => Routine::ReduceScatter(blocks(cuts)?.counts, op),
                (Reduction::Scan, count) => Routine::Scan(count, op),
                (Reduction::Exscan, count) => Routine::Exscan(count, op),
            },
        })
    }
}
