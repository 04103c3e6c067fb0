//! The tokens of exchanges that run in two halves.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use mdmp_engine::Label;

use super::exchange::{Exchange, Load};
use super::route::{Role, Route};
use crate::buffer::{Buffer, BufferMut, Input, MadeOf};
use crate::element::Element;
use crate::op::Operator;

/// An exchange that a plan's `start` has begun. It borrows nothing, so a function can return it.
///
/// Dropping it discards what arrives, without waiting. Later exchanges are unaffected.
#[must_use = "the data reaches its destination only through `finish`"]
pub struct Pending<T>(Exchange<T>);

impl<T: Element> Pending<T> {
    #[track_caller]
    pub(crate) fn start<M, B>(route: &Rc<Route<T>>, source: &B) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
    {
        let label = Label::here("start");
        let source = route.reading(Role::HoldsSource, source.source(), label);
        route.admit(Role::HoldsSource, source.item_count(), label);
        Self::of_input(route, &source, label)
    }

    /// For a source that the route has admitted.
    #[track_caller]
    pub(crate) fn of_input<E: MadeOf<T>>(
        route: &Rc<Route<T>>,
        source: &Input<'_, E>,
        label: Label,
    ) -> Self {
        let exchange = Exchange::forward(route, source, Load::WHOLE, label);
        route.channel.engine().flush();
        Self(exchange)
    }

    /// Advances the exchange, and says whether [`finish`](Self::finish) would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.0.test()
    }

    /// Waits for the exchange, and writes what arrived into `destination`.
    #[track_caller]
    pub fn finish<M, B>(self, destination: &mut B)
    where
        B: BufferMut<M, Elem: MadeOf<T>> + ?Sized,
    {
        let label = Label::here("finish");
        self.0.expect_fields(1, label);
        let destination = self
            .0
            .route
            .writing(Role::HoldsDestination, destination.output(), label);
        let offset = (self.0.route).admit(Role::HoldsDestination, destination.item_count(), label);
        self.0.finish(destination, offset);
    }

    #[track_caller]
    pub(crate) fn start_all<M, B>(route: &Rc<Route<T>>, fields: &[B], label: Label) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>>,
    {
        Self::of_fields(route, fields, false, label)
    }

    /// Like [`Self::start_all`], but what stays on this rank is written at once.
    #[track_caller]
    pub(crate) fn start_all_in_place<M, B>(
        route: &Rc<Route<T>>,
        fields: &mut [B],
        label: Label,
    ) -> Self
    where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        let pending = Self::of_fields(route, fields, route.has_local_copies(), label);
        for field in fields {
            route.copy_locally_within(route.writing(Role::Joint, field.output(), label));
        }
        pending
    }

    #[track_caller]
    fn of_fields<M, B>(route: &Rc<Route<T>>, fields: &[B], skips_own: bool, label: Label) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>>,
    {
        let load = Load {
            fields: fields.len(),
            skips_own,
        };
        #[cfg(feature = "device")]
        if route.is_on_device() {
            let fields = Vec::from_iter(
                fields
                    .iter()
                    .map(|it| route.reading(Role::Joint, it.source(), label)),
            );
            for field in &fields {
                route.admit(Role::Joint, field.item_count(), label);
            }
            let exchange = Exchange::on_device(route, &Vec::from_iter(&fields), load.own(), label);
            route.channel.engine().flush();
            return Self(exchange);
        }
        // A field that had to be copied is copied once, and not for each peer.
        let mut copies = BTreeMap::new();
        for (nth, field) in fields.iter().enumerate() {
            let field = route.reading(Role::Joint, field.source(), label);
            route.admit(Role::Joint, field.items().len(), label);
            copies.extend(matches!(field.data, Cow::Owned(_)).then_some((nth, field)));
        }
        let exchange = Exchange::forward_with(route, load, label, |leg, nth, part, stores| {
            match copies.get(&nth) {
                Some(copy) => route.pack(leg, copy.items(), part, stores),
                None => route.pack(leg, fields[nth].input().items(), part, stores),
            }
        });
        route.channel.engine().flush();
        Self(exchange)
    }

    /// [`finish`](Self::finish), for a plan's `start_all`. The fields
    /// must be as many, and in the same order, as at the start.
    #[track_caller]
    pub fn finish_all<M, B>(self, fields: &mut [B])
    where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        let (label, route) = (Label::here("finish_all"), Rc::clone(&self.0.route));
        self.0.expect_fields(fields.len(), label);
        let mut offset = 0;
        for field in fields.iter_mut() {
            offset = route.admit(Role::HoldsDestination, field.output().item_count(), label);
        }
        #[cfg(feature = "device")]
        if route.is_on_device() {
            let fields = fields
                .iter_mut()
                .map(|it| route.writing(Role::HoldsDestination, it.output(), label));
            return self.0.finish_on_device(fields.collect(), offset);
        }
        self.0.finish_with(|nth, unpack| {
            route
                .writing(Role::HoldsDestination, fields[nth].output(), label)
                .with_items(|items| unpack(&mut items[offset..]));
        });
    }
}

/// An exchange that a plan's `start_reverse` has begun. It drops like a [`Pending`].
#[must_use = "the data reaches its destination only through `finish`"]
pub struct PendingReverse<T, O>(Exchange<T>, O);

impl<T: Element, O: Operator<T>> PendingReverse<T, O> {
    /// `copies` is the forward exchange's destination.
    #[track_caller]
    pub(crate) fn start<M, B>(route: &Rc<Route<T>>, copies: &B, role: Role, op: O) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
    {
        let label = Label::here("reverse");
        let copies = route.reading(role, copies.source(), label);
        let offset = route.admit(role, copies.item_count(), label);
        #[cfg(feature = "device")]
        if let Some((array, executor)) = copies.device.as_ref().zip(route.device.as_ref()) {
            let exchange = Exchange::reverse(
                &route.gathered(executor, 1),
                &executor.gather(array, 1, offset, label),
                &op,
                label,
            );
            route.channel.engine().flush();
            return Self(exchange, op);
        }
        let exchange = Exchange::reverse(route, &copies.items()[offset..], &op, label);
        route.channel.engine().flush();
        Self(exchange, op)
    }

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
        let originals = exchange
            .route
            .writing(Role::HoldsSource, originals.output(), label);
        (exchange.route).admit(Role::HoldsSource, originals.item_count(), label);
        #[cfg(feature = "device")]
        if let Some((array, executor)) = originals.device().zip(exchange.route.device.clone()) {
            let (mut exchange, mut values) = (exchange, executor.gather(array, 0, 0, label));
            exchange.route = exchange.route.gathered(&executor, 0);
            exchange.finish_reverse(&mut values, &op);
            return executor.scatter(array, &values, label);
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
