//! `send!`.

use std::borrow::Cow;
use std::panic::Location;

use super::hoist::{Direction, Hoist};
use super::{Request, envelope, habit};
use crate::buffer::Input;
use crate::bytes::Byte;
use crate::comm::{Comm, Peer, handle};
use crate::element::{Element, Scalar};
use crate::engine::{Channel, Debts, Key, Label, OpId};

/// The arguments of a send.
#[must_use]
pub struct SendCall {
    comm: Comm,
    to: Option<usize>,
    /// A whole word: a copy that spans a narrow field and its padding stalls the processor.
    tag: u64,
    what: &'static str,
    at: &'static Location<'static>,
}

/// Describes a send. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn send(comm: &Comm, to: impl Peer, tag: u32) -> SendCall {
    SendCall {
        comm: handle(comm),
        to: to.peer(),
        tag: tag.into(),
        what: "send!",
        at: Location::caller(),
    }
}

impl SendCall {
    /// Names the call in reports.
    #[inline]
    pub(crate) fn called(mut self, what: &'static str) -> Self {
        self.what = what;
        self
    }

    fn label(&self) -> Label {
        Label::new(self.what, self.at)
    }

    /// Sends, and returns once the buffer is free again.
    #[inline]
    #[track_caller]
    pub fn run<T: Element>(self, input: Input<'_, T>) {
        // SAFETY: the request is waited for at once.
        unsafe { self.start(input) }.wait();
    }

    /// Starts the send from the user's own memory.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn start<T: Element>(self, input: Input<'_, T>) -> Request<'_> {
        // SAFETY: the request borrows or owns the data until the send is done.
        let op = unsafe { self.post(&input, false) };
        let request = Request::new(self.comm, op);
        match input.data {
            Cow::Owned(packed) if op.is_some() => request.then(move |_| drop(packed)),
            _ => request,
        }
    }

    /// Sends a copy, which needs no wait.
    #[inline(always)]
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn start_copied<T: Element>(self, input: Input<'_, T>) {
        // SAFETY: the data is copied.
        unsafe { self.post(&input, true) };
    }

    /// # Safety
    /// Unless it is `copied`, the data stays alive and unchanged until the operation is done.
    #[inline(always)]
    #[track_caller]
    unsafe fn post<T: Element>(&self, input: &Input<'_, T>, copied: bool) -> Option<OpId> {
        /// One copy of the code serves every call. Its arguments are scalars, since a struct that is
        /// copied just after it was written stalls the processor.
        #[expect(clippy::too_many_arguments)]
        #[track_caller]
        unsafe fn post(
            comm: &Comm,
            (to, tag): (usize, u32),
            what: &'static str,
            at: &'static Location<'static>,
            scalar: &'static Scalar,
            data: &[Byte],
            len: usize,
            copied: bool,
        ) -> Option<OpId> {
            let label = Label::new(what, at);
            let key = key(comm, to, tag, label);
            comm.0.hoists.check_send(comm, key, label);
            let (envelope, mut core) = (
                envelope(scalar, key, to, label),
                comm.engine().enter_batch(),
            );
            if copied {
                core.send_copy(&envelope, data, len);
                return None;
            }
            // SAFETY: the caller's promise.
            unsafe { core.send(&envelope, data, len) }
        }
        let (what, at, scalar) = (self.what, self.at, input.lone.scalar::<T>());
        if size_of::<T>() > 0
            && repeat(
                &self.comm,
                self.to?,
                self.tag as u32,
                at,
                scalar,
                input.bytes(),
            )
            .is_some()
        {
            return None;
        }
        // SAFETY: the caller's promise.
        unsafe {
            post(
                &self.comm,
                (self.to?, self.tag as u32),
                what,
                at,
                scalar,
                input.bytes(),
                input.message_len(),
                copied,
            )
        }
    }

    /// Whether the peer exists, so that starting early cannot fail early.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.to.is_none_or(|to| to < self.comm.size())
    }

    /// Marks the next start as hoisted, until the guard is dropped where the send is written.
    pub fn hoist(&self) -> Hoist {
        let key = self
            .to
            .map(|to| key(&self.comm, to, self.tag as u32, self.label()));
        Hoist::new(&self.comm, Direction::Send, key, self.label())
    }
}

#[inline(never)]
fn repeat(
    comm: &Comm,
    to: usize,
    tag: u32,
    at: &'static Location<'static>,
    scalar: &'static Scalar,
    data: &[Byte],
) -> Option<()> {
    let habit = habit(comm, to, at, scalar)?;
    Debts::GETS.settle();
    comm.engine().in_batch(
        #[inline(always)]
        |core| core.send_like_last(habit, tag, data),
    )
}

#[inline(always)]
fn key(comm: &Comm, to: usize, tag: u32, label: Label) -> Key {
    let peer = comm.resolve(to, "to", label);
    Key::new(comm.context(Channel::PointToPoint), Some(peer), Some(tag))
}
