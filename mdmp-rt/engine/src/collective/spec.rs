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
///
/// A rank's cuts are all `Even` only if every rank's are.
#[derive(Clone, PartialEq)]
pub enum Operation {
    Barrier,
    Bcast { root: usize, len: usize },
    Gather { root: usize, cuts: Cuts },
    Scatter { root: usize, cuts: Cuts },
    Allgather(Cuts),
    Alltoall { send: Cuts, receive: Cuts },
    Edges(Box<Edges>),
    // A block is what a rank gets. Unless the result is scattered, that is the whole vector.
    Reduction(Reduction, Cuts, Op),
}

/// A collective that moves data without combining it, with its root.
#[derive(Clone, Copy)]
pub enum Movement {
    Bcast(usize),
    Gather(usize),
    Scatter(usize),
    Allgather,
    Alltoall,
}

/// Who gets what of a reduction.
#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    To(usize),
    All,
    Scatter,
    Scan,
    Exscan,
}

/// What a schedule must know of an operator.
#[derive(Clone, Copy, PartialEq)]
pub struct Op {
    /// `None` for the user's own.
    pub name: Option<OpName>,
    /// The length of one of its operands, which no cut may split.
    pub grain: usize,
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
    /// Whether each edge has its own datatype. Otherwise all have the call's.
    pub is_mixed: bool,
}

#[derive(Clone, PartialEq)]
pub struct Edge {
    pub peer: usize,
    pub start: usize,
    pub len: usize,
    pub datatype: &'static Datatype,
}

impl Spec {
    #[inline]
    pub fn new(operation: Operation, datatype: &'static Datatype, in_place: bool) -> Self {
        Self {
            operation,
            datatype,
            in_place,
        }
    }
}

impl Movement {
    #[inline]
    pub fn root(self) -> Option<usize> {
        match self {
            Self::Bcast(root) | Self::Gather(root) | Self::Scatter(root) => Some(root),
            Self::Allgather | Self::Alltoall => None,
        }
    }

    /// How many blocks the output of a rank has.
    pub fn blocks_received(self, rank: usize, size: usize) -> usize {
        match self {
            Self::Bcast(_) | Self::Scatter(_) => 1,
            Self::Gather(root) if rank != root => 0,
            Self::Gather(_) | Self::Allgather | Self::Alltoall => size,
        }
    }

    /// The operation on these blocks. A broadcast moves the first, and an all-to-all has them on both sides.
    #[inline]
    pub fn of(self, cuts: Cuts) -> Operation {
        match self {
            Self::Bcast(root) => {
                let len = cuts.len_of(0);
                Operation::Bcast { root, len }
            }
            Self::Gather(root) => Operation::Gather { root, cuts },
            Self::Scatter(root) => Operation::Scatter { root, cuts },
            Self::Allgather => Operation::Allgather(cuts),
            Self::Alltoall => Operation::Alltoall {
                send: cuts.clone(),
                receive: cuts,
            },
        }
    }
}

impl Reduction {
    #[inline]
    pub fn root(self) -> Option<usize> {
        match self {
            Self::To(root) => Some(root),
            _ => None,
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
        let [sends, expects] = [&send, &receive].map(|cuts| datatype.count(cuts.len_of(rank)));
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
        let (own, all) = (|it: &Cuts| it.len_of(rank), |it: &Cuts| it.start(ranks));
        let on = |root: &usize, len: usize| if rank == *root { len } else { 0 };
        match self {
            Self::Barrier => (0, 0),
            Self::Bcast { len, .. } => (0, *len),
            Self::Gather { root, cuts } => (own(cuts), on(root, all(cuts))),
            Self::Scatter { root, cuts } => (on(root, all(cuts)), own(cuts)),
            Self::Allgather(cuts) => (own(cuts), all(cuts)),
            Self::Alltoall { send, receive } => (all(send), all(receive)),
            Self::Edges(edges) => edges.lengths,
            Self::Reduction(Reduction::To(root), cuts, _) => (own(cuts), on(root, own(cuts))),
            Self::Reduction(Reduction::Scatter, cuts, _) => (all(cuts), own(cuts)),
            Self::Reduction(_, cuts, _) => (own(cuts), own(cuts)),
        }
    }

    /// A length that is the same on all ranks, unless they disagree.
    pub(super) fn shared_len(&self, ranks: usize) -> usize {
        match self {
            Self::Bcast { len, .. } => *len,
            Self::Reduction(Reduction::Scatter, cuts, _) => cuts.start(ranks),
            Self::Allgather(cuts @ Cuts::Listed(_)) => cuts.start(ranks),
            _ if self.is_even() => self.cuts().next().map_or(0, |cuts| cuts.len_of(0)),
            _ => 0,
        }
    }

    /// Whether [`Self::shared_len`] settles the length of every block.
    pub(super) fn is_even(&self) -> bool {
        !matches!(self, Self::Edges(_)) && self.cuts().all(|cuts| matches!(cuts, Cuts::Even(_)))
    }

    /// Whether each block may have another datatype.
    pub fn is_mixed(&self) -> bool {
        matches!(self, Self::Edges(edges) if edges.is_mixed)
    }

    /// MPI's name for it, which says whether its blocks are even, and its root, or else 0.
    pub(super) fn routine(&self) -> (&'static str, usize) {
        let either = |even, uneven| if self.is_even() { even } else { uneven };
        match *self {
            Self::Barrier => ("Barrier", 0),
            Self::Bcast { root, .. } => ("Bcast", root),
            Self::Gather { root, .. } => (either("Gather", "Gatherv"), root),
            Self::Scatter { root, .. } => (either("Scatter", "Scatterv"), root),
            Self::Allgather(_) => (either("Allgather", "Allgatherv"), 0),
            Self::Edges(ref edges) if edges.are_neighbours => ("Neighbor_alltoallv", 0),
            Self::Alltoall { .. } | Self::Edges(_) => (either("Alltoall", "Alltoallv"), 0),
            Self::Reduction(kind, ..) => match kind {
                Reduction::To(root) => ("Reduce", root),
                Reduction::All => ("Allreduce", 0),
                Reduction::Scatter => (either("Reduce_scatter_block", "Reduce_scatter"), 0),
                Reduction::Scan => ("Scan", 0),
                Reduction::Exscan => ("Exscan", 0),
            },
        }
    }

    /// Those of the input come first.
    pub(super) fn cuts(&self) -> impl Iterator<Item = &Cuts> {
        let both = match self {
            Self::Alltoall { send, receive } => [Some(send), Some(receive)],
            Self::Gather { cuts, .. } | Self::Scatter { cuts, .. } => [Some(cuts), None],
            Self::Allgather(cuts) | Self::Reduction(_, cuts, _) => [Some(cuts), None],
            Self::Barrier | Self::Bcast { .. } | Self::Edges(_) => [None, None],
        };
        both.into_iter().flatten()
    }
}
