//! The walk over calls, macros and closures: code that runs somewhere else.

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Expr, Macro};

use super::alias::{Link, Source};
use super::methods::Method;
use super::walk::{Closure, Flow, Target, TargetKind, Walked, Walker};
use super::{Class, Definition, Fence, Kind, Mode, Origin, Path, Tail};
use crate::syntax::bare;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, Projection};

impl Walker {
    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Flow {
        let span = call.paren_token.span.open();
        let callee = self
            .path(&call.func)
            .map(|path| &self.facts.locals[path.root]);
        let is_formula =
            callee.is_some_and(|it| matches!(it.definition, Some(Definition::Function(..))));
        let name = function_name(call)
            .filter(|_| callee.is_none())
            .unwrap_or_default();
        let mut operands = vec![self.expr(
            &call.func,
            if is_formula { Mode::Read } else { Mode::Write },
        )];
        operands.extend(call.args.iter().map(|it| self.expr(it, Mode::Value)));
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
        } else if !is_constructor && !is_formula {
            self.work(span);
            self.mingle(&operands, None);
        }
        result(operands, is_constructor)
    }

    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Flow {
        let method = Method::named(&call.method.to_string());
        let mode = match method {
            Method::Length if call.args.is_empty() => Mode::Length,
            Method::Arithmetic | Method::Copies | Method::Summarises | Method::Lends => Mode::Read,
            _ => Mode::Write,
        };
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
        operands.extend(call.args.iter().map(|it| self.expr(it, Mode::Value)));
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

    fn work(&mut self, span: Span) {
        let event = self.event(span, ());
        self.facts.calls.push(event);
    }

    /// A callee may store any of its arguments in another that it can write.
    fn mingle(&mut self, operands: &[Flow], link: Option<Link>) {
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

    pub(super) fn closure(&mut self, closure: &syn::ExprClosure) -> Flow {
        let (start, first) = (self.tick(), self.facts.accesses.len());
        let moves = closure.capture.is_some() || self.closure.is_some_and(|outer| outer.moves);
        let outer = self.closure.replace(Closure { start, moves });
        self.targets
            .push(Target::new(start, TargetKind::Function, None));
        let (body, _) = self.scoped(|this| {
            for input in &closure.inputs {
                this.bind(input, Class::UNKNOWN, Origin::ClosureParameter, &[]);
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
            Effect::Builds | Effect::Reads => {}
        }
        Walked {
            diverges: read.effect == Effect::Panics,
            ..Walked::simple(flow)
        }
    }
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
