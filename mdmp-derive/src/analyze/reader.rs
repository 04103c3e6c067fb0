//! Reads an expression as a term. It records nothing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use syn::ext::IdentExt;
use syn::{BinOp, Expr, Ident, Lit, Member, Pat, RangeLimits, UnOp};

use super::formula::Formula;
use super::hygiene::Hygiene;
use super::walk::Walker;
use super::{Cut, Name, Operator, Path, Question, Step, Style, Subscript, Term};
use crate::syntax::bare;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, Projection, View};

/// Looking into formulas that call formulas could otherwise grow a term exponentially.
const FUEL: usize = 2000;
/// The most axes that a grid has.
const AXES: u8 = 4;

/// What one reading has used up and found.
pub(super) struct Reading {
    fuel: Cell<usize>,
    /// What the formulas in it compute besides their values: their `let`s and assertions.
    pub asides: RefCell<Vec<Term>>,
}

/// The names that an expression sees.
#[derive(Clone)]
pub(super) struct Reader<'a> {
    pub walker: &'a Walker,
    pub reading: Rc<Reading>,
    /// Those of the formula or the block that it is in, innermost last.
    pub names: Vec<(Ident, Term)>,
    /// The formula that it is in, which sees no others.
    pub formula: Option<Rc<Formula>>,
}

impl Walker {
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader {
            walker: self,
            reading: Rc::new(Reading {
                fuel: Cell::new(FUEL),
                asides: RefCell::default(),
            }),
            names: Vec::new(),
            formula: None,
        }
    }

    pub(super) fn term(&self, expr: &Expr) -> Term {
        self.reader().term(expr)
    }
}

/// The constant that `path` names. One with small letters may be a function or a variant.
pub(super) fn constant(path: &syn::ExprPath) -> Option<Name> {
    let name = path.path.segments.last()?.ident.to_string();
    (!name.contains(char::is_lowercase)).then(|| Name::new(path))
}

impl Reader<'_> {
    pub fn term(&self, expr: &Expr) -> Term {
        let term = self.spend(1).and_then(|()| self.try_term(bare(expr)));
        term.unwrap_or_default()
    }

    pub fn spend(&self, fuel: usize) -> Option<()> {
        let left = self.reading.fuel.get().checked_sub(fuel);
        self.reading.fuel.set(left.unwrap_or(0));
        left.map(drop)
    }

    /// The value of a variable, if there is one of this name.
    pub fn lookup(&self, name: &Ident) -> Option<Term> {
        let text = name.unraw();
        if let Some((known, term)) = self.names.iter().rfind(|(known, _)| *known == text) {
            let is_it = Hygiene::of(known) == Hygiene::of(name);
            return Some(
                self.spend(term.measure().0)
                    .filter(|()| is_it)
                    .map_or(Term::Unknown, |()| term.clone()),
            );
        }
        let local = self
            .walker
            .resolve(name)
            .filter(|_| self.formula.is_none())?;
        Some(match &self.walker.facts.locals[local].definition {
            function @ Term::Function(_) => function.clone(),
            _ => Term::Variable(Path::whole(local)),
        })
    }

    fn try_term(&self, expr: &Expr) -> Option<Term> {
        if let Some((base, projection)) = place::project(expr) {
            let base = self.term(base);
            return Some(match self.step(&projection) {
                Some(step) => base.part(step),
                None => base,
            });
        }
        let list = |items: &mut dyn Iterator<Item = &Expr>| {
            Term::List(items.map(|it| self.term(it)).collect())
        };
        Some(match expr {
            Expr::Lit(syn::ExprLit {
                lit: Lit::Bool(it), ..
            }) => Term::Literal(it.value.into()),
            Expr::Lit(_) => Term::Literal(place::integer(expr)?),
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => {
                Term::Literal(0).binary(Operator::Sub, self.term(&it.expr))
            }
            Expr::Path(path) => match path.path.get_ident().and_then(|name| self.lookup(name)) {
                Some(term) => term,
                None => Term::Constant(constant(path).filter(|_| self.sees_the_same(path))?),
            },
            // What a `&mut` to a temporary points to can change unseen.
            Expr::Reference(it) if it.mutability.is_none() || place::split(&it.expr).is_some() => {
                self.term(&it.expr)
            }
            Expr::Array(it) => list(&mut it.elems.iter()),
            Expr::Tuple(it) => list(&mut it.elems.iter()),
            Expr::Range(it) => Term::Range(
                Rc::new(self.term(it.start.as_ref()?)),
                Rc::new(self.term(it.end.as_ref()?)),
                matches!(it.limits, RangeLimits::Closed(_)),
            ),
            Expr::Cast(it) => {
                let syn::Type::Path(ty) = &*it.ty else {
                    return None;
                };
                ty.path.get_ident().filter(|name| *name != "Self")?;
                (self.term(&it.expr)).map(|value| Term::Cast(Rc::new(value), Name::new(ty)))
            }
            Expr::Binary(it) => {
                let operator = match it.op {
                    BinOp::Add(_) => Operator::Add,
                    BinOp::Sub(_) => Operator::Sub,
                    BinOp::Mul(_) => Operator::Mul,
                    BinOp::Div(_) => Operator::Div,
                    BinOp::Rem(_) => Operator::Rem,
                    _ => return self.comparison(it),
                };
                self.term(&it.left).binary(operator, self.term(&it.right))
            }
            Expr::If(it) if !binds(&it.cond) => {
                let otherwise = self.term(&it.else_branch.as_ref()?.1);
                self.condition(&it.cond)
                    .choose(self.block(&it.then_branch)?, otherwise)
            }
            Expr::Match(it) => self.selection(it)?,
            Expr::Block(it) if it.label.is_none() => self.block(&it.block)?,
            Expr::MethodCall(call) => self.call_of_method(call).or_else(|| self.method(call))?,
            Expr::Call(call) => self.call_of_function(call)?,
            _ => return None,
        })
    }

    /// The value of a `bool`, as 0 or 1.
    pub fn condition(&self, expr: &Expr) -> Term {
        match bare(expr) {
            Expr::Unary(it) if matches!(it.op, UnOp::Not(_)) => {
                // On anything but a `bool`, `!` is the program's own.
                let operand = self.condition(&it.expr);
                operand.binary(Operator::Equal, Term::FALSE)
            }
            other => self.term(other),
        }
    }

    fn comparison(&self, it: &syn::ExprBinary) -> Option<Term> {
        let (a, b) = (self.condition(&it.left), self.condition(&it.right));
        // A side that is not known may still be skipped.
        let choose =
            |a: Term, then, otherwise| Term::Select(Rc::new(a), Rc::new([otherwise, then]));
        let is_negated =
            |side: &Expr| matches!(bare(side), Expr::Unary(it) if matches!(it.op, UnOp::Not(_)));
        Some(match it.op {
            BinOp::And(_) if !binds(&it.left) => choose(a, b, Term::FALSE),
            BinOp::Or(_) => choose(a, Term::TRUE, b),
            // There `!` may flip the bits of a number.
            _ if is_negated(&it.left) || is_negated(&it.right) => return None,
            BinOp::Eq(_) => a.binary(Operator::Equal, b),
            BinOp::Ne(_) => a.binary(Operator::Equal, b).not(),
            BinOp::Lt(_) => a.binary(Operator::Less, b),
            BinOp::Gt(_) => b.binary(Operator::Less, a),
            BinOp::Le(_) => b.binary(Operator::Less, a).not(),
            BinOp::Ge(_) => a.binary(Operator::Less, b).not(),
            _ => return None,
        })
    }

    /// A `match` on numbers.
    fn selection(&self, it: &syn::ExprMatch) -> Option<Term> {
        let ((last, others), value) = (it.arms.split_last()?, || self.term(&it.expr));
        let test = |pat: &Pat| match pat {
            Pat::Lit(literal) => {
                let literal = self.term(&Expr::Lit(literal.clone()));
                Some(value().binary(Operator::Equal, literal))
            }
            Pat::Wild(_) => Some(Term::TRUE),
            _ => None,
        };
        test(&last.pat)?;
        (others.iter().rev()).try_fold(self.term(&last.body), |rest, arm| {
            Some(test(&arm.pat)?.choose(self.term(&arm.body), rest))
        })
    }

    fn method(&self, call: &syn::ExprMethodCall) -> Option<Term> {
        let receiver = || self.term(&call.receiver);
        let for_each_axis =
            |part: &dyn Fn(u8) -> Term| Term::PerAxis((0..AXES).map(part).collect());
        let arguments: Vec<_> = call.args.iter().collect();
        let binary = |operator| receiver().binary(operator, self.term(arguments[0]));
        Some(match (&*call.method.to_string(), &arguments[..]) {
            ("clone", []) => receiver().map(|it| Term::Copy(Rc::new(it))),
            ("len", []) => receiver().ask(Question::Length),
            ("nrows", []) => self.along(receiver(), 0),
            ("ncols", []) => self.along(receiver(), 1),
            ("rank", []) => receiver().ask(Question::Rank),
            ("size", []) => receiver().ask(Question::Size),
            ("cast_signed" | "cast_unsigned", []) => {
                receiver().binary(Operator::Reinterpret, Term::FALSE)
            }
            ("min", [_]) => binary(Operator::Min),
            ("max", [_]) => binary(Operator::Max),
            ("clamp", [_, most]) => binary(Operator::Max).binary(Operator::Min, self.term(most)),
            ("saturating_sub", [_]) => binary(Operator::SaturatingSub),
            ("div_ceil", [by]) => {
                let last = binary(Operator::Add).binary(Operator::Sub, Term::Literal(1));
                // Only unsigned types have it, so on any other it is the program's own.
                let zero = receiver().binary(Operator::Mul, Term::Literal(0));
                let below = zero.binary(Operator::SaturatingSub, Term::Literal(1));
                let is_unsigned = below.binary(Operator::Add, Term::Literal(1));
                last.binary(Operator::Div, self.term(by)).given(is_unsigned)
            }
            ("rem_euclid", [_]) => binary(Operator::RemEuclid),
            ("wrapping_add" | "wrapping_add_signed", [_]) => binary(Operator::Add),
            ("wrapping_sub", [_]) => binary(Operator::Sub),
            // A grid's layout.
            ("strides", []) => for_each_axis(&|axis| receiver().ask(Question::Stride(axis))),
            ("owned", []) => for_each_axis(&|axis| {
                let [start, end] =
                    [Question::Start, Question::End].map(|it| receiver().ask(it(axis)));
                Term::Range(Rc::new(start), Rc::new(end), false)
            }),
            ("offset", [index]) => {
                let Term::List(index) = self.term(index) else {
                    return None;
                };
                let cells = (0..).zip(index.iter()).map(|(axis, at)| {
                    (receiver().ask(Question::Stride(axis))).binary(Operator::Mul, at.clone())
                });
                cells.fold(receiver().ask(Question::Origin), |sum, it| {
                    sum.binary(Operator::Add, it)
                })
            }
            _ => return None,
        })
    }

    /// The length of an axis of one of ndarray's arrays.
    pub fn along(&self, array: Term, axis: u8) -> Term {
        (array.clone().ask(Question::Along(axis))).given(array.ask(Question::IsArray))
    }

    /// A block of `let`s and assertions, and then a value.
    pub fn block(&self, block: &syn::Block) -> Option<Term> {
        let (syn::Stmt::Expr(value, None), before) = block.stmts.split_last()? else {
            return None;
        };
        let mut inside = self.clone();
        for stmt in before {
            match stmt {
                syn::Stmt::Local(local) if local.attrs.is_empty() => {
                    let init = local.init.as_ref().filter(|init| init.diverge.is_none())?;
                    let value = inside.term(&init.expr);
                    let is_view =
                        matches!(bare(&init.expr), Expr::Reference(_)) && value.measure().1;
                    self.reading
                        .asides
                        .borrow_mut()
                        .extend((!is_view).then(|| value.clone()));
                    inside.bind(&local.pat, value)?;
                }
                syn::Stmt::Macro(call) => {
                    let read =
                        Standard::read(&call.mac).filter(|it| it.effect == Effect::Asserts)?;
                    let tests = read
                        .arguments
                        .iter()
                        .filter(|it| !matches!(bare(it), Expr::Lit(_)));
                    let tests: Vec<_> = tests.map(|it| inside.condition(it)).collect();
                    self.reading.asides.borrow_mut().extend(tests);
                }
                _ => return None,
            }
        }
        Some(inside.term(value))
    }

    /// Adds the names that `pat` binds to the parts of `value`. Fails if it cannot tell them all.
    pub fn bind(&mut self, pat: &Pat, value: Term) -> Option<()> {
        let mut parts = |pats: &mut dyn Iterator<Item = &Pat>, step: fn(usize) -> Step| {
            (pats.enumerate())
                .try_for_each(|(at, pat)| self.bind(pat, value.clone().part(step(at))))
        };
        match pat {
            Pat::Wild(_) => Some(()),
            Pat::Ident(it) if it.subpat.is_none() => {
                let value = if it.mutability.is_some() {
                    Term::Unknown
                } else {
                    value
                };
                self.names.push((it.ident.unraw(), value));
                Some(())
            }
            Pat::Type(it) => self.bind(&it.pat, value),
            Pat::Paren(it) => self.bind(&it.pat, value),
            Pat::Reference(it) => self.bind(&it.pat, value),
            Pat::Tuple(it) => parts(&mut it.elems.iter(), |at| Step::Field(Member::from(at))),
            Pat::Slice(it) => parts(&mut it.elems.iter(), |at| {
                Step::Index(Subscript {
                    style: Style::Flat,
                    cuts: vec![Cut::At(Term::Literal(at as i64))],
                })
            }),
            Pat::Struct(it) if it.qself.is_none() && it.path.get_ident().is_some() => it
                .fields
                .iter()
                .try_for_each(|field| self.bind(&field.pat, Term::Unknown)),
            _ => None,
        }
    }

    /// What a projection adds to a path.
    pub fn step(&self, projection: &Projection) -> Option<Step> {
        let index = |style, cuts| Some(Step::Index(Subscript { style, cuts }));
        let cuts = |list: &mut dyn Iterator<Item = &Expr>| list.map(|it| self.cut(it)).collect();
        match *projection {
            Projection::Deref => None,
            Projection::Field(member) => Some(Step::Field(member.clone())),
            Projection::Index(at) => match bare(at) {
                Expr::Array(list) => index(Style::Array, cuts(&mut list.elems.iter())),
                Expr::Tuple(list) => index(Style::Array, cuts(&mut list.elems.iter())),
                _ => index(Style::Flat, vec![self.cut(at)]),
            },
            Projection::View(_, View::AsSlice | View::Whole) => index(Style::Whole, vec![Cut::ALL]),
            Projection::View(_, View::Lane(axis, at)) => {
                let mut cuts = vec![Cut::ALL; axis.min(8)];
                cuts.push(self.cut(at));
                index(Style::Lane, cuts)
            }
            Projection::View(_, View::Slice(info)) => {
                let entries = place::slice_entries(info).unwrap_or_default();
                let is_new_axis = |cut: &Expr| match bare(cut) {
                    Expr::Path(it) => it.path.segments.iter().any(|name| name.ident == "NewAxis"),
                    _ => false,
                };
                let is_even = entries
                    .iter()
                    .all(|it| it.step.is_none() && !is_new_axis(&it.cut));
                let mut axes = entries
                    .iter()
                    .map(|it| &it.cut)
                    .filter(|cut| !is_new_axis(cut));
                index(
                    if is_even {
                        Style::Slice
                    } else {
                        Style::Stepped
                    },
                    cuts(&mut axes),
                )
            }
        }
    }

    pub fn cut(&self, expr: &Expr) -> Cut {
        let Expr::Range(range) = bare(expr) else {
            return Cut::At(self.term(expr));
        };
        let term = |end: &Option<Box<Expr>>| end.as_deref().map(|end| self.term(end));
        match (range.limits, term(&range.start), term(&range.end)) {
            (RangeLimits::Closed(_), start, Some(last)) => Cut::Through(start, last),
            (_, start, end) => Cut::Until(start, end),
        }
    }
}

/// Whether a condition holds a `let`.
fn binds(condition: &Expr) -> bool {
    match bare(condition) {
        Expr::Binary(it) => binds(&it.left) || binds(&it.right),
        other => matches!(other, Expr::Let(_)),
    }
}
