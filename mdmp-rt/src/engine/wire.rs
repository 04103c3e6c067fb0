//! The bytes of a frame: records for one peer, one after another.
//!
//! Ranks of one job run the same build, so fields are in native byte order.

use crate::bytes::{Byte, Bytes, bytes_of, copy};
use crate::transport::Lane;

/// What matching and checking need to know about a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Header {
    pub(super) context: u32,
    pub(super) tag: u32,
    /// Must equal the receiver's: the scalar's fingerprint and, in a collective, its arguments.
    pub(super) signature: u32,
    /// With its [variant](Self::variant), names the sender's [`Record::Site`].
    pub(super) site: u32,
}

impl Header {
    /// The type of a `send!`. Other signatures hold numbers that never repeat, and sites are kept for ever.
    #[inline(always)]
    pub(super) fn variant(self) -> u32 {
        if super::Context(self.context).is_point_to_point() {
            self.signature
        } else {
            0
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Content<'a> {
    Inline(&'a [Byte]),
    /// This many scalars that occupy no bytes.
    Weightless(usize),
    /// Bytes that travel apart from the frame, without a copy.
    Payload {
        len: usize,
        lane: Lane,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Record<'a> {
    Message(Header, Content<'a>),
    /// Describes a place that sends, once for each peer, so that errors can quote both sides.
    Site(Header, &'a [u8]),
    /// The engines' own talk. It begins with a [`Control`].
    Control(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(super) enum Control {
    Ask,
    Answer,
    AllFinished,
    ProfilePart,
    ProfileEnd,
    Mark,
    Receipt,
    Parked,
}

impl Control {
    pub(super) fn split(record: &[u8]) -> Option<(Self, &[u8])> {
        let all = [
            Self::Ask,
            Self::Answer,
            Self::AllFinished,
            Self::ProfilePart,
            Self::ProfileEnd,
            Self::Mark,
            Self::Receipt,
            Self::Parked,
        ];
        let (&first, body) = record.split_first()?;
        Some((all.into_iter().find(|&kind| kind as u8 == first)?, body))
    }
}

const INLINE: u32 = 0;
const WEIGHTLESS: u32 = 1;
const PAYLOAD: u32 = 2;
const SITE: u32 = 3;
const CONTROL: u32 = 4;

/// A header's four words, the kind, and the length of the body.
type Prefix = [u32; 6];
const PREFIX: usize = size_of::<Prefix>();

/// The most that a message's record adds to its inline bytes.
pub(super) const OVERHEAD: usize = PREFIX + size_of::<[u64; 2]>();

impl Content<'_> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match *self {
            Self::Inline(bytes) => bytes.len(),
            Self::Weightless(len) | Self::Payload { len, .. } => len,
        }
    }
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub(super) fn write(self, frame: &mut Bytes) {
        #[inline(always)]
        fn put(frame: &mut Bytes, header: Header, kind: u32, body: &[Byte]) {
            let Header {
                context,
                tag,
                signature,
                site,
            } = header;
            let prefix: Prefix = [context, tag, signature, site, kind, body.len() as u32];
            frame.reserve(PREFIX + body.len());
            // SAFETY: the room has just been reserved, and `Byte` needs no initialising.
            unsafe {
                let end = frame.as_mut_ptr().add(frame.len());
                end.cast::<Prefix>().write_unaligned(prefix);
                copy(body.as_ptr(), end.add(PREFIX), body.len());
                frame.set_len(frame.len() + PREFIX + body.len());
            }
        }
        match self {
            Self::Message(header, Content::Inline(bytes)) => put(frame, header, INLINE, bytes),
            Self::Message(header, Content::Weightless(len)) => {
                put(frame, header, WEIGHTLESS, bytes_of(&[len as u64]));
            }
            Self::Message(header, Content::Payload { len, lane }) => {
                put(
                    frame,
                    header,
                    PAYLOAD,
                    bytes_of(&[len as u64, sealed(len, lane)]),
                );
            }
            Self::Site(header, text) => put(frame, header, SITE, bytes_of(text)),
            Self::Control(body) => put(frame, Header::default(), CONTROL, bytes_of(body)),
        }
    }

    /// Takes the first record off `frame`, or returns `None` if it is damaged.
    ///
    /// # Safety
    /// Only the bodies of inline messages may hold uninitialised bytes, as after [`Self::write`].
    #[inline(always)]
    pub(super) unsafe fn read(frame: &mut &'a [Byte]) -> Option<Self> {
        let (prefix, rest) = frame.split_at_checked(PREFIX)?;
        // SAFETY: the slice is as long as a prefix, and prefixes are initialised.
        let prefix = unsafe { prefix.as_ptr().cast::<Prefix>().read_unaligned() };
        let [context, tag, signature, site, kind, len] = prefix;
        let header = Header {
            context,
            tag,
            signature,
            site,
        };
        let (body, rest) = rest.split_at_checked(len as usize)?;
        *frame = rest;
        if kind == INLINE {
            return Some(Self::Message(header, Content::Inline(body)));
        }
        // SAFETY: every other kind of body is initialised.
        let mut body =
            unsafe { std::slice::from_raw_parts(body.as_ptr().cast::<u8>(), body.len()) };
        let content = match kind {
            SITE => return Some(Self::Site(header, body)),
            CONTROL => return Some(Self::Control(body)),
            WEIGHTLESS => Content::Weightless(take_word(&mut body)?.try_into().ok()?),
            PAYLOAD => {
                let len = isize::try_from(take_word(&mut body)?).ok()?.cast_unsigned();
                let word = take_word(&mut body)?;
                let lane = word as Lane;
                (word == sealed(len, lane)).then_some(Content::Payload { len, lane })?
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

pub(crate) fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    let (word, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_ne_bytes(*word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Bytes {
        let header = Header {
            context: 4,
            tag: u32::MAX,
            signature: 9,
            site: 2,
        };
        let mut frame = Bytes::new();
        for record in [
            Record::Site(header, b"here"),
            Record::Message(header, Content::Inline(bytes_of(&[1u8, 2, 3]))),
            Record::Message(header, Content::Weightless(usize::MAX)),
            Record::Message(
                header,
                Content::Payload {
                    len: 3 << 30,
                    lane: 77,
                },
            ),
            Record::Control(&[]),
        ] {
            record.write(&mut frame);
        }
        frame
    }

    /// Reads records and writes them again, or returns `None` at the first damaged one.
    fn rewrite(mut frame: &[Byte]) -> Option<Bytes> {
        let mut again = Bytes::new();
        while !frame.is_empty() {
            // SAFETY: the tests' frames are wholly initialised.
            unsafe { Record::read(&mut frame) }?.write(&mut again);
        }
        Some(again)
    }

    fn plain(frame: &[Byte]) -> Vec<u8> {
        // SAFETY: the tests' frames are wholly initialised.
        frame
            .iter()
            .map(|byte| unsafe { byte.assume_init() })
            .collect()
    }

    #[test]
    fn records_read_back_as_written() {
        let frame = sample();
        assert_eq!(plain(&rewrite(&frame).unwrap()), plain(&frame));
    }

    #[test]
    fn a_damaged_frame_is_refused_or_read_within_its_bounds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut frame = sample();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..frame.len());
                frame[at] = Byte::new(random.u8(..));
            }
            if random.bool() {
                frame.truncate(random.usize(..frame.len()));
            }
            match rewrite(&frame) {
                Some(again) => assert_eq!(again.len(), frame.len()),
                None => refused += 1,
            }
        }
        assert!(refused > 10_000);
    }
}
