//! The MPI communicators that stand behind mdmp's.

use std::ffi::c_int;
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::{CommunicatorRelation, SimpleCommunicator};
use mpi::traits::{
    AsRaw, Communicator as _, CommunicatorCollectives as _, Destination as _, Equivalence,
    FromRaw as _, Source as _,
};

use super::session::abort_in_turn;
use crate::failure::Failure;
use crate::label::Rank;
use crate::memory::{SegmentKey, Talk};

/// One of MPI's communicators. Freeing it is collective, so dropping this leaves it to `MPI_Finalize`.
pub struct Communicator(ManuallyDrop<SimpleCommunicator>);

// SAFETY: MPI's handles work on any thread, and an engine lets in a second one only if MPI does.
unsafe impl Send for Communicator {}
// SAFETY: as for `Send`.
unsafe impl Sync for Communicator {}

impl Communicator {
    fn new(inner: SimpleCommunicator) -> Self {
        Self(ManuallyDrop::new(inner))
    }

    /// `MPI_COMM_WORLD`.
    pub fn world() -> Self {
        Self::new(SimpleCommunicator::world())
    }

    /// The world itself, or else a duplicate, since the user may free the original. Collective.
    pub(crate) fn wrapping(user: &impl mpi::traits::Communicator, call: impl Display) -> Self {
        if user.as_raw() == SimpleCommunicator::world().as_raw() {
            return Self::world();
        }
        Self::duplicate(user, call)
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

    /// The same, for the program.
    pub fn rsmpi(&self) -> &SimpleCommunicator {
        &self.0
    }

    pub(super) fn raw(&self) -> ffi::MPI_Comm {
        self.0.as_raw()
    }

    pub(crate) fn rank(&self) -> Rank {
        self.0.rank().cast_unsigned()
    }

    pub(crate) fn size(&self) -> Rank {
        self.0.size().cast_unsigned()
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
        let [sources, destinations] = [sources, destinations]
            .map(|ranks| ranks.iter().map(|&rank| rank as c_int).collect::<Vec<_>>());
        // SAFETY: each list is as long as its count says, and MPI writes a new communicator.
        unsafe {
            Self::made(self.rsmpi(), call, |from, new| {
                ffi::MPI_Dist_graph_create_adjacent(
                    from,
                    sources.len() as c_int,
                    sources.as_ptr(),
                    ffi::RSMPI_UNWEIGHTED(),
                    destinations.len() as c_int,
                    destinations.as_ptr(),
                    ffi::RSMPI_UNWEIGHTED(),
                    ffi::RSMPI_INFO_NULL,
                    0,
                    new,
                )
            })
        }
    }

    /// Collective.
    pub fn free(self) {
        // rsmpi leaves the world alone.
        drop(ManuallyDrop::into_inner(self.0));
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
            let split = |from, new| ffi::MPI_Comm_split_type(from, kind, self.0.rank(), info, new);
            Self::made(self.rsmpi(), call, split)
        }
    }

    /// Every rank's word. Collective.
    pub(super) fn gather<W: Equivalence + Copy>(&self, word: W) -> Vec<W> {
        let mut all = vec![word; self.size() as usize];
        self.0.all_gather_into(&word, &mut all[..]);
        all
    }

    /// The least of each value over the ranks. Every agreement that must be reached through MPI itself is one
    /// of these. MPI trusts all ranks to give equally many, so the callers fix that number or compare it.
    fn least(&self, values: impl IntoIterator<Item = i64>) -> Vec<i64> {
        let values = Vec::from_iter(values);
        let mut least = values.clone();
        if !values.is_empty() {
            (self.0).all_reduce_into(&values[..], &mut least[..], SystemOperation::min());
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

    /// Sends an empty message, and waits for nothing.
    pub(super) fn signal(&self, peer: Rank, tag: c_int) {
        // SAFETY: the communicator is live, and the message has no buffer to outlive.
        unsafe {
            let (mut request, byte) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T);
            let (peer, raw) = (peer.cast_signed(), self.raw());
            ffi::MPI_Isend(null_mut(), 0, byte, peer, tag, raw, &raw mut request);
            ffi::MPI_Request_free(&raw mut request);
        }
    }

    /// Receives such a message if one has arrived, and returns its sender.
    pub(super) fn take_signal(&self, tag: c_int) -> Option<Rank> {
        let source = self.0.any_process().immediate_probe_with_tag(tag)?;
        let source = self.0.process_at_rank(source.source_rank());
        source.receive_into_with_tag(&mut [0_u8; 0][..], tag);
        Some(source.rank().cast_unsigned())
    }

    /// Whether both have the same ranks, in any order.
    pub fn has_ranks_of(&self, other: &Self) -> bool {
        self.0.compare(other.rsmpi()) != CommunicatorRelation::Unequal
    }
}

impl Talk for Communicator {
    fn tell(&self, peer: usize, words: SegmentKey) {
        self.0.process_at_rank(peer as c_int).send(&words[..]);
    }

    fn hear(&self, peer: usize) -> SegmentKey {
        let mut words = SegmentKey::default();
        (self.0.process_at_rank(peer as c_int)).receive_into(&mut words[..]);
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
