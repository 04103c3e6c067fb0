//! Ways to move the data for all peers as one operation.

use super::pipeline::Pipeline;
use crate::bytes::Bytes;
use crate::collective::PlannedAlltoall;
use crate::engine::{Engine, Label, OpId};

/// Turns the message of a route's one bulk send into that of its one bulk receive.
pub(crate) enum Carrier {
    /// The two messages have the shapes of the source and of the destination.
    Pipeline(Pipeline),
    /// The two messages are one buffer, which holds the sends and then the receives.
    Alltoall(PlannedAlltoall),
}

impl Carrier {
    /// The operation ends with a message of `len` bytes in its heap. A flush must follow.
    #[track_caller]
    pub(super) fn start(&self, engine: &Engine, message: Bytes, len: usize, label: Label) -> OpId {
        match self {
            Self::Pipeline(pipeline) => {
                let mut core = engine.enter_batch();
                let room = core.blank(len);
                pipeline.start_owned(&mut core, [message, room], label)
            }
            Self::Alltoall(alltoall) => alltoall.start(message, label),
        }
    }
}
