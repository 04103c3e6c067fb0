//! Atomic operations.
//!
//! They are the processor's, whoever asks: a far rank has the host run them. MPI's own atomics are
//! atomic only among themselves, so they could not share a word with a near rank's.

use std::sync::atomic::Ordering::SeqCst;

use super::Arena;

/// What an [`Update`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each is the processor's operation of that name"
)]
pub enum AtomicOp {
    Load,
    Swap,
    CompareAndSwap,
    Add,
    And,
    Or,
    Xor,
    /// A loop of compare-and-swap, on an `f32` or an `f64`.
    AddFloat,
}

impl AtomicOp {
    /// Indexed by discriminant.
    pub(crate) const ALL: [Self; 8] = [
        Self::Load,
        Self::Swap,
        Self::CompareAndSwap,
        Self::Add,
        Self::And,
        Self::Or,
        Self::Xor,
        Self::AddFloat,
    ];
}

/// An operation on a word of four or eight bytes. A short word takes the low half of each number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    /// What it does.
    pub action: AtomicOp,
    /// What it stores, adds or masks with.
    pub operand: u64,
    /// What a compare-and-swap must find.
    pub expected: u64,
}

impl Update {
    /// One that expects nothing.
    #[inline]
    pub fn new(action: AtomicOp, operand: u64) -> Self {
        Self {
            action,
            operand,
            expected: 0,
        }
    }
}

macro_rules! apply {
    ($word:expr, $float:ty, $update:expr) => {{
        let (word, operand) = ($word, $update.operand as _);
        match $update.action {
            AtomicOp::Load => word.load(SeqCst),
            AtomicOp::Swap => word.swap(operand, SeqCst),
            AtomicOp::CompareAndSwap => {
                let outcome = word.compare_exchange($update.expected as _, operand, SeqCst, SeqCst);
                outcome.unwrap_or_else(|old| old)
            }
            AtomicOp::Add => word.fetch_add(operand, SeqCst),
            AtomicOp::And => word.fetch_and(operand, SeqCst),
            AtomicOp::Or => word.fetch_or(operand, SeqCst),
            AtomicOp::Xor => word.fetch_xor(operand, SeqCst),
            AtomicOp::AddFloat => {
                let add = |old| (<$float>::from_bits(old) + <$float>::from_bits(operand)).to_bits();
                let outcome = word.fetch_update(SeqCst, SeqCst, |old| Some(add(old)));
                outcome.unwrap_or_else(|old| old)
            }
        }
    }};
}

impl Arena {
    /// Returns what the word held before.
    #[inline]
    pub fn update(&self, offset: usize, width: usize, update: Update) -> u64 {
        if width == 8 {
            apply!(self.word64(offset), f64, update)
        } else {
            apply!(self.word32(offset), f32, update).into()
        }
    }
}
