//! Plans: exchanges that are set up once, collectively, and run many times.
//!
//! A plan is a [`Route`](route::Route), which is plain data, and one executor runs them all.

mod call;
mod exchange;
mod ghosts;
mod line;
mod owners;
mod pattern;
mod route;
mod selection;

pub use call::{ExchangeCall, StagedExchange};
pub use exchange::{Pending, PendingReverse};
pub use ghosts::Ghosts;
pub use pattern::Pattern;
