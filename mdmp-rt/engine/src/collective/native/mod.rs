//! The native planner: MPI's own nonblocking and persistent collectives.
//!
//! MPI trusts the ranks to agree. If they do not it hangs, or writes past the end of a buffer. So a
//! native task begins with a *guard*: a portable schedule without data that completes only if every
//! rank has made a matching call. From then on MPI's call must complete, and the search for a
//! deadlock has no need to see inside it.

#[forbid(unsafe_code)]
mod translate;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::portable::Builder;
use super::spec::{Edge, Operation, Reduction, Spec};
use super::{Cuts, Membership, Planned, Problem};
use crate::engine::Engine;
use crate::label::Label;
use crate::memory::{ByteBuf, Pinned, RecvBuf, SendBuf};
use crate::p2p::Messages;
use crate::sync::lock;
use crate::task::{Continuation, Next, Operand, Operands, Part, Task};
use crate::transport::mpi::{Collective, Communicator, Handle};

/// A guard's tag is its ticket, so it also shows that the ranks agree on the order of MPI's calls.
/// The top bits keep it from those of portable requests, and directives from requests.
const DIRECTIVE_TAGS: u32 = 0b11 << 30;
const REQUEST_TAGS: u32 = 0b10 << 30;

/// A communicator's calls to MPI. They must be made in one order on all ranks, though their guards
/// may complete in any: each takes a ticket where the program makes it, and waits for its turn.
pub struct Queue {
    communicator: Communicator,
    /// The same ranks, as a graph that the neighbourhood collectives can use, with its destinations and sources.
    graph: OnceLock<(Communicator, [Vec<usize>; 2])>,
    issued: AtomicU64,
    turn: AtomicU64,
}

impl Queue {
    /// It has a duplicate of the communicator, so that the program's own calls cannot disturb its order. Collective.
    pub fn new(ranks: &Communicator, label: Label) -> Self {
        Self {
            communicator: ranks.private_duplicate(label),
            graph: OnceLock::new(),
            issued: AtomicU64::new(0),
            turn: AtomicU64::new(0),
        }
    }

    /// Collective.
    ///
    /// # Panics
    /// After the first ticket, or unless both ends of each edge name it.
    pub fn connect(&self, sources: Vec<usize>, destinations: Vec<usize>, label: Label) {
        self.graph.get_or_init(|| {
            assert_eq!(self.issued.load(Ordering::Relaxed), 0);
            let rank = self.communicator.rank() as usize;
            // Each edge adds its hash at one end, and takes it off at the other.
            let hash = |edge| BuildHasherDefault::<DefaultHasher>::default().hash_one(edge);
            let leaving = destinations.iter().map(|&to| hash([rank, to]));
            let arriving = (sources.iter()).map(|&from| hash([from, rank]).wrapping_neg());
            let balance = leaving.chain(arriving).fold(0, u64::wrapping_add);
            assert!(self.communicator.cancels_out(balance));
            let graph = (self.communicator).with_neighbours(&sources, &destinations, label);
            (graph, [destinations, sources])
        });
    }

    /// Collective. Each call to MPI shares the queue, so none is left.
    pub fn free(self) {
        if let Some((graph, _)) = self.graph.into_inner() {
            graph.free();
        }
        self.communicator.free();
    }

    fn take_ticket(&self) -> u64 {
        self.issued.fetch_add(1, Ordering::Relaxed)
    }

    /// Passes the turn on if it is this ticket's. Only the thread that has the engine comes here.
    fn take_turn(&self, ticket: u64) -> bool {
        let order = Ordering::Relaxed;
        (self.turn.compare_exchange(ticket, ticket + 1, order, order)).is_ok()
    }
}

/// The call to MPI that follows a guard.
pub(super) struct Native {
    queue: Arc<Queue>,
    collective: Collective,
    from: Part,
    to: Part,
    /// What a profile counts as sent and received.
    bytes: [usize; 2],
}

/// The guard and the call, unless MPI has none that is right. Every rank gives the same answer
/// if their calls match.
pub(super) fn plan(
    queue: &Arc<Queue>,
    members: &Membership,
    spec: &Spec,
    is_persistent: bool,
) -> Result<Option<Planned>, Problem> {
    let (rank, size) = (members.rank, members.group.len());
    let collective = translate::collective(spec, rank, size)?.filter(|collective| {
        (!collective.needs_graph() || queue.graph.get().is_some())
            && (!is_persistent || collective.can_persist())
    });
    let Some(collective) = collective else {
        return Ok(None);
    };
    // MPI reads one count for each of its own ranks.
    let place = [queue.communicator.rank(), queue.communicator.size()];
    assert_eq!(place.map(|it| it as usize), [rank, size]);
    assert!(stays_inside(&spec.operation, queue, rank, size));
    let mut builder = Builder::new(members, spec.datatype);
    let (from, to) = buffers(&mut builder, spec);
    builder.guard(spec);
    let native = Native {
        queue: Arc::clone(queue),
        collective,
        from,
        to,
        bytes: match spec.operation {
            Operation::Bcast { root, .. } if root == rank => [to.len, 0],
            _ => [from.len, to.len],
        },
    };
    Ok(Some(Planned {
        schedule: Arc::new(builder.finish(&spec.operation)),
        native: Some(Arc::new(native)),
    }))
}

/// Whether MPI would keep to a call's buffers and lists. The guard compares a call only with other ranks'.
fn stays_inside(operation: &Operation, queue: &Queue, rank: usize, size: usize) -> bool {
    let suit = |edges: &[Edge], len: usize, peers: &[usize]| {
        let fits = |it: &Edge| it.start.saturating_add(it.datatype.bytes(it.len)) <= len;
        edges.iter().all(fits) && edges.iter().map(|it| &it.peer).eq(peers)
    };
    match operation {
        Operation::Alltoall { send, receive } if send.len_of(rank) != receive.len_of(rank) => false,
        Operation::Gather { root, .. } | Operation::Scatter { root, .. } if *root != rank => true,
        Operation::Reduction(kind, ..) if *kind != Reduction::Scatter => operation.is_even(),
        Operation::Edges(it) => {
            let [to, from] = match queue.graph.get() {
                Some((_, peers)) if it.are_neighbours => peers,
                _ => &[(); 2].map(|()| Vec::from_iter(0..size)),
            };
            suit(&it.send, it.lengths.0, to) && suit(&it.receive, it.lengths.1, from)
        }
        _ => operation.cuts().all(|cuts| match cuts {
            Cuts::Even(_) => true,
            Cuts::Listed(starts) => starts.is_sorted(),
            Cuts::Own { .. } => false,
        }),
    }
}

impl Native {
    /// Takes a ticket for a directive. Returns the tag for its guard, and what follows that.
    pub(super) fn enqueue(self: Arc<Self>) -> (u32, Arc<dyn Continuation>) {
        let ticket = self.queue.take_ticket();
        let call = Nonblocking {
            native: self,
            ticket,
            request: Mutex::new(None),
        };
        (tag(DIRECTIVE_TAGS, ticket), Arc::new(call))
    }

    /// Makes MPI's persistent request, and returns it with the tag for its guards.
    pub(super) fn bind(
        self: Arc<Self>,
        engine: &Engine,
        label: Label,
        operands: Operands,
        info: &BTreeMap<String, String>,
    ) -> (u32, Arc<dyn Continuation>) {
        let ticket = self.queue.take_ticket();
        // Only a directive keeps a ticket, and the plain program would have waited for it too.
        let is_due = || self.queue.turn.load(Ordering::Relaxed) == ticket;
        engine.block(label, "an earlier collective", is_due);
        let lent @ (from, output) = operands.into_lent().expect("a request has its own memory");
        // A task's scratch differs from start to start, so no data may pass through it.
        assert!(self.from.operand == Operand::Input);
        let to = match self.to.operand {
            Operand::Output => Pinned::lent(output.part(0, self.to.len)),
            _ => Pinned::of_buffer(ByteBuf::zeroed(self.to.len)),
        };
        // SAFETY: it is this call's turn. The room is kept with the request, and each start follows a guard.
        let request = unsafe {
            let buffers = (from.part(0, self.from.len), to.memory());
            self.collective
                .call(self.communicator(), buffers, Some(info))
        };
        assert!(self.queue.take_turn(ticket));
        let bound = Bound {
            request,
            lent,
            _room: to,
            native: self,
        };
        (tag(REQUEST_TAGS, ticket), Arc::new(Mutex::new(bound)))
    }

    fn communicator(&self) -> &Communicator {
        match self.collective.needs_graph() {
            true => &self.queue.graph.get().expect("`plan` has looked").0,
            false => &self.queue.communicator,
        }
    }

    fn done_if(&self, is_done: bool, p2p: &mut Messages, task: &Task) -> Next {
        if !is_done {
            return Next::Poll { has_moved: false };
        }
        (p2p.port).note_data(task.transfer.label, self.bytes[0], self.bytes[1]);
        Next::Never
    }
}

fn tag(family: u32, ticket: u64) -> u32 {
    family | (ticket % (1 << 30)) as u32
}

/// Where MPI reads and writes. `MPI_IN_PLACE` differs between libraries, so it reads from a copy.
fn buffers(builder: &mut Builder<'_>, spec: &Spec) -> (Part, Part) {
    let rank = builder.rank;
    let (input, output) = spec.operation.lengths(rank, builder.size);
    let mut from = Operand::Input.part(0, input);
    if spec.in_place && input > 0 {
        let start = match &spec.operation {
            Operation::Allgather(cuts) => cuts.start(rank),
            _ => 0,
        };
        from = builder.scratch(input);
        builder.copy(Operand::Output.part(start, input), from);
    }
    let to = match spec.operation {
        // MPI may leave anything in the first rank's output.
        Operation::Reduction(Reduction::Exscan, ..) if rank == 0 => builder.scratch(output),
        _ => Operand::Output.part(0, output),
    };
    (from, to)
}

struct Nonblocking {
    native: Arc<Native>,
    ticket: u64,
    request: Mutex<Option<Handle>>,
}

impl Continuation for Nonblocking {
    fn advance(&self, p2p: &mut Messages, task: &mut Task) -> Result<Next, Problem> {
        let (native, request) = (&*self.native, &mut *lock(&self.request));
        if request.is_none() && native.queue.take_turn(self.ticket) {
            // SAFETY: the guard has passed, it is this call's turn, and the task goes on until the request is
            // complete. That keeps the buffers and the arguments.
            *request = Some(unsafe {
                let buffers = (task.read(native.from), task.write(native.to));
                native.collective.call(native.communicator(), buffers, None)
            });
        }
        Ok(native.done_if(request.as_mut().is_some_and(Handle::test), p2p, task))
    }
}

/// A persistent request of MPI's.
struct Bound {
    request: Handle,
    /// The operands that it was made for.
    lent: (SendBuf, RecvBuf),
    _room: Pinned<RecvBuf>,
    /// MPI keeps pointers to the counts.
    native: Arc<Native>,
}

impl Continuation for Mutex<Bound> {
    fn advance(&self, p2p: &mut Messages, task: &mut Task) -> Result<Next, Problem> {
        let it = &mut *lock(self);
        assert!(task.works_on(it.lent), "a start has its request's memory");
        // SAFETY: the guard has passed, and the task goes on until the request is complete.
        unsafe { it.request.activate() };
        Ok(it.native.done_if(it.request.test(), p2p, task))
    }
}
