//! What a message is matched by.

use std::hash::{Hash, Hasher};

use crate::datatype::Datatype;
use crate::label::{Address, Label, Rank, Site};
use crate::observe::Message;

/// Keeps apart the messages of different communicators, and of each kind of [`Traffic`] on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(pub(crate) u32);

/// What a message is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Tagged by the program.
    PointToPoint,
    /// Tagged by the count of collectives on the communicator.
    Collective,
    /// Tagged by the count of plans on the communicator.
    Plan,
    /// Tagged by the count of persistent requests on it, or of calls to MPI's collectives.
    PersistentOrNative,
}

impl Context {
    const KINDS: u32 = 4;
    /// Accesses to heaps, which the engine itself receives. No communicator's number is so high.
    pub(crate) const RMA: Self = Self(u32::MAX);
    /// Communicators are numbered below this.
    pub const MOST_COMMUNICATORS: u32 = u32::MAX / Self::KINDS;

    /// That of the communicator with this number.
    #[inline]
    pub fn new(communicator: u32, traffic: Traffic) -> Self {
        Self(communicator * Self::KINDS + traffic as u32)
    }

    pub(crate) fn communicator(self) -> u32 {
        self.0 / Self::KINDS
    }

    #[inline]
    pub(crate) fn is(self, traffic: Traffic) -> bool {
        self.0 % Self::KINDS == traffic as u32
    }

    #[inline]
    pub(crate) fn is_point_to_point(self) -> bool {
        self.is(Traffic::PointToPoint)
    }
}

/// A context, a peer and a tag, as in MPI. A receive's may have wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) context: Context,
    pub(crate) peer: Rank,
    tag: u64,
}

impl Envelope {
    const ANY_PEER: Rank = Rank::MAX;
    const ANY_TAG: u64 = 1 << 32;
    /// An envelope is exact, or lacks its peer, its tag, or both.
    pub(super) const SHAPES: usize = 4;

    /// `None` is a wildcard.
    #[inline]
    pub fn new(context: Context, peer: Option<Rank>, tag: Option<u32>) -> Self {
        Self {
            context,
            peer: peer.unwrap_or(Self::ANY_PEER),
            tag: tag.map_or(Self::ANY_TAG, u64::from),
        }
    }

    #[inline]
    pub(crate) fn peer(self) -> Option<Rank> {
        (self.peer != Self::ANY_PEER).then_some(self.peer)
    }

    #[inline]
    pub(crate) fn tag(self) -> Option<u32> {
        self.tag.try_into().ok()
    }

    /// Zero for an exact one.
    #[inline]
    pub(super) fn shape(self) -> usize {
        usize::from(self.peer().is_none()) | usize::from(self.tag().is_none()) << 1
    }

    /// The envelope of that shape which covers this one.
    #[inline]
    pub(super) fn widened(self, shape: usize) -> Self {
        Self::new(
            self.context,
            self.peer().filter(|_| shape & 1 == 0),
            self.tag().filter(|_| shape & 2 == 0),
        )
    }

    /// Whether one message could match both.
    pub fn overlaps(self, other: Self) -> bool {
        let shape = self.shape() | other.shape();
        self.widened(shape) == other.widened(shape)
    }
}

impl Hash for Envelope {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.context.0) << 32 | u64::from(self.peer));
        state.write_u64(self.tag);
    }
}

/// The arguments of a send or a receive, but for its buffer.
#[derive(Clone, Copy)]
pub struct Transfer {
    /// What it matches.
    pub envelope: Envelope,
    /// The peer as its communicator numbers it, for reports.
    pub named_peer: u32,
    /// What the two sides must agree on: at least the datatype's fingerprint.
    pub signature: u32,
    /// What its buffer holds.
    pub datatype: &'static Datatype,
    /// The call that it serves.
    pub label: Label,
}

/// What the transfers of one loop have in common: all but their tags and buffers.
#[derive(Clone, Copy, PartialEq)]
pub struct Likeness {
    site: usize,
    named_peer: usize,
    context: Context,
    /// By address. Two types may share a fingerprint, and need different checks.
    datatype: &'static Datatype,
}

impl Likeness {
    /// That of a transfer which [`Transfer::new`] makes.
    #[inline(always)]
    pub fn new(context: Context, named_peer: usize, datatype: &'static Datatype, at: Site) -> Self {
        Self {
            site: at.address(),
            named_peer,
            context,
            datatype,
        }
    }
}

impl Transfer {
    #[inline(always)]
    pub(super) fn likeness(&self) -> Likeness {
        let (context, peer) = (self.envelope.context, self.named_peer as usize);
        Likeness::new(context, peer, self.datatype, self.label.at)
    }

    /// What an observer is told of one of its messages.
    pub(super) fn as_message(&self, peer: Rank, tag: u32, len: usize, number: u64) -> Message {
        Message {
            label: self.label,
            peer,
            tag: self.envelope.context.is_point_to_point().then_some(tag),
            bytes: self.datatype.bytes(len),
            number,
        }
    }

    /// One whose signature is just its datatype.
    #[inline(always)]
    pub fn new(
        envelope: Envelope,
        named_peer: u32,
        datatype: &'static Datatype,
        label: Label,
    ) -> Self {
        Self {
            envelope,
            named_peer,
            signature: datatype.fingerprint,
            datatype,
            label,
        }
    }

    /// One of the engine's own, which no receive can match.
    pub(crate) fn internal(
        peer: Option<Address>,
        datatype: &'static Datatype,
        label: Label,
    ) -> Self {
        let envelope = Envelope::new(Context::RMA, peer.map(|it| it.rank), Some(0));
        Self {
            signature: 0,
            ..Self::new(envelope, peer.map_or(0, |it| it.named), datatype, label)
        }
    }
}
