//! Without MPI there is no native engine, so none of its values can exist.

use std::convert::Infallible;
use std::sync::Arc;

use super::Problem;
use super::hints::Hints;
use super::spec::Spec;
use crate::bytes::Span;
use crate::comm::Comm;
use crate::engine::{OpId, Schedule, Sequel};

pub(super) struct Native(Infallible);
pub(super) struct Bound(Infallible);

impl Native {
    #[expect(clippy::unnecessary_wraps, reason = "it mirrors the real one")]
    pub(super) fn plan(_: &Comm, _: &Spec, _: bool) -> Result<Option<(Schedule, Self)>, Problem> {
        Ok(None)
    }

    pub(super) fn enqueue(self: &Arc<Self>, _: impl FnOnce(u32, Sequel) -> OpId) -> OpId {
        match self.0 {}
    }

    pub(super) unsafe fn bind(self, _: &Comm, _: [Span; 3], _: &Hints) -> (u32, Bound) {
        match self.0 {}
    }
}

impl Bound {
    pub(super) fn sequel(&self) -> Sequel {
        match self.0 {}
    }
}
