//! Every benchmark, and where it means something.

use std::ops::RangeInclusive;

use crate::harness::Setting::*;
use crate::harness::{Bench, Setting};
#[cfg(feature = "mpi")]
use crate::{
    apps, batching, bindings, collectives, exact, exchange, grid, heap, helper, kernels, model,
    profile,
};
use crate::{memory, polls, stencil};

#[cfg_attr(not(feature = "mpi"), expect(dead_code))]
pub struct Suite {
    pub name: &'static str,
    pub settings: &'static [Setting],
    pub ranks: RangeInclusive<usize>,
    /// Open MPI makes none over TCP at `MPI_THREAD_MULTIPLE`.
    pub needs_windows: bool,
    pub run: fn(&Bench),
}

const fn pair(name: &'static str, settings: &'static [Setting], run: fn(&Bench)) -> Suite {
    Suite {
        name,
        settings,
        ranks: 2..=2,
        needs_windows: false,
        run,
    }
}

/// An example at its default size, which `most` ranks can still divide.
#[cfg(feature = "mpi")]
const fn application(name: &'static str, most: usize, run: fn(&Bench)) -> Suite {
    Suite {
        ranks: 2..=most,
        ..pair(name, &[Shared, Link, Cluster], run)
    }
}

#[cfg(not(feature = "mpi"))]
pub const SUITES: &[Suite] = &[
    pair("stencil", &[Serial], stencil::serial),
    pair("polls", &[Serial], polls::tight_loops),
    pair("memory", &[Serial], memory::a_million_steps),
];

#[cfg(feature = "mpi")]
pub const SUITES: &[Suite] = &[
    application("app-heat2d", 128, apps::heat2d::measure),
    application("app-migrate", 1024, apps::migrate::measure),
    application("app-cg", 48, apps::cg::measure),
    application("app-wave3d", 32, apps::wave3d::measure),
    application("app-lbm", 256, apps::lbm::measure),
    application("app-mg", 2, apps::mg::measure),
    application("app-md", 2, apps::md::measure),
    application("app-fft3d", 1024, apps::fft3d::measure),
    application("app-nbody", 1024, apps::nbody::measure),
    application("app-wavefront", 1000, apps::wavefront::measure),
    application("app-graph", 1024, apps::graph::measure),
    Suite {
        needs_windows: true,
        ..application("app-hashtable", 256, apps::hashtable::measure)
    },
    pair(
        "kernel-columns-flat",
        &[Shared, Link, Cluster],
        kernels::stencil::flat,
    ),
    pair(
        "kernel-columns-ndarray",
        &[Shared, Link, Cluster],
        kernels::stencil::on_ndarray,
    ),
    pair(
        "kernel-csr",
        &[Shared, Link, Cluster],
        kernels::csr::measure,
    ),
    pair("kernel-managed", &[Shared], kernels::managed::measure),
    pair("stencil", &[Shared, Link, Cluster], stencil::parallel),
    pair("exchange", &[Shared, Tcp, Cluster], exchange::all_sizes),
    pair("exchange", &[Single], exchange::smallest),
    pair(
        "collectives-small",
        &[Shared, Tcp, Cluster],
        collectives::small,
    ),
    pair(
        "collectives-large",
        &[Shared, Tcp, Cluster],
        collectives::large,
    ),
    pair("exact-sum", &[Shared], exact::a_million_values),
    pair("polls", &[Shared], polls::tight_loops),
    pair("memory", &[Shared], memory::a_million_steps),
    pair("batching", &[Shared, Cluster], batching::small_messages),
    pair("growth", &[Shared], batching::growth),
    pair("cg-large", &[Shared, Link], apps::cg::large),
    pair("opaque", &[Link, Cluster], helper::opaque_call),
    pair(
        "transpose",
        &[Shared, Tcp, Cluster],
        grid::transpose::all_orders,
    ),
    pair("halo", &[Shared, Cluster], grid::halo::six_faces),
    pair("bindings", &[Shared], bindings::beside_rust),
    pair("files", &[Shared, Tcp, Cluster], grid::files::checkpoint),
    pair("files-large", &[Shared], grid::files::ten_times_as_large),
    pair("wave3d-large", &[Link, Cluster], grid::wave::hidden),
    pair("heap", &[Shared, Windows, Cluster], heap::one_sided),
    pair("profile", &[Shared], profile::cost),
    pair("helper", &[Shared, Link], helper::cost),
    pair("model", &[Shared, Tcp, Cluster], model::predict),
];
