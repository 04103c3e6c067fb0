//! Fills each rank's halo from the ranks that own its cells.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_rt::extend::{Channel, Facts, Label, Required, Route, handle, plan};
use mdmp_rt::{BufferMut, Comm, Element, MadeOf, Result, progress};

use super::faces::{Faces, Reach};
use super::layout::{Geometry, Layout};
use super::spec::check_axis;
use super::sweep::Sweep;

/// Fills the halo of a [`Layout`]: `exchange!(halo, &mut field)`.
///
/// Each halo cell gets the value of the cell that it stands for, from whichever rank owns that, be
/// it further than the next. Beyond the end of an axis that is not periodic, the halo stays as it
/// is, for boundary values. A rank sends one message to each neighbour.
///
/// ```
/// use mdmp::grid::{Halo, Layout};
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     let ring = Layout::builder(comm, [4]).halo([1]).periodic([true]).build().unwrap();
///     let halo = Halo::<u8>::new(&ring).unwrap();
///     let mut u = [vec![0, 1, 2, 0], vec![0, 3, 4, 0]][comm.rank()].clone();
///     exchange!(halo, &mut u);
///     assert_eq!(u, [[4, 1, 2, 3], [2, 3, 4, 1]][comm.rank()]);
/// });
/// ```
pub struct Halo<T> {
    route: Rc<Route<T>>,
    axes: usize,
    sweep: Sweep,
}

/// The options of a [`Halo`], from [`Halo::builder`]. Every rank must give the same.
#[must_use = "call `build` to make the plan"]
pub struct HaloBuilder<T> {
    comm: Comm,
    grid: Arc<Geometry>,
    /// Until the plan is built, no axes stand for all.
    reach: Reach,
    element: PhantomData<fn() -> T>,
}

impl<T> fmt::Debug for HaloBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HaloBuilder")
            .field("axes", &self.reach.axes)
            .field("faces_only", &self.reach.faces_only)
            .finish_non_exhaustive()
    }
}

impl<T> Clone for HaloBuilder<T> {
    fn clone(&self) -> Self {
        Self {
            comm: handle(&self.comm),
            grid: Arc::clone(&self.grid),
            reach: self.reach.clone(),
            element: PhantomData,
        }
    }
}

impl<T: Element> HaloBuilder<T> {
    /// Leaves out edges and corners, which a star-shaped stencil does not read. In three dimensions
    /// a block then has 6 neighbours instead of 26.
    pub fn faces_only(mut self) -> Self {
        self.reach.faces_only = true;
        self
    }

    /// Fills the halo only along this axis, and along others named by further calls.
    pub fn axis(mut self, axis: usize) -> Self {
        self.reach.axes.push(axis);
        self
    }

    /// Has each face take with it the halo cells of the axes that [`axis`](Self::axis) leaves out, even at a wall. So
    /// exchanging one axis after another fills the corners, and passes on boundary values.
    pub fn wide_faces(mut self) -> Self {
        self.reach.wide_faces = true;
        self
    }

    /// Makes the plan. Every rank must call it.
    ///
    /// # Errors
    /// The same error on every rank, if there is no such axis, if an array of `T` would be too
    /// large, or if the ranks disagree on the layout, the options or `T`.
    #[track_caller]
    pub fn build(mut self) -> Result<Halo<T>> {
        let (channel, grid) = (Channel::open(&self.comm, Label::here("Halo")), &*self.grid);
        let reach = &mut self.reach;
        if reach.axes.is_empty() {
            reach.axes.extend(0..grid.axes);
        }
        reach.axes.sort_unstable();
        reach.axes.dedup();
        let mut facts = Facts::of_type::<T>();
        facts.add("layout", grid);
        facts.add("axes", &reach.axes);
        facts.add("option `faces_only`", reach.faces_only);
        facts.add("option `wide_faces`", reach.wide_faces);
        let axes_exist = (reach.axes.iter()).try_for_each(|&axis| check_axis(axis, grid.axes));
        channel.agree(&facts, grid.admit::<T>().and(axes_exist))?;

        let faces = Faces::plan(grid, reach);
        let len = Required::Exactly(grid.storage.len);
        let route = Route::new(channel, [faces.sends, faces.receives], [len; 2]);
        let route = (route.with_joint(len, 0)).with_axes([grid.storage.axes(grid.axes); 2]);
        Ok(Halo {
            route: Rc::new(route.with_local_copies(faces.local).with_mailboxes()),
            axes: grid.axes,
            sweep: Sweep::new(&grid.storage, faces.rim),
        })
    }
}

impl<T: Element> Halo<T> {
    /// Plans to fill the whole halo, with its edges and corners. Every rank must call it.
    ///
    /// # Errors
    /// As for [`HaloBuilder::build`].
    #[track_caller]
    pub fn new<const D: usize>(layout: &Layout<D>) -> Result<Self> {
        Self::builder(layout).build()
    }

    /// Begins a plan that fills part of the halo.
    pub fn builder<const D: usize>(layout: &Layout<D>) -> HaloBuilder<T> {
        HaloBuilder {
            comm: handle(&layout.comm),
            grid: Arc::clone(&layout.geometry),
            reach: Reach::default(),
            element: PhantomData,
        }
    }

    /// The same plan for fields on a GPU. Every rank must call it. See [`device`](crate::device).
    ///
    /// # Errors
    /// The same on every rank, if the ranks disagree on the transport, or if it cannot be had.
    #[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
    #[track_caller]
    pub fn on(&self, device: &crate::device::Device) -> Result<Self> {
        Ok(Self {
            route: self.route.on(device)?,
            axes: self.axes,
            sweep: self.sweep.in_one_strip(),
        })
    }

    /// Fills the halo of `field`, and hides the messages behind a computation on it.
    ///
    /// `work` gets the field and a block of global indices, one range for each axis. The blocks
    /// cover this rank's cells once: first the interior, in strips with a poll before each, and then,
    /// once the halo has arrived, the rim. For each cell, `work` may read as far as the halo is
    /// wide. The blocks are the same in every run. On a GPU the interior is one block.
    ///
    /// ```
    /// # use mdmp::grid::{Halo, Layout};
    /// # mdmp::run_threads(2, |comm| {
    /// let x = Layout::builder(comm, [8, 8]).halo([1, 1]).periodic([true; 2]).build().unwrap();
    /// let halo = Halo::<f64>::new(&x).unwrap();
    /// let (mut u, mut v) = (vec![1.0; x.len()], vec![0.0; x.len()]);
    /// halo.overlap(&mut u, |u, [is, js]| {
    ///     for i in is {
    ///         for j in js.clone() {
    ///             v[x.offset([i, j])] = u[x.offset([i - 1, j])] + u[x.offset([i, j + 1])];
    ///         }
    ///     }
    /// });
    /// assert!(x.indices().all(|cell| v[x.offset(cell)] == 2.0));
    /// # });
    /// ```
    #[track_caller]
    pub fn overlap<M, B, const D: usize>(
        &self,
        mut field: &mut B,
        mut work: impl FnMut(&B, [Range<isize>; D]),
    ) where
        B: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
    {
        let work = |fields: &[&mut B], block| work(fields[0], block);
        let fields = std::slice::from_mut(&mut field);
        self.overlapped(fields, Label::here("overlap"), work);
    }

    /// [`overlap`](Self::overlap), for several fields as in [`exchange_all`](Self::exchange_all).
    #[track_caller]
    pub fn overlap_all<M, B, const D: usize>(
        &self,
        fields: &mut [B],
        work: impl FnMut(&[B], [Range<isize>; D]),
    ) where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        self.overlapped(fields, Label::here("overlap_all"), work);
    }

    #[track_caller]
    fn overlapped<M, B, const D: usize>(
        &self,
        fields: &mut [B],
        label: Label,
        mut work: impl FnMut(&[B], [Range<isize>; D]),
    ) where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        if D != self.axes {
            self.route.channel().fail(format_args!(
                "{label} takes blocks of {D} ranges, but the grid has {} axes.",
                self.axes
            ));
        }
        let pending = self.route.start_in_place(fields, label);
        for strip in self.sweep.strips() {
            progress();
            work(fields, strip.ranges());
        }
        pending.finish_all(fields);
        for block in &self.sweep.rim {
            work(fields, block.ranges());
        }
    }
}

plan!(Halo);
