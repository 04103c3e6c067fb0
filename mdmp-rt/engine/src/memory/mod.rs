//! Untyped memory: the engine's own, what the program lends it, and what ranks share.
//!
//! Raw pointers stay in here. Each is wrapped in a type whose constructor is the only `unsafe` step, so
//! the layers above move and copy memory in safe code.

#[allow(unsafe_code)]
mod arena;
#[allow(unsafe_code)]
mod bytes;
#[allow(unsafe_code)]
mod lent;
mod pool;
#[allow(unsafe_code)]
mod segment;
mod share;
mod streaming;
#[allow(unsafe_code)]
mod strided;

pub use arena::{Arena, AtomicOp, GRAIN, NO_STAMP, PAGE, Runs, Stamp, Update};
pub use bytes::{Byte, bytes_of, copy, freeze, write, write_with};
pub use lent::{Combiner, Kernel, Lent, RecvBuf, RecvVec, SendBuf, VecOps};
pub(crate) use lent::{Keeper, Pinned};
pub use pool::ByteBuf;
pub(crate) use pool::Pool;
pub(crate) use segment::Scope;
pub use segment::{Segment, SegmentKey};
pub use share::{Mappings, Talk, share};
pub use streaming::Streaming;
pub use strided::{AXES, Stores, StridedCopy, Tiling, View, vectorised};

/// Takes a word off the front of a message that the engines have written for each other.
pub(crate) fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    let (word, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_ne_bytes(*word))
}
