//! Sets up a plan's pipes: one to each rank that it sends to, and one from each that it receives from.
//!
//! Each pair takes the best passage that works for it: slots on the sender's device, if that was asked for; slots in
//! host memory that both have mapped; or messages.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use mdmp_engine::memory::{Segment, Talk, share};
use mdmp_engine::relay::RelayQueue;
use mdmp_engine::{Batch, Engine, RawRequest, Transfer, lock};

use crate::context::{Slots, Span, Stream};
use crate::driver::Outcome;
use crate::pipe::{Flow, Passage, Ring};

/// The longest pieces. A link between devices is so fast that short ones would leave it idle.
const STAGED_PIECE: usize = 4 << 20;
const PEER_PIECE: usize = 32 << 20;

/// Tells this process from others, even in other namespaces.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
/// The slots that threads of this process are offering to each other.
static OFFERED: Mutex<BTreeMap<u64, Span>> = Mutex::new(BTreeMap::new());

/// How data travels from one rank's device to another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// Through host memory, in a pipeline. It works with any MPI, and is the default.
    Staged,
    /// By copies between the devices of a node. Pairs of ranks that cannot do that stage.
    Peer,
    /// By handing device memory to MPI. A library that is not GPU-aware crashes, so mdmp never chooses this unasked.
    Mpi,
}

/// What a plan's ranks talk through while they connect.
pub struct Wiring<'a, C> {
    /// This rank's.
    pub engine: &'a Engine,
    /// It must never wait to tell.
    pub talk: &'a C,
    /// Whether a rank shares memory with this one.
    pub is_near: &'a dyn Fn(usize) -> bool,
    /// For [`Transport::Mpi`]. It must not be freed until the pipes [are idle](Pipes::are_idle).
    #[cfg(feature = "mpi")]
    pub communicator: Option<&'a mpi::topology::SimpleCommunicator>,
}

/// Those that leave this rank, and those that come to it.
pub struct Pipes([Vec<(usize, Passage, RelayQueue)>; 2]);

/// The other end of a pipe.
struct End {
    peer: usize,
    /// Those of its usual message.
    bytes: usize,
    passage: Option<Passage>,
}

/// The ends that have no passage yet, and that `takes`.
fn open(ends: &mut [End], takes: impl Fn(usize) -> bool) -> Vec<&mut End> {
    ends.iter_mut()
        .filter(|it| it.passage.is_none() && takes(it.peer))
        .collect()
}

/// Where the ring of each begins, and the bytes of them all.
fn lay_out(ends: &[&mut End], longest: usize) -> (Vec<usize>, usize) {
    let mut end = 0;
    let mut place = |ring: Ring| {
        end += ring.bytes();
        end - ring.bytes()
    };
    (
        ends.iter()
            .map(|it| place(Ring::new(it.bytes, longest)))
            .collect(),
        end,
    )
}

impl<C: Talk> Wiring<'_, C> {
    fn segment(&self, bytes: usize, is_for_sharing: bool) -> Option<Arc<Segment>> {
        self.engine
            .segment(bytes.max(1), is_for_sharing)
            .filter(|it| it.reserve(0..bytes).is_ok())
    }

    fn between_devices(&self, stream: &Stream, [readers, owners]: [Vec<&mut End>; 2]) {
        static OFFERS: AtomicU64 = AtomicU64::new(0);
        let ((starts, bytes), offer) = (
            lay_out(&readers, PEER_PIECE),
            OFFERS.fetch_add(1, Ordering::Relaxed),
        );
        for owner in &owners {
            self.talk.tell(owner.peer, [*PROCESS, 0, 0, 0, 0]);
        }
        // Memory that is exported is never freed, so threads do without.
        let exports = readers
            .iter()
            .filter(|it| self.talk.hear(it.peer)[0] != *PROCESS)
            .count()
            > 0;
        let own = if exports {
            stream.exportable(bytes)
        } else {
            stream.allocate(bytes).ok().map(|it| (it, [0; 8]))
        };
        let (len, [a, b, c, d, e, f, g, h]) = own
            .as_ref()
            .map_or((0, [0; 8]), |(span, handle)| (span.len() as u64, *handle));
        lock(&OFFERED).extend(own.as_ref().map(|it| (offer, it.0.clone())));
        for (reader, &start) in readers.iter().zip(&starts) {
            for words in [
                [*PROCESS, offer, len, start as u64, 0],
                [a, b, c, d, 0],
                [e, f, g, h, 0],
            ] {
                self.talk.tell(reader.peer, words);
            }
        }
        let map = |owner: &mut End| {
            let [
                [process, offer, len, start, _],
                [a, b, c, d, _],
                [e, f, g, h, _],
            ] = [(); 3].map(|()| self.talk.hear(owner.peer));
            let slots = match len {
                0 => None,
                _ if process == *PROCESS => lock(&OFFERED)
                    .get(&offer)
                    .cloned()
                    .filter(|it| stream.reach(it)),
                _ => stream.import([a, b, c, d, e, f, g, h], len as usize),
            };
            owner.passage = slots.map(|it| {
                Passage::Shared(
                    Slots::Device(it),
                    start as usize,
                    Ring::new(owner.bytes, PEER_PIECE),
                )
            });
            (owner.peer, owner.passage.is_some())
        };
        for (peer, has_mapped) in Vec::from_iter(owners.into_iter().map(map)) {
            self.talk.tell(peer, [has_mapped.into(); 5]);
        }
        for (reader, start) in readers.into_iter().zip(starts) {
            let slots = own.clone().map(|it| Slots::Device(it.0));
            let is_mapped = self.talk.hear(reader.peer)[0] != 0;
            reader.passage = slots
                .filter(|_| is_mapped)
                .map(|it| Passage::Shared(it, start, Ring::new(reader.bytes, PEER_PIECE)));
        }
        // `own` outlives this, so the lock is not held while the memory is freed.
        lock(&OFFERED).remove(&offer);
    }

    fn through_shared_memory(&self, stream: &Stream, [readers, owners]: [Vec<&mut End>; 2]) {
        let (starts, bytes) = lay_out(&readers, STAGED_PIECE);
        let segment = (bytes > 0).then(|| self.segment(bytes, true)).flatten();
        let own = segment.clone().map(|it| stream.staging(it, true));
        for (reader, &start) in readers.iter().zip(&starts) {
            self.talk
                .tell(reader.peer, [*PROCESS, start as u64, 0, 0, 0]);
        }
        let theirs = Vec::from_iter(owners.iter().map(|it| self.talk.hear(it.peer)));
        let ranks = |ends: &[&mut End]| Vec::from_iter(ends.iter().map(|it| it.peer));
        let shared = share(
            self.talk,
            segment.as_ref(),
            &ranks(&readers),
            &ranks(&owners),
        );
        for ((reader, start), is_mapped) in readers.into_iter().zip(starts).zip(shared.is_mapped) {
            reader.passage = own
                .clone()
                .filter(|_| is_mapped)
                .map(|it| Passage::Shared(it, start, Ring::new(reader.bytes, STAGED_PIECE)));
        }
        for ((owner, [process, start, ..]), segment) in
            owners.into_iter().zip(theirs).zip(shared.segments)
        {
            // Another thread has pinned its own for the whole process.
            let slots = segment.map(|it| stream.staging(it, process != *PROCESS));
            owner.passage = slots.map(|it| {
                Passage::Shared(it, start as usize, Ring::new(owner.bytes, STAGED_PIECE))
            });
        }
    }

    fn by_messages(&self, stream: &Stream, ends: Vec<&mut End>) -> Outcome {
        let (starts, bytes) = lay_out(&ends, STAGED_PIECE);
        if bytes > 0 {
            let segment = self
                .segment(bytes, false)
                .ok_or_else(|| format!("there is no host memory for {bytes} bytes of staging."))?;
            let slots = stream.staging(segment, true);
            for (end, start) in ends.into_iter().zip(starts) {
                end.passage = Some(Passage::Messages(
                    slots.clone(),
                    start,
                    Ring::new(end.bytes, STAGED_PIECE),
                ));
            }
        }
        Ok(())
    }

    /// Makes the pipes for these sends and receives, each another rank with the bytes of its usual message. Those
    /// ranks call it too. An error on one leaves none of the others waiting.
    pub fn connect(
        &self,
        stream: &Stream,
        transport: Transport,
        legs: [Vec<(usize, usize)>; 2],
    ) -> Outcome<Pipes> {
        let mut ends = legs.map(|legs| {
            Vec::from_iter(legs.into_iter().map(|(peer, bytes)| End {
                peer,
                bytes,
                passage: None,
            }))
        });
        #[cfg(feature = "mpi")]
        if let Some(communicator) = self.communicator {
            // Any call to MPI may move these transfers on, and then needs the context.
            let stream = stream.clone();
            self.engine.prepare_guests(move || stream.make_current());
            for end in ends.iter_mut().flatten() {
                end.passage = Some(Passage::Mpi(crate::gpu_aware::Peer::new(
                    communicator,
                    end.peer,
                )));
            }
        }
        if transport == Transport::Peer {
            self.between_devices(stream, ends.each_mut().map(|ends| open(ends, self.is_near)));
        }
        self.through_shared_memory(stream, ends.each_mut().map(|ends| open(ends, self.is_near)));
        self.by_messages(
            stream,
            ends.iter_mut()
                .flat_map(|ends| open(ends, |_| true))
                .collect(),
        )?;
        let pipe = |end: End| {
            (
                end.peer,
                end.passage.expect("messages serve the rest"),
                RelayQueue::default(),
            )
        };
        Ok(Pipes(ends.map(|ends| ends.into_iter().map(pipe).collect())))
    }
}

impl Pipes {
    /// Starts an exchange of these ranges of a buffer, one for each send and for each receive. It begins once the
    /// stream has done what it has now. `to` gives the transfers of a peer's pieces and of its answers.
    #[track_caller]
    pub fn start(
        &self,
        batch: &Batch<'_>,
        (stream, buffer): (&Stream, &Span),
        ranges: [Vec<Range<usize>>; 2],
        to: impl Fn(usize) -> [Transfer; 2],
    ) -> Outcome<Vec<RawRequest>> {
        let mut requests = Vec::new();
        if ranges.iter().flatten().all(Range::is_empty) {
            return Ok(requests);
        }
        let (turn, [sent, received]) = (Arc::new(stream.record()?), ranges);
        // A report names the first request that is incomplete, and a receive says more.
        for (is_leaving, pipes, ranges) in [(false, &self.0[1], received), (true, &self.0[0], sent)]
        {
            for ((peer, passage, queue), range) in pipes.iter().zip(ranges) {
                let transfers = to(*peer);
                // The engine counts only what its messages hold.
                if !matches!(passage, Passage::Messages(..)) {
                    batch.count_beside(
                        transfers[0].label,
                        if is_leaving {
                            [range.len(), 0]
                        } else {
                            [0, range.len()]
                        },
                    );
                }
                let (passage, stream, turn) = (passage.clone(), stream.clone(), Arc::clone(&turn));
                let flow = Flow {
                    passage,
                    is_leaving,
                    stream,
                    message: buffer.part(range),
                    turn,
                    transfers,
                };
                requests.push(queue.start(batch, &transfers[0], Box::new(flow.begin())));
            }
        }
        Ok(requests)
    }

    /// Whether every exchange is over, even those that were dropped.
    #[must_use]
    pub fn are_idle(&self) -> bool {
        self.0.iter().flatten().all(|it| it.2.is_empty())
    }
}
