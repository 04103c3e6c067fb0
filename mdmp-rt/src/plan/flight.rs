//! The executor. A start packs and sends; messages land in the engine's own buffers; a finish
//! unpacks. In between no memory of the user's is in use, so a token may be moved, dropped or leaked.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::mailboxes::Mailboxes;
use super::route::{Leg, Route};
use crate::buffer::resizable;
use crate::bytes::{Byte, Span, bytes_of};
use crate::element::Element;
use crate::engine::{Core, Kept, Label, Length, OpId};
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
pub(super) struct Flight<T> {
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
            mail: mailboxes.map(|it| it.open()),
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
        Self::forward_with(route, load, label, |leg, _, part| {
            route.pack(leg, source, part)
        })
    }

    /// `pack` puts the nth field into its part of a message. A flush must follow.
    #[track_caller]
    pub(super) fn forward_with(
        route: &Rc<Route<T>>,
        load: Load,
        label: Label,
        pack: impl Fn(&Leg, usize, &mut [Byte]),
    ) -> Self {
        Self::start(route, Direction::Forward, load, label, |leg, message| {
            let len = leg.selection.count() * size_of::<T>();
            for nth in 0..load.fields {
                pack(leg, nth, &mut message[nth * len..][..len]);
            }
        })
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
        let pack = |leg: &Leg, message: &mut [Byte]| {
            leg.selection.gather(copies, &mut values);
            for &(position, index) in &leg.repeats {
                values[position] = op.apply(values[position], copies[index]);
            }
            message.copy_from_slice(bytes_of(&values));
        };
        let flight = Self::start(route, Direction::Reverse, Load::WHOLE, label, pack);
        route.spare_values.replace(values);
        flight
    }

    /// Completes a reverse exchange.
    #[track_caller]
    pub(super) fn finish_reverse(mut self, originals: &mut [T], op: &impl Operator<T>) {
        let (mut legs, mut values) = (self.route.sends.iter(), self.route.spare_values.take());
        self.ops.reverse();
        // The operator runs outside the engine, and may panic: the operations that it has not come
        // to stay in the list, for the drop.
        while let Some(next) = self.ops.pop() {
            let mut core = self.route.line.comm.engine().enter();
            core.wait(next);
            let Some(leg) = legs.next() else {
                core.collect(next, |_, _| ());
                continue;
            };
            // SAFETY: the engine has checked the message's type and values.
            core.collect(next, |_, bytes| unsafe {
                resizable(&mut values).fill(bytes, leg.selection.count())
            });
            drop(core);
            leg.selection
                .accumulate(&values, originals, |a, b| op.apply(a, b));
        }
        self.route.spare_values.replace(values);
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
    pub(super) fn finish(self, destination: &mut [T]) {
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
                // SAFETY: the exchange is open until this flight is dropped.
                (message, fetched) = unsafe { fetch(message, self.mailbox_of(leg)) };
                let len = leg.selection.count() * size_of::<T>();
                for nth in 0..self.load.fields {
                    let part = &message[nth * len..][..len];
                    // SAFETY: the engine has checked the message's type and values. A mailbox holds
                    // only types for which any bytes are valid.
                    lend(nth, &|field| unsafe { leg.unpack(part, field) });
                }
            });
            core.note_data(label, 0, fetched);
        }
        self.ops = ops;
    }

    /// Leaves a forward exchange of one field, if it has any message, to whoever needs its cells.
    pub(super) fn keep(mut self, offset: usize) -> Option<(Kept, Arrival)> {
        let (ops, comm) = (std::mem::take(&mut self.ops), &self.route.line.comm);
        let kept = (!ops.is_empty()).then(|| comm.engine().keep(ops))?;
        let arrival = Arrival {
            receives: Arc::clone(&self.route.receives),
            load: self.load,
            rank: comm.rank(),
            offset,
            mail: self.route.mailboxes.clone().zip(self.mail.take()),
        };
        Some((kept, arrival))
    }

    #[inline]
    pub(super) fn note_moved(&self) {
        let engine = self.route.line.comm.engine();
        self.ops.iter().for_each(|&op| engine.note_moved(Some(op)));
    }

    /// Whether a finish would return at once.
    pub(super) fn is_done(&self, core: &Core) -> bool {
        self.ops.iter().all(|&op| core.is_done(op))
    }
}

/// What it takes to complete a forward exchange of one field, on any thread.
pub(crate) struct Arrival {
    receives: Arc<[Leg]>,
    load: Load,
    rank: usize,
    /// Where the destination begins in its buffer.
    offset: usize,
    mail: Option<(Arc<Mailboxes>, u64)>,
}

impl Arrival {
    /// `kept` and `T` are those of its flight, and `buffer` is as long as at the start.
    pub(crate) fn unpack<T: Element>(&self, kept: &mut Kept, buffer: &mut [T]) {
        let mut legs = self.load.legs(&self.receives, self.rank);
        kept.collect(|message| {
            let Some(leg) = legs.next() else { return 0 };
            let mailbox =
                (self.mail.as_ref()).and_then(|(boxes, exchange)| boxes.place(leg.peer, *exchange));
            // SAFETY: the exchange is open until this is dropped. For the values, see `finish_with`.
            unsafe {
                let (message, fetched) = fetch(message, mailbox);
                leg.unpack(message, &mut buffer[self.offset..]);
                fetched
            }
        });
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        self.mail
            .iter()
            .for_each(|(boxes, exchange)| boxes.close(*exchange));
    }
}

/// The data of a leg, which is in its mailbox if its message is empty, and how many bytes came that way.
///
/// # Safety
/// The exchange stays open, so that the peer leaves the box alone, for as long as the data is used.
unsafe fn fetch(message: &[Byte], mailbox: Option<Span>) -> (&[Byte], usize) {
    let Some(place) = mailbox.filter(|_| message.is_empty()) else {
        return (message, 0);
    };
    fence(Ordering::Acquire);
    // SAFETY: the caller's promise.
    (unsafe { place.as_slice() }, place.len)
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
