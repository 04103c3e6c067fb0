//! What can be wrong with a program.

use std::fmt;

/// The sort of a fault. Shrinking keeps it the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The plain program does not compile or finish: a fault of the generator or the runtime.
    Invalid,
    /// Only the annotated program fails to compile, with this error code.
    Error(String),
    /// Only the annotated program triggers this lint.
    Warning(String),
    /// Only the annotated program panics, deadlocks or crashes.
    Crash,
    /// The two programs compute different values.
    Differs,
}

/// A program's failure.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Its sort.
    pub kind: Kind,
    /// What the compiler or the program printed.
    pub detail: String,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid => f.write_str("the plain program is invalid"),
            Self::Error(code) => write!(f, "the annotated program does not compile ({code})"),
            Self::Warning(lint) => write!(f, "the annotated program warns ({lint})"),
            Self::Crash => f.write_str("the annotated program does not finish"),
            Self::Differs => f.write_str("the results differ"),
        }
    }
}
