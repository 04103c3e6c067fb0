//! Plans: exchanges that are set up once, collectively, and run many times.
//!
//! A plan is a [`Route`](route::Route), which is plain data, and one executor runs them all.

mod axes;
#[allow(unsafe_code)]
mod call;
mod carrier;
#[allow(unsafe_code)]
mod fields;
#[allow(unsafe_code)]
mod flight;
mod ghosts;
mod line;
mod lists;
#[allow(unsafe_code)]
mod mailboxes;
mod methods;
mod owners;
mod pattern;
mod pending;
#[allow(unsafe_code)]
mod pipeline;
mod reach;
#[allow(unsafe_code)]
mod route;
#[allow(unsafe_code)]
mod selection;

pub(crate) use axes::{Axes, Fit};
pub use call::{ExchangeCall, StagedExchange};
pub(crate) use carrier::Carrier;
pub(crate) use fields::Cells;
pub use fields::{Fields, PendingFields, Plan};
pub use ghosts::Ghosts;
pub(crate) use line::Line;
pub(crate) use methods::{forward_methods, joint_methods, plan, reverse_methods};
pub use pattern::Pattern;
pub use pending::{Pending, PendingReverse};
pub(crate) use pipeline::{Course, Passage, Pipeline, Shape, Shortcut};
pub(crate) use reach::{Reach, Side};
pub(crate) use route::{Extent, Extents, Leg, Role, Route};
pub(crate) use selection::Selection;
