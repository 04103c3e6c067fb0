//! Moves a field from one layout to another.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use mdmp_rt::extend::{Channel, Facts, Label, Role, Route, forward_methods};
use mdmp_rt::{Buffer, BufferMut, Element, MadeOf, Result, op};

use super::brick::Brick;
use super::layout::{Geometry, Layout};
use super::moves::Moves;
use super::slices::Slices;
#[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
use crate::device::{Device, Transport};

/// The bytes of a pipeline's tile. The largest, with its copies, still fits a core's own cache.
const TILE: std::ops::RangeInclusive<usize> = 16 << 10..=256 << 10;
/// An average rank's part is at least this many tiles, which keeps those in flight under a tenth.
const TILES_IN_A_PART: usize = 64;

/// How a [`Transpose`] moves the cells that change rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// In tiles that stay in the cache, through shared memory between ranks on one node. It needs
    /// little memory, and is the default from 1 MiB a rank.
    Pipelined,
    /// As one nonblocking message for each peer, all at once. The default for less.
    Pairs,
    /// As one uneven all-to-all collective.
    AllToAll,
}

/// Copies a field from one [`Layout`] of a grid to any other.
///
/// `exchange!(plan, &source, &mut destination)` gives each cell that a rank owns in the second
/// layout its value from the first. Halos and padding stay as they are.
///
/// ```
/// use mdmp::grid::{Layout, Transpose};
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     let rows = Layout::builder(comm, [2, 2]).slabs(0).build().unwrap();
///     let columns = Layout::builder(comm, [2, 2]).slabs(1).build().unwrap();
///     let plan = Transpose::<u8>::new(&rows, &columns).unwrap();
///     let (row, mut column) = ([[1, 2], [3, 4]][comm.rank()], vec![0; 2]);
///     exchange!(plan, &row[..], &mut column);
///     assert_eq!(column, [[1, 3], [2, 4]][comm.rank()]);
/// });
/// ```
pub struct Transpose<T> {
    route: Rc<Route<T>>,
    from: Arc<Geometry>,
    to: Arc<Geometry>,
    method: Method,
    /// Planned by the first `overlap`, which needs no message for that.
    slices: OnceCell<Slices<T>>,
}

impl<T: Element> Transpose<T> {
    /// Plans a transpose, by a method that suits its size. Every rank must call it.
    ///
    /// # Errors
    /// The same error on every rank, if the layouts differ in shape or in their ranks, if an array
    /// of `T` would be too large, or if the ranks disagree on the layouts or on `T`.
    #[track_caller]
    pub fn new<const D: usize>(from: &Layout<D>, to: &Layout<D>) -> Result<Self> {
        let is_large = Self::average_bytes(&from.geometry) >= TILES_IN_A_PART * TILE.start();
        let method = if is_large {
            Method::Pipelined
        } else {
            Method::Pairs
        };
        Self::checked(from, to, method, Label::here("Transpose::new"))
    }

    /// Plans a transpose by this method. Every rank must call it.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if the ranks disagree on the method.
    #[track_caller]
    pub fn with_method<const D: usize>(
        from: &Layout<D>,
        to: &Layout<D>,
        method: Method,
    ) -> Result<Self> {
        Self::checked(from, to, method, Label::here("Transpose::with_method"))
    }

    /// Plans the way back, by the same method. Every rank must call it.
    #[must_use]
    #[track_caller]
    pub fn inverse(&self) -> Self {
        let channel = self.open(Label::here("Transpose::inverse"));
        let plan = Self::plan(channel, &self.to, &self.from, self.method);
        #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
        if let Some((device, _)) = self.route.device() {
            return (plan.moved_to(device))
                .unwrap_or_else(|error| self.route.channel().fail(error));
        }
        plan
    }

    /// Times each method on these buffers, keeps the fastest and returns it. Every rank must call
    /// it, and all choose alike. It leaves `destination` as an exchange would.
    ///
    /// On a GPU it times the transports instead. GPU-aware MPI is among them only if the plan has it already.
    #[track_caller]
    pub fn autotune<M, N, A, B>(&mut self, source: &A, destination: &mut B) -> Method
    where
        A: Buffer<M, Elem: MadeOf<T>> + ?Sized,
        B: BufferMut<N, Elem: MadeOf<T>> + ?Sized,
    {
        /// The first warms up, so it is rarely the best.
        const RUNS: usize = 4;
        let mut least = f64::INFINITY;
        // In a closure, reports would name this line instead of the caller's.
        for nth in 0..3 {
            let Some(plan) = self.candidate(nth) else {
                continue;
            };
            let mut best = f64::INFINITY;
            for _ in 0..RUNS {
                let began = Instant::now();
                plan.__exchange().run(source.source(), destination.output());
                // This also lines the ranks up for the next run.
                let mut slowest = [began.elapsed().as_secs_f64()];
                plan.route.channel().allreduce(&mut slowest, op::Max);
                best = best.min(slowest[0]);
            }
            if best < least {
                (*self, least) = (plan, best);
            }
        }
        self.method
    }

    /// The same transpose by the nth of the three methods or, on a GPU, transports. Collective.
    #[track_caller]
    fn candidate(&self, nth: usize) -> Option<Self> {
        #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
        if let Some((device, asked)) = self.route.device() {
            // MPI comes first, while this is still the plan that may have asked for it.
            let transport = [Transport::Mpi, Transport::Staged, Transport::Peer][nth];
            if transport == Transport::Mpi && transport != asked {
                return None;
            }
            let plan = self.on(&device.via(transport));
            return Some(plan.unwrap_or_else(|error| self.route.channel().fail(error)));
        }
        let method = [Method::Pipelined, Method::Pairs, Method::AllToAll][nth];
        let channel = self.open(Label::here("Transpose::autotune"));
        Some(Self::plan(channel, &self.from, &self.to, method))
    }

    /// The same plan for fields on a GPU, where its method is [`Method::Pairs`]. Either field may still be on the
    /// host. Every rank must call it. See [`device`](crate::device).
    ///
    /// # Errors
    /// The same on every rank, if the ranks disagree on the transport, or if it cannot be had.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
    #[track_caller]
    pub fn on(&self, device: &Device) -> Result<Self> {
        let channel = self.open(self.route.channel().label());
        Self::plan(channel, &self.from, &self.to, Method::Pairs).moved_to(device)
    }

    /// The same for a plan by [`Method::Pairs`].
    #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
    #[track_caller]
    fn moved_to(self, device: &Device) -> Result<Self> {
        self.route.on(device).map(|route| Self { route, ..self })
    }

    /// How its data travels, if it is on a GPU.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
    #[must_use]
    pub fn transport(&self) -> Option<Transport> {
        Some(self.route.device()?.1)
    }

    /// The method in use.
    #[must_use]
    pub fn method(&self) -> Method {
        self.method
    }

    /// The bytes of buffer that one `exchange!` needs on this rank, beside the two fields.
    ///
    /// [`start`](Self::start) borrows nothing, and so also needs room for a copy of each field.
    #[must_use]
    pub fn workspace(&self) -> usize {
        self.route.workspace()
    }

    forward_methods!();

    /// Transposes, and hides the messages behind work on whole lines, such as Fourier transforms.
    /// Every rank must call it.
    ///
    /// A line is this rank's cells along a layout's fastest axis. `before` gets each line of
    /// `source` before it leaves, and then `after` gets each line of `destination`. Both also get
    /// the global index of the line's first cell. The order is the same in every run.
    ///
    /// In a job on several nodes the cells travel in slices, whatever the [`Method`], and need the
    /// workspace of [`Method::Pairs`]. On one node this is an `exchange!` between the two passes.
    /// So it is on a GPU, whose fields go to the host for each pass.
    ///
    /// ```
    /// # use mdmp::grid::{Layout, Transpose};
    /// # mdmp::run_threads(2, |comm| {
    /// let rows = Layout::builder(comm, [2, 2]).slabs(0).build().unwrap();
    /// let columns = Layout::builder(comm, [2, 2]).slabs(1).order([1, 0]).build().unwrap();
    /// let plan = Transpose::<u8>::new(&rows, &columns).unwrap();
    /// let (mut row, mut column) = ([[1, 2], [3, 4]][comm.rank()].to_vec(), vec![0; 2]);
    /// plan.overlap(&mut row, &mut column, |row, _| row.reverse(), |column, _| column.reverse());
    /// assert_eq!(column, [[4, 2], [3, 1]][comm.rank()]);
    /// # });
    /// ```
    #[track_caller]
    pub fn overlap<M, N, A, B>(
        &self,
        source: &mut A,
        destination: &mut B,
        mut before: impl FnMut(&mut [T], &[isize]),
        mut after: impl FnMut(&mut [T], &[isize]),
    ) where
        A: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
        B: BufferMut<N, Elem: MadeOf<T>> + ?Sized,
    {
        let (label, route) = (Label::here("overlap"), &self.route);
        let (from, to) = (&*self.from, &*self.to);
        let mut source = route.writing(Role::Source, source.output(), label);
        let mut destination = route.writing(Role::Destination, destination.output(), label);
        if !route.channel().has_far_peers() || route.is_on_device() {
            // Within a node there is nothing to hide, and the pipeline copies less.
            let before = |cells: &mut _| from.for_each_line(from.storage.owned, cells, &mut before);
            source.reborrow().with_items(before);
            self.__exchange()
                .run(source.as_source(), destination.reborrow());
            let after = |cells: &mut _| to.for_each_line(to.storage.owned, cells, &mut after);
            return destination.with_items(after);
        }
        let plan = || Slices::plan(&self.open(route.channel().label()), from, to);
        let slices = self.slices.get_or_init(plan);
        source.with_items(|source| {
            destination.with_items(|destination| {
                slices.run((from, source, before), (to, destination, after), label);
            });
        });
    }

    /// A channel for another plan between the same ranks.
    fn open(&self, label: Label) -> Channel {
        Channel::open(self.route.channel().comm(), label)
    }

    /// The same on every rank.
    fn average_bytes(grid: &Geometry) -> usize {
        (Brick::whole(grid.shape).cells() / grid.ranks).saturating_mul(size_of::<T>())
    }

    fn checked<const D: usize>(
        from: &Layout<D>,
        to: &Layout<D>,
        method: Method,
        label: Label,
    ) -> Result<Self> {
        let channel = Channel::open(&from.comm, label);
        let mut facts = Facts::of_type::<T>();
        facts.add("first layout", &from.geometry);
        facts.add("second layout", &to.geometry);
        facts.add("method", method);
        let check = || {
            if from.shape() != to.shape() {
                let (from, to) = (from.shape(), to.shape());
                return Err(format!(
                    "the layouts have different shapes, {from:?} and {to:?}."
                ));
            }
            if !channel.has_ranks_of(&to.comm) {
                return Err(
                    "the layouts' communicators must have the same ranks in the same order.".into(),
                );
            }
            from.geometry.admit::<T>().and(to.geometry.admit::<T>())
        };
        channel.agree(&facts, check())?;
        Ok(Self::plan(channel, &from.geometry, &to.geometry, method))
    }

    /// Collective.
    fn plan(channel: Channel, from: &Arc<Geometry>, to: &Arc<Geometry>, method: Method) -> Self {
        let moves = Moves::within(from, to, &Brick::whole(from.shape));
        let route = match method {
            Method::Pipelined if size_of::<T>() > 0 => {
                let bytes = Self::average_bytes(from) / TILES_IN_A_PART;
                let tile = bytes.clamp(*TILE.start(), *TILE.end()) / size_of::<T>();
                moves.by_pipeline(channel, tile.max(1))
            }
            Method::AllToAll if size_of::<T>() > 0 => moves.by_alltoall(channel),
            // Elements of no size leave nothing to pipeline or to gather.
            _ => moves.by_pairs(channel),
        };
        Self {
            route: Rc::new(route),
            from: Arc::clone(from),
            to: Arc::clone(to),
            method,
            slices: OnceCell::new(),
        }
    }
}

impl<T> fmt::Debug for Transpose<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.route
            .describe("Transpose", f)
            .field("method", &self.method)
            .field("workspace", &self.route.workspace())
            .finish_non_exhaustive()
    }
}
