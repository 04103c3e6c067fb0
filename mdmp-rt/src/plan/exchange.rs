//! The executor. A start packs and sends; messages land in the engine's own buffers; a finish
//! unpacks. In between no memory of the user's is in use, so a token may be moved, dropped or leaked.

use std::rc::Rc;

use super::route::{Leg, Role, Route};
use crate::buffer::{Buffer, BufferMut, MadeOf, resizable};
use crate::bytes::{Byte, Bytes, bytes_of};
use crate::element::Element;
use crate::engine::{Core, Label, Landing, Length, OpId};
use crate::op::Operator;

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    /// From the destination's elements back to the source's.
    Reverse,
}

/// The operations of one exchange.
pub(crate) struct Flight<T> {
    pub(super) route: Rc<Route<T>>,
    /// One for each incoming leg, and then the sends that are still under way.
    ops: Vec<OpId>,
}

impl<T: Element> Flight<T> {
    /// `pack` makes the message of an outgoing leg. A flush must follow.
    #[track_caller]
    fn start(
        route: &Rc<Route<T>>,
        direction: Direction,
        label: Label,
        mut pack: impl FnMut(&Leg) -> Bytes,
    ) -> Self {
        let (outgoing, incoming) = match direction {
            Direction::Forward => (&route.sends, &route.receives),
            Direction::Reverse => (&route.receives, &route.sends),
        };
        let (engine, rank) = (route.line.comm.engine(), route.line.comm.rank());
        let envelope = |leg: &Leg| route.line.envelope::<T>(leg.peer, direction as u32, label);
        let ops = route.spare_ops.borrow_mut().pop().unwrap_or_default();
        let mut flight = Self {
            route: Rc::clone(route),
            ops,
        };
        for leg in incoming {
            flight.ops.push(if leg.peer == rank {
                let own = outgoing.iter().find(|leg| leg.peer == rank);
                let message = pack(own.expect("a rank sends itself what it receives from itself"));
                engine.enter_batch().loop_back(&envelope(leg), message)
            } else {
                let landing =
                    Landing::Heap(Length::Exactly(leg.selection.count() * size_of::<T>()));
                // SAFETY: the heap is the engine's own.
                unsafe { engine.enter_batch().receive(&envelope(leg), landing) }
            });
        }
        for leg in outgoing.iter().filter(|leg| leg.peer != rank) {
            let message = pack(leg);
            flight
                .ops
                .extend(engine.enter_batch().send_owned(&envelope(leg), message));
        }
        flight
    }

    /// A flush must follow.
    #[track_caller]
    pub(crate) fn forward(route: &Rc<Route<T>>, source: &[T], label: Label) -> Self {
        Self::start(route, Direction::Forward, label, |leg| {
            let len = leg.selection.count() * size_of::<T>();
            let mut message = route.line.comm.engine().enter_batch().blank(len);
            leg.selection.pack(source, &mut message);
            message
        })
    }

    /// Completes a forward exchange.
    #[track_caller]
    pub(crate) fn finish(mut self, destination: &mut [T]) {
        let mut core = self.route.line.comm.engine().enter();
        core.flush();
        for (index, op) in self.ops.drain(..).enumerate() {
            core.wait(op);
            core.collect(op, |_, message| {
                if let Some(leg) = self.route.receives.get(index) {
                    // SAFETY: the engine has checked the message's type and values.
                    unsafe { unpack(leg, message, destination) };
                }
            });
        }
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
pub struct Pending<T>(Flight<T>);

impl<T: Element> Pending<T> {
    #[track_caller]
    pub(crate) fn start<M, B>(route: &Rc<Route<T>>, source: &B) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
    {
        let (label, source) = (Label::here("start"), source.input());
        route.admit(Role::HoldsSource, source.items().len(), label);
        let flight = Flight::forward(route, source.items(), label);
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
        let flight = Flight::start(route, Direction::Reverse, label, |leg| {
            leg.selection.gather(copies, &mut values);
            for &(position, index) in &leg.repeats {
                values[position] = op.apply(values[position], copies[index]);
            }
            let mut message = engine.enter_batch().blank(size_of_val(&values[..]));
            message.copy_from_slice(bytes_of(&values));
            message
        });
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
            use $crate::plan::route::Role;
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
            $crate::plan::PendingReverse::start(
                &self.route,
                buffer,
                $crate::plan::route::Role::Joint,
                op,
            )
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
                $crate::plan::route::Role::HoldsDestination,
                op,
            )
        }
    };
}
pub(crate) use {forward_methods, reverse_methods};
