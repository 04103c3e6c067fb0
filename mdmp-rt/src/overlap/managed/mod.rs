//! A buffer that carries its transfers out of the function that started them.
//!
//! Messages wait in the runtime's memory, and *land* in the container when something needs them. Three
//! facts keep that sound:
//!
//! - A transfer is added only through `&mut`, so while it is pending no plain `&C` exists: each came from a
//!   `Deref`, which landed everything first.
//! - An annotated kernel may *look* without landing. Looks are counted.
//! - A landing through `&self` writes in place only on the heap, and only if nothing looks. Otherwise it
//!   writes a copy, the *shadow*, which the next `&mut` makes the container.

mod delivery;
mod guard;
#[forbid(unsafe_code)]
mod hidden;
mod storage;
#[forbid(unsafe_code)]
mod traits;

use std::cell::{Cell, UnsafeCell};
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use hidden::{Held, IsManaged, Watch};
pub use hidden::{Shared, Unmanaged};
pub(super) use storage::Storage;

use crate::overlap::{Area, header_copy};
use delivery::Delivery;
use mdmp_engine::{flush, lock};

/// A vector or an array whose receives, exchanges and collectives may still be on their way when the
/// `#[distributed]` function that started them returns.
///
/// An annotated `any_order` loop that indexes it, in any function or crate, first runs the iterations that
/// need no message. All other code reaches it through `Deref` and `DerefMut`, which wait. So no code can see
/// a stale cell, and without the attribute it is just its container.
///
/// ```
/// use mdmp::Managed;
/// use mdmp::prelude::*;
///
/// #[mdmp::distributed]
/// fn refresh(comm: &Comm, u: &mut Managed<Vec<f64>>) {
///     let peer = 1 - comm.rank();
///     send!(comm, &u[99], to = peer);
///     recv!(comm, &mut u[0], from = peer);
/// } // returns at once
///
/// #[mdmp::distributed]
/// fn difference(u: &Managed<Vec<f64>>, v: &mut [f64]) {
///     for i in any_order(1..100) {
///         v[i] = u[i] - u[i - 1]; // only the first waits, and it runs last
///     }
/// }
///
/// mdmp::run_threads(2, |comm| {
///     let (mut u, mut v) = (Managed::new(vec![5.0; 100]), [0.0; 100]);
///     u[99] = 1.0;
///     refresh(comm, &mut u);
///     difference(&u, &mut v);
///     assert_eq!((v[1], u[0]), (4.0, 1.0));
/// });
/// ```
///
/// Transfers stay pending in a `Vec`, a boxed slice, an array, or an owned array of ndarray's. It may be moved,
/// cloned, dropped, leaked, or shared with other threads meanwhile.
pub struct Managed<C> {
    /// It has no cell round it, so that the compiler can keep its pointer and its length in registers.
    value: C,
    pending: Option<Box<Pending<C>>>,
    /// The [`thread_mark`] of the thread that added the last transfer.
    owner: usize,
}

struct Pending<C> {
    /// The owner has yet to find that all has landed. An atomic would keep its loops from vectorising.
    is_unseen: Cell<bool>,
    has_landed: AtomicBool,
    /// No other has it, and it is not 0.
    number: u64,
    /// Written under the lock before `has_landed` is set, and read only after that.
    shadow: UnsafeCell<Option<C>>,
    state: Mutex<State<C>>,
    /// What only a [`Storage`] can do, which `Deref` does not ask for.
    land_shared: unsafe fn(&C, &Self),
    land_unique: fn(&mut C, &mut State<C>),
}

struct State<C> {
    /// Oldest first.
    deliveries: VecDeque<Delivery<C>>,
    /// The cells that they will write.
    area: Area,
    looks: usize,
}

// SAFETY: `is_unseen` is used only by the thread that has the mark `owner`, and no two live threads share
// one. A shadow may be made on one thread and dropped on another, hence `Send`.
unsafe impl<C: Send + Sync> Sync for Managed<C> {}

const SLOTS: usize = 64;

thread_local! {
    /// Numbers of the `Pending`s that this thread knows to have landed. An atomic in their place, even in a
    /// branch that is never taken, would make the owner's loops read a struct's fields anew for each element.
    static SEEN: [Cell<u64>; SLOTS] = const { [const { Cell::new(0) }; SLOTS] };
}

/// A number that no other live thread has, and that the compiler knows not to change.
#[inline]
fn thread_mark() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl<C> Managed<C> {
    /// Takes over a container.
    #[inline]
    pub const fn new(container: C) -> Self {
        Self {
            value: container,
            pending: None,
            owner: 0,
        }
    }

    /// Waits for what is pending, and gives the container back.
    pub fn into_inner(mut self) -> C {
        self.settle();
        self.value
    }

    #[inline(always)]
    fn settle(&mut self) {
        /// # Safety
        /// `pending` comes from a box, which the caller lends, and forgets if this returns.
        #[cold]
        #[inline(never)]
        unsafe fn land<C>(container: &mut C, pending: *mut Pending<C>) {
            // SAFETY: the caller's promise.
            unsafe {
                (*pending).land_into(container);
                drop(Box::from_raw(pending));
            }
        }
        if let Some(pending) = &mut self.pending {
            let pending = &raw mut **pending;
            // SAFETY: the box is overwritten below.
            header_copy::with_mut(&mut self.value, |it| unsafe { land(it, pending) });
        }
        // Outside the branch, this tells the compiler that a loop takes the branch only once.
        // SAFETY: any box has been freed, and is overwritten without being read.
        unsafe { (&raw mut self.pending).write(None) };
    }
}

impl<C> Pending<C> {
    #[inline]
    fn slot(&self) -> usize {
        self.number as usize % SLOTS
    }

    fn state(&self) -> MutexGuard<'_, State<C>> {
        // A guest that holds the lock may be waiting for the engine, which is lent only once it has flushed.
        self.state.try_lock().ok().unwrap_or_else(|| {
            flush();
            lock(&self.state)
        })
    }

    fn state_mut(&mut self) -> &mut State<C> {
        self.state.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lands everything through a shared reference, unless that has been done. Gives the shadow if it took one.
    ///
    /// # Safety
    /// `container` is the one that this is pending in, or a bitwise copy of it.
    unsafe fn land(&self, container: &C) -> Option<&C> {
        if !self.has_landed.load(Ordering::Acquire) {
            // SAFETY: the caller's promise.
            unsafe { (self.land_shared)(container, self) };
        }
        // SAFETY: all has landed, after which the shadow never changes.
        unsafe { &*self.shadow.get() }.as_ref()
    }

    fn land_into(&mut self, container: &mut C) {
        if let Some(shadow) = self.shadow.get_mut().take() {
            *container = shadow;
        }
        (self.land_unique)(container, self.state_mut());
    }
}

impl<C: Storage> Pending<C> {
    fn new() -> Box<Self> {
        static MADE: AtomicU64 = AtomicU64::new(1);
        let state = State {
            deliveries: VecDeque::new(),
            area: Area::EMPTY,
            looks: 0,
        };
        Box::new(Self {
            is_unseen: Cell::new(true),
            has_landed: AtomicBool::new(false),
            number: MADE.fetch_add(1, Ordering::Relaxed),
            shadow: UnsafeCell::new(None),
            state: Mutex::new(state),
            land_shared: Self::land_shared,
            land_unique: Self::land_unique,
        })
    }

    /// A delivery that unwinds has ended the job. It stays in the list, so every later try unwinds too.
    fn land_unique(container: &mut C, state: &mut State<C>) {
        while let Some(delivery) = state.deliveries.front_mut() {
            delivery.land(container);
            state.deliveries.pop_front();
        }
        state.area = Area::EMPTY;
    }

    /// # Safety
    /// As for [`Self::land`].
    unsafe fn land_shared(container: &C, this: &Self) {
        let mut state = this.state();
        if this.has_landed.load(Ordering::Relaxed) {
            return;
        }
        if C::IS_ON_HEAP && state.looks == 0 {
            // SAFETY: the copy is never dropped, and is used only to reach the elements, which lie on the
            // heap. No reference to them exists: see the module's notes. The lock keeps new looks out.
            let mut same = std::mem::ManuallyDrop::new(unsafe { std::ptr::read(container) });
            Self::land_unique(&mut same, &mut state);
        } else {
            let mut shadow = container.copied();
            Self::land_unique(&mut shadow, &mut state);
            // SAFETY: nothing reads it until the flag is set.
            unsafe { *this.shadow.get() = Some(shadow) };
        }
        this.has_landed.store(true, Ordering::Release);
    }
}

impl<C> Deref for Managed<C> {
    type Target = C;

    #[inline(always)]
    fn deref(&self) -> &C {
        /// # Safety
        /// As for [`Pending::land`].
        #[cold]
        #[inline(never)]
        unsafe fn land<C>(container: &C, pending: &Pending<C>) {
            // SAFETY: the caller's promise.
            unsafe { pending.land(container) };
            SEEN.with(|seen| seen[pending.slot()].set(pending.number));
        }
        let Some(pending) = &self.pending else {
            return &self.value;
        };
        if self.owner == thread_mark() {
            if pending.is_unseen.get() {
                // SAFETY: transfers are pending in this container, which is then a `Storage` and holds no cell.
                unsafe { header_copy::with(&self.value, |container| land(container, pending)) };
            }
            // Outside the branch, this tells the compiler that a loop takes the branch only once.
            pending.is_unseen.set(false);
        } else if SEEN.with(|seen| seen[pending.slot()].get()) != pending.number {
            // SAFETY: transfers are pending in this container, which is then a `Storage` and holds no cell.
            unsafe { header_copy::with(&self.value, |container| land(container, pending)) };
        }
        // SAFETY: this thread has seen that all has landed, after which the shadow never changes.
        let shadow = unsafe { &*pending.shadow.get() };
        shadow.as_ref().unwrap_or(&self.value)
    }
}

impl<C> DerefMut for Managed<C> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut C {
        self.settle();
        &mut self.value
    }
}
