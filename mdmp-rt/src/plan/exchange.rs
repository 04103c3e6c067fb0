//! Runs a route. A start packs and sends; messages land in the engine's own buffers; a finish
//! unpacks. In between no memory of the user's is in use, so a token may be moved, dropped or leaked.

use std::rc::Rc;
use std::sync::Arc;

use mdmp_engine::memory::{Byte, Stores, bytes_of, write_with};
use mdmp_engine::{Deferred, Engine, Label, Landing, Length, RawRequest};

use super::buffers::Role;
use super::leg::Leg;
use super::mailboxes::{Mail, Mailboxes};
use super::route::Route;
use crate::buffer::{Input, MadeOf, Output, resizable};
use crate::element::{Element, Values};
use crate::op::Operator;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forward,
    /// From the destination's elements back to the source's.
    Reverse,
}

/// How the rank's message to itself travels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Own {
    /// Like the others.
    Packed,
    /// By the route's local copies, within each field.
    Within,
    /// By those, from the source into a destination of its own.
    Apart,
}

/// An exchange whose data waits in pooled buffers.
#[must_use = "the data reaches its place only through `wait_into`"]
pub struct Exchange<T> {
    pub(super) route: Rc<Route<T>>,
    /// That of the buffer that it will write.
    role: Role,
    pub(super) label: Label,
    /// How many buffers' selections each message holds, one after another.
    fields: usize,
    /// This rank, if its message to itself is left to the route's local copies.
    skipped: Option<usize>,
    mail: Option<Mail>,
    /// One for each incoming leg, and then the sends that are still under way.
    pub(super) requests: Vec<RawRequest>,
    /// On a GPU, the buffer of a forward exchange, and how that is arranged. The requests are then its pipes'.
    #[cfg(feature = "device")]
    pub(super) lease: Option<Box<(mdmp_device::Lease, Own)>>,
}

impl<T: Element> Exchange<T> {
    /// One that [`Self::forward`] or [`Self::reverse`] has yet to start.
    #[inline]
    pub(super) fn new(route: Rc<Route<T>>, role: Role, label: Label) -> Self {
        let requests = route.spare_requests.borrow_mut().pop().unwrap_or_default();
        Self {
            route,
            role,
            label,
            fields: 1,
            skipped: None,
            mail: None,
            requests,
            #[cfg(feature = "device")]
            lease: None,
        }
    }

    #[inline]
    fn engine(&self) -> &Engine {
        self.route.channel.engine()
    }

    /// `pack` writes the message of an outgoing leg.
    #[track_caller]
    fn start(
        &mut self,
        direction: Direction,
        mut pack: impl FnMut(&Route<T>, &Leg, &mut [Byte], Stores),
    ) {
        let (route, label, fields) = (&*self.route, self.label, self.fields);
        let (outgoing, incoming) = match direction {
            Direction::Forward => (&route.sends, &route.receives),
            Direction::Reverse => (&route.receives, &route.sends),
        };
        let (batch, rank) = (route.channel.engine().batch(), route.channel.comm.rank());
        let purpose = (fields as u32) << 1 | direction as u32;
        let transfer = |leg: &Leg| route.channel.transfer::<T>(leg.peer, purpose, label);
        let len = |leg: &Leg| fields * leg.bytes::<T>();
        let has_room = direction == Direction::Forward && fields == 1;
        self.mail = (route.mailboxes.as_ref().filter(|_| has_room)).map(Mailboxes::open);
        let mut pack = |leg: &Leg, room: &mut [Byte], stores| pack(route, leg, room, stores);
        let message_of = |leg: &Leg, pack: &mut dyn FnMut(&Leg, &mut [Byte], Stores)| {
            let (mut message, stores) = (batch.buffer(len(leg)), Stores::for_bytes(len(leg)));
            write_with(&mut message, |bytes| pack(leg, bytes, stores));
            message
        };
        if route.carrier.is_none() {
            batch.count_call(label);
        }
        for leg in incoming.iter().filter(|leg| Some(leg.peer) != self.skipped) {
            let mut counterpart = || {
                let sent = outgoing.iter().find(|sent| sent.peer == leg.peer);
                message_of(sent.expect("own and bulk legs come in pairs"), &mut pack)
            };
            let length = match &self.mail {
                Some(mail) if mail.comes_from(leg.peer) => Length::MultipleOf(len(leg)),
                _ => Length::Exactly(len(leg)),
            };
            self.requests.push(match &route.carrier {
                _ if leg.peer == rank => batch.loop_back(label, counterpart()),
                Some(carrier) => carrier.start::<T>(&batch, counterpart(), len(leg), label),
                None => batch.receive(&transfer(leg), Landing::Buffer(length)),
            });
        }
        let is_message = |leg: &&Leg| ![rank, Leg::BULK].contains(&leg.peer);
        for leg in outgoing.iter().filter(is_message) {
            let fill = |room: &mut [Byte], stores| pack(leg, room, stores);
            if let Some(len) = self.mail.as_mut().and_then(|it| it.put(leg.peer, fill)) {
                batch.count_beside(label, [len, 0]);
                batch.send_copy(&transfer(leg), &[], 0);
            } else {
                let request = batch.send_buffer(&transfer(leg), message_of(leg, &mut pack));
                self.requests.extend(request);
            }
        }
        batch.leave_open();
    }

    /// Starts it from fields that the route has admitted. A flush must follow and, unless `own` is `Packed`, the
    /// local copies.
    #[track_caller]
    pub(super) fn forward<E: MadeOf<T>>(&mut self, fields: &[Input<'_, E>], mut own: Own) {
        if self.route.local_copies.is_empty() {
            own = Own::Packed;
        }
        self.fields = fields.len();
        self.skipped = (own != Own::Packed).then(|| self.route.channel.comm.rank());
        #[cfg(feature = "device")]
        if self.route.is_on_device() {
            return self.start_on_device(fields, own);
        }
        self.start(Direction::Forward, |route, leg, message, stores| {
            for (nth, field) in fields.iter().enumerate() {
                let part = &mut message[nth * leg.bytes::<T>()..][..leg.bytes::<T>()];
                route.pack(leg, field.items(), part, stores);
            }
        });
    }

    /// Sends what the start has left in its batch.
    #[track_caller]
    pub(super) fn flush(&self) {
        self.engine().flush();
    }

    /// Makes the local copies that [`Own::Apart`] has left out. It flushes first, so that peers need not wait for them.
    #[track_caller]
    pub(super) fn copy_apart<A, B>(&self, source: &Input<'_, A>, output: Output<'_, B>)
    where
        A: MadeOf<T>,
        B: MadeOf<T>,
    {
        if self.skipped.is_none() {
            return;
        }
        self.flush();
        #[cfg(feature = "device")]
        if let Some((from, to)) = source.device.as_ref().zip(output.device()) {
            return self.route.executor().copy_apart::<T>(from, to, self.label);
        }
        output.with_items(|destination| {
            for copy in &self.route.local_copies {
                let stores = Stores::for_bytes(copy.cells() * size_of::<T>());
                copy.copy(source.items(), destination, stores);
            }
        });
    }

    /// The same for [`Own::Within`].
    #[track_caller]
    pub(super) fn copy_within<E: MadeOf<T>>(&self, field: Output<'_, E>) {
        if self.skipped.is_none() {
            return;
        }
        self.flush();
        // There, the launch that packs has made them.
        #[cfg(feature = "device")]
        if field.device().is_some() {
            return;
        }
        let copies = &self.route.local_copies;
        field.with_items(|items: &mut [T]| copies.iter().for_each(|it| it.copy_within(items)));
    }

    /// Starts it backwards, from `copies`, the forward exchange's destination.
    #[track_caller]
    pub(super) fn reverse(mut self, copies: &[T], op: &impl Operator<T>) -> Self {
        let mut values = self.route.spare_values.take();
        self.start(Direction::Reverse, |_, leg, message, _| {
            leg.gather(copies, &mut values);
            for &(position, index) in &leg.repeats {
                values[position] = op.apply(values[position], copies[index]);
            }
            message.copy_from_slice(bytes_of(&values));
        });
        self.route.spare_values.replace(values);
        self.flush();
        self
    }

    /// Completes a reverse exchange.
    #[track_caller]
    pub(super) fn finish_reverse(mut self, originals: &mut [T], op: &impl Operator<T>) {
        let (mut legs, mut values) = (self.route.sends.iter(), self.route.spare_values.take());
        self.requests.reverse();
        // The operator runs outside the engine, and may panic: the requests that it has not come
        // to stay in the list, for the drop.
        while let Some(next) = self.requests.pop() {
            let Some(leg) = legs.next() else {
                self.engine().wait(next, |_, _| ());
                continue;
            };
            self.engine().wait(next, |_, message| {
                resizable(&mut values).fill(Values::received(message, leg.count()));
            });
            leg.accumulate(&values, originals, |a, b| op.apply(a, b));
        }
        self.route.spare_values.replace(values);
    }

    /// Names the call that completes it. Ends the job unless it began with this many fields.
    pub(super) fn expect_fields(&mut self, fields: usize, label: Label) {
        let expected = self.fields;
        self.label = label;
        if fields != expected {
            self.engine().fail(format_args!(
                "{label} must take the {expected} fields that its exchange began with, not {fields}."
            ));
        }
    }

    /// Where the destination begins in a buffer of `len` items. Ends the job if that cannot hold it.
    #[inline]
    pub(super) fn offset_in(&self, len: usize) -> usize {
        self.route.admit(self.role, len, self.label)
    }

    /// Completes a forward exchange of one field: waits, and writes what arrived into `output`.
    #[track_caller]
    pub fn wait_into<E: MadeOf<T>>(self, output: Output<'_, E>) {
        let output = self.route.writing(self.role, output, self.label);
        let offset = self.offset_in(output.item_count());
        #[cfg(feature = "device")]
        if self.route.is_on_device() {
            return self.finish_on_device(vec![output], offset);
        }
        output.with_items(|items| {
            self.finish_with(|_, leg, values| leg.unpack(values, &mut items[offset..]));
        });
    }

    /// Completes one that is on the host. `unpack` gets the nth field's part of each leg's message.
    #[track_caller]
    pub(super) fn finish_with(mut self, mut unpack: impl FnMut(usize, &Leg, Values<'_, T>)) {
        let (route, mail) = (&self.route, self.mail.as_ref());
        let read = reader(&route.receives, self.skipped, mail, |leg, message| {
            for nth in 0..self.fields {
                let part = &message[nth * leg.bytes::<T>()..][..leg.bytes::<T>()];
                unpack(nth, leg, Values::received(part, leg.count()));
            }
        });
        (route.channel.engine()).wait_all(self.requests.drain(..), read);
    }

    /// Whether any thread could complete it.
    pub(crate) fn may_defer(&self) -> bool {
        !self.route.is_on_device()
    }

    /// Leaves a forward exchange of one field, if it has any message, to whoever needs the cells of its output, which
    /// has `len` items.
    pub(crate) fn defer(mut self, len: usize) -> Option<(Deferred, Arrival)> {
        let arrival = Arrival {
            receives: Arc::clone(&self.route.receives),
            skipped: self.skipped,
            offset: self.offset_in(len),
            mail: self.mail.take(),
        };
        let requests = std::mem::take(&mut self.requests);
        (!requests.is_empty()).then(|| (self.engine().defer(requests), arrival))
    }

    /// Says that the attribute has moved its wait, which a use of a heap must then not overtake.
    #[inline]
    pub fn note_moved(&self) {
        for request in &self.requests {
            self.engine().note_moved(request);
        }
    }

    /// Whether a wait would return at once. It does not poll.
    #[track_caller]
    pub fn is_done(&self) -> bool {
        self.engine().are_done(&self.requests)
    }

    /// The same after a poll.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.engine().poll();
        self.is_done()
    }
}

/// What it takes to complete a forward exchange of one field, on any thread.
pub(crate) struct Arrival {
    receives: Arc<[Leg]>,
    skipped: Option<usize>,
    /// Where the destination begins in its buffer.
    offset: usize,
    mail: Option<Mail>,
}

impl Arrival {
    /// `deferred` and `T` are those of its exchange, and `buffer` is as long as at the start.
    pub(crate) fn unpack<T: Element>(&self, deferred: &mut Deferred, buffer: &mut [T]) {
        let (mail, destination) = (self.mail.as_ref(), &mut buffer[self.offset..]);
        let read = reader(&self.receives, self.skipped, mail, |leg, message| {
            let values = Values::received(message, leg.count());
            leg.unpack(values, destination);
        });
        deferred.wait_all(read);
    }
}

/// Takes the messages of a forward exchange in turn, and shows `unpack` the data of each leg. That is in its mailbox if
/// the message is empty, and the reader then says how many bytes came that way.
#[inline]
fn reader(
    receives: &[Leg],
    skipped: Option<usize>,
    mail: Option<&Mail>,
    mut unpack: impl FnMut(&Leg, &[u8]),
) -> impl FnMut(&[u8]) -> usize {
    let mut legs = receives.iter().filter(move |leg| Some(leg.peer) != skipped);
    move |message| {
        let Some(leg) = legs.next() else { return 0 };
        let mail = mail.filter(|_| message.is_empty());
        let boxed = mail.and_then(|it| it.get(leg.peer));
        unpack(leg, boxed.unwrap_or(message));
        boxed.map_or(0, <[u8]>::len)
    }
}

impl<T> Drop for Exchange<T> {
    fn drop(&mut self) {
        // The receives stay posted, so they take this exchange's messages and not the next one's.
        self.route.channel.engine().free(&mut self.requests);
        (self.route.spare_requests.borrow_mut()).push(std::mem::take(&mut self.requests));
    }
}
