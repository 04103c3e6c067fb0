//! From a call to MPI's arguments.

use std::ffi::c_int;
use std::ops::Range;

use crate::collective::Problem;
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Edge, Operation, Spec};
use crate::datatype::Datatype;
use crate::label::OpName;
use crate::transport::mpi::{Blocks, Collective, Number};

/// Libraries overflow in their own sums of counts, so these must stay well inside an `int`.
const LONGEST: usize = 1 << 30;

/// `None` if the call should be portable, which follows only from what all ranks know.
pub(super) fn collective(
    spec: &Spec,
    rank: usize,
    size: usize,
) -> Result<Option<Collective>, Problem> {
    let (operation, datatype) = (&spec.operation, spec.datatype);
    let blocks = match operation {
        Operation::Bcast { .. } | Operation::Reduction(..) => 1,
        _ if operation.is_even() => size,
        _ => 1,
    };
    let is_short = operation.shared_len(size).saturating_mul(blocks) <= LONGEST;
    let (number, op) = match *operation {
        Operation::Barrier => (Some(Number::of::<u8>()), None),
        _ if operation.is_mixed() => (Some(Number::of::<u8>()), None),
        _ if datatype.size == 0 || datatype.validate.is_some() => (None, None),
        Operation::Reduction(.., op) => (op.name.and_then(|it| operand(it, datatype)), op.name),
        _ => (Some(word(datatype)), None),
    };
    let Some(number) = number.filter(|_| is_short) else {
        return Ok(None);
    };
    let (count, blocks) = counts(operation, number, rank, size).ok_or_else(|| {
        format!(
            "has a buffer above {} GiB, which is more than MPI's uneven collectives can count. Use the portable engine.",
            2 * number.size
        )
    })?;
    let (routine, root) = operation.routine();
    Ok(Some(Collective {
        routine,
        number,
        count,
        blocks,
        op,
        root: root as c_int,
    }))
}

/// The widest integer that a datatype is a whole number of, for data that is only moved.
fn word(datatype: &Datatype) -> Number {
    match datatype.size.trailing_zeros() {
        0 => Number::of::<u8>(),
        1 => Number::of::<u16>(),
        2 => Number::of::<u32>(),
        _ => Number::of::<u64>(),
    }
}

/// The type on which MPI's operator means the same as ours. There is none for the least or greatest float,
/// because of NaN, and libraries saturate narrow integers and compare unsigned ones as signed.
fn operand(op: OpName, datatype: &Datatype) -> Option<Number> {
    let compares = match op {
        OpName::Min | OpName::Max => true,
        OpName::Sum | OpName::Prod | OpName::BitAnd | OpName::BitOr | OpName::BitXor => false,
        OpName::And | OpName::Or | OpName::MinLoc | OpName::MaxLoc => return None,
    };
    match ((datatype.name)(), datatype.size, compares) {
        ("f32", _, false) => Some(Number::of::<f32>()),
        ("f64", _, false) => Some(Number::of::<f64>()),
        ("i32" | "isize", 4, true) => Some(Number::of::<i32>()),
        ("i64" | "isize", 8, true) => Some(Number::of::<i64>()),
        // Unsigned arithmetic wraps to the same bits, and signed overflow is undefined in C.
        ("u32" | "i32" | "usize" | "isize", 4, false) => Some(Number::of::<u32>()),
        ("u64" | "i64" | "usize" | "isize", 8, false) => Some(Number::of::<u64>()),
        _ => None,
    }
}

/// This rank's own block, and the lists of an uneven call, counted in `number`. `None` if one is too large.
fn counts(
    operation: &Operation,
    number: Number,
    rank: usize,
    size: usize,
) -> Option<(c_int, [Blocks; 2])> {
    let count = |len: usize| c_int::try_from(len / number.size).ok();
    let mut lists = [Blocks::default(), Blocks::default()];
    let mut add = |side: usize, range: Range<usize>| {
        count(range.end)?;
        lists[side].counts.push(count(range.len())?);
        lists[side].starts.push(count(range.start)?);
        Some(())
    };
    if let Operation::Edges(edges) = operation {
        let range = |it: &Edge| it.start..it.start + it.datatype.bytes(it.len);
        edges.send.iter().try_for_each(|it| add(0, range(it)))?;
        edges.receive.iter().try_for_each(|it| add(1, range(it)))?;
    }
    for (side, cuts) in operation.cuts().enumerate() {
        if !(operation.is_even() || matches!(cuts, Cuts::Own { .. })) {
            (0..size).try_for_each(|block| add(side, cuts.block(block)))?;
        }
    }
    let own = match *operation {
        Operation::Bcast { len, .. } => len,
        _ => operation.cuts().next().map_or(0, |cuts| cuts.len_of(rank)),
    };
    Some((count(own)?, lists))
}
