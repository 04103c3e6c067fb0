//! The error of a set-up call.

use std::fmt;

/// Why a plan or the like could not be set up. From a collective call, every rank gets the same one.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(String);

/// The result of a set-up call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

/// An error that names the call that was refused, and then says why.
pub fn refusal(call: impl fmt::Display, problem: impl fmt::Display) -> Error {
    Error(format!("{call}: {problem}"))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same text, since `unwrap` and an `Err` from `main` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
