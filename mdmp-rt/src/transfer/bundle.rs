//! Receives that a loop or a region issues in numbers, joined so that they cost one wait.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Request;
use crate::bytes::{Byte, Bytes, Span};
use crate::comm::{Comm, handle};
use crate::engine::{Core, Habit, OpId};

/// The room of one bundle of staged receives.
const ROOM: usize = 32 << 10;

/// A receive with a named peer and tag, which may join others like it.
#[derive(Clone, Copy)]
pub(crate) struct Member<'c> {
    pub(super) comm: &'c Comm,
    pub(super) habit: Habit,
    pub(super) tag: u32,
}

impl Member<'_> {
    /// Receives into `room` as part of `last`, or else of a new bundle. Returns the one that took it.
    ///
    /// # Safety
    /// `last` is an uncollected operation of this engine. The room is that bundle's until it is done.
    #[inline(always)]
    pub(crate) unsafe fn join(self, last: OpId, room: Span) -> Option<OpId> {
        let Self { comm, habit, tag } = self;
        comm.engine().in_batch(
            #[inline(always)]
            // SAFETY: the caller's promise.
            |core| unsafe {
                let extended = core.extend_bundle(last, habit, tag, room).map(|()| last);
                extended.or_else(|| core.begin_bundle(habit, tag, room.len, |_| room.ptr))
            },
        )
    }

    /// Stages a receive of `len` bytes in the bundle of `last`, or else in a new one.
    #[inline(always)]
    pub(super) fn stage<T>(self, last: Option<&Share<T>>, len: usize) -> Option<Share<T>> {
        if let Some(share) = last.and_then(|last| self.extend(&last.bundle, len)) {
            return Some(share);
        }
        Some(Share::new(self.begin(len)?, 0, len))
    }

    #[inline(always)]
    fn extend<T>(self, bundle: &Rc<Bundle>, len: usize) -> Option<Share<T>> {
        let (op, start) = (bundle.op.get()?, bundle.used.get());
        if len > ROOM - start || !Rc::ptr_eq(&bundle.comm.0, &self.comm.0) {
            return None;
        }
        self.comm.engine().in_batch(
            #[inline(always)]
            // SAFETY: the bundle waits before it frees its room, and hands out each part once.
            |core| unsafe {
                core.extend_bundle(op, self.habit, self.tag, bundle.room.part(start, len))
            },
        )?;
        bundle.used.set(start + len);
        Some(Share::new(Rc::clone(bundle), start, len))
    }

    #[inline(never)]
    fn begin(self, len: usize) -> Option<Rc<Bundle>> {
        let mut storage = Bytes::new();
        let op = self.comm.engine().in_batch(|core| {
            let room = |core: &mut Core| {
                storage = core.blank(ROOM.max(len));
                storage.as_mut_ptr()
            };
            // SAFETY: the storage goes into the bundle, which waits before it frees it.
            unsafe { core.begin_bundle(self.habit, self.tag, len, room) }
        })?;
        let bundle = Bundle {
            comm: handle(self.comm),
            op: Cell::new(Some(op)),
            used: Cell::new(len),
            room: Span {
                ptr: storage.as_mut_ptr(),
                len: ROOM,
            },
            storage,
        };
        self.comm.engine().note_moved(Some(op));
        Some(Rc::new(bundle))
    }
}

struct Bundle {
    comm: Comm,
    /// `None` once it has been waited for.
    op: Cell<Option<OpId>>,
    used: Cell<usize>,
    room: Span,
    storage: Bytes,
}

impl Drop for Bundle {
    fn drop(&mut self) {
        drop(Request::new(handle(&self.comm), self.op.take()));
        self.comm
            .engine()
            .recycle(std::mem::take(&mut self.storage));
    }
}

/// One staged receive of a bundle.
pub(crate) struct Share<T> {
    bundle: Rc<Bundle>,
    start: usize,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> Share<T> {
    #[inline(always)]
    fn new(bundle: Rc<Bundle>, start: usize, len: usize) -> Self {
        Self {
            bundle,
            start,
            len,
            element: PhantomData,
        }
    }

    /// Waits for the whole bundle, and returns this receive's message.
    #[inline(always)]
    #[track_caller]
    pub(super) fn wait(&self) -> &[Byte] {
        let bundle = &*self.bundle;
        if bundle.op.get().is_some() {
            bundle.wait();
        }
        let message = bundle.room.part(self.start, self.len);
        // SAFETY: the bundle is complete, so nothing writes its room.
        unsafe { message.as_slice() }
    }

    pub(super) fn test(&self) -> bool {
        let Bundle { comm, op, .. } = &*self.bundle;
        op.get().is_none_or(|op| comm.engine().enter().is_done(op))
    }
}

impl Bundle {
    #[cold]
    #[track_caller]
    fn wait(&self) {
        if let Some(op) = self.op.get() {
            self.comm.engine().expect_free();
            self.comm.engine().complete(op, |_, _| ());
            // Only now: were the wait to unwind, no share may read its room.
            self.op.set(None);
        }
    }
}
