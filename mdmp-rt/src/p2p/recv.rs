//! `recv!`.

use std::collections::VecDeque;
use std::marker::PhantomData;

use mdmp_engine::{Datatype, Deferred, LONGEST_JOINED, Label, Landing, Length, RawRequest};

use super::joined::Joined;
use crate::buffer::{BufferMut, Input, Output, Place, Resizable, resizable};
use crate::comm::{Comm, Direction, Hoist, Incoming, Origin, Sender, TagFilter, handle};
use crate::element::{Element, Values, datatype, unit};
use crate::request::{Compound, LentVec, Matched, Region, Request, Starter, Unstarted};

/// The arguments of a receive.
#[must_use]
pub struct RecvCall<'s> {
    comm: Comm,
    incoming: Incoming,
    matched: Matched<'s>,
}

/// Describes a receive. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn recv(comm: &Comm, from: impl Origin, tag: impl TagFilter) -> RecvCall<'static> {
    RecvCall {
        incoming: Incoming::new(&"recv!", from, tag),
        comm: handle(comm),
        matched: Matched::default(),
    }
}

impl<'s> RecvCall<'s> {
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

    #[inline(always)]
    #[track_caller]
    pub(crate) fn of<T: Element>(
        self,
        output: Output<'s, T>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 's>)> {
        Unstarted::new(
            self.comm,
            #[inline(always)]
            move |starter| starter.receive(self.incoming, output, self.matched),
        )
    }

    /// Receives.
    #[inline]
    #[track_caller]
    pub fn run<T: Element>(self, output: Output<'_, T>) {
        self.of(output).run();
    }

    /// Starts the receive into the engine's memory, for an output of this one's length.
    #[inline(always)]
    #[track_caller]
    pub fn stage<T: Element>(self, output: &Output<'_, T>) -> Staged<'s, T> {
        self.stage_as(output.lone.datatype::<T>(), output.length())
    }

    /// The same for `len` values.
    #[track_caller]
    pub(crate) fn stage_values<T: Element>(self, len: usize) -> Staged<'s, T> {
        let length = Length::Exactly(len.saturating_mul(unit::<T>()));
        self.stage_as(datatype::<T>(), length)
    }

    #[inline(always)]
    #[track_caller]
    fn stage_as<T>(self, datatype: &'static Datatype, length: Length) -> Staged<'s, T> {
        self.comm.engine().assert_can_enter();
        let raw = (self.comm).receive(self.incoming, datatype, length, Landing::Buffer);
        let mut request = Request::new(self.comm, raw);
        request.report(self.matched);
        Staged(Stage::Own(request), PhantomData)
    }

    /// The length of its message, if that is short enough to share a wait with others.
    #[inline(always)]
    pub(crate) fn joinable_len<T: Element>(&self, output: &Output<'_, T>) -> Option<usize> {
        let is_plain =
            size_of::<T>() > 0 && self.matched.source.is_none() && self.matched.tag.is_none();
        match output.length() {
            Length::Exactly(len @ 1..=LONGEST_JOINED) if is_plain => {
                self.comm.joinable(self.incoming).map(|_| len)
            }
            _ => None,
        }
    }

    /// Stages such a receive as a part of the last of `joined`, or else as the first of a new one.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn stage_joined<T: Element>(
        self,
        joined: &mut VecDeque<Joined>,
        output: &Output<'_, T>,
        len: usize,
    ) {
        let (comm, datatype) = (&self.comm, output.lone.datatype::<T>());
        if !joined.back_mut().is_some_and(
            #[inline(always)]
            |it| it.add(comm, self.incoming, datatype, len),
        ) {
            comm.engine().assert_can_enter();
            joined.push_back(Joined::new(comm, self.incoming, datatype, len));
        }
    }

    #[inline]
    pub(crate) fn sender(&self) -> Sender {
        self.incoming.from
    }

    #[inline]
    pub(crate) fn has_peer(&self) -> bool {
        self.sender() != Sender::Nobody
    }

    /// What a report about it needs.
    pub(crate) fn site(&self) -> (Comm, Label) {
        (handle(&self.comm), self.incoming.caller.label())
    }

    /// Whether the peer exists, so that starting early cannot fail early.
    #[inline]
    pub fn is_valid(&self) -> bool {
        (self.sender().rank()).is_none_or(|from| from < self.comm.size())
    }

    /// Marks the next start as hoisted, until the guard is dropped where the receive is written.
    pub fn hoist(&self) -> Hoist {
        let Incoming { from, tag, caller } = self.incoming;
        let pattern = self.comm.pattern(from, tag, caller.label());
        Hoist::new(&self.comm, Direction::Receive, pattern, caller.label())
    }
}

impl<'buf> Region<'buf> {
    /// Registers a receive. The message must be as long as the buffer.
    #[inline]
    #[track_caller]
    pub fn recv<M, B: BufferMut<M> + ?Sized>(
        &self,
        buffer: &'buf mut B,
        from: impl Origin,
        tag: impl TagFilter,
    ) {
        let from = Incoming::new(&"Region::recv", from, tag);
        self.start(
            #[inline(always)]
            |starter| starter.receive(from, buffer.output(), Matched::default()),
        );
    }

    /// Registers a receive into a `Vec`, which takes the length of the message.
    #[inline]
    #[track_caller]
    pub fn recv_resize<M, B: Resizable<M> + ?Sized>(
        &self,
        vec: &'buf mut B,
        from: impl Origin,
        tag: impl TagFilter,
    ) {
        let from = Incoming::new(&"Region::recv_resize", from, tag);
        self.start(|starter| starter.receive(from, resizable(vec), Matched::default()));
    }
}

/// A receive that lands in the engine's memory. Dropping it waits, and discards the message.
#[must_use = "the message reaches its place only through `wait_into`"]
pub struct Staged<'s, T>(Stage<'s, T>, PhantomData<fn() -> T>);

enum Stage<'s, T> {
    Own(Request<'s>),
    Lent(Box<LentVec<T>>),
}

impl<T: Element> Staged<'_, T> {
    /// For a request whose buffer gets values of `T`.
    #[inline]
    pub(crate) fn new(comm: Comm, request: RawRequest) -> Self {
        Self(Stage::Own(Request::new(comm, Some(request))), PhantomData)
    }

    #[inline(always)]
    fn request(&self) -> &Request<'_> {
        match &self.0 {
            Stage::Own(request) => request,
            Stage::Lent(lent) => &lent.request,
        }
    }

    #[inline(always)]
    pub(crate) fn note_moved(&self) {
        self.request().note_moved();
    }

    /// Hands over the request of one that [`RecvCall::stage`] has started, unless it is from nobody.
    pub(crate) fn defer(self) -> Option<Deferred> {
        match self.0 {
            Stage::Own(request) => request.defer_or_wait(),
            Stage::Lent(_) => unreachable!("it has a request of its own"),
        }
    }

    /// Whether it holds the vector that it is for, so that its output is that vector's place.
    #[inline(always)]
    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.0, Stage::Lent(_))
    }

    /// Waits, and copies the message to `output`, which must be as long as it was at the start.
    #[inline(always)]
    #[track_caller]
    pub fn wait_into(self, mut output: Output<'_, T>) {
        match self.0 {
            Stage::Own(request) => {
                if request.is_null() && matches!(output.length(), Length::MultipleOf(_)) {
                    output.reborrow().fill(Values::of(&[]));
                }
                request.wait_reading(
                    #[inline(always)]
                    |status, bytes| output.fill(Values::received(bytes, status.len / unit::<T>())),
                );
            }
            Stage::Lent(lent) => match output.place {
                Place::Resize(vec) => *vec = lent.wait(),
                _ => unreachable!("a vector is put back where it was taken from"),
            },
        }
    }

    /// Whether a wait would return at once. It does not poll.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.request().is_done()
    }

    /// Whether the receive is from nobody.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(&self.0, Stage::Own(request) if request.is_null())
    }
}

/// A receive that has started while its buffer is still being read.
#[must_use]
pub struct Ahead<T>(Staged<'static, T>, Hoist);

impl RecvCall<'static> {
    /// Starts the receive into `vec` itself, which it takes until the wait.
    #[track_caller]
    pub(crate) fn lend<T: Element>(self, vec: &mut Vec<T>, resizes: bool) -> Staged<'static, T> {
        let lent = LentVec::receive(self.comm, self.incoming, std::mem::take(vec), resizes);
        Staged(Stage::Lent(Box::new(lent)), PhantomData)
    }

    /// Starts ahead of its written place, for the buffer that `input` reads.
    #[track_caller]
    pub fn ahead<T: Element>(self, input: &Input<'_, T>, resizes: bool) -> Ahead<T> {
        let length = match resizes {
            true => Length::MultipleOf(unit::<T>()),
            false => Length::Exactly(input.message_len()),
        };
        let hoist = self.hoist();
        Ahead(self.stage_as(input.lone.datatype::<T>(), length), hoist)
    }

    /// Takes over a receive that started ahead, or else starts it.
    #[inline]
    #[track_caller]
    pub(crate) fn resuming<'a, T: Element>(
        self,
        ahead: Option<Ahead<T>>,
        output: Output<'a, T>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(self.comm, move |starter| match ahead {
            Some(Ahead(staged, _hoist)) => starter.compound((staged, output)),
            None => starter.receive(self.incoming, output, self.matched),
        })
    }
}

impl<T: Element> Compound for (Staged<'_, T>, Output<'_, T>) {
    fn is_done(&self) -> bool {
        self.0.is_done()
    }

    fn note_moved(&self) {
        self.0.note_moved();
    }

    fn wait(self: Box<Self>) {
        self.0.wait_into(self.1);
    }
}
