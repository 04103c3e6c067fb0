//! mdmp beside hand-written baselines. `scripts/bench` builds and launches this.
//!
//! Usage: `bench SETTING [FILTER..]` runs the suites for that setting whose names hold a filter.
//! `bench list SETTING [FILTER..]` names them, and `bench rate SUITE` prints the link speed in Mbit/s
//! at which its communication takes as long as its computation.

#[cfg(feature = "mpi")]
mod batching;
#[cfg(feature = "mpi")]
mod cg;
#[cfg(feature = "mpi")]
mod collectives;
#[cfg(feature = "mpi")]
mod exchange;
#[cfg(feature = "mpi")]
mod grid;
mod harness;
#[cfg(feature = "mpi")]
mod heap;
#[cfg(feature = "mpi")]
mod helper;
#[cfg(feature = "mpi")]
#[path = "../../examples/cg/matrix.rs"]
mod matrix;
mod memory;
mod polls;
#[cfg(feature = "mpi")]
mod profile;
#[cfg(feature = "mpi")]
#[path = "../../examples/cg/solver.rs"]
mod solver;
mod stencil;

use harness::{Bench, Setting};

/// A name, the settings in which it means something, and the code.
type Suite = (&'static str, &'static [Setting], fn(&Bench));

const SUITES: &[Suite] = {
    use Setting::*;
    &[
        ("stencil", &[Serial], stencil::serial),
        #[cfg(feature = "mpi")]
        ("stencil", &[Shared, Link], stencil::parallel),
        #[cfg(feature = "mpi")]
        ("exchange", &[Shared, Tcp], exchange::all_sizes),
        #[cfg(feature = "mpi")]
        ("exchange", &[Single], exchange::smallest),
        #[cfg(feature = "mpi")]
        ("collectives-small", &[Shared, Tcp], collectives::small),
        #[cfg(feature = "mpi")]
        ("collectives-large", &[Shared, Tcp], collectives::large),
        ("polls", &[Serial, Shared], polls::tight_loops),
        ("memory", &[Serial, Shared], memory::a_million_steps),
        #[cfg(feature = "mpi")]
        ("batching", &[Shared], batching::small_messages),
        #[cfg(feature = "mpi")]
        ("growth", &[Shared], batching::growth),
        #[cfg(feature = "mpi")]
        ("cg", &[Shared, Link], cg::poisson),
        #[cfg(feature = "mpi")]
        ("opaque", &[Link], helper::opaque_call),
        #[cfg(feature = "mpi")]
        ("transpose", &[Shared, Tcp], grid::transpose::all_orders),
        #[cfg(feature = "mpi")]
        ("halo", &[Shared], grid::halo::six_faces),
        #[cfg(feature = "mpi")]
        ("wave3d", &[Link], grid::wave::hidden),
        #[cfg(feature = "mpi")]
        ("heap", &[Shared, Windows], heap::one_sided),
        // Last, since the engines that they start last as long as MPI.
        #[cfg(feature = "mpi")]
        ("profile", &[Shared], profile::cost),
        #[cfg(feature = "mpi")]
        ("helper", &[Shared, Link], helper::cost),
    ]
};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        #[cfg(feature = "mpi")]
        ["rate", "wave3d"] => mdmp::run(grid::wave::print_balanced_rate),
        // The other suites run on the stencil's link.
        ["rate", _] => mdmp::run(stencil::print_balanced_rate),
        ["list", setting, ref filters @ ..] => {
            chosen(setting.into(), filters).for_each(|(name, ..)| println!("{name}"))
        }
        [setting, ref filters @ ..] => run(setting.into(), filters),
        [] => harness::refuse("name a setting, or use scripts/bench"),
    }
}

fn chosen<'a>(setting: Setting, filters: &'a [&str]) -> impl Iterator<Item = &'static Suite> + 'a {
    SUITES.iter().filter(move |(name, settings, _)| {
        settings.contains(&setting)
            && (filters.is_empty() || filters.iter().any(|filter| name.contains(filter)))
    })
}

fn run(setting: Setting, filters: &[&str]) {
    // Baselines share the process with mdmp, and so its thread level.
    #[cfg(feature = "mpi")]
    let _universe = mdmp::mpi::initialize_with_threading(match setting {
        Setting::Single | Setting::Windows => mdmp::mpi::Threading::Single,
        _ => mdmp::mpi::Threading::Multiple,
    });
    for (.., suite) in chosen(setting, filters) {
        mdmp::run(|comm| suite(&Bench { comm, setting }));
    }
}
