//! The walk over calls, macros and closures: code that runs somewhere else.

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Expr, Macro};

use super::alias::{Link, Source};
use super::items::Items;
use super::methods::{Doubt, Method};
use super::walk::{Closure, Flow, Target, TargetKind, Walked, Walker};
use super::{Class, Fence, Kind, Mode, Origin, Path, Pos, Purpose, Question, Tail, Term};
use crate::syntax::bare;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, Projection};

impl Walker {
    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Flow {
        let span = call.paren_token.span.open();
        let is_local = self.path(&call.func).is_some();
        let name = function_name(call)
            .filter(|_| !is_local)
            .unwrap_or_default();
        let mut operands = vec![if is_local || name.is_empty() {
            self.expr(&call.func, Mode::Write)
        } else {
            Vec::new()
        }];
        operands.extend(call.args.iter().map(|it| self.expr(it, Mode::Value)));
        if !["any_order", "Some", "Axis"].contains(&&*name) {
            self.foreign(span);
        }
        let is_constructor = name.starts_with(char::is_uppercase)
            || name == "any_order"
            || name == "new" && call.args.is_empty() && names_module(call, "Vec");
        if name == "exit" || Method::named(&name) == Method::Fence {
            self.fence(span, Fence::Orders(format!("`{name}`")));
        } else if name == "swap" && call.args.len() == 2 && names_module(call, "mem") {
            // Each takes over what the other borrows.
            for source in operands.iter_mut().flatten() {
                (source.is_plain, source.is_faint) = (false, false);
            }
            self.mingle(&operands, Some(Link::Copy));
            return Vec::new();
        } else if !is_constructor {
            self.work(span);
            self.mingle(&operands, None);
        }
        result(operands, is_constructor)
    }

    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Flow {
        let name = call.method.to_string();
        let (method, first) = (Method::named(&name), self.facts.accesses.len());
        let mode = match method {
            Method::Length if call.args.is_empty() => Mode::Length,
            Method::Arithmetic
            | Method::Copies
            | Method::Summarises
            | Method::Lends
            | Method::Locates => Mode::Read,
            _ => Mode::Write,
        };
        if !Method::is_standard(&name) {
            self.foreign(call.method.span());
        }
        let place = self.place(&call.receiver, mode, mode != Mode::Write);
        let is_place = place.is_some();
        let mut receiver = place.unwrap_or_else(|| self.expr(&call.receiver, mode));
        let is_view = matches!(
            place::project(&call.receiver),
            Some((_, Projection::View(..)))
        );
        for source in receiver.iter_mut().filter(|_| is_place) {
            let is_number = self.facts.locals[source.place.root].class.kind == Kind::Copy;
            if is_number || method == Method::Copies && !(is_view && call.method == "clone") {
                source.link = Link::Copy;
            }
            source.is_faint |= method == Method::Arithmetic;
        }
        let mut operands = vec![receiver];
        if is_place
            && (name.ends_with("_mut") || ["fill", "copy_from_slice", "assign"].contains(&&*name))
        {
            self.last_access().surely_writes = true;
        }
        let copies = name == "copy_from_slice" || name == "assign";
        if copies && is_place {
            self.last_access().purpose = Purpose::Copy;
        }
        if method == Method::Adapts && is_place && name != "unwrap" && name != "expect" {
            self.last_access().purpose = Purpose::Items;
        }
        if Method::is_about_capacity(&name) && is_place {
            self.last_access().purpose = Purpose::Capacity;
        }
        if let Some(doubt) = Doubt::about(&name).filter(|_| mode == Mode::Length && is_place) {
            let doubted = (self.last_access().path.clone(), doubt);
            if !self.facts.doubtful_lengths.contains(&doubted) {
                self.facts.doubtful_lengths.push(doubted);
            }
        }
        let start = self.tick();
        let takes_items = matches!(
            (&*name, call.args.len()),
            ("map" | "for_each" | "all" | "any", 1) | ("fold", 2)
        );
        let items = takes_items
            .then(|| self.reader().items(&call.receiver, start, false))
            .flatten();
        for (nth, argument) in call.args.iter().enumerate() {
            operands.push(match (bare(argument), &items) {
                (Expr::Closure(closure), Some(items))
                    if nth + 1 == call.args.len() && closure.asyncness.is_none() =>
                {
                    self.closure_over(closure, Some((items, start, first)))
                }
                // A count lends nothing to the result.
                _ if Method::takes_counts(&name) => {
                    self.operand(argument);
                    Vec::new()
                }
                _ if method == Method::Arithmetic => self.operand(argument),
                _ if copies => self.for_purpose(argument, Mode::Value, Purpose::Copy),
                _ => self.expr(argument, Mode::Value),
            });
        }
        if let ("region", Some(Expr::Closure(_)), Some(body)) =
            (&*name, call.args.last().map(bare), self.regions.last_mut())
        {
            body.is_region = true;
        }
        if method == Method::Fence {
            self.fence(
                call.method.span(),
                Fence::Orders(format!("`{}`", call.method)),
            );
        } else if method.is_work() {
            self.work(call.method.span());
        }
        // Whatever a method's name promises, a closure may keep the items that it is given.
        let takes_closure = call
            .args
            .iter()
            .any(|it| matches!(bare(it), Expr::Closure(_)));
        if method == Method::Unknown || takes_closure {
            self.mingle(&operands, None);
        }
        match method {
            Method::Length if call.args.is_empty() => Vec::new(),
            Method::Summarises | Method::Consumes => Vec::new(),
            _ => result(operands, false),
        }
    }

    /// A call of a formula, which only reads, takes no time, and cannot communicate.
    pub(super) fn formula(&mut self, expr: &Expr) -> Option<Flow> {
        let call = self.formula_call(expr)?;
        let (span, arguments): (_, Vec<_>) = match expr {
            Expr::MethodCall(it) => (
                it.method.span(),
                [&*it.receiver].into_iter().chain(&it.args).collect(),
            ),
            Expr::Call(it) => {
                self.place(&it.func, Mode::Read, false);
                (it.paren_token.span.open(), it.args.iter().collect())
            }
            _ => return None,
        };
        let (mut flow, mut lent) = (Flow::new(), Vec::new());
        for (argument, is_shared) in arguments.into_iter().zip(call.is_shared) {
            let place = place::referent(argument);
            match self
                .path(place)
                .filter(|path| is_shared && !path.is_indexed())
            {
                Some(path) => {
                    self.for_purpose(place, Mode::Length, Purpose::Formula);
                    lent.push(path);
                }
                None => flow.extend(self.operand(argument)),
            }
        }
        let mut reads = Vec::new();
        call.work
            .iter()
            .for_each(|term| add_reads(term, &mut reads));
        reads.retain(|(path, _)| lent.iter().any(|whole| path.extends(whole)));
        for (path, mode) in reads {
            self.record(path, mode, span);
        }
        let lent = lent
            .into_iter()
            .map(|whole| Source::new(whole, Link::Shared, self.now));
        flow.extend(lent);
        flow.retain(|_| call.may_lend);
        let event = self.event(span, call.value);
        self.facts.unnamed.push(event);
        Some(flow)
    }

    fn work(&mut self, span: Span) {
        let event = self.event(span, ());
        self.facts.calls.push(event);
    }

    /// A callee may store any of its arguments in another that it can write.
    pub(super) fn mingle(&mut self, operands: &[Flow], link: Option<Link>) {
        for (index, operand) in operands.iter().enumerate() {
            let holders = operand
                .iter()
                .filter(|it| it.link == Link::Unique && !it.is_faint);
            for holder in holders {
                let others = operands
                    .iter()
                    .enumerate()
                    .filter(|(other, _)| *other != index);
                let others = others.flat_map(|(_, flow)| flow).map(|source| Source {
                    link: link.unwrap_or(source.link),
                    is_faint: source.is_faint || holder.is_part,
                    is_plain: false,
                    ..source.clone()
                });
                self.store(holder.place.root, &others.collect::<Vec<_>>(), false);
            }
        }
    }

    /// A closure, whose last parameter may take the items of the loop at some position. The
    /// accesses of that loop's header begin at the index that comes with it.
    pub(super) fn closure_over(
        &mut self,
        closure: &syn::ExprClosure,
        items: Option<(&Items, Pos, usize)>,
    ) -> Flow {
        let (start, first) = (self.tick(), self.facts.accesses.len());
        let moves = closure.capture.is_some() || self.closure.is_some_and(|outer| outer.moves);
        let outer = self.closure.replace(Closure { start, moves });
        self.targets
            .push(Target::new(start, TargetKind::Function, None));
        let (body, _) = self.scoped(|this| {
            let mut locals = 0;
            for input in &closure.inputs {
                locals = this.facts.locals.len();
                this.bind(input, Class::UNKNOWN, Origin::ClosureParameter, &[]);
            }
            if let Some(((items, start, header), pat)) = items.zip(closure.inputs.last()) {
                this.take_items(pat, locals, (items, start, header..first));
            }
            this.arm(&closure.body, Tail::Value, closure.inputs_end.span)
        });
        self.targets.pop();
        self.closure = outer;
        self.regions.push(body);
        let mut flow = Flow::new();
        for access in &mut self.facts.accesses[first..] {
            let local = &self.facts.locals[access.path.root];
            if local.declared > start {
                continue;
            }
            access.in_closure = true;
            let reads = matches!(access.mode, Mode::Read | Mode::Length);
            let link = match local.class.kind {
                Kind::Copy if moves => continue,
                Kind::Shared if moves => Link::Copy,
                _ if reads => Link::Shared,
                _ => Link::Unique,
            };
            flow.push(Source {
                is_plain: access.mode == Mode::Write,
                is_part: false,
                ..Source::new(access.path.clone(), link, access.at)
            });
        }
        flow
    }

    pub(super) fn macro_statement(&mut self, call: &Macro, is_bare: bool) -> Walked {
        match self.surroundings.directive(call) {
            Some(directive) => self.directive(directive, call, is_bare),
            None => self.macro_call(call, true),
        }
    }

    pub(super) fn macro_call(&mut self, call: &Macro, is_statement: bool) -> Walked {
        if let Some(directive) = self.surroundings.directive(call) {
            self.directive(directive, call, false);
            return Walked::simple(Vec::new());
        }
        let name = &call.path.segments[call.path.segments.len() - 1].ident;
        let (span, what) = (name.span(), format!("`{name}!`"));
        let Some(read) = Standard::read(call).filter(|_| !self.surroundings.macros.contains(name))
        else {
            let mut tokens = call.tokens.clone();
            // The fence takes its place from the first token.
            tokens = [syn::Token![!](span).into_token_stream(), tokens]
                .into_iter()
                .collect();
            return Walked::simple(self.opaque(&what, tokens, is_statement));
        };
        let (start, outer) = (self.tick(), std::mem::replace(&mut self.in_macro, true));
        let regions = self.regions.len();
        let mut flow = Flow::new();
        for (index, argument) in read.arguments.iter().enumerate() {
            match read.effect {
                Effect::Builds if index == 0 || !read.repeats => {
                    flow.extend(self.expr(argument, Mode::Value))
                }
                Effect::Prints if index == 0 => drop(self.expr(argument, Mode::Write)),
                _ => drop(self.expr(argument, Mode::Read)),
            }
        }
        for name in &read.captures {
            if let Some(local) = self.resolve(name) {
                self.record(Path::whole(local), Mode::Read, span)
                    .needs_value = false;
            }
        }
        self.regions.truncate(regions);
        self.in_macro = outer;
        match read.effect {
            Effect::Prints => self.fence(span, Fence::Orders(what)),
            Effect::Asserts | Effect::Panics => {
                let event = self.event(span, ());
                self.mark_dead_end(start..event.at);
                self.facts.panics.push(event);
            }
            Effect::Builds => {}
            Effect::Reads => self.foreign(span),
        }
        Walked {
            diverges: read.effect == Effect::Panics,
            ..Walked::simple(flow)
        }
    }
}

/// Collects the places that `term` reads, and how.
fn add_reads(term: &Term, reads: &mut Vec<(Path, Mode)>) {
    let mut lengths = Vec::new();
    term.walk(&mut |term| {
        let read = match term {
            Term::Ask(
                Question::Length | Question::Along(_) | Question::Axes | Question::IsArray,
                of,
            ) => {
                lengths.push(std::rc::Rc::as_ptr(of));
                None
            }
            Term::Variable(path) if lengths.contains(&std::ptr::from_ref(term)) => {
                Some((path.clone(), Mode::Length))
            }
            Term::Variable(path) => Some((path.clone(), Mode::Read)),
            _ => None,
        };
        reads.extend(read.filter(|read| !reads.contains(read)));
        true
    });
}

/// A result may borrow from any operand, but only a constructor is sure to.
fn result(operands: Vec<Flow>, is_constructor: bool) -> Flow {
    let sources = operands.into_iter().flatten();
    let doubted = |source: Source| Source {
        is_plain: source.is_plain && is_constructor,
        ..source
    };
    sources.map(doubted).collect()
}

fn function_name(call: &syn::ExprCall) -> Option<String> {
    match bare(&call.func) {
        Expr::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

fn names_module(call: &syn::ExprCall, module: &str) -> bool {
    matches!(bare(&call.func), Expr::Path(it) if it.path.segments.iter().any(|it| it.ident == module))
}

pub(super) fn ends_the_process(expr: &Expr) -> bool {
    matches!(expr, Expr::Call(call) if names_module(call, "process")
        && function_name(call).is_some_and(|name| name == "exit" || name == "abort"))
}
