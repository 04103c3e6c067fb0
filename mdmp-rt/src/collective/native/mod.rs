//! The native engine: MPI's own nonblocking and persistent collectives.
//!
//! MPI trusts the ranks to agree. If they do not it hangs, or writes past the end of a buffer. So a
//! native task begins with a *guard*: a portable schedule without data that completes only if every
//! rank has made a matching call. From then on MPI's call must complete, and the search for a
//! deadlock has no need to see inside it.

#[forbid(unsafe_code)]
mod translate;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::Problem;
use super::hints::Hints;
use super::portable::{Builder, Team};
use super::spec::{Reduction, Shape, Spec};
use crate::bytes::Span;
use crate::comm::{Comm, handle};
use crate::engine::{Area, Label, Next, OpId, Part, Schedule, Sequel};
use crate::failure::lock;
use crate::transport::mpi::{Collective, Communicator, Handle, Operation};

/// A guard's tag is its ticket, so it also shows that the ranks agree on the order of MPI's calls.
/// The top bits keep it from those of portable requests, and directives from requests.
const DIRECTIVE_TAGS: u32 = 0b11 << 30;
const REQUEST_TAGS: u32 = 0b10 << 30;

/// A communicator's calls to MPI. They must be made in one order on all ranks, though their guards
/// may complete in any: each takes a ticket where the program makes it, and waits for its turn.
pub(crate) struct Queue {
    communicator: Communicator,
    /// The same ranks, as a graph that the neighbourhood collectives can use.
    graph: OnceLock<Communicator>,
    issued: AtomicU64,
    turn: AtomicU64,
    /// The directive that took the latest ticket.
    latest: Mutex<Option<OpId>>,
}

// SAFETY: MPI's handles work on any thread, and the engine lets in a second one only if MPI does.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// Nothing else may make collective calls on the communicator.
    pub(crate) fn new(communicator: Communicator) -> Self {
        Self {
            communicator,
            graph: OnceLock::new(),
            issued: AtomicU64::new(0),
            turn: AtomicU64::new(0),
            latest: Mutex::new(None),
        }
    }

    /// Collective, and only before the first ticket. The ranks must agree on the edges.
    pub(crate) fn connect(&self, sources: &[usize], destinations: &[usize], label: Label) {
        self.graph.get_or_init(|| {
            self.communicator
                .with_neighbours(sources, destinations, label)
        });
    }

    /// Collective.
    pub(crate) fn free(self) {
        if let Some(graph) = self.graph.into_inner() {
            graph.free();
        }
        self.communicator.free();
    }

    fn take_ticket(&self) -> u64 {
        self.issued.fetch_add(1, Ordering::Relaxed)
    }

    /// Passes the turn on if it is this ticket's. The engine's lease orders the threads.
    fn take_turn(&self, ticket: u64) -> bool {
        let order = Ordering::Relaxed;
        let exchange = self.turn.compare_exchange(ticket, ticket + 1, order, order);
        exchange.is_ok()
    }

    fn latest(&self) -> impl std::ops::DerefMut<Target = Option<OpId>> {
        lock(&self.latest)
    }
}

/// What follows the guard.
pub(super) struct Native {
    queue: Arc<Queue>,
    collective: Collective,
    from: Part,
    to: Part,
    /// What a profile counts as sent and received.
    bytes: [usize; 2],
}

impl Native {
    /// The guard and the call, unless MPI has none that is right. Every rank gives the same answer
    /// if their calls match.
    pub(super) fn plan(
        comm: &Comm,
        spec: &Spec,
        persistent: bool,
    ) -> Result<Option<(Schedule, Self)>, Problem> {
        let Some(queue) = comm.native_queue() else {
            return Ok(None);
        };
        let (rank, size) = (comm.rank(), comm.size());
        let collective = translate::collective(spec, rank, size)?.filter(|collective| {
            let needs_graph = matches!(collective.operation, Operation::NeighborAlltoallv(..));
            (!needs_graph || queue.graph.get().is_some())
                && (!persistent || collective.can_persist())
        });
        let Some(collective) = collective else {
            return Ok(None);
        };
        let team = Team::of(comm);
        let mut builder = Builder::new(&team, spec.scalar);
        let (from, to) = buffers(&mut builder, spec);
        builder.guard(spec);
        let native = Self {
            queue: Arc::clone(queue),
            collective,
            from,
            to,
            bytes: match spec.shape {
                Shape::Bcast { root, .. } if root == rank => [to.len, 0],
                _ => [from.len, to.len],
            },
        };
        Ok(Some((builder.finish(&spec.shape), native)))
    }

    /// Takes a ticket for a directive. `start` starts the guard, given its tag and its sequel.
    pub(super) fn enqueue(self: &Arc<Self>, start: impl FnOnce(u32, Sequel) -> OpId) -> OpId {
        let (native, ticket, mut request) = (Arc::clone(self), self.queue.take_ticket(), None);
        let sequel = Box::new(move |areas: [Span; 3]| {
            if request.is_none() && native.queue.take_turn(ticket) {
                let (from, to) = native.spans(areas);
                // SAFETY: the guard has passed, it is this call's turn, and the task holds the
                // buffers and this closure until the request is complete.
                request = Some(unsafe { native.collective.start(native.communicator(), from, to) });
            }
            // SAFETY: a sequel is not asked again once it has said that the task is done.
            done_if(
                native.bytes,
                request.as_mut().is_some_and(|it| unsafe { it.test() }),
            )
        });
        let op = start(tag(DIRECTIVE_TAGS, ticket), sequel);
        *self.queue.latest() = Some(op);
        op
    }

    /// Makes MPI's persistent request, and returns it with the tag for its guards.
    ///
    /// # Safety
    /// The input, output and scratch outlive the result, and are its task's during each start.
    pub(super) unsafe fn bind(self, comm: &Comm, areas: [Span; 3], hints: &Hints) -> (u32, Bound) {
        let (mut core, ticket) = (comm.engine().enter(), self.queue.take_ticket());
        if !self.queue.take_turn(ticket) {
            // Only a directive keeps a ticket, and the plain program would have waited for it too.
            let earlier = self.queue.latest().expect("a directive has the turn");
            core.wait(earlier);
            assert!(self.queue.take_turn(ticket));
        }
        let (communicator, spans) = (self.communicator(), self.spans(areas));
        // SAFETY: `plan` has asked whether it can persist; the rest is the caller's promise.
        let request = unsafe { self.collective.init(communicator, spans, hints.iter()) };
        let bound = Bound {
            request,
            comm: handle(comm),
            arguments: self,
        };
        (tag(REQUEST_TAGS, ticket), bound)
    }

    fn communicator(&self) -> &Communicator {
        match self.collective.operation {
            Operation::NeighborAlltoallv(..) => self.queue.graph.get().expect("`plan` has looked"),
            _ => &self.queue.communicator,
        }
    }

    fn spans(&self, areas: [Span; 3]) -> (Span, Span) {
        let span = |part: Part| areas[part.area as usize].part(part.start, part.len);
        (span(self.from), span(self.to))
    }
}

fn done_if([sent, received]: [usize; 2], is_done: bool) -> Next {
    if is_done {
        Next::Done { sent, received }
    } else {
        Next::NotYet
    }
}

fn tag(family: u32, ticket: u64) -> u32 {
    family | (ticket % (1 << 30)) as u32
}

/// Where MPI reads and writes. `MPI_IN_PLACE` differs between libraries, so it reads from a copy.
fn buffers(builder: &mut Builder<'_>, spec: &Spec) -> (Part, Part) {
    let rank = builder.rank;
    let (input, output) = spec.shape.lengths(rank, builder.size);
    let mut from = Area::Input.part(0, input);
    if spec.in_place && input > 0 {
        let start = match &spec.shape {
            Shape::Allgather(cuts) => cuts.start(rank),
            _ => 0,
        };
        from = builder.scratch(input);
        builder.copy(Area::Output.part(start, input), from);
    }
    let to = match spec.shape {
        // MPI may leave anything in the first rank's output.
        Shape::Reduction {
            kind: Reduction::Exscan,
            len,
            ..
        } if rank == 0 => builder.scratch(len),
        _ => Area::Output.part(0, output),
    };
    (from, to)
}

/// A persistent request of MPI's. It must be inactive when it is dropped.
pub(super) struct Bound {
    request: Handle,
    comm: Comm,
    /// MPI keeps pointers to the counts.
    arguments: Native,
}

impl Bound {
    /// What follows the guard of one start.
    pub(super) fn sequel(&self) -> Sequel {
        let (mut request, mut is_started) = (self.request, false);
        let bytes = self.arguments.bytes;
        // SAFETY: the guard has passed, and the owner starts no request that is active. A sequel is
        // not asked again once it has said that the task is done.
        Box::new(move |_| unsafe {
            if !std::mem::replace(&mut is_started, true) {
                request.restart();
            }
            done_if(bytes, request.test())
        })
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if self.comm.engine().is_open() {
            // SAFETY: MPI outlasts an open engine, and the owner has waited for the last start.
            unsafe { self.request.free() };
        }
    }
}
