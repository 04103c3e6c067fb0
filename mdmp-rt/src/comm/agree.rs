//! How a collective constructor gives every rank the same error.

use super::Comm;
use crate::collective::allreduce_slice;
use crate::engine::Label;
use crate::error::{Error, Result};
use crate::op;

impl Comm {
    /// Gives every rank the error of the lowest rank that has one. Collective.
    pub(crate) fn agree<T>(&self, label: Label, outcome: Result<T, String>) -> Result<T> {
        const NOBODY: usize = usize::MAX;
        let outcome = outcome.map_err(|problem| Error::of_call(label, problem).to_string());
        let mut first = [match &outcome {
            Ok(_) => (NOBODY, 0),
            Err(text) => (self.rank(), text.len()),
        }];
        allreduce_slice(self, &mut first, op::MinLoc, label);
        let mut bytes = match (first, outcome) {
            ([(NOBODY, _)], Ok(value)) => return Ok(value),
            ([(rank, _)], Err(text)) if rank == self.rank() => text.into_bytes(),
            ([(_, len)], _) => vec![0; len],
        };
        allreduce_slice(self, &mut bytes, op::BitOr, label);
        Err(Error::new(String::from_utf8_lossy(&bytes)))
    }
}
