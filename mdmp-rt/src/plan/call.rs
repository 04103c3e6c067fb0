//! `exchange!`.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::carrier::Carrier;
use super::flight::{Arrival, Flight, Load};
use super::reach::Reach;
use super::route::{Role, Route};
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::bytes::{Span, bytes_of};
use crate::comm::handle;
use crate::element::Element;
use crate::engine::{Kept, Label};
use crate::transfer::{Compound, Request};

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
        let (input, output) = self.arranged(input, output);
        // SAFETY: the request is waited for at once.
        match unsafe { self.pipeline(&input, output) } {
            Ok(request) => request.wait(),
            Err(mut output) => self.begin(&input, &mut output).wait_into(output),
        }
    }

    /// Exchanges within one buffer.
    #[track_caller]
    pub fn run_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) {
        let mut output = self.joint(output);
        self.begin_in_place(&mut output).wait_into(output);
    }

    /// Starts an exchange from one buffer into another.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[track_caller]
    pub unsafe fn start<'a, A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: Input<'a, A>,
        output: Output<'a, B>,
    ) -> Request<'a> {
        let (input, output) = self.arranged(input, output);
        // SAFETY: the caller's promise.
        unsafe { self.pipeline(&input, output) }
            .unwrap_or_else(|mut output| self.begin(&input, &mut output).into_request(output))
    }

    /// Starts an exchange within one buffer.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[track_caller]
    pub unsafe fn start_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) -> Request<'_> {
        let mut output = self.joint(output);
        self.begin_in_place(&mut output).into_request(output)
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
            .admit(Role::Source, input.items().len(), self.label);
        self.launch(input.items(), Role::Destination, output, Load::WHOLE)
    }

    /// Starts an exchange within one buffer, which it does not keep borrowed.
    #[track_caller]
    pub fn stage_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) -> StagedExchange<T> {
        let mut output = self.joint(output);
        self.begin_in_place(&mut output)
    }

    pub(crate) fn reach(&self) -> Arc<Reach> {
        let reach = self
            .route
            .reach
            .get_or_init(|| Arc::new(Reach::of(&self.route)));
        Arc::clone(reach)
    }

    /// Has the route's pipeline work on the buffers themselves, if it has one and they are slices.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    #[track_caller]
    unsafe fn pipeline<'a, A: MadeOf<T>, B: MadeOf<T>>(
        &self,
        input: &Input<'a, A>,
        output: Output<'a, B>,
    ) -> Result<Request<'a>, Output<'a, B>> {
        let (Self { route, label }, len) = (self, output.item_count());
        match (&route.carrier, &input.data, output) {
            (
                Some(Carrier::Pipeline(pipeline)),
                &Cow::Borrowed(source),
                Output {
                    place: Place::Slice(destination),
                    ..
                },
            ) => {
                route.admit(Role::Source, input.items().len(), *label);
                route.admit(Role::Destination, len, *label);
                let arrays = [Span::reading(bytes_of(source)), Span::writing(destination)];
                let comm = &route.line.comm;
                // SAFETY: both are made of `T`, and the request borrows them.
                let op =
                    unsafe { pipeline.start(&mut comm.engine().enter_batch(), arrays, *label) };
                Ok(Request::new(handle(comm), Some(op)))
            }
            (.., output) => Err(output),
        }
    }

    /// Like [`Self::stage`], but what stays on this rank may be written at once.
    #[track_caller]
    pub(crate) fn begin<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: &Input<'_, A>,
        output: &mut Output<'_, B>,
    ) -> StagedExchange<T> {
        let (source, load) = (input.items(), self.load_beside_shortcut());
        self.route.admit(Role::Source, source.len(), self.label);
        let staged = self.launch(source, Role::Destination, output, load);
        if load.skips_own {
            let route = staged.sent();
            (output.reborrow()).with_items(|destination| route.take_shortcut(source, destination));
        }
        staged
    }

    #[track_caller]
    fn begin_in_place<B: MadeOf<T>>(self, output: &mut Output<'_, B>) -> StagedExchange<T> {
        let load = self.load_beside_shortcut();
        let staged = self.launch(output.as_input().items(), Role::Joint, output, load);
        if load.skips_own {
            let route = staged.sent();
            (output.reborrow()).with_items(|joint| route.take_shortcut_within(joint));
        }
        staged
    }

    fn load_beside_shortcut(&self) -> Load {
        Load {
            skips_own: self.route.has_shortcut(),
            ..Load::WHOLE
        }
    }

    #[track_caller]
    fn launch<B: MadeOf<T>>(
        self,
        source: &[T],
        role: Role,
        output: &Output<'_, B>,
        load: Load,
    ) -> StagedExchange<T> {
        let Self { route, label } = self;
        route.admit(role, output.item_count(), label);
        StagedExchange {
            flight: Flight::forward(&route, source, load, label),
            role,
            label,
        }
    }
}

/// An exchange whose data waits in pooled buffers.
#[must_use = "the data reaches its place only through `wait_into`"]
pub struct StagedExchange<T> {
    flight: Flight<T>,
    role: Role,
    label: Label,
}

impl<T: Element> StagedExchange<T> {
    /// Waits, and writes what arrived into `output`.
    #[track_caller]
    pub fn wait_into<B: MadeOf<T>>(self, output: Output<'_, B>) {
        let output = self.flight.route.writing(self.role, output, self.label);
        output.with_items(|items| {
            let offset = self.flight.route.admit(self.role, items.len(), self.label);
            self.flight.finish(&mut items[offset..]);
        });
    }

    /// Whether a wait would return at once. It does not poll.
    pub fn test(&self) -> bool {
        self.flight
            .is_done(&self.flight.route.line.comm.engine().enter())
    }

    /// Says that the attribute has moved its wait, which a use of a heap must then not overtake.
    #[inline]
    pub fn note_moved(&self) {
        self.flight.note_moved();
    }

    /// Leaves it, if it has any message, to whoever needs the cells of its output, which has `len` items.
    pub(crate) fn keep(self, len: usize) -> Option<(Kept, Arrival)> {
        let offset = self.flight.route.admit(self.role, len, self.label);
        self.flight.keep(offset)
    }

    /// The route, once the messages have left: peers need not wait for this rank's own copies.
    #[track_caller]
    fn sent(&self) -> &Route<T> {
        let route = &self.flight.route;
        route.line.comm.engine().enter().flush();
        route
    }

    fn into_request<B: MadeOf<T>>(self, output: Output<'_, B>) -> Request<'_> {
        Request::compound(handle(&self.flight.route.line.comm), (self, output))
    }
}

impl<T: Element, B: MadeOf<T>> Compound for (StagedExchange<T>, Output<'_, B>) {
    fn test(&self) -> bool {
        self.0.test()
    }

    fn note_moved(&self) {
        self.0.note_moved();
    }

    fn wait(self: Box<Self>) {
        self.0.wait_into(self.1);
    }
}
