//! Persistent requests: operations that are planned once and started many times.
//!
//! The `_init` methods of [`Comm`](crate::Comm) and of [`Graph`](crate::Graph) make them. All ranks
//! make a communicator's collective requests in the same order, and each such call may wait for the
//! other ranks. They may start them in different orders.
//!
//! ```
//! use mdmp::{Hints, op::Sum};
//!
//! mdmp::run_threads(3, |comm| {
//!     let mut sum = comm.allreduce_init::<f64>(1, Sum, &Hints::new()).unwrap();
//!     for step in 0..4 {
//!         sum.input_mut()[0] = f64::from(step);
//!         let active = sum.start();
//!         // Other work goes here.
//!         assert_eq!(active.wait()[0], f64::from(3 * step));
//!     }
//! });
//! ```
//!
//! While a request is active, neither its buffers nor another start are in reach:
//!
//! ```compile_fail,E0499
//! # mdmp::run(|comm| {
//! let mut data = comm.bcast_init::<u8>(1, 0, &mdmp::Hints::new()).unwrap();
//! let active = data.start();
//! data.input_mut()[0] = 1;
//! active.wait();
//! # });
//! ```
//!
//! ```compile_fail,E0499
//! # mdmp::run(|comm| {
//! let mut barrier = comm.barrier_init(&mdmp::Hints::new()).unwrap();
//! let first = barrier.start();
//! let second = barrier.start();
//! # });
//! ```

mod init;
mod mixed;
mod neighbours;
mod point_to_point;
#[allow(unsafe_code)]
mod request;
mod set;
mod store;

use std::fmt;
use std::marker::PhantomData;

use mdmp_engine::Label;
use mdmp_engine::collective::Problem;

use crate::comm::Status;
use crate::element::Element;
use crate::error::{Error, Result};
pub use mixed::Mixed;
use request::{Reusable, Side};
pub use set::{ActiveSet, AnyRequest, start_all};
pub use store::Block;

/// An operation that owns its buffers of `T`, which begin as zeros, or as an enum's first variant. Dropping it frees it, and
/// involves no other rank.
pub struct Persistent<T> {
    request: Reusable,
    element: PhantomData<fn(T) -> T>,
}

/// A request between its start and its wait. Dropping it waits. If it is forgotten, the next use of
/// the request does.
#[must_use = "dropping an active request waits for it"]
pub struct Active<'a, T> {
    /// Borrowed uniquely from the owner, so that the buffers are out of its reach.
    request: &'a Persistent<T>,
}

impl<T> Persistent<T> {
    /// Words a problem as an error of the call.
    fn new(label: Label, request: Result<Reusable, Problem>) -> Result<Self> {
        let request = request.map_err(|it| Error::new(format_args!("{label} {it}")))?;
        let element = PhantomData;
        Ok(Self { request, element })
    }

    /// Starts the operation on what the input holds now. It never blocks.
    #[inline]
    #[track_caller]
    pub fn start(&mut self) -> Active<'_, T> {
        self.request.start(false);
        Active { request: self }
    }
}

impl<T: Element> Persistent<T> {
    /// What this rank contributes. It is empty where a rank contributes nothing, and keeps its
    /// contents from one start to the next. A broadcast's input and output are one buffer.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn input(&self) -> &[T] {
        self.request.block(Side::Input, 0)
    }

    /// The [input](Self::input), to fill before a start.
    #[inline]
    #[track_caller]
    pub fn input_mut(&mut self) -> &mut [T] {
        self.request.block_mut(Side::Input, 0)
    }

    /// The result of the latest start. It is empty where a rank gets none, except that the first
    /// rank's output of an exclusive scan is left as it is.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn output(&self) -> &[T] {
        self.request.block(Side::Output, 0)
    }

    /// The [output](Self::output), for example to set the blocks that no neighbour fills.
    #[inline]
    #[track_caller]
    pub fn output_mut(&mut self) -> &mut [T] {
        self.request.block_mut(Side::Output, 0)
    }

    /// For a persistent receive, the message that its latest start took.
    #[must_use]
    #[track_caller]
    pub fn status(&self) -> Option<Status> {
        self.request.status()
    }
}

impl<T> fmt::Debug for Persistent<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Persistent({})", self.request.label)
    }
}

impl<T> fmt::Debug for Active<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Active({})", self.request.request.label)
    }
}

impl<T> Active<'_, T> {
    /// Advances this rank's transfers, and says whether `wait` would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        let request = &self.request.request;
        request.comm.engine().poll();
        request.is_done()
    }
}

impl<'a, T: Element> Active<'a, T> {
    /// Waits, and returns the output. The request can then be started again.
    #[inline]
    #[track_caller]
    pub fn wait(self) -> &'a [T] {
        self.request.output()
    }

    /// Withdraws a receive, and returns `None`. Its output stays as it was, and a later message is left for a later receive.
    ///
    /// If a message has matched it already, or it is no receive, this is a [`wait`](Self::wait).
    ///
    /// ```
    /// use mdmp::prelude::*;
    ///
    /// mdmp::run_threads(2, |comm| {
    ///     let mut listener = comm.recv_init::<u32>(1, Any, 1).unwrap();
    ///     let listening = listener.start();
    ///     assert_eq!(listening.cancel(), None);
    /// });
    /// ```
    #[must_use = "a message may have come first"]
    #[track_caller]
    pub fn cancel(self) -> Option<&'a [T]> {
        (!self.request.request.cancel()).then(|| self.wait())
    }
}

impl<T> Drop for Active<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.request.request.release();
    }
}
