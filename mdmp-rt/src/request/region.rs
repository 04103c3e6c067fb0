//! Regions: transfers declared as a batch, in ordinary borrow-checked Rust.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use mdmp_engine::{RawRequest, flush};

use super::Request;
use crate::comm::{Comm, handle};

/// A batch of transfers, all complete when [`Comm::region`] returns. Their buffers stay borrowed for
/// `'buf`, which lasts until then.
///
/// A helper function takes `&Region<'buf>`, and buffers of that lifetime.
pub struct Region<'buf> {
    comm: Comm,
    /// Operations that need only a wait. Most are such, and these are smaller than requests.
    pub(super) bare: RefCell<Vec<RawRequest>>,
    requests: RefCell<Vec<Request<'buf>>>,
    /// Were `'buf` free to shrink, a buffer could die before the region.
    invariant: PhantomData<Cell<&'buf ()>>,
}

impl Comm {
    /// Runs `body`, which registers transfers, and then completes them all.
    ///
    /// That holds however the closure ends. After a panic they get a second to complete; if they do
    /// not, the job ends.
    ///
    /// ```
    /// mdmp::run_threads(3, |comm| {
    ///     let (left, right) = ((comm.rank() + 2) % 3, (comm.rank() + 1) % 3);
    ///     let (ours, mut theirs) = (comm.rank(), [0_usize; 2]);
    ///     comm.region(|r| {
    ///         let [from_left, from_right] = &mut theirs;
    ///         r.recv(from_left, left, 0);
    ///         r.recv(from_right, right, 1);
    ///         r.send(&ours, right, 0);
    ///         r.send(&ours, left, 1);
    ///         r.commit();
    ///         // Work here overlaps with the transfers.
    ///     });
    ///     assert_eq!(theirs, [left, right]);
    /// });
    /// ```
    #[track_caller]
    pub fn region<'buf, R>(&self, body: impl FnOnce(&mut Region<'buf>) -> R) -> R {
        // The region never leaves this frame, so its drop is certain to run.
        let mut region = Region {
            comm: handle(self),
            bare: RefCell::default(),
            requests: RefCell::default(),
            invariant: PhantomData,
        };
        body(&mut region)
    }
}

impl<'buf> Region<'buf> {
    /// Sets off what has been registered so far: the small messages for each peer leave as one. Call
    /// it before the work that should overlap. The end of the region commits the rest.
    pub fn commit(&self) {
        flush();
    }

    pub(crate) fn comm(&self) -> &Comm {
        &self.comm
    }

    pub(crate) fn hold(&self, request: Request<'buf>) {
        self.requests.borrow_mut().push(request);
    }
}

impl fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("comm", &self.comm)
            .finish_non_exhaustive()
    }
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        let (engine, bare) = (self.comm.engine(), self.bare.get_mut());
        if engine.may_wait_in_drop(bare) {
            engine.wait_all(bare.drain(..), |_| 0);
        }
        // The requests wait as they drop.
    }
}
