//! How reports name a call and a rank.

use std::fmt;
use std::panic::Location;

/// A rank of the whole job, as opposed to a rank of one communicator.
pub type Rank = u32;

/// A peer, as the job and as its communicator number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// In the job.
    pub rank: Rank,
    /// In the communicator, and so in the program's own words.
    pub named: u32,
}

/// A reduction operator of mdmp's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`mdmp::op` describes each")]
#[repr(usize)]
pub enum OpName {
    Sum,
    Prod,
    Min,
    Max,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    MinLoc,
    MaxLoc,
}

/// A call as the program wrote it: its name and its source line.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// Such as "send!".
    pub what: &'static str,
    /// Its source line.
    pub at: &'static Location<'static>,
    /// That of a collective.
    pub root: Option<u32>,
    /// That of a reduction, unless it is the program's own.
    pub op: Option<OpName>,
}

impl Label {
    /// Names the caller's line.
    #[inline]
    #[track_caller]
    pub fn here(what: &'static str) -> Self {
        Self::new(what, Location::caller())
    }

    /// Names that line.
    #[inline]
    pub fn new(what: &'static str, at: &'static Location<'static>) -> Self {
        Self {
            what,
            at,
            root: None,
            op: None,
        }
    }

    /// "bcast! at src/main.rs:8", whatever its arguments.
    pub(crate) fn place(self) -> String {
        Self::new(self.what, self.at).to_string()
    }

    /// Labels with the same identity have the same place, and few others do.
    pub(crate) fn identity(self) -> (usize, usize) {
        (
            std::ptr::from_ref(self.at).addr(),
            self.what.as_ptr().addr(),
        )
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.what)?;
        match (self.op, self.root) {
            (Some(op), Some(root)) => write!(f, " (op = {op:?}, root = {root})")?,
            (Some(op), None) => write!(f, " (op = {op:?})")?,
            (None, Some(root)) => write!(f, " (root = {root})")?,
            (None, None) => {}
        }
        write!(f, " at {}:{}", self.at.file(), self.at.line())
    }
}
