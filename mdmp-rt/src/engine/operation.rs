//! An operation between its start and its wait.

use super::early::Early;
use super::envelope::{Context, Envelope, Key, Label};
use super::task::TaskId;
use crate::bytes::{Byte, Bytes, Span};
use crate::element::{Element, Scalar, unit};
use crate::transport::Rank;

/// Names an operation until its owner collects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpId(pub(super) usize);

pub(super) struct Op {
    pub(super) envelope: Envelope,
    pub(super) role: Role,
    pub(super) done: bool,
    /// Whether its owner has left it to be forgotten when done.
    pub(super) detached: bool,
    /// Whether a use of a heap must wait for it.
    pub(super) is_moved: bool,
    /// The collective that this is a step of, which collects it.
    pub(super) parent: Option<TaskId>,
    pub(super) arrival: Arrival,
    /// The message, where it did not go straight to its place.
    pub(super) heap: Bytes,
}

pub(super) enum Role {
    Send,
    Receive(Landing, Early),
    /// With the number of its receives that have no message yet.
    Bundle(usize),
    Task,
}

/// What a receive matched.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrival {
    pub(crate) source: Rank,
    pub(crate) tag: u32,
    pub(crate) len: usize,
}

/// The lengths that a receive accepts.
#[derive(Clone, Copy)]
pub(crate) enum Length {
    Exactly(usize),
    MultipleOf(usize),
}

/// Where a receive puts its message.
#[derive(Clone, Copy)]
pub(crate) enum Landing {
    /// Memory that is exactly as long as the message.
    Memory(*mut Byte, usize),
    Vector(*mut (), &'static VectorOps),
    /// A pooled buffer, which the owner reads when it collects the receive.
    Heap(Length),
}

/// How to fill a `Vec` of a type that the engine does not know.
pub(crate) struct VectorOps {
    unit: usize,
    make_room: unsafe fn(*mut (), usize) -> *mut Byte,
    set_len: unsafe fn(*mut (), usize),
}

impl Landing {
    /// Lands in `vec`, which this empties.
    pub(crate) fn vector<T: Element>(vec: &mut Vec<T>) -> Self {
        unsafe fn make_room<T: Element>(vec: *mut (), len: usize) -> *mut Byte {
            // SAFETY: see `Landing::room`.
            let vec = unsafe { &mut *vec.cast::<Vec<T>>() };
            vec.reserve(len / unit::<T>());
            vec.as_mut_ptr().cast()
        }
        unsafe fn set_len<T: Element>(vec: *mut (), len: usize) {
            // SAFETY: see `Landing::filled`.
            unsafe { (*vec.cast::<Vec<T>>()).set_len(len / unit::<T>()) };
        }
        vec.clear();
        let ops = &const {
            VectorOps {
                unit: unit::<T>(),
                make_room: make_room::<T>,
                set_len: set_len::<T>,
            }
        };
        Self::Vector(std::ptr::from_mut(vec).cast(), ops)
    }

    #[inline]
    pub(super) fn length(&self) -> Length {
        match *self {
            Self::Memory(_, len) => Length::Exactly(len),
            Self::Vector(_, ops) => Length::MultipleOf(ops.unit),
            Self::Heap(length) => length,
        }
    }

    /// The user's memory for a message of length `len` that occupies `bytes`, if it goes there.
    ///
    /// # Safety
    /// The receive is in flight, and accepts `len`.
    #[inline]
    pub(super) unsafe fn room(&self, len: usize, bytes: usize) -> Option<Span> {
        let ptr = match *self {
            Self::Memory(ptr, _) => ptr,
            // SAFETY: the vector is lent to the receive, and `ops` was made for its type.
            Self::Vector(vec, ops) => unsafe { (ops.make_room)(vec, len) },
            Self::Heap(_) => return None,
        };
        Some(Span { ptr, len: bytes })
    }

    /// # Safety
    /// The receive is in flight, and its room for `len` holds valid values.
    #[inline]
    pub(super) unsafe fn filled(&self, len: usize) {
        if let Self::Vector(vec, ops) = *self {
            // SAFETY: the caller's promise.
            unsafe { (ops.set_len)(vec, len) };
        }
    }
}

impl Length {
    #[inline]
    pub(super) fn accepts(self, len: usize) -> bool {
        match self {
            Self::Exactly(expected) => len == expected,
            Self::MultipleOf(unit) => len.is_multiple_of(unit),
        }
    }
}

impl Op {
    pub(super) fn vacant() -> Self {
        let envelope = Envelope {
            key: Key::new(Context(0), None, None),
            named_peer: 0,
            signature: 0,
            scalar: Scalar::of::<()>(),
            label: Label::here(""),
        };
        Self {
            done: true,
            ..Self::new(&envelope, Role::Task, None)
        }
    }

    #[inline(always)]
    pub(super) fn new(envelope: &Envelope, role: Role, parent: Option<TaskId>) -> Self {
        Self {
            envelope: *envelope,
            role,
            done: false,
            detached: false,
            is_moved: false,
            parent,
            arrival: Arrival::default(),
            heap: Bytes::new(),
        }
    }

    #[inline]
    pub(super) fn landing(&self) -> Landing {
        match self.role {
            Role::Receive(landing, _) => landing,
            _ => unreachable!("only receives are matched"),
        }
    }
}
