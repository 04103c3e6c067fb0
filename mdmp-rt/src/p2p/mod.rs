//! `send!` and `recv!`, as generated code calls them.
//!
//! A plain directive is `run`: a start and then a wait, the same two that the attribute moves apart. A moved receive
//! either keeps its buffer borrowed, or is *staged*: its message waits in the engine's memory, and the wait copies it.

mod disjoint;
mod joined;
mod recv;
mod send;

pub use disjoint::disjoint;
pub(crate) use joined::Joined;
pub(crate) use recv::Ahead;
pub use recv::{RecvCall, Staged, recv};
pub use send::{SendCall, send};
