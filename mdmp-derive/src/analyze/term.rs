//! Index arithmetic, in a form that can be evaluated again without any effect.

use std::ops::Deref;
use std::rc::Rc;

use quote::ToTokens;
use syn::{BinOp, Expr, UnOp};

use super::walk::Walker;
use super::{Cut, LocalId, Path};
use crate::syntax::bare;
use crate::syntax::place;

/// The path of a constant. syn's own comparisons would lengthen every user's build.
#[derive(Clone)]
pub struct Constant(Rc<syn::ExprPath>);

impl Deref for Constant {
    type Target = syn::ExprPath;
    fn deref(&self) -> &syn::ExprPath {
        &self.0
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.to_token_stream().to_string() == other.to_token_stream().to_string()
    }
}

#[derive(Clone, PartialEq)]
pub enum Term {
    Literal(i64),
    /// A variable, or a field of one.
    Variable(Path),
    Constant(Constant),
    /// The length of a container along an axis, or in all.
    Length(Path, Option<usize>),
    /// Zero if this is a standard container, whose parts are as long as they look.
    Standard(Path),
    /// `comm.rank()` or `comm.size()`.
    Query(Path, syn::Ident),
    Binary(Operator, Rc<Term>, Rc<Term>),
    /// Every index of an axis.
    All,
    Unknown,
    /// In a footprint, a value that it has named.
    Named(usize),
    /// In a footprint, the counter of the loop that is cut into strips.
    Counter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    SaturatingSub,
    /// One of the two.
    Or,
    /// Any value of `a..b`.
    Until,
    /// Any value of `a..=b`.
    Through,
    /// `a`, counted back from the length `b` if it is negative.
    CountedBack,
}

pub enum Definition {
    Value(Term),
    /// It is a slice of this length.
    Length(Term),
    /// A closure such as `|i, j| i * n + j`, and its parameters.
    Function(Vec<LocalId>, Term),
}

impl Term {
    /// Inlining closures into closures could otherwise grow a term exponentially.
    const LARGEST: usize = 256;

    pub fn binary(operator: Operator, left: Self, right: Self) -> Self {
        if left == Self::Unknown || right == Self::Unknown {
            return Self::Unknown;
        }
        Self::Binary(operator, Rc::new(left), Rc::new(right))
    }

    /// Whether it reads a path that passes `test`.
    pub fn any_path(&self, test: &dyn Fn(&Path) -> bool) -> bool {
        match self {
            Self::Binary(_, left, right) => left.any_path(test) || right.any_path(test),
            Self::Variable(path)
            | Self::Length(path, _)
            | Self::Standard(path)
            | Self::Query(path, _) => test(path),
            _ => false,
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Binary(_, left, right) => left.size() + right.size(),
            _ => 1,
        }
    }

    fn substitute(&self, parameters: &[LocalId], arguments: &[Self]) -> Self {
        let position = |path: &Path| parameters.iter().position(|&local| local == path.root);
        match self {
            Self::Binary(operator, left, right) => Self::binary(
                *operator,
                left.substitute(parameters, arguments),
                right.substitute(parameters, arguments),
            ),
            Self::Variable(path)
            | Self::Length(path, _)
            | Self::Standard(path)
            | Self::Query(path, _) => match position(path) {
                None => self.clone(),
                Some(at) if *self == Self::Variable(Path::whole(path.root)) => {
                    arguments[at].clone()
                }
                Some(_) => Self::Unknown,
            },
            _ => self.clone(),
        }
    }
}

impl Walker {
    pub(super) fn term(&self, expr: &Expr) -> Term {
        self.try_term(expr).unwrap_or(Term::Unknown)
    }

    fn try_term(&self, expr: &Expr) -> Option<Term> {
        let binary =
            |operator, left, right| Some(Term::binary(operator, self.term(left), self.term(right)));
        match bare(expr) {
            Expr::Lit(_) => place::integer(expr).map(Term::Literal),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                Some(Term::Literal(-place::integer(&unary.expr)?))
            }
            Expr::Path(path) if self.path(expr).is_none() => {
                Some(Term::Constant(Constant(Rc::new(path.clone()))))
            }
            Expr::Path(_) | Expr::Field(_) => self.variable(expr).map(Term::Variable),
            Expr::Binary(it) => match it.op {
                BinOp::Add(_) => binary(Operator::Add, &it.left, &it.right),
                BinOp::Sub(_) => binary(Operator::Sub, &it.left, &it.right),
                BinOp::Mul(_) => binary(Operator::Mul, &it.left, &it.right),
                BinOp::Div(_) => binary(Operator::Div, &it.left, &it.right),
                BinOp::Rem(_) => binary(Operator::Rem, &it.left, &it.right),
                _ => None,
            },
            Expr::MethodCall(call) => {
                let receiver = || self.variable(&call.receiver);
                match (
                    &*call.method.to_string(),
                    call.args.first(),
                    call.args.len(),
                ) {
                    ("len", _, 0) => Some(Term::Length(receiver()?, None)),
                    ("nrows", _, 0) => Some(Term::Length(receiver()?, Some(0))),
                    ("ncols", _, 0) => Some(Term::Length(receiver()?, Some(1))),
                    ("rank" | "size", _, 0) => Some(Term::Query(receiver()?, call.method.clone())),
                    ("min", Some(other), 1) => binary(Operator::Min, &call.receiver, other),
                    ("max", Some(other), 1) => binary(Operator::Max, &call.receiver, other),
                    ("saturating_sub", Some(other), 1) => {
                        binary(Operator::SaturatingSub, &call.receiver, other)
                    }
                    _ => None,
                }
            }
            // The condition is not evaluated, so it may be anything that binds no name.
            Expr::If(it) if matches!(bare(&it.cond), Expr::Binary(test) if !matches!(test.op, BinOp::And(_))) => {
                binary(
                    Operator::Or,
                    value_of(&it.then_branch)?,
                    &it.else_branch.as_ref()?.1,
                )
            }
            Expr::Block(it) => self.try_term(value_of(&it.block)?),
            Expr::Call(call) => {
                let function = self.resolve(place::variable(&call.func)?)?;
                let Definition::Function(parameters, body) =
                    self.facts.locals[function].definition.as_ref()?
                else {
                    return None;
                };
                let arguments: Vec<_> = call.args.iter().map(|it| self.term(it)).collect();
                let term = (arguments.len() == parameters.len())
                    .then(|| body.substitute(parameters, &arguments))?;
                (term.size() <= Term::LARGEST).then_some(term)
            }
            _ => None,
        }
    }

    /// The length of a container, or of a range of one.
    pub(super) fn length_of(&self, expr: &Expr) -> Term {
        let Some((base, place::Projection::Index(range))) = place::project(expr) else {
            return self
                .variable(expr)
                .map_or(Term::Unknown, |path| Term::Length(path, None));
        };
        let Cut::Until(start, Some(end)) = self.cut(range) else {
            return Term::Unknown;
        };
        self.if_standard(
            base,
            Term::binary(Operator::Sub, end, start.unwrap_or(Term::Literal(0))),
        )
    }

    /// `term`, if `place` lies in a standard container.
    pub(super) fn if_standard(&self, place: &Expr, term: Term) -> Term {
        let is_range = |at| matches!(bare(at), Expr::Range(_));
        match place::project(place) {
            Some((base, place::Projection::Index(at))) if is_range(at) => {
                self.if_standard(base, term)
            }
            _ => Term::binary(
                Operator::Add,
                term,
                self.variable(place).map_or(Term::Unknown, Term::Standard),
            ),
        }
    }

    /// A local or a field of one, which can be named early without any risk of a panic.
    fn variable(&self, expr: &Expr) -> Option<Path> {
        let (_, projections) = place::split(expr)?;
        let is_field = |step: &place::Projection| matches!(step, place::Projection::Field(_));
        self.path(expr).filter(|_| projections.iter().all(is_field))
    }
}

fn value_of(block: &syn::Block) -> Option<&Expr> {
    match &block.stmts[..] {
        [syn::Stmt::Expr(value, None)] => Some(value),
        _ => None,
    }
}
