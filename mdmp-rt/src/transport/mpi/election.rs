//! Chooses the one rank that reports, when several find a mistake at about the same time.
//!
//! The others may be anywhere, so nothing here waits for them. A rank that has heard no claim sends
//! its own to all, and after a pause the lowest claimant prints. The others stop sending when they
//! hear from below, so a mistake that all ranks make does not cost a claim for each pair of them.

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use mpi::ffi;

use super::communicator::Communicator;
use crate::transport::Rank;

/// Beside that of frames, and the one that idle ranks probe for.
const CLAIM: i32 = 2;
/// How long a claim may take to arrive. A slower one costs only a second report.
const PAUSE: Duration = Duration::from_millis(60);
/// High ranks claim later, so that few do if all fail together.
const STAGGER: Duration = Duration::from_millis(10);

/// How many claims a rank sends between two looks for a lower one.
const BURST: Rank = 16;

/// Whether this rank is to print its report. `frames` is an engine's private communicator.
pub(super) fn wins(frames: &Communicator) -> bool {
    let (rank, size) = (frames.rank(), frames.size());
    if size == 1 {
        return true;
    }
    if hears_claim(frames, STAGGER * (1 + (rank + 1).ilog2()), size) {
        return false;
    }
    // The ranks just above come first, since they claim next.
    for distance in 1..size {
        let (peer, raw) = (((rank + distance) % size).cast_signed(), frames.raw());
        // SAFETY: the communicator is live, and the message has no buffer to outlive.
        unsafe {
            let (mut request, byte) = (ffi::RSMPI_REQUEST_NULL, ffi::RSMPI_UINT8_T);
            ffi::MPI_Isend(null_mut(), 0, byte, peer, CLAIM, raw, &raw mut request);
            ffi::MPI_Request_free(&raw mut request);
        }
        if distance % BURST == 1 && hears_claim(frames, Duration::ZERO, rank) {
            return false;
        }
    }
    !hears_claim(frames, PAUSE, rank)
}

/// Whether a rank below `bound` claims within this time.
fn hears_claim(frames: &Communicator, time: Duration, bound: Rank) -> bool {
    let (deadline, raw) = (Instant::now() + time, frames.raw());
    // A probe may only fetch what the next one finds, so a few follow the deadline.
    let mut last_looks = 8;
    while last_looks > 0 {
        // SAFETY: the communicator is live, a status is plain integers, and a claim has no data.
        let claimant = unsafe {
            let (mut found, mut status) = (0, std::mem::zeroed::<ffi::MPI_Status>());
            let status = &raw mut status;
            ffi::MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, CLAIM, raw, &raw mut found, status);
            (found != 0).then(|| {
                let source = (*status).MPI_SOURCE;
                ffi::MPI_Recv(
                    null_mut(),
                    0,
                    ffi::RSMPI_UINT8_T,
                    source,
                    CLAIM,
                    raw,
                    status,
                );
                source.cast_unsigned()
            })
        };
        match claimant {
            Some(claimant) if claimant < bound => return true,
            Some(_) => {}
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_micros(200)),
            None => last_looks -= 1,
        }
    }
    false
}
