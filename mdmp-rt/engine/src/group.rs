//! Which ranks of the job a communicator's ranks are.

use std::sync::Arc;

use crate::label::{Address, Rank};

/// An ordered set of ranks, like an `MPI_Group`. A rank's number in it makes it a *member*.
#[derive(Clone, Debug)]
pub struct Group(Members);

#[derive(Clone, Debug)]
enum Members {
    /// The world, and the rows and columns of a grid, need no table.
    Even { first: Rank, step: i32, len: u32 },
    Listed {
        ranks: Arc<[Rank]>,
        /// Members, ordered by their rank in the job.
        sorted: Arc<[u32]>,
    },
}

impl Group {
    /// All the ranks of a job.
    pub fn whole(len: Rank) -> Self {
        Self(Members::Even {
            first: 0,
            step: 1,
            len,
        })
    }

    /// `ranks` are distinct, and at least one.
    pub fn of(ranks: &[Rank]) -> Self {
        let (first, len) = (ranks[0], ranks.len() as u32);
        let step = (ranks.get(1)).map_or(1, |second| second.wrapping_sub(first).cast_signed());
        if ranks
            .windows(2)
            .all(|pair| pair[0].wrapping_add_signed(step) == pair[1])
        {
            return Self(Members::Even { first, step, len });
        }
        let mut sorted: Box<[u32]> = (0..len).collect();
        sorted.sort_unstable_by_key(|&member| ranks[member as usize]);
        Self(Members::Listed {
            ranks: ranks.into(),
            sorted: sorted.into(),
        })
    }

    /// Words to send it as: three if its ranks are evenly spaced, and otherwise one more than it has.
    pub fn to_words(&self) -> Vec<u32> {
        match &self.0 {
            &Members::Even { first, step, len } => vec![len, first, step.cast_unsigned()],
            Members::Listed { ranks, .. } => [&[0], &ranks[..]].concat(),
        }
    }

    /// The way back.
    pub fn from_words(words: &[u32]) -> Self {
        match *words {
            [len @ (1..), first, step] => {
                let step = step.cast_signed();
                Self(Members::Even { first, step, len })
            }
            _ => Self::of(&words[1..]),
        }
    }

    /// The number of members.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        match &self.0 {
            Members::Even { len, .. } => *len as usize,
            Members::Listed { ranks, .. } => ranks.len(),
        }
    }

    /// `None` if there is no such member.
    #[inline]
    pub fn to_job_rank(&self, member: usize) -> Option<Rank> {
        match &self.0 {
            &Members::Even { first, step, len } => {
                (member < len as usize).then(|| first.wrapping_add_signed(member as i32 * step))
            }
            Members::Listed { ranks, .. } => ranks.get(member).copied(),
        }
    }

    /// `member` must be in range.
    #[inline]
    pub fn address(&self, member: usize) -> Address {
        Address {
            rank: self.to_job_rank(member).expect("a member of the group"),
            named: member as u32,
        }
    }

    /// `None` if the rank is no member.
    pub fn to_comm_rank(&self, rank: Rank) -> Option<usize> {
        let member = match &self.0 {
            Members::Even { first, step, .. } => (rank.wrapping_sub(*first).cast_signed() / step)
                .try_into()
                .ok()?,
            Members::Listed { ranks, sorted } => {
                *sorted.get(sorted.partition_point(|&it| ranks[it as usize] < rank))? as usize
            }
        };
        (self.to_job_rank(member) == Some(rank)).then_some(member)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_its_list_in_either_form_and_after_a_journey() {
        for ranks in [
            &[4][..],
            &[2, 5, 8],
            &[9, 7, 5, 3],
            &[1, 0, 2],
            &[6, 1, 3, 9],
        ] {
            let words = Group::of(ranks).to_words();
            let group = Group::from_words(&words);
            assert_eq!(
                (0..9)
                    .map_while(|it| group.to_job_rank(it))
                    .collect::<Vec<_>>(),
                ranks
            );
            assert!(
                (0..12)
                    .all(|rank| group.to_comm_rank(rank) == ranks.iter().position(|&it| it == rank))
            );
        }
        assert_eq!(
            Group::of(&Vec::from_iter((0..900).rev())).to_words().len(),
            3
        );
    }
}
