//! `send!`.

use std::borrow::Cow;

use super::hoist::{Direction, Hoist};
use super::{Request, envelope};
use crate::buffer::Input;
use crate::comm::{Comm, Peer, handle};
use crate::element::{Element, Scalar};
use crate::engine::{Channel, Envelope, Key, Label};

/// The arguments of a send.
#[must_use]
pub struct SendCall {
    comm: Comm,
    to: Option<usize>,
    tag: u32,
    label: Label,
}

/// Describes a send. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn send(comm: &Comm, to: impl Peer, tag: u32) -> SendCall {
    SendCall {
        comm: handle(comm),
        to: to.peer(),
        tag,
        label: Label::here("send!"),
    }
}

impl SendCall {
    /// Names the call in reports.
    #[inline]
    pub(crate) fn called(mut self, what: &'static str) -> Self {
        self.label.what = what;
        self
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
    #[inline]
    #[track_caller]
    pub unsafe fn start<T: Element>(self, input: Input<'_, T>) -> Request<'_> {
        let op = self
            .envelope(input.lone.scalar::<T>())
            .and_then(|envelope| {
                let mut core = self.comm.engine().enter_batch();
                // SAFETY: the request borrows or owns the data until the send is done.
                unsafe { core.send(&envelope, input.bytes(), input.message_len()) }
            });
        let request = Request::new(self.comm, op);
        match input.data {
            Cow::Owned(packed) if op.is_some() => request.then(move |_| drop(packed)),
            _ => request,
        }
    }

    /// Sends a copy, which needs no wait.
    #[inline]
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn start_copied<T: Element>(self, input: Input<'_, T>) {
        if let Some(envelope) = self.envelope(input.lone.scalar::<T>()) {
            let mut core = self.comm.engine().enter_batch();
            core.send_copy(&envelope, input.bytes(), input.message_len());
        }
    }

    /// Whether the peer exists, so that starting early cannot fail early.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.to.is_none_or(|to| to < self.comm.size())
    }

    /// Marks the next start as hoisted, until the guard is dropped where the send is written.
    pub fn hoist(&self) -> Hoist {
        let key = self.to.map(|to| self.key(to));
        Hoist::new(&self.comm, Direction::Send, key, self.label)
    }

    #[inline]
    fn key(&self, to: usize) -> Key {
        let peer = self.comm.resolve(to, "to", self.label);
        Key::new(
            self.comm.context(Channel::PointToPoint),
            Some(peer),
            Some(self.tag),
        )
    }

    #[inline]
    fn envelope(&self, scalar: &'static Scalar) -> Option<Envelope> {
        let to = self.to?;
        let key = self.key(to);
        self.comm.0.hoists.check_send(&self.comm, key, self.label);
        Some(envelope(scalar, key, to, self.label))
    }
}
