//! `bcast!`.

use super::algorithms;
use super::call::Call;
use crate::buffer::Output;
use crate::comm::Comm;
use crate::element::Element;
use crate::engine::Label;
use crate::transfer::Request;

/// The arguments of a broadcast.
#[must_use]
pub struct BcastCall(Call, usize);

/// Describes a broadcast.
#[inline]
#[track_caller]
pub fn bcast(comm: &Comm, root: usize) -> BcastCall {
    BcastCall(Call::new(comm, Label::here("bcast!")), root)
}

impl BcastCall {
    /// Broadcasts.
    #[track_caller]
    pub fn run_in_place<T: Element>(self, output: Output<'_, T>) {
        // SAFETY: the request is waited for at once.
        unsafe { self.start_in_place(output) }.wait();
    }

    /// Starts the broadcast.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[track_caller]
    pub unsafe fn start_in_place<T: Element>(self, output: Output<'_, T>) -> Request<'_> {
        let Self(mut call, root) = self;
        call.comm.resolve(root, "root", call.label);
        call.label.root = Some(root as u32);
        let schedule = |comm: &Comm, len| algorithms::bcast(comm, root, len);
        // SAFETY: the caller's promise.
        unsafe { call.start_in_place("bcast", schedule, output, None, None::<()>) }
    }
}
