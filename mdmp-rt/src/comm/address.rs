//! The forms that a peer and a tag may take.

/// The type of [`Any`](constant@Any).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wildcard;

/// Matches every rank, as `from = Any`, or every tag, as `tag = Any`.
#[allow(non_upper_case_globals)]
pub const Any: Wildcard = Wildcard;

/// Where a message goes: a rank as `usize` or `&usize`, or an `Option<usize>`, where `None` is
/// nobody.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a rank to send to",
    label = "expected `usize`, `&usize` or `Option<usize>`"
)]
#[expect(private_bounds, reason = "it seals the trait")]
pub trait Peer: Copy + Names {}

/// Where a message may come from: a [`Peer`], or [`Any`](constant@Any).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a rank to receive from",
    label = "expected `usize`, `&usize`, `Option<usize>` or `Any`"
)]
#[expect(private_bounds, reason = "it seals the trait")]
pub trait Origin: Copy + Names {}

/// The tags that a receive accepts: a `u32`, or [`Any`](constant@Any).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tag",
    label = "expected `u32` or `Any`"
)]
#[expect(private_bounds, reason = "it seals the trait")]
pub trait TagFilter: Copy + IntoTag {}

pub(crate) trait Names {
    fn origin(self) -> Sender;
}

pub(crate) trait IntoTag {
    fn tag(self) -> Option<u32>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sender {
    Nobody,
    Rank(usize),
    Anybody,
}

impl Sender {
    /// The rank that the program has named.
    #[inline(always)]
    pub(crate) fn rank(self) -> Option<usize> {
        match self {
            Self::Rank(rank) => Some(rank),
            Self::Nobody | Self::Anybody => None,
        }
    }
}

macro_rules! peers {
    ($($type:ty: |$it:ident| $rank:expr;)*) => {$(
        impl Peer for $type {}
        impl Origin for $type {}

        impl Names for $type {
            #[inline]
            fn origin(self) -> Sender {
                let $it = self;
                $rank.map_or(Sender::Nobody, Sender::Rank)
            }
        }
    )*};
}

peers! {
    usize: |rank| Some(rank);
    &usize: |rank| Some(*rank);
    Option<usize>: |rank| rank;
    &Option<usize>: |rank| *rank;
}

impl Origin for Wildcard {}
impl TagFilter for Wildcard {}
impl TagFilter for u32 {}

impl Names for Wildcard {
    #[inline]
    fn origin(self) -> Sender {
        Sender::Anybody
    }
}

impl IntoTag for u32 {
    #[inline]
    fn tag(self) -> Option<u32> {
        Some(self)
    }
}

impl IntoTag for Wildcard {
    #[inline]
    fn tag(self) -> Option<u32> {
        None
    }
}
