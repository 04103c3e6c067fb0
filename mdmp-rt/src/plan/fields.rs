//! Several fields of any types, each with its plan, in one message for each peer.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;

use super::line::Line;
use super::route::{Leg, Role, Route};
use crate::buffer::{BufferMut, Output};
use crate::bytes::{Byte, Bytes};
use crate::element::{Element, Scalar, fingerprint};
use crate::engine::{Label, Length, OpId};

/// A [`Halo`](crate::grid::Halo), [`Ghosts`](crate::Ghosts) or [`Pattern`](crate::Pattern). Only mdmp implements it.
pub trait Plan {
    #[doc(hidden)]
    fn __cells(&self) -> Cells<'_>;
}

/// What a plan moves, whatever the type.
pub struct Cells<'a>(pub(crate) &'a dyn AnyRoute);

pub(crate) trait AnyRoute {
    fn line(&self) -> &Line;
    /// Its sends, and its receives.
    fn legs(&self) -> [&[Leg]; 2];
    fn admit(&self, len: usize, label: Label) -> usize;
    fn order_of(&self, shape: &[usize], label: Label) -> Option<Vec<usize>>;
    /// A `Map<T>`, if it has one.
    fn map(&self) -> Option<&dyn Any>;
}

impl<T: Element> AnyRoute for Route<T> {
    fn line(&self) -> &Line {
        &self.line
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
}

/// Fields that are exchanged in place, with one message for each neighbour.
///
/// Each has a plan, of which only the cells count: a field may hold any element, one for each cell. The plans may
/// differ, as those of [staggered](crate::grid::Layout::staggered) fields do, but they share one communicator.
/// Every rank lists the same plans and types in the same order.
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
    line: Option<Line>,
    signature: u32,
    /// Each receive, with its peer.
    ops: Vec<(OpId, usize)>,
}

trait Field {
    fn route(&self) -> &dyn AnyRoute;
    fn scalar(&self) -> &'static Scalar;
    fn size_of_element(&self) -> usize;
    /// Appends its part to the message for each peer.
    fn pack(&self, messages: &mut BTreeMap<usize, Vec<Byte>>, label: Label);
    /// Takes its part off the front of the message from each peer.
    fn unpack(&mut self, messages: &mut BTreeMap<usize, &[Byte]>, label: Label);
}

struct Typed<'a, T: Element>(&'a dyn AnyRoute, Output<'a, T>);

impl<T: Element> Field for Typed<'_, T> {
    fn route(&self) -> &dyn AnyRoute {
        self.0
    }

    fn scalar(&self) -> &'static Scalar {
        Scalar::of::<T>()
    }

    fn size_of_element(&self) -> usize {
        size_of::<T>()
    }

    fn pack(&self, messages: &mut BTreeMap<usize, Vec<Byte>>, label: Label) {
        let (route, field) = (self.0, self.1.as_input());
        if field.lone.0 && T::ITEMS > 1 {
            route.line().comm.engine().fail(format_args!(
                "{label} has an array for a field. Pass it as a slice: `&mut field[..]`."
            ));
        }
        route.admit(field.data.len(), label);
        let map = route.map().map(|map| {
            map.downcast_ref::<super::route::Map<T>>().unwrap_or_else(|| {
                let (name, plan) = (std::any::type_name::<T>(), route.line().label);
                (route.line().comm.engine()).fail(format_args!("{label} has a field of {name},\n      but its plan, from {plan}, has a map for another type."))
            })
        });
        let mut values = Vec::new();
        for leg in route.legs()[0] {
            leg.selection.gather(&field.data, &mut values);
            map.iter().for_each(|map| map(leg.peer, &mut values));
            messages
                .entry(leg.peer)
                .or_default()
                .extend_from_slice(crate::bytes::bytes_of(&values));
        }
    }

    fn unpack(&mut self, messages: &mut BTreeMap<usize, &[Byte]>, label: Label) {
        let route = self.0;
        let offset = route.admit(self.1.count(), label);
        self.1.reborrow().with_items(|field: &mut [T]| {
            for leg in route.legs()[1] {
                let message = messages
                    .get_mut(&leg.peer)
                    .and_then(|it| it.split_off(..leg.selection.count() * size_of::<T>()));
                let part = message.expect("the engine has checked the length");
                if Scalar::of::<T>()
                    .validate
                    .is_some_and(|is_valid| !is_valid(part))
                {
                    let (name, peer) = (std::any::type_name::<T>(), leg.peer);
                    (route.line().comm.engine()).fail(format_args!(
                        "{label} received bytes from rank {peer} that are no valid {name}."
                    ));
                }
                // SAFETY: the values have just been checked.
                unsafe { leg.unpack(part, &mut field[offset..]) };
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
                it.route().line().tag,
                it.scalar().fingerprint,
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
        let (line, signature) = (self.0.first().map(|it| it.route().line()), self.signature());
        let mut pending = PendingFields {
            line: line.cloned(),
            signature,
            ops: Vec::new(),
        };
        let Some(line) = line else { return pending };
        let (engine, rank) = (line.comm.engine(), line.comm.rank());
        let (mut messages, mut lengths) = (BTreeMap::new(), BTreeMap::<usize, usize>::new());
        for field in &self.0 {
            let theirs = field.route().line();
            if !std::rc::Rc::ptr_eq(&theirs.comm.0, &line.comm.0) {
                engine.fail(format_args!(
                    "{label} has plans of different communicators,\n      from {} and {}.",
                    line.label, theirs.label
                ));
            }
            field.pack(&mut messages, label);
            for leg in field.route().legs()[1] {
                *lengths.entry(leg.peer).or_default() +=
                    leg.selection.count() * field.size_of_element();
            }
        }
        let (envelope, mut core) = (
            |peer| line.envelope::<u8>(peer, signature, label),
            engine.enter(),
        );
        core.note_call(label);
        let mut pooled = |core: &mut crate::engine::Core, peer| -> Bytes {
            let packed = messages.remove(&peer).unwrap_or_default();
            let mut message = core.blank(packed.len());
            message.copy_from_slice(&packed);
            message
        };
        for (&peer, &len) in &lengths {
            let op = if peer == rank {
                let message = pooled(&mut core, rank);
                core.loop_back(&envelope(rank), message)
            } else {
                core.receive_pooled(&envelope(peer), Length::Exactly(len))
            };
            pending.ops.push((op, peer));
        }
        for (peer, message) in messages {
            core.send_copy(&envelope(peer), &message, message.len());
        }
        pending
    }
}

impl PendingFields {
    /// Advances the exchange, and says whether [`finish`](Self::finish) would return at once.
    #[must_use]
    #[track_caller]
    pub fn test(&self) -> bool {
        self.line.as_ref().is_none_or(|line| {
            let core = line.comm.engine().look();
            self.ops.iter().all(|it| core.is_done(it.0))
        })
    }

    /// Waits, and writes what arrived into `fields`, which have the plans and the types of the start.
    #[track_caller]
    pub fn finish(self, fields: Fields<'_>) {
        self.end(fields, Label::here("finish"));
    }

    #[track_caller]
    fn end(mut self, mut fields: Fields<'_>, label: Label) {
        let line = self
            .line
            .as_ref()
            .or(fields.0.first().map(|it| it.route().line()))
            .cloned();
        let Some(line) = line else { return };
        let engine = line.comm.engine();
        if fields.signature() != self.signature {
            engine.fail(format_args!(
                "{label} must take the plans and the types of field that its exchange began with."
            ));
        }
        let mut arrived = Vec::new();
        while let Some((op, peer)) = self.ops.pop() {
            let mut core = engine.enter();
            core.wait(op);
            arrived.push((peer, core.take_message(op)));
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
        let ops: Vec<_> = self.ops.iter().map(|it| it.0).collect();
        self.line
            .iter()
            .for_each(|line| line.comm.engine().detach(&ops));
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
