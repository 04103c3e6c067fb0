//! Persistent sends and receives.

use mdmp_engine::collective::Problem;
use mdmp_engine::{Label, Transfer};

use super::Persistent;
use super::init::{length, member, refusal};
use super::request::{Reusable, Work};
use super::store::Store;
use crate::comm::{Comm, Origin, Peer, Sender, TagFilter};
use crate::element::{Element, datatype};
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
        let make = || -> Result<_, Problem> {
            let action = match to.peer() {
                None => Work::Nothing,
                Some(to) => {
                    let envelope = self.envelope(member(self, to, "to")?, tag, label);
                    Work::Send(
                        Transfer::new(envelope, to as u32, datatype::<T>(), label),
                        length::<T>(len)?,
                    )
                }
            };
            let (input, output) = (Store::of::<T>(len)?, Store::of::<T>(0)?);
            Ok(Reusable::transfer(self, label, action, input, output))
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
                None => Work::Nothing,
                Some(pattern) => Work::Receive(
                    Transfer::new(pattern, named as u32, datatype::<T>(), label),
                    length::<T>(len)?,
                ),
            };
            let (input, output) = (Store::of::<T>(0)?, Store::of::<T>(len)?);
            Ok(Reusable::transfer(self, label, action, input, output))
        };
        make().map(Persistent::new).map_err(refusal(label))
    }
}
