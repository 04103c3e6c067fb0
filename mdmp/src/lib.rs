//! Managed data message passing: code that reads like blocking MPI, and overlaps its communication
//! with its computation like hand-tuned MPI.
//!
//! ```
//! use mdmp::prelude::*;
//!
//! #[mdmp::distributed]
//! fn neighbour_plus_work(comm: &Comm, field: &[f64]) -> f64 {
//!     let (rank, size) = (comm.rank(), comm.size());
//!     let mut halo = 0.0;
//!     send!(comm, &field[0], to = (rank + 1) % size);
//!     recv!(comm, &mut halo, from = (rank + size - 1) % size);
//!     let sum: f64 = field.iter().sum(); // runs while the messages travel
//!     sum + halo // the wait comes just before this line
//! }
//!
//! let sums = mdmp::run_threads(2, |comm| neighbour_plus_work(comm, &[1.0, 2.0]));
//! assert_eq!(sums, [4.0, 4.0]);
//! ```
//!
//! Without the attribute, each directive completes where it stands, and the result has the same bits.
//!
//! **Directives order data, not hidden side effects.** A wait may move past a call that writes a
//! file, or that blocks on a pipe or in rsmpi. [`wait!`], [`barrier!`] and the printing macros order
//! everything.
//!
//! | To | See |
//! |---|---|
//! | Start ranks | [`run`], [`try_run`], [`run_threads`], [`#[mdmp::test]`](macro@test) |
//! | Pass messages | [`send!`], [`recv!`], [`Comm`], [`Element`](trait@Element) |
//! | Overlap them | [`#[distributed]`](distributed), [`Managed`] |
//! | Work together | [`allreduce!`] and the other macros, [`persistent`] |
//! | Send many small pieces | [`Comm::region`], [`Ghosts`], [`Pattern`], [`Fields`] |
//! | Divide a grid | [`grid`] |
//! | Reach another rank's memory | [`heap`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `mpi` | Ranks as MPI processes, through rsmpi 0.8. Without it there is one rank, or `MDMP_RANKS` as threads. |
//! | `ndarray` | The arrays and views of ndarray 0.17 as buffers. |
//! | `complex` | The `Complex` of num-complex 0.4 as an element. |
//! | `glam`, `nalgebra` | The vectors, matrices and quaternions of glam 0.34 and nalgebra 0.35 as elements. |
//! | `bytemuck` | `Plain`, which makes an element of any `Pod` type. |
//! | `serde` | Any serde value as a message, with the flag `object`. |
//! | `cuda`, `hip`, `opencl` | The module `device`: plans and messages for GPU memory. Building needs no SDK. |
//! | `cudarc` | `cuda`, with the streams and slices of cudarc 0.19. |
//! | `io` | The module `io`: NumPy files for checkpoints, and VTK files for ParaView. |
//!
//! The manual is the folder `docs` of the repository.

#![forbid(unsafe_code)]

mod directives;
pub mod grid;
#[cfg(feature = "io")]
pub mod io;

pub use mdmp_derive::{Element, distributed, test};
#[cfg(feature = "bytemuck")]
pub use mdmp_rt::Plain;
#[cfg(feature = "mpi")]
pub use mdmp_rt::mpi;
pub use mdmp_rt::{
    Alike, Any, Buffer, BufferMut, Cartesian, CollectiveEngine, Comm, Confined, Element, Error,
    Fields, Float, Ghosts, Graph, Hints, MadeOf, Managed, Origin, Pattern, Peer, Pending,
    PendingFields, PendingReverse, Plan, Region, Resizable, Result, Status, TagFilter, Wildcard,
    any_order, disjoint, op, persistent, progress, run, run_threads, try_run,
};

/// Fields in GPU memory.
///
/// A plan's method `on` gives the same plan for a [`Device`](device::Device). It then runs on
/// [`DeviceSlice`](device::DeviceSlice)s in every form that it has on the host, and with the same results.
///
/// ```no_run
/// use mdmp::device::{Api, Device};
/// use mdmp::grid::{Halo, Layout};
/// use mdmp::prelude::*;
///
/// mdmp::try_run(|comm| -> mdmp::Result<()> {
///     let gpu = Device::for_rank(comm, Api::Cuda)?;
///     let grid = Layout::builder(comm, [256; 3]).halo([1; 3]).build()?;
///     let halo = Halo::<f64>::new(&grid)?.on(&gpu)?;
///     let mut u = gpu.zeros::<f64>(grid.len())?;
///     exchange!(halo, &mut u);
///     Ok(())
/// });
/// ```
///
/// An exchange reads a field after the work that its stream has been given, and later work on that stream sees the
/// result. It never waits for the whole device.
#[cfg(any(feature = "cuda", feature = "hip", feature = "opencl"))]
pub mod device {
    pub use mdmp_rt::device::{Api, Device, DeviceSlice, DeviceView, Transport};
}

/// Symmetric memory: a heap that ranks read and write without its host's help, through handles.
///
/// Start at [`Heap`](heap::Heap). [`put!`] and [`get!`] move the data.
pub mod heap {
    pub use mdmp_rt::heap::{
        Atomic, Exclusive, Handle, Heap, Local, Signal, Strided, Symmetric, Until, Word,
    };
}

/// What a program needs: `use mdmp::prelude::*`.
pub mod prelude {
    pub use mdmp_rt::prelude::*;

    pub use crate::{
        allgather, allreduce, alltoall, barrier, bcast, exchange, exscan, gather, get, put, recv,
        reduce, reduce_scatter, scan, scatter, send, wait,
    };
}

/// What generated code calls. Not part of the public interface.
#[doc(hidden)]
pub mod __private {
    pub use mdmp_derive::directive;
    pub use mdmp_rt::__private::*;
}
