//! `recv!`.

use std::marker::PhantomData;

use super::hoist::{Direction, Hoist};
use super::request::{Matched, Pending};
use super::{Request, envelope};
use crate::buffer::{Output, Place};
use crate::bytes::Span;
use crate::comm::{Comm, Origin, Sender, TagFilter, handle};
use crate::element::{Element, Scalar, unit};
use crate::engine::{Envelope, Label, Landing, Length};

/// The arguments of a receive.
#[must_use]
pub struct RecvCall<'s> {
    comm: Comm,
    from: Sender,
    tag: Option<u32>,
    label: Label,
    matched: Matched<'s>,
}

/// Describes a receive. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn recv(comm: &Comm, from: impl Origin, tag: impl TagFilter) -> RecvCall<'static> {
    RecvCall {
        comm: handle(comm),
        from: from.origin(),
        tag: tag.tag(),
        label: Label::here("recv!"),
        matched: Matched::default(),
    }
}

impl<'s> RecvCall<'s> {
    /// Names the call in reports.
    #[inline]
    pub(crate) fn called(mut self, what: &'static str) -> Self {
        self.label.what = what;
        self
    }

    /// Has the wait write the sender's rank.
    #[inline]
    pub fn source(mut self, source: &'s mut usize) -> Self {
        self.matched.source = Some(source);
        self
    }

    /// Has the wait write the message's tag.
    #[inline]
    pub fn got_tag(mut self, tag: &'s mut u32) -> Self {
        self.matched.tag = Some(tag);
        self
    }

    /// Receives.
    #[inline]
    #[track_caller]
    pub fn run<T: Element>(self, output: Output<'_, T>) {
        // SAFETY: the request is waited for at once.
        unsafe { self.start(output) }.wait();
    }

    /// Starts the receive into the user's own memory.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    #[track_caller]
    pub unsafe fn start<'a, T: Element>(self, output: Output<'a, T>) -> Request<'a>
    where
        's: 'a,
    {
        let scalar = output.lone.scalar::<T>();
        let landing = match output.place {
            Place::Slice(slice) => {
                let len = slice.len().saturating_mul(unit::<T>());
                Landing::Memory(Span::writing(slice).ptr, len)
            }
            Place::Resize(vec) => Landing::vector(vec),
            #[cfg(feature = "ndarray")]
            Place::Strided(_) => {
                // SAFETY: the heap is the engine's own.
                let request = unsafe { self.post(scalar, Landing::Heap(length(&output))) };
                let count = output.count();
                // SAFETY: the engine has checked the message's type, length and values.
                return request.then(move |bytes| unsafe { output.fill(bytes, count) });
            }
        };
        // SAFETY: the request borrows the memory until the receive is done.
        unsafe { self.post(scalar, landing) }
    }

    /// # Safety
    /// As for [`Core::receive`](crate::engine::Core::receive), with the request as the guard.
    #[inline]
    #[track_caller]
    unsafe fn post(self, scalar: &'static Scalar, landing: Landing) -> Request<'s> {
        let op = self.envelope(scalar).map(|envelope| {
            // SAFETY: the caller's promise.
            unsafe { self.comm.engine().enter_batch().receive(&envelope, landing) }
        });
        Request::new(self.comm, op).reporting(self.matched)
    }

    /// Starts the receive into a pooled buffer, for an output of this one's length.
    #[inline]
    #[track_caller]
    pub fn stage<T: Element>(self, output: &Output<'_, T>) -> Staged<'s, T> {
        let op = self.envelope(output.lone.scalar::<T>()).map(|envelope| {
            let mut core = self.comm.engine().enter_batch();
            // SAFETY: the heap is the engine's own.
            unsafe { core.receive(&envelope, Landing::Heap(length(output))) }
        });
        Staged {
            pending: Pending::new(self.comm, op),
            matched: self.matched,
            element: PhantomData,
        }
    }

    /// Whether the peer exists, so that starting early cannot fail early.
    #[inline]
    pub fn is_valid(&self) -> bool {
        !matches!(self.from, Sender::Rank(from) if from >= self.comm.size())
    }

    /// Marks the next start as hoisted, until the guard is dropped where the receive is written.
    pub fn hoist(&self) -> Hoist {
        let pattern = self.comm.pattern(self.from, self.tag, self.label);
        Hoist::new(&self.comm, Direction::Receive, pattern, self.label)
    }

    #[inline]
    fn envelope(&self, scalar: &'static Scalar) -> Option<Envelope> {
        let pattern = self.comm.pattern(self.from, self.tag, self.label)?;
        self.comm
            .0
            .hoists
            .check_receive(&self.comm, pattern, self.label);
        let named = if let Sender::Rank(from) = self.from {
            from
        } else {
            0
        };
        Some(envelope(scalar, pattern, named, self.label))
    }
}

#[inline]
fn length<T: Element>(output: &Output<'_, T>) -> Length {
    output
        .message_len()
        .map_or(Length::MultipleOf(unit::<T>()), Length::Exactly)
}

/// A receive that lands in a pooled buffer. Dropping it waits, and discards the message.
#[must_use = "the message reaches its place only through `wait_into`"]
pub struct Staged<'s, T> {
    pending: Pending,
    matched: Matched<'s>,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> Staged<'_, T> {
    /// Waits, and copies the message to `output`, which must be as long as it was at the start.
    #[inline]
    #[track_caller]
    pub fn wait_into(mut self, output: Output<'_, T>) {
        if self.is_null() {
            if let Place::Resize(vec) = output.place {
                vec.clear();
            }
            self.pending.wait(|_, _| ());
            return;
        }
        let arrival = self.pending.wait(|arrival, bytes| {
            // SAFETY: the engine has checked the message's type and values.
            unsafe { output.fill(bytes, arrival.len / unit::<T>()) };
            arrival
        });
        if let Some(arrival) = arrival {
            self.matched.write(&self.pending.comm, arrival);
        }
    }

    /// Whether a wait would return at once. It does not poll.
    #[inline]
    pub fn test(&self) -> bool {
        self.pending.test()
    }

    /// Whether the receive is from nobody.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.pending.is_null()
    }
}
