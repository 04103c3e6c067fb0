//! Shares the engine's state between its rank and the helper thread.
//!
//! The rank keeps the state, at no cost, except while it runs the user's code with transfers in
//! flight. For that time it lends the state, and the helper may take it for a moment.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::thread;

use super::state::Core;

const KEPT: u8 = 0;
const LENT: u8 = 1;
const TAKEN: u8 = 2;

pub(super) struct Lease {
    core: UnsafeCell<Core>,
    holder: AtomicU8,
    /// A guest has ended the job, which the rank may not know yet.
    has_failed: AtomicBool,
}

// SAFETY: `holder` gives the state to one thread at a time, and `Core` is `Send`.
unsafe impl Sync for Lease {}

impl Lease {
    pub(super) fn new(core: Core) -> Self {
        Self {
            core: UnsafeCell::new(core),
            holder: AtomicU8::new(KEPT),
            has_failed: AtomicBool::new(false),
        }
    }

    /// The state, which the rank may use unless it has lent it.
    #[inline]
    pub(super) fn core(&self) -> *mut Core {
        self.core.get()
    }

    /// # Safety
    /// The caller is the rank, has not lent the state, and does not use it until it reclaims it.
    #[inline]
    pub(super) unsafe fn lend(&self) {
        self.holder.store(LENT, Ordering::Release);
    }

    /// Takes back what was lent, once the helper has finished with it.
    #[inline]
    pub(super) fn reclaim(&self) {
        while !self.take(KEPT) {
            // The helper may share this core.
            thread::yield_now();
        }
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// Runs `work` on the state if it is lent and free. An `Err` means that the job has ended.
    pub(super) fn visit<R>(&self, work: impl FnOnce(&mut Core) -> R) -> Option<thread::Result<R>> {
        self.take(TAKEN).then(|| {
            // SAFETY: the exchange made this thread the holder.
            let result = unsafe { &mut *self.core.get() }.as_guest(work);
            if result.is_err() {
                self.has_failed.store(true, Ordering::Relaxed);
            }
            self.holder.store(LENT, Ordering::Release);
            result
        })
    }

    #[inline]
    fn take(&self, holder: u8) -> bool {
        let exchange =
            self.holder
                .compare_exchange(LENT, holder, Ordering::Acquire, Ordering::Relaxed);
        exchange.is_ok()
    }
}
