//! One-sided access to the heaps of *far* ranks, whose memory this one cannot map.
//!
//! The *origin* of an access sends a message that no receive can match, and the engine of the *host*, MPI's target, carries it out as
//! it arrives, whatever that rank is waiting for. The host acknowledges a put, and answers a get or an atomic
//! operation with a reply. Long data goes as a payload, straight into or out of the heap. Where MPI has made a
//! window, gets and long puts go through that instead, and need nothing of the host's engine.
//!
//! One rank's accesses to one host take effect in order. Messages do so by themselves. An access that could overtake
//! a put first waits for the put's acknowledgement: see [`Rma::may_start`].

mod exposure;
mod host;
mod message;
mod origin;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::datatype::Datatype;
use crate::label::{Address, Label, Rank};
use crate::memory::{Arena, ByteBuf, Runs, bytes_of};
use crate::p2p::{Listener, Messages, RequestId, Transfer};
pub use crate::transport::HeapId;
use exposure::Exposure;
pub use host::NOT_ALLOCATED;
pub use message::Location;
use message::RmaMessage;
use origin::Puts;
pub use origin::RemoteAccess;

#[derive(Default)]
pub(crate) struct Rma {
    exposures: FxHashMap<HeapId, Exposure>,
    /// Heaps that this rank has dropped with accesses in flight, which the news must not overtake.
    leaving: Vec<HeapId>,
    /// By host. Only those with puts that are incomplete.
    puts: FxHashMap<Rank, Puts>,
    /// How many gets and atomic operations await their data, and the latest of them.
    reads: usize,
    last_read: Option<Label>,
    accesses: Slab<Access>,
    /// Where a message is put together.
    draft: ByteBuf,
}

/// What is left to do when a request is complete.
enum Access {
    /// A get or an atomic operation. It holds the request while a reply is awaited.
    Read(Option<RequestId>),
    /// A put through a window, to this host.
    WindowPut(Rank),
    /// A put that is arriving here, from this origin. Unless it is one run, it is scattered from the request's buffer.
    Incoming(RequestId, Rank, Arena, Runs),
}

impl Rma {
    /// Whether accesses may come, so that polling is of use with no transfer in flight.
    #[inline]
    pub(crate) fn is_serving(&self) -> bool {
        !self.exposures.is_empty()
    }

    /// Whether this rank's accesses are all complete.
    pub(crate) fn is_quiet(&self) -> bool {
        self.reads == 0 && self.puts.is_empty()
    }

    /// The latest get or atomic operation, if any is incomplete.
    pub(crate) fn pending_read(&self) -> Option<Label> {
        self.last_read.filter(|_| self.reads > 0)
    }

    /// Follows up the accesses whose requests are complete.
    pub(crate) fn advance(&mut self, p2p: &mut Messages) {
        while let Some(number) = p2p.woken_accesses.pop() {
            match self.accesses.remove(number) {
                Access::Read(_) => self.reads -= 1,
                Access::WindowPut(host) => _ = self.put_completed(p2p, host),
                Access::Incoming(request, origin, arena, runs) => {
                    p2p.collect(request, |_, packed| {
                        (!runs.is_run()).then(|| arena.write(runs, bytes_of(packed)))
                    });
                    self.answer(p2p, origin, RmaMessage::Acknowledge);
                }
            }
        }
        self.announce_leavings(p2p);
    }

    fn follow(&mut self, p2p: &mut Messages, request: RequestId, access: Access) -> usize {
        let number = self.accesses.insert(access);
        p2p.requests[request].listener = Some(Listener::Access(number));
        number
    }

    /// Gathers a message, to which `append` adds no more than [`room_for_data`].
    fn tell(
        &mut self,
        p2p: &mut Messages,
        to: &Transfer,
        message: RmaMessage,
        append: impl FnOnce(&mut ByteBuf),
    ) {
        self.draft.resize(0);
        message.write(&mut self.draft);
        append(&mut self.draft);
        p2p.send_copy(to, bytes_of(&self.draft), self.draft.len());
    }

    /// The same with no data, and for no call of this rank's program.
    fn answer(&mut self, p2p: &mut Messages, rank: Rank, message: RmaMessage) {
        self.tell(p2p, &answering(rank), message, |_| {});
    }
}

fn answering(rank: Rank) -> Transfer {
    let label = Label::here("a heap's answer");
    Transfer::internal(Some(Address { rank, named: rank }), Datatype::BYTE, label)
}

/// How much data a message to or from `peer` can hold.
fn room_for_data(p2p: &mut Messages, peer: Rank) -> usize {
    p2p.port.link_to(peer).limits.eager - message::OVERHEAD
}
