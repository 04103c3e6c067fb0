//! Runs a route. A start packs and sends; messages land in the engine's own buffers; a finish
//! unpacks. In between no memory of the user's is in use, so a token may be moved, dropped or leaked.

use std::rc::Rc;
use std::sync::Arc;

use mdmp_engine::memory::{Byte, Stores, bytes_of, write_with};
use mdmp_engine::{Deferred, Engine, Label, Landing, Length, RawRequest};

#[cfg(feature = "device")]
use super::device::{Flight, Own};
use super::mailboxes::{Mail, Mailboxes};
use super::route::{Leg, Route};
use crate::buffer::{Input, MadeOf, Output, resizable};
use crate::element::{Element, Values};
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
    /// Whether the rank's message to itself is left to the route's local copies.
    pub(super) skips_own: bool,
}

impl Load {
    pub(super) const WHOLE: Self = Self {
        fields: 1,
        skips_own: false,
    };

    #[cfg(feature = "device")]
    pub(super) fn own(self) -> Own<'static> {
        if self.skips_own {
            Own::Within
        } else {
            Own::Packed
        }
    }

    fn legs(self, legs: &[Leg], rank: usize) -> impl Iterator<Item = &Leg> {
        (legs.iter()).filter(move |leg| !(self.skips_own && leg.peer == rank))
    }
}

/// The requests of one exchange.
pub(super) struct Exchange<T> {
    pub(super) route: Rc<Route<T>>,
    load: Load,
    mail: Option<Mail>,
    /// One for each incoming leg, and then the sends that are still under way.
    requests: Vec<RawRequest>,
    /// On a GPU, the rest of a forward exchange. The requests are then its pipes'.
    #[cfg(feature = "device")]
    flight: Option<Box<Flight>>,
}

impl<T: Element> Exchange<T> {
    /// `pack` writes the message of an outgoing leg. A flush must follow.
    #[track_caller]
    fn start(
        route: &Rc<Route<T>>,
        direction: Direction,
        load: Load,
        label: Label,
        mut pack: impl FnMut(&Leg, &mut [Byte], Stores),
    ) -> Self {
        let (outgoing, incoming) = match direction {
            Direction::Forward => (&route.sends, &route.receives),
            Direction::Reverse => (&route.receives, &route.sends),
        };
        let (batch, rank) = (route.channel.engine().batch(), route.channel.comm.rank());
        let purpose = (load.fields as u32) << 1 | direction as u32;
        let transfer = |leg: &Leg| route.channel.transfer::<T>(leg.peer, purpose, label);
        let len = |leg: &Leg| load.fields * leg.selection.count() * size_of::<T>();
        let has_room = matches!(direction, Direction::Forward) && load.fields == 1;
        let mut exchange = Self {
            route: Rc::clone(route),
            load,
            mail: (route.mailboxes.as_ref().filter(|_| has_room)).map(Mailboxes::open),
            requests: route.spare_requests.borrow_mut().pop().unwrap_or_default(),
            #[cfg(feature = "device")]
            flight: None,
        };
        let message_of = |leg: &Leg, pack: &mut dyn FnMut(&Leg, &mut [Byte], Stores)| {
            let mut message = batch.buffer(len(leg));
            write_with(&mut message, |bytes| {
                pack(leg, bytes, Stores::for_bytes(len(leg)))
            });
            message
        };
        if route.carrier.is_none() {
            batch.count_call(label);
        }
        for leg in load.legs(incoming, rank) {
            let mut counterpart = || {
                let sent = outgoing.iter().find(|sent| sent.peer == leg.peer);
                message_of(sent.expect("own and bulk legs come in pairs"), &mut pack)
            };
            exchange.requests.push(match &route.carrier {
                _ if leg.peer == rank => batch.loop_back(label, counterpart()),
                Some(carrier) => carrier.start(&batch, counterpart(), len(leg), label),
                None => {
                    let length = match exchange
                        .mail
                        .as_ref()
                        .is_some_and(|it| it.comes_from(leg.peer))
                    {
                        true => Length::MultipleOf(len(leg)),
                        false => Length::Exactly(len(leg)),
                    };
                    batch.receive(&transfer(leg), Landing::Buffer(length))
                }
            });
        }
        for leg in outgoing
            .iter()
            .filter(|leg| ![rank, Leg::BULK].contains(&leg.peer))
        {
            let mail = exchange.mail.as_mut();
            if let Some(len) =
                mail.and_then(|it| it.put(leg.peer, |room, stores| pack(leg, room, stores)))
            {
                batch.count_beside(label, [len, 0]);
                batch.send_copy(&transfer(leg), &[], 0);
            } else {
                let message = message_of(leg, &mut pack);
                exchange
                    .requests
                    .extend(batch.send_buffer(&transfer(leg), message));
            }
        }
        batch.leave_open();
        exchange
    }

    #[inline]
    pub(super) fn engine(&self) -> &Engine {
        self.route.channel.engine()
    }

    /// A flush must follow.
    #[track_caller]
    pub(super) fn forward<E: MadeOf<T>>(
        route: &Rc<Route<T>>,
        source: &Input<'_, E>,
        load: Load,
        label: Label,
    ) -> Self {
        #[cfg(feature = "device")]
        if route.is_on_device() {
            return Self::on_device(route, &[source], load.own(), label);
        }
        Self::forward_from(route, source.items(), load, label)
    }

    #[track_caller]
    fn forward_from(route: &Rc<Route<T>>, source: &[T], load: Load, label: Label) -> Self {
        Self::forward_with(route, load, label, |leg, _, part, stores| {
            route.pack(leg, source, part, stores)
        })
    }

    /// For a route that is on a device. A flush must follow.
    #[cfg(feature = "device")]
    #[track_caller]
    pub(super) fn on_device<E: MadeOf<T>>(
        route: &Rc<Route<T>>,
        fields: &[&Input<'_, E>],
        own: Own<'_>,
        label: Label,
    ) -> Self {
        let executor = route.device.as_ref().expect("the route is on a device");
        let (flight, requests) = executor.start(fields, (route.map.as_ref(), own), label);
        let load = Load {
            fields: fields.len(),
            skips_own: !matches!(own, Own::Packed),
        };
        let mut list = route.spare_requests.borrow_mut().pop().unwrap_or_default();
        list.extend(requests);
        Self {
            route: Rc::clone(route),
            load,
            mail: None,
            requests: list,
            flight: Some(Box::new(flight)),
        }
    }

    /// `pack` puts the nth field into its part of a message. A flush must follow.
    #[track_caller]
    pub(super) fn forward_with(
        route: &Rc<Route<T>>,
        load: Load,
        label: Label,
        pack: impl Fn(&Leg, usize, &mut [Byte], Stores),
    ) -> Self {
        Self::start(
            route,
            Direction::Forward,
            load,
            label,
            |leg, message, stores| {
                let len = leg.selection.count() * size_of::<T>();
                for nth in 0..load.fields {
                    pack(leg, nth, &mut message[nth * len..][..len], stores);
                }
            },
        )
    }

    /// Sends `copies`, the forward exchange's destination, back. A flush must follow.
    #[track_caller]
    pub(super) fn reverse(
        route: &Rc<Route<T>>,
        copies: &[T],
        op: &impl Operator<T>,
        label: Label,
    ) -> Self {
        let mut values = route.spare_values.take();
        let pack = |leg: &Leg, message: &mut [Byte], _| {
            leg.selection.gather(copies, &mut values);
            for &(position, index) in &leg.repeats {
                values[position] = op.apply(values[position], copies[index]);
            }
            message.copy_from_slice(bytes_of(&values));
        };
        let exchange = Self::start(route, Direction::Reverse, Load::WHOLE, label, pack);
        route.spare_values.replace(values);
        exchange
    }

    /// Completes a reverse exchange.
    #[track_caller]
    pub(super) fn finish_reverse(mut self, originals: &mut [T], op: &impl Operator<T>) {
        let (mut legs, mut values) = (self.route.sends.iter(), self.route.spare_values.take());
        self.requests.reverse();
        // The operator runs outside the engine, and may panic: the requests that it has not come
        // to stay in the list, for the drop.
        while let Some(next) = self.requests.pop() {
            let leg = legs.next();
            self.engine().wait(next, |_, message| {
                leg.inspect(|leg| {
                    resizable(&mut values).fill(Values::received(message, leg.selection.count()))
                });
            });
            leg.inspect(|leg| {
                leg.selection
                    .accumulate(&values, originals, |a, b| op.apply(a, b))
            });
        }
        self.route.spare_values.replace(values);
    }

    /// Ends the job unless the exchange began with this many fields.
    pub(super) fn expect_fields(&self, fields: usize, label: Label) {
        if fields != self.load.fields {
            self.route.channel.comm.engine().fail(format_args!(
                "{label} must take the {} fields that its exchange began with, not {fields}.",
                self.load.fields
            ));
        }
    }

    /// Completes a forward exchange of one field, whose destination begins at `offset`.
    #[inline]
    #[track_caller]
    pub(super) fn finish<E: MadeOf<T>>(self, output: Output<'_, E>, offset: usize) {
        #[cfg(feature = "device")]
        if self.route.is_on_device() {
            return self.finish_on_device(vec![output], offset);
        }
        output.with_items(|items| self.finish_into(&mut items[offset..]));
    }

    #[track_caller]
    fn finish_into(self, destination: &mut [T]) {
        self.finish_with(|_, unpack| unpack(destination));
    }

    /// Completes what [`Self::on_device`] has begun.
    #[cfg(feature = "device")]
    #[track_caller]
    pub(super) fn finish_on_device<E: MadeOf<T>>(
        mut self,
        fields: Vec<Output<'_, E>>,
        offset: usize,
    ) {
        let flight = self.flight.take().expect("it began on a device");
        flight.finish(&mut self.requests, fields, offset);
    }

    /// Completes a forward exchange. `lend` shows the nth field to a function that writes into it.
    #[track_caller]
    pub(super) fn finish_with(mut self, mut lend: impl FnMut(usize, &dyn Fn(&mut [T]))) {
        let (channel, load, mail) = (&self.route.channel, self.load, self.mail.as_ref());
        let mut legs = load.legs(&self.route.receives, channel.comm.rank());
        channel
            .engine()
            .wait_all(self.requests.drain(..), |message| {
                let Some(leg) = legs.next() else { return 0 };
                let ((message, fetched), count) =
                    (fetch(message, leg, mail), leg.selection.count());
                for nth in 0..load.fields {
                    let part = &message[nth * count * size_of::<T>()..][..count * size_of::<T>()];
                    lend(nth, &|field| {
                        leg.unpack(Values::received(part, count), field)
                    });
                }
                fetched
            });
    }

    /// Leaves a forward exchange of one field, if it has any message, to whoever needs its cells.
    pub(super) fn defer(mut self, offset: usize) -> Option<(Deferred, Arrival)> {
        let requests = std::mem::take(&mut self.requests);
        let deferred = (!requests.is_empty()).then(|| self.engine().defer(requests))?;
        let arrival = Arrival {
            receives: Arc::clone(&self.route.receives),
            load: self.load,
            rank: self.route.channel.comm.rank(),
            offset,
            mail: self.mail.take(),
        };
        Some((deferred, arrival))
    }

    #[inline]
    pub(super) fn note_moved(&self) {
        self.requests
            .iter()
            .for_each(|it| self.engine().note_moved(it));
    }

    /// Whether a finish would return at once. It does not poll.
    #[track_caller]
    pub(super) fn is_done(&self) -> bool {
        self.engine().are_done(&self.requests)
    }

    /// The same after a poll.
    #[track_caller]
    pub(super) fn test(&self) -> bool {
        self.engine().poll();
        self.is_done()
    }
}

/// What it takes to complete a forward exchange of one field, on any thread.
pub(crate) struct Arrival {
    receives: Arc<[Leg]>,
    load: Load,
    rank: usize,
    /// Where the destination begins in its buffer.
    offset: usize,
    mail: Option<Mail>,
}

impl Arrival {
    /// `deferred` and `T` are those of its exchange, and `buffer` is as long as at the start.
    pub(crate) fn unpack<T: Element>(&self, deferred: &mut Deferred, buffer: &mut [T]) {
        let mut legs = self.load.legs(&self.receives, self.rank);
        deferred.wait_all(|message| {
            let Some(leg) = legs.next() else { return 0 };
            let (message, fetched) = fetch(message, leg, self.mail.as_ref());
            leg.unpack(
                Values::received(message, leg.selection.count()),
                &mut buffer[self.offset..],
            );
            fetched
        });
    }
}

/// The data of a leg, which is in its mailbox if its message is empty, and how many bytes came that way.
#[inline]
fn fetch<'m>(message: &'m [u8], leg: &Leg, mail: Option<&'m Mail>) -> (&'m [u8], usize) {
    let boxed = mail
        .filter(|_| message.is_empty())
        .and_then(|it| it.get(leg.peer));
    boxed.map_or((message, 0), |data| (data, data.len()))
}

impl<T> Drop for Exchange<T> {
    fn drop(&mut self) {
        // The receives stay posted, so they take this exchange's messages and not the next one's.
        self.route.channel.engine().free(&mut self.requests);
        (self.route.spare_requests.borrow_mut()).push(std::mem::take(&mut self.requests));
    }
}
