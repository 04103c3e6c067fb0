//! Several fields of any types, each with its plan, in one message for each peer.

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use mdmp_engine::memory::{Byte, bytes_of};
use mdmp_engine::{Label, Landing, Length, RawRequest, fingerprint};

use super::buffers::Role;
use super::exchange::{Exchange, Own};
use super::route::{Map, RawRoute, Route};
use crate::buffer::{BufferMut, Output};
use crate::comm::Channel;
use crate::element::{Element, Values, datatype};

/// A `Halo`, [`Ghosts`](crate::Ghosts) or [`Pattern`](crate::Pattern). Only mdmp implements it.
pub trait Plan {
    #[doc(hidden)]
    fn __cells(&self) -> Cells<'_>;
}

/// What a plan moves, whatever the type.
pub struct Cells<'a> {
    route: &'a RawRoute,
    /// A `Map` of the plan's own type.
    map: Option<&'a dyn Any>,
}

impl<T: Element> Route<T> {
    /// For [`Plan`].
    #[must_use]
    pub fn cells(&self) -> Cells<'_> {
        let map = self.map.as_ref().map(|it| it as &dyn Any);
        Cells { route: self, map }
    }
}

/// Fields that are exchanged in place, with one message for each neighbour.
///
/// Each has a plan, of which only the cells count: a field may hold any element, one for each cell. The plans may
/// differ, as those of staggered fields do, but they share one communicator.
/// Every rank lists the same plans and types in the same order. A field whose plan is on a GPU travels by itself.
///
/// ```
/// use mdmp::Fields;
/// use mdmp::grid::{Halo, Layout};
///
/// mdmp::run_threads(2, |comm| {
///     let cells = Layout::builder(comm, [4]).halo([1]).build().unwrap();
///     let faces = cells.staggered(0).unwrap();
///     let (at_cells, at_faces) = (Halo::<f64>::new(&cells).unwrap(), Halo::<f64>::new(&faces).unwrap());
///     let (mut density, mut is_wall) = (vec![comm.rank() as f64; cells.len()], vec![true; cells.len()]);
///     let mut flux = vec![[comm.rank() as f32; 3]; faces.len()];
///     Fields::new()
///         .with(&at_cells, &mut density)
///         .with(&at_cells, &mut is_wall)
///         .with(&at_faces, &mut flux)
///         .exchange();
///     assert_eq!(density, [[0.0, 0.0, 0.0, 1.0], [0.0, 1.0, 1.0, 1.0]][comm.rank()]);
/// });
/// ```
#[derive(Default)]
#[must_use = "call `exchange` or `start`"]
pub struct Fields<'a>(Vec<Field<'a>>);

/// An exchange that [`Fields::start`] has begun. It borrows nothing, and drops like a [`Pending`](crate::Pending).
#[must_use = "the data reaches its fields only through `finish`"]
pub struct PendingFields {
    channel: Option<Channel>,
    signature: u32,
    /// A receive for each of the `senders`.
    requests: Vec<RawRequest>,
    senders: Vec<usize>,
    /// The exchanges of the fields whose plans are on a GPU.
    alone: Vec<Box<dyn AnyExchange>>,
}

struct Field<'a> {
    plan: Cells<'a>,
    /// The fingerprint and the size of its elements.
    element: (u32, usize),
    buffer: Box<dyn AnyBuffer + 'a>,
}

trait AnyExchange: Any {
    fn is_done(&self) -> bool;
}

impl<T: Element> AnyExchange for Exchange<T> {
    fn is_done(&self) -> bool {
        self.is_done()
    }
}

/// The steps that depend on the type of a field's elements.
trait AnyBuffer {
    /// Appends its part to the message for each peer.
    fn pack(&self, plan: &Cells<'_>, messages: &mut BTreeMap<usize, Vec<Byte>>, label: Label);
    /// Takes its part off the front of the message from each peer.
    fn unpack(&mut self, plan: &Cells<'_>, messages: &mut BTreeMap<usize, &[u8]>, label: Label);
    /// Starts an exchange of its own.
    fn start(&self, plan: &Cells<'_>, label: Label) -> Box<dyn AnyExchange>;
    /// `None` if the exchange began with another type.
    fn finish(&mut self, exchange: Box<dyn Any>, label: Label) -> Option<()>;
}

impl Cells<'_> {
    /// The plan's map. Ends the job unless the field suits the plan.
    fn admit<T: Element>(&self, field: &Output<'_, T>, label: Label) -> Option<&Map<T>> {
        #[cfg(feature = "device")]
        self.route.admit_memory(field.device(), label);
        if field.lone.0 && T::ITEMS > 1 {
            self.route.channel.fail(format_args!(
                "{label} has an array for a field. Pass it as a slice: `&mut field[..]`."
            ));
        }
        self.route.admit(Role::Joint, field.count(), label);
        self.map?.downcast_ref().or_else(|| {
            let has = format!("a field of {}", type_name::<T>());
            self.route.refuse(label, has, "has a map for another type")
        })
    }
}

impl<T: Element> AnyBuffer for Output<'_, T> {
    fn pack(&self, plan: &Cells<'_>, messages: &mut BTreeMap<usize, Vec<Byte>>, label: Label) {
        let (map, field, mut values) = (plan.admit(self, label), self.as_input(), Vec::new());
        for leg in plan.route.sends.iter() {
            leg.gather(&field.data, &mut values);
            map.iter().for_each(|map| map(leg.peer, &mut values));
            let message = messages.entry(leg.peer).or_default();
            message.extend_from_slice(bytes_of(&values));
        }
    }

    fn unpack(&mut self, plan: &Cells<'_>, messages: &mut BTreeMap<usize, &[u8]>, label: Label) {
        plan.admit(self, label);
        self.reborrow().with_items(|field: &mut [T]| {
            for leg in plan.route.receives.iter() {
                let (name, peer, len) = (type_name::<T>(), leg.peer, leg.bytes::<T>());
                let part = messages.get_mut(&peer).and_then(|it| it.split_off(..len));
                let part = part.expect("the engine has checked the length");
                let Some(values) = Values::checked(part, leg.count()) else {
                    plan.route.channel.fail(format_args!(
                        "{label} received bytes from rank {peer} that are no valid {name}."
                    ));
                };
                leg.unpack(values, &mut field[plan.route.joint_offset()..]);
            }
        });
    }

    fn start(&self, plan: &Cells<'_>, label: Label) -> Box<dyn AnyExchange> {
        let route = Route::of(plan.route.clone(), plan.admit(self, label).cloned());
        let call = Rc::new(route).call(label);
        Box::new(call.launch(&self.as_source(), Own::Packed, Role::Joint))
    }

    fn finish(&mut self, exchange: Box<dyn Any>, label: Label) -> Option<()> {
        let mut exchange: Box<Exchange<T>> = exchange.downcast().ok()?;
        exchange.label = label;
        exchange.wait_into(self.reborrow());
        Some(())
    }
}

impl<'a> Fields<'a> {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a field, which is the joint buffer of `plan`. Pass an array as a slice.
    #[track_caller]
    pub fn with<M, B: BufferMut<M> + ?Sized>(
        mut self,
        plan: &'a impl Plan,
        field: &'a mut B,
    ) -> Self {
        let (plan, field) = (plan.__cells(), field.output());
        let order = (plan.route).order_of(Role::Joint, field.shape, 1, Label::here("Fields::with"));
        self.0.push(Field {
            plan,
            element: (datatype::<B::Elem>().fingerprint, size_of::<B::Elem>()),
            buffer: Box::new(field.permuted(order)),
        });
        self
    }

    /// Exchanges them all.
    #[track_caller]
    pub fn exchange(self) {
        let label = Label::here("Fields::exchange");
        self.begin(label).end(self, label);
    }

    /// Begins the exchange. The fields are read now and then free.
    #[track_caller]
    pub fn start(self) -> PendingFields {
        self.begin(Label::here("Fields::start"))
    }

    /// Stands for its plans and types.
    fn signature(&self) -> u32 {
        let parts = |it: &Field<'_>| [it.plan.route.channel.tag, it.element.0, it.element.1 as u32];
        fingerprint("Fields", &Vec::from_iter(self.0.iter().flat_map(parts)))
    }

    /// The first plan's, on which the messages travel.
    fn channel(&self) -> Option<&'a Channel> {
        Some(&self.0.first()?.plan.route.channel)
    }

    #[track_caller]
    fn begin(&self, label: Label) -> PendingFields {
        let mut pending = PendingFields {
            channel: self.channel().cloned(),
            signature: self.signature(),
            requests: Vec::new(),
            senders: Vec::new(),
            alone: Vec::new(),
        };
        let Some(channel) = self.channel() else {
            return pending;
        };
        // The message for each peer, and the length of the one from it.
        let (mut messages, mut expected) = (BTreeMap::new(), BTreeMap::new());
        for field in &self.0 {
            let (plan, theirs) = (&field.plan, &field.plan.route.channel);
            if !theirs.comm.is(&channel.comm) {
                channel.fail(format_args!(
                    "{label} has plans of different communicators,\n      from {} and {}.",
                    channel.label, theirs.label
                ));
            }
            if plan.route.is_on_device() {
                pending.alone.push(field.buffer.start(plan, label));
                continue;
            }
            field.buffer.pack(plan, &mut messages, label);
            for leg in plan.route.receives.iter() {
                *expected.entry(leg.peer).or_default() += leg.count() * field.element.1;
            }
        }
        let batch = channel.engine().batch();
        let transfer = |peer| channel.transfer::<u8>(peer, pending.signature, label);
        batch.count_call(label);
        for (peer, len) in expected {
            let request = if peer == channel.comm.rank() {
                let message = messages.remove(&peer).unwrap_or_default();
                batch.loop_back(label, batch.copy_of(&message))
            } else {
                batch.receive(&transfer(peer), Landing::Buffer(Length::Exactly(len)))
            };
            pending.requests.push(request);
            pending.senders.push(peer);
        }
        for (peer, message) in messages {
            batch.send_copy(&transfer(peer), &message, message.len());
        }
        pending
    }
}

impl PendingFields {
    /// Advances the exchange, and says whether [`finish`](Self::finish) would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.channel.as_ref().is_none_or(|channel| {
            channel.engine().poll();
            channel.engine().are_done(&self.requests) && self.alone.iter().all(|it| it.is_done())
        })
    }

    /// Waits, and writes what arrived into `fields`, which have the plans and the types of the start.
    #[track_caller]
    pub fn finish(self, fields: Fields<'_>) {
        self.end(fields, Label::here("finish"));
    }

    #[track_caller]
    fn end(mut self, mut fields: Fields<'_>, label: Label) {
        let Some(channel) = self.channel.as_ref().or(fields.channel()) else {
            return;
        };
        let engine = channel.engine();
        let refuse = || {
            engine.fail(format_args!(
                "{label} must take the plans and the types of field that its exchange began with."
            ))
        };
        if fields.signature() != self.signature {
            refuse();
        }
        let mut alone = std::mem::take(&mut self.alone).into_iter();
        let mut arrived = Vec::new();
        while let Some((request, peer)) = self.requests.pop().zip(self.senders.pop()) {
            let message = engine.wait(request, |_, message| std::mem::take(message));
            arrived.push((peer, message));
        }
        let mut messages = arrived.iter().map(|(peer, it)| (*peer, &it[..])).collect();
        for Field { plan, buffer, .. } in &mut fields.0 {
            match plan.route.is_on_device() {
                true => {
                    (alone.next().and_then(|it| buffer.finish(it, label))).unwrap_or_else(refuse)
                }
                false => buffer.unpack(plan, &mut messages, label),
            }
        }
        for (_, message) in arrived {
            engine.recycle(message);
        }
    }
}

impl Drop for PendingFields {
    fn drop(&mut self) {
        (self.channel.iter()).for_each(|it| it.engine().free(&mut self.requests));
    }
}

impl fmt::Debug for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fields")
            .field("len", &self.0.len())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for PendingFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingFields").finish_non_exhaustive()
    }
}
