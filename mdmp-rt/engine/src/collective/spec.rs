//! One rank's call of a collective, checked and stripped of its types.

#![expect(
    missing_docs,
    reason = "the operations and their arguments have MPI's names"
)]

use super::Problem;
use super::cuts::Cuts;
use crate::datatype::Datatype;
use crate::label::OpName;

/// Everything that a rank's schedule depends on, apart from its communicator.
#[derive(Clone, PartialEq)]
pub struct Spec {
    pub operation: Operation,
    pub datatype: &'static Datatype,
    /// Whether the output is the input too.
    pub in_place: bool,
}

/// Lengths are those of messages: bytes, or scalars where those have no size.
#[derive(Clone, PartialEq)]
pub enum Operation {
    Barrier,
    Bcast {
        root: usize,
        len: usize,
    },
    Gather {
        root: usize,
        blocks: Rooted,
    },
    Scatter {
        root: usize,
        blocks: Rooted,
    },
    Allgather(Cuts),
    /// Both cuts are `Even` only if every rank's are.
    Alltoall {
        send: Cuts,
        receive: Cuts,
    },
    Edges(Box<Edges>),
    Reduction {
        kind: Reduction,
        len: usize,
        /// `None` for the user's own.
        op: Option<OpName>,
        /// The length of one of the operator's operands, which no cut may split.
        grain: usize,
    },
}

/// Blocks that each go straight to a peer. Those for one peer pair up in order.
#[derive(Clone, PartialEq)]
pub struct Edges {
    pub send: Vec<Edge>,
    pub receive: Vec<Edge>,
    /// Of the input and the output, which may have gaps.
    pub lengths: (usize, usize),
    /// Otherwise there is an edge each way for every rank, in order.
    pub are_neighbours: bool,
    /// Whether each edge may have another datatype.
    pub is_mixed: bool,
}

#[derive(Clone, PartialEq)]
pub struct Edge {
    pub peer: usize,
    pub start: usize,
    pub len: usize,
    pub datatype: &'static Datatype,
}

/// The blocks of a gather or a scatter.
#[derive(Clone, PartialEq)]
pub enum Rooted {
    Even(usize),
    /// Uneven, as the root sees them.
    All(Cuts),
    /// Uneven, as another rank sees them: the length of its own.
    Own(usize),
}

/// Who gets what of a reduction.
#[derive(Clone, PartialEq)]
pub enum Reduction {
    To(usize),
    All,
    Scatter(Cuts),
    Scan,
    Exscan,
}

impl Rooted {
    /// The lengths of this rank's block, and of all blocks where it knows them.
    pub(super) fn own_and_all(&self, rank: usize, ranks: usize) -> (usize, usize) {
        match *self {
            Self::Even(len) => (len, len.saturating_mul(ranks)),
            Self::All(ref cuts) => (cuts.block(rank).len(), cuts.start(ranks)),
            Self::Own(len) => (len, 0),
        }
    }

    pub fn at_root(cuts: Cuts) -> Self {
        match cuts {
            Cuts::Even(len) => Self::Even(len),
            cuts => Self::All(cuts),
        }
    }

    pub fn off_root(len: usize, is_uneven: bool) -> Self {
        if is_uneven {
            Self::Own(len)
        } else {
            Self::Even(len)
        }
    }
}

impl Operation {
    /// An all-to-all, if `rank` expects from itself what it sends there.
    pub fn alltoall(
        send: Cuts,
        receive: Cuts,
        rank: usize,
        datatype: &Datatype,
    ) -> Result<Self, Problem> {
        let [sends, expects] = [&send, &receive].map(|cuts| datatype.count(cuts.block(rank).len()));
        if sends != expects {
            let name = (datatype.name)();
            return Err(format!(
                "sends {sends} × {name} to its own rank, but expects {expects} from it."
            ));
        }
        Ok(Self::Alltoall { send, receive })
    }

    /// The lengths of what a rank contributes and of what it gets, saturated.
    pub fn lengths(&self, rank: usize, ranks: usize) -> (usize, usize) {
        let on = |root: usize, len: usize| if rank == root { len } else { 0 };
        match *self {
            Self::Barrier => (0, 0),
            Self::Bcast { len, .. } => (0, len),
            Self::Gather { root, ref blocks } => {
                let (own, all) = blocks.own_and_all(rank, ranks);
                (own, on(root, all))
            }
            Self::Scatter { root, ref blocks } => {
                let (own, all) = blocks.own_and_all(rank, ranks);
                (on(root, all), own)
            }
            Self::Allgather(ref cuts) => (cuts.block(rank).len(), cuts.start(ranks)),
            Self::Alltoall {
                ref send,
                ref receive,
            } => (send.start(ranks), receive.start(ranks)),
            Self::Edges(ref edges) => edges.lengths,
            Self::Reduction { ref kind, len, .. } => match *kind {
                Reduction::To(root) => (len, on(root, len)),
                Reduction::Scatter(ref cuts) => (len, cuts.block(rank).len()),
                Reduction::All | Reduction::Scan | Reduction::Exscan => (len, len),
            },
        }
    }

    /// A length that is the same on all ranks, unless they disagree.
    pub(super) fn shared_len(&self, ranks: usize) -> usize {
        match *self {
            Self::Bcast { len, .. } | Self::Reduction { len, .. } => len,
            Self::Gather { ref blocks, .. } | Self::Scatter { ref blocks, .. } => match *blocks {
                Rooted::Even(len) => len,
                Rooted::All(_) | Rooted::Own(_) => 0,
            },
            Self::Allgather(Cuts::Even(len))
            | Self::Alltoall {
                send: Cuts::Even(len),
                receive: Cuts::Even(_),
            } => len,
            Self::Allgather(ref cuts) => cuts.start(ranks),
            Self::Barrier | Self::Alltoall { .. } | Self::Edges(_) => 0,
        }
    }

    /// Whether [`Self::shared_len`] settles the length of every block.
    pub(super) fn is_even(&self) -> bool {
        match self {
            Self::Gather { blocks, .. } | Self::Scatter { blocks, .. } => {
                matches!(blocks, Rooted::Even(_))
            }
            Self::Edges(_) => false,
            _ => self.cuts().all(|cuts| matches!(cuts, Cuts::Even(_))),
        }
    }

    /// The arguments that all ranks share, apart from lengths: the operation, its form, its root and
    /// its operator. Lengths stay out because each peer remembers every signature that it has seen.
    pub(super) fn arguments(&self) -> [u32; 4] {
        let (operation, root) = match *self {
            Self::Barrier => (0, 0),
            Self::Bcast { root, .. } => (1, root),
            Self::Gather { root, .. } => (2, root),
            Self::Scatter { root, .. } => (3, root),
            Self::Allgather(_) => (4, 0),
            Self::Alltoall { .. } => (5, 0),
            Self::Edges(ref edges) => (
                11 + u32::from(edges.are_neighbours) + 2 * u32::from(edges.is_mixed),
                0,
            ),
            Self::Reduction { ref kind, .. } => match *kind {
                Reduction::To(root) => (6, root),
                Reduction::All => (7, 0),
                Reduction::Scatter(_) => (8, 0),
                Reduction::Scan => (9, 0),
                Reduction::Exscan => (10, 0),
            },
        };
        let op = match *self {
            Self::Reduction { op: Some(op), .. } => op as u32,
            _ => u32::MAX,
        };
        [operation, self.is_even().into(), root as u32, op]
    }

    pub fn cuts(&self) -> impl Iterator<Item = &Cuts> {
        let both = match self {
            Self::Alltoall { send, receive } => [Some(send), Some(receive)],
            Self::Allgather(cuts)
            | Self::Gather {
                blocks: Rooted::All(cuts),
                ..
            }
            | Self::Scatter {
                blocks: Rooted::All(cuts),
                ..
            }
            | Self::Reduction {
                kind: Reduction::Scatter(cuts),
                ..
            } => [Some(cuts), None],
            _ => [None, None],
        };
        both.into_iter().flatten()
    }
}
