//! The functions that `include/mdmp.h` and `include/mdmp_interface.h` declare and describe. Each checks its arguments and
//! translates them into one call of mdmp's.
//!
//! # Safety
//! Every function trusts its caller as C does. A pointer that is not null leads to what the header says. A buffer stays
//! alive and is left alone until its transfer is complete. Only `buffer.rs`, `call.rs` and `device.rs` follow pointers.

#![cfg(feature = "mpi")]

mod buffer;
mod call;
mod collectives;
mod comm;
mod device;
mod directives;
mod grid;
mod handles;
mod heap;
mod plans;
mod transfers;
