//! `barrier!`.

use super::algorithms;
use super::call::Call;
use crate::buffer::Output;
use crate::comm::Comm;
use crate::engine::Label;

/// The arguments of a barrier.
#[must_use]
pub struct BarrierCall(Call);

/// Describes a barrier.
#[inline]
#[track_caller]
pub fn barrier(comm: &Comm) -> BarrierCall {
    BarrierCall(Call::new(comm, Label::here("barrier!")))
}

impl BarrierCall {
    /// Returns once every rank has arrived.
    #[track_caller]
    pub fn run(self) {
        let (schedule, nothing) = (
            |comm: &Comm, _| algorithms::barrier(comm),
            Output::<u8>::slice(&mut []),
        );
        // SAFETY: the request is waited for at once.
        unsafe {
            self.0
                .start_in_place("barrier", schedule, nothing, None, None::<()>)
        }
        .wait();
    }
}
