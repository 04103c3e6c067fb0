//! The walk over loops, and what their headers tell.

use syn::{Expr, Pat};

use super::walk::{Target, TargetKind, Walked, Walker};
use super::{
    Anchor, Class, Counter, Cut, Definition, Kind, Loop, LoopStyle, Mode, Operator, Origin, Shape,
    Tail, Term, within,
};
use crate::syntax::bare;
use crate::syntax::place::{self, argument_of};

/// The most iterations of a loop that is left for the compiler to unroll.
const TINY: i64 = 32;

/// What a `for` loop's header says.
struct Header {
    style: LoopStyle,
    counter: Option<Counter>,
    any_order: bool,
    is_short: bool,
}

impl Walker {
    pub(super) fn repetition(&mut self, expr: &Expr) -> Walked {
        let (label, span, body) = match expr {
            Expr::ForLoop(it) => (&it.label, it.for_token.span, &it.body),
            Expr::While(it) => (&it.label, it.while_token.span, &it.body),
            Expr::Loop(it) => (&it.label, it.loop_token.span, &it.body),
            _ => unreachable!("called only on loops"),
        };
        let items = match expr {
            Expr::ForLoop(it) => self.expr(&it.expr, Mode::Value),
            _ => Vec::new(),
        };
        let (start, long_loops) = (self.tick(), self.long_loops);
        let outer = self.outermost_loop;
        self.outermost_loop = outer.or(Some(start));
        self.targets
            .push(Target::new(start, TargetKind::Loop, label.as_ref()));
        let event = self.event(span, ());
        self.facts.loops.push(event);
        let (header, body) = self.scoped(|this| {
            let header = match expr {
                Expr::ForLoop(it) => Some(this.header(it, &items)),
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
        let header = header.unwrap_or(Header {
            style: LoopStyle::Open,
            counter: None,
            any_order: false,
            is_short: false,
        });
        self.long_loops += usize::from(!header.is_short);
        let leaves = |exit: &super::Event<super::Exit>| exit.what.target < start;
        let exits_early =
            value.is_some() || within(&self.facts.exits, &body.range).iter().any(leaves);
        Walked {
            diverges: value.is_none() && matches!(expr, Expr::Loop(_)),
            flow: value.unwrap_or_default(),
            shape: Shape::Loop(Box::new(Loop {
                anchor: Anchor::expr(expr),
                span,
                style: header.style,
                counter: header.counter,
                any_order: header.any_order && !exits_early,
                is_tiny: self.long_loops == long_loops
                    && within(&self.facts.calls, &body.range).is_empty(),
                repeats_from: start,
                body,
            })),
        }
    }

    fn header(&mut self, it: &syn::ExprForLoop, items: &[super::alias::Source]) -> Header {
        let reordered = argument_of("any_order", &it.expr);
        let source = bare(reordered.unwrap_or(&it.expr));
        let is_range = self.class_of(source).kind == Kind::Range;
        let style = if is_range {
            LoopStyle::Range
        } else if self.is_container(source) {
            LoopStyle::Container
        } else {
            LoopStyle::Items
        };
        let (values, start) = (self.values_of(source), self.first_number(source));
        let is_short = match source {
            Expr::Range(range) => range
                .end
                .as_deref()
                .and_then(place::integer)
                .is_some_and(|end| end <= TINY),
            Expr::Array(array) => array.elems.len() <= TINY as usize,
            _ => false,
        };

        let (mut lent, mut chunks) = (Vec::new(), Vec::new());
        self.lent_names(source, &it.pat, &mut lent);
        self.chunk_names(source, &it.pat, &mut chunks);
        let numbers = Term::binary(Operator::Until, Term::Literal(0), self.most_items(source));

        let first = self.facts.locals.len();
        let counts = is_range || values != Term::Unknown;
        let class = if counts {
            Class::NUMBER
        } else {
            Class::UNKNOWN
        };
        self.bind(&it.pat, class, Origin::Other, items);
        for local in &mut self.facts.locals[first..] {
            if lent.contains(&&local.ident) {
                local.origin = Origin::Item;
            }
            if let Some((_, len)) = chunks.iter().find(|(name, _)| **name == local.ident) {
                local.definition = Some(Definition::Length(len.clone()));
            }
        }
        let is_fixed_name = |pat: &Pat| matches!(pat, Pat::Ident(it) if it.mutability.is_none() && it.by_ref.is_none());
        let counter = match &*it.pat {
            pat if counts && is_fixed_name(pat) => {
                self.facts.locals[first].definition = Some(Definition::Value(values));
                is_range.then_some(Counter {
                    local: first,
                    start: None,
                })
            }
            Pat::Tuple(pair)
                if start.is_some() && pair.elems.first().is_some_and(is_fixed_name) =>
            {
                self.make_number(first);
                self.facts.locals[first].definition = Some(Definition::Value(numbers));
                Some(Counter {
                    local: first,
                    start,
                })
            }
            _ => None,
        };
        Header {
            style,
            counter,
            any_order: reordered.is_some(),
            is_short,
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

    /// Bounds on the numbers that `source` yields.
    fn values_of(&self, source: &Expr) -> Term {
        match bare(source) {
            Expr::Range(_) => match self.cut(source) {
                Cut::Until(Some(start), Some(end)) => Term::binary(Operator::Until, start, end),
                Cut::Through(Some(start), last) => Term::binary(Operator::Through, start, last),
                _ => Term::Unknown,
            },
            Expr::MethodCall(call)
                if ["rev", "step_by", "skip", "take"]
                    .iter()
                    .any(|name| call.method == name) =>
            {
                self.values_of(&call.receiver)
            }
            other => argument_of("any_order", other).map_or(Term::Unknown, |it| self.values_of(it)),
        }
    }

    /// The number of the first item, if `source` numbers its items one by one.
    fn first_number(&self, source: &Expr) -> Option<Term> {
        let Expr::MethodCall(call) = bare(source) else {
            return None;
        };
        match (&*call.method.to_string(), call.args.first()) {
            ("enumerate", None) => Some(Term::Literal(0)),
            ("take", Some(_)) => self.first_number(&call.receiver),
            ("skip", Some(count)) => Some(match self.first_number(&call.receiver)? {
                Term::Literal(0) => self.term(count),
                first => Term::binary(Operator::Add, first, self.term(count)),
            }),
            _ => None,
        }
    }

    /// A bound on how many items the iterator under an `enumerate()` has.
    fn most_items(&self, source: &Expr) -> Term {
        let Expr::MethodCall(call) = bare(source) else {
            return Term::Unknown;
        };
        match &*call.method.to_string() {
            "iter" | "iter_mut" => self.length_of(&call.receiver),
            "enumerate" | "zip" | "skip" | "take" | "rev" | "copied" | "cloned" => {
                self.most_items(&call.receiver)
            }
            _ => Term::Unknown,
        }
    }

    /// Collects the names in `pat` that are chunks of a slice, with bounds on their lengths.
    fn chunk_names<'a>(
        &self,
        source: &Expr,
        pat: &'a Pat,
        names: &mut Vec<(&'a syn::Ident, Term)>,
    ) {
        for (call, pat) in sources(source, pat) {
            if let (Expr::MethodCall(call), Pat::Ident(name)) = (call, pat)
                && ["chunks", "chunks_mut", "chunks_exact", "chunks_exact_mut"]
                    .iter()
                    .any(|it| call.method == it)
                && let (Some(size), None) = (call.args.first(), name.mutability)
            {
                let len = Term::binary(Operator::Through, Term::Literal(0), self.term(size));
                names.push((&name.ident, self.if_standard(&call.receiver, len)));
            }
        }
    }

    /// Collects the names in `pat` that are references into a container which `source` walks.
    fn lent_names<'a>(&self, source: &Expr, pat: &'a Pat, names: &mut Vec<&'a syn::Ident>) {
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
                by_default_mode(pat, names);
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
