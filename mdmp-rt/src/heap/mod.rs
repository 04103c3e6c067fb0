//! Symmetric memory: a heap that every rank of a team can read and write without its host's help.
//!
//! A `Team` is one rank's view. A host is *near* if this rank has mapped its memory, and then an
//! access is a copy or a processor atomic. Otherwise it is *far*, and the access is the engine's.

mod alloc;
mod arrays;
mod atomic;
#[allow(unsafe_code)]
mod exclusive;
#[allow(unsafe_code)]
mod handle;
mod locate;
mod setup;
mod space;
mod sync;
mod transfer;

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};
use std::rc::Rc;

use mdmp_engine::memory::Arena;
use mdmp_engine::{HeapId, Label, Owed};

use crate::comm::{Channel, Comm};
use alloc::Ledger;
use arrays::Lengths;
pub use arrays::{Local, Symmetric};
pub use atomic::{Atomic, Signal, Until, Word};
pub use exclusive::Exclusive;
pub use handle::{Handle, Strided};
pub use transfer::{GetCall, PutCall, get, put};

/// Near accesses between two polls of the engine.
const POLL_EVERY: u32 = 128;
/// About 20 µs of spinning. A yield costs as much as a hundred gets.
const POLLS_BETWEEN_YIELDS: u32 = 16;

/// Memory on each rank of a communicator, which all of them can read and write.
///
/// ```
/// use mdmp::heap::Heap;
///
/// mdmp::run_threads(3, |comm| {
///     let heap = Heap::new(comm, 1 << 20).unwrap();
///     let tickets = heap.alloc::<u64>(1).unwrap();
///     let ticket = heap.fetch_add(tickets.on(0), 1);
///     assert!(ticket < 3);
///     heap.barrier();
///     assert_eq!(heap.load(tickets.on(0)), 3);
/// });
/// ```
///
/// An access through a handle that is null, out of range, misaligned or from another heap ends the
/// job with a message, as does a use after free under `MDMP_CHECK`. No mistake or race can do worse
/// than give a wrong value.
///
/// Dropping a heap waits for nobody. A rank's memory stays in reach until all have dropped theirs.
pub struct Heap(Rc<Team>);

struct Team {
    id: HeapId,
    /// Carries the heap's barriers.
    channel: Channel,
    /// The bytes that each rank has.
    sizes: Lengths,
    /// The ranks whose memory this one has mapped, in order. It is one of them.
    near: Box<[(usize, Arena)]>,
    /// The first of those.
    first_near: usize,
    /// This rank's own.
    arena: Arena,
    /// Whether any rank is far from any other, so that the engines serve the heap.
    is_served: bool,
    has_window: Cell<bool>,
    /// Whether the ranks may hold slices of their memory.
    is_exclusive: Cell<bool>,
    ledger: RefCell<Ledger>,
    /// Near accesses since the last poll, and what the access that made it saw.
    unpolled: Cell<u32>,
    last_seen: Cell<(u64, u32)>,
    /// Where bytes wait until they are known to be values.
    quarantine: Cell<Vec<u8>>,
}

impl Heap {
    /// Names a call of the program's, and [prepares](Team::prepare) for it.
    #[inline]
    #[track_caller]
    fn begin(&self, what: &'static str) -> (&Team, Label) {
        let label = Label::here(what);
        self.0.prepare(label);
        (&self.0, label)
    }
}

impl Team {
    /// A near rank's memory.
    #[inline(always)]
    fn arena_of(&self, host: usize) -> Option<&Arena> {
        // The ranks of a node usually have adjacent numbers.
        match self.near.get(host.wrapping_sub(self.first_near)) {
            Some((rank, arena)) if *rank == host => Some(arena),
            _ => self.search(host),
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&self, host: usize) -> Option<&Arena> {
        let nth = self.near.binary_search_by_key(&host, |it| it.0).ok()?;
        Some(&self.near[nth].1)
    }

    #[inline]
    fn comm(&self) -> &Comm {
        &self.channel.comm
    }

    #[cold]
    fn fail(&self, label: Label, what: impl Display) -> ! {
        self.comm().engine().fail(format_args!("{label} {what}"))
    }

    /// Comes before every use of the heap.
    #[inline]
    fn prepare(&self, label: Label) {
        self.prepare_for(Owed::ALL, label);
    }

    #[inline(always)]
    fn prepare_for(&self, earlier: Owed, label: Label) {
        earlier.settle();
        if self.is_exclusive.get() {
            self.refuse_in_phase(Label { ..label });
        }
    }

    #[cold]
    fn refuse_in_phase(&self, label: Label) -> ! {
        self.fail(
            label,
            "uses a heap inside its `exclusive` phase, in which ranks reach only their own memory, through slices.",
        )
    }

    /// Follows a near access, with a digest of what it saw. A rank that spins on its memory must
    /// still serve far ranks, learn of a failure, and let a rank that shares its core run.
    #[inline]
    fn pace(&self, seen: u64) {
        self.unpolled.set(self.unpolled.get() + 1);
        if self.unpolled.get() >= POLL_EVERY {
            self.poll(seen);
        }
    }

    #[cold]
    fn poll(&self, seen: u64) {
        self.unpolled.set(0);
        self.comm().engine().poll();
        let (last, repeats) = self.last_seen.get();
        let repeats = if last == seen { repeats + 1 } else { 0 };
        self.last_seen.set((seen, repeats % POLLS_BETWEEN_YIELDS));
        if repeats == POLLS_BETWEEN_YIELDS {
            std::thread::yield_now();
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if self.is_served {
            self.comm().engine().leave_heap(self.id);
        }
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heap")
            .field("comm", self.0.comm())
            .field("bytes", &self.0.arena.size())
            .finish_non_exhaustive()
    }
}
