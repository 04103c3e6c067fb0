//! Persistent sends and receives.

use super::Persistent;
use super::init::{length, member, refusal};
use super::request::{Action, Reusable};
use super::store::Store;
use crate::collective::Problem;
use crate::comm::{Comm, Origin, Peer, Sender, TagFilter};
use crate::element::{Element, Scalar};
use crate::engine::{Channel, Key, Label};
use crate::error::Result;
use crate::transfer::envelope;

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
        let make = || -> Result<_, Problem> {
            let action = match to.peer() {
                None => Action::Nothing,
                Some(to) => {
                    let peer = self.address(member(self, to, "to")?).rank;
                    let key = Key::new(self.context(Channel::PointToPoint), Some(peer), Some(tag));
                    Action::Send(
                        envelope(Scalar::of::<T>(), key, to, label),
                        length::<T>(len)?,
                    )
                }
            };
            let (input, output) = (Store::of::<T>(len)?, Store::of::<T>(0)?);
            Ok(Reusable::new(self, label, action, Some(input), output))
        };
        make().map(Persistent::new).map_err(refusal(label))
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
        let label = Label::here("recv_init");
        let make = || -> Result<_, Problem> {
            let named = match from.origin() {
                Sender::Rank(from) => member(self, from, "from")?,
                Sender::Nobody | Sender::Anybody => 0,
            };
            let action = match self.pattern(from.origin(), tag.tag(), label) {
                None => Action::Nothing,
                Some(key) => Action::Receive(
                    envelope(Scalar::of::<T>(), key, named, label),
                    length::<T>(len)?,
                ),
            };
            let (input, output) = (Store::of::<T>(0)?, Store::of::<T>(len)?);
            Ok(Reusable::new(self, label, action, Some(input), output))
        };
        make().map(Persistent::new).map_err(refusal(label))
    }
}
