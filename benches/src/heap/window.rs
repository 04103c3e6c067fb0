//! The hand-written baseline: an MPI window that is locked once, with a flush after each operation.

use std::ffi::c_int;

use mdmp::mpi::ffi;
use mdmp::mpi::traits::{AsRaw, Communicator};

/// Words on every rank. All operations go to the start of rank 1's.
pub struct Window {
    raw: ffi::MPI_Win,
    len: usize,
}

impl Window {
    /// Collective. `None` where the library cannot make one.
    pub fn new(world: &impl Communicator, len: usize) -> Option<Self> {
        let team = world.duplicate();
        // SAFETY: the handles are live, and MPI owns the memory.
        unsafe {
            let (mut raw, mut base) = (ffi::RSMPI_WIN_NULL, std::ptr::null_mut::<u64>());
            ffi::MPI_Comm_set_errhandler(team.as_raw(), ffi::RSMPI_ERRORS_RETURN);
            let code = ffi::MPI_Win_allocate(
                8 * len as ffi::MPI_Aint,
                8,
                ffi::RSMPI_INFO_NULL,
                team.as_raw(),
                (&raw mut base).cast(),
                &raw mut raw,
            );
            (code == 0).then(|| {
                ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw);
                Self { raw, len }
            })
        }
    }

    pub fn put(&self, words: &[u64]) {
        assert!(words.len() <= self.len);
        // SAFETY: the words fit the window, and the flush ends their use.
        unsafe {
            let (len, word) = (words.len() as c_int, ffi::RSMPI_UINT64_T);
            ffi::MPI_Put(words.as_ptr().cast(), len, word, 1, 0, len, word, self.raw);
            ffi::MPI_Win_flush(1, self.raw);
        }
    }

    pub fn get(&self, words: &mut [u64]) {
        assert!(words.len() <= self.len);
        // SAFETY: as for `put`.
        unsafe {
            let (len, word) = (words.len() as c_int, ffi::RSMPI_UINT64_T);
            ffi::MPI_Get(
                words.as_mut_ptr().cast(),
                len,
                word,
                1,
                0,
                len,
                word,
                self.raw,
            );
            ffi::MPI_Win_flush(1, self.raw);
        }
    }

    pub fn fetch_add(&self, value: u64) -> u64 {
        let mut old = 0_u64;
        // SAFETY: as for `put`.
        unsafe {
            let (value, old) = ((&raw const value).cast(), (&raw mut old).cast());
            ffi::MPI_Fetch_and_op(
                value,
                old,
                ffi::RSMPI_UINT64_T,
                1,
                0,
                ffi::RSMPI_SUM,
                self.raw,
            );
            ffi::MPI_Win_flush(1, self.raw);
        }
        old
    }

    /// Collective.
    pub fn free(mut self) {
        // SAFETY: the window is live, and locked.
        unsafe {
            ffi::MPI_Win_unlock_all(self.raw);
            ffi::MPI_Win_free(&raw mut self.raw);
        }
    }
}
