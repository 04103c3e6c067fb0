//! The MPI communicators that stand behind mdmp's.

use std::ffi::c_int;
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::thread::ThreadId;

use mpi::collective::SystemOperation;
use mpi::environment::{Threading, threading_support};
use mpi::ffi::{self, MPI_Datatype, MPI_Request};
use mpi::topology::{CommunicatorRelation, Process, SimpleCommunicator};
use mpi::traits::{
    AsRaw, Communicator as _, CommunicatorCollectives as _, Destination as _, Equivalence,
    FromRaw as _, Source as _,
};

use super::session::{abort_in_turn, allows_this_thread};
use crate::failure::Failure;
use crate::label::Rank;
use crate::memory::{RecvBuf, SegmentKey, SendBuf, Talk};

/// One of MPI's communicators. Freeing it is collective, so dropping this leaves it to `MPI_Finalize`.
pub struct Communicator {
    inner: ManuallyDrop<SimpleCommunicator>,
    /// The one thread that may use it, unless MPI lets in any number.
    home: Option<ThreadId>,
}

const WRONG_THREAD: &str = "mdmp: MPI's thread level does not let this thread call it";

thread_local! {
    /// Unlike `thread::current`, it is read with no atomic operation.
    static THIS_THREAD: ThreadId = std::thread::current().id();
}

// SAFETY: MPI's handles work on any thread that its level allows, and each use checks `home`.
unsafe impl Send for Communicator {}
// SAFETY: as for `Send`.
unsafe impl Sync for Communicator {}

/// The request that `start` writes. It is given the datatype of a byte.
#[inline]
pub(super) fn request_of(
    start: impl FnOnce(MPI_Datatype, *mut MPI_Request) -> c_int,
) -> MPI_Request {
    // SAFETY: constants.
    let (byte, mut request) = unsafe { (ffi::RSMPI_UINT8_T, ffi::RSMPI_REQUEST_NULL) };
    start(byte, &raw mut request);
    request
}

impl Communicator {
    fn new(inner: SimpleCommunicator) -> Self {
        let inner = ManuallyDrop::new(inner);
        let home = (threading_support() != Threading::Multiple).then(|| THIS_THREAD.with(|it| *it));
        Self { inner, home }
    }

    /// `MPI_COMM_WORLD`.
    pub(crate) fn world() -> Self {
        assert!(allows_this_thread(), "{WRONG_THREAD}");
        Self::new(SimpleCommunicator::world())
    }

    /// The world itself, or else a duplicate, since the user may free the original. Collective.
    pub(crate) fn wrapping(user: &impl mpi::traits::Communicator, call: impl Display) -> Self {
        let world = Some(Self::world()).filter(|it| it.raw() == user.as_raw());
        world.unwrap_or_else(|| Self::duplicate(user, call))
    }

    fn duplicate(parent: &impl mpi::traits::Communicator, call: impl Display) -> Self {
        // SAFETY: the handle is live, and MPI writes a new one.
        unsafe { Self::made(parent, call, |from, new| ffi::MPI_Comm_dup(from, new)) }
    }

    /// Makes one from `parent`, for the user's `call`. MPI's own report of a shortage would not name that.
    ///
    /// # Safety
    /// If `make` returns zero, it has written the handle of a new communicator.
    unsafe fn made(
        parent: &impl mpi::traits::Communicator,
        call: impl Display,
        make: impl FnOnce(ffi::MPI_Comm, *mut ffi::MPI_Comm) -> c_int,
    ) -> Self {
        let (from, mut new) = (parent.as_raw(), parent.as_raw());
        // SAFETY: the parent is live, and so is the new one if `make` has succeeded.
        unsafe {
            let mut handler = ffi::RSMPI_ERRORS_RETURN;
            ffi::MPI_Comm_get_errhandler(from, &raw mut handler);
            ffi::MPI_Comm_set_errhandler(from, ffi::RSMPI_ERRORS_RETURN);
            if make(from, &raw mut new) != 0 {
                let failure = Failure::of_job(format_args!(
                    "{call} needs another of MPI's communicators, and the library refuses.\n      \
                     MPICH has about 2,000 and Open MPI 65,000. Drop those that are no longer needed."
                ));
                abort_in_turn(&failure, parent.rank() == 0);
            }
            ffi::MPI_Comm_set_errhandler(from, handler);
            ffi::MPI_Comm_set_errhandler(new, handler);
            ffi::MPI_Errhandler_free(&raw mut handler);
            Self::new(SimpleCommunicator::from_raw(new))
        }
    }

    /// Panics on another thread than the one that made it, unless MPI runs at `MPI_THREAD_MULTIPLE`.
    #[inline]
    pub(super) fn check_thread(&self) {
        let is_here = |home| THIS_THREAD.with(|it| *it == home);
        assert!(self.home.is_none_or(is_here), "{WRONG_THREAD}");
    }

    /// The communicator as rsmpi's type.
    ///
    /// # Panics
    /// On a thread that MPI does not let in.
    #[inline]
    pub fn rsmpi(&self) -> &SimpleCommunicator {
        self.check_thread();
        &self.inner
    }

    #[inline]
    pub(super) fn raw(&self) -> ffi::MPI_Comm {
        self.rsmpi().as_raw()
    }

    pub(crate) fn rank(&self) -> Rank {
        self.rsmpi().rank().cast_unsigned()
    }

    pub(crate) fn size(&self) -> Rank {
        self.rsmpi().size().cast_unsigned()
    }

    pub(super) fn process(&self, rank: Rank) -> Process<'_> {
        self.rsmpi().process_at_rank(rank.cast_signed())
    }

    /// Collective. Errors on the duplicate end the job, whatever the user chose for the original.
    pub(crate) fn private_duplicate(&self, call: impl Display) -> Self {
        let duplicate = Self::duplicate(self.rsmpi(), call);
        // SAFETY: both handles are live.
        unsafe { ffi::MPI_Comm_set_errhandler(duplicate.raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        duplicate
    }

    /// Collective. `color` and `key` are ranks of this communicator.
    #[must_use]
    pub fn split(&self, color: Rank, key: Rank, call: impl Display) -> Self {
        let (color, key) = (color.cast_signed(), key.cast_signed());
        assert!(color >= 0);
        // SAFETY: the handle is live, and the colour is defined, so MPI writes a new one.
        unsafe {
            Self::made(self.rsmpi(), call, |from, new| {
                ffi::MPI_Comm_split(from, color, key, new)
            })
        }
    }

    /// The same ranks as a graph. Collective, and the ranks must agree on the edges.
    pub(crate) fn with_neighbours(
        &self,
        sources: &[usize],
        destinations: &[usize],
        call: impl Display,
    ) -> Self {
        let lists =
            [sources, destinations].map(|it| Vec::from_iter(it.iter().map(|&it| it as c_int)));
        let [(ins, from), (outs, to)] = lists.each_ref().map(|it| (it.len() as c_int, it.as_ptr()));
        // SAFETY: each list is as long as its count says, and MPI writes a new communicator.
        unsafe {
            let (weights, info) = (ffi::RSMPI_UNWEIGHTED(), ffi::RSMPI_INFO_NULL);
            let create = ffi::MPI_Dist_graph_create_adjacent;
            Self::made(self.rsmpi(), call, |old, new| {
                create(old, ins, from, weights, outs, to, weights, info, 0, new)
            })
        }
    }

    /// Collective.
    pub fn free(self) {
        self.check_thread();
        // rsmpi leaves the world alone.
        drop(ManuallyDrop::into_inner(self.inner));
    }

    /// Its ranks that are on this one's node, in order. Collective.
    pub fn ranks_on_node(&self, call: impl Display) -> Vec<Rank> {
        let node = self.split_by_node(call);
        let ranks = node.gather(self.rank());
        node.free();
        ranks
    }

    /// The ranks that share memory with this one, in their order. Collective.
    pub(super) fn split_by_node(&self, call: impl Display) -> Self {
        // SAFETY: the handle is live, and MPI writes a new one.
        unsafe {
            let (kind, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
            // Equal keys keep the order.
            let split = |from, new| ffi::MPI_Comm_split_type(from, kind, 0, info, new);
            Self::made(self.rsmpi(), call, split)
        }
    }

    /// Every rank's word. Collective.
    pub(super) fn gather<W: Equivalence + Copy>(&self, word: W) -> Vec<W> {
        let mut all = vec![word; self.size() as usize];
        self.rsmpi().all_gather_into(&word, &mut all[..]);
        all
    }

    /// The least of each value over the ranks. Every agreement that must be reached through MPI itself is one
    /// of these. MPI trusts all ranks to give equally many, so the callers fix that number or compare it.
    fn least(&self, values: impl IntoIterator<Item = i64>) -> Vec<i64> {
        let values = Vec::from_iter(values);
        let mut least = values.clone();
        if !values.is_empty() {
            self.rsmpi()
                .all_reduce_into(&values[..], &mut least[..], SystemOperation::min());
        }
        least
    }

    /// The lowest rank that is a candidate. Collective.
    pub(crate) fn lowest(&self, is_candidate: bool) -> Option<Rank> {
        let ours = is_candidate.then(|| self.rank().into());
        self.least([ours.unwrap_or(i64::MAX)])[0].try_into().ok()
    }

    /// The index of the first value that is not the same on all ranks. Collective.
    pub(crate) fn first_difference<const N: usize>(&self, values: [i64; N]) -> Option<usize> {
        // The least of a number and of its complement give its range.
        let least = self.least(values.into_iter().flat_map(|it| [it, !it]));
        least.chunks(2).position(|it| it[0] != !it[1])
    }

    /// For each vote, whether all ranks have cast it. Collective.
    pub fn all_of<const N: usize>(&self, votes: &[bool; N]) -> [bool; N] {
        let least = self.least(votes.map(i64::from));
        std::array::from_fn(|nth| least[nth] == 1)
    }

    /// The same for a list.
    ///
    /// # Panics
    /// Unless it is equally long on all ranks.
    pub fn vote(&self, votes: Vec<bool>) -> impl Iterator<Item = bool> + use<> {
        assert_eq!(self.first_difference([votes.len() as i64]), None);
        let least = self.least(votes.into_iter().map(i64::from));
        least.into_iter().map(|it| it == 1)
    }

    /// # Safety
    /// The data stays alive and unchanged until the request completes, and its length fits an `int`.
    #[inline]
    pub(super) unsafe fn isend(
        &self,
        to: Rank,
        tag: u32,
        data: SendBuf,
        is_synchronous: bool,
    ) -> MPI_Request {
        let start = match is_synchronous {
            true => ffi::MPI_Issend,
            false => ffi::MPI_Isend,
        };
        let (at, len) = (data.start().cast(), data.len() as c_int);
        let (to, tag) = (to.cast_signed(), tag.cast_signed());
        // SAFETY: the caller's promise.
        request_of(|byte, it| unsafe { start(at, len, byte, to, tag, self.raw(), it) })
    }

    /// # Safety
    /// The room stays alive and otherwise unused until the request completes, and its length fits an `int`.
    #[inline]
    pub(super) unsafe fn irecv(&self, from: c_int, tag: u32, room: RecvBuf) -> MPI_Request {
        let (at, len, tag) = (room.start().cast(), room.len() as c_int, tag.cast_signed());
        // SAFETY: the caller's promise.
        request_of(|byte, it| unsafe { ffi::MPI_Irecv(at, len, byte, from, tag, self.raw(), it) })
    }

    /// Sends an empty message, and waits for nothing.
    pub(super) fn signal(&self, peer: Rank, tag: u32) {
        // SAFETY: the message has no bytes to outlive.
        unsafe {
            let nothing = RecvBuf::new(std::ptr::null_mut(), 0).as_send();
            ffi::MPI_Request_free(&mut self.isend(peer, tag, nothing, false));
        }
    }

    /// Receives such a message if one has arrived, and returns its sender.
    pub(super) fn take_signal(&self, tag: u32) -> Option<Rank> {
        let (any, tag) = (self.rsmpi().any_process(), tag.cast_signed());
        let source = any
            .immediate_probe_with_tag(tag)?
            .source_rank()
            .cast_unsigned();
        (self.process(source)).receive_into_with_tag(&mut [0_u8; 0][..], tag);
        Some(source)
    }

    /// Whether both have the same ranks, in any order.
    pub fn has_ranks_of(&self, other: &Self) -> bool {
        self.rsmpi().compare(other.rsmpi()) != CommunicatorRelation::Unequal
    }
}

impl Talk for Communicator {
    fn tell(&self, peer: usize, words: SegmentKey) {
        self.process(peer as Rank).send(&words[..]);
    }

    fn hear(&self, peer: usize) -> SegmentKey {
        let mut words = SegmentKey::default();
        self.process(peer as Rank).receive_into(&mut words[..]);
        words
    }
}

/// The greatest tag that this library allows.
pub(super) fn greatest_tag() -> u32 {
    let (mut bound, mut found) = (std::ptr::null::<u32>(), 0);
    // SAFETY: MPI writes one flag and one pointer, which for `MPI_TAG_UB` is to an integer that it owns.
    unsafe {
        let (world, key) = (ffi::RSMPI_COMM_WORLD, ffi::MPI_TAG_UB as c_int);
        ffi::MPI_Comm_get_attr(world, key, (&raw mut bound).cast(), &raw mut found);
        if found == 0 { 32767 } else { *bound }
    }
}
