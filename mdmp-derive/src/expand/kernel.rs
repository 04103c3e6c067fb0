//! A kernel: a nest of loops that the runtime's `Sweep` runs piece by piece.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote_spanned};
use syn::{Expr, Stmt};

use super::footprint::{ask_type, source};
use super::loops::{apart, first_strip, labelled};
use super::transfer::Parts;
use super::{Context, generated};
use crate::analyze::{LoopStyle, TransferId};
use crate::schedule::{Kernel, Outline};
use crate::syntax::place::argument_of;
use crate::syntax::{bare, bare_mut};

/// The parts of one kernel's code.
pub struct Sweep<'a> {
    context: &'a Context<'a>,
    kernel: &'a Kernel,
    name: Ident,
    span: Span,
}

impl<'a> Sweep<'a> {
    pub fn new(context: &'a Context<'a>, number: usize) -> Self {
        let kernel = &context.schedule.kernels[number];
        let span = generated(kernel.span);
        let name = format_ident!(
            "__sweep{}",
            if number == 0 {
                String::new()
            } else {
                number.to_string()
            },
            span = span
        );
        Self {
            context,
            kernel,
            name,
            span,
        }
    }

    /// The one for a loop whose containers are `Managed`.
    pub fn watching(context: &'a Context<'a>, kernel: &'a Kernel) -> Self {
        let span = generated(kernel.span);
        let name = Ident::new("__watching", span);
        Self {
            context,
            kernel,
            name,
            span,
        }
    }

    /// All of that one. It examines `areas`, and has code for its start and for landing them. `strip`
    /// surrounds each strip.
    pub fn around(
        &self,
        code: Expr,
        areas: TokenStream,
        [start, landings]: [TokenStream; 2],
        strip: impl FnOnce(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (declared, inert, run) = (
            self.declared(),
            self.inert(),
            self.strips("Rest", code, areas, landings, strip),
        );
        quote_spanned!(self.span=> #declared #inert #start #run)
    }

    pub fn gives_way(&self) -> TokenStream {
        let name = &self.name;
        quote_spanned!(self.span=> #name.give_way())
    }

    fn inert(&self) -> Option<TokenStream> {
        let (name, gates) = (&self.name, self.kernel.purity.as_ref()?.gates.iter());
        let gates = gates.map(|(test, base)| self.context.test(*test, base, self.span));
        Some(quote_spanned!(self.span=> #name.is_inert(true #(&& #gates)*);))
    }

    fn declared(&self) -> TokenStream {
        let (name, span, kernel) = (&self.name, self.span, self.kernel);
        let ops = kernel.footprint.operations(span);
        let positions = kernel
            .cuts
            .iter()
            .map(|it| Literal::usize_unsuffixed(it.position));
        let first = if kernel.polls {
            first_strip(kernel.is_tight)
        } else {
            Literal::u32_unsuffixed(0)
        };
        let skips = kernel.cuts[0].style != LoopStyle::Range;
        let freedom = match (kernel.is_parallel, kernel.is_unordered) {
            (true, _) => "Parallel",
            (_, true) => "AnyOrder",
            _ if self.context.facts.loops.iter().any(|it| it.what) => "InOrder",
            _ => "AllInOrder",
        };
        let freedom = Ident::new(freedom, span);
        let is_pure = match kernel
            .purity
            .as_ref()
            .map(|it| Literal::usize_unsuffixed(it.formulas))
        {
            Some(node) => quote_spanned!(span=> Some(#node)),
            None => quote_spanned!(span=> None),
        };
        quote_spanned! {span=>
            let mut #name = __mdmp::Sweep::new(
                { const NEST: &__mdmp::Nest = &__mdmp::Nest { ops: #ops, positions: &[#(#positions),*], first: #first, skips: #skips, is_pure: __mdmp::#is_pure }; NEST },
                __mdmp::Freedom::#freedom,
            );
        }
    }

    /// What comes before the statements that it changes places with.
    pub fn opened(&self) -> TokenStream {
        let Some(overtaking) = &self.kernel.overtaking else {
            return TokenStream::new();
        };
        let (context, name, span) = (self.context, &self.name, self.span);
        let (declared, statements) = (
            self.declared(),
            context.footprint(&overtaking.footprint, span),
        );
        let pending = context.areas(&overtaking.pending, span);
        let moved = overtaking
            .moved
            .iter()
            .map(|it| &context.originals.lets[it]);
        quote_spanned!(span=> #declared #name.beside(#statements, #pending); #(#moved)*)
    }

    /// What runs in place of a wait.
    pub fn meanwhile(&self) -> TokenStream {
        let (name, span) = (&self.name, self.span);
        let repeated = self.kernel.overtaking.iter().flat_map(|it| &it.repeated);
        let repeated = repeated.map(|it| &self.context.originals.lets[it]);
        let (guards, run) = (self.guards(), self.run("Meanwhile", self.original(), &[]));
        quote_spanned! {span=>
            if #name.may_overtake() {
                __mdmp::flush();
                #(#[allow(unused_variables)] #repeated)*
                #guards
                #run
            }
        }
    }

    /// What a kernel that came first has put off.
    pub fn finished(&self) -> TokenStream {
        let (name, span) = (&self.name, self.span);
        let (guards, run) = (self.guards(), self.run("Rest", self.original(), &[]));
        let finish = self.finish();
        quote_spanned!(span=> if #name.has_put_off() { #guards #run } #finish)
    }

    /// What takes the place of the loop `expr`.
    pub fn written(&self, mut expr: Expr) -> TokenStream {
        let (span, kernel) = (self.span, self.kernel);
        if kernel.overtaking.as_ref().is_some_and(|it| it.is_trailing) {
            let run = self.run("Rim", expr, &[]);
            return quote_spanned!(span=> { #run });
        }
        let header = header(&mut expr)
            .filter(|_| kernel.keeps_source)
            .map(|it| it.to_token_stream());
        let declared = kernel.overtaking.is_none().then(|| self.declared());
        let (run, finish, source) = (
            self.run("Rest", expr, &kernel.checks),
            self.finish(),
            source(span),
        );
        let inert = self.inert();
        match header {
            // As in the loop that it replaces, the header's temporaries last to the end and no longer.
            Some(header) => quote_spanned! {span=>
                { match __mdmp::Once::new(#header) { mut #source => { #declared #run #finish } }; }
            },
            None => quote_spanned!(span=> { #declared #inert #run #finish }),
        }
    }

    fn original(&self) -> Expr {
        self.context.originals.loops[&self.kernel.anchor].clone()
    }

    fn site(&self, id: TransferId) -> TokenStream {
        let directive = &self.context.facts.transfers[id].directive;
        let name = format!("{}!", directive.form.name);
        quote_spanned!(directive.span=> __mdmp::site(#name))
    }

    /// Catches iterations that use a communicator out of their turn.
    fn guards(&self) -> TokenStream {
        let passed = self.kernel.overtaking.iter().flat_map(|it| &it.passed);
        let guard = |&id: &TransferId| {
            let (site, comm) = (
                self.site(id),
                self.context
                    .facts
                    .subject_of(id)
                    .map(|it| self.context.path(it)),
            );
            quote_spanned!(self.span=> let __guard = #site.guard(&#comm);)
        };
        passed.map(guard).collect()
    }

    fn finish(&self) -> TokenStream {
        let (name, kernel) = (&self.name, self.kernel);
        let sites = kernel.hidden().into_iter().map(|id| self.site(id));
        quote_spanned!(self.span=> #name.finish(&[#(#sites),*]);)
    }

    /// The loop over the strips of one phase, which lands those of `checks` that a strip needs.
    fn run(&self, phase: &str, expr: Expr, checks: &[(TransferId, u8)]) -> TokenStream {
        let (context, name, span) = (self.context, &self.name, self.span);
        let landings = (0..).zip(checks).map(|(nth, &(id, _))| {
            let (nth, wait) = (Literal::u32_unsuffixed(nth), Parts::new(context, id).wait());
            quote_spanned!(span=> if #name.needs(#nth) { #wait })
        });
        let areas = context.areas(checks, span);
        self.strips(phase, expr, areas, landings.collect(), |strip| strip)
    }

    fn strips(
        &self,
        phase: &str,
        mut expr: Expr,
        areas: TokenStream,
        landings: TokenStream,
        strip: impl FnOnce(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (context, name, span, kernel) = (self.context, &self.name, self.span, self.kernel);
        let is_rayon = header(&mut expr)
            .filter(|_| kernel.is_parallel)
            .map(|it| ask_type(it, "is_rayon", span));
        let gates: Vec<_> = context
            .gates(&kernel.footprint, span)
            .into_iter()
            .chain(is_rayon)
            .collect();
        let gate =
            Vec::from_iter((!gates.is_empty()).then(|| quote_spanned!(span=> __is_standard)));
        let operands = context.operands(&kernel.footprint, &gate, span);
        let clips: Vec<_> = (0..kernel.cuts.len())
            .map(|depth| format_ident!("__clip{}", "_".repeat(depth), span = span))
            .collect();
        let depths = (0..clips.len()).map(Literal::usize_unsuffixed);
        let mut inner = Some(&mut expr);
        for (depth, (cut, clip)) in kernel.cuts.iter().zip(&clips).enumerate() {
            let Some(it) = inner else { break };
            if let Some(header) = header(it) {
                *header = Expr::Verbatim(self.clipped(header, cut.style, clip, depth == 0));
            }
            inner = inner_loop(it);
        }
        let (phase, (label, allow)) = (
            Ident::new(phase, span),
            labelled(&expr, !kernel.breaks.is_empty(), span),
        );
        let strip = self.outlined(strip(quote_spanned!(span=> #allow #expr;)));
        let run = quote_spanned! {span=>
            #label while #name.advance(__mdmp::Phase::#phase) {
                if #name.is_wary() {
                    if !#name.examine(#operands, #areas) { continue; }
                    #landings
                }
                #(let #clips = #name.clip(#depths);)*
                #strip
            }
        };
        let (gate, run) = (
            gate.first()
                .map(|it| quote_spanned!(span=> let #it = #(#gates)&&*;)),
            apart(run, kernel.is_apart, span),
        );
        quote_spanned!(span=> #gate #run)
    }

    /// A strip, in a function of its own if it is to have one.
    fn outlined(&self, strip: TokenStream) -> TokenStream {
        let (facts, span, kernel) = (self.context.facts, self.span, self.kernel);
        // A `break` could not leave the closure, and a source that is kept may borrow what it would take.
        let may_be = kernel.breaks.is_empty() && !kernel.keeps_source;
        let Some(outline) = kernel.outline.as_ref().filter(|_| may_be) else {
            return strip;
        };
        let given = outline.references.iter().map(|&(id, is_written)| {
            let (name, unique) = (
                &facts.locals[id].ident,
                is_written.then(|| quote_spanned!(span=> mut)),
            );
            (
                quote_spanned!(span=> &#unique *#name),
                name.to_token_stream(),
            )
        });
        let unused = std::iter::repeat((quote_spanned!(span=> ()), quote_spanned!(span=> ())));
        let (arguments, names): (Vec<_>, Vec<_>) =
            given.chain(unused).take(Outline::PARAMETERS).unzip();
        let numbers = outline.numbers.iter().map(|&id| &facts.locals[id].ident);
        quote_spanned! {span=>
            __mdmp::outlined(#(#arguments,)* |#(#names),*| {
                #(#[allow(unused_variables, clippy::redundant_locals)] let #numbers = #numbers;)*
                #strip
            });
        }
    }

    /// The items of `header` that `clip` allows.
    fn clipped(
        &self,
        header: &Expr,
        style: LoopStyle,
        clip: &Ident,
        is_outermost: bool,
    ) -> TokenStream {
        let (span, source) = (self.span, source(self.span));
        let unmarked = bare(argument_of("any_order", header).unwrap_or(header));
        match unmarked {
            _ if is_outermost && self.kernel.keeps_source => {
                quote_spanned!(span=> #source.part(#clip))
            }
            // Not all of rayon's ranges can skip.
            Expr::MethodCall(call)
                if call.method == "into_par_iter"
                    && matches!(bare(&call.receiver), Expr::Range(_)) =>
            {
                let (range, method) = (bare(&call.receiver), &call.method);
                quote_spanned!(span=> #clip.range(#range).#method())
            }
            _ if is_outermost && self.kernel.is_parallel => {
                quote_spanned!(span=> #header.skip(#clip.skipped).take(#clip.taken))
            }
            _ if style == LoopStyle::Range || matches!(unmarked, Expr::Range(_)) => {
                let header = bare(header);
                quote_spanned!(span=> #clip.range(#header))
            }
            _ => {
                let header = bare(header);
                quote_spanned!(span=> #clip.items(#header))
            }
        }
    }
}

/// What a `for` or a `for_each` runs over.
fn header(it: &mut Expr) -> Option<&mut Expr> {
    match bare_mut(it) {
        Expr::ForLoop(it) => Some(&mut it.expr),
        Expr::MethodCall(it) => Some(&mut it.receiver),
        _ => None,
    }
}

/// The loop that ends the body of another.
fn inner_loop(outer: &mut Expr) -> Option<&mut Expr> {
    let body = match bare_mut(outer) {
        Expr::ForLoop(it) => &mut it.body,
        Expr::MethodCall(it) => match bare_mut(it.args.first_mut()?) {
            Expr::Closure(closure) => match bare_mut(&mut closure.body) {
                Expr::Block(it) => &mut it.block,
                other => return Some(other),
            },
            _ => return None,
        },
        _ => return None,
    };
    match body.stmts.last_mut()? {
        Stmt::Expr(inner, _) => Some(inner),
        _ => None,
    }
}
