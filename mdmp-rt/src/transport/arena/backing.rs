//! Where an arena's memory comes from.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Mutex;

use crate::bytes::Byte;
use crate::failure::lock;
use crate::transport::segment::{Key, NO_KEY, Offer, Segment};

/// The alignment of an arena, and so the greatest that its elements may need.
pub(crate) const PAGE: usize = 4096;

/// What another process needs to map an arena.
pub(crate) type Address = Key;

/// Who will reach the memory directly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// The threads of this process at most.
    Threads,
    /// The other processes of the node too, where the system allows.
    Processes,
}

pub(super) enum Backing {
    Private(NonNull<u8>, Layout),
    /// The same as a mapping, which may be larger than the machine's memory.
    Mapped(Segment),
    /// The offer costs a file descriptor, so it is kept no longer than it must be.
    Offered(Segment, Mutex<Option<Offer>>),
    Peers(Segment),
}

impl Backing {
    pub(super) fn new(len: usize, sharing: Sharing) -> Option<Self> {
        if sharing == Sharing::Processes
            && let Some((segment, offer)) = Segment::create_sparse(len)
        {
            return Some(Self::Offered(segment, Mutex::new(Some(offer))));
        }
        if let Some(segment) = Segment::private(len) {
            return Some(Self::Mapped(segment));
        }
        // With no more than the usual alignment this is `calloc`, which touches no fresh page.
        let layout = Layout::from_size_align(len.checked_add(PAGE)?, 1).ok()?;
        // SAFETY: the layout has a size.
        let start = unsafe { System.alloc_zeroed(layout) };
        Some(Self::Private(NonNull::new(start)?, layout))
    }

    pub(super) fn open(address: Address, len: usize) -> Option<Self> {
        let segment = Segment::open(address)?;
        (segment.span().len == len).then_some(Self::Peers(segment))
    }

    pub(super) fn start(&self) -> *mut Byte {
        match self {
            Self::Private(start, _) => {
                let align = |address: usize| address.next_multiple_of(PAGE);
                start.as_ptr().map_addr(align).cast()
            }
            Self::Mapped(segment) | Self::Offered(segment, _) | Self::Peers(segment) => {
                segment.span().ptr
            }
        }
    }

    pub(super) fn address(&self) -> Address {
        match self {
            Self::Offered(_, offer) => lock(offer).as_ref().map_or(NO_KEY, |it| it.key),
            _ => NO_KEY,
        }
    }

    /// Says that no more peers will open it.
    pub(super) fn withdraw(&self) {
        if let Self::Offered(segment, offer) = self {
            lock(offer).take_if(|_| segment.reserve(0..0).is_ok());
        }
    }

    pub(super) fn reserve(&self, range: Range<usize>) -> io::Result<()> {
        // The system would answer this one by killing processes.
        if system::memory().is_some_and(|memory| range.len() > memory) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        match self {
            Self::Offered(segment, offer) if !range.is_empty() => match &*lock(offer) {
                Some(offer) => offer.reserve(range),
                None => segment.reserve(range),
            },
            _ => Ok(()),
        }
    }

    /// Gives back the whole pages of a range inside the memory, which then read as zeros. Returns
    /// them, if there are any.
    pub(super) fn discard(&self, range: Range<usize>) -> Option<Range<usize>> {
        let (page, base) = (system::page()?, self.start().addr());
        let start = (base + range.start).next_multiple_of(page) - base;
        let end = ((base + range.end) / page * page).checked_sub(base)?;
        let len = end.checked_sub(start).filter(|&len| len > 0)?;
        let shared = matches!(self, Self::Offered(..) | Self::Peers(_));
        // SAFETY: the pages are the arena's, whose bytes may change at any time.
        unsafe { system::discard(self.start().add(start), len, shared) }.then_some(start..end)
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        if let Self::Private(start, layout) = *self {
            // SAFETY: `new` allocated it with this layout.
            unsafe { System.dealloc(start.as_ptr(), layout) };
        }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod system {
    use std::sync::LazyLock;

    use crate::bytes::Byte;

    fn setting(name: std::ffi::c_int) -> Option<usize> {
        // SAFETY: the call touches no memory.
        unsafe { libc::sysconf(name) }.try_into().ok()
    }

    pub(super) fn page() -> Option<usize> {
        setting(libc::_SC_PAGESIZE)
    }

    pub(super) fn memory() -> Option<usize> {
        static MEMORY: LazyLock<Option<usize>> =
            LazyLock::new(|| setting(libc::_SC_PHYS_PAGES)?.checked_mul(page()?));
        *MEMORY
    }

    /// # Safety
    /// Nothing relies on the contents of these pages.
    pub(super) unsafe fn discard(start: *mut Byte, len: usize, shared: bool) -> bool {
        let advice = if shared {
            libc::MADV_REMOVE
        } else {
            libc::MADV_DONTNEED
        };
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(start.cast(), len, advice) == 0 }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod system {
    use crate::bytes::Byte;

    pub(super) fn page() -> Option<usize> {
        None
    }

    pub(super) fn memory() -> Option<usize> {
        None
    }

    pub(super) unsafe fn discard(_: *mut Byte, _: usize, _: bool) -> bool {
        false
    }
}
