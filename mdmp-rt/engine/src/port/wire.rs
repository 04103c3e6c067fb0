//! The bytes of a frame: *records* for one peer, one after another.
//!
//! Ranks of one job run the same build, so fields are in native byte order.

use crate::memory::{Byte, ByteBuf, bytes_of, take_word, write};
use crate::transport::Lane;

/// What matching and checking need to know about a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) context: u32,
    pub(crate) tag: u32,
    /// Must equal the receiver's: the datatype's fingerprint and, in a collective, its arguments.
    pub(crate) signature: u32,
    /// Names the sender's source line, which a [`Record::Site`] has described.
    pub(crate) site: u32,
}

/// A message's data. `B` is a byte: of the program's when it is written, and a plain one when it is read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Content<'a, B = u8> {
    /// It is in the record.
    Eager(&'a [B]),
    /// It is this many scalars that occupy no bytes.
    Count(usize),
    /// It follows as a payload.
    Rendezvous { len: usize, lane: Lane },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Record<'a, B = u8> {
    Message(Header, Content<'a, B>),
    /// Describes a place that sends, once for each peer, so that errors can quote both sides.
    Site(Header, &'a [u8]),
    Control(Control, &'a [u8]),
}

/// What the engines say to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    // Flow control.
    Mark,
    Receipt,
    Parked,
    // The end of a job.
    Ask,
    Answer,
    AllFinished,
    ProfilePart,
    ProfileEnd,
}

impl Control {
    /// Indexed by discriminant.
    const ALL: [Self; 8] = [
        Self::Mark,
        Self::Receipt,
        Self::Parked,
        Self::Ask,
        Self::Answer,
        Self::AllFinished,
        Self::ProfilePart,
        Self::ProfileEnd,
    ];
}

const EAGER: u32 = 0;
const COUNT: u32 = 1;
const RENDEZVOUS: u32 = 2;
const SITE: u32 = 3;
const CONTROL: u32 = 4;

/// A header's four words, the kind, and the length of the body.
const PREFIX: usize = size_of::<[u32; 6]>();

/// The most that a message's record adds to its eager bytes.
pub(crate) const OVERHEAD: usize = PREFIX + size_of::<[u64; 2]>();

impl<B> Content<'_, B> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match *self {
            Self::Eager(bytes) => bytes.len(),
            Self::Count(len) | Self::Rendezvous { len, .. } => len,
        }
    }
}

#[inline(always)]
fn write_prefix(room: &mut [u8], it: Header, kind: u32, len: usize) {
    let words = [it.context, it.tag, it.signature, it.site, kind, len as u32];
    for (room, word) in room.chunks_exact_mut(4).zip(words) {
        room.copy_from_slice(&word.to_ne_bytes());
    }
}

/// Writes the record of an eager message up to its `len` bytes of data.
pub(super) fn begin_eager(frame: &mut ByteBuf, header: Header, len: usize) {
    write_prefix(frame.grow(PREFIX), header, EAGER, len);
}

impl Record<'_, Byte> {
    /// At least the bytes that it takes.
    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        OVERHEAD
            + match self {
                Self::Message(_, Content::Eager(bytes)) => bytes.len(),
                Self::Message(..) => 0,
                Self::Site(_, body) | Self::Control(_, body) => body.len(),
            }
    }

    #[inline(always)]
    pub(super) fn write(self, frame: &mut ByteBuf) {
        #[inline(always)]
        fn put(frame: &mut ByteBuf, header: Header, kind: u32, body: &[Byte]) {
            let (prefix, rest) = frame.grow(PREFIX + body.len()).split_at_mut(PREFIX);
            write_prefix(prefix, header, kind, body.len());
            write(rest, body);
        }
        match self {
            Self::Message(header, Content::Eager(bytes)) => put(frame, header, EAGER, bytes),
            Self::Message(header, Content::Count(len)) => {
                put(frame, header, COUNT, bytes_of(&[len as u64]));
            }
            Self::Message(header, Content::Rendezvous { len, lane }) => {
                let words = [len as u64, sealed(len, lane)];
                put(frame, header, RENDEZVOUS, bytes_of(&words));
            }
            Self::Site(header, text) => put(frame, header, SITE, bytes_of(text)),
            Self::Control(kind, body) => {
                let header = Header {
                    tag: kind as u32,
                    ..Header::default()
                };
                put(frame, header, CONTROL, bytes_of(body));
            }
        }
    }
}

impl<'a> Record<'a> {
    /// The first record's header, kind and body, and the rest of the frame.
    #[inline(always)]
    fn split(frame: &'a [u8]) -> Option<(Header, u32, &'a [u8], &'a [u8])> {
        let (prefix, rest) = frame.split_first_chunk::<PREFIX>()?;
        let word = |nth: usize| u32::from_ne_bytes(prefix.as_chunks().0[nth]);
        let header = Header {
            context: word(0),
            tag: word(1),
            signature: word(2),
            site: word(3),
        };
        let (body, rest) = rest.split_at_checked(word(5) as usize)?;
        Some((header, word(4), body, rest))
    }

    /// The header and the data of the first record, if it is an eager message, and the rest of the frame.
    #[inline(always)]
    pub(crate) fn eager(frame: &'a [u8]) -> Option<(Header, &'a [u8], &'a [u8])> {
        let (header, kind, body, rest) = Self::split(frame)?;
        (kind == EAGER).then_some((header, body, rest))
    }

    /// Takes the first record off `frame`, or returns `None` if it is damaged.
    pub(crate) fn read(frame: &mut &'a [u8]) -> Option<Self> {
        let (header, kind, mut body, rest) = Self::split(frame)?;
        *frame = rest;
        let content = match kind {
            EAGER => return Some(Self::Message(header, Content::Eager(body))),
            SITE => return Some(Self::Site(header, body)),
            CONTROL => return Some(Self::Control(*Control::ALL.get(header.tag as usize)?, body)),
            COUNT => Content::Count(take_word(&mut body)?.try_into().ok()?),
            RENDEZVOUS => {
                let len = isize::try_from(take_word(&mut body)?).ok()?.cast_unsigned();
                let word = take_word(&mut body)?;
                let lane = word as Lane;
                (word == sealed(len, lane)).then_some(Content::Rendezvous { len, lane })?
            }
            _ => return None,
        };
        body.is_empty().then_some(Self::Message(header, content))
    }
}

/// A lane below a hash of itself and its payload's length, for which the receiver may allocate.
#[inline]
fn sealed(len: usize, lane: Lane) -> u64 {
    let (len, lane) = (len as u64, u64::from(lane));
    (len ^ lane.rotate_right(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 << 32 | lane
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_read_back_as_written_and_not_when_cut_short() {
        let header = Header {
            context: 4,
            tag: u32::MAX,
            signature: 9,
            site: 2,
        };
        macro_rules! records {
            ($bytes:expr) => {{
                let (len, lane) = (3 << 30, 77);
                let contents = [
                    Content::Count(usize::MAX),
                    Content::Rendezvous { len, lane },
                ];
                (contents.into_iter().chain([Content::Eager($bytes)]))
                    .map(|content| Record::Message(header, content))
                    .chain([Record::Site(header, b"here")])
                    .chain(Control::ALL.map(|kind| Record::Control(kind, &[7])))
            }};
        }
        for (record, expected) in records!(bytes_of(&[1_u8, 2, 3])).zip(records!(&[1_u8, 2, 3])) {
            let mut frame = ByteBuf::default();
            record.write(&mut frame);
            assert!(frame.len() <= record.size());
            let read = Record::read(&mut &frame[..]).unwrap();
            assert_eq!(format!("{read:?}"), format!("{expected:?}"));
            assert!((0..frame.len()).all(|len| Record::read(&mut &frame[..len]).is_none()));
        }
    }
}
