//! Making a heap: each rank finds out which of the others' memory it can map.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak};

use rustc_hash::FxHashMap;

use super::alloc::Ledger;
use super::{Heap, Host, Team};
use crate::collective::{allgather_one, allreduce_slice};
use crate::comm::Comm;
use crate::engine::{Debts, HeapId, Label};
use crate::error::Result;
use crate::failure::lock;
use crate::op;
use crate::plan::Line;
use crate::transport::arena::{Address, Arena, GRAIN, Sharing};

/// What a rank tells the others: a random name for its arena, its node, its size and its address.
type Card = ([u64; 2], (usize, Address));

/// Where ranks that are threads find each other's arenas, while a heap is being made.
fn noticeboard() -> MutexGuard<'static, FxHashMap<u64, Weak<Arena>>> {
    static BOARD: LazyLock<Mutex<FxHashMap<u64, Weak<Arena>>>> = LazyLock::new(Mutex::default);
    lock(&BOARD)
}

/// Equal on the processes of one node. It only saves trying to map the memory of the others.
fn node() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    rustc_hash::FxBuildHasher.hash_one(boot)
}

impl Heap {
    /// A heap of `bytes` on this rank, all zeros. Collective.
    ///
    /// The ranks of `comm` are its team, and handles number them as `comm` does. `bytes` may differ
    /// by rank. It is only address space: physical memory is taken by what is allocated.
    ///
    /// # Errors
    ///
    /// On every rank, if one of them cannot have that much address space.
    #[track_caller]
    pub fn new(comm: &Comm, bytes: usize) -> Result<Self> {
        let label = Label::here("Heap::new");
        let (line, config) = (Line::open(comm, label), comm.engine().config);
        let is_shared = config.shared_memory && comm.size() > 1;
        let sharing = if is_shared && ranks_are_processes(comm) {
            Sharing::Processes
        } else {
            Sharing::Threads
        };
        let size = bytes.checked_next_multiple_of(GRAIN);
        let arena = size.and_then(|size| Arena::new(size, config.check, sharing));
        let refused = || {
            format!(
                "the system refuses rank {} a heap of {bytes} bytes.",
                comm.rank()
            )
        };
        let arena = Arc::new(line.agree(arena.ok_or_else(refused))?);

        // No heap is named zero, which is the null handle's.
        let name = RandomState::new().hash_one(comm.rank()) | 1;
        noticeboard().insert(name, Arc::downgrade(&arena));
        let card: Card = ([name, node()], (arena.size(), arena.address()));
        let cards = allgather_one(comm, card, label);
        let reach = |&([name, node], (size, address)): &Card| {
            let arena = match sharing {
                _ if name == card.0[0] => Some(Arc::clone(&arena)),
                Sharing::Threads if is_shared => noticeboard().get(&name).and_then(Weak::upgrade),
                Sharing::Processes if node == card.0[1] => {
                    Arena::open(address, size, config.check).map(Arc::new)
                }
                _ => None,
            };
            arena.map_or(Host::Far { size }, Host::Near)
        };
        let hosts: Box<[Host]> = cards.iter().map(reach).collect();
        let mut any_far = [hosts.iter().any(|host| matches!(host, Host::Far { .. }))];
        allreduce_slice(comm, &mut any_far, op::Or, label);
        noticeboard().remove(&name);
        arena.withdraw();

        let (id, [is_served]) = (cards[0].0[0], any_far);
        if is_served {
            let team = (0..comm.size()).map(|member| comm.address(member).rank);
            comm.engine().enter().host(id, Arc::clone(&arena), team);
        }
        // Within a node a rank need not call MPI, and a window might wait for it to. Nor can a
        // window check what is allocated.
        let spans_nodes = !is_shared || cards.iter().any(|([_, node], _)| *node != card.0[1]);
        let has_window =
            is_served && spans_nodes && !config.check && open_window(comm, id, &arena, label);
        if is_served {
            // No access may come before its host is serving.
            allreduce_slice(comm, &mut [true], op::And, label);
        }
        Debts::begin_to_count();
        Ok(Self(Rc::new(Team {
            id,
            line,
            hosts,
            ledger: RefCell::new(Ledger::new(arena.size())),
            arena,
            is_served,
            has_window,
            is_exclusive: Cell::new(false),
            unpolled: Cell::new(0),
            last_seen: Cell::default(),
            quarantine: Cell::default(),
        })))
    }
}

#[cfg(feature = "mpi")]
fn ranks_are_processes(comm: &Comm) -> bool {
    comm.communicator().is_some()
}

#[cfg(not(feature = "mpi"))]
fn ranks_are_processes(_: &Comm) -> bool {
    false
}

/// Makes a window if MPI can, and frees those of the team's heaps that all ranks have dropped.
/// Collective.
#[cfg(feature = "mpi")]
fn open_window(comm: &Comm, id: HeapId, arena: &Arc<Arena>, label: Label) -> bool {
    let Some(communicator) = comm.communicator() else {
        return false;
    };
    let (engine, team) = (comm.engine(), comm.context(crate::engine::Channel::Plan));
    let mut ballot = engine.enter().window_ballot(team);
    allreduce_slice(comm, &mut ballot, op::And, label);
    // MPI's calls block without serving the engine. That is safe, because every rank has now
    // entered this function and needs nothing more from the others than what MPI itself moves.
    engine.enter().free_windows(team, &ballot);
    let create = || crate::transport::mpi::Window::create(communicator, arena, label);
    let window = (ballot.pop() == Some(true)).then(create).flatten();
    let keep = |window| engine.enter().keep_window(team, id, window);
    window.map(keep).is_some()
}

#[cfg(not(feature = "mpi"))]
fn open_window(_: &Comm, _: HeapId, _: &Arc<Arena>, _: Label) -> bool {
    false
}
