//! Whom an operation addresses, and where the program asked for it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;

use crate::element::Scalar;
use crate::op;
use crate::transport::Rank;

/// Keeps apart the traffic of different communicators, and of their channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Context(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    /// Tagged by the user.
    PointToPoint,
    /// Tagged by the count of collectives on the communicator.
    Collective,
    /// Tagged by the count of plans on the communicator.
    Plan,
    /// Tagged by the count of persistent requests on it, or of calls to MPI's collectives.
    Request,
}

impl Context {
    const CHANNELS: u32 = 4;
    /// Accesses to heaps, which the engine itself receives. No communicator's number is so high.
    pub(super) const REMOTE: Self = Self(u32::MAX);
    pub(crate) const MOST_COMMUNICATORS: u32 = u32::MAX / Self::CHANNELS;

    #[inline]
    pub(crate) fn new(communicator: u32, channel: Channel) -> Self {
        Self(communicator * Self::CHANNELS + channel as u32)
    }

    pub(super) fn communicator(self) -> u32 {
        self.0 / Self::CHANNELS
    }

    pub(super) fn is_point_to_point(self) -> bool {
        self.0 % Self::CHANNELS == Channel::PointToPoint as u32
    }
}

/// A stream of messages between this rank and a peer or, with wildcards, a set of streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(super) context: Context,
    pub(super) peer: Rank,
    tag: u64,
}

impl Key {
    const ANY_PEER: Rank = Rank::MAX;
    const ANY_TAG: u64 = 1 << 32;
    /// A key is exact, or lacks its peer, its tag, or both.
    pub(super) const SHAPES: usize = 4;

    /// `None` is a wildcard.
    #[inline]
    pub(crate) fn new(context: Context, peer: Option<Rank>, tag: Option<u32>) -> Self {
        Self {
            context,
            peer: peer.unwrap_or(Self::ANY_PEER),
            tag: tag.map_or(Self::ANY_TAG, u64::from),
        }
    }

    #[inline]
    pub(super) fn peer(self) -> Option<Rank> {
        (self.peer != Self::ANY_PEER).then_some(self.peer)
    }

    #[inline]
    pub(super) fn tag(self) -> Option<u32> {
        self.tag.try_into().ok()
    }

    /// Zero for an exact key.
    #[inline]
    pub(super) fn shape(self) -> usize {
        usize::from(self.peer().is_none()) | usize::from(self.tag().is_none()) << 1
    }

    /// The key of that shape which covers this one.
    #[inline]
    pub(super) fn widened(self, shape: usize) -> Self {
        Self::new(
            self.context,
            self.peer().filter(|_| shape & 1 == 0),
            self.tag().filter(|_| shape & 2 == 0),
        )
    }

    /// Whether one message could match both.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        let shape = self.shape() | other.shape();
        self.widened(shape) == other.widened(shape)
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.context.0) << 32 | u64::from(self.peer));
        state.write_u64(self.tag);
    }
}

/// An operation as the user wrote it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub(crate) what: &'static str,
    pub(crate) at: &'static Location<'static>,
    pub(crate) root: Option<u32>,
    pub(crate) op: Option<op::Name>,
}

impl Label {
    #[inline]
    #[track_caller]
    pub(crate) fn here(what: &'static str) -> Self {
        Self::new(what, Location::caller())
    }

    #[inline]
    pub(crate) fn new(what: &'static str, at: &'static Location<'static>) -> Self {
        Self {
            what,
            at,
            root: None,
            op: None,
        }
    }

    /// "bcast! at src/main.rs:8", whatever its arguments.
    pub(crate) fn place(self) -> String {
        Self::new(self.what, self.at).to_string()
    }

    /// Labels with the same identity have the same place, and few others do.
    pub(crate) fn identity(self) -> (usize, usize) {
        (
            std::ptr::from_ref(self.at).addr(),
            self.what.as_ptr().addr(),
        )
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.what)?;
        match (self.op, self.root) {
            (Some(op), Some(root)) => write!(f, " (op = {op:?}, root = {root})")?,
            (Some(op), None) => write!(f, " (op = {op:?})")?,
            (None, Some(root)) => write!(f, " (root = {root})")?,
            (None, None) => {}
        }
        write!(f, " at {}:{}", self.at.file(), self.at.line())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub(crate) key: Key,
    /// The peer as its communicator numbers it, for messages to the user.
    pub(crate) named_peer: u32,
    /// What the two sides must agree on.
    pub(crate) signature: u32,
    pub(crate) scalar: &'static Scalar,
    pub(crate) label: Label,
}

impl Envelope {
    /// Stands for all that a report says of its sender.
    #[inline(always)]
    pub(super) fn site(&self) -> u32 {
        let Label { what, at, root, op } = self.label;
        let mut hasher = rustc_hash::FxHasher::default();
        std::ptr::hash(at, &mut hasher);
        if !self.key.context.is_point_to_point() {
            (what.as_ptr(), root, op, std::ptr::from_ref(self.scalar)).hash(&mut hasher);
        }
        (hasher.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}
