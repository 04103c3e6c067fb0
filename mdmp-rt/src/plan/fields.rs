//! Several fields of any types, each with its plan, in one message for each peer.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;

use mdmp_engine::memory::{Byte, bytes_of};
use mdmp_engine::{Datatype, Label, Landing, Length, RawRequest, fingerprint};

#[cfg(feature = "device")]
use {
    super::device::{Executor, Flight, Own},
    crate::buffer::OnDevice,
    std::rc::Rc,
};

use super::route::{Leg, Map, Role, Route};
use crate::buffer::{BufferMut, Output};
use crate::comm::Channel;
use crate::element::{Element, Values, datatype};

/// A `Halo`, [`Ghosts`](crate::Ghosts) or [`Pattern`](crate::Pattern). Only mdmp implements it.
pub trait Plan {
    #[doc(hidden)]
    fn __cells(&self) -> Cells<'_>;
}

/// What a plan moves, whatever the type.
pub struct Cells<'a>(pub(crate) &'a dyn AnyRoute);

pub(crate) trait AnyRoute {
    fn channel(&self) -> &Channel;
    /// Its sends, and its receives.
    fn legs(&self) -> [&[Leg]; 2];
    fn admit(&self, len: usize, label: Label) -> usize;
    fn order_of(&self, shape: &[usize], label: Label) -> Option<Vec<usize>>;
    /// A `Map<T>`, if it has one.
    fn map(&self) -> Option<&dyn Any>;
    /// Ends the job unless it can take the field's memory.
    #[cfg(feature = "device")]
    fn executor(&self, field: Option<&OnDevice>, label: Label) -> Option<&Rc<Executor>>;
}

impl<T: Element> AnyRoute for Route<T> {
    fn channel(&self) -> &Channel {
        &self.channel
    }

    fn legs(&self) -> [&[Leg]; 2] {
        [&self.sends, &self.receives]
    }

    fn admit(&self, len: usize, label: Label) -> usize {
        self.admit(Role::Joint, len, label)
    }

    fn order_of(&self, shape: &[usize], label: Label) -> Option<Vec<usize>> {
        self.order_of(Role::Joint, shape, 1, label)
    }

    fn map(&self) -> Option<&dyn Any> {
        self.map.as_ref().map(|it| it as &dyn Any)
    }

    #[cfg(feature = "device")]
    fn executor(&self, field: Option<&OnDevice>, label: Label) -> Option<&Rc<Executor>> {
        self.admit_memory(field, label);
        self.device.as_ref()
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
pub struct Fields<'a>(Vec<Box<dyn Field + 'a>>);

/// An exchange that [`Fields::start`] has begun. It borrows nothing, and drops like a [`Pending`](crate::Pending).
#[must_use = "the data reaches its fields only through `finish`"]
pub struct PendingFields {
    channel: Option<Channel>,
    signature: u32,
    receives: Vec<RawRequest>,
    /// The sender for each.
    peers: Vec<usize>,
    /// For each field whose plan is on a GPU.
    #[cfg(feature = "device")]
    flights: std::collections::VecDeque<(Flight, Vec<RawRequest>)>,
}

trait Field {
    fn route(&self) -> &dyn AnyRoute;
    fn datatype(&self) -> &'static Datatype;
    fn size_of_element(&self) -> usize;
    /// Starts its own exchange, if its plan is on a GPU.
    #[cfg(feature = "device")]
    fn start_on_device(&self, label: Label) -> Option<(Flight, Vec<RawRequest>)>;
    /// Completes that with the next of these, and says whether it has.
    #[cfg(feature = "device")]
    fn finish_on_device(&mut self, pending: &mut PendingFields, label: Label) -> bool;
    /// Appends its part to the message for each peer.
    fn pack(&self, messages: &mut BTreeMap<usize, Vec<Byte>>, label: Label);
    /// Takes its part off the front of the message from each peer.
    fn unpack(&mut self, messages: &mut BTreeMap<usize, &[u8]>, label: Label);
}

struct Typed<'a, T: Element>(&'a dyn AnyRoute, Output<'a, T>);

impl<T: Element> Typed<'_, T> {
    /// Its plan's map. Ends the job unless the field suits the plan.
    fn checked_map(&self, label: Label) -> Option<&Map<T>> {
        let (route, name) = (self.0, std::any::type_name::<T>());
        let channel = route.channel();
        if self.1.lone.0 && T::ITEMS > 1 {
            channel.fail(format_args!(
                "{label} has an array for a field. Pass it as a slice: `&mut field[..]`."
            ));
        }
        route.admit(self.1.count(), label);
        route.map().map(|map| {
            map.downcast_ref().unwrap_or_else(|| {
                let plan = channel.label;
                channel.fail(format_args!("{label} has a field of {name},\n      but its plan, from {plan}, has a map for another type."))
            })
        })
    }
}

impl<T: Element> Field for Typed<'_, T> {
    fn route(&self) -> &dyn AnyRoute {
        self.0
    }

    fn datatype(&self) -> &'static Datatype {
        datatype::<T>()
    }

    fn size_of_element(&self) -> usize {
        size_of::<T>()
    }

    #[cfg(feature = "device")]
    fn start_on_device(&self, label: Label) -> Option<(Flight, Vec<RawRequest>)> {
        let executor = self.0.executor(self.1.device(), label)?;
        Some(executor.start::<T, T>(
            &[&self.1.as_source()],
            (self.checked_map(label), Own::Packed),
            label,
        ))
    }

    #[cfg(feature = "device")]
    fn finish_on_device(&mut self, pending: &mut PendingFields, label: Label) -> bool {
        let ours = self
            .0
            .executor(self.1.device(), label)
            .and_then(|_| pending.flights.pop_front());
        let offset = self.0.admit(self.1.count(), label);
        ours.map(|(flight, mut requests)| {
            flight.finish::<T, T>(&mut requests, vec![self.1.reborrow()], offset)
        })
        .is_some()
    }

    fn pack(&self, messages: &mut BTreeMap<usize, Vec<Byte>>, label: Label) {
        let (route, field, map) = (self.0, self.1.as_input(), self.checked_map(label));
        let mut values = Vec::new();
        for leg in route.legs()[0] {
            leg.selection.gather(&field.data, &mut values);
            map.iter().for_each(|map| map(leg.peer, &mut values));
            messages
                .entry(leg.peer)
                .or_default()
                .extend_from_slice(bytes_of(&values));
        }
    }

    fn unpack(&mut self, messages: &mut BTreeMap<usize, &[u8]>, label: Label) {
        let route = self.0;
        let offset = route.admit(self.1.count(), label);
        self.1.reborrow().with_items(|field: &mut [T]| {
            for leg in route.legs()[1] {
                let message = messages
                    .get_mut(&leg.peer)
                    .and_then(|it| it.split_off(..leg.selection.count() * size_of::<T>()));
                let part = message.expect("the engine has checked the length");
                let Some(values) = Values::checked(part, leg.selection.count()) else {
                    let (name, peer) = (std::any::type_name::<T>(), leg.peer);
                    (route.channel().comm.engine()).fail(format_args!(
                        "{label} received bytes from rank {peer} that are no valid {name}."
                    ));
                };
                leg.unpack(values, &mut field[offset..]);
            }
        });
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
        let (route, field) = (plan.__cells().0, field.output());
        let order = route.order_of(field.shape, Label::here("Fields::with"));
        self.0.push(Box::new(Typed(route, field.permuted(order))));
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
        let part = |it: &dyn Field| {
            [
                it.route().channel().tag,
                it.datatype().fingerprint,
                it.size_of_element() as u32,
            ]
        };
        fingerprint(
            "Fields",
            &self.0.iter().flat_map(|it| part(&**it)).collect::<Vec<_>>(),
        )
    }

    #[track_caller]
    fn begin(&self, label: Label) -> PendingFields {
        let (channel, signature) = (
            self.0.first().map(|it| it.route().channel()),
            self.signature(),
        );
        let mut pending = PendingFields {
            channel: channel.cloned(),
            signature,
            receives: Vec::new(),
            peers: Vec::new(),
            #[cfg(feature = "device")]
            flights: Default::default(),
        };
        let Some(channel) = channel else {
            return pending;
        };
        let (engine, rank) = (channel.comm.engine(), channel.comm.rank());
        let (mut messages, mut lengths) = (BTreeMap::new(), BTreeMap::<usize, usize>::new());
        for field in &self.0 {
            let theirs = field.route().channel();
            if !theirs.comm.is(&channel.comm) {
                engine.fail(format_args!(
                    "{label} has plans of different communicators,\n      from {} and {}.",
                    channel.label, theirs.label
                ));
            }
            #[cfg(feature = "device")]
            if let Some(flight) = field.start_on_device(label) {
                pending.flights.push_back(flight);
                continue;
            }
            field.pack(&mut messages, label);
            for leg in field.route().legs()[1] {
                *lengths.entry(leg.peer).or_default() +=
                    leg.selection.count() * field.size_of_element();
            }
        }
        let (transfer, batch) = (
            |peer| channel.transfer::<u8>(peer, signature, label),
            engine.batch(),
        );
        batch.count_call(label);
        for (&peer, &len) in &lengths {
            pending.peers.push(peer);
            pending.receives.push(match peer == rank {
                true => batch.loop_back(
                    label,
                    batch.copy_of(&messages.remove(&rank).unwrap_or_default()),
                ),
                false => batch.receive(&transfer(peer), Landing::Buffer(Length::Exactly(len))),
            });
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
            #[cfg(feature = "device")]
            if !channel
                .engine()
                .are_done(self.flights.iter().flat_map(|it| &it.1))
            {
                return false;
            }
            channel.engine().are_done(&self.receives)
        })
    }

    /// Waits, and writes what arrived into `fields`, which have the plans and the types of the start.
    #[track_caller]
    pub fn finish(self, fields: Fields<'_>) {
        self.end(fields, Label::here("finish"));
    }

    #[track_caller]
    fn end(mut self, mut fields: Fields<'_>, label: Label) {
        let channel = self
            .channel
            .as_ref()
            .or(fields.0.first().map(|it| it.route().channel()))
            .cloned();
        let Some(channel) = channel else { return };
        let engine = channel.comm.engine();
        if fields.signature() != self.signature {
            engine.fail(format_args!(
                "{label} must take the plans and the types of field that its exchange began with."
            ));
        }
        #[cfg(feature = "device")]
        fields
            .0
            .retain_mut(|it| !it.finish_on_device(&mut self, label));
        let mut arrived = Vec::new();
        while let Some((request, peer)) = self.receives.pop().zip(self.peers.pop()) {
            arrived.push((
                peer,
                engine.wait(request, |_, message| std::mem::take(message)),
            ));
        }
        let mut messages = arrived
            .iter()
            .map(|(peer, message)| (*peer, &message[..]))
            .collect();
        fields
            .0
            .iter_mut()
            .for_each(|it| it.unpack(&mut messages, label));
        arrived
            .into_iter()
            .for_each(|(_, message)| engine.recycle(message));
    }
}

impl Drop for PendingFields {
    fn drop(&mut self) {
        #[cfg(feature = "device")]
        self.receives
            .extend(self.flights.drain(..).flat_map(|it| it.1));
        (self.channel.iter()).for_each(|it| it.engine().free(&mut self.receives));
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
