//! The walk over loops, and what their headers tell.

use std::ops::Range;

use syn::{Expr, Pat};

use super::alias::Source;
use super::items::Items;
use super::walk::{Target, TargetKind, Walked, Walker};
use super::{
    Anchor, Class, Header, Kind, LocalId, Loop, LoopStyle, Mode, Origin, Pos, Purpose, Shape, Tail,
    Term, within,
};
use crate::syntax::bare;
use crate::syntax::place::{self, argument_of};

/// The most iterations of a loop that is left for the compiler to unroll.
const TINY: i64 = 32;

impl Walker {
    pub(super) fn repetition(&mut self, expr: &Expr) -> Walked {
        let (label, span, body) = match expr {
            Expr::ForLoop(it) => (&it.label, it.for_token.span, &it.body),
            Expr::While(it) => (&it.label, it.while_token.span, &it.body),
            Expr::Loop(it) => (&it.label, it.loop_token.span, &it.body),
            _ => unreachable!("called only on loops"),
        };
        let (source, first) = match expr {
            Expr::ForLoop(it) => (Some(&*it.expr), self.facts.accesses.len()),
            _ => (None, 0),
        };
        let flow = source.map_or_else(Vec::new, |it| self.expr(it, Mode::Value));
        let (start, long_loops) = (self.tick(), self.long_loops);
        let outer = self.outermost_loop;
        self.outermost_loop = outer.or(Some(start));
        self.targets
            .push(Target::new(start, TargetKind::Loop, label.as_ref()));
        let says_any_order = source.is_some_and(says_any_order);
        let event = self.event(span, says_any_order);
        self.facts.loops.push(event);
        let style = source.map_or(LoopStyle::Open, |it| self.style(it));
        let (header, body) = self.scoped(|this| {
            let header = match expr {
                Expr::ForLoop(it) => this.header(it, &flow, start, first),
                Expr::While(it) => {
                    this.expr(&it.cond, Mode::Value);
                    None
                }
                _ => None,
            };
            (header, this.block(body, Tail::Unit).0)
        });
        self.outermost_loop = outer;
        let value = self.targets.pop().and_then(|target| target.value);
        self.long_loops += usize::from(!source.is_some_and(is_short));
        let leaves = |exit: &super::Event<super::Exit>| exit.what.target < start;
        let exits_early =
            value.is_some() || within(&self.facts.exits, &body.range).iter().any(leaves);
        Walked {
            diverges: value.is_none() && matches!(expr, Expr::Loop(_)),
            flow: value.unwrap_or_default(),
            shape: Shape::Loop(Box::new(Loop {
                anchor: Anchor::expr(expr),
                span,
                style,
                header,
                says_any_order,
                exits_early,
                is_tiny: self.long_loops == long_loops
                    && within(&self.facts.calls, &body.range).is_empty(),
                repeats_from: start,
                body,
            })),
        }
    }

    /// A `for_each` that is a loop in all but syntax.
    pub(super) fn each(&mut self, expr: &Expr, call: &syn::ExprMethodCall) -> Option<Walked> {
        let Expr::Closure(closure) = bare(call.args.first().filter(|_| call.method == "for_each")?)
        else {
            return None;
        };
        // A `move` closure that was made again for each strip would lose what it has counted.
        let is_plain =
            closure.capture.is_none() && closure.asyncness.is_none() && closure.inputs.len() == 1;
        let start = self.tick();
        let reader = self.reader();
        let items = reader.items(&call.receiver, start, true);
        let asides = reader.reading.asides.take();
        // A container's own `for_each` is another method, and only some of rayon's iterators can skip.
        let is_iterator = place::split(&call.receiver).is_none()
            && !matches!(bare(&call.receiver), Expr::Reference(_));
        let items = items.filter(|it| {
            is_plain
                && is_iterator
                && it.is_repeatable
                && (!it.is_parallel || is_indexed(&call.receiver))
        })?;
        let (first, directives) = (self.facts.accesses.len(), self.facts.directives.len());
        let flow = self.expr(&call.receiver, Mode::Value);
        let (span, repeats_from) = (call.method.span(), self.tick());
        let event = self.event(span, items.any_order || items.is_parallel);
        self.facts.loops.push(event);
        self.long_loops += 1;
        let captured = self.closure_over(closure, Some((&items, start, first)));
        self.mingle(&[flow, captured], None);
        if self.facts.directives.len() > directives {
            return Some(Walked::simple(Vec::new()));
        }
        let it = Loop {
            anchor: Anchor::expr(expr),
            span,
            style: LoopStyle::Each,
            says_any_order: items.any_order || items.is_parallel,
            header: Some(Header::new(&items, asides, start, false)),
            exits_early: false,
            is_tiny: false,
            repeats_from,
            body: self.regions.pop().expect("a closure's body is a region"),
        };
        Some(Walked {
            shape: Shape::Loop(Box::new(it)),
            ..Walked::simple(Vec::new())
        })
    }

    fn style(&self, source: &Expr) -> LoopStyle {
        let source = argument_of("any_order", source).unwrap_or(source);
        if self.class_of(source).kind == Kind::Range {
            LoopStyle::Range
        } else if self.is_container(source) {
            LoopStyle::Container
        } else {
            LoopStyle::Items
        }
    }

    /// Declares the variables of a `for`. Its header's accesses begin at `first`.
    fn header(
        &mut self,
        it: &syn::ExprForLoop,
        flow: &[Source],
        start: Pos,
        first: usize,
    ) -> Option<Header> {
        let reordered = argument_of("any_order", &it.expr);
        let source = bare(reordered.unwrap_or(&it.expr));
        let is_range = self.class_of(source).kind == Kind::Range;
        let reader = self.reader();
        let read = reader.items(source, start, false);
        // The value of anything but a chain of adaptors can be kept, and asked what it holds.
        let is_chain = matches!(source, Expr::MethodCall(_)) && read.is_some();
        let can_be_kept = !is_chain && (is_range || reordered.is_some());
        let items = match read {
            read if can_be_kept => Some(Items {
                is_repeatable: read.is_some_and(|it| it.is_repeatable),
                ..reader.kept_items(source, start)
            }),
            read => read,
        };
        let (asides, mut lent) = (reader.reading.asides.take(), Vec::new());
        self.lent_names(source, &it.pat, &mut lent);
        let class = if is_range || counts(source) {
            Class::NUMBER
        } else {
            Class::UNKNOWN
        };
        let locals = self.facts.locals.len();
        self.bind(&it.pat, class, Origin::Other, flow);
        for local in locals..self.facts.locals.len() {
            if let Some(&(_, container)) = lent
                .iter()
                .find(|it| *it.0 == self.facts.locals[local].ident)
            {
                self.facts.locals[local].origin = Origin::Item;
                // The other side of a `zip` lends it nothing.
                self.keep_loans(local, |loan| Some(loan.place.root) == container);
            }
        }
        let is_name = |pat: &Pat| matches!(pat, Pat::Ident(it) if it.by_ref.is_none());
        if matches!(&*it.pat, Pat::Tuple(pair) if pair.elems.first().is_some_and(is_name))
            && enumerates(source)
        {
            self.make_number(locals);
        }
        let items = items?;
        self.take_items(
            &it.pat,
            locals,
            (&items, start, first..self.facts.accesses.len()),
        );
        Some(Header::new(&items, asides, start, can_be_kept))
    }

    /// Defines the locals from `first` on, which `pat` has bound to the items of the loop at `start`.
    /// They are then the only way to what the accesses of its header have borrowed.
    pub(super) fn take_items(
        &mut self,
        pat: &Pat,
        first: LocalId,
        (items, start, header): (&Items, Pos, Range<usize>),
    ) {
        self.define(pat, first, items.item(start));
        if items.is_direct {
            self.bequeath(header.clone(), first, items.is_standard.clone());
            let lenders = self.facts.accesses[header]
                .iter_mut()
                .filter(|it| it.heirs.is_some());
            lenders.for_each(|it| it.purpose = Purpose::Items);
        }
    }

    /// A local's type may be inferred only later, but not a parameter's, or a method's receiver's.
    fn is_container(&self, source: &Expr) -> bool {
        match bare(source) {
            Expr::MethodCall(call) => call.method == "iter" || call.method == "iter_mut",
            Expr::Reference(it) => self.is_container(&it.expr),
            Expr::Field(it) => place::split(source).is_some() && self.is_container(&it.base),
            other => (place::variable(other).and_then(|name| self.resolve(name)))
                .is_some_and(|local| self.facts.locals[local].origin == Origin::Parameter),
        }
    }

    /// Collects the names in `pat` that are references into a container which `source` walks.
    fn lent_names<'a>(
        &self,
        source: &Expr,
        pat: &'a Pat,
        names: &mut Vec<(&'a syn::Ident, Option<LocalId>)>,
    ) {
        for (source, pat) in sources(source, pat) {
            let is_lent = match source {
                Expr::Reference(it) => it.mutability.is_some() && self.is_plain_place(&it.expr),
                Expr::Path(_) => self.class_of(source) == Class::new(Kind::Unique, true),
                Expr::MethodCall(call) => {
                    let names = ["iter_mut", "values_mut", "chunks_mut", "chunks_exact_mut"];
                    names.iter().any(|name| call.method == name)
                        && self.is_plain_place(&call.receiver)
                }
                _ => false,
            };
            if is_lent {
                let container = match source {
                    Expr::MethodCall(call) => &call.receiver,
                    _ => place::referent(source),
                };
                let (root, mut parts) = (self.path(container).map(|it| it.root), Vec::new());
                by_default_mode(pat, &mut parts);
                names.extend(parts.into_iter().map(|name| (name, root)));
            }
        }
    }

    /// A place that needs no temporary, such as a view, to be borrowed.
    fn is_plain_place(&self, expr: &Expr) -> bool {
        let is_view = |step: &place::Projection| matches!(step, place::Projection::View(..));
        self.path(expr).is_some()
            && place::split(expr).is_some_and(|(_, steps)| !steps.iter().any(is_view))
    }
}

/// The iterators under the adaptors of `source`, each with the part of `pat` that its items match.
fn sources<'e, 'p>(source: &'e Expr, pat: &'p Pat) -> Vec<(&'e Expr, &'p Pat)> {
    let pair = match pat {
        Pat::Tuple(it) if it.elems.len() == 2 => Some((&it.elems[0], &it.elems[1])),
        _ => None,
    };
    let Expr::MethodCall(call) = bare(source) else {
        return vec![(bare(source), pat)];
    };
    match (&*call.method.to_string(), pair, call.args.first()) {
        ("rev" | "skip" | "take" | "step_by" | "filter", ..) => sources(&call.receiver, pat),
        ("enumerate", Some((_, item)), None) => sources(&call.receiver, item),
        ("zip", Some((left, right)), Some(other)) => {
            [sources(&call.receiver, left), sources(other, right)].concat()
        }
        _ => vec![(bare(source), pat)],
    }
}

/// The names that matching `pat` against a reference binds to references.
fn by_default_mode<'a>(pat: &'a Pat, names: &mut Vec<&'a syn::Ident>) {
    let parts: Vec<&Pat> = match pat {
        Pat::Ident(it) if it.mutability.is_none() && it.by_ref.is_none() => {
            return names.push(&it.ident);
        }
        Pat::Tuple(it) => it.elems.iter().collect(),
        Pat::TupleStruct(it) => it.elems.iter().collect(),
        Pat::Struct(it) => it.fields.iter().map(|field| &*field.pat).collect(),
        _ => Vec::new(),
    };
    for part in parts {
        by_default_mode(part, names);
    }
}

impl Header {
    fn new(items: &Items, asides: Vec<Term>, start: Pos, can_be_kept: bool) -> Self {
        Self {
            start,
            len: items.len.clone().given(items.is_standard.clone()),
            is_repeatable: items.is_repeatable,
            ingredients: [items.len.ingredients(), asides].concat(),
            can_be_kept,
            is_parallel: items.is_parallel,
        }
    }
}

/// Whether `any_order` stands round `source`, or round a receiver in it.
fn says_any_order(source: &Expr) -> bool {
    argument_of("any_order", source).is_some()
        || matches!(bare(source), Expr::MethodCall(call) if says_any_order(&call.receiver))
}

/// Whether one of rayon's iterators is a range, or has an adaptor that needs to know positions.
fn is_indexed(source: &Expr) -> bool {
    let source = bare(argument_of("any_order", source).unwrap_or(source));
    let Expr::MethodCall(call) = source else {
        return false;
    };
    let is_range = call.method == "into_par_iter" && matches!(bare(&call.receiver), Expr::Range(_));
    is_range || enumerates(source) || call.method == "zip"
}

fn is_short(source: &Expr) -> bool {
    match bare(argument_of("any_order", source).unwrap_or(source)) {
        Expr::Range(range) => {
            (range.end.as_deref().and_then(place::integer)).is_some_and(|end| end <= TINY)
        }
        Expr::Array(array) => array.elems.len() <= TINY as usize,
        _ => false,
    }
}

/// What `source` yields some of the items of.
fn thinned(source: &Expr) -> &Expr {
    match bare(source) {
        Expr::MethodCall(call)
            if ["rev", "step_by", "skip", "take"]
                .iter()
                .any(|it| call.method == it) =>
        {
            thinned(&call.receiver)
        }
        other => argument_of("any_order", other).map_or(other, thinned),
    }
}

fn counts(source: &Expr) -> bool {
    matches!(thinned(source), Expr::Range(_))
}

fn enumerates(source: &Expr) -> bool {
    matches!(thinned(source), Expr::MethodCall(call) if call.method == "enumerate")
}
