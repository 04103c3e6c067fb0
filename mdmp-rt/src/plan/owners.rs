//! Finds the owners of global indices without a table of all ranks.
//!
//! The indices are cut into equal shares, and rank `r` is the *directory* for share `r`, whoever
//! owns it. Owners register with the directories that their range meets, and others ask there.

use std::ops::Range;

use super::line::Line;
use crate::collective::allreduce_slice;
use crate::error::Result;
use crate::op;

/// A range of indices, and the rank that owns it.
pub(super) type Holding = (Range<usize>, usize);

/// Holdings that cover `needed`, which is sorted, in order. Collective.
pub(super) fn find(line: &Line, owned: &Range<usize>, needed: &[usize]) -> Result<Vec<Holding>> {
    let (rank, size) = (line.comm.rank(), line.comm.size());
    let mut total = [if owned.is_empty() { 0 } else { owned.end }];
    allreduce_slice(&line.comm, &mut total, op::Max, line.label);
    let [total] = total;
    let share = total.div_ceil(size).max(1);

    let directories = if owned.is_empty() {
        0..0
    } else {
        owned.start / share..(owned.end - 1) / share + 1
    };
    let registered =
        line.deliver(directories.map(|directory| (directory, (owned.start, owned.end))));
    let mut holdings: Vec<Holding> = registered
        .into_iter()
        .map(|(owner, (start, end))| (start..end, owner))
        .collect();
    holdings.sort_by_key(|(range, _)| range.start);
    let ours = rank.saturating_mul(share).min(total)..(rank + 1).saturating_mul(share).min(total);
    line.agree(if owned.start > owned.end {
        Err(format!(
            "rank {rank} owns the range {owned:?}, which runs backwards."
        ))
    } else {
        check_cover(&holdings, ours)
    })?;
    line.agree(match needed.iter().find(|&&index| index >= total) {
        Some(index) => Err(format!(
            "rank {rank} needs index {index}, which nobody owns: the ranks own 0..{total}."
        )),
        None => Ok(()),
    })?;

    let groups = needed.chunk_by(|a, b| a / share == b / share);
    let questions =
        line.deliver(groups.map(|group| (group[0] / share, (group[0], group[group.len() - 1]))));
    let answers = questions.into_iter().flat_map(|(asker, (first, last))| {
        let from = holdings.partition_point(|(range, _)| range.end <= first);
        let met = holdings[from..]
            .iter()
            .take_while(move |(range, _)| range.start <= last);
        met.map(move |(range, owner)| (asker, [range.start, range.end, *owner]))
    });
    let answers = line.deliver(answers).into_iter();
    let mut found: Vec<Holding> = answers
        .map(|(_, [start, end, owner])| (start..end, owner))
        .collect();
    found.sort_by_key(|(range, _)| range.start);
    found.dedup();
    Ok(found)
}

/// Whether the sorted holdings that meet `share` cover it exactly once.
fn check_cover(holdings: &[Holding], share: Range<usize>) -> Result<(), String> {
    let gap = |index, near: Option<&Holding>| {
        let near = near.map(|(range, owner)| format!(" Next to it, rank {owner} owns {range:?}."));
        Err(format!(
            "nobody owns index {index}: the ranges must begin at 0 and leave no gap.{}",
            near.unwrap_or_default()
        ))
    };
    let mut last: Option<&Holding> = None;
    for holding @ (range, owner) in holdings {
        let covered = last.map_or(share.start, |(range, _)| range.end);
        match last {
            Some((earlier, other)) if range.start < covered => {
                return Err(format!(
                    "rank {other} owns {earlier:?} and rank {owner} owns {range:?}, which overlap at index {}.",
                    range.start
                ));
            }
            _ if range.start > covered => return gap(covered, last.or(Some(holding))),
            _ => last = Some(holding),
        }
    }
    match last.map_or(share.start, |(range, _)| range.end) {
        covered if covered < share.end => gap(covered, last),
        _ => Ok(()),
    }
}
