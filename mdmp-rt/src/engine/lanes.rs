//! Which lane a payload takes.
//!
//! A *direct* lane belongs to one context and tag, so a receiver can post the payload's receive
//! before it has seen the header. MPI's tags are too few for every stream to have one; the rest take
//! *serial* lanes in turn, which only the header names.

use super::envelope::Key;
use crate::transport::Lane;

#[derive(Clone, Copy)]
pub(super) struct Lanes {
    context_bits: u32,
    tag_bits: u32,
}

impl Lanes {
    /// Tags just below `u32::MAX` are as popular as small ones.
    const TAG_SHIFT: u32 = 256;

    pub(super) fn new(bits: u32) -> Self {
        let direct_bits = bits - 1;
        let context_bits = direct_bits / 3;
        Self {
            context_bits,
            tag_bits: direct_bits - context_bits,
        }
    }

    pub(super) fn direct(self, key: Key) -> Option<Lane> {
        let (context, tag) = (key.context.0, key.tag()?.wrapping_add(Self::TAG_SHIFT));
        (context >> self.context_bits == 0 && tag >> self.tag_bits == 0)
            .then(|| context << self.tag_bits | tag)
    }

    /// The lane of a peer's `serial`th payload without a direct one.
    pub(super) fn serial(self, serial: u32) -> Lane {
        let first = 1 << (self.context_bits + self.tag_bits);
        first | (serial % first)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::envelope::Context;
    use super::*;

    #[test]
    fn no_two_streams_share_a_lane_within_the_fewest_tags_that_mpi_promises() {
        let lanes = Lanes::new(15);
        let mut seen = HashSet::new();
        for context in 0..40 {
            for tag in (0..3000).chain(u32::MAX - 3000..=u32::MAX) {
                if let Some(lane) = lanes.direct(Key::new(Context(context), Some(0), Some(tag))) {
                    assert!(lane <= 32767 && seen.insert(lane));
                }
            }
        }
        assert_eq!(seen.len(), 1 << 14);
        for serial in 0..1 << 14 {
            let lane = lanes.serial(serial);
            assert!(lane <= 32767 && seen.insert(lane));
        }
        assert_eq!(lanes.serial(1 << 14), lanes.serial(0));
    }
}
