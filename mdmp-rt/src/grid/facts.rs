//! Finds the first option on which ranks disagree.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::collective::allreduce_slice;
use crate::comm::Comm;
use crate::engine::Label;
use crate::op;

const MOST_FACTS: usize = 6;
/// The bytes of a value that a message shows. The last word of a longer one is a hash of it all.
const SHOWN: usize = 96;

/// Named values, which every rank lists in the same order.
#[derive(Default)]
pub(super) struct Facts(Vec<(&'static str, String)>);

/// The value as text, cut short if it is long. Values that differ still get different texts.
pub(super) fn abridged(value: impl Debug) -> String {
    let text = format!("{value:?}");
    match text.get(..SHOWN - 20) {
        Some(start) if text.len() > SHOWN => format!("{start}.. #{:016x}", hash(&text)),
        _ => text,
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Facts {
    /// The value's text must be ASCII.
    pub(super) fn add(&mut self, name: &'static str, value: impl Debug) {
        self.0.push((name, abridged(value)));
    }

    pub(super) fn digest(&self) -> u64 {
        hash(&self.0)
    }

    /// Compares this rank's with rank 0's. Collective, but only a rank that differs gets an error.
    pub(super) fn compare(&self, comm: &Comm, label: Label) -> Result<(), String> {
        let mut first = [[0_u8; SHOWN]; MOST_FACTS];
        if comm.rank() == 0 {
            for (nth, (_, text)) in self.0.iter().enumerate() {
                first[nth][..text.len()].copy_from_slice(text.as_bytes());
            }
        }
        allreduce_slice(comm, first.as_flattened_mut(), op::BitOr, label);
        for ((name, ours), theirs) in self.0.iter().zip(&first) {
            let theirs = String::from_utf8_lossy(theirs);
            let theirs = theirs.trim_end_matches('\0');
            if ours != theirs {
                return Err(format!(
                    "the ranks disagree on the {name}: rank 0 has {theirs}, and rank {} has {ours}.",
                    comm.rank()
                ));
            }
        }
        Ok(())
    }
}
