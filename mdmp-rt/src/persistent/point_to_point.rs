//! Persistent sends and receives.

use mdmp_engine::Label;

use super::Persistent;
use super::init::member;
use super::request::Reusable;
use crate::comm::{Comm, Direction, Origin, Peer, TagFilter};
use crate::element::Element;
use crate::error::Result;

impl Comm {
    /// A send of `len` elements, from its input. Each start is like a `send!`, and matches a `recv!`
    /// as well as a persistent receive. No other rank takes part in making it.
    ///
    /// # Errors
    /// If there is no such rank, or no memory for the buffer.
    #[track_caller]
    pub fn send_init<T: Element>(
        &self,
        len: usize,
        to: impl Peer,
        tag: u32,
    ) -> Result<Persistent<T>> {
        let label = Label::here("send_init");
        let to = to.origin().rank();
        let request = member(self, to.unwrap_or(0), "to").and_then(|_| {
            let peer = to.map(|to| (self.envelope(to, tag, label), to));
            Reusable::transfer::<T>(self, label, Direction::Send, peer, len)
        });
        Persistent::new(label, request)
    }

    /// A receive of `len` elements, into its output. Each start is like a `recv!`, and
    /// [`status`](Persistent::status) says what its wildcards matched.
    ///
    /// # Errors
    /// If there is no such rank, or no memory for the buffer.
    #[track_caller]
    pub fn recv_init<T: Element>(
        &self,
        len: usize,
        from: impl Origin,
        tag: impl TagFilter,
    ) -> Result<Persistent<T>> {
        let (label, from) = (Label::here("recv_init"), from.origin());
        let request = member(self, from.rank().unwrap_or(0), "from").and_then(|named| {
            let peer = self.pattern(from, tag.tag(), label).map(|it| (it, named));
            Reusable::transfer::<T>(self, label, Direction::Receive, peer, len)
        });
        Persistent::new(label, request)
    }
}
