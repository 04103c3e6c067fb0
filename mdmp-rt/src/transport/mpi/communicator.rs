//! The MPI communicators that stand behind mdmp's.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::OnceLock;

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{
    AsRaw, Communicator as _, CommunicatorCollectives as _, FromRaw as _, Root as _,
};

use super::session::do_not_copy;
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
    pub(crate) fn wrapping(user: &impl mpi::traits::Communicator) -> Self {
        if user.as_raw() == SimpleCommunicator::world().as_raw() {
            Self::world()
        } else {
            Self::new(user.duplicate())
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
    pub(crate) fn private_duplicate(&self) -> Self {
        let duplicate = Self::new(self.0.duplicate());
        // SAFETY: both handles are live.
        unsafe { ffi::MPI_Comm_set_errhandler(duplicate.raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        duplicate
    }

    /// Collective. `color` and `key` are ranks of this communicator.
    pub(crate) fn split(&self, color: Rank, key: Rank) -> Self {
        let part = self
            .0
            .split_by_color_with_key(Color::with_value(color.cast_signed()), key.cast_signed());
        Self::new(part.expect("the colour is defined"))
    }

    /// The same ranks as a graph. Collective, and the ranks must agree on the edges.
    pub(crate) fn with_neighbours(&self, sources: &[usize], destinations: &[usize]) -> Self {
        let [sources, destinations] = [sources, destinations]
            .map(|ranks| ranks.iter().map(|&rank| rank as c_int).collect::<Vec<_>>());
        let mut graph = self.raw();
        // SAFETY: each list is as long as its count says, and MPI writes a new communicator.
        unsafe {
            ffi::MPI_Dist_graph_create_adjacent(
                self.raw(),
                sources.len() as c_int,
                sources.as_ptr(),
                ffi::RSMPI_UNWEIGHTED(),
                destinations.len() as c_int,
                destinations.as_ptr(),
                ffi::RSMPI_UNWEIGHTED(),
                ffi::RSMPI_INFO_NULL,
                0,
                &raw mut graph,
            );
            Self::new(SimpleCommunicator::from_raw(graph))
        }
    }

    /// Collective.
    pub(crate) fn free(self) {
        drop(ManuallyDrop::into_inner(self.0));
    }

    /// The ranks that share memory with this one, in their order. Collective.
    pub(super) fn split_by_node(&self) -> Self {
        Self::new(self.0.split_shared(self.0.rank()))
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

    /// The number that [`Self::set_mark`] left on a communicator. Handles are reused once freed, so
    /// they cannot identify one.
    pub(crate) fn mark(user: &impl mpi::traits::Communicator) -> Option<usize> {
        attribute(user.as_raw(), mark_key()).map(<*mut c_void>::addr)
    }

    pub(crate) fn set_mark(user: &impl mpi::traits::Communicator, mark: usize) {
        // SAFETY: the handle and the key are live, and the value is never dereferenced.
        unsafe {
            ffi::MPI_Comm_set_attr(
                user.as_raw(),
                mark_key(),
                std::ptr::without_provenance_mut(mark),
            )
        };
    }
}

fn mark_key() -> c_int {
    unsafe extern "C" fn forget(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        0
    }
    static KEY: OnceLock<c_int> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: MPI is running, and both callbacks have the signatures that it expects.
        unsafe {
            ffi::MPI_Comm_create_keyval(Some(do_not_copy), Some(forget), &raw mut key, null_mut())
        };
        key
    })
}

fn attribute(communicator: ffi::MPI_Comm, key: c_int) -> Option<*mut c_void> {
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
