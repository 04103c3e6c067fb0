//! `recv!`.

use std::panic::Location;

use super::bundle::{Member, Share};
use super::hoist::{Direction, Hoist};
use super::lent::Lent;
use super::request::{Compound, Matched};
use super::{Request, envelope, habit};
use crate::buffer::{Input, Output, Place};
use crate::bytes::{Byte, Span};
use crate::comm::{Comm, Origin, Sender, TagFilter, handle};
use crate::element::{Element, Scalar, unit};
use crate::engine::{Kept, Label, Landing, Length, OpId};

/// The arguments of a receive.
#[must_use]
pub struct RecvCall<'s> {
    comm: Comm,
    from: Sender,
    tag: Option<u32>,
    what: &'static str,
    at: &'static Location<'static>,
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
        what: "recv!",
        at: Location::caller(),
        matched: Matched::default(),
    }
}

impl<'s> RecvCall<'s> {
    /// Names the call in reports.
    #[inline]
    pub(crate) fn called(mut self, what: &'static str) -> Self {
        self.what = what;
        self
    }

    fn label(&self) -> Label {
        Label::new(self.what, self.at)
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
    #[inline(always)]
    #[track_caller]
    pub unsafe fn start<'a, T: Element>(self, output: Output<'a, T>) -> Request<'a>
    where
        's: 'a,
    {
        let scalar = output.lone.scalar::<T>();
        // SAFETY: the request borrows the memory until the receive is done. The engine checks the
        // type, length and values of what lands in its heap.
        unsafe {
            match output.place {
                Place::Slice(slice) => {
                    let memory = (
                        Span::writing(slice).ptr,
                        slice.len().saturating_mul(unit::<T>()),
                    );
                    let op = self.post(scalar, memory, in_memory);
                    self.into_request(op)
                }
                Place::Resize(vec) => {
                    let op = self.post(scalar, Landing::vector(vec), std::convert::identity);
                    self.into_request(op)
                }
                #[cfg(feature = "ndarray")]
                Place::Strided(_) => {
                    let (op, count) = (
                        self.post(scalar, length(&output), Landing::Heap),
                        output.count(),
                    );
                    self.into_request(op)
                        .then(move |bytes| output.fill(bytes, count))
                }
            }
        }
    }

    #[inline(always)]
    fn into_request(self, op: Option<OpId>) -> Request<'s> {
        Request::new(self.comm, op).reporting(self.matched)
    }

    /// Posts a receive that lands at `landing(place)`.
    ///
    /// # Safety
    /// As for [`Core::receive`](crate::engine::Core::receive).
    #[inline(always)]
    #[track_caller]
    unsafe fn post<P: Copy>(
        &self,
        scalar: &'static Scalar,
        place: P,
        landing: impl Fn(P) -> Landing + Copy,
    ) -> Option<OpId> {
        /// One copy of the code serves each kind of landing. Its arguments are scalars, as a send's.
        #[expect(clippy::too_many_arguments)]
        #[inline(never)]
        #[track_caller]
        unsafe fn post<P>(
            comm: &Comm,
            from: Sender,
            tag: Option<u32>,
            what: &'static str,
            at: &'static Location<'static>,
            scalar: &'static Scalar,
            place: P,
            landing: impl FnOnce(P) -> Landing,
        ) -> Option<OpId> {
            let label = Label::new(what, at);
            let pattern = comm.pattern(from, tag, label)?;
            comm.0.hoists.check_receive(comm, pattern, label);
            let named = if let Sender::Rank(from) = from {
                from
            } else {
                0
            };
            let envelope = envelope(scalar, pattern, named, label);
            // SAFETY: the caller's promise.
            Some(unsafe {
                comm.engine()
                    .enter_batch_at_once()
                    .receive(&envelope, landing(place))
            })
        }
        #[inline(never)]
        unsafe fn repeat<P>(
            comm: &Comm,
            (from, tag): (usize, u32),
            at: &'static Location<'static>,
            scalar: &'static Scalar,
            place: P,
            landing: impl FnOnce(P) -> Landing,
        ) -> Option<OpId> {
            let habit = habit(comm, from, at, scalar)?;
            comm.engine().in_batch(
                #[inline(always)]
                |core| {
                    // SAFETY: the caller's promise.
                    unsafe { core.receive_like_last(habit, tag, landing(place)) }
                },
            )
        }
        let (what, at) = (self.what, self.at);
        if let (Sender::Rank(from), Some(tag)) = (self.from, self.tag)
            // SAFETY: the caller's promise.
            && let Some(op) = unsafe { repeat(&self.comm, (from, tag), at, scalar, place, landing) }
        {
            return Some(op);
        }
        // SAFETY: the caller's promise.
        unsafe {
            post(
                &self.comm, self.from, self.tag, what, at, scalar, place, landing,
            )
        }
    }

    /// Starts the receive into a pooled buffer, for an output of this one's length.
    #[inline(always)]
    #[track_caller]
    pub fn stage<T: Element>(self, output: &Output<'_, T>) -> Staged<'s, T> {
        // SAFETY: the heap is the engine's own.
        let op = unsafe { self.post(output.lone.scalar::<T>(), length(output), Landing::Heap) };
        Staged::of(self.into_request(op))
    }

    /// The same for `len` values.
    #[track_caller]
    pub(crate) fn stage_values<T: Element>(self, len: usize) -> Staged<'s, T> {
        let length = Length::Exactly(len.saturating_mul(unit::<T>()));
        // SAFETY: the heap is the engine's own.
        let op = unsafe { self.post(Scalar::of::<T>(), length, Landing::Heap) };
        Staged::of(self.into_request(op))
    }

    #[inline]
    pub(crate) fn has_peer(&self) -> bool {
        !matches!(self.from, Sender::Nobody)
    }

    /// Starts it in a bundle, if it can. Its wait must directly follow that of `last`.
    #[inline(always)]
    pub(crate) fn stage_after<T: Element>(
        &self,
        last: &Staged<'_, T>,
        output: &Output<'_, T>,
    ) -> Option<Share<T>> {
        let last = match &last.stage {
            Stage::Shared(share) => Some(share),
            _ => None,
        };
        self.as_member(output)?.stage(last, output.message_len()?)
    }

    /// Unless it needs more than a copy of its bytes.
    #[inline(always)]
    pub(crate) fn as_member<T: Element>(&self, output: &Output<'_, T>) -> Option<Member<'_>> {
        let (Sender::Rank(from), Some(tag)) = (self.from, self.tag) else {
            return None;
        };
        if size_of::<T>() == 0 || self.matched.source.is_some() || self.matched.tag.is_some() {
            return None;
        }
        let habit = habit(&self.comm, from, self.at, output.lone.scalar::<T>())?;
        Some(Member {
            comm: &self.comm,
            habit,
            tag,
        })
    }

    /// Whether the peer exists, so that starting early cannot fail early.
    #[inline]
    pub fn is_valid(&self) -> bool {
        !matches!(self.from, Sender::Rank(from) if from >= self.comm.size())
    }

    /// Marks the next start as hoisted, until the guard is dropped where the receive is written.
    pub fn hoist(&self) -> Hoist {
        let pattern = self.comm.pattern(self.from, self.tag, self.label());
        Hoist::new(&self.comm, Direction::Receive, pattern, self.label())
    }
}

#[inline(always)]
fn in_memory((ptr, len): (*mut Byte, usize)) -> Landing {
    Landing::Memory(ptr, len)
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
    stage: Stage<'s, T>,
}

enum Stage<'s, T> {
    Own(Request<'s>),
    Shared(Share<T>),
    Lent(Box<Lent<T>>),
}

impl<T> From<Share<T>> for Staged<'_, T> {
    #[inline(always)]
    fn from(share: Share<T>) -> Self {
        Self {
            stage: Stage::Shared(share),
        }
    }
}

impl<'s, T: Element> Staged<'s, T> {
    /// `op` lands valid values of `T` in the heap.
    #[inline]
    pub(crate) fn new(comm: Comm, op: Option<OpId>) -> Self {
        Self::of(Request::new(comm, op))
    }

    #[inline(always)]
    fn of(request: Request<'s>) -> Self {
        Self {
            stage: Stage::Own(request),
        }
    }

    #[inline(always)]
    pub(crate) fn note_moved(&self) {
        // A bundle is noted as it begins.
        match &self.stage {
            Stage::Own(request) => request.note_moved(),
            Stage::Lent(lent) => lent.request.note_moved(),
            Stage::Shared(_) => {}
        }
    }

    /// Hands over the operation of one that [`RecvCall::stage`] has started, unless it is from nobody.
    pub(crate) fn keep(self) -> Option<Kept> {
        match self.stage {
            Stage::Own(request) => request.keep_or_wait(),
            _ => unreachable!("it has an operation of its own"),
        }
    }

    /// Whether it holds the vector that it is for, so that its output is that vector's place.
    #[inline(always)]
    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.stage, Stage::Lent(_))
    }

    /// Waits, and copies the message to `output`, which must be as long as it was at the start.
    #[inline(always)]
    #[track_caller]
    pub fn wait_into(self, mut output: Output<'_, T>) {
        match self.stage {
            Stage::Own(request) => {
                if let (true, Place::Resize(vec)) = (request.is_null(), &mut output.place) {
                    vec.clear();
                }
                request.wait_reading(
                    #[inline(always)]
                    |arrival, bytes| {
                        // SAFETY: the engine has checked the message's type and values.
                        unsafe { output.fill(bytes, arrival.len / unit::<T>()) };
                    },
                );
            }
            Stage::Shared(share) => {
                let bytes = share.wait();
                // SAFETY: the engine has checked the type, for which any bytes are valid.
                unsafe { output.fill(bytes, bytes.len() / unit::<T>()) };
            }
            Stage::Lent(lent) => match output.place {
                Place::Resize(vec) => *vec = lent.wait(),
                _ => unreachable!("a vector is put back where it was taken from"),
            },
        }
    }

    /// Whether a wait would return at once. It does not poll.
    #[inline]
    pub fn test(&self) -> bool {
        match &self.stage {
            Stage::Own(request) => request.test(),
            Stage::Shared(share) => share.test(),
            Stage::Lent(lent) => lent.request.test(),
        }
    }

    /// Whether the receive is from nobody.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(&self.stage, Stage::Own(request) if request.is_null())
    }
}

/// A receive that has started while its buffer is still being read.
#[must_use]
pub struct Ahead<T>(Staged<'static, T>, Hoist);

impl RecvCall<'static> {
    /// Starts the receive into `vec` itself, which it takes until the wait.
    #[track_caller]
    pub(crate) fn lend<T: Element>(self, vec: &mut Vec<T>, resizes: bool) -> Staged<'static, T> {
        let lent = Lent::start(self, std::mem::take(vec), resizes);
        Staged {
            stage: Stage::Lent(Box::new(lent)),
        }
    }

    /// Starts ahead of its written place, for the buffer that `input` reads.
    #[track_caller]
    pub fn ahead<T: Element>(self, input: &Input<'_, T>, resizes: bool) -> Ahead<T> {
        let length = if resizes {
            Length::MultipleOf(unit::<T>())
        } else {
            Length::Exactly(input.message_len())
        };
        let hoist = self.hoist();
        // SAFETY: the heap is the engine's own.
        let op = unsafe { self.post(input.lone.scalar::<T>(), length, Landing::Heap) };
        Ahead(Staged::new(self.comm, op), hoist)
    }

    /// Takes over a receive that started ahead, or else starts it.
    ///
    /// # Safety
    /// As for [`Self::start`].
    #[inline]
    #[track_caller]
    pub unsafe fn resume<T: Element>(
        self,
        ahead: Option<Ahead<T>>,
        output: Output<'_, T>,
    ) -> Request<'_> {
        match ahead {
            Some(Ahead(staged, _hoist)) => Request::compound(self.comm, (staged, output)),
            // SAFETY: the caller's promise.
            None => unsafe { self.start(output) },
        }
    }
}

impl<T: Element> Compound for (Staged<'_, T>, Output<'_, T>) {
    fn test(&self) -> bool {
        self.0.test()
    }

    fn note_moved(&self) {
        self.0.note_moved();
    }

    fn wait(self: Box<Self>) {
        self.0.wait_into(self.1);
    }
}
