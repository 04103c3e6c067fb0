//! Which ranks of the job a communicator's ranks are.

use std::sync::Arc;

use crate::engine::Address;
use crate::transport::Rank;

#[derive(Clone, Debug)]
pub(crate) enum Group {
    /// The world, and the rows and columns of a grid, need no table.
    Strided { first: Rank, step: Rank, len: Rank },
    Table {
        ranks: Arc<[Rank]>,
        /// Members, ordered by their rank in the job.
        sorted: Arc<[u32]>,
    },
}

impl Group {
    pub(crate) fn whole(len: Rank) -> Self {
        Self::Strided {
            first: 0,
            step: 1,
            len,
        }
    }

    /// `ranks` are distinct, and at least one.
    pub(crate) fn of(ranks: Vec<Rank>) -> Self {
        let (first, len) = (ranks[0], ranks.len() as Rank);
        let step = ranks
            .get(1)
            .map_or(1, |second| second.saturating_sub(first));
        if ranks.windows(2).all(|pair| pair[0] + step == pair[1]) {
            return Self::Strided { first, step, len };
        }
        let mut sorted: Box<[u32]> = (0..len).collect();
        sorted.sort_unstable_by_key(|&member| ranks[member as usize]);
        Self::Table {
            ranks: ranks.into(),
            sorted: sorted.into(),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Strided { len, .. } => *len as usize,
            Self::Table { ranks, .. } => ranks.len(),
        }
    }

    #[inline]
    pub(crate) fn rank_of(&self, member: usize) -> Option<Rank> {
        match self {
            &Self::Strided { first, step, len } => {
                (member < len as usize).then(|| first + member as Rank * step)
            }
            Self::Table { ranks, .. } => ranks.get(member).copied(),
        }
    }

    /// `member` must be in range.
    pub(crate) fn address(&self, member: usize) -> Address {
        Address {
            rank: self.rank_of(member).expect("a member of the group"),
            named: member as u32,
        }
    }

    /// `rank` must belong to the group.
    pub(crate) fn member_at(&self, rank: Rank) -> usize {
        match self {
            Self::Strided { first, step, .. } => ((rank - first) / step) as usize,
            Self::Table { ranks, sorted } => {
                sorted[sorted.partition_point(|&member| ranks[member as usize] < rank)] as usize
            }
        }
    }
}
