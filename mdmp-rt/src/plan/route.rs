//! What a plan moves, as plain data.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_engine::RawRequest;
use mdmp_engine::memory::{Byte, Stores, StridedCopy, bytes_of};

use super::axes::Axes;
use super::buffers::Required;
use super::carrier::Carrier;
use super::leg::Leg;
use super::mailboxes::Mailboxes;
use super::reach::Reach;
use crate::comm::Channel;
use crate::element::Element;

/// Changes the values of the message for a peer.
pub(super) type Map<T> = Rc<dyn Fn(usize, &mut [T])>;

/// One rank's messages in an exchange, and the buffers that it takes.
pub struct Route<T> {
    pub(super) raw: RawRoute,
    pub(super) map: Option<Map<T>>,
    /// Kept between exchanges for its capacity.
    pub(super) spare_values: RefCell<Vec<T>>,
}

/// The part of a route that counts in cells, and so serves any type of element.
#[derive(Clone)]
pub struct RawRoute {
    pub(super) channel: Channel,
    /// One for each peer, in rank order, which makes a reverse exchange repeat exactly.
    pub(super) sends: Arc<[Leg]>,
    pub(super) receives: Arc<[Leg]>,
    /// The lengths of the source and of the destination.
    pub(super) required: [Required; 2],
    /// That of one buffer that is both, and where in it the destination begins.
    pub(super) joint: Option<(Required, usize)>,
    /// Those of the source and of the destination, if they are fields of a grid.
    pub(super) axes: Option<[Axes; 2]>,
    /// Present where the legs for other ranks are bulk ones.
    pub(super) carrier: Option<Rc<Carrier>>,
    pub(super) mailboxes: Option<Arc<Mailboxes>>,
    /// The rank's message to itself as direct copies, for when both buffers are at hand.
    pub(super) local_copies: Vec<StridedCopy>,
    /// Present where forward exchanges go through a GPU.
    #[cfg(feature = "device")]
    pub(super) device: Option<Rc<super::device::Executor>>,
    /// Worked out when the attribute first asks.
    pub(super) reach: OnceCell<Arc<Reach>>,
    /// Kept between exchanges for their capacity.
    pub(super) spare_requests: Rc<RefCell<Vec<Vec<RawRequest>>>>,
}

impl<T> Deref for Route<T> {
    type Target = RawRoute;

    #[inline]
    fn deref(&self) -> &RawRoute {
        &self.raw
    }
}

impl<T: Element> Route<T> {
    /// `legs` are the sends and the receives, and `required` the lengths of the source and the destination. Each send
    /// must be as long as its peer's receive.
    pub fn new(channel: Channel, mut legs: [Vec<Leg>; 2], required: [Required; 2]) -> Self {
        for legs in &mut legs {
            legs.retain(|leg| leg.count() > 0 || leg.peer == Leg::BULK);
            legs.sort_by_key(|leg| leg.peer);
        }
        let [sends, receives] = legs.map(Arc::from);
        let raw = RawRoute {
            channel,
            sends,
            receives,
            required,
            joint: None,
            axes: None,
            carrier: None,
            mailboxes: None,
            local_copies: Vec::new(),
            #[cfg(feature = "device")]
            device: None,
            reach: OnceCell::new(),
            spare_requests: Rc::default(),
        };
        Self::of(raw, None)
    }

    pub(super) fn of(raw: RawRoute, map: Option<Map<T>>) -> Self {
        Self {
            raw,
            map,
            spare_values: RefCell::default(),
        }
    }

    /// Lets it run within one buffer, in which the destination begins at `offset`.
    pub fn with_joint(mut self, required: Required, offset: usize) -> Self {
        self.raw.joint = Some((required, offset));
        self
    }

    /// Lets it take arrays that have the axes of the source's grid and of the destination's.
    pub fn with_axes(mut self, axes: [Axes; 2]) -> Self {
        self.raw.axes = Some(axes);
        self
    }

    /// Has messages to ranks on this node go through shared memory. Collective.
    pub fn with_mailboxes(mut self) -> Self {
        self.raw.mailboxes = Mailboxes::new::<T>(&self.channel, self.legs()).map(Arc::new);
        self
    }

    /// Has these copies stand for the message to this rank itself, where both buffers are at hand.
    /// In a joint buffer, where the destination must begin at 0, no copy may read what it writes.
    pub fn with_local_copies(mut self, copies: impl IntoIterator<Item = StridedCopy>) -> Self {
        self.raw.local_copies.extend(copies);
        self
    }

    /// Makes the message of a send.
    #[inline]
    pub(super) fn pack(&self, leg: &Leg, source: &[T], message: &mut [Byte], stores: Stores) {
        let Some(map) = &self.map else {
            return leg.pack(source, message, stores);
        };
        let mut values = self.spare_values.take();
        leg.gather(source, &mut values);
        map(leg.peer, &mut values);
        message.copy_from_slice(bytes_of(&values));
        self.spare_values.replace(values);
    }
}

impl RawRoute {
    /// The sends and the receives.
    pub(super) fn legs(&self) -> [&[Leg]; 2] {
        [&self.sends, &self.receives]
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
}
