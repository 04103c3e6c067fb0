//! The runtime of mdmp: the typed layer over `mdmp-engine`. Depend on the `mdmp` crate instead: only what that
//! exports is stable.
//!
//! It turns the program's buffers, ranks and operators into the engine's untyped calls, and has the borrow checker
//! keep each buffer for as long as the engine uses it. The modules below are layers: each uses only those listed
//! before it. `docs/safety.md` has the argument for the files that allow `unsafe`.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod confined;
#[allow(unsafe_code)]
mod element;
mod error;
mod lattice;
mod superaccumulator;

mod buffer;
pub mod op;

mod comm;

#[cfg(feature = "device")]
pub mod device;
mod request;

mod collective;
mod p2p;

pub mod heap;
mod object;
pub mod persistent;
mod plan;

mod launch;
mod overlap;

pub use buffer::{Buffer, BufferMut, MadeOf, Resizable};
pub use collective::Alike;
pub use comm::{
    Any, Cartesian, Comm, Float, Graph, Hints, Origin, Peer, Status, TagFilter, Wildcard,
};
pub use confined::Confined;
pub use element::Element;
#[cfg(feature = "bytemuck")]
pub use element::Plain;
pub use error::{Error, Result};
pub use launch::{run, run_threads, try_run};
pub use mdmp_engine::{CollectiveEngine, progress};
#[cfg(feature = "mpi")]
pub use mpi;
pub use overlap::{Managed, any_order};
pub use p2p::disjoint;
pub use plan::{Fields, Ghosts, Pattern, Pending, PendingFields, PendingReverse, Plan};
pub use request::Region;

/// The runtime's part of `mdmp::prelude`.
pub mod prelude {
    pub use crate::op::constants::*;
    pub use crate::{Any, Comm, any_order};
}

/// What a new kind of plan is built from, as `mdmp::grid` is. It needs no `unsafe`, and is not stable.
///
/// A plan opens a [`Channel`](extend::Channel), on which its ranks agree on their arguments, and lists what it sends
/// and receives as a [`Route`](extend::Route). The route runs every form of exchange.
pub mod extend {
    pub use mdmp_engine::Label;
    pub use mdmp_engine::memory::{AXES, Stores, StridedCopy, Tiling, View};
    #[cfg(feature = "mpi")]
    pub use mdmp_engine::mpi::File as MpiFile;
    pub use mdmp_engine::pipeline::{Course, LocalBox, Passage, Tiles};

    pub use crate::comm::{Channel, Facts, abridged, fail, handle};
    pub use crate::element::{Field, Format, Kind, blank, load, store};
    pub use crate::error::refusal;
    pub use crate::lattice::Span;
    pub use crate::overlap::{Ask, Bounds, CellFree, Sample, Silent, Table};
    pub use crate::plan::{Axes, Cells, ExchangeCall, Leg, Reach, Required, Role, Route};
    pub use crate::{cell_free, forward_methods, plan};
}

/// What generated code calls. Not part of the public interface.
#[doc(hidden)]
pub mod __private {
    pub use mdmp_engine::launch::checks_enabled;
    pub use mdmp_engine::{fingerprint, flush, in_flight, progress};

    pub use crate::buffer::{
        Buffer, BufferMut, Input, Output, Resizable, input, output, relate, resizable, source,
    };
    pub use crate::collective::{
        BarrierCall, MoveCall, ReduceCall, allgather, allreduce, alltoall, barrier, bcast, exscan,
        gather, reduce, reduce_scatter, scan, scatter,
    };
    pub use crate::comm::{Comm, Hoist, Origin, Peer, TagFilter, handle, traffic};
    #[cfg(feature = "device")]
    pub use crate::device::{is_on_a_device, lasting_input, lasting_output};
    pub use crate::element::{Element, Field, Format, Kind, is_variant, store};
    pub use crate::heap::{GetCall, PutCall, get, put};
    pub use crate::op::reduces::Reduces;
    pub use crate::overlap::{
        __UNSEEN, Area, Arrivals, Ask, Cells, Container, Freedom, Indexed, Nest, Once, Op, Operand,
        Phase, Probe, Requests, Shape, Shared, Source, Strips, Sweep, Ticker, TypeOf, Unmanaged,
        any_order, apart, fits, keep, leaves, moved, never, operands, outlined, site, touched,
    };
    pub mod object {
        pub use crate::object::{allgather, bcast, gather, recv, scatter, send};
    }
    // Under these names the user may have something else.
    pub use crate::p2p::{RecvCall, SendCall, Staged, recv, send};
    pub use crate::plan::{ExchangeCall, StagedExchange};
    pub use crate::request::Request;
    pub use std::option::Option::{None, Some};
}
