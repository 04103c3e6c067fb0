//! From a handle, which may be any bytes, to memory that is known to be in the heap.

use std::fmt::Display;

use mdmp_engine::memory::{Arena, PAGE, Runs};
use mdmp_engine::{Label, Location, NOT_ALLOCATED, Owed, RemoteAccess};

use super::handle::{Handle, Strided, TEAM, UNEVEN};
use super::{Heap, Team};

/// Where an access goes.
pub(super) enum Spot<'a> {
    Near(&'a Arena, Runs),
    Far(RemoteAccess),
    /// It has no bytes.
    Nowhere,
}

impl Heap {
    /// The handle of `len` elements at an [offset](Handle::offset) on `rank`.
    ///
    /// It is checked when it is used, like any other. Since an offset does not say which allocation
    /// it came from, `MDMP_CHECK` sees a use after free only until the memory is allocated again.
    #[inline]
    #[must_use]
    #[track_caller]
    pub fn handle_at<T>(&self, rank: usize, offset: usize, len: usize) -> Handle<T> {
        let whole = Handle {
            heap: self.0.id,
            offset,
            len,
            host: TEAM,
            ..Handle::NULL
        };
        whole.on(rank)
    }
}

impl Team {
    /// The common case of [`Self::prepare`] and [`Self::locate`], in few enough instructions to
    /// inline: `len` adjacent elements of a near rank, with nothing to wait for or to look up.
    #[inline(always)]
    pub(super) fn shortcut<T>(&self, elements: Strided<T>, len: usize) -> Option<(&Arena, Runs)> {
        let handle = elements.whole;
        let arena = self.arena_of(handle.host as usize)?;
        let runs = Runs::run(handle.offset, len.checked_mul(size_of::<T>())?);
        let is_plain = (handle.heap, handle.len, elements.step) == (self.id, len, 1)
            && handle.stamp & UNEVEN == 0
            && is_aligned(handle)
            && !(self.is_exclusive.get() || Owed::any() || arena.is_stamped());
        (is_plain && runs.fits(arena.size())).then_some((arena, runs))
    }

    /// Ends the job unless the elements are aligned, and inside a rank's part of this heap.
    pub(super) fn locate<T>(&self, elements: Strided<T>, label: Label) -> Spot<'_> {
        let (handle, size) = (elements.whole, size_of::<T>());
        let host = handle.host as usize;
        let room = self.sizes.of(host);
        let Some(room) = room.filter(|_| handle.heap == self.id && is_aligned(handle)) else {
            self.refuse(handle, label);
        };
        let count = elements.len();
        if count == 0 || size == 0 {
            return Spot::Nowhere;
        }
        let runs = if elements.step == 1 || count == 1 {
            Runs::run(handle.offset, count.saturating_mul(size))
        } else {
            Runs {
                offset: handle.offset,
                width: size,
                stride: elements.step.saturating_mul(size),
                count,
            }
        };
        if !runs.fits(room) {
            self.refuse(handle, label);
        }
        if handle.stamp & UNEVEN != 0 {
            self.require_part(handle, runs.end(), label);
        }
        let (heap, stamp) = (self.id, handle.stamp & !UNEVEN);
        match self.arena_of(host) {
            Some(arena) if arena.is_live(runs, stamp) => Spot::Near(arena, runs),
            Some(_) => self.refuse_freed(handle, label),
            None => Spot::Far(RemoteAccess {
                host: self.comm().group().address(host),
                at: Location { heap, runs, stamp },
                label,
            }),
        }
    }

    /// Ends the job unless this rank hosts the handle.
    pub(super) fn require_own<T>(&self, handle: Handle<T>, label: Label) {
        if handle.heap != self.id || handle.host as usize >= self.comm().size() {
            self.refuse(handle, label);
        }
        if handle.rank() != Some(self.comm().rank()) {
            let what = format_args!("works on this rank's own memory, but is given {handle:?}.");
            self.fail(label, what);
        }
    }

    /// A handle that came from the team's is as long as the longest part, not as its host's.
    #[inline(never)]
    fn require_part<T>(&self, handle: Handle<T>, end: usize, label: Label) {
        let Handle { stamp, host, .. } = handle;
        let part = self.ledger.borrow().part(stamp & !UNEVEN, host as usize);
        match part {
            Some(part) if end <= part.end => {}
            Some(part) => {
                let len = part.len() / size_of::<T>();
                let why =
                    format!("is out of range: that rank's part of the array has {len} elements.");
                self.refuse_because(handle, label, why)
            }
            None => self.refuse_freed(handle, label),
        }
    }

    #[cold]
    fn refuse_freed<T>(&self, handle: Handle<T>, label: Label) -> ! {
        self.fail(label, format_args!("{NOT_ALLOCATED}:\n      {handle:?}."))
    }

    #[cold]
    fn refuse<T>(&self, handle: Handle<T>, label: Label) -> ! {
        if handle.is_null() {
            self.fail(label, "is given a null handle.");
        }
        let why = match self.sizes.of(handle.host as usize) {
            _ if handle.heap != self.id => {
                "belongs to another heap, or is not a handle at all.".to_owned()
            }
            None if handle.host == TEAM => {
                "names no one rank. Pick one with `.on(rank)`.".to_owned()
            }
            None => format!("is on no rank of this heap's {}.", self.comm().size()),
            Some(_) if !is_aligned(handle) => {
                format!("is misaligned: the type needs {} bytes.", align_of::<T>())
            }
            Some(size) => format!("is out of range: that heap has {size} bytes."),
        };
        self.refuse_because(handle, label, why)
    }

    /// `why` follows "which".
    #[cold]
    pub(super) fn refuse_because<T>(
        &self,
        handle: Handle<T>,
        label: Label,
        why: impl Display,
    ) -> ! {
        let what = format_args!("is given {handle:?},\n      which {why}");
        self.fail(label, what)
    }
}

#[inline]
fn is_aligned<T>(handle: Handle<T>) -> bool {
    align_of::<T>() <= PAGE && handle.offset().is_multiple_of(align_of::<T>())
}
