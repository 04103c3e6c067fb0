//! The hand-written baseline: an MPI window that is locked once, with a flush after each operation.

use std::ffi::c_int;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives};

/// A rank, and a word of its memory.
pub type Place = (usize, usize);

/// As many words on every rank, zero at first.
pub struct Window {
    raw: ffi::MPI_Win,
    /// MPICH confuses two windows if the first one's communicator is freed early.
    _team: SimpleCommunicator,
    own: *mut u64,
    len: usize,
}

impl Window {
    /// Collective. `None` where the library cannot make one.
    pub fn new(world: &impl Communicator, len: usize) -> Option<Self> {
        let team = world.duplicate();
        // SAFETY: the handles are live, and no rank uses the memory before the barrier.
        unsafe {
            let (mut raw, mut own) = (ffi::RSMPI_WIN_NULL, std::ptr::null_mut::<u64>());
            ffi::MPI_Comm_set_errhandler(team.as_raw(), ffi::RSMPI_ERRORS_RETURN);
            // With an odd number of words, the hash table never finishes on MPICH 4.0.
            let code = ffi::MPI_Win_allocate(
                8 * len.next_multiple_of(8) as ffi::MPI_Aint,
                8,
                ffi::RSMPI_INFO_NULL,
                team.as_raw(),
                (&raw mut own).cast(),
                &raw mut raw,
            );
            (code == 0).then(|| {
                own.write_bytes(0, len);
                ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw);
                team.barrier();
                Self {
                    raw,
                    _team: team,
                    own,
                    len,
                }
            })
        }
    }

    /// Runs an operation on `len` words, and then a flush if `waits`.
    #[inline]
    fn at(
        &self,
        (rank, word): Place,
        len: usize,
        waits: bool,
        run: impl FnOnce(c_int, ffi::MPI_Aint),
    ) {
        assert!(word + len <= self.len);
        run(rank as c_int, word as ffi::MPI_Aint);
        // SAFETY: the window is live, and locked.
        unsafe {
            if waits {
                ffi::MPI_Win_flush(rank as c_int, self.raw);
            } else {
                ffi::MPI_Win_flush_local(rank as c_int, self.raw);
            }
        }
    }

    pub fn put(&self, place: Place, words: &[u64]) {
        // SAFETY: the words fit the window, and the flush ends their use.
        self.at(place, words.len(), true, |rank, at| unsafe {
            let (len, word) = (words.len() as c_int, ffi::RSMPI_UINT64_T);
            ffi::MPI_Put(
                words.as_ptr().cast(),
                len,
                word,
                rank,
                at,
                len,
                word,
                self.raw,
            );
        });
    }

    pub fn get(&self, place: Place, words: &mut [u64]) {
        // SAFETY: as for `put`.
        self.at(place, words.len(), true, |rank, at| unsafe {
            let (len, word) = (words.len() as c_int, ffi::RSMPI_UINT64_T);
            ffi::MPI_Get(
                words.as_mut_ptr().cast(),
                len,
                word,
                rank,
                at,
                len,
                word,
                self.raw,
            );
        });
    }

    /// Reads this rank's own words with no call.
    pub fn read_own(&self, first: usize, words: &mut [u64]) {
        assert!(first + words.len() <= self.len);
        for (nth, word) in words.iter_mut().enumerate() {
            // SAFETY: the word is in the window, and aligned.
            *word = unsafe { self.own.add(first + nth).read_volatile() };
        }
    }

    fn fetch(&self, place: Place, value: u64, op: ffi::MPI_Op) -> u64 {
        let mut old = 0_u64;
        let (value, into) = ((&raw const value).cast(), (&raw mut old).cast());
        // SAFETY: as for `put`.
        self.at(place, 1, true, |rank, at| unsafe {
            ffi::MPI_Fetch_and_op(value, into, ffi::RSMPI_UINT64_T, rank, at, op, self.raw);
        });
        old
    }

    pub fn fetch_add(&self, place: Place, value: u64) -> u64 {
        // SAFETY: the constant is never written.
        self.fetch(place, value, unsafe { ffi::RSMPI_SUM })
    }

    /// rsmpi does not name `MPI_NO_OP`.
    pub fn load(&self, place: Place) -> u64 {
        self.fetch_add(place, 0)
    }

    /// Returns before the word has changed.
    pub fn add(&self, place: Place, value: u64) {
        let value = (&raw const value).cast();
        // SAFETY: as for `put`.
        self.at(place, 1, false, |rank, at| unsafe {
            let word = ffi::RSMPI_UINT64_T;
            ffi::MPI_Accumulate(value, 1, word, rank, at, 1, word, ffi::RSMPI_SUM, self.raw);
        });
    }

    pub fn compare_and_swap(&self, place: Place, expected: u64, new: u64) -> u64 {
        let mut old = 0_u64;
        let (expected, new) = ((&raw const expected).cast(), (&raw const new).cast());
        let into = (&raw mut old).cast();
        // SAFETY: as for `put`.
        self.at(place, 1, true, |rank, at| unsafe {
            ffi::MPI_Compare_and_swap(new, expected, into, ffi::RSMPI_UINT64_T, rank, at, self.raw);
        });
        old
    }

    pub fn flush_all(&self) {
        // SAFETY: the window is live, and locked.
        unsafe { ffi::MPI_Win_flush_all(self.raw) };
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
