//! `exchange!`.

use std::borrow::Cow;
use std::rc::Rc;
use std::slice::from_ref;
use std::sync::Arc;

use mdmp_engine::Label;

use super::buffers::Role;
use super::exchange::{Exchange, Own};
use super::reach::Reach;
use super::route::Route;
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::comm::handle;
use crate::element::Element;
use crate::request::{Compound, Starter, Unstarted};

/// The plan of an exchange.
#[must_use]
pub struct ExchangeCall<T> {
    route: Rc<Route<T>>,
    label: Label,
}

impl<T> Route<T> {
    /// A call of the plan, named `label` in reports.
    #[inline]
    pub fn call(self: &Rc<Self>, label: Label) -> ExchangeCall<T> {
        let route = Rc::clone(self);
        ExchangeCall { route, label }
    }
}

impl<T: Element> ExchangeCall<T> {
    /// The two buffers, with their cells in the order of the plan.
    #[inline]
    pub(crate) fn arranged<'a, 'b, A: MadeOf<T>, B: MadeOf<T>>(
        &self,
        input: Input<'a, A>,
        output: Output<'b, B>,
    ) -> (Input<'a, A>, Output<'b, B>) {
        let (route, label) = (&self.route, self.label);
        let input = route.reading(Role::Source, input, label);
        (input, route.writing(Role::Destination, output, label))
    }

    /// The same for one that is both.
    #[inline]
    pub(crate) fn joint<'a, B: MadeOf<T>>(&self, output: Output<'a, B>) -> Output<'a, B> {
        self.route.writing(Role::Joint, output, self.label)
    }

    /// Exchanges from one buffer into another.
    #[track_caller]
    pub fn run<A: MadeOf<T>, B: MadeOf<T>>(self, input: Input<'_, A>, output: Output<'_, B>) {
        if self.route.pipeline().is_some() {
            return self.of(input, output).run();
        }
        let (input, mut output) = self.arranged(input, output);
        self.begin(&input, &mut output).wait_into(output);
    }

    /// Exchanges within one buffer.
    #[track_caller]
    pub fn run_in_place<B: MadeOf<T>>(self, mut output: Output<'_, B>) {
        self.stage_in_place(output.reborrow()).wait_into(output);
    }

    #[track_caller]
    pub(crate) fn of<'a, A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: Input<'a, A>,
        output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(handle(&self.route.channel.comm), |starter| {
            let (input, mut output) = self.arranged(input, output);
            match (self.route.pipeline(), &input.data, output.place) {
                // A pipeline can work on the buffers themselves.
                (Some(pipeline), &Cow::Borrowed(from), Place::Slice(to)) => {
                    starter.transpose::<T, _, _>((pipeline, self.label), from, to);
                }
                (.., place) => {
                    output.place = place;
                    starter.compound((self.begin(&input, &mut output), output));
                }
            }
        })
    }

    #[track_caller]
    pub(crate) fn of_joint<'a, B: MadeOf<T>>(
        self,
        mut output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(handle(&self.route.channel.comm), |starter| {
            starter.compound((self.stage_in_place(output.reborrow()), output));
        })
    }

    /// Starts an exchange that borrows neither buffer.
    #[track_caller]
    pub fn stage<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: Input<'_, A>,
        output: &Output<'_, B>,
    ) -> Exchange<T> {
        let input = self.route.reading(Role::Source, input, self.label);
        (self.route).admit(Role::Destination, output.item_count(), self.label);
        self.launch(&input, Own::Packed, Role::Destination)
    }

    /// The same where the destination is not known until the wait.
    #[track_caller]
    pub fn stage_alone<A: MadeOf<T>>(self, input: Input<'_, A>) -> Exchange<T> {
        let input = self.route.reading(Role::HoldsSource, input, self.label);
        self.launch(&input, Own::Packed, Role::HoldsDestination)
    }

    /// Starts an exchange within one buffer, which it does not keep borrowed.
    #[track_caller]
    pub fn stage_in_place<B: MadeOf<T>>(self, output: Output<'_, B>) -> Exchange<T> {
        let output = self.joint(output);
        let exchange = self.launch(&output.as_source(), Own::Within, Role::Joint);
        exchange.copy_within(output);
        exchange
    }

    /// The cells that it reads and writes.
    #[must_use]
    pub fn reach(&self) -> Arc<Reach> {
        let find = || Arc::new(Reach::of(&self.route));
        Arc::clone(self.route.reach.get_or_init(find))
    }

    /// Like [`Self::stage`] for buffers that are [arranged](Self::arranged), but what stays on this rank may be
    /// written at once.
    #[track_caller]
    pub(crate) fn begin<A: MadeOf<T>, B: MadeOf<T>>(
        self,
        input: &Input<'_, A>,
        output: &mut Output<'_, B>,
    ) -> Exchange<T> {
        #[cfg(feature = "device")]
        if !super::device::are_together(input.device.as_ref(), output.device()) {
            return self.launch(input, Own::Packed, Role::Destination);
        }
        let exchange = self.launch(input, Own::Apart, Role::Destination);
        exchange.copy_apart(input, output.reborrow());
        exchange
    }

    /// `role` is that of the buffer that the wait will write.
    #[track_caller]
    pub(super) fn launch<A: MadeOf<T>>(
        self,
        source: &Input<'_, A>,
        own: Own,
        role: Role,
    ) -> Exchange<T> {
        let mut exchange = Exchange::new(self.route, role, self.label);
        exchange.forward(from_ref(source), own);
        exchange
    }
}

impl<T: Element, B: MadeOf<T>> Compound for (Exchange<T>, Output<'_, B>) {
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
