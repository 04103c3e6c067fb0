//! One rank's part in a collective, as plain data.

use crate::element::Scalar;
use crate::transport::Rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// Never written.
    Input,
    Output,
    Scratch,
}

/// A run of bytes in an area. Where the scalar has no size it counts scalars, and names no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) area: Area,
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Area {
    pub(crate) fn part(self, start: usize, len: usize) -> Part {
        Part {
            area: self,
            start,
            len,
        }
    }
}

impl Part {
    /// The bytes in `range`, counted from this part's start.
    pub(crate) fn slice(self, range: std::ops::Range<usize>) -> Self {
        debug_assert!(range.end <= self.len);
        let start = self.start.saturating_add(range.start);
        self.area.part(start, range.len())
    }
}

/// A peer, as the job and as its communicator number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) rank: Rank,
    pub(crate) named: u32,
}

/// Steps run in order. A transfer's part is in use until the next `Wait`, or the end.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Send(Address, Part),
    Receive(Address, Part),
    Wait,
    /// The parts of the steps that follow hold this scalar.
    Retype(&'static Scalar),
    Copy {
        from: Part,
        to: Part,
    },
    /// `to` is disjoint from each operand or equal to it.
    Combine {
        left: Part,
        right: Part,
        to: Part,
    },
}

pub(crate) struct Schedule {
    pub(crate) steps: Vec<Step>,
    /// The length of the scratch area.
    pub(crate) scratch: usize,
    /// What the parts hold, until a `Retype`.
    pub(crate) scalar: &'static Scalar,
    /// What the ranks must agree on, apart from the scalar and the length of each message.
    pub(crate) signature: u32,
}

impl Schedule {
    pub(crate) fn new(scalar: &'static Scalar, steps: Vec<Step>) -> Self {
        Self {
            steps,
            scratch: 0,
            scalar,
            signature: 0,
        }
    }
}
