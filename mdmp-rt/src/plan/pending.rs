//! The tokens of exchanges that run in two halves.

use std::fmt;
use std::rc::Rc;

use mdmp_engine::Label;

use super::buffers::Role;
use super::exchange::{Exchange, Own};
use super::route::Route;
use crate::buffer::{Buffer, BufferMut, Input, MadeOf};
use crate::element::Element;
use crate::op::Operator;

/// An exchange of up to this many fields allocates no list of them.
const FEW_FIELDS: usize = 8;

impl<T: Element> Route<T> {
    /// A plan's `start`.
    #[track_caller]
    pub fn start<E: MadeOf<T>>(self: &Rc<Self>, source: Input<'_, E>, label: Label) -> Pending<T> {
        let exchange = self.call(label).stage_alone(source);
        exchange.flush();
        Pending(exchange)
    }

    /// A plan's `start_all`.
    #[track_caller]
    pub fn start_all<M, B>(self: &Rc<Self>, fields: &[B]) -> Pending<T>
    where
        B: Buffer<M, Elem: MadeOf<T>>,
    {
        self.start_fields(fields, Own::Packed, Label::here("start_all"))
    }

    /// The first half of `exchange_all`. It writes what stays on this rank at once.
    #[track_caller]
    pub fn start_in_place<M, B>(self: &Rc<Self>, fields: &mut [B], label: Label) -> Pending<T>
    where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        let Pending(exchange) = self.start_fields(fields, Own::Within, label);
        for field in fields {
            exchange.copy_within(self.writing(Role::Joint, field.output(), label));
        }
        Pending(exchange)
    }

    #[track_caller]
    fn start_fields<M, B>(self: &Rc<Self>, fields: &[B], own: Own, label: Label) -> Pending<T>
    where
        B: Buffer<M, Elem: MadeOf<T>>,
    {
        let read = |field| self.reading(Role::Joint, B::source(field), label);
        let mut exchange = Exchange::new(Rc::clone(self), Role::HoldsDestination, label);
        if fields.len() <= FEW_FIELDS {
            let source = |nth| fields.get(nth).map_or_else(|| Input::slice(&[]), read);
            let sources: [_; FEW_FIELDS] = std::array::from_fn(source);
            exchange.forward(&sources[..fields.len()], own);
        } else {
            exchange.forward(&Vec::from_iter(fields.iter().map(read)), own);
        }
        exchange.flush();
        Pending(exchange)
    }

    /// A plan's `start_reverse`. `copies` is the forward exchange's destination.
    #[track_caller]
    pub fn start_reverse<E: MadeOf<T>, O: Operator<T>>(
        self: &Rc<Self>,
        copies: Input<'_, E>,
        role: Role,
        op: O,
    ) -> PendingReverse<T, O> {
        let label = Label::here("reverse");
        let copies = self.reading(role, copies, label);
        let offset = self.admit(role, copies.item_count(), label);
        let exchange = |route| Exchange::new(route, Role::HoldsSource, label);
        #[cfg(feature = "device")]
        if let Some(array) = &copies.device {
            let (route, values) = self.gather(array, 1, offset, label);
            return PendingReverse(exchange(route).reverse(&values, &op), op);
        }
        let values = &copies.items()[offset..];
        PendingReverse(exchange(Rc::clone(self)).reverse(values, &op), op)
    }

    /// Ends the job unless `originals` can take a plan's `reverse`, so that nothing is sent in vain.
    #[track_caller]
    pub fn admit_originals<M, B: BufferMut<M, Elem: MadeOf<T>> + ?Sized>(&self, originals: &mut B) {
        let len = originals.output().item_count();
        self.admit(Role::Source, len, Label::here("reverse"));
    }
}

/// An exchange that a plan's `start` has begun. It borrows nothing, so a function can return it.
///
/// Dropping it discards what arrives, without waiting. Later exchanges are unaffected.
#[must_use = "the data reaches its destination only through `finish`"]
pub struct Pending<T>(Exchange<T>);

impl<T: Element> Pending<T> {
    /// Advances the exchange, and says whether [`finish`](Self::finish) would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.0.test()
    }

    /// Waits for the exchange, and writes what arrived into `destination`.
    #[track_caller]
    pub fn finish<M, B>(mut self, destination: &mut B)
    where
        B: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
    {
        self.0.expect_fields(1, Label::here("finish"));
        self.0.wait_into(destination.output());
    }

    /// [`finish`](Self::finish), for a plan's `start_all`. The fields
    /// must be as many, and in the same order, as at the start.
    #[track_caller]
    pub fn finish_all<M, B>(mut self, fields: &mut [B])
    where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        let (label, route) = (Label::here("finish_all"), Rc::clone(&self.0.route));
        self.0.expect_fields(fields.len(), label);
        let mut offset = 0;
        for field in fields.iter_mut() {
            offset = self.0.offset_in(field.output().item_count());
        }
        #[cfg(feature = "device")]
        if route.is_on_device() {
            let outputs = fields.iter_mut().map(B::output);
            let outputs = outputs.map(|it| route.writing(Role::HoldsDestination, it, label));
            return self.0.finish_on_device(outputs.collect(), offset);
        }
        self.0.finish_with(|nth, leg, values| {
            let field = route.writing(Role::HoldsDestination, fields[nth].output(), label);
            field.with_items(|items| leg.unpack(values, &mut items[offset..]));
        });
    }
}

/// An exchange that a plan's `start_reverse` has begun. It drops like a [`Pending`].
#[must_use = "the data reaches its destination only through `finish`"]
pub struct PendingReverse<T, O>(Exchange<T>, O);

impl<T: Element, O: Operator<T>> PendingReverse<T, O> {
    /// Advances the exchange, and says whether [`finish`](Self::finish) would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.0.test()
    }

    /// Waits for the exchange, and combines each element of `originals` with its copies, in the
    /// order of the ranks that hold them.
    #[track_caller]
    pub fn finish<M, B>(self, originals: &mut B)
    where
        B: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
    {
        let (label, Self(exchange, op)) = (Label::here("finish"), self);
        let originals = (exchange.route).writing(Role::HoldsSource, originals.output(), label);
        #[cfg(feature = "device")]
        if let Some(array) = originals.device() {
            let (route, mut values) = exchange.route.gather(array, 0, 0, label);
            let mut exchange = exchange;
            exchange.route = Rc::clone(&route);
            exchange.finish_reverse(&mut values, &op);
            return route.scatter(array, &values, label);
        }
        originals.with_items(|originals| exchange.finish_reverse(originals, &op));
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.route.describe("Pending", f).finish_non_exhaustive()
    }
}

impl<T, O> fmt::Debug for PendingReverse<T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.route.describe("PendingReverse", f)).finish_non_exhaustive()
    }
}
