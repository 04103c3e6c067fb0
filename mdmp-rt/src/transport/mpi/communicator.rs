//! The MPI communicators that stand behind mdmp's.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::{CommunicatorRelation, SimpleCommunicator};
use mpi::traits::{
    AsRaw, Communicator as _, CommunicatorCollectives as _, FromRaw as _, Root as _,
};

use super::session::abort_in_turn;
use crate::failure::Failure;
use crate::transport::Rank;

/// Freeing a communicator is collective, so dropping this leaves it to `MPI_Finalize`.
pub(crate) struct Communicator(ManuallyDrop<SimpleCommunicator>);

impl Communicator {
    fn new(inner: SimpleCommunicator) -> Self {
        Self(ManuallyDrop::new(inner))
    }

    pub(crate) fn world() -> Self {
        Self::new(SimpleCommunicator::world())
    }

    /// The world itself, or else a duplicate, since the user may free the original. Collective.
    pub(crate) fn wrapping(user: &impl mpi::traits::Communicator, call: impl Display) -> Self {
        if user.as_raw() == SimpleCommunicator::world().as_raw() {
            return Self::world();
        }
        // SAFETY: the handle is live, and MPI writes a new one.
        Self::made(user, call, |from, new| unsafe {
            ffi::MPI_Comm_dup(from, new)
        })
    }

    /// Makes one from `parent`, for the user's `call`. MPI's own report of a shortage would not name that.
    fn made(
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

    pub(crate) fn rsmpi(&self) -> &SimpleCommunicator {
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
        // SAFETY: the handle is live, and MPI writes a new one.
        let duplicate = Self::made(self.rsmpi(), call, |from, new| unsafe {
            ffi::MPI_Comm_dup(from, new)
        });
        // SAFETY: both handles are live.
        unsafe { ffi::MPI_Comm_set_errhandler(duplicate.raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        duplicate
    }

    /// Collective. `color` and `key` are ranks of this communicator.
    pub(crate) fn split(&self, color: Rank, key: Rank, call: impl Display) -> Self {
        // SAFETY: the handle is live, and the colour is defined, so MPI writes a new one.
        Self::made(self.rsmpi(), call, |from, new| unsafe {
            ffi::MPI_Comm_split(from, color.cast_signed(), key.cast_signed(), new)
        })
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
        Self::made(self.rsmpi(), call, |from, new| unsafe {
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

    /// Collective.
    pub(crate) fn free(self) {
        // rsmpi leaves the world alone.
        drop(ManuallyDrop::into_inner(self.0));
    }

    /// The ranks that share memory with this one, in their order. Collective.
    pub(super) fn split_by_node(&self, call: impl Display) -> Self {
        // SAFETY: the handle is live, and MPI writes a new one.
        Self::made(self.rsmpi(), call, |from, new| unsafe {
            ffi::MPI_Comm_split_type(
                from,
                ffi::RSMPI_COMM_TYPE_SHARED,
                self.0.rank(),
                ffi::RSMPI_INFO_NULL,
                new,
            )
        })
    }

    /// Every rank's word. Collective.
    pub(super) fn gather(&self, word: u32) -> Vec<u32> {
        let mut all = vec![0; self.size() as usize];
        self.0.all_gather_into(&word, &mut all[..]);
        all
    }

    /// Rank 0's words. Collective.
    pub(super) fn broadcast<const N: usize>(&self, mut words: [u64; N]) -> [u64; N] {
        self.0.process_at_rank(0).broadcast_into(&mut words[..]);
        words
    }

    /// The index of the first value that differs between ranks. Collective.
    pub(crate) fn first_disagreement(&self, values: &[i32]) -> Option<usize> {
        let both: Vec<_> = values.iter().flat_map(|&value| [value, -value]).collect();
        let mut greatest = both.clone();
        self.0
            .all_reduce_into(&both[..], &mut greatest[..], SystemOperation::max());
        greatest.chunks(2).position(|pair| pair[0] != -pair[1])
    }

    /// The lowest rank on which `holds` is true. Collective.
    pub(crate) fn lowest_where(&self, holds: bool) -> Option<Rank> {
        let (own, mut lowest) = (if holds { self.0.rank() } else { i32::MAX }, 0_i32);
        self.0
            .all_reduce_into(&own, &mut lowest, SystemOperation::min());
        (lowest < i32::MAX).then_some(lowest.cast_unsigned())
    }

    /// For each vote, whether all ranks have cast it. Collective.
    pub(crate) fn all_of(&self, votes: &[bool]) -> Vec<bool> {
        let ours: Vec<_> = votes.iter().map(|&vote| i32::from(vote)).collect();
        let mut least = ours.clone();
        if !ours.is_empty() {
            self.0
                .all_reduce_into(&ours[..], &mut least[..], SystemOperation::min());
        }
        least.into_iter().map(|vote| vote == 1).collect()
    }

    /// Whether both have the same ranks, in any order.
    pub(crate) fn has_ranks_of(&self, other: &Self) -> bool {
        self.0.compare(other.rsmpi()) != CommunicatorRelation::Unequal
    }
}

pub(super) fn attribute(communicator: ffi::MPI_Comm, key: c_int) -> Option<*mut c_void> {
    let (mut value, mut found) = (null_mut::<c_void>(), 0);
    // SAFETY: the handle and the key are live, and MPI writes one pointer and one flag.
    unsafe { ffi::MPI_Comm_get_attr(communicator, key, (&raw mut value).cast(), &raw mut found) };
    (found != 0).then_some(value)
}

/// The greatest tag that this library allows.
pub(super) fn greatest_tag() -> u32 {
    let bound = attribute(Communicator::world().raw(), ffi::MPI_TAG_UB as c_int);
    bound.map_or(32767, |bound| {
        // SAFETY: the value of `MPI_TAG_UB` is a pointer to an integer that MPI owns.
        unsafe { bound.cast::<c_int>().read() }.cast_unsigned()
    })
}
