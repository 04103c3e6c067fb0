//! Atomic operations.
//!
//! They are the processor's, whoever asks: a far rank has the host run them. MPI's own atomics are
//! atomic only among themselves, so they could not share a word with a near rank's.

use std::sync::atomic::Ordering::SeqCst;

use super::Arena;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Load,
    Swap,
    CompareAndSwap,
    Add,
    And,
    Or,
    Xor,
}

impl Action {
    /// Indexed by discriminant.
    pub(crate) const ALL: [Self; 7] = [
        Self::Load,
        Self::Swap,
        Self::CompareAndSwap,
        Self::Add,
        Self::And,
        Self::Or,
        Self::Xor,
    ];
}

/// An operation on a word of four or eight bytes. A short word takes the low half of each number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Update {
    pub(crate) action: Action,
    pub(crate) operand: u64,
    /// What a compare-and-swap must find.
    pub(crate) expected: u64,
}

impl Update {
    #[inline]
    pub(crate) fn new(action: Action, operand: u64) -> Self {
        Self {
            action,
            operand,
            expected: 0,
        }
    }
}

macro_rules! apply {
    ($word:expr, $action:expr, $operand:expr, $expected:expr) => {
        match $action {
            Action::Load => $word.load(SeqCst),
            Action::Swap => $word.swap($operand, SeqCst),
            Action::CompareAndSwap => {
                let (Ok(old) | Err(old)) =
                    $word.compare_exchange($expected, $operand, SeqCst, SeqCst);
                old
            }
            Action::Add => $word.fetch_add($operand, SeqCst),
            Action::And => $word.fetch_and($operand, SeqCst),
            Action::Or => $word.fetch_or($operand, SeqCst),
            Action::Xor => $word.fetch_xor($operand, SeqCst),
        }
    };
}

impl Arena {
    /// Returns what the word held before.
    #[inline]
    pub(crate) fn update(&self, offset: usize, width: usize, update: Update) -> u64 {
        let Update {
            action,
            operand,
            expected,
        } = update;
        if width == 8 {
            apply!(self.word64(offset), action, operand, expected)
        } else {
            apply!(self.word32(offset), action, operand as u32, expected as u32).into()
        }
    }
}
