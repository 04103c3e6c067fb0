//! Hands device memory to an MPI library that can take it.

use std::ffi::c_int;

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use crate::context::{Span, Stream};

/// A rank of a communicator that one plan has to itself.
#[derive(Clone, Copy)]
pub(crate) struct Peer(ffi::MPI_Comm, c_int);

/// A transfer, with its memory until it is complete.
pub(crate) struct Request(ffi::MPI_Request, Option<Span>);

// SAFETY: these are used inside the engine, which goes to another thread only under MPI_THREAD_MULTIPLE.
unsafe impl Send for Peer {}
// SAFETY: as above. It is only ever copied.
unsafe impl Sync for Peer {}
// SAFETY: as for `Peer`.
unsafe impl Send for Request {}

impl Peer {
    /// The communicator must not be freed while a pipe has work.
    pub(crate) fn new(communicator: &SimpleCommunicator, rank: usize) -> Self {
        Self(communicator.as_raw(), rank as c_int)
    }

    /// Starts to send or to receive a piece of less than 2 GiB. An error ends the job, by MPI's own handler.
    pub(crate) fn start(self, stream: &Stream, piece: Span, is_leaving: bool) -> Request {
        stream.make_current();
        let (address, len) = (
            std::ptr::without_provenance_mut(piece.address()),
            piece.len() as c_int,
        );
        // SAFETY: the request keeps the memory, and the program has said that its MPI takes such.
        unsafe {
            let (mut request, byte) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T);
            if is_leaving {
                ffi::MPI_Isend(address, len, byte, self.1, 0, self.0, &raw mut request);
            } else {
                ffi::MPI_Irecv(address, len, byte, self.1, 0, self.0, &raw mut request);
            }
            Request(request, Some(piece))
        }
    }
}

impl Request {
    pub(crate) fn is_complete(&mut self) -> bool {
        let mut flag = 0;
        // SAFETY: the request is live, or null once it is complete.
        unsafe { ffi::MPI_Test(&raw mut self.0, &raw mut flag, ffi::RSMPI_STATUS_IGNORE) };
        self.1.take_if(|_| flag != 0);
        flag != 0
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // Only a job that has failed leaves one incomplete.
        std::mem::forget(self.1.take());
    }
}
