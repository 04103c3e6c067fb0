//! Shares a value between its owner and other threads, at no cost to the owner while it keeps it.
//!
//! A rank enters its engine for every message, so a lock would be a large part of a message's cost. Instead the owner
//! *keeps* the value, and uses it with no atomic operation. Only while it runs the program's own code with transfers
//! in flight does it *lend* it. A *guest*, such as the progress thread, may then *take* it for a moment.
//!
//! ```text
//!        the owner lends            a guest takes
//! KEPT -------------------> LENT -------------------> TAKEN
//!      <-------------------      <-------------------
//!        the owner takes           the guest returns
//! ```
//!
//! Only a compare-and-swap leaves `LENT`, so one thread at a time has the value. Every store of `LENT` is a
//! `Release` and every exchange an `Acquire`, so each holder sees what the last one wrote.

use std::cell::Cell;
use std::sync::Arc;

use crate::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use crate::sync::{UnsafeCell, yield_now};

const KEPT: u8 = 0;
const LENT: u8 = 1;
const TAKEN: u8 = 2;

struct Common<T> {
    value: UnsafeCell<T>,
    holder: AtomicU8,
    is_flagged: AtomicBool,
}

// SAFETY: `holder` gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Common<T> {}

impl<T> Common<T> {
    #[inline]
    fn take(&self, holder: u8) -> bool {
        let exchange =
            (self.holder).compare_exchange(LENT, holder, Ordering::Acquire, Ordering::Relaxed);
        exchange.is_ok()
    }
}

/// What the owner knows without asking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whereabouts {
    AtHand,
    /// Further up the owner's stack.
    InUse,
    Lent,
}

pub(super) struct Owner<T> {
    shared: Arc<Common<T>>,
    whereabouts: Cell<Whereabouts>,
}

pub(super) struct Guest<T>(Arc<Common<T>>);

/// Runs on return and on unwinding alike.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0();
    }
}

impl<T> Owner<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            shared: Arc::new(Common {
                value: UnsafeCell::new(value),
                holder: AtomicU8::new(KEPT),
                is_flagged: AtomicBool::new(false),
            }),
            whereabouts: Cell::new(Whereabouts::AtHand),
        }
    }

    #[inline(always)]
    pub(super) fn whereabouts(&self) -> Whereabouts {
        self.whereabouts.get()
    }

    /// Uses the value, which must be at hand.
    #[inline(always)]
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        assert!(self.whereabouts.get() == Whereabouts::AtHand);
        self.whereabouts.set(Whereabouts::InUse);
        let _end = Finally(|| self.whereabouts.set(Whereabouts::AtHand));
        // SAFETY: it is kept, and it is neither lent nor used again before `work` returns.
        self.shared
            .value
            .with_mut(|value| work(unsafe { &mut *value }))
    }

    /// Does nothing unless the value is at hand.
    #[inline]
    pub(super) fn lend(&self) {
        if self.whereabouts.get() == Whereabouts::AtHand {
            self.whereabouts.set(Whereabouts::Lent);
            self.shared.holder.store(LENT, Ordering::Release);
        }
    }

    /// Takes back the value if it is lent, once no guest has it.
    #[inline]
    pub(super) fn take_back(&self) {
        if self.whereabouts.get() == Whereabouts::Lent {
            while !self.shared.take(KEPT) {
                // The guest may share this core.
                yield_now();
            }
            self.whereabouts.set(Whereabouts::AtHand);
        }
    }

    /// Whether a guest has raised the flag. After `take_back` the answer is certain.
    #[inline]
    pub(super) fn is_flagged(&self) -> bool {
        self.shared.is_flagged.load(Ordering::Relaxed)
    }

    pub(super) fn guest(&self) -> Guest<T> {
        Guest(Arc::clone(&self.shared))
    }

    pub(super) fn is_host_of(&self, guest: &Guest<T>) -> bool {
        Arc::ptr_eq(&self.shared, &guest.0)
    }
}

impl<T> Guest<T> {
    /// Runs `work` on the value if it is lent and free. An `Err` raises the flag.
    pub(super) fn visit<R, E>(
        &self,
        work: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Option<Result<R, E>> {
        self.0.take(TAKEN).then(|| {
            let _end = Finally(|| self.0.holder.store(LENT, Ordering::Release));
            // SAFETY: the exchange has made this thread the holder.
            let outcome = self.0.value.with_mut(|value| work(unsafe { &mut *value }));
            outcome.inspect_err(|_| self.0.is_flagged.store(true, Ordering::Relaxed))
        })
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;

    #[test]
    fn no_two_threads_hold_the_value_and_no_change_is_lost() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let owner = Owner::new(0);
            let guests = [(); 2].map(|()| {
                let guest = owner.guest();
                loom::thread::spawn(move || guest.visit(|it| Ok::<_, ()>(*it += 1)).is_some())
            });
            for _ in 0..2 {
                owner.with(|it| *it += 10);
                owner.lend();
                owner.take_back();
            }
            let visits: usize = guests
                .map(|it| usize::from(it.join().unwrap()))
                .iter()
                .sum();
            assert_eq!(owner.with(|it| *it), 20 + visits);
        });
    }

    #[test]
    fn the_owner_sees_the_flag_with_the_change_that_raised_it() {
        loom::model(|| {
            let owner = Owner::new(false);
            let guest = owner.guest();
            let thread = loom::thread::spawn(move || guest.visit(|it| Err::<(), _>(*it = true)));
            owner.lend();
            owner.take_back();
            assert_eq!(owner.is_flagged(), owner.with(|it| *it));
            thread.join().unwrap();
        });
    }
}
