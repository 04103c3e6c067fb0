//! What the engines of a heap's ranks say to each other.

use super::HeapId;
use crate::memory::{AtomicOp, ByteBuf, Runs, Stamp, Update, bytes_of, take_word};

/// Bytes of the receiving rank's arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// Which heap.
    pub heap: HeapId,
    /// Which of its bytes.
    pub runs: Runs,
    /// The allocation that they should lie in.
    pub stamp: Stamp,
}

/// The number in a get or an update is that of the access that its reply completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RmaMessage {
    /// The data follows in the message or, if that ends here, as a payload.
    Put(Location),
    /// An update whose result nobody wants. It is acknowledged like a put.
    Signal(Location, Update),
    Acknowledge,
    /// A reply answers it or, if the data is too long for one, a payload.
    Get(Location, usize),
    Update(Location, Update, usize),
    /// The data follows.
    Reply(usize),
    /// The sender and the ranks below it in the heap's tree have dropped the heap.
    Leave(HeapId),
    /// Every rank has dropped the heap.
    Release(HeapId),
}

/// The most that a message adds to its data.
pub(super) const OVERHEAD: usize = size_of::<[u64; 11]>();

impl RmaMessage {
    pub(super) fn write(self, bytes: &mut ByteBuf) {
        let (kind, number, place, update) = match self {
            Self::Acknowledge => (0, 0, None, None),
            Self::Reply(access) => (1, access as u64, None, None),
            Self::Leave(heap) => (2, heap, None, None),
            Self::Release(heap) => (3, heap, None, None),
            Self::Put(place) => (4, 0, Some(place), None),
            Self::Get(place, access) => (5, access as u64, Some(place), None),
            Self::Signal(place, update) => (6, 0, Some(place), Some(update)),
            Self::Update(place, update, access) => (7, access as u64, Some(place), Some(update)),
        };
        let mut push = |words: &[u64]| bytes.extend(bytes_of(words));
        push(&[kind, number]);
        if let Some(Location { heap, runs, stamp }) = place {
            push(&[heap, stamp.into()]);
            push(&[runs.offset, runs.width, runs.stride, runs.count].map(|word| word as u64));
        }
        if let Some(update) = update {
            push(&[update.action as u64, update.operand, update.expected]);
        }
    }

    /// Takes the message off `bytes`, which leaves its data. Returns `None` if it is damaged.
    pub(super) fn read(bytes: &mut &[u8]) -> Option<Self> {
        let (kind, number) = (take_word(bytes)?, take_word(bytes)?);
        Some(match kind {
            0 => Self::Acknowledge,
            1 => Self::Reply(number as usize),
            2 => Self::Leave(number),
            3 => Self::Release(number),
            4 => Self::Put(take_location(bytes)?),
            5 => Self::Get(take_location(bytes)?, number as usize),
            6 => Self::Signal(take_location(bytes)?, take_update(bytes)?),
            7 => Self::Update(take_location(bytes)?, take_update(bytes)?, number as usize),
            _ => return None,
        })
    }
}

fn take_location(bytes: &mut &[u8]) -> Option<Location> {
    let (heap, stamp) = (take_word(bytes)?, take_word(bytes)?.try_into().ok()?);
    let mut size = || usize::try_from(take_word(bytes)?).ok();
    let runs = Runs {
        offset: size()?,
        width: size()?,
        stride: size()?,
        count: size()?,
    };
    Some(Location { heap, runs, stamp })
}

fn take_update(bytes: &mut &[u8]) -> Option<Update> {
    Some(Update {
        action: *AtomicOp::ALL.get(take_word(bytes)? as usize)?,
        operand: take_word(bytes)?,
        expected: take_word(bytes)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_read_back_as_written_and_not_when_cut_short() {
        let runs = Runs {
            offset: 1,
            width: 2,
            stride: 3,
            count: usize::MAX,
        };
        let place = Location {
            heap: u64::MAX,
            runs,
            stamp: 5,
        };
        let updates = AtomicOp::ALL.map(|action| Update {
            action,
            operand: 6,
            expected: 7,
        });
        let plain = [
            RmaMessage::Put(place),
            RmaMessage::Signal(place, updates[1]),
            RmaMessage::Acknowledge,
            RmaMessage::Get(place, 8),
            RmaMessage::Reply(10),
            RmaMessage::Leave(11),
            RmaMessage::Release(12),
        ];
        let updates = updates.map(|update| RmaMessage::Update(place, update, 13));
        for message in plain.into_iter().chain(updates) {
            let mut bytes = ByteBuf::default();
            message.write(&mut bytes);
            assert!(bytes.len() <= OVERHEAD);
            for len in 0..=bytes.len() {
                let read = RmaMessage::read(&mut &bytes[..len]);
                assert_eq!(read, (len == bytes.len()).then_some(message));
            }
        }
    }
}
