//! Making persistent neighbourhood collectives.

use mdmp_engine::Label;
use mdmp_engine::collective::{Cuts, Edge, Edges, Operation, Problem};

use super::init::even;
use super::request::Prepared;
use super::{Block, Mixed, Persistent, mixed};
use crate::comm::{Graph, Hints};
use crate::element::{Element, datatype, unit};
use crate::error::Result;

/// What a destination is sent of the input.
enum Sent {
    Whole,
    /// A block of its own.
    Own,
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
        let cuts = [even::<T>(len), even::<T>(len)];
        self.exchanging("neighbor_allgather_init", Sent::Whole, cuts, hints)
    }

    /// Sends the input of `len` elements to every destination, and takes `counts[i]` from source `i`.
    #[track_caller]
    pub fn neighbor_allgatherv_init<T: Element>(
        &self,
        len: usize,
        counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let cuts = [even::<T>(len), self.arriving::<T>("counts", counts)];
        self.exchanging("neighbor_allgatherv_init", Sent::Whole, cuts, hints)
    }

    /// Sends each destination its own block of `len` elements.
    #[track_caller]
    pub fn neighbor_alltoall_init<T: Element>(
        &self,
        len: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let cuts = [even::<T>(len), even::<T>(len)];
        self.exchanging("neighbor_alltoall_init", Sent::Own, cuts, hints)
    }

    /// Sends `send_counts[i]` elements to destination `i`, and takes `recv_counts[i]` from source `i`.
    #[track_caller]
    pub fn neighbor_alltoallv_init<T: Element>(
        &self,
        send_counts: &[usize],
        recv_counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let destinations = (self.destinations().len(), "destination");
        let send = Cuts::of_counts("send_counts", send_counts, unit::<T>(), destinations);
        let cuts = [send, self.arriving::<T>("recv_counts", recv_counts)];
        self.exchanging("neighbor_alltoallv_init", Sent::Own, cuts, hints)
    }

    /// Sends the block `send[i]` to destination `i`, and takes `receive[i]` from source `i`.
    #[track_caller]
    pub fn neighbor_alltoallw_init(
        &self,
        send: &[Block],
        receive: &[Block],
        hints: &Hints,
    ) -> Result<Persistent<Mixed>> {
        let prepare = || mixed::prepare([send, receive], Some(&self.neighbours), self.size());
        self.persist(Label::here("neighbor_alltoallw_init"), None, hints, prepare)
    }

    fn arriving<T: Element>(&self, key: &str, counts: &[usize]) -> Result<Cuts, Problem> {
        Cuts::of_counts(key, counts, unit::<T>(), (self.sources().len(), "source"))
    }

    #[track_caller]
    fn exchanging<T: Element>(
        &self,
        what: &'static str,
        sent: Sent,
        [send, receive]: [Result<Cuts, Problem>; 2],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.persist(Label::here(what), None, hints, || {
            let (send, receive, peers) = (send?, receive?, &self.neighbours);
            let blocks = match sent {
                Sent::Whole => 1,
                Sent::Own => peers.destinations.len(),
            };
            let edge = |cuts: &Cuts, (block, peer)| Edge {
                peer,
                start: cuts.start(block),
                len: cuts.len_of(block),
                datatype: datatype::<T>(),
            };
            let sends = peers.sends().map(|(index, peer)| (index % blocks, peer));
            let edges = Edges {
                send: sends.map(|it| edge(&send, it)).collect(),
                receive: peers.receives().map(|it| edge(&receive, it)).collect(),
                lengths: (send.start(blocks), receive.start(peers.sources.len())),
                are_neighbours: true,
                is_mixed: false,
            };
            Prepared::of::<T>(self, Operation::Edges(Box::new(edges)), None)
        })
    }
}
