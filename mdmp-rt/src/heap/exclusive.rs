//! A phase in which each rank has its memory to itself, as plain slices.
//!
//! Why a slice is sound:
//!
//! 1. Only a [`Heap`] reaches an arena, and each rank has one, which cannot leave its thread.
//! 2. A rank completes its accesses and sets `is_exclusive` before it comes to the meeting that
//!    begins the phase. From then on its heap refuses every use.
//! 3. It clears that only after the meeting that ends the phase, to which every rank comes after
//!    its slices are gone. If the phase unwinds, it is never cleared.
//! 4. Within the rank, no byte is lent twice, and bytes are checked to be values when lent.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ptr::NonNull;

use mdmp_engine::Label;
use mdmp_engine::memory::freeze;

use super::locate::Spot;
use super::sync::Meeting;
use super::{Handle, Heap, Team};
use crate::element::Element;

/// This rank's memory during [`Heap::exclusive`].
pub struct Exclusive<'a> {
    team: &'a Team,
    /// The end of each slice that has been lent, by its start.
    lent: RefCell<BTreeMap<usize, usize>>,
}

impl Heap {
    /// Completes every rank's puts, and then lets each compute on its own memory through plain
    /// slices. Collective: it returns once all ranks have finished.
    ///
    /// Meanwhile any other use of this heap ends the job. Messages and other heaps work as ever.
    ///
    /// ```
    /// mdmp::run_threads(2, |comm| {
    ///     let heap = mdmp::heap::Heap::new(comm, 4096).unwrap();
    ///     let squares = heap.alloc::<u64>(10).unwrap();
    ///     heap.exclusive(|memory| {
    ///         for (i, square) in (0..).zip(memory.slice_mut(squares.own())) {
    ///             *square = i * i;
    ///         }
    ///     });
    ///     assert_eq!(heap.load(squares.on(1).at(9)), 81);
    /// });
    /// ```
    ///
    /// No slice outlives the phase:
    ///
    /// ```compile_fail
    /// # mdmp::run_threads(1, |comm| {
    /// # let heap = mdmp::heap::Heap::new(comm, 4096).unwrap();
    /// # let squares = heap.alloc::<u64>(10).unwrap();
    /// let kept = heap.exclusive(|memory| memory.slice_mut(squares.own()));
    /// # });
    /// ```
    #[track_caller]
    pub fn exclusive<R>(&self, compute: impl FnOnce(&mut Exclusive<'_>) -> R) -> R {
        let (team, label) = self.begin("Heap::exclusive");
        team.is_exclusive.set(true);
        team.meet(Meeting::PhaseBegins, label);
        let lent = RefCell::default();
        let value = compute(&mut Exclusive { team, lent });
        team.meet(Meeting::PhaseEnds, label);
        team.is_exclusive.set(false);
        value
    }
}

impl Exclusive<'_> {
    /// The elements of a handle that this rank hosts.
    ///
    /// Several slices may be held at once, but asking for an element that an earlier slice had ends
    /// the job, unless [`reset`](Self::reset) came between.
    #[must_use]
    #[track_caller]
    #[expect(clippy::mut_from_ref, reason = "each byte is lent once")]
    pub fn slice_mut<T: Element>(&self, handle: Handle<T>) -> &mut [T] {
        let (team, label) = (self.team, Label::here("Exclusive::slice_mut"));
        team.require_own(handle, label);
        let Spot::Near(arena, runs) = team.locate(handle.into(), label) else {
            // SAFETY: a rank is near itself, so the elements have no bytes.
            return unsafe {
                std::slice::from_raw_parts_mut(NonNull::dangling().as_ptr(), handle.len())
            };
        };
        let mut lent = self.lent.borrow_mut();
        let before = lent.range(..runs.end()).next_back();
        if before.is_some_and(|(_, &end)| end > runs.offset) {
            let why = "overlaps a slice from earlier in this phase. Keep that one, or call `reset` first.";
            team.refuse_because(handle, label, why);
        }
        lent.insert(runs.offset, runs.end());
        let start = arena.start(runs.offset, runs.width);
        // SAFETY: see the module's argument; `locate` has checked the alignment.
        unsafe {
            // An earlier slice may have written padding.
            freeze(start);
            let bytes = std::slice::from_raw_parts(start.cast(), runs.width);
            team.require_values::<T>(bytes, handle.len(), label);
            std::slice::from_raw_parts_mut(start.cast(), handle.len())
        }
    }

    /// Ends all the slices so far, so that their elements can be asked for again.
    pub fn reset(&mut self) {
        self.lent.get_mut().clear();
    }
}

impl fmt::Debug for Exclusive<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exclusive").finish_non_exhaustive()
    }
}
