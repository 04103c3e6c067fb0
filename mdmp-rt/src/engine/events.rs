//! Tells the observer what the engine does. Without one, each hook is a test and a branch.
//!
//! The short cuts tell it nothing, so an observed engine forms no habits and takes none.

use super::envelope::{Context, Envelope, Label};
use super::inbox::Notice;
use super::operation::OpId;
use super::outbox::LinkId;
use super::state::Core;
use crate::observe::{Event, Message};

impl Core {
    #[inline(always)]
    pub(super) fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    #[inline(always)]
    pub(super) fn note<'a>(&mut self, event: impl FnOnce(&Self) -> Event<'a>) {
        #[cold]
        #[inline(never)]
        fn note<'a>(core: &mut Core, event: impl FnOnce(&Core) -> Event<'a>) {
            let event = event(core);
            if let Some(observer) = &mut core.observer {
                observer.note(event);
            }
        }
        if self.is_observed() {
            note(self, event);
        }
    }

    /// Counts a call that is neither one message nor one task.
    #[inline(always)]
    pub(crate) fn note_call(&mut self, label: Label) {
        self.note(move |_| Event::Called(label));
    }

    /// Counts data that travels in no message: through shared memory, a heap or MPI's own calls.
    #[inline(always)]
    pub(crate) fn note_data(&mut self, label: Label, sent: usize, received: usize) {
        if sent > 0 || received > 0 {
            self.note(move |_| Event::Moved {
                label,
                sent,
                received,
            });
        }
    }

    #[inline(always)]
    pub(crate) fn label_of(&self, op: OpId) -> Label {
        self.ops[op.0].envelope.label
    }

    #[inline(always)]
    pub(super) fn note_start(&mut self, op: OpId) {
        self.note(move |core| Event::Started(op.0, core.ops[op.0].envelope.label));
    }

    #[inline(always)]
    pub(super) fn note_finish(&mut self, op: OpId) {
        self.note(move |core| Event::Finished(op.0, core.ops[op.0].envelope.label));
    }

    #[cold]
    pub(super) fn note_receive(&mut self, op: OpId, envelope: &Envelope) {
        let Envelope { key, label, .. } = *envelope;
        if key.context.is_point_to_point() {
            self.note_call(label);
        }
        self.note(|_| Event::Started(op.0, label));
    }

    /// The message's record has just been gathered.
    #[cold]
    pub(super) fn note_sent(&mut self, link: LinkId, envelope: &Envelope, bytes: usize) {
        self.habits = Default::default();
        let Envelope { key, label, .. } = *envelope;
        // A heap's accesses are counted where they start, and the rest is the engine's own talk.
        if key.context == Context::REMOTE {
            return;
        }
        let tag = key.tag().filter(|_| key.context.is_point_to_point());
        if tag.is_some() {
            self.note_call(label);
        }
        let link = self.outbox.get(link);
        link.observed_sent += 1;
        let message = Message {
            label,
            peer: key.peer,
            tag,
            bytes,
            number: link.observed_sent,
        };
        let frame = link.frames;
        self.note(|_| Event::Sent(message, frame));
    }

    /// Numbers a message as its sender did.
    #[cold]
    pub(super) fn number(&mut self, notice: &mut Notice) {
        let link = self.outbox.link(notice.key.peer, &*self.transport);
        let link = self.outbox.get(link);
        link.observed_arrived += 1;
        notice.number = link.observed_arrived;
    }

    #[inline(always)]
    pub(super) fn note_match(&mut self, op: OpId, notice: &Notice) {
        self.note(move |core| {
            let Envelope { label, scalar, .. } = core.ops[op.0].envelope;
            let key = notice.key;
            Event::Matched(Message {
                label,
                peer: key.peer,
                tag: key.tag().filter(|_| key.context.is_point_to_point()),
                bytes: scalar.bytes(notice.len),
                number: notice.number,
            })
        });
    }
}
