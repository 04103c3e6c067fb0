//! What a plan moves, as plain data.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_engine::memory::{Byte, Stores, StridedCopy, bytes_of};
use mdmp_engine::{Label, RawRequest};

use super::axes::Axes;
use super::carrier::Carrier;
use super::mailboxes::Mailboxes;
use super::reach::{Reach, lattices};
use super::selection::Selection;
use crate::buffer::{MadeOf, Output};
use crate::comm::Channel;
use crate::element::{Element, Values};
use crate::lattice::Lattice;

/// One message of an exchange.
pub struct Leg {
    pub(crate) peer: usize,
    pub(crate) selection: Selection,
    /// In a receive, further elements that take a value of the message: its position, their index.
    pub(crate) repeats: Box<[(usize, usize)]>,
}

impl Leg {
    /// The peer of the one send and the one receive that a route's carrier takes.
    pub const BULK: usize = usize::MAX;

    /// For the rank `peer`, which may be this one.
    #[must_use]
    pub fn new(peer: usize, selection: Selection) -> Self {
        Self {
            peer,
            selection,
            repeats: Box::default(),
        }
    }

    /// Writes the message of a receive into its destination.
    #[inline]
    pub(super) fn unpack<T: Element>(&self, message: Values<'_, T>, destination: &mut [T]) {
        self.selection.unpack(message, destination);
        for &(position, index) in &self.repeats {
            destination[index] = message.get(position);
        }
    }

    /// The elements that it reads or writes, moved by `offset`.
    pub(super) fn cells(&self, offset: usize) -> Vec<Lattice> {
        if let Some(copies) = self.selection.copies() {
            let lattice = |copy: &StridedCopy| {
                let (first, loops) = copy.source();
                Lattice::new(
                    (first + offset) as i64,
                    loops.map(|(step, len)| (step as i64, len as i64)),
                )
            };
            return copies.iter().map(lattice).collect();
        }
        let repeats = self.repeats.iter().map(|&(_, index)| index..index + 1);
        let mut runs: Vec<_> = repeats.collect();
        (self.selection).for_each_run(1, |start, _, len| runs.push(start..start + len));
        lattices(runs, offset)
    }
}

/// The length that a buffer must have.
#[derive(Clone, Copy)]
pub enum Required {
    /// This many elements.
    Exactly(usize),
    /// This many or more.
    AtLeast(usize),
}

/// The buffers that a plan takes.
#[derive(Clone, Copy)]
pub struct Requirements {
    /// The one that is read.
    pub source: Required,
    /// The one that is written.
    pub destination: Required,
    /// One buffer that is both, and where in it the destination begins.
    pub joint: Option<(Required, usize)>,
    /// Those of the source and of the destination, if they are fields of a grid.
    pub axes: Option<[Axes; 2]>,
}

/// What a buffer is to an exchange.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is read.
    Source,
    /// It is written.
    Destination,
    /// It is both.
    Joint,
    /// The source, or else a joint buffer.
    HoldsSource,
    /// The destination, or else a joint buffer.
    HoldsDestination,
}

/// Changes the values of the message for a peer.
pub(super) type Map<T> = Rc<dyn Fn(usize, &mut [T])>;

/// One rank's messages in an exchange, and the buffers that it takes.
pub struct Route<T> {
    pub(crate) channel: Channel,
    /// One for each peer, in rank order, which makes a reverse exchange repeat exactly.
    pub(super) sends: Arc<[Leg]>,
    pub(super) receives: Arc<[Leg]>,
    pub(super) map: Option<Map<T>>,
    /// Present where the legs for other ranks are bulk ones.
    pub(super) carrier: Option<Carrier<T>>,
    pub(super) mailboxes: Option<Arc<Mailboxes>>,
    /// The rank's message to itself as direct copies, for when both buffers are at hand.
    pub(super) local_copies: Vec<StridedCopy>,
    /// Present where forward exchanges go through a GPU.
    #[cfg(feature = "device")]
    pub(super) device: Option<Rc<super::device::Executor>>,
    required: Requirements,
    /// Worked out when the attribute first asks.
    pub(super) reach: OnceCell<Arc<Reach>>,
    /// Kept between exchanges for their capacity.
    pub(super) spare_requests: RefCell<Vec<Vec<RawRequest>>>,
    pub(super) spare_values: RefCell<Vec<T>>,
}

impl Required {
    fn admits(self, len: usize) -> bool {
        match self {
            Self::Exactly(exact) => len == exact,
            Self::AtLeast(least) => len >= least,
        }
    }
}

impl fmt::Display for Required {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(len) => write!(f, "{len}"),
            Self::AtLeast(len) => write!(f, "at least {len}"),
        }
    }
}

impl<T> Route<T> {
    /// Each send must be as long as its peer's receive.
    pub fn new(
        channel: Channel,
        mut sends: Vec<Leg>,
        mut receives: Vec<Leg>,
        required: Requirements,
    ) -> Self {
        for legs in [&mut sends, &mut receives] {
            legs.retain(|leg| leg.selection.count() > 0 || leg.peer == Leg::BULK);
            legs.sort_by_key(|leg| leg.peer);
        }
        Self {
            reach: OnceCell::new(),
            channel,
            sends: sends.into(),
            receives: receives.into(),
            map: None,
            carrier: None,
            mailboxes: None,
            local_copies: Vec::new(),
            #[cfg(feature = "device")]
            device: None,
            required,
            spare_requests: RefCell::default(),
            spare_values: RefCell::default(),
        }
    }

    /// A route with the same legs and channel, for one that has nothing but those.
    pub(super) fn mapped(&self, map: Map<T>) -> Self
    where
        T: 'static,
    {
        let earlier = self.map.clone();
        let both = move |peer, values: &mut [T]| {
            earlier.iter().chain([&map]).for_each(|it| it(peer, values))
        };
        Self {
            map: Some(Rc::new(both)),
            ..self.alike(self.channel.clone())
        }
    }

    /// One with the same legs and map, but with no carrier, mailboxes or local copies.
    pub(super) fn alike(&self, channel: Channel) -> Self {
        Self {
            sends: Arc::clone(&self.sends),
            receives: Arc::clone(&self.receives),
            map: self.map.clone(),
            reach: self.reach.clone(),
            #[cfg(feature = "device")]
            device: self.device.clone(),
            ..Self::new(channel, Vec::new(), Vec::new(), self.required)
        }
    }

    /// Whether its forward exchanges go through a GPU.
    #[inline]
    #[must_use]
    pub fn is_on_device(&self) -> bool {
        #[cfg(feature = "device")]
        return self.device.is_some();
        #[cfg(not(feature = "device"))]
        false
    }

    /// Its channel.
    #[must_use]
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Has the bulk legs go this way.
    pub fn with_carrier(self, carrier: Carrier<T>) -> Self {
        let carrier = Some(carrier);
        Self { carrier, ..self }
    }

    /// Has messages to ranks on this node go through shared memory. Collective.
    pub fn with_mailboxes(self) -> Self
    where
        T: Element,
    {
        let mailboxes =
            Mailboxes::new::<T>(&self.channel, &self.sends, &self.receives).map(Arc::new);
        Self { mailboxes, ..self }
    }

    /// Has these copies stand for the message to this rank itself, where both buffers are at hand.
    /// In a joint buffer, where the destination must begin at 0, no copy may read what it writes.
    pub fn with_local_copies(self, local_copies: Vec<StridedCopy>) -> Self {
        Self {
            local_copies,
            ..self
        }
    }

    /// Begins the `Debug` form of a plan or a token, with the call that made the plan.
    pub fn describe<'a, 'b>(
        &self,
        name: &str,
        f: &'a mut fmt::Formatter<'b>,
    ) -> fmt::DebugStruct<'a, 'b> {
        let mut fields = f.debug_struct(name);
        fields.field("made_by", &format_args!("{}", self.channel.label));
        fields
    }

    pub(super) fn axes(&self) -> Option<&[Axes; 2]> {
        self.required.axes.as_ref()
    }

    /// Where the destination begins in a buffer that is also the source.
    pub(super) fn joint_offset(&self) -> usize {
        self.required.joint.map_or(0, |(_, offset)| offset)
    }

    /// Makes the message of a send.
    #[inline]
    pub(super) fn pack(&self, leg: &Leg, source: &[T], message: &mut [Byte], stores: Stores)
    where
        T: Element,
    {
        let Some(map) = &self.map else {
            return leg.selection.pack(source, message, stores);
        };
        let mut values = self.spare_values.take();
        leg.selection.gather(source, &mut values);
        map(leg.peer, &mut values);
        message.copy_from_slice(bytes_of(&values));
        self.spare_values.replace(values);
    }

    pub(super) fn has_local_copies(&self) -> bool {
        !self.local_copies.is_empty()
    }

    pub(super) fn copy_locally(&self, source: &[T], destination: &mut [T])
    where
        T: Copy,
    {
        for copy in &self.local_copies {
            copy.copy(
                source,
                destination,
                Stores::for_bytes(copy.cells() * size_of::<T>()),
            );
        }
    }

    pub(super) fn copy_locally_within<E: MadeOf<T>>(&self, joint: Output<'_, E>)
    where
        T: Copy,
    {
        // There, the launch that packs has made them.
        #[cfg(feature = "device")]
        if joint.device().is_some() {
            return;
        }
        joint.with_items(|items| {
            self.local_copies
                .iter()
                .for_each(|copy| copy.copy_within(items))
        });
    }

    /// Ends the job unless a buffer of `len` can play the role. Returns where in it a destination
    /// begins.
    #[inline]
    pub fn admit(&self, role: Role, len: usize, label: Label) -> usize {
        let Requirements {
            source,
            destination,
            joint,
            ..
        } = self.required;
        let (name, own, joint) = match role {
            Role::Source => ("source", Some(source), None),
            Role::Destination => ("destination", Some(destination), None),
            Role::Joint => ("buffer", None, joint),
            Role::HoldsSource => ("source", Some(source), joint),
            Role::HoldsDestination => ("destination", Some(destination), joint),
        };
        match (own, joint) {
            (Some(own), _) if own.admits(len) => 0,
            (_, Some((joint, offset))) if joint.admits(len) => offset,
            _ => self.fail_length(name, len, [own, joint.map(|(joint, _)| joint)], label),
        }
    }

    #[cold]
    fn fail_length(
        &self,
        name: &str,
        len: usize,
        allowed: [Option<Required>; 2],
        label: Label,
    ) -> ! {
        let allowed: Vec<_> = allowed.iter().flatten().map(Required::to_string).collect();
        let needs = match &allowed[..] {
            [] => "cannot run in place".to_owned(),
            [one, other] if one == other => format!("needs {one}"),
            _ => format!("needs {}", allowed.join(" or ")),
        };
        let plan = self.channel.label;
        self.channel.comm.engine().fail(format_args!(
            "{label} has a {name} of {len} elements,\n      but its plan, from {plan}, {needs}."
        ))
    }
}
