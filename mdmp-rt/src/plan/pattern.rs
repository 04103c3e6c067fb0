//! The plan whose ranges are spelled out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use mdmp_engine::Label;

use super::buffers::Required;
use super::leg::Leg;
use super::route::Route;
use crate::comm::{Channel, Comm, Facts};
use crate::element::Element;
use crate::error::Result;

/// A peer, a tag, and a range of the buffer.
type Transfer = (usize, u32, Range<usize>);

/// For each peer, the parts of its message: the number of the list or range that each is, and its length.
pub(super) type Parts = BTreeMap<usize, Vec<(usize, usize)>>;

/// Sends and receives fixed ranges of a buffer, or [lists of its elements](Self::from_lists), as one message for each peer.
///
/// Run it with `exchange!(pattern, &source, &mut destination)` or `exchange!(pattern, &mut buffer)`.
/// All ranges are read before any is written. A buffer may be longer than its ranges need.
///
/// ```
/// use mdmp::Pattern;
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     let peer = 1 - comm.rank();
///     let swap = Pattern::<u8>::new(comm, &[(peer, 0, 0..2)], &[(peer, 0, 2..4)]).unwrap();
///     let mut cells = [[1, 2, 0, 0], [3, 4, 0, 0]][comm.rank()];
///     exchange!(swap, &mut cells);
///     assert_eq!(cells, [[1, 2, 3, 4], [3, 4, 1, 2]][comm.rank()]);
/// });
/// ```
pub struct Pattern<T> {
    pub(super) route: Rc<Route<T>>,
    pub(super) parts: Rc<Parts>,
}

impl<T: Element> Pattern<T> {
    /// Checks the ranks' lists of `(peer, tag, range)` against each other. Every rank must call it.
    ///
    /// Sends and receives pair up as directives do: by peer and tag, and then in order. The tags
    /// belong to the plan, and match no other message. Where a rank has no neighbour, it leaves
    /// that entry out.
    ///
    /// # Errors
    ///
    /// On every rank, if a peer does not exist, a range runs backwards, two ranges to receive
    /// overlap, a send and a receive do not pair up or differ in length, or the ranks disagree on `T`.
    #[track_caller]
    pub fn new(
        comm: &Comm,
        sends: &[(usize, u32, Range<usize>)],
        receives: &[(usize, u32, Range<usize>)],
    ) -> Result<Self> {
        let channel = Channel::open(comm, Label::here("Pattern::new"));
        let checked = check_each::<T>(comm, "sends", "to", sends)
            .and_then(|()| check_each::<T>(comm, "receives", "from", receives))
            .and_then(|()| check_disjoint(comm.rank(), receives));
        channel.agree(&Facts::of_type::<T>(), checked)?;

        let (outgoing, incoming) = (by_peer(sends), by_peer(receives));
        let offer = |&peer: &usize| (peer, lengths(sends, &outgoing, peer));
        let offers = Vec::from_iter(outgoing.keys().map(offer));
        let offered = BTreeMap::from_iter(channel.swap_lists(&offers));
        channel.agree_on(offered.keys().chain(incoming.keys()).try_for_each(|&peer| {
            let sent = offered.get(&peer).map_or(&[][..], Vec::as_slice);
            check_pairs(peer, sent, comm.rank(), &lengths(receives, &incoming, peer))
        }))?;

        let end = |transfers: &[Transfer]| transfers.iter().map(|it| it.2.end).fold(0, usize::max);
        let (read, written) = (end(sends), end(receives));
        let legs = [legs(sends, &outgoing), legs(receives, &incoming)];
        let route = Route::new(channel, legs, [read, written].map(Required::AtLeast));
        Ok(Self {
            route: Rc::new(route.with_joint(Required::AtLeast(read.max(written)), 0)),
            parts: Rc::new(outgoing),
        })
    }

    /// The same plan for fields on a GPU. Every rank must call it. See [`device`](crate::device).
    ///
    /// # Errors
    /// The same on every rank, if the ranks disagree on the transport, or if it cannot be had.
    #[cfg(feature = "device")]
    #[track_caller]
    pub fn on(&self, device: &crate::device::Device) -> Result<Self> {
        Ok(Self {
            route: self.route.on(device)?,
            parts: Rc::clone(&self.parts),
        })
    }
}

crate::plan!(Pattern);

/// Each peer's transfers are ordered by tag, and then as they were listed.
fn by_peer(transfers: &[Transfer]) -> Parts {
    let (mut listed, mut parts) = (Vec::from_iter(transfers.iter().enumerate()), Parts::new());
    listed.sort_by_key(|(_, (_, tag, _))| *tag);
    for (nth, (peer, _, range)) in listed {
        parts.entry(*peer).or_default().push((nth, range.len()));
    }
    parts
}

/// The tag and the length of each part of one peer's message.
fn lengths(transfers: &[Transfer], parts: &Parts, peer: usize) -> Vec<(u32, usize)> {
    let parts = parts.get(&peer).into_iter().flatten();
    parts.map(|&(nth, len)| (transfers[nth].1, len)).collect()
}

fn legs(transfers: &[Transfer], parts: &Parts) -> Vec<Leg> {
    let legs = parts.iter().map(|(&peer, parts)| {
        let ranges = parts.iter().map(|&(nth, _)| transfers[nth].2.clone());
        Leg::of_ranges(peer, ranges)
    });
    legs.collect()
}

fn check_each<T>(
    comm: &Comm,
    verb: &str,
    towards: &str,
    transfers: &[Transfer],
) -> Result<(), String> {
    let (rank, size) = (comm.rank(), comm.size());
    let mut room = isize::MAX.cast_unsigned() / size_of::<T>().max(1);
    for (peer, tag, range) in transfers {
        let fault = match room.checked_sub(range.len()) {
            _ if *peer >= size => format!("the communicator has only {size} ranks"),
            _ if range.start > range.end => "that range runs backwards".to_owned(),
            None => "that is more than memory can hold".to_owned(),
            Some(left) => {
                room = left;
                continue;
            }
        };
        return Err(format!(
            "rank {rank} {verb} {range:?} {towards} rank {peer} (tag {tag}), but {fault}."
        ));
    }
    Ok(())
}

fn check_disjoint(rank: usize, receives: &[Transfer]) -> Result<(), String> {
    let mut ranges: Vec<_> = receives.iter().map(|(.., range)| range).collect();
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    match ranges.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => Err(format!(
            "rank {rank} receives into {:?} and {:?}, which overlap.",
            pair[0], pair[1]
        )),
        None => Ok(()),
    }
}

/// Both lists are of tags and lengths, ordered by tag.
fn check_pairs(
    sender: usize,
    sent: &[(u32, usize)],
    receiver: usize,
    expected: &[(u32, usize)],
) -> Result<(), String> {
    let pairs = std::iter::zip(sent, expected);
    let agreed = pairs.take_while(|(a, b)| a == b).count();
    let send =
        |(tag, len)| format!("rank {sender} sends {len} elements to rank {receiver} (tag {tag})");
    match (sent.get(agreed).copied(), expected.get(agreed).copied()) {
        (None, None) => Ok(()),
        (Some(sent), Some((tag, len))) if sent.0 == tag => {
            Err(format!("{}, which expects {len}.", send(sent)))
        }
        (Some(sent), other) if other.is_none_or(|(tag, _)| sent.0 < tag) => {
            Err(format!("{}, which lists no such receive.", send(sent)))
        }
        (_, other) => {
            let (tag, len) = other.expect("the other arms take a missing receive");
            Err(format!(
                "rank {receiver} expects {len} elements from rank {sender} (tag {tag}), which lists no such send."
            ))
        }
    }
}
