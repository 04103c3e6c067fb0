//! Finds the owners of global indices without a table of all ranks.
//!
//! The indices are cut into equal shares, and rank `r` is the *directory* for share `r`, whoever
//! owns it. Owners register with the directories that their range meets, and others ask there.

use std::ops::Range;

use crate::comm::Channel;
use crate::error::Result;
use crate::op;

/// A range of indices, and the rank that owns it.
pub(super) type Holding = (Range<usize>, usize);

/// Holdings that cover `needed`, which is sorted, in order. Collective.
pub(super) fn find(
    channel: &Channel,
    owned: &Range<usize>,
    needed: &[usize],
) -> Result<Vec<Holding>> {
    let (rank, size) = (channel.comm.rank(), channel.comm.size());
    let mut total = [if owned.is_empty() { 0 } else { owned.end }];
    channel.allreduce(&mut total, op::Max);
    let [total] = total;
    let share = total.div_ceil(size).max(1);

    let directories = if owned.is_empty() {
        0..0
    } else {
        owned.start / share..(owned.end - 1) / share + 1
    };
    let registered =
        channel.deliver(directories.map(|directory| (directory, (owned.start, owned.end))));
    let holding = |(owner, (start, end))| (start..end, owner);
    let holdings = in_order(registered.into_iter().map(holding).collect());
    let ours = rank.saturating_mul(share).min(total)..(rank + 1).saturating_mul(share).min(total);
    channel.agree_on(if owned.start > owned.end {
        Err(format!(
            "rank {rank} owns the range {owned:?}, which runs backwards."
        ))
    } else {
        check_cover(&holdings, ours)
    })?;
    channel.agree_on(match needed.iter().find(|&&index| index >= total) {
        Some(index) => Err(format!(
            "rank {rank} needs index {index}, which nobody owns: the ranks own 0..{total}."
        )),
        None => Ok(()),
    })?;

    let by_share = needed.chunk_by(|a, b| a / share == b / share);
    let mut found = ask(channel, share, &holdings, by_share);
    let is_open = |index: &[usize]| meeting(&found, index[0], index[0]).is_empty();
    let singly = needed.chunks(1).filter(|index| is_open(index));
    found.extend(ask(channel, share, &holdings, singly));
    Ok(in_order(found))
}

/// The holdings that each group spans, in order. A group is sorted, and lies in one share.
/// `ours` are the holdings that meet this rank's share, in order. Collective.
///
/// A group that spans more holdings than it has indices gets no answer. Otherwise a directory
/// could have to tell every rank about every other.
fn ask<'g>(
    channel: &Channel,
    share: usize,
    ours: &[Holding],
    groups: impl Iterator<Item = &'g [usize]>,
) -> Vec<Holding> {
    let questions = channel.deliver(groups.map(|group| {
        let (first, count) = (group[0], group.len());
        (first / share, [first, group[count - 1], count])
    }));
    let answer = |(asker, [first, last, count]): (usize, [usize; 3])| {
        let met = meeting(ours, first, last);
        let told = if met.len() <= count { met } else { &[] };
        (told.iter()).map(move |(range, owner)| (asker, [range.start, range.end, *owner]))
    };
    let answers = channel.deliver(questions.into_iter().flat_map(answer));
    let holding = |(_, [start, end, owner]): (_, [usize; 3])| (start..end, owner);
    in_order(answers.into_iter().map(holding).collect())
}

/// Those of the ordered holdings that meet `first..=last`.
fn meeting(holdings: &[Holding], first: usize, last: usize) -> &[Holding] {
    let rest = &holdings[holdings.partition_point(|(range, _)| range.end <= first)..];
    &rest[..rest.partition_point(|(range, _)| range.start <= last)]
}

fn in_order(mut holdings: Vec<Holding>) -> Vec<Holding> {
    holdings.sort_by_key(|(range, _)| range.start);
    holdings.dedup();
    holdings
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

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn far_apart_indices_do_not_fetch_the_owners_between_them() {
        const RANKS: usize = 40;
        crate::run_threads(RANKS, |comm| {
            // Rank `r` owns index `r`, and the last rank so much more that one directory has all.
            let (rank, last) = (comm.rank(), RANKS - 1);
            let holding = |owner| {
                (
                    owner..if owner == last { 1 << 20 } else { owner + 1 },
                    owner,
                )
            };
            let channel = Channel::open(comm, mdmp_engine::Label::here("test"));
            let needed = [0, 0, rank, last, 1 << 19];
            let mut expected = [0, rank, last].map(holding).to_vec();
            expected.dedup();
            assert_eq!(find(&channel, &holding(rank).0, &needed), Ok(expected));
        });
    }
}
