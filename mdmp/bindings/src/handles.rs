//! The objects that the program holds by number.
//!
//! A handle has its kind, its slot, and a count of the objects that the slot has had. So one that is null, stale or of another
//! kind is noticed. Each thread has its own table, and so knows none of another's handles.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use crate::call::{Outcome, refuse};

/// Any of the header's handles but `mdmp_handle`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Id(u64);

const KINDS: [&str; 7] = [
    "a communicator",
    "a token",
    "a region",
    "a persistent request",
    "a layout",
    "a plan",
    "a heap",
];

pub struct Table<T> {
    /// Each with the handle that it has, or last had.
    slots: Vec<(Id, Option<T>)>,
    vacant: Vec<u32>,
}

/// It is never dropped: by the end of its thread, MPI is gone.
pub type Shelf<T> = ManuallyDrop<RefCell<Table<T>>>;

pub const fn shelf<T>() -> Shelf<T> {
    ManuallyDrop::new(RefCell::new(Table {
        slots: Vec::new(),
        vacant: Vec::new(),
    }))
}

/// An object that has handles.
pub trait Held: Sized {
    /// Its place in `KINDS`.
    const KIND: u64;

    fn with_table<R>(work: impl FnOnce(&mut Table<Self>) -> R) -> R;

    #[inline(always)]
    fn keep(self) -> Id {
        Self::with_table(|table| {
            let slot = table.vacant.pop().unwrap_or_else(|| {
                table
                    .slots
                    .push((Id((table.slots.len() as u64) << 4 | (Self::KIND + 1)), None));
                table.slots.len() as u32 - 1
            });
            let (id, object) = &mut table.slots[slot as usize];
            (id.0, *object) = (id.0.wrapping_add(1 << 32), Some(self));
            *id
        })
    }

    /// `work` must not use another object of this kind.
    #[inline(always)]
    fn with<R>(id: Id, work: impl FnOnce(&mut Self) -> Outcome<R>) -> Outcome<R> {
        Self::with_table(
            #[inline(always)]
            |table| match table.slots.get_mut(id.slot()) {
                Some((known, Some(object))) if *known == id => work(object),
                _ => id.refuse(Self::KIND),
            },
        )
    }

    #[inline(always)]
    fn take(id: Id) -> Outcome<Self> {
        Self::with_table(|table| {
            let slot = table.slots.get_mut(id.slot()).filter(|it| it.0 == id);
            let Some(object) = slot.and_then(|it| it.1.take()) else {
                return id.refuse(Self::KIND);
            };
            table.vacant.push(id.slot() as u32);
            Ok(object)
        })
    }

    /// Makes every handle stale.
    fn drop_all() {
        for id in Self::with_table(|table| Vec::from_iter(table.slots.iter().map(|it| it.0))) {
            drop(Self::take(id));
        }
    }
}

/// For objects of which a call may need two.
pub fn share<T>(id: Id) -> Outcome<Rc<T>>
where
    Rc<T>: Held,
{
    Rc::with(id, |it| Ok(Rc::clone(it)))
}

macro_rules! held {
    ($kind:literal: $type:ty) => {
        impl $crate::handles::Held for $type {
            const KIND: u64 = $kind;

            #[inline(always)]
            fn with_table<R>(work: impl FnOnce(&mut $crate::handles::Table<Self>) -> R) -> R {
                thread_local!(static TABLE: $crate::handles::Shelf<$type> = const { $crate::handles::shelf() });
                TABLE.with(#[inline(always)] |table| work(&mut table.borrow_mut()))
            }
        }
    };
}
pub(crate) use held;

impl Id {
    pub const NULL: Self = Self(0);

    /// Its place in `KINDS`, if it is a handle.
    pub fn kind(self) -> u64 {
        (self.0 & 0xf).wrapping_sub(1)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (self.0 as u32 >> 4) as usize
    }

    #[cold]
    fn refuse<T>(self, kind: u64) -> Outcome<T> {
        let wanted = KINDS[kind as usize];
        match KINDS.get(self.kind() as usize) {
            _ if self == Self::NULL => {
                refuse(format_args!("needs {wanted}, but is given a null handle."))
            }
            Some(&other) if other != wanted => refuse(format_args!(
                "needs {wanted}, but is given the handle of {other}."
            )),
            _ => refuse(format_args!(
                "needs {wanted}, but is given a stale handle: it has been freed or waited for, was never set, or is another thread's."
            )),
        }
    }
}
