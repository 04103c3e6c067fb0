//! The executor. A start packs and sends; messages land in the engine's own buffers; a finish
//! unpacks. In between no memory of the user's is in use, so a token may be moved, dropped or leaked.

use std::rc::Rc;
use std::sync::atomic::{Ordering, fence};

use super::mailboxes::Mailboxes;
use super::route::{Leg, Role, Route};
use super::selection::Selection;
use crate::buffer::{Buffer, BufferMut, MadeOf, resizable};
use crate::bytes::{Byte, Span, bytes_of};
use crate::element::Element;
use crate::engine::{Core, Label, Length, OpId};
use crate::op::Operator;

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    /// From the destination's elements back to the source's.
    Reverse,
}

/// What an exchange's messages hold.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// How many buffers' selections, one after another.
    pub(super) fields: usize,
    /// Whether the rank's message to itself is left to the route's shortcut.
    pub(super) skips_own: bool,
}

impl Load {
    pub(super) const WHOLE: Self = Self {
        fields: 1,
        skips_own: false,
    };

    fn legs(self, legs: &[Leg], rank: usize) -> impl Iterator<Item = &Leg> {
        (legs.iter()).filter(move |leg| !(self.skips_own && leg.peer == rank))
    }
}

/// The operations of one exchange.
pub(crate) struct Flight<T> {
    pub(super) route: Rc<Route<T>>,
    load: Load,
    /// Its number, if it may use the route's mailboxes.
    mail: Option<u64>,
    /// One for each incoming leg, and then the sends that are still under way.
    ops: Vec<OpId>,
}

impl<T: Element> Flight<T> {
    /// `pack` writes the message of an outgoing leg. A flush must follow.
    #[track_caller]
    fn start(
        route: &Rc<Route<T>>,
        direction: Direction,
        load: Load,
        label: Label,
        mut pack: impl FnMut(&Leg, &mut [Byte]),
    ) -> Self {
        let (outgoing, incoming) = match direction {
            Direction::Forward => (&route.sends, &route.receives),
            Direction::Reverse => (&route.receives, &route.sends),
        };
        let (engine, rank) = (route.line.comm.engine(), route.line.comm.rank());
        let purpose = (load.fields as u32) << 1 | direction as u32;
        let envelope = |leg: &Leg| route.line.envelope::<T>(leg.peer, purpose, label);
        let len = |leg: &Leg| load.fields * leg.selection.count() * size_of::<T>();
        let has_room = matches!(direction, Direction::Forward) && load.fields == 1;
        let mailboxes = route.mailboxes.as_ref().filter(|_| has_room);
        let mut flight = Self {
            route: Rc::clone(route),
            load,
            mail: mailboxes.map(Mailboxes::open),
            ops: route.spare_ops.borrow_mut().pop().unwrap_or_default(),
        };
        let message_of = |leg: &Leg, pack: &mut dyn FnMut(&Leg, &mut [Byte])| {
            let mut message = engine.enter_batch().blank(len(leg));
            pack(leg, &mut message);
            message
        };
        if route.carrier.is_none() {
            engine.enter_batch().note_call(label);
        }
        for leg in load.legs(incoming, rank) {
            let mut counterpart = || {
                let sent = outgoing.iter().find(|sent| sent.peer == leg.peer);
                message_of(sent.expect("own and bulk legs come in pairs"), &mut pack)
            };
            flight.ops.push(match &route.carrier {
                _ if leg.peer == rank => {
                    let message = counterpart();
                    engine.enter_batch().loop_back(&envelope(leg), message)
                }
                Some(carrier) => carrier.start(engine, counterpart(), len(leg), label),
                None => {
                    let length = match flight.mailbox_of(leg) {
                        Some(_) => Length::MultipleOf(len(leg)),
                        None => Length::Exactly(len(leg)),
                    };
                    engine.enter_batch().receive_pooled(&envelope(leg), length)
                }
            });
        }
        let is_single = |leg: &&Leg| ![rank, Leg::BULK].contains(&leg.peer);
        for leg in outgoing.iter().filter(is_single) {
            if let Some(room) = mailboxes.and_then(|it| it.claim(leg.peer, flight.mail?)) {
                // SAFETY: the box is this exchange's until the message tells the peer of it.
                pack(leg, unsafe {
                    std::slice::from_raw_parts_mut(room.ptr, room.len)
                });
                fence(Ordering::Release);
                let mut core = engine.enter_batch();
                core.note_data(label, room.len, 0);
                core.send_copy(&envelope(leg), &[], 0);
            } else {
                let message = message_of(leg, &mut pack);
                let op = engine.enter_batch().send_owned(&envelope(leg), message);
                flight.ops.extend(op);
            }
        }
        flight
    }

    /// Where the data of an incoming leg is if its message is empty.
    #[inline]
    fn mailbox_of(&self, leg: &Leg) -> Option<Span> {
        let exchange = self.mail?;
        self.route.mailboxes.as_ref()?.place(leg.peer, exchange)
    }

    /// A flush must follow.
    #[track_caller]
    pub(super) fn forward(route: &Rc<Route<T>>, source: &[T], load: Load, label: Label) -> Self {
        Self::forward_with(route, load, label, |selection, _, part| {
            selection.pack(source, part)
        })
    }

    /// `pack` puts a selection of the nth field into its part of a message. A flush must follow.
    #[track_caller]
    pub(super) fn forward_with(
        route: &Rc<Route<T>>,
        load: Load,
        label: Label,
        pack: impl Fn(&Selection, usize, &mut [Byte]),
    ) -> Self {
        Self::start(route, Direction::Forward, load, label, |leg, message| {
            let len = leg.selection.count() * size_of::<T>();
            for nth in 0..load.fields {
                pack(&leg.selection, nth, &mut message[nth * len..][..len]);
            }
        })
    }

    /// Ends the job unless the exchange began with this many fields.
    pub(super) fn expect_fields(&self, fields: usize, label: Label) {
        if fields != self.load.fields {
            self.route.line.comm.engine().fail(format_args!(
                "{label} must take the {} fields that its exchange began with, not {fields}.",
                self.load.fields
            ));
        }
    }

    /// Completes a forward exchange of one field.
    #[track_caller]
    pub(crate) fn finish(self, destination: &mut [T]) {
        self.finish_with(|_, unpack| unpack(destination));
    }

    /// Completes a forward exchange. `lend` shows the nth field to a function that writes into it.
    #[track_caller]
    pub(super) fn finish_with(mut self, mut lend: impl FnMut(usize, &dyn Fn(&mut [T]))) {
        let comm = &self.route.line.comm;
        let mut legs = self.load.legs(&self.route.receives, comm.rank());
        let mut core = comm.engine().enter();
        core.flush();
        let mut ops = std::mem::take(&mut self.ops);
        for op in ops.drain(..) {
            core.wait(op);
            let (label, mut fetched) = (core.label_of(op), 0);
            core.collect(op, |_, mut message| {
                let Some(leg) = legs.next() else { return };
                if let Some(place) = self.mailbox_of(leg).filter(|_| message.is_empty()) {
                    fence(Ordering::Acquire);
                    // SAFETY: the peer leaves the box alone until this flight is dropped.
                    message = unsafe { place.as_slice() };
                    fetched = place.len;
                }
                let len = leg.selection.count() * size_of::<T>();
                for nth in 0..self.load.fields {
                    let part = &message[nth * len..][..len];
                    // SAFETY: the engine has checked the message's type and values. A mailbox holds
                    // only types for which any bytes are valid.
                    lend(nth, &|field| unsafe { unpack(leg, part, field) });
                }
            });
            core.note_data(label, 0, fetched);
        }
        self.ops = ops;
    }

    #[inline]
    pub(super) fn note_moved(&self) {
        let engine = self.route.line.comm.engine();
        self.ops.iter().for_each(|&op| engine.note_moved(Some(op)));
    }

    /// Whether a finish would return at once.
    pub(crate) fn is_done(&self, core: &Core) -> bool {
        self.ops.iter().all(|&op| core.is_done(op))
    }
}

/// # Safety
/// `message` holds valid values of `T`.
unsafe fn unpack<T: Element>(leg: &Leg, message: &[Byte], destination: &mut [T]) {
    // SAFETY: the caller's promise.
    unsafe { leg.selection.unpack(message, destination) };
    for &(position, index) in &leg.repeats {
        let value = &message[position * size_of::<T>()..][..size_of::<T>()];
        // SAFETY: as above.
        destination[index] = unsafe { value.as_ptr().cast::<T>().read_unaligned() };
    }
}

impl<T> Drop for Flight<T> {
    fn drop(&mut self) {
        // The receives stay posted, so they take this exchange's messages and not the next one's.
        self.route.line.comm.engine().detach(&self.ops);
        self.ops.clear();
        if let (Some(mailboxes), Some(exchange)) = (&self.route.mailboxes, self.mail) {
            mailboxes.close(exchange);
        }
        self.route
            .spare_ops
            .borrow_mut()
            .push(std::mem::take(&mut self.ops));
    }
}

/// An exchange that a plan's `start` has begun. It borrows nothing, so a function can return it.
///
/// Dropping it discards what arrives, without waiting. Later exchanges are unaffected.
#[must_use = "the data reaches its destination only through `finish`"]
pub struct Pending<T>(pub(super) Flight<T>);

impl<T: Element> Pending<T> {
    #[track_caller]
    pub(crate) fn start<M, B>(route: &Rc<Route<T>>, source: &B) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
    {
        let (label, source) = (Label::here("start"), source.input());
        route.admit(Role::HoldsSource, source.items().len(), label);
        let flight = Flight::forward(route, source.items(), Load::WHOLE, label);
        route.line.comm.engine().enter().flush();
        Self(flight)
    }

    /// Advances the exchange, and says whether [`finish`](Self::finish) would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.0.is_done(&self.0.route.line.comm.engine().look())
    }

    /// Waits for the exchange, and writes what arrived into `destination`.
    #[track_caller]
    pub fn finish<M, B>(self, destination: &mut B)
    where
        B: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
    {
        let label = Label::here("finish");
        self.0.expect_fields(1, label);
        destination.output().with_items(|destination| {
            let offset = self
                .0
                .route
                .admit(Role::HoldsDestination, destination.len(), label);
            self.0.finish(&mut destination[offset..]);
        });
    }
}

/// An exchange that a plan's `start_reverse` has begun. It drops like a [`Pending`].
#[must_use = "the data reaches its destination only through `finish`"]
pub struct PendingReverse<T, O>(Flight<T>, O);

impl<T: Element, O: Operator<T>> PendingReverse<T, O> {
    /// `copies` is the forward exchange's destination.
    #[track_caller]
    pub(crate) fn start<M, B>(route: &Rc<Route<T>>, copies: &B, role: Role, op: O) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
    {
        let (label, copies) = (Label::here("reverse"), copies.input());
        let copies = &copies.items()[route.admit(role, copies.items().len(), label)..];
        let (engine, mut values) = (route.line.comm.engine(), route.spare_values.take());
        let flight = Flight::start(
            route,
            Direction::Reverse,
            Load::WHOLE,
            label,
            |leg, message| {
                leg.selection.gather(copies, &mut values);
                for &(position, index) in &leg.repeats {
                    values[position] = op.apply(values[position], copies[index]);
                }
                message.copy_from_slice(bytes_of(&values));
            },
        );
        route.spare_values.replace(values);
        engine.enter().flush();
        Self(flight, op)
    }

    /// Waits for the exchange, and combines each element of `originals` with its copies, in the
    /// order of the ranks that hold them.
    #[track_caller]
    pub fn finish<M, B>(mut self, originals: &mut B)
    where
        B: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
    {
        let (label, route) = (Label::here("finish"), Rc::clone(&self.0.route));
        let mut values = route.spare_values.take();
        originals.output().with_items(|originals| {
            route.admit(Role::HoldsSource, originals.len(), label);
            self.0.ops.reverse();
            let mut legs = route.sends.iter();
            // The operator runs outside the engine, and may panic: each operation stays in the list
            // until it is collected.
            while let Some(op) = self.0.ops.pop() {
                let (leg, mut core) = (legs.next(), route.line.comm.engine().enter());
                core.wait(op);
                let Some(leg) = leg else {
                    core.collect(op, |_, _| ());
                    continue;
                };
                // SAFETY: the engine has checked the message's type and values.
                core.collect(op, |_, bytes| unsafe {
                    resizable(&mut values).fill(bytes, leg.selection.count())
                });
                drop(core);
                leg.selection
                    .accumulate(&values, originals, |a, b| self.1.apply(a, b));
            }
        });
        route.spare_values.replace(values);
    }
}

/// The methods that every plan has. The plan's type has a field `route: Rc<Route<T>>`.
macro_rules! forward_methods {
    () => {
        /// Begins an exchange from `source`, which is read now and then free. Every rank must run
        /// the plan equally often; several exchanges may be under way at once.
        #[track_caller]
        pub fn start<M, B>(&self, source: &B) -> $crate::plan::Pending<T>
        where
            B: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
        {
            $crate::plan::Pending::start(&self.route, source)
        }

        #[doc(hidden)]
        #[track_caller]
        pub fn __exchange(&self) -> $crate::plan::ExchangeCall<T> {
            $crate::plan::ExchangeCall::new(&self.route)
        }
    };
}

/// The methods of a plan that can run backwards.
macro_rules! reverse_methods {
    () => {
        /// Runs the plan backwards: each element of `originals`, the usual source, is combined with
        /// all its `copies`, the usual destination. The order is fixed, so sums repeat exactly.
        #[track_caller]
        pub fn reverse<M, N, A, B>(
            &self,
            copies: &A,
            originals: &mut B,
            op: impl $crate::op::Operator<T>,
        ) where
            A: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
            B: $crate::buffer::BufferMut<N, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
        {
            use $crate::plan::Role;
            let (label, len) = (
                $crate::engine::Label::here("reverse"),
                originals.output().item_count::<T>(),
            );
            self.route.admit(Role::Source, len, label);
            $crate::plan::PendingReverse::start(&self.route, copies, Role::Destination, op)
                .finish(originals);
        }

        /// [`reverse`](Self::reverse), for one buffer that holds both the originals and the copies.
        #[track_caller]
        pub fn reverse_in_place<M, B>(&self, buffer: &mut B, op: impl $crate::op::Operator<T>)
        where
            B: $crate::buffer::BufferMut<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
        {
            $crate::plan::PendingReverse::start(&self.route, buffer, $crate::plan::Role::Joint, op)
                .finish(buffer);
        }

        /// Begins [`reverse`](Self::reverse). `copies` is read now and then free.
        #[track_caller]
        pub fn start_reverse<M, B, O>(
            &self,
            copies: &B,
            op: O,
        ) -> $crate::plan::PendingReverse<T, O>
        where
            B: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
            O: $crate::op::Operator<T>,
        {
            $crate::plan::PendingReverse::start(
                &self.route,
                copies,
                $crate::plan::Role::HoldsDestination,
                op,
            )
        }
    };
}
pub(crate) use {forward_methods, reverse_methods};
