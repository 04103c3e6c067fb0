//! MPI's one-sided windows.
//!
//! Freeing one is collective, so no drop can do it. The ranks of a communicator free those that all of them have
//! left when they next make one, and the rest at the end of the run.

use std::ffi::c_int;
use std::fmt::Display;

use mpi::ffi::{self, MPI_Request, MPI_Win};

use super::communicator::{Communicator, request_of};
use crate::memory::{Arena, RecvBuf, SendBuf};
use crate::transport::{CHUNK, HeapId};

/// `MPI_WIN_UNIFIED` in Open MPI and in MPICH, which the bindings do not spell alike. In both the
/// other model is 1.
const UNIFIED: [c_int; 2] = [0, 2];

/// A window takes two of MPI's communicators, of which MPICH has about 2,000.
const MOST_WINDOWS: usize = 256;

/// A heap, one of its members, and an offset in that one's arena.
pub(super) type Target = (HeapId, u32, usize);

/// In the order of their making, which all ranks can follow to free them.
#[derive(Default)]
pub(crate) struct OpenWindows(Vec<Window>);

struct Window {
    raw: MPI_Win,
    /// MPICH names a window by its communicator's context, so once that is freed it may give a
    /// second window the same name. Accesses then reach the wrong memory.
    private: Communicator,
    /// The number of the heap's communicator.
    team: u32,
    heap: HeapId,
    /// The size of each rank's arena, or one for all. MPI checks no bounds.
    sizes: Vec<usize>,
    is_left: bool,
    arena: Arena,
}

impl OpenWindows {
    /// Frees the team's windows that all ranks have left, and makes one for `heap` if all have room. Says whether it
    /// has. Collective.
    pub(crate) fn open(
        &mut self,
        (ranks, team): (&Communicator, u32),
        heap: HeapId,
        arena: &Arena,
        call: impl Display,
    ) -> bool {
        let has_room = self.0.len() < MOST_WINDOWS;
        let ours = self.0.iter().filter(|it| it.team == team);
        let mut votes = ranks.vote(ours.map(|it| it.is_left).chain([has_room]).collect());
        let is_spent = |it: &mut Window| it.team == team && votes.next() == Some(true);
        self.0.extract_if(.., is_spent).for_each(Window::free);
        let create = || Window::create(ranks.private_duplicate(call), team, heap, arena);
        let window = (votes.next() == Some(true)).then(create).flatten();
        window.map(|it| self.0.push(it)).is_some()
    }

    /// Collective over the heap's ranks.
    pub(crate) fn free(&mut self, heap: HeapId) {
        (self.0.extract_if(.., |it| it.heap == heap)).for_each(Window::free);
    }

    pub(super) fn free_all(&mut self) {
        self.0.drain(..).for_each(Window::free);
    }

    pub(super) fn leave(&mut self, heap: HeapId) {
        self.0
            .iter_mut()
            .for_each(|it| it.is_left |= it.heap == heap);
    }

    /// The heap's window, if it can take an access to these bytes.
    pub(super) fn covering(&self, (heap, member, offset): Target, len: usize) -> Option<MPI_Win> {
        let window = self.0.iter().rfind(|it| it.heap == heap)?;
        window.private.check_thread();
        let size = window.sizes[member as usize % window.sizes.len()];
        (len <= CHUNK && offset.checked_add(len)? <= size).then_some(window.raw)
    }

    /// An access as MPI's window, rank, displacement and count. Panics unless a window covers it.
    fn locate(&self, target: Target, len: usize) -> (MPI_Win, c_int, ffi::MPI_Aint, c_int) {
        let window = self.covering(target, len).expect("a window covers it");
        (window, target.1 as _, target.2 as _, len as _)
    }

    /// # Safety
    /// `room` is kept until the request completes.
    pub(super) unsafe fn get(&self, target: Target, room: RecvBuf) -> MPI_Request {
        let ((raw, to, offset, len), at) = (self.locate(target, room.len()), room.start().cast());
        // SAFETY: the window covers the access. The rest is the caller's promise.
        request_of(|of, it| unsafe { ffi::MPI_Rget(at, len, of, to, offset, len, of, raw, it) })
    }

    /// The data is in place only after a [`Self::flush`].
    ///
    /// # Safety
    /// As for [`Self::get`].
    pub(super) unsafe fn put(&self, target: Target, data: SendBuf) -> MPI_Request {
        let ((raw, to, offset, len), at) = (self.locate(target, data.len()), data.start().cast());
        // SAFETY: the same.
        request_of(|of, it| unsafe { ffi::MPI_Rput(at, len, of, to, offset, len, of, raw, it) })
    }

    pub(super) fn flush(&self, target: Target) {
        let (raw, to, ..) = self.locate(target, 0);
        // SAFETY: the window is live, and locked.
        unsafe { ffi::MPI_Win_flush(to, raw) };
    }
}

impl Window {
    /// Collective. Returns `None` on every rank where the library cannot make a window that is
    /// coherent with the processor's own loads and stores.
    fn create(private: Communicator, team: u32, heap: HeapId, arena: &Arena) -> Option<Self> {
        let (size, mut is_unified) = (arena.size(), false);
        // SAFETY: the handles are live, and the window keeps its memory alive. The value of `MPI_WIN_MODEL` is a
        // pointer to an integer that MPI owns.
        let raw = unsafe {
            let (mut raw, info, comm) = (ffi::RSMPI_WIN_NULL, ffi::RSMPI_INFO_NULL, private.raw());
            let (start, len) = (arena.start(0, size).cast(), size as ffi::MPI_Aint);
            ffi::MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN);
            let code = ffi::MPI_Win_create(start, len, 1, info, comm, &raw mut raw);
            ffi::MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_ARE_FATAL);
            (code == 0).then(|| {
                ffi::MPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw);
                let (mut model, mut found) = (std::ptr::null::<c_int>(), 0);
                let key = ffi::MPI_WIN_MODEL as c_int;
                ffi::MPI_Win_get_attr(raw, key, (&raw mut model).cast(), &raw mut found);
                is_unified = found != 0 && UNIFIED.contains(&*model);
                raw
            })
        };
        let [have_all, are_unified] = private.all_of(&[raw.is_some(), is_unified]);
        let sizes = match private.first_difference([size as i64]) {
            None => vec![size],
            Some(_) => private.gather(size),
        };
        let Some(raw) = raw.filter(|_| have_all) else {
            // One that only some ranks have cannot be freed.
            std::mem::forget(raw.map(|_| arena.clone()));
            private.free();
            return None;
        };
        let window = Self {
            raw,
            private,
            team,
            heap,
            sizes,
            is_left: false,
            arena: arena.clone(),
        };
        if are_unified {
            return Some(window);
        }
        window.free();
        None
    }

    /// Collective.
    fn free(mut self) {
        self.private.check_thread();
        // SAFETY: the window is live, and locked.
        unsafe {
            ffi::MPI_Win_unlock_all(self.raw);
            ffi::MPI_Win_free(&raw mut self.raw);
        }
        self.private.free();
        drop(self.arena);
    }
}
