//! The handshake by which ranks come to share memory. The rings, halos, transposes and heaps all use it.
//!
//! The owner of a segment sends its key to each rank that should map it. That rank tries, and answers whether it
//! could, so both sides know whether to use the memory or to send messages. Once all have answered, the owner
//! withdraws the key. Only ranks that deal with each other talk, and a failure affects only that pair.

use std::sync::Arc;

use super::segment::{NO_KEY, Segment, SegmentKey};

/// Short messages between ranks, which arrive in order.
pub trait Talk {
    /// It may wait until the peer hears it only if no rank is both an owner and a reader.
    fn tell(&self, peer: usize, words: SegmentKey);
    /// Waits for the peer's next message.
    fn hear(&self, peer: usize) -> SegmentKey;
}

/// What a rank has learnt from [`share`].
pub struct Mappings {
    /// For each reader, whether it has mapped this rank's segment.
    pub is_mapped: Vec<bool>,
    /// For each owner, its segment, if this rank has mapped it.
    pub segments: Vec<Option<Arc<Segment>>>,
}

/// Offers `own` to the `readers`, and maps the segments of the `owners`. Each of those calls it too, with this
/// rank on its other list.
pub fn share(
    talk: &impl Talk,
    own: Option<&Arc<Segment>>,
    readers: &[usize],
    owners: &[usize],
) -> Mappings {
    let key = own.map_or(NO_KEY, Segment::offer);
    readers.iter().for_each(|&reader| talk.tell(reader, key));
    let map = |&owner: &usize| {
        let key = talk.hear(owner);
        let segment = Segment::open(key);
        talk.tell(owner, if segment.is_some() { key } else { NO_KEY });
        segment
    };
    let segments = owners.iter().map(map).collect();
    let is_mapped = readers.iter().map(|&it| talk.hear(it) != NO_KEY).collect();
    own.inspect(|segment| segment.withdraw());
    Mappings {
        is_mapped,
        segments,
    }
}
