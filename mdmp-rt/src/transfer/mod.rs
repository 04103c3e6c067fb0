//! Point-to-point transfers, as the directives call them.
//!
//! A plain directive is `run`: a start and then a wait, the same two that the attribute moves apart.

mod hoist;
mod recv;
mod request;
mod send;

pub use hoist::Hoist;
pub(crate) use hoist::Hoists;
pub use recv::{RecvCall, Staged, recv};
pub(crate) use request::Compound;
pub use request::Request;
pub use send::{SendCall, send};

use crate::element::Scalar;
use crate::engine::{Envelope, Key, Label};

#[inline(always)]
pub(crate) fn envelope(
    scalar: &'static Scalar,
    key: Key,
    named_peer: usize,
    label: Label,
) -> Envelope {
    Envelope {
        key,
        named_peer: named_peer as u32,
        signature: scalar.fingerprint,
        scalar,
        label,
    }
}
