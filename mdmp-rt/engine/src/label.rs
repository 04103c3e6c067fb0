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

/// Where in the program a call is written.
#[derive(Clone, Copy)]
pub enum Site {
    /// In Rust.
    Rust(&'static Location<'static>),
    /// In C or Fortran.
    #[cfg(feature = "foreign")]
    Foreign(&'static ForeignCall),
}

/// A call from another language. Reports name it in place of the Rust call that it is translated into.
#[cfg(feature = "foreign")]
pub struct ForeignCall {
    /// Such as "mdmp_send".
    pub name: &'static str,
    /// Such as " at main.c:8", or nothing.
    pub place: Box<dyn fmt::Display + Send + Sync>,
    /// What a report adds if a rank is deadlocked in it.
    pub advice: Option<&'static str>,
}

#[cfg(feature = "foreign")]
thread_local! {
    static FOREIGN_CALL: std::cell::Cell<Option<&'static ForeignCall>> = const { std::cell::Cell::new(None) };
}

#[cfg(feature = "foreign")]
impl ForeignCall {
    /// Has this thread's labels name it, until the next one begins.
    #[inline]
    pub fn begin(&'static self) {
        FOREIGN_CALL.set(Some(self));
    }
}

impl From<&'static Location<'static>> for Site {
    #[inline(always)]
    fn from(at: &'static Location<'static>) -> Self {
        #[cfg(feature = "foreign")]
        if let Some(call) = FOREIGN_CALL.get() {
            return Self::Foreign(call);
        }
        Self::Rust(at)
    }
}

impl Site {
    /// No other site has it.
    #[inline(always)]
    pub(crate) fn address(self) -> usize {
        match self {
            Self::Rust(at) => std::ptr::from_ref(at).addr(),
            #[cfg(feature = "foreign")]
            Self::Foreign(call) => std::ptr::from_ref(call).addr(),
        }
    }

    pub(crate) fn advice(self) -> Option<&'static str> {
        match self {
            Self::Rust(_) => None,
            #[cfg(feature = "foreign")]
            Self::Foreign(call) => call.advice,
        }
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Label::new("", *self))
    }
}

/// A call as the program wrote it: its name and its source line.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// Such as "send!".
    pub what: &'static str,
    /// Its source line.
    pub at: Site,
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
    pub fn new(what: &'static str, at: impl Into<Site>) -> Self {
        Self {
            what,
            at: at.into(),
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
        (self.at.address(), self.what.as_ptr().addr())
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.at {
            Site::Rust(_) => f.write_str(self.what)?,
            #[cfg(feature = "foreign")]
            Site::Foreign(call) => f.write_str(call.name)?,
        }
        match (self.op, self.root) {
            (Some(op), Some(root)) => write!(f, " (op = {op:?}, root = {root})")?,
            (Some(op), None) => write!(f, " (op = {op:?})")?,
            (None, Some(root)) => write!(f, " (root = {root})")?,
            (None, None) => {}
        }
        match self.at {
            Site::Rust(at) => write!(f, " at {}:{}", at.file(), at.line()),
            #[cfg(feature = "foreign")]
            Site::Foreign(call) => write!(f, "{}", call.place),
        }
    }
}
