//! Checks each indirect read of a kernel against the pending cells, in place of its bounds check.
//!
//! Otherwise a sparse product's columns would be scanned before its rows run, in every step. With a guard,
//! the order that was found once is only advice: a read that it has not foreseen waits.

use std::ops::Range;

use super::hidden::Look;
use super::{Pending, Storage};

/// The pending cells of a container with one axis, if they lie in a few runs. These ascend.
pub type Runs = Option<Vec<Range<usize>>>;

pub struct Guard<'a, C> {
    container: &'a C,
    /// All cells before this one are there.
    start: usize,
    pending: Option<(&'a Pending<C>, &'a [Range<usize>])>,
}

// SAFETY: it uses the `Pending` only as `Managed::deref` does on any thread.
unsafe impl<C: Send + Sync> Sync for Guard<'_, C> {}

impl<'a, C: Storage> Guard<'a, C> {
    #[inline(always)]
    pub(super) fn new(look: &'a Look<'_, C>, runs: &'a Runs) -> Self {
        let (container, pending) = (&**look, look.counted.zip(runs.as_deref()));
        let first = pending.and_then(|it| it.1.first());
        Self {
            container,
            start: (first.map_or(usize::MAX, |run| run.start)).min(container.count()),
            pending,
        }
    }

    /// Whether `cell` is surely there. It is then in bounds, too.
    #[inline(always)]
    pub fn __passes(&self, cell: Option<usize>) -> bool {
        let Some(cell) = cell.filter(|&it| it < self.start) else {
            return false;
        };
        // SAFETY: `start` is at most the length of the container, which is borrowed.
        unsafe { std::hint::assert_unchecked(cell < self.container.count()) };
        true
    }

    /// A container in which any other `cell` is right, after a wait if it is pending. `None` may be any.
    #[inline(always)]
    pub fn __holding(&self, cell: Option<usize>) -> &'a C {
        holding(self, cell.unwrap_or(ANY))
    }
}

const ANY: usize = usize::MAX;

/// All of this is out of line, so that the loop needs no registers for it.
macro_rules! holding {
    ($convention:literal) => {
        #[cold]
        #[inline(never)]
        extern $convention fn holding<'a, C>(guard: &Guard<'a, C>, cell: usize) -> &'a C {
            let is_pending = |runs: &[Range<usize>]| {
                let next = runs.partition_point(|run| run.end <= cell);
                cell == ANY || runs.get(next).is_some_and(|run| run.start <= cell)
            };
            let pending = guard.pending.filter(|it| is_pending(it.1));
            // SAFETY: both come from one look.
            let shadow = pending.and_then(|it| unsafe { it.0.land(guard.container) });
            shadow.unwrap_or(guard.container)
        }
    };
}

// The usual convention of x86-64 keeps no floating-point register across a call, however cold, and so
// a row's sum may end up on the stack.
#[cfg(target_arch = "x86_64")]
holding!("win64-unwind");
#[cfg(not(target_arch = "x86_64"))]
holding!("Rust");

/// The guard of anything but a `Managed`.
pub struct Open<'a, T: ?Sized>(pub(super) &'a T);

impl<'a, T: ?Sized> Open<'a, T> {
    #[inline(always)]
    pub fn __passes(&self, _: Option<usize>) -> bool {
        true
    }

    #[inline(always)]
    pub fn __holding(&self, _: Option<usize>) -> &'a T {
        self.0
    }
}
