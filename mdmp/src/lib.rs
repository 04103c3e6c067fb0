//! Managed data message passing.

mod directives;

pub use mdmp_derive::{Element, distributed, test};
#[cfg(feature = "mpi")]
pub use mdmp_rt::mpi;
pub use mdmp_rt::{
    Alike, Any, Buffer, BufferMut, Cartesian, CollectiveEngine, Comm, Element, Error, Ghosts,
    Graph, Hints, MadeOf, Origin, Pattern, Peer, Pending, PendingReverse, Region, Resizable,
    Result, Status, TagFilter, Wildcard, disjoint, grid, op, persistent, progress, run,
    run_threads, try_run,
};

/// Symmetric memory: a heap that ranks read and write without its host's help, through handles.
///
/// Start at [`Heap`](heap::Heap). [`put!`] and [`get!`] move the data.
pub mod heap {
    pub use mdmp_rt::heap::{
        Exclusive, Handle, Heap, Local, Signal, Strided, Symmetric, Until, Word,
    };
}

/// What a program needs: `use mdmp::prelude::*`.
pub mod prelude {
    pub use mdmp_rt::__private::any_order;
    pub use mdmp_rt::op::constants::*;
    pub use mdmp_rt::{Any, Comm};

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

#[cfg(doctest)]
#[doc = include_str!("../../docs/grids.md")]
struct GridsPage;
