//! One rank's part in a collective, as plain data.

use crate::transport::Rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// Never written.
    Input,
    Output,
    Scratch,
}

/// A run of bytes in an area.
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

/// A peer, as the job and as its communicator number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) rank: Rank,
    pub(crate) named: u32,
}

/// Steps run in order. A transfer's part is in use until the next `Wait`, or the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Send(Address, Part),
    Receive(Address, Part),
    Wait,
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

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    pub(crate) steps: Vec<Step>,
    /// The length of the scratch area.
    pub(crate) scratch: usize,
}
