//! Access to the heaps of ranks whose memory this one cannot map.
//!
//! A request is a message of a context that no receive can match: the host's engine carries it out
//! as it arrives, whatever the rank is waiting for. Where MPI made a window, gets and large puts go
//! through that instead, and need nothing of the host's engine.
//!
//! One rank's accesses to one host take effect in order. Messages do so by themselves; an access
//! that could overtake a put first waits for the put's acknowledgement.

mod host;
mod message;
mod origin;
mod tenure;

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::envelope::{Context, Envelope, Key, Label};
use super::operation::OpId;
use super::state::Core;
use crate::bytes::{Byte, Bytes};
use crate::element::Scalar;
use crate::transport::Rank;
use crate::transport::arena::{Arena, Extent};
pub(crate) use host::NOT_ALLOCATED;
use message::Message;
pub(crate) use message::{HeapId, Place};
use origin::Puts;
pub(crate) use origin::Target;
use tenure::Tenures;

#[derive(Default)]
pub(super) struct Remote {
    tenures: Tenures,
    /// By host. Only those with puts that are incomplete.
    puts: FxHashMap<Rank, Puts>,
    /// How many gets and updates await their data.
    reads: usize,
    last_read: Option<Label>,
    /// Whether the rank waits for a change to its memory, which no message need announce.
    pub(super) is_watching: bool,
    /// Where a message is put together.
    draft: Bytes,
}

/// A payload, or an access through a window, that is under way.
pub(super) enum Errand {
    Get(OpId),
    /// A put whose data is free again once this lands.
    #[cfg(feature = "mpi")]
    WindowPut(OpId, Target),
    /// A put arriving: in its place, or in a buffer to be scattered from.
    Incoming {
        source: Rank,
        arena: Arc<Arena>,
        packed: Option<(Extent, Bytes)>,
    },
    /// The answer to a get, leaving straight from the arena.
    Outgoing(#[expect(dead_code, reason = "it keeps the memory alive")] Arc<Arena>),
}

impl Remote {
    /// Whether requests may come, so that polling is of use with no transfer in flight.
    #[inline]
    pub(super) fn is_serving(&self) -> bool {
        !self.tenures.is_empty()
    }

    fn is_quiet(&self) -> bool {
        self.reads == 0 && self.puts.is_empty()
    }

    /// How long the transport should take a lull to have been. A store wakes no sleeper, so a rank
    /// that watches its memory naps later, and for a small share of its wait.
    pub(super) fn felt(&self, quiet: Duration) -> Duration {
        if self.is_watching {
            quiet.min(Duration::from_micros(100)).max(quiet / 64)
        } else {
            quiet
        }
    }
}

impl Core {
    fn tell(&mut self, peer: Rank, label: Label, message: Message, data: &[Byte]) {
        self.tell_with(peer, label, message, |draft| draft.extend_from_slice(data));
    }

    /// Gathers a message, to which `append` adds no more than [`Self::room_for_data`].
    fn tell_with(
        &mut self,
        peer: Rank,
        label: Label,
        message: Message,
        append: impl FnOnce(&mut Bytes),
    ) {
        let mut draft = std::mem::take(&mut self.remote.draft);
        draft.clear();
        message.write(&mut draft);
        append(&mut draft);
        let envelope = envelope(Some(peer), peer, Scalar::of::<u8>(), label);
        self.send_copy(&envelope, &draft, draft.len());
        self.remote.draft = draft;
    }

    /// How much data a message to or from `peer` can hold.
    fn room_for_data(&mut self, peer: Rank) -> usize {
        let link = self.outbox.link(peer, &*self.transport);
        self.outbox.get(link).limits.inline - message::OVERHEAD
    }

    pub(super) fn errand_landed(&mut self, errand: Errand) {
        match errand {
            Errand::Get(op) => {
                self.payload_received(op);
                self.read_answered();
            }
            #[cfg(feature = "mpi")]
            Errand::WindowPut(op, target) => self.window_put_landed(op, target),
            Errand::Incoming {
                source,
                arena,
                packed,
            } => self.put_arrived(source, &arena, packed),
            Errand::Outgoing(_) => {}
        }
    }
}

fn envelope(peer: Option<Rank>, named: u32, scalar: &'static Scalar, label: Label) -> Envelope {
    Envelope {
        key: Key::new(Context::REMOTE, peer, Some(0)),
        named_peer: named,
        signature: 0,
        scalar,
        label,
    }
}
