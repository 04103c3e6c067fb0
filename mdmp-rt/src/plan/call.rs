//! `exchange!`.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_engine::{Deferred, Label};

use super::carrier::Carrier;
use super::exchange::{Arrival, Exchange, Load};
use super::reach::Reach;
use super::route::{Role, Route};
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::comm::handle;
use crate::element::Element;
use crate::request::{Compound, Starter, Unstarted};
#[cfg(feature = "device")]
use {super::device::Own, crate::buffer::OnDevice};

/// The plan of an exchange.
#[must_use]
pub struct ExchangeCall<T> {
    route: Rc<Route<T>>,
    label: Label,
}

impl<T: Element> ExchangeCall<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn new(route: &Rc<Route<T>>) -> Self {
        Self {
            route: Rc::clone(route),
            label: Label::here("exchange!"),
        }
    }

    /// The two buffers, with their cells in the order of the plan.
    #[inline]
    pub(crate) fn arranged<'a, 'b, A: MadeOf<T>, B: MadeOf<T>>(
        &self,
        input: Input<'a, A>,
        output: Output<'b, B>,
    ) -> (Input<'a, A>, Output<'b, B>) {
        let Self { route, label } = self;
        (
            route.reading(Role::Source, input, *label),
            route.writing(Role::Destination, output, *label),
        )
    }

    /// The same for one that is both.
    #[inline]
    pub(crate) fn joint<'a, B: MadeOf<T>>(&self, output: Output<'a, B>) -> Output<'a, B> {
        self.route.writing(Role::Joint, output, self.label)
    }

    /// Exchanges from one buffer into another.
    #[track_caller]
    pub fn run<A: MadeOf<T>, B: MadeOf<T>>(self, input: Input<'_, A>, output: Output<'_, B>) {
        let (input, mut output) = self.arranged(input, output);
        if self.is_direct(&input, &output) {
            self.of(input, output).run();
        } else {
            self.begin(&input, &mut output).wait_into(output);
        }
    }

    /// Exchanges within one buffer.
    #[track_caller]
    pub fn run_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) {
        let mut output = self.joint(output);
        self.begin_in_place(&mut output).wait_into(output);
    }

    #[track_caller]
    pub(crate) fn of<'a, A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: Input<'a, A>,
        output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(handle(&self.route.channel.comm), |starter| {
            let (input, mut output) = self.arranged(input, output);
            if !self.is_direct(&input, &output) {
                return starter.compound((self.begin(&input, &mut output), output));
            }
            let Self { route, label } = self;
            route.admit(Role::Source, input.items().len(), label);
            route.admit(Role::Destination, output.item_count(), label);
            let pipeline = route.carrier.as_ref().and_then(Carrier::as_pipeline);
            if let (Some(pipeline), Cow::Borrowed(source), Place::Slice(destination)) =
                (pipeline, input.data, output.place)
            {
                starter.transpose((pipeline, PhantomData::<T>, label), source, destination);
            }
        })
    }

    #[track_caller]
    pub(crate) fn of_joint<'a, B: MadeOf<T>>(
        self,
        output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(handle(&self.route.channel.comm), |starter| {
            let mut output = self.joint(output);
            starter.compound((self.begin_in_place(&mut output), output));
        })
    }

    /// Starts an exchange that borrows neither buffer.
    #[track_caller]
    pub fn stage<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: Input<'_, A>,
        output: &Output<'_, B>,
    ) -> StagedExchange<T> {
        let input = self.route.reading(Role::Source, input, self.label);
        self.route
            .admit(Role::Source, input.item_count(), self.label);
        self.launch(&input, Role::Destination, output, Load::WHOLE)
    }

    /// The same where the destination is not known until the wait.
    #[track_caller]
    pub fn stage_alone<A: MadeOf<T>>(self, input: Input<'_, A>) -> StagedExchange<T> {
        let Self { route, label } = self;
        let input = route.reading(Role::HoldsSource, input, label);
        route.admit(Role::HoldsSource, input.item_count(), label);
        let exchange = Exchange::forward(&route, &input, Load::WHOLE, label);
        StagedExchange {
            exchange,
            role: Role::HoldsDestination,
            label,
        }
    }

    /// Starts an exchange within one buffer, which it does not keep borrowed.
    #[track_caller]
    pub fn stage_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) -> StagedExchange<T> {
        let mut output = self.joint(output);
        self.begin_in_place(&mut output)
    }

    /// The cells that it reads and writes.
    #[must_use]
    pub fn reach(&self) -> Arc<Reach> {
        let reach = self
            .route
            .reach
            .get_or_init(|| Arc::new(Reach::of(&self.route)));
        Arc::clone(reach)
    }

    /// Whether the route has a pipeline that can work on the buffers themselves.
    #[inline]
    fn is_direct<A: Element, B: Element>(
        &self,
        input: &Input<'_, A>,
        output: &Output<'_, B>,
    ) -> bool {
        let pipeline = self.route.carrier.as_ref().and_then(Carrier::as_pipeline);
        matches!(
            (pipeline, &input.data, &output.place),
            (Some(_), Cow::Borrowed(_), Place::Slice(_))
        )
    }

    /// Like [`Self::stage`], but what stays on this rank may be written at once.
    #[track_caller]
    pub(crate) fn begin<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: &Input<'_, A>,
        output: &mut Output<'_, B>,
    ) -> StagedExchange<T> {
        self.route
            .admit(Role::Source, input.item_count(), self.label);
        #[cfg(feature = "device")]
        if input.device.is_some() || output.device().is_some() {
            let is_direct = |to: &&OnDevice| {
                self.route.has_local_copies()
                    && input
                        .device
                        .as_ref()
                        .is_some_and(|it| it.stream.is(&to.stream))
            };
            let (role, label, own) = (
                Role::Destination,
                self.label,
                output
                    .device()
                    .filter(is_direct)
                    .map_or(Own::Packed, Own::Into),
            );
            self.route.admit(role, output.item_count(), label);
            let exchange = Exchange::on_device(&self.route, &[input], own, label);
            return StagedExchange {
                exchange,
                role,
                label,
            };
        }
        let (source, load) = (input.items(), self.load_beside_local_copies());
        let staged = self.launch(input, Role::Destination, output, load);
        if load.skips_own {
            let route = staged.sent();
            (output.reborrow()).with_items(|destination| route.copy_locally(source, destination));
        }
        staged
    }

    #[track_caller]
    fn begin_in_place<B: MadeOf<T>>(self, output: &mut Output<'_, B>) -> StagedExchange<T> {
        let load = self.load_beside_local_copies();
        let staged = self.launch(&output.as_source(), Role::Joint, output, load);
        if load.skips_own {
            staged.sent().copy_locally_within(output.reborrow());
        }
        staged
    }

    fn load_beside_local_copies(&self) -> Load {
        Load {
            skips_own: self.route.has_local_copies(),
            ..Load::WHOLE
        }
    }

    #[track_caller]
    fn launch<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        source: &Input<'_, A>,
        role: Role,
        output: &Output<'_, B>,
        load: Load,
    ) -> StagedExchange<T> {
        let Self { route, label } = self;
        route.admit(role, output.item_count(), label);
        StagedExchange {
            exchange: Exchange::forward(&route, source, load, label),
            role,
            label,
        }
    }
}

/// An exchange whose data waits in pooled buffers.
#[must_use = "the data reaches its place only through `wait_into`"]
pub struct StagedExchange<T> {
    exchange: Exchange<T>,
    role: Role,
    label: Label,
}

impl<T: Element> StagedExchange<T> {
    /// Waits, and writes what arrived into `output`.
    #[track_caller]
    pub fn wait_into<B: MadeOf<T>>(self, output: Output<'_, B>) {
        let output = self.exchange.route.writing(self.role, output, self.label);
        let offset = (self.exchange.route).admit(self.role, output.item_count(), self.label);
        self.exchange.finish(output, offset);
    }

    /// Whether any thread could complete it.
    pub(crate) fn may_defer(&self) -> bool {
        !self.exchange.route.is_on_device()
    }

    /// Whether a wait would return at once. It does not poll.
    pub fn is_done(&self) -> bool {
        self.exchange.is_done()
    }

    /// The same after a poll.
    #[must_use]
    pub fn test(&self) -> bool {
        self.exchange.test()
    }

    /// Says that the attribute has moved its wait, which a use of a heap must then not overtake.
    #[inline]
    pub fn note_moved(&self) {
        self.exchange.note_moved();
    }

    /// Leaves it, if it has any message, to whoever needs the cells of its output, which has `len` items.
    pub(crate) fn defer(self, len: usize) -> Option<(Deferred, Arrival)> {
        let offset = self.exchange.route.admit(self.role, len, self.label);
        self.exchange.defer(offset)
    }

    /// The route, once the messages have left: peers need not wait for this rank's own copies.
    #[track_caller]
    fn sent(&self) -> &Route<T> {
        let route = &self.exchange.route;
        route.channel.engine().flush();
        route
    }
}

impl<T: Element, B: MadeOf<T>> Compound for (StagedExchange<T>, Output<'_, B>) {
    fn is_done(&self) -> bool {
        self.0.is_done()
    }

    fn note_moved(&self) {
        self.0.note_moved();
    }

    fn wait(self: Box<Self>) {
        self.0.wait_into(self.1);
    }
}
