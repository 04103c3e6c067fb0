//! `send!`.

use mdmp_engine::Label;

use crate::buffer::{Buffer, Input};
use crate::comm::{Comm, Direction, Hoist, Outgoing, Peer, handle};
use crate::element::Element;
use crate::request::{Region, Starter, Unstarted};

/// The arguments of a send.
#[must_use]
pub struct SendCall {
    comm: Comm,
    outgoing: Outgoing,
}

/// Describes a send. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn send(comm: &Comm, to: impl Peer, tag: u32) -> SendCall {
    let (outgoing, comm) = (Outgoing::new(&"send!", to, tag), handle(comm));
    SendCall { comm, outgoing }
}

impl SendCall {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn of<'a, T: Element>(
        self,
        input: Input<'a, T>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        let Self { comm, outgoing } = self;
        Unstarted::new(
            comm,
            #[inline(always)]
            move |starter| starter.send(outgoing, input),
        )
    }

    /// Sends, and returns once the buffer is free again.
    #[inline]
    #[track_caller]
    pub fn run<T: Element>(self, input: Input<'_, T>) {
        self.of(input).run();
    }

    /// Sends a copy, which needs no wait.
    #[inline(always)]
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn start_copied<T: Element>(self, input: Input<'_, T>) {
        self.comm.engine().assert_can_enter();
        let (datatype, len) = (input.lone.datatype::<T>(), input.message_len());
        (self.comm).send_copy(self.outgoing, datatype, input.bytes(), len);
    }

    /// What a report about it needs.
    pub(crate) fn site(&self) -> (Comm, Label) {
        (handle(&self.comm), self.outgoing.caller.label())
    }

    /// Whether the peer exists, so that starting early cannot fail early.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.outgoing.to.is_none_or(|to| to < self.comm.size())
    }

    /// Marks the next start as hoisted, until the guard is dropped where the send is written.
    pub fn hoist(&self) -> Hoist {
        let Outgoing { to, tag, caller } = self.outgoing;
        let envelope = to.map(|to| self.comm.envelope(to, tag as u32, caller.label()));
        Hoist::new(&self.comm, Direction::Send, envelope, caller.label())
    }
}

impl<'buf> Region<'buf> {
    /// Registers a send. Peers, tags and buffers are those of `send!`.
    #[inline]
    #[track_caller]
    pub fn send<M, B: Buffer<M> + ?Sized>(&self, buffer: &'buf B, to: impl Peer, tag: u32) {
        let to = Outgoing::new(&"Region::send", to, tag);
        self.start(
            #[inline(always)]
            |starter| starter.send(to, buffer.input()),
        );
    }
}
