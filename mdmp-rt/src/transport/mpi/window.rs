//! MPI's one-sided windows, through which far ranks read and write an arena without its host.

use std::ffi::c_int;
use std::sync::Arc;

use mpi::ffi::{self, MPI_Request};

use super::communicator::Communicator;
use crate::bytes::Span;
use crate::transport::arena::Arena;
use crate::transport::{CHUNK, Rank};

/// `MPI_WIN_UNIFIED` in Open MPI and in MPICH, which the bindings do not spell alike. In both the
/// other model is 1.
const UNIFIED: [c_int; 2] = [0, 2];

/// A window that is open to every rank until it is freed. That is collective, so no drop does it.
pub(crate) struct Window {
    raw: ffi::MPI_Win,
    /// MPICH names a window by its communicator's context, so once that is freed it may give a
    /// second window the same name. Accesses then reach the wrong memory.
    team: Communicator,
    _memory: Arc<Arena>,
}

/// A get or put under way, for the transport to watch.
pub(crate) struct Access(pub(super) MPI_Request);

impl Window {
    /// Collective. Returns `None` on every rank where the library cannot make a window that is
    /// coherent with the processor's own loads and stores.
    pub(crate) fn create(
        team: &Communicator,
        arena: &Arc<Arena>,
        call: impl std::fmt::Display,
    ) -> Option<Self> {
        let (team, memory) = (team.private_duplicate(call), arena.span(0, arena.size()));
        // SAFETY: the handles are live, and the window keeps its memory alive.
        let raw = unsafe {
            let mut raw = ffi::RSMPI_WIN_NULL;
            ffi::MPI_Comm_set_errhandler(team.raw(), ffi::RSMPI_ERRORS_RETURN);
            let code = ffi::MPI_Win_create(
                memory.ptr.cast(),
                memory.len as ffi::MPI_Aint,
                1,
                ffi::RSMPI_INFO_NULL,
                team.raw(),
                &raw mut raw,
            );
            ffi::MPI_Comm_set_errhandler(team.raw(), ffi::RSMPI_ERRORS_ARE_FATAL);
            (code == 0).then(|| {
                ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw);
                raw
            })
        };
        let is_unified = raw.is_some_and(Self::is_unified);
        let verdict = team.first_disagreement(&[raw.is_some().into(), is_unified.into()]);
        let Some(raw) = raw else {
            team.free();
            return None;
        };
        let window = Self {
            raw,
            team,
            _memory: Arc::clone(arena),
        };
        match verdict {
            None if is_unified => return Some(window),
            // It cannot be freed without the ranks that have none.
            Some(0) => {
                window.team.free();
                std::mem::forget(window._memory);
            }
            _ => window.free(),
        }
        None
    }

    fn is_unified(raw: ffi::MPI_Win) -> bool {
        let (mut model, mut found) = (std::ptr::null::<c_int>(), 0);
        // SAFETY: the value of `MPI_WIN_MODEL` is a pointer to an integer that MPI owns.
        unsafe {
            let key = ffi::MPI_WIN_MODEL as c_int;
            ffi::MPI_Win_get_attr(raw, key, (&raw mut model).cast(), &raw mut found);
            found != 0 && UNIFIED.contains(&*model)
        }
    }

    /// # Safety
    /// The bytes lie inside the member's arena. `room` stays alive and otherwise unused until the
    /// access completes.
    pub(crate) unsafe fn get(&self, member: Rank, offset: usize, room: Span) -> Access {
        assert!(room.len <= CHUNK);
        // SAFETY: the caller's promise.
        unsafe {
            let (len, bytes) = (room.len as c_int, ffi::RSMPI_UINT8_T);
            let mut request = ffi::RSMPI_REQUEST_NULL;
            ffi::MPI_Rget(
                room.ptr.cast(),
                len,
                bytes,
                member.cast_signed(),
                offset as ffi::MPI_Aint,
                len,
                bytes,
                self.raw,
                &raw mut request,
            );
            Access(request)
        }
    }

    /// The data is in place only after a [`Self::flush`].
    ///
    /// # Safety
    /// The bytes lie inside the member's arena. `data` stays alive and unchanged until the access
    /// completes.
    pub(crate) unsafe fn put(&self, member: Rank, offset: usize, data: Span) -> Access {
        assert!(data.len <= CHUNK);
        // SAFETY: the caller's promise.
        unsafe {
            let (len, bytes) = (data.len as c_int, ffi::RSMPI_UINT8_T);
            let mut request = ffi::RSMPI_REQUEST_NULL;
            ffi::MPI_Rput(
                data.ptr.cast(),
                len,
                bytes,
                member.cast_signed(),
                offset as ffi::MPI_Aint,
                len,
                bytes,
                self.raw,
                &raw mut request,
            );
            Access(request)
        }
    }

    pub(crate) fn flush(&self, member: Rank) {
        // SAFETY: the window is live, and locked.
        unsafe { ffi::MPI_Win_flush(member.cast_signed(), self.raw) };
    }

    /// Collective.
    pub(crate) fn free(mut self) {
        // SAFETY: the window is live, and locked.
        unsafe {
            ffi::MPI_Win_unlock_all(self.raw);
            ffi::MPI_Win_free(&raw mut self.raw);
        }
        self.team.free();
    }
}
