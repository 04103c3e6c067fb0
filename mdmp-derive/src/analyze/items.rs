//! What an iterator yields: its item as a term of the position, and how many there are.

use std::rc::Rc;

use syn::Expr;

use super::reader::Reader;
use super::{Cut, Operator, Pos, Question, Style, Term};
use crate::syntax::bare;
use crate::syntax::place::{self, argument_of};

#[derive(Clone)]
pub(super) struct Items {
    pub item: Rc<dyn Fn(Term) -> Term>,
    /// How many there are, exactly.
    pub len: Term,
    /// How many at most.
    pub most: Term,
    /// Whether the methods in it are the standard ones, as a condition. Its first receiver decides.
    pub is_standard: Term,
    /// Every part of it is known, and none moves a variable, so it can be evaluated again.
    pub is_repeatable: bool,
    /// No closure looks at the items on their way.
    pub is_direct: bool,
    pub any_order: bool,
    /// It is written as one of rayon's.
    pub is_parallel: bool,
}

impl Items {
    fn new(source: Term, len: Term, item: impl Fn(Term) -> Term + 'static) -> Self {
        Self {
            item: Rc::new(item),
            most: len.clone(),
            is_repeatable: len.measure().1,
            len,
            is_standard: match source {
                Term::Range(..) | Term::List(_) => Term::TRUE,
                Term::Source(_, it) if matches!(*it, Term::Range(..)) => Term::TRUE,
                other => other.ask_if_standard(),
            },
            is_direct: true,
            any_order: false,
            is_parallel: false,
        }
    }

    /// Those of a range, an array or a sequence.
    fn of(source: Term) -> Self {
        let (len, whole) = (
            source.clone().ask(Question::Length),
            Rc::new(source.clone()),
        );
        Self::new(source, len, move |at| {
            Term::Item(Rc::clone(&whole), Rc::new(at))
        })
    }

    /// Takes the item at each position from another position, and changes the length.
    fn moved(self, from: impl Fn(Term) -> Term + 'static, len: impl Fn(Term) -> Term) -> Self {
        let (item, exact) = (self.item, len(self.len));
        Self {
            item: Rc::new(move |at| item(from(at))),
            is_repeatable: self.is_repeatable && exact.measure().1,
            len: exact,
            most: len(self.most),
            ..self
        }
    }

    /// The number of an iteration of the loop at `start`.
    pub fn position(&self, start: Pos) -> Term {
        let len = self.most.clone().given(self.is_standard.clone());
        Term::Position(start, Rc::new(len))
    }

    /// The item in that iteration.
    pub fn item(&self, start: Pos) -> Term {
        (self.item)(self.position(start).given(self.is_standard.clone()))
    }
}

/// `a / b`, rounded up.
fn parts(a: Term, b: &Term) -> Term {
    let b_less_one = b.clone().binary(Operator::Sub, Term::Literal(1));
    a.binary(Operator::Add, b_less_one)
        .binary(Operator::Div, b.clone())
}

impl Reader<'_> {
    /// Reads the iterator of the loop at `start`, which may also be one of rayon's if it `may_be_parallel`.
    pub fn items(&self, expr: &Expr, start: Pos, may_be_parallel: bool) -> Option<Items> {
        if let Some(inner) = argument_of("any_order", expr) {
            let items = self.items(inner, start, may_be_parallel)?;
            return Some(Items {
                any_order: true,
                ..items
            });
        }
        if let Expr::MethodCall(call) = bare(expr)
            && let Some(items) = self.adapted(call, start, may_be_parallel)
        {
            return Some(items);
        }
        let local = place::variable(expr).and_then(|name| self.walker.resolve(name));
        if let Some((local, items)) =
            local.and_then(|it| Some((it, self.walker.iterators.get(&it)?.clone())))
        {
            return Some(Items {
                is_standard: items.is_standard.clone().given(Term::IsInner(local)),
                is_repeatable: false,
                is_direct: false,
                ..items
            });
        }
        let source = Some(self.term(expr)).filter(Term::is_known)?;
        let is_array = matches!(source, Term::List(_));
        let mut items = Items::of(source);
        // Anything but a shared reference is used up by its loop.
        items.is_repeatable &= !is_array && place::split(expr).is_none()
            || self.walker.class_of(expr).kind == super::Kind::Shared;
        Some(items)
    }

    /// The items of `Source`, whose value the loop at `start` keeps.
    pub fn kept_items(&self, expr: &Expr, start: Pos) -> Items {
        Items::of(Term::Source(start, Rc::new(self.term(expr))))
    }

    fn adapted(
        &self,
        call: &syn::ExprMethodCall,
        start: Pos,
        may_be_parallel: bool,
    ) -> Option<Items> {
        let name = call.method.to_string();
        let arguments: Vec<_> = call.args.iter().collect();
        let serial = match name.strip_prefix("par_") {
            _ if !may_be_parallel => None,
            None if name == "into_par_iter" => Some("into_iter"),
            serial => serial,
        };
        if let Some(items) = self.of_container(call, serial.unwrap_or(&name), &arguments) {
            return Some(Items {
                is_parallel: serial.is_some(),
                ..items
            });
        }
        let inner = || self.items(&call.receiver, start, may_be_parallel);
        let number = || self.term(arguments[0]);
        Some(match (serial.unwrap_or(&name), &arguments[..]) {
            ("into_iter" | "copied" | "cloned", []) => {
                let items = inner()?;
                Items {
                    is_parallel: items.is_parallel || serial.is_some(),
                    ..items
                }
            }
            ("enumerate", []) => {
                let items = inner()?;
                let item = items.item;
                Items {
                    item: Rc::new(move |at| Term::List(Rc::new([at.clone(), item(at)]))),
                    ..items
                }
            }
            ("skip", [_]) => {
                let count = number();
                let from = move |at: Term| at.binary(Operator::Add, count.clone());
                inner()?.moved(from, |len| number().binary(Operator::Distance, len))
            }
            ("take", [_]) => {
                let mut items = inner()?;
                let most = items.most.clone();
                items = items.moved(|at| at, |len| len.binary(Operator::Min, number()));
                items.most = [items.most, most, number()]
                    .into_iter()
                    .find(Term::is_known)?;
                items
            }
            ("step_by", [_]) => {
                let step = number();
                let from = move |at: Term| at.binary(Operator::Mul, step.clone());
                inner()?.moved(from, |len| parts(len, &number()))
            }
            ("rev", []) => {
                let items = inner()?;
                let last = items.len.clone().binary(Operator::Sub, Term::Literal(1));
                items.moved(move |at| last.clone().binary(Operator::Sub, at), |len| len)
            }
            ("zip", [other]) => zipped(inner()?, self.items(other, start, may_be_parallel)),
            ("filter", [_]) => {
                let items = inner()?;
                // Any of its items may come at any position.
                let any = items.item(call_position(start, call));
                Items {
                    item: Rc::new(move |_| any.clone()),
                    len: Term::Unknown,
                    is_repeatable: false,
                    is_direct: false,
                    ..items
                }
            }
            _ => return None,
        })
    }

    /// The methods that make an iterator of a container.
    fn of_container(
        &self,
        call: &syn::ExprMethodCall,
        name: &str,
        arguments: &[&Expr],
    ) -> Option<Items> {
        let source = || Some(self.term(&call.receiver)).filter(Term::is_known);
        let lanes = |axis: usize, is_matrix: bool| {
            let array = source()?;
            let mut len = self.along(array.clone(), u8::try_from(axis).ok()?);
            if is_matrix {
                len = len.given(
                    array
                        .clone()
                        .ask(Question::Axes)
                        .binary(Operator::Equal, Term::Literal(2)),
                );
            }
            let (whole, is_lane) = (
                array.clone(),
                Term::Literal(-1).binary(Operator::Less, len.clone()),
            );
            Some(Items::new(array, len, move |at| {
                let mut cuts = vec![Cut::ALL; axis];
                cuts.push(Cut::At(at.given(is_lane.clone())));
                whole.clone().subscripted(Style::Lane, cuts)
            }))
        };
        match (name.strip_suffix("_mut").unwrap_or(name), arguments) {
            ("iter", []) => source().map(Items::of),
            ("outer_iter", []) => lanes(0, false),
            ("rows", []) => lanes(0, true),
            ("columns", []) => lanes(1, true),
            ("axis_iter", [axis]) => lanes(
                place::integer(argument_of("Axis", axis)?)?
                    .try_into()
                    .ok()
                    .filter(|&it| it < 8)?,
                false,
            ),
            (kind @ ("chunks" | "chunks_exact" | "windows"), [size]) => {
                Some(slices(source()?, kind, self.term(size)))
            }
            _ => None,
        }
    }
}

/// A position of its own for the adaptor `call` in the loop at `start`.
fn call_position(start: Pos, call: &syn::ExprMethodCall) -> Pos {
    std::ptr::from_ref(call).addr() ^ start | 1 << (Pos::BITS - 1)
}

fn slices(source: Term, kind: &str, size: Term) -> Items {
    let all = source.clone().ask(Question::Length);
    let is_slice = source.clone().ask(Question::IsArray).not();
    let (len, step) = match kind {
        "chunks" => (parts(all.clone(), &size), size.clone()),
        "chunks_exact" => (
            all.clone().binary(Operator::Div, size.clone()),
            size.clone(),
        ),
        _ => {
            let overhang = size.clone().binary(Operator::Sub, Term::Literal(1));
            (
                overhang.binary(Operator::Distance, all.clone()),
                Term::Literal(1),
            )
        }
    };
    let whole = source.clone();
    Items::new(source, len.given(is_slice.clone()), move |at| {
        let start = at
            .given(is_slice.clone())
            .binary(Operator::Mul, step.clone());
        let end = start.clone().binary(Operator::Add, size.clone());
        let end = end.binary(Operator::Min, all.clone());
        whole
            .clone()
            .subscripted(Style::Flat, vec![Cut::Until(Some(start), Some(end))])
    })
}

fn zipped(left: Items, right: Option<Items>) -> Items {
    let right =
        right.unwrap_or_else(|| Items::new(Term::Unknown, Term::Unknown, |_| Term::Unknown));
    let (first, second, is_standard) = (left.item, right.item, right.is_standard);
    let theirs = |len: Term| len.given(is_standard.clone());
    let most = left.most.clone().binary(Operator::Min, theirs(right.most));
    Items {
        len: left.len.binary(Operator::Min, theirs(right.len)),
        most: if most.is_known() { most } else { left.most },
        item: Rc::new(move |at| {
            Term::List(Rc::new([
                first(at.clone()),
                second(at.given(is_standard.clone())),
            ]))
        }),
        is_repeatable: left.is_repeatable && right.is_repeatable,
        is_direct: left.is_direct && right.is_direct,
        any_order: left.any_order || right.any_order,
        ..left
    }
}
