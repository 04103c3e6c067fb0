//! Ranks as MPI processes. Nothing outside this module calls MPI.

mod clocks;
mod collective;
mod communicator;
mod election;
mod identity;
mod mark;
mod node;
mod ring;
mod session;
mod traffic;
mod window;

pub(crate) use clocks::align_clocks;
pub(crate) use collective::{Arithmetic, Blocks, Collective, Handle, Number, Operation};
pub(crate) use communicator::Communicator;
pub(crate) use identity::{Swap, library_name};
pub(crate) use mark::Mark;
#[cfg(all(unix, not(miri)))]
pub(crate) use session::abort_job;
pub(crate) use session::{Session, abort, abort_in_turn, is_main_thread, is_running, on_finalize};
pub(crate) use traffic::Mpi;
pub(crate) use window::{Access, Window};
