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
    Get(Location, usize),
    /// A get that a payload answers.
    GetPayload(Location),
    Update(Location, Update, usize),
    /// The data follows.
    Reply(usize),
    /// The sender has dropped the heap. It tells the heap's first rank.
    Leave(HeapId),
    /// Every rank has dropped the heap.
    Release(HeapId),
}

type Words = [u64; 11];

/// The most that a message adds to its data.
pub(super) const OVERHEAD: usize = size_of::<Words>();

impl RmaMessage {
    pub(super) fn write(self, bytes: &mut ByteBuf) {
        let (kind, number, place, update) = match self {
            Self::Acknowledge => (0, 0, None, None),
            Self::Reply(access) => (1, access as u64, None, None),
            Self::Leave(heap) => (2, heap, None, None),
            Self::Release(heap) => (3, heap, None, None),
            Self::Put(place) => (4, 0, Some(place), None),
            Self::Get(place, access) => (5, access as u64, Some(place), None),
            Self::GetPayload(place) => (6, 0, Some(place), None),
            Self::Signal(place, update) => (7, 0, Some(place), Some(update)),
            Self::Update(place, update, access) => (8, access as u64, Some(place), Some(update)),
        };
        let mut push = |words: &[u64]| bytes.extend(bytes_of(words));
        push(&[kind, number]);
        if let Some(place) = place {
            let at = place.runs;
            push(&[place.heap, place.stamp.into()]);
            push(&[at.offset, at.width, at.stride, at.count].map(|word| word as u64));
        }
        if let Some(update) = update {
            push(&[update.action as u64, update.operand, update.expected]);
        }
    }

    /// Takes the message off `bytes`, which leaves its data. Returns `None` if it is damaged.
    pub(super) fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut word = || take_word(bytes);
        let (kind, number) = (word()?, word()?);
        match kind {
            0 => return Some(Self::Acknowledge),
            1 => return Some(Self::Reply(number.try_into().ok()?)),
            2 => return Some(Self::Leave(number)),
            3 => return Some(Self::Release(number)),
            4..=8 => {}
            _ => return None,
        }
        let (access, heap, stamp) = (number.try_into().ok()?, word()?, word()?.try_into().ok()?);
        let mut size = || usize::try_from(word()?).ok();
        let runs = Runs {
            offset: size()?,
            width: size()?,
            stride: size()?,
            count: size()?,
        };
        let place = Location { heap, runs, stamp };
        let mut update = || {
            Some(Update {
                action: *AtomicOp::ALL.get(usize::try_from(word()?).ok()?)?,
                operand: word()?,
                expected: word()?,
            })
        };
        Some(match kind {
            4 => Self::Put(place),
            5 => Self::Get(place, access),
            6 => Self::GetPayload(place),
            7 => Self::Signal(place, update()?),
            _ => Self::Update(place, update()?, access),
        })
    }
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
            RmaMessage::GetPayload(place),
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
