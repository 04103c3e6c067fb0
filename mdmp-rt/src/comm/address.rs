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
pub trait Peer: Copy + sealed::Sealed {
    #[doc(hidden)]
    fn peer(self) -> Option<usize>;
}

/// Where a message may come from: a [`Peer`], or [`Any`](constant@Any).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a rank to receive from",
    label = "expected `usize`, `&usize`, `Option<usize>` or `Any`"
)]
pub trait Origin: Copy + sealed::Sealed {
    #[doc(hidden)]
    fn origin(self) -> Sender;
}

/// The tags that a receive accepts: a `u32`, or [`Any`](constant@Any).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tag",
    label = "expected `u32` or `Any`"
)]
pub trait TagFilter: Copy + sealed::Sealed {
    #[doc(hidden)]
    fn tag(self) -> Option<u32>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Nobody,
    Rank(usize),
    Anybody,
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u32 {}
    impl Sealed for super::Wildcard {}
}

macro_rules! peers {
    ($($type:ty: |$it:ident| $rank:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Peer for $type {
            #[inline]
            fn peer(self) -> Option<usize> {
                let $it = self;
                $rank
            }
        }

        impl Origin for $type {
            #[inline]
            fn origin(self) -> Sender {
                self.peer().map_or(Sender::Nobody, Sender::Rank)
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

impl Origin for Wildcard {
    #[inline]
    fn origin(self) -> Sender {
        Sender::Anybody
    }
}

impl TagFilter for u32 {
    #[inline]
    fn tag(self) -> Option<u32> {
        Some(self)
    }
}

impl TagFilter for Wildcard {
    #[inline]
    fn tag(self) -> Option<u32> {
        None
    }
}
