//! Plans: exchanges that are set up once, collectively, and run many times.
//!
//! Each kind of plan works out a [`Route`], which is plain data, and `exchange.rs` runs them all.

mod axes;
mod buffers;
mod call;
mod carrier;
#[cfg(feature = "device")]
mod device;
mod exchange;
mod fields;
mod ghosts;
#[allow(unsafe_code)]
mod leg;
mod lists;
#[allow(unsafe_code)]
mod mailboxes;
mod methods;
mod owners;
mod pattern;
mod pending;
mod reach;
mod route;

pub use axes::Axes;
pub use buffers::{Required, Role};
pub use call::ExchangeCall;
pub use exchange::Exchange as StagedExchange;
pub use fields::{Cells, Fields, PendingFields, Plan};
pub use ghosts::Ghosts;
pub use leg::Leg;
pub use pattern::Pattern;
pub use pending::{Pending, PendingReverse};
pub use reach::Reach;
pub(crate) use reach::Side;
pub use route::Route;
