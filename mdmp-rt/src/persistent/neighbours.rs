//! Making persistent neighbourhood collectives.

use mdmp_engine::Label;
use mdmp_engine::collective::{Cuts, Edge, Edges, Operation, Problem};

use super::init::{length, prepare};
use super::request::Prepared;
use super::{Block, Mixed, Persistent, mixed};
use crate::comm::{Graph, Hints};
use crate::element::{Element, datatype, unit};
use crate::error::Result;

/// The blocks of one side, in elements.
enum Side<'a> {
    /// The whole input goes to each destination.
    Whole(usize),
    Each(usize),
    Counts(&'a str, &'a [usize]),
}

/// The neighbourhood collectives. An output has one block for each of the
/// [`sources`](Graph::sources), and the input of an all-to-all one for each of the
/// [`destinations`](Graph::destinations). The block of a neighbour that is `None` is left alone.
///
/// Each fails if its counts are not one for each neighbour, or there is no memory for the buffers.
#[allow(clippy::missing_errors_doc)]
impl Graph {
    /// Sends the input of `len` elements to every destination.
    #[track_caller]
    pub fn neighbor_allgather_init<T: Element>(
        &self,
        len: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = self.prepare::<T>(&Side::Whole(len), &Side::Each(len));
        self.persist(Label::here("neighbor_allgather_init"), hints, call)
    }

    /// Sends the input of `len` elements to every destination, and takes `counts[i]` from source `i`.
    #[track_caller]
    pub fn neighbor_allgatherv_init<T: Element>(
        &self,
        len: usize,
        counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = self.prepare::<T>(&Side::Whole(len), &Side::Counts("counts", counts));
        self.persist(Label::here("neighbor_allgatherv_init"), hints, call)
    }

    /// Sends each destination its own block of `len` elements.
    #[track_caller]
    pub fn neighbor_alltoall_init<T: Element>(
        &self,
        len: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = self.prepare::<T>(&Side::Each(len), &Side::Each(len));
        self.persist(Label::here("neighbor_alltoall_init"), hints, call)
    }

    /// Sends `send_counts[i]` elements to destination `i`, and takes `recv_counts[i]` from source `i`.
    #[track_caller]
    pub fn neighbor_alltoallv_init<T: Element>(
        &self,
        send_counts: &[usize],
        recv_counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let send = Side::Counts("send_counts", send_counts);
        let call = self.prepare::<T>(&send, &Side::Counts("recv_counts", recv_counts));
        self.persist(Label::here("neighbor_alltoallv_init"), hints, call)
    }

    /// Sends the block `send[i]` to destination `i`, and takes `receive[i]` from source `i`.
    #[track_caller]
    pub fn neighbor_alltoallw_init(
        &self,
        send: &[Block],
        receive: &[Block],
        hints: &Hints,
    ) -> Result<Persistent<Mixed>> {
        let call = mixed::prepare((send, receive), Some(self.neighbours()), self.size());
        self.persist(Label::here("neighbor_alltoallw_init"), hints, call)
    }

    fn prepare<T: Element>(
        &self,
        send: &Side<'_>,
        receive: &Side<'_>,
    ) -> Result<Prepared, Problem> {
        let neighbours = self.neighbours();
        let (destinations, sources) = (neighbours.destinations.len(), neighbours.sources.len());
        let sends = send.edges::<T>(neighbours.sends(), (destinations, "destination"))?;
        let receives = receive.edges::<T>(neighbours.receives(), (sources, "source"))?;
        let edges = Edges {
            lengths: (sends.1, receives.1),
            send: sends.0,
            receive: receives.0,
            are_neighbours: true,
            is_mixed: false,
        };
        prepare::<T>(self, Operation::Edges(Box::new(edges)))
    }
}

impl Side<'_> {
    /// The edges to these peers, each after the index of its block, and the length of the buffer.
    fn edges<T: Element>(
        &self,
        peers: impl Iterator<Item = (usize, usize)>,
        (blocks, whose): (usize, &str),
    ) -> Result<(Vec<Edge>, usize), Problem> {
        let (cuts, is_whole) = match *self {
            Self::Whole(len) => (Cuts::Even(length::<T>(len)?), true),
            Self::Each(len) => (Cuts::Even(length::<T>(len)?), false),
            Self::Counts(key, counts) => (
                Cuts::of_counts(key, counts, unit::<T>(), (blocks, whose))?,
                false,
            ),
        };
        let edge = |(index, peer)| {
            let block = cuts.block(if is_whole { 0 } else { index });
            Edge {
                peer,
                start: block.start,
                len: block.len(),
                datatype: datatype::<T>(),
            }
        };
        Ok((
            peers.map(edge).collect(),
            cuts.start(if is_whole { 1 } else { blocks }),
        ))
    }
}
