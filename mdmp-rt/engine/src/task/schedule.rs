//! One rank's part in a collective, as plain data.

use crate::datatype::Datatype;
use crate::label::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    /// Never written.
    Input,
    Output,
    Scratch,
    /// One of those that the task [keeps](super::Task::keep).
    Segment(u32),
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

/// The peer of a send or a receive, its part, and what that holds.
pub(crate) type Message = (Address, Part, &'static Datatype);

/// Steps run in order. A transfer's part is in use until the next `Wait`, or the end.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Send(Message),
    Receive(Message),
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

pub(crate) struct Schedule {
    pub(crate) steps: Vec<Step>,
    /// The length of the scratch.
    pub(crate) scratch: usize,
    /// That of the call.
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

    /// How far the steps write the output, from its start and with no gap.
    pub(super) fn written(&self) -> usize {
        let mut parts = Vec::from_iter(self.steps.iter().filter_map(|step| match step {
            Step::Receive((_, to, _)) | Step::Copy { to, .. } => Some(to),
            _ => None,
        }));
        parts.retain(|it| it.operand == Operand::Output);
        parts.sort_unstable_by_key(|it| it.start);
        parts.iter().fold(0, |end, it| match it.start <= end {
            true => end.max(it.start + it.len),
            false => end,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_ends_at_the_first_gap() {
        let written = |parts: &[Part]| {
            let from = |to: Part| Operand::Input.part(0, to.len);
            let steps = parts.iter().map(|&to| Step::Copy { from: from(to), to });
            Schedule::new(Datatype::BYTE, steps.collect()).written()
        };
        let output = |start, len| Operand::Output.part(start, len);
        assert_eq!(written(&[output(4, 4), output(0, 6), output(1, 1)]), 8);
        assert_eq!(written(&[output(0, 4), output(5, 4)]), 4);
        assert_eq!(written(&[Operand::Scratch.part(0, 4), output(4, 4)]), 0);
    }
}
