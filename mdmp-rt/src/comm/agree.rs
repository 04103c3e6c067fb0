//! The round of agreement of every collective constructor that returns a `Result`, so that all ranks succeed or all
//! get the same error.

use std::fmt::{Debug, Display};
use std::hash::{DefaultHasher, Hash, Hasher};

use mdmp_engine::Label;

use super::Comm;
use crate::element::Element;
use crate::error::{Error, Result, refusal};
use crate::op;

/// The most bytes of a value that an error shows.
const SHOWN: usize = 96;

/// The arguments that must be the same on every rank, which each lists in the same order.
#[derive(Default)]
pub struct Facts(Vec<Fact>);

struct Fact {
    name: &'static str,
    digest: u64,
    shown: String,
}

/// The value as text, cut short if it is long. Values that differ still get different texts.
pub fn abridged(value: impl Debug) -> String {
    let text = format!("{value:?}");
    match text.get(..SHOWN - 20) {
        Some(start) if text.len() > SHOWN => format!("{start}.. #{:016x}", hash(&text)),
        _ => text,
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Facts {
    /// Begins with the element type.
    #[must_use]
    pub fn of_type<T: Element>() -> Self {
        Self(vec![Fact {
            name: "element type",
            digest: hash((T::FINGERPRINT, size_of::<T>(), T::CHECKED)),
            shown: std::any::type_name::<T>().to_owned(),
        }])
    }

    /// Adds one, whose text is a line. The name follows "the ranks disagree on the".
    pub fn add(&mut self, name: &'static str, value: impl Debug) {
        let shown = abridged(value);
        let digest = hash(&shown);
        self.0.push(Fact {
            name,
            digest,
            shown,
        });
    }

    /// Stands for them all.
    #[must_use]
    pub fn digest(&self) -> u64 {
        hash(self.0.iter().map(|it| it.digest).collect::<Vec<_>>())
    }

    /// Names the first that differs from rank 0's. Collective.
    fn compare_with_first(&self, comm: &Comm, label: Label) -> Option<String> {
        let line = |it: &Fact| format!("{:x} {}\n", it.digest, it.shown);
        let first = comm.broadcast(&self.0.iter().map(line).collect::<String>(), 0, label);
        let mut theirs = first.lines().filter_map(|line| line.split_once(' '));
        self.0.iter().find_map(|Fact { name, digest, shown }| {
            let (their_digest, theirs) = theirs.next().unwrap_or(("", "nothing"));
            let rank = comm.rank();
            (their_digest != format!("{digest:x}"))
                .then(|| format!("the ranks disagree on the {name}: rank 0 has {theirs}, and rank {rank} has {shown}."))
        })
    }
}

impl Comm {
    /// Turns one rank's error into an error on all, so that they can leave together. Every rank must call it.
    ///
    /// ```
    /// mdmp::run_threads(3, |comm| {
    ///     let steps = ["10", "10", "ten"][comm.rank()].parse::<u32>();
    ///     let error = comm.agree(steps).unwrap_err();
    ///     assert!(error.to_string().ends_with("rank 2 failed: invalid digit found in string"));
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// If any rank has one. All then get the text of the lowest such rank's.
    #[track_caller]
    pub fn agree<T>(&self, outcome: Result<T, impl Display>) -> Result<T> {
        let outcome = outcome.map_err(|error| format!("rank {} failed: {error}", self.rank()));
        self.agree_on(Label::here("agree"), &Facts::default(), outcome)
    }

    /// Returns `outcome` if every rank has the same facts and none has an error. Otherwise it gives every rank the same
    /// error: the first fact that differs, or else the error of the lowest rank that has one. Collective.
    ///
    /// Where all is well, it takes one allreduce of three words.
    pub(crate) fn agree_on<T>(
        &self,
        label: Label,
        facts: &Facts,
        outcome: Result<T, String>,
    ) -> Result<T> {
        // The greatest of a number and of its complement give its range.
        let mut most = [facts.digest(), !facts.digest(), outcome.is_err().into()];
        self.allreduce(&mut most, op::Max, label);
        let problem = match outcome {
            _ if most[0] != !most[1] => facts.compare_with_first(self, label),
            Ok(value) if most[2] == 0 => return Ok(value),
            outcome => outcome.err(),
        };
        // If no rank has a problem, rank 0 has more facts than another. The last rank then says so.
        let mut objector = [problem.as_ref().map_or(self.size() - 1, |_| self.rank())];
        self.allreduce(&mut objector, op::Min, label);
        let problem = problem.unwrap_or("the ranks make different calls.".to_owned());
        let text = refusal(label, problem).to_string();
        Err(Error::new(self.broadcast(&text, objector[0], label)))
    }
}
