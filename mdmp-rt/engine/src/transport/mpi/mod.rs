//! Ranks as MPI processes. Nothing outside this module calls MPI.

mod clocks;
#[allow(unsafe_code)]
mod collective;
#[allow(unsafe_code)]
mod communicator;
mod election;
#[allow(unsafe_code)]
mod file;
mod identity;
mod node;
#[allow(unsafe_code)]
mod session;
#[allow(unsafe_code)]
mod traffic;
#[allow(unsafe_code)]
mod window;

pub(crate) use clocks::align_clocks;
pub(crate) use collective::{Blocks, Collective, Handle, Number};
pub use communicator::Communicator;
pub use file::File;
pub(crate) use identity::Swap;
pub use session::{Mark, Running, is_main_thread, is_running};
pub(crate) use session::{abort, abort_in_turn, abort_job, library_name, on_finalize};
pub(crate) use traffic::Mpi;
pub(crate) use window::OpenWindows;
