//! What the engines of a heap's ranks say to each other.

use crate::bytes::{Byte, Bytes, bytes_of};
use crate::transport::arena::{Action, Extent, Stamp, Update};

/// Names a heap on all its ranks.
pub(crate) type HeapId = u64;

/// Bytes of the receiving rank's arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) heap: HeapId,
    pub(crate) extent: Extent,
    pub(crate) stamp: Stamp,
}

/// The number in a request is that of the operation that its reply completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Message {
    /// The data follows in the message or, if that ends here, as a payload.
    Put(Place),
    /// An update whose result nobody wants. It is acknowledged like a put.
    Signal(Place, Update),
    Acknowledge,
    Get(Place, usize),
    /// A get that a payload answers.
    GetPayload(Place),
    Update(Place, Update, usize),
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

impl Message {
    pub(super) fn write(self, bytes: &mut Bytes) {
        let (kind, number, place, update) = match self {
            Self::Acknowledge => (0, 0, None, None),
            Self::Reply(op) => (1, op as u64, None, None),
            Self::Leave(heap) => (2, heap, None, None),
            Self::Release(heap) => (3, heap, None, None),
            Self::Put(place) => (4, 0, Some(place), None),
            Self::Get(place, op) => (5, op as u64, Some(place), None),
            Self::GetPayload(place) => (6, 0, Some(place), None),
            Self::Signal(place, update) => (7, 0, Some(place), Some(update)),
            Self::Update(place, update, op) => (8, op as u64, Some(place), Some(update)),
        };
        let mut push = |words: &[u64]| bytes.extend_from_slice(bytes_of(words));
        push(&[kind, number]);
        if let Some(place) = place {
            let at = place.extent;
            push(&[place.heap, place.stamp.into()]);
            push(&[at.offset, at.width, at.stride, at.count].map(|word| word as u64));
        }
        if let Some(update) = update {
            push(&[update.action as u64, update.operand, update.expected]);
        }
    }

    /// Takes the message off `bytes`, which leaves its data. Returns `None` if it is damaged.
    ///
    /// # Safety
    /// Only the data may hold uninitialised bytes, as after [`Self::write`].
    pub(super) unsafe fn read(bytes: &mut &[Byte]) -> Option<Self> {
        let mut word = || {
            let word = bytes.split_off(..8)?;
            // SAFETY: the slice is as long as a word, and comes before the data.
            Some(unsafe { word.as_ptr().cast::<u64>().read_unaligned() })
        };
        let (kind, number) = (word()?, word()?);
        match kind {
            0 => return Some(Self::Acknowledge),
            1 => return Some(Self::Reply(number.try_into().ok()?)),
            2 => return Some(Self::Leave(number)),
            3 => return Some(Self::Release(number)),
            4..=8 => {}
            _ => return None,
        }
        let (op, heap, stamp) = (number.try_into().ok()?, word()?, word()?.try_into().ok()?);
        let mut size = || usize::try_from(word()?).ok();
        let extent = Extent {
            offset: size()?,
            width: size()?,
            stride: size()?,
            count: size()?,
        };
        let place = Place {
            heap,
            extent,
            stamp,
        };
        let mut update = || {
            Some(Update {
                action: *Action::ALL.get(usize::try_from(word()?).ok()?)?,
                operand: word()?,
                expected: word()?,
            })
        };
        Some(match kind {
            4 => Self::Put(place),
            5 => Self::Get(place, op),
            6 => Self::GetPayload(place),
            7 => Self::Signal(place, update()?),
            _ => Self::Update(place, update()?, op),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_read_back_as_written_and_not_when_cut_short() {
        let extent = Extent {
            offset: 1,
            width: 2,
            stride: 3,
            count: usize::MAX,
        };
        let place = Place {
            heap: u64::MAX,
            extent,
            stamp: 5,
        };
        let updates = Action::ALL.map(|action| Update {
            action,
            operand: 6,
            expected: 7,
        });
        let plain = [
            Message::Put(place),
            Message::Signal(place, updates[1]),
            Message::Acknowledge,
            Message::Get(place, 8),
            Message::GetPayload(place),
            Message::Reply(10),
            Message::Leave(11),
            Message::Release(12),
        ];
        let updates = updates.map(|update| Message::Update(place, update, 13));
        for message in plain.into_iter().chain(updates) {
            let mut bytes = Bytes::new();
            message.write(&mut bytes);
            assert!(bytes.len() <= OVERHEAD);
            for len in 0..=bytes.len() {
                // SAFETY: there is no data.
                let read = unsafe { Message::read(&mut &bytes[..len]) };
                assert_eq!(read, (len == bytes.len()).then_some(message));
            }
        }
    }
}
