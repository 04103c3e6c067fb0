//! `exchange!`.

use std::ops::Range;
use std::rc::Rc;

use super::exchange::Flight;
use super::route::{Role, Route};
use crate::buffer::{Input, MadeOf, Output};
use crate::comm::handle;
use crate::element::Element;
use crate::engine::Label;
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

    /// Exchanges from one buffer into another.
    #[track_caller]
    pub fn run<A: MadeOf<T>, B: MadeOf<T>>(self, input: Input<'_, A>, output: Output<'_, B>) {
        self.stage(input, &output).wait_into(output);
    }

    /// Exchanges within one buffer.
    #[track_caller]
    pub fn run_in_place<B: MadeOf<T>>(self, mut output: Output<'_, B>) {
        self.stage_in_place(output.reborrow()).wait_into(output);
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
        self.stage(input, &output).into_request(output)
    }

    /// Starts an exchange within one buffer.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[track_caller]
    pub unsafe fn start_in_place<B: MadeOf<T>>(self, mut output: Output<'_, B>) -> Request<'_> {
        self.stage_in_place(output.reborrow()).into_request(output)
    }

    /// Starts an exchange that borrows neither buffer.
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn stage<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: Input<'_, A>,
        output: &Output<'_, B>,
    ) -> StagedExchange<T> {
        self.route
            .admit(Role::Source, input.items().len(), self.label);
        self.launch(input.items(), Role::Destination, output)
    }

    /// Starts an exchange within one buffer, which it does not keep borrowed.
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn stage_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) -> StagedExchange<T> {
        self.launch(output.as_input().items(), Role::Joint, &output)
    }

    #[track_caller]
    fn launch<B: MadeOf<T>>(
        self,
        source: &[T],
        role: Role,
        output: &Output<'_, B>,
    ) -> StagedExchange<T> {
        let Self { route, label } = self;
        let offset = route.admit(role, output.item_count(), label);
        let written = offset + route.written.start..offset + route.written.end;
        let per_element = if output.lone.0 { 1 } else { B::COUNT.max(1) };
        StagedExchange {
            flight: Flight::forward(&route, source, label),
            span: written.start / per_element..written.end.div_ceil(per_element),
            role,
            label,
        }
    }
}

/// An exchange whose data waits in pooled buffers.
#[must_use = "the data reaches its place only through `wait_into`"]
pub struct StagedExchange<T> {
    flight: Flight<T>,
    span: Range<usize>,
    role: Role,
    label: Label,
}

impl<T: Element> StagedExchange<T> {
    /// Waits, and writes what arrived into `output`.
    #[track_caller]
    pub fn wait_into<B: MadeOf<T>>(self, output: Output<'_, B>) {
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

    /// The smallest range of elements that holds all that the wait will write.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    fn into_request<B: MadeOf<T>>(self, output: Output<'_, B>) -> Request<'_> {
        Request::compound(handle(&self.flight.route.line.comm), (self, output))
    }
}

impl<T: Element, B: MadeOf<T>> Compound for (StagedExchange<T>, Output<'_, B>) {
    fn test(&self) -> bool {
        self.0.test()
    }

    fn wait(self: Box<Self>) {
        self.0.wait_into(self.1);
    }
}
