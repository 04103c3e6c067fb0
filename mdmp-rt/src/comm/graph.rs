//! Communicators whose ranks have neighbours.

use std::fmt;
use std::ops::Deref;

use mdmp_engine::Label;

use super::{Channel, Comm};
use crate::error::Result;

/// A communicator in which each rank has neighbours, for the neighbourhood collectives. It is a
/// [`Comm`] too, with the same ranks in the same order as the one that made it.
///
/// ```
/// use mdmp::Hints;
///
/// mdmp::run_threads(3, |comm| {
///     // Rank 0 hears from both the others.
///     let (sources, destinations) = match comm.rank() {
///         0 => (vec![2, 1], vec![]),
///         _ => (vec![], vec![0]),
///     };
///     let star = comm.graph(&sources, &destinations).unwrap();
///     let mut names = star.neighbor_allgather_init::<usize>(1, &Hints::new()).unwrap();
///     names.input_mut()[0] = star.rank();
///     assert_eq!(names.start().wait(), sources);
/// });
/// ```
pub struct Graph {
    comm: Comm,
    pub(crate) neighbours: Neighbours,
}

pub(crate) struct Neighbours {
    pub(crate) sources: Vec<Option<usize>>,
    pub(crate) destinations: Vec<Option<usize>>,
    /// Whether they come in pairs, one for each side of an axis.
    pub(super) are_sides: bool,
}

impl Neighbours {
    pub(crate) fn new(sources: &[usize], destinations: &[usize]) -> Self {
        Self {
            sources: sources.iter().copied().map(Some).collect(),
            destinations: destinations.iter().copied().map(Some).collect(),
            are_sides: false,
        }
    }

    /// The index and rank of each destination, in the order in which to send.
    ///
    /// Messages to one rank pair up in order. Where both sides of an axis are one rank, what it
    /// takes first is from below, so what goes up must leave first.
    pub(crate) fn sends(&self) -> impl Iterator<Item = (usize, usize)> {
        let order = (0..self.destinations.len()).map(|index| index ^ usize::from(self.are_sides));
        order.filter_map(|index| Some((index, self.destinations[index]?)))
    }

    /// The index and rank of each source.
    pub(crate) fn receives(&self) -> impl Iterator<Item = (usize, usize)> {
        let sources = self.sources.iter().enumerate();
        sources.filter_map(|(index, &source)| Some((index, source?)))
    }
}

impl Comm {
    /// A communicator in which this rank hears from `sources` and speaks to `destinations`. A rank
    /// may be named several times, and may name itself; such edges pair up in order. Every rank must
    /// call it.
    ///
    /// # Errors
    /// The same on every rank, if a neighbour is no rank, or if an edge is named at only one end.
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Graph> {
        let label = Label::here("graph");
        self.check_edges(sources, destinations, label)?;
        let neighbours = Neighbours::new(sources, destinations);
        Ok(Graph::new(self.duplicate_for(label), neighbours, label))
    }

    fn check_edges(&self, sources: &[usize], destinations: &[usize], label: Label) -> Result<()> {
        let (channel, rank, last) = (Channel::open(self, label), self.rank(), self.size() - 1);
        let stranger = sources.iter().chain(destinations).find(|&&it| it > last);
        channel.agree_on(stranger.map_or(Ok(()), |peer| {
            Err(format!(
                "rank {rank} names rank {peer} as a neighbour, but the ranks are 0 to {last}."
            ))
        }))?;
        let mut expected = Vec::from_iter(sources.iter().map(|&from| (from, ())));
        expected.sort_unstable();
        let named_by = channel.deliver(destinations.iter().map(|&to| (to, ())));
        channel.agree_on((named_by == expected).then_some(()).ok_or_else(|| {
            format!("the sources of rank {rank} are not the ranks that name it as a destination.")
        }))
    }
}

impl Graph {
    /// Collective. `comm` is new, and its ranks agree on the edges.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub(super) fn new(comm: Comm, neighbours: Neighbours, label: Label) -> Self {
        #[cfg(feature = "mpi")]
        if let Some(queue) = &comm.collectives().queue {
            let sources: Vec<_> = neighbours.receives().map(|(_, rank)| rank).collect();
            // Libraries differ in how they pair repeated edges, so graphs with any stay portable.
            let mut met = std::collections::HashSet::from([comm.rank()]);
            let mut is_simple = [sources.iter().all(|&source| met.insert(source))];
            // This also brings every rank here, which makes MPI's blocking call safe.
            comm.allreduce(&mut is_simple, crate::op::And, label);
            if is_simple == [true] {
                queue.connect(sources, neighbours.sends().map(|it| it.1).collect(), label);
            }
        }
        Self { comm, neighbours }
    }

    /// The ranks that this one hears from, in the order of an output's blocks. Only the edge of a
    /// [`Cartesian`](crate::Cartesian) grid gives `None`.
    #[must_use]
    pub fn sources(&self) -> &[Option<usize>] {
        &self.neighbours.sources
    }

    /// The ranks that this one speaks to, in the order of an input's blocks.
    #[must_use]
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.neighbours.destinations
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("comm", &self.comm)
            .field("sources", &self.sources())
            .field("destinations", &self.destinations())
            .finish()
    }
}

impl Deref for Graph {
    type Target = Comm;
    fn deref(&self) -> &Comm {
        &self.comm
    }
}
