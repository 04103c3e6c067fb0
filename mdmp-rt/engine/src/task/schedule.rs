//! One rank's part in a collective, as plain data.

use crate::datatype::Datatype;
use crate::label::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    /// Never written.
    Input,
    Output,
    Scratch,
}

/// A run of bytes in an operand. Where the datatype has no size it counts scalars, and names no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) operand: Operand,
    pub(crate) start: usize,
    pub(crate) len: usize,
}

impl Operand {
    pub(crate) fn part(self, start: usize, len: usize) -> Part {
        Part {
            operand: self,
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
        self.operand.part(start, range.len())
    }
}

/// Steps run in order. A transfer's part is in use until the next `Wait`, or the end.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Send(Address, Part),
    Receive(Address, Part),
    Wait,
    /// The parts of the steps that follow hold this datatype.
    Retype(&'static Datatype),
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
    /// The length of the scratch.
    pub(crate) scratch: usize,
    /// What the parts hold, until a `Retype`.
    pub(crate) datatype: &'static Datatype,
    /// What the ranks must agree on, apart from the datatype and the length of each message.
    pub(crate) signature: u32,
}

impl Schedule {
    pub(crate) fn new(datatype: &'static Datatype, steps: Vec<Step>) -> Self {
        Self {
            steps,
            scratch: 0,
            datatype,
            signature: 0,
        }
    }
}
