//! The start and the wait of a transfer that moves.
//!
//! The one `unsafe` block that the attribute writes is here. A borrowed start asks that its request
//! never be leaked. It goes into a local that only generated code can name, or into such a local's
//! list; that code only waits for it, and every other path drops it, which waits too. A request is
//! never an argument of a method call, which a trait in the user's scope could capture.

use std::cell::OnceCell;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote_spanned};

use super::footprint::ask_type;
use super::kernel::Sweep;
use super::lower::{Lowering, reborrowed};
use super::place::{Saved, in_bounds};
use super::{Context, generated, temporary};
use crate::analyze::{Guard, Kind, Path, Transfer, TransferId};
use crate::schedule::{Arm, Form, Placement};
use crate::syntax::{Directive, Family, Role};

/// The parts of one transfer's code.
pub struct Parts<'a> {
    context: &'a Context<'a>,
    transfer: &'a Transfer,
    placement: &'a Placement,
    name: &'a Ident,
    written_wait: &'a OnceCell<TokenStream>,
    /// `__mdmp`, in the user's span so that run-time errors name the directive's line.
    runtime_at_user: TokenStream,
    runtime: TokenStream,
    span: Span,
}

impl<'a> Parts<'a> {
    pub fn new(context: &'a Context<'a>, id: TransferId) -> Self {
        let transfer = &context.facts.transfers[id];
        let span = generated(transfer.directive.span);
        Self {
            context,
            transfer,
            placement: &context.schedule.placements[id],
            name: &context.names[id],
            written_wait: &context.waits[id],
            runtime_at_user: quote_spanned!(transfer.directive.span=> __mdmp),
            runtime: quote_spanned!(span=> __mdmp),
            span,
        }
    }

    fn lowering(&self) -> Lowering<'_> {
        Lowering::new(&self.transfer.directive, &self.runtime)
    }

    fn call(&self) -> TokenStream {
        let call = Lowering::new(&self.transfer.directive, &self.runtime_at_user).call();
        quote_spanned!(self.span=> let __call = #call;)
    }

    fn saved(&self) -> Saved {
        let buffer = &self.transfer.directive.buffers[self.transfer.directive.buffers.len() - 1];
        let root = &self.context.facts.locals[self.transfer.buffer().path.root];
        Saved::new(
            buffer,
            matches!(root.class.kind, Kind::Unique | Kind::Shared),
            self.span,
        )
    }

    fn hoist_name(&self) -> Ident {
        format_ident!("{}_hoist", self.name)
    }

    /// Declares the list that holds it.
    pub fn slot(&self) -> TokenStream {
        let (name, span) = (self.name, self.span);
        match self.placement.choice.form {
            Form::Staged if self.placement.waits_above => {
                let saved = self.saved();
                let open = usize::from(saved.ends_in_subscript);
                let numbers = (open..saved.subscripts.len())
                    .map(|_| quote_spanned!(span=> ::core::primitive::usize));
                let types = numbers.chain((0..open).map(|_| quote_spanned!(span=> _)));
                quote_spanned!(span=> let mut #name = __mdmp::Arrivals::<_, (#(#types),*)>::new();)
            }
            Form::Staged => quote_spanned!(span=> let mut #name = __mdmp::Arrivals::new();),
            Form::Borrowed => quote_spanned!(span=> let mut #name = __mdmp::Requests::new();),
            Form::InPlace | Form::Copied => TokenStream::new(),
        }
    }

    /// What takes the directive's place.
    pub fn written(&self) -> TokenStream {
        let (name, span, macro_name) = (self.name, self.span, &self.transfer.name);
        if self.is_plain_copy()
            && self.placement.hoist.is_none()
            && self.placement.deferral.is_none()
        {
            let call = Lowering::new(&self.transfer.directive, &self.runtime_at_user).call();
            let input = self.lowering().buffer(&self.transfer.directive.buffers[0]);
            return quote_spanned!(span=> #macro_name!(@moved); (#call).start_copied(#input););
        }
        let (call, probes, start) = (self.call(), self.ask_fields(), self.start());
        let start = if self.placement.hoist.is_some() && self.replaces().is_none() {
            // The list is empty here, but rustc must see it let go of the buffer.
            let release = (self.placement.choice.form == Form::Borrowed).then(|| self.wait());
            let hoist = self.hoist_name();
            quote_spanned! {span=>
                if #hoist.is_none() { #release #call #probes #start }
                ::core::mem::drop(#hoist);
            }
        } else if self.placement.choice.form == Form::Borrowed && self.placement.slot.is_none() {
            quote_spanned!(span=> let #name = { #call #start };)
        } else {
            quote_spanned!(span=> { #call #probes #start })
        };
        quote_spanned!(span=> #macro_name!(@moved); #start)
    }

    fn replaces(&self) -> Option<&Directive> {
        let send = self.placement.hoist.as_ref()?.replaces?;
        Some(&self.context.facts.transfers[send].directive)
    }

    fn is_plain_copy(&self) -> bool {
        self.placement.choice.form == Form::Copied && self.placement.checks.is_empty()
    }

    /// The start and the wait in one, if it needs no list.
    pub fn blocking(&self) -> Option<TokenStream> {
        let is_alone =
            self.placement.choice.form == Form::Borrowed && self.placement.slot.is_none();
        (is_alone && self.placement.hoist.is_none()).then(|| {
            let run = Lowering::new(&self.transfer.directive, &self.runtime_at_user).run();
            let name = &self.transfer.name;
            quote_spanned!(self.span=> #name!(@moved); #run;)
        })
    }

    /// The early start, which is skipped if anything about it could fail.
    pub fn hoisted(&self) -> TokenStream {
        let (span, hoist) = (self.span, self.hoist_name());
        let mut tests = Vec::new();
        if let Some(plan) = &self.placement.hoist {
            let probes = plan.probes.iter().map(|&it| self.context.probe_name(it));
            tests.extend(probes.map(ToTokens::into_token_stream));
            let behind = plan.behind.iter().map(|&it| Parts::new(self.context, it));
            tests.extend(behind.map(|other| other.is_out_of_the_way()));
            tests.extend(plan.arms.iter().map(|&arm| self.is_sure(arm, true)));
        }
        tests.extend(self.guards(self.transfer.guards.iter().flatten()));
        let start = if let Some(send) = self.replaces() {
            let input = self.lowering().buffer(&send.buffers[0]);
            let resizes = self.transfer.buffer().role == Role::Resized;
            quote_spanned! {span=>
                if __call.is_valid() { #hoist = __mdmp::Some(__call.ahead(&#input, #resizes)); }
            }
        } else {
            let (probes, start) = (self.ask_fields(), self.start());
            let fields = (0..self.forks().len()).map(|index| self.fields_name(index));
            quote_spanned! {span=>
                #probes
                if __call.is_valid() #(&& #fields.holds())* {
                    #hoist = __mdmp::Some(__call.hoist());
                    #start
                }
            }
        };
        let (call, test) = (
            self.call(),
            (!tests.is_empty()).then(|| quote_spanned!(span=> if #(#tests)&&*)),
        );
        quote_spanned!(span=> let mut #hoist = __mdmp::None; #test { #call #start })
    }

    /// A test that it has started early, or will not start at all.
    fn is_out_of_the_way(&self) -> TokenStream {
        let (span, hoist) = (self.span, self.hoist_name());
        let arms = self.placement.hoist.iter().flat_map(|plan| &plan.arms);
        let skipped: Vec<_> = arms.map(|&arm| self.is_sure(arm, false)).collect();
        if skipped.is_empty() {
            quote_spanned!(span=> #hoist.is_some())
        } else {
            quote_spanned!(span=> (#hoist.is_some() #(|| #skipped)*))
        }
    }

    /// A test that the condition of `arm` is sure to lead into it, or else past it.
    fn is_sure(&self, arm: Arm, is_taken: bool) -> TokenStream {
        let condition = &self.context.facts.conditions[arm.condition];
        let (guards, expr) = (
            self.guards(condition.guards.iter().flatten()),
            &condition.expr,
        );
        let not = (arm.is_else == is_taken).then(|| quote_spanned!(self.span=> !));
        quote_spanned!(self.span=> #(#guards &&)* #not (#expr))
    }

    fn guards<'g>(&self, guards: impl Iterator<Item = &'g Guard>) -> Vec<TokenStream> {
        let test = |guard: &Guard| match guard {
            Guard::Fits(term) => Some(self.context.fits(term, self.transfer.range.end, self.span)),
            Guard::InBounds(place) => in_bounds(place, self.span),
            Guard::IsPlain(place) => Some(ask_type(place, "is_plain", self.span)),
            Guard::IsPointer(place) => Some(ask_type(place, "is_pointer", self.span)),
            Guard::IsInert(value) => Some(ask_type(value, "is_inert", self.span)),
        };
        guards.filter_map(test).collect()
    }

    /// The structs whose fields it must be able to borrow apart.
    fn forks(&self) -> Vec<Path> {
        let choice = &self.placement.choice;
        let own = self
            .transfer
            .claims
            .iter()
            .flat_map(|claim| claim.path.structs(choice.forks));
        let lenders = choice
            .lenders
            .iter()
            .filter(|_| choice.form == Form::Borrowed);
        let mut forks = Vec::new();
        for path in own
            .chain(lenders.cloned())
            .filter(|_| choice.form != Form::Copied)
        {
            forks.extend((!forks.contains(&path)).then_some(path));
        }
        forks
    }

    fn fields_name(&self, index: usize) -> Ident {
        temporary(&format!("__apart{}", "_".repeat(index)), self.span)
    }

    fn ask_fields(&self) -> TokenStream {
        let ask = |(index, path): (usize, &Path)| {
            let (name, value) = (self.fields_name(index), self.context.path(path));
            let fields = ask_type(&value, "fields", self.span);
            quote_spanned!(self.span=> let #name = #fields;)
        };
        self.forks().iter().enumerate().map(ask).collect()
    }

    /// Starts `__call`.
    fn start(&self) -> TokenStream {
        let Some(deferral) = &self.placement.deferral else {
            return self.usual_start();
        };
        let first = self
            .placement
            .checks
            .iter()
            .map(|&it| Parts::new(self.context, it).wait());
        (self.context).deferred(
            self.transfer,
            deferral,
            [first.collect(), self.usual_start()],
        )
    }

    fn usual_start(&self) -> TokenStream {
        let (name, span, lowering) = (self.name, self.span, self.lowering());
        let form = self.placement.choice.form;
        if form == Form::Borrowed {
            return self.borrowed_start();
        }
        if self.is_plain_copy() {
            let input = lowering.buffer(&self.transfer.directive.buffers[0]);
            return quote_spanned!(span=> __call.start_copied(#input););
        }

        let saved = self.saved();
        let (buffer, at) = (lowering.buffer(&saved.now), saved.tuple(span));
        let (container, cells) = (self.transfer.buffer().path.container(), &saved.cells);
        let cells = match self.context.has_true_lengths(&container, span) {
            Some(test) => quote_spanned!(span=> if #test { #cells } else { __mdmp::Cells::OPAQUE }),
            None => cells.clone(),
        };
        let lets = saved
            .subscripts
            .iter()
            .map(|(name, value)| quote_spanned!(span=> let #name = #value;));
        let checks = self.checks();
        let start = match (form, self.transfer.family()) {
            (Form::Copied, _) => quote_spanned!(span=> __call.start_copied(#buffer);),
            (_, Family::Exchange) => self.staged_exchange(&buffer, &at),
            _ if self.transfer.directive.form.is_one_sided() => {
                quote_spanned!(span=> #name.stage_get(__call, __cells, #buffer, #at);)
            }
            _ if saved.ends_in_element && saved.now.role == Role::Output => {
                let buffer = reborrowed(&saved.now.expr);
                quote_spanned!(span=> #name.stage_element(__call, __cells, #buffer, #at);)
            }
            _ => quote_spanned!(span=> #name.stage(__call, __cells, #buffer, #at);),
        };
        let joined = (0..self.forks().len()).map(|index| self.fields_name(index));
        let joined = (!self.forks().is_empty()).then(|| {
            let wait = self.landing(&TokenStream::new());
            quote_spanned!(span=> if #(!#joined.holds())||* { #wait })
        });
        let start = quote_spanned!(span=> #(#lets)* let __cells = #cells; #checks #start);
        if !self.transfer.has_two_buffers() {
            return quote_spanned!(span=> #start #joined);
        }
        let input = lowering.buffer(&self.transfer.directive.buffers[0]);
        quote_spanned!(span=> match #input { __input => { #start } }; #joined)
    }

    /// Lands the staged receives that overlap `__cells`.
    fn checks(&self) -> TokenStream {
        let (span, context) = (self.span, self.context);
        let meets = |&other: &TransferId| {
            let name = &context.names[other];
            quote_spanned!(span=> #name.area.meets(&__cells))
        };
        let meanwhile = self.placement.meanwhile.map(|kernel| {
            let (meets, run) = (
                self.placement.checks.iter().map(meets),
                Sweep::new(context, kernel).meanwhile(),
            );
            quote_spanned!(span=> if #(#meets)||* { #run })
        });
        let waits = self.placement.checks.iter().map(|other| {
            let (meets, wait) = (meets(other), Parts::new(context, *other).wait());
            quote_spanned!(span=> if #meets { #wait })
        });
        quote_spanned!(span=> #meanwhile #(#waits)*)
    }

    fn staged_exchange(&self, buffer: &TokenStream, at: &TokenStream) -> TokenStream {
        let (name, span, place) = (self.name, self.span, &self.transfer.buffer().path);
        let (container, opaque) = (
            self.context.path(&place.container()),
            quote_spanned!(span=> __mdmp::Shape::OPAQUE),
        );
        let shape = if place.is_all() {
            quote_spanned!(span=> if __cells.is_standard() { __mdmp::Probe(&#container).shape() } else { #opaque })
        } else {
            opaque
        };
        if self.transfer.has_two_buffers() {
            quote_spanned!(span=> #name.stage_exchange_from(__call, (__cells, #shape), __input, #buffer, #at);)
        } else {
            quote_spanned!(span=> #name.stage_exchange(__call, (__cells, #shape), #buffer, #at);)
        }
    }

    fn borrowed_start(&self) -> TokenStream {
        let (name, span, lowering) = (self.name, self.span, self.lowering());
        let start = lowering.method("start");
        let buffers = self.transfer.directive.buffers.iter();
        let buffers: Vec<_> = buffers
            .map(|buffer| lowering.lasting_buffer(buffer))
            .collect();
        let copied = self
            .placement
            .choice
            .copies_input
            .then(|| quote_spanned!(span=> .copied()));
        let (mut lets, arguments) = match &buffers[..] {
            [input, output] => (
                quote_spanned! {span=>
                    let (__input, __output) = (#input #copied, #output);
                    __mdmp::relate(&__input, &__output).infer();
                },
                quote_spanned!(span=> __input, __output),
            ),
            _ => (
                quote_spanned!(span=> let __buffer = #(#buffers)*;),
                quote_spanned!(span=> __buffer),
            ),
        };
        let is_listed = self.placement.slot.is_some() && self.forks().is_empty();
        let mut request = if self.replaces().is_some() {
            let hoist = self.hoist_name();
            quote_spanned!(span=> unsafe { __call.resume(#hoist, #arguments) })
        } else if is_listed
            && self.transfer.family() == Family::Recv
            && !self.transfer.directive.form.is_one_sided()
        {
            lets.extend(quote_spanned!(span=> let __request = unsafe { __call.start_after(&#name, #arguments) };));
            quote_spanned!(span=> __request)
        } else {
            quote_spanned!(span=> unsafe { __call.#start(#arguments) })
        };
        if self.transfer.family() != Family::Send && !self.transfer.directive.form.is_one_sided() {
            request = quote_spanned!(span=> __mdmp::moved(#request));
        }
        for index in 0..self.forks().len() {
            let fields = self.fields_name(index);
            request = quote_spanned!(span=> __mdmp::keep(#fields, #request));
        }
        match self.placement.slot {
            Some(_) => quote_spanned!(span=> #lets __mdmp::Requests::push(&mut #name, #request);),
            None => quote_spanned!(span=> #lets #request),
        }
    }

    /// A wait that consumes the request or its list, and with it every borrow.
    pub fn last_wait(&self) -> TokenStream {
        let name = self.name;
        match self.placement.choice.form {
            Form::Staged => self.wait(),
            _ => quote_spanned!(self.span=> #name.wait();),
        }
    }

    pub fn wait(&self) -> TokenStream {
        self.written_wait.get_or_init(|| self.write_wait()).clone()
    }

    fn write_wait(&self) -> TokenStream {
        let (name, span) = (self.name, self.span);
        match (self.placement.choice.form, self.placement.slot) {
            (Form::Staged, _) if self.forks().is_empty() => self.landing(&TokenStream::new()),
            // Behind a `Deref` it landed at its start, and rustc must not see it land again.
            (Form::Staged, _) => {
                let fields = (0..self.forks().len()).map(|index| self.fields_name(index));
                let probes = self.ask_fields();
                let landing = self.landing(&quote_spanned!(span=> #probes #(#fields.enter();)*));
                quote_spanned!(span=> #[allow(unreachable_code, unused_variables)] #landing)
            }
            (_, Some(_)) => quote_spanned!(span=> #name.wait(); #name = __mdmp::Requests::new();),
            (_, None) => quote_spanned!(span=> #name.wait();),
        }
    }

    /// Copies each message of a staged receive into place, after `first`.
    fn landing(&self, first: &TokenStream) -> TokenStream {
        let (name, span, saved) = (self.name, self.span, self.saved());
        let at = saved.tuple(span);
        let wait = match (self.transfer.family(), saved.later.role) {
            (Family::Recv, Role::Output) => {
                let buffer = reborrowed(&saved.later.expr);
                quote_spanned!(span=> #name.land(#buffer))
            }
            (family, _) => {
                let buffer = self.lowering().buffer(&saved.later);
                match family {
                    Family::Recv => quote_spanned!(span=> #name.land_into(#buffer)),
                    _ => quote_spanned!(span=> #name.land_exchange(#buffer)),
                }
            }
        };
        // The borrow checker's time grows with the loops of a function times its size.
        let choice = &self.placement.choice;
        let keyword = if choice.outlasts.is_some() && !choice.is_carried {
            "while"
        } else {
            "if"
        };
        let keyword = Ident::new(keyword, span);
        quote_spanned!(span=> #keyword let __mdmp::Some(#at) = #name.due() { #first #wait; })
    }
}
