//! Advice on how to run collectives.

use std::collections::BTreeMap;

use mdmp_engine::CollectiveEngine;

use super::Comm;

/// Advice for a persistent request, or for all collectives of a [communicator](Comm::set_hints).
/// Where both give a hint, the request's wins. All ranks must choose the same engine.
///
/// ```
/// use mdmp::{CollectiveEngine, Hints};
///
/// let hints = Hints::new()
///     .engine(CollectiveEngine::Native)
///     .set("mpi_assert_memory_alloc_kinds", "system");
/// assert_eq!(hints.get("mpi_assert_memory_alloc_kinds"), Some("system"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    pub(crate) engine: Option<CollectiveEngine>,
    pub(crate) info: BTreeMap<String, String>,
}

impl Hints {
    /// No advice.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the engine in place of `MDMP_COLLECTIVES`, unless that says `portable`.
    #[must_use]
    pub fn engine(mut self, engine: CollectiveEngine) -> Self {
        self.engine = Some(engine);
        self
    }

    /// Adds a key for the `MPI_Info` of native persistent requests. The portable engine ignores it,
    /// and MPI does not get a key or a value that is blank or beyond its limits.
    #[must_use]
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.info.insert(key.into(), value.into());
        self
    }

    /// The value that [`set`](Self::set) gave a key.
    #[must_use]
    pub fn get(&self, key: &str) -> Option<&str> {
        self.info.get(key).map(String::as_str)
    }

    /// These hints, and those of `others` that these do not give.
    pub(crate) fn over(&self, others: &Self) -> Self {
        let mut both = others.clone();
        both.engine = self.engine.or(others.engine);
        both.info.extend(self.info.clone());
        both
    }
}

impl Comm {
    /// Adds hints for this communicator's directives and for the requests that it makes from now on.
    /// It does not communicate. Communicators made from this one do not inherit them.
    pub fn set_hints(&self, hints: &Hints) {
        self.0.hints.replace_with(|earlier| hints.over(earlier));
        self.collectives().choose(self.0.hints.borrow().engine);
    }

    /// The hints that [`set_hints`](Self::set_hints) has added.
    #[must_use]
    pub fn hints(&self) -> Hints {
        self.0.hints.borrow().clone()
    }
}
