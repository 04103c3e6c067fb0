//! Point-to-point transfers, as the directives call them.
//!
//! A plain directive is `run`: a start and then a wait, the same two that the attribute moves apart.

#[allow(unsafe_code)]
mod bundle;
mod hoist;
#[allow(unsafe_code)]
mod lent;
#[allow(unsafe_code)]
mod recv;
mod request;
#[allow(unsafe_code)]
mod send;

pub use hoist::Hoist;
pub(crate) use hoist::Hoists;
pub use recv::{RecvCall, Staged, recv};
pub use request::Request;
pub(crate) use request::{Compound, may_wait_in_drop};
pub use send::{SendCall, send};

use std::panic::Location;

use crate::comm::Comm;
use crate::element::Scalar;
use crate::engine::{Channel, Envelope, Habit, Key, Label};

/// What a short cut goes by, unless a hoisted transfer calls for the general path's check.
#[inline(always)]
fn habit(
    comm: &Comm,
    peer: usize,
    at: &'static Location<'static>,
    scalar: &'static Scalar,
) -> Option<Habit> {
    let habit = Habit::new(comm.context(Channel::PointToPoint), peer, at, scalar);
    comm.0.hoists.is_empty().then_some(habit)
}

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
