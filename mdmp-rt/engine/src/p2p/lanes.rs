//! Which lane a payload takes.
//!
//! A *direct* lane belongs to one context, tag and class of length, so a receiver can post the
//! payload's receive before it has seen the header. MPI's tags are too few for every stream to have
//! one; the rest take *serial* lanes in turn, which only the header names.

use rustc_hash::{FxHashMap, FxHashSet};

use super::envelope::Envelope;
use crate::label::Rank;
use crate::transport::{CHUNK, Lane};

pub(crate) struct Lanes {
    context_bits: u32,
    tag_bits: u32,
    /// How many payloads to each peer have taken a serial lane.
    serials: FxHashMap<Rank, u32>,
    /// The peers whose payloads have taken one.
    serial_senders: FxHashSet<Rank>,
}

/// The room for a payload of `len` in which no chunk on the same direct lane can overflow.
pub(super) fn ceiling(len: usize) -> usize {
    if len <= CHUNK {
        len.next_power_of_two()
    } else {
        len.next_multiple_of(CHUNK)
    }
}

impl Lanes {
    const CLASS_BITS: u32 = 5;
    /// Tags just below `u32::MAX` are as popular as small ones.
    const TAG_SHIFT: u32 = 16;
    /// The data of large puts and gets. No direct lane has their class, which is longer than a chunk.
    pub(crate) const PUTS: Lane = (1 << Self::CLASS_BITS) - 1;
    pub(crate) const GETS: Lane = 1 << Self::CLASS_BITS | Self::PUTS;

    pub(super) fn new(bits: u32) -> Self {
        let stream_bits = bits - 1 - Self::CLASS_BITS;
        let context_bits = stream_bits * 3 / 10;
        Self {
            context_bits,
            tag_bits: stream_bits - context_bits,
            serials: FxHashMap::default(),
            serial_senders: FxHashSet::default(),
        }
    }

    pub(super) fn direct(&self, envelope: Envelope, len: usize) -> Option<Lane> {
        let (context, tag) = (
            envelope.context.0,
            envelope.tag()?.wrapping_add(Self::TAG_SHIFT),
        );
        let class = ceiling(len).min(CHUNK).ilog2();
        (context >> self.context_bits == 0 && tag >> self.tag_bits == 0)
            .then(|| (context << self.tag_bits | tag) << Self::CLASS_BITS | class)
    }

    /// The lane of the next payload that this rank sends in that envelope.
    pub(super) fn next(&mut self, envelope: Envelope, len: usize) -> Lane {
        self.direct(envelope, len).unwrap_or_else(|| {
            let count = self.serials.entry(envelope.peer).or_default();
            let serial = std::mem::replace(count, count.wrapping_add(1));
            self.serial(serial)
        })
    }

    /// Whether a payload on this lane shows that its sender has been through all the serial ones.
    pub(super) fn begin_again(&mut self, source: Rank, lane: Lane) -> bool {
        lane == self.serial(0) && !self.serial_senders.insert(source)
    }

    pub(super) fn is_serial(&self, lane: Lane) -> bool {
        lane >= self.serial(0)
    }

    /// The lane of a peer's `serial`th payload without a direct one.
    fn serial(&self, serial: u32) -> Lane {
        let first = 1 << (self.context_bits + self.tag_bits + Self::CLASS_BITS);
        first | (serial % first)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::envelope::Context;
    use super::*;

    fn envelope(context: u32, tag: u32) -> Envelope {
        Envelope::new(Context(context), Some(0), Some(tag))
    }

    #[test]
    fn no_two_streams_share_a_lane_within_the_fewest_tags_that_mpi_promises() {
        let lanes = Lanes::new(15);
        let mut seen = HashSet::from([Lanes::PUTS, Lanes::GETS]);
        for context in 0..10 {
            for tag in (0..300).chain(u32::MAX - 300..=u32::MAX) {
                for lane in
                    (11..=30).filter_map(|class| lanes.direct(envelope(context, tag), 1 << class))
                {
                    assert!(lane <= 32767 && seen.insert(lane));
                }
            }
        }
        assert_eq!(seen.len(), 2 + (20 << 9));
        for serial in 0..1 << 14 {
            let lane = lanes.serial(serial);
            assert!(lane <= 32767 && seen.insert(lane));
        }
        assert_eq!(lanes.serial(1 << 14), lanes.serial(0));
    }

    #[test]
    fn no_chunk_on_a_lane_is_longer_than_a_room_posted_on_it() {
        let lanes = Lanes::new(28);
        let lengths: Vec<usize> = (11..33)
            .flat_map(|bits| (1 << bits) - 1..=(1 << bits) + 1)
            .collect();
        for &expected in &lengths {
            let last_room = (ceiling(expected) - 1) % CHUNK + 1;
            assert_eq!(ceiling(expected).div_ceil(CHUNK), expected.div_ceil(CHUNK));
            for &sent in &lengths {
                let shared =
                    lanes.direct(envelope(0, 0), sent) == lanes.direct(envelope(0, 0), expected);
                assert!(
                    !shared || sent.min(CHUNK) <= last_room,
                    "{sent} into {expected}"
                );
            }
        }
    }
}
