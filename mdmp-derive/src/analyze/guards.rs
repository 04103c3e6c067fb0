//! What can be evaluated ahead of its place: code with no effect but a panic that a test rules out.

use std::ops::Range;

use proc_macro2::Span;
use syn::{BinOp, Expr, UnOp};

use super::walk::Walker;
use super::{Class, Kind, Path, Pos, Term};
use crate::syntax::place::{self, Projection, View, argument_of, referent};
use crate::syntax::{Directive, bare};

/// A test that evaluating an expression will not panic.
pub enum Guard {
    Fits(Term),
    /// This place's last subscript is in bounds.
    InBounds(Box<Expr>),
}

/// The condition of an `if` that holds transfers.
pub struct Condition {
    pub expr: Expr,
    pub span: Span,
    pub range: Range<Pos>,
    /// What must hold for it to be evaluated early, if it can be at all.
    pub guards: Option<Vec<Guard>>,
}

impl Walker {
    /// Notes the condition of `it`, which was walked in `range`. Returns its index.
    pub(super) fn condition(&mut self, it: &syn::ExprIf, range: Range<Pos>) -> usize {
        let mut guards = Vec::new();
        let is_repeatable = self.guard_test(&it.cond, &mut guards).is_some();
        self.facts.conditions.push(Condition {
            expr: bare(&it.cond).clone(),
            span: it.if_token.span,
            range,
            guards: is_repeatable.then_some(guards),
        });
        self.facts.conditions.len() - 1
    }

    fn guard_test(&self, test: &Expr, guards: &mut Vec<Guard>) -> Option<()> {
        let subjects = &self.facts.subjects;
        match bare(test) {
            Expr::Binary(it) => match it.op {
                BinOp::And(_) | BinOp::Or(_) => {
                    self.guard_test(&it.left, guards)?;
                    self.guard_test(&it.right, guards)
                }
                BinOp::Eq(_)
                | BinOp::Ne(_)
                | BinOp::Lt(_)
                | BinOp::Le(_)
                | BinOp::Gt(_)
                | BinOp::Ge(_) => {
                    self.guard_number(&it.left, guards)?;
                    self.guard_number(&it.right, guards)
                }
                _ => None,
            },
            Expr::Unary(it) if matches!(it.op, UnOp::Not(_)) => match bare(&it.expr) {
                Expr::Path(_) if !self.class_of(&it.expr).is_data => None,
                _ => self.guard_test(&it.expr, guards),
            },
            Expr::MethodCall(it) if it.method == "is_some" || it.method == "is_none" => {
                self.path(&it.receiver)?;
                self.guard(&it.receiver, subjects, guards)
            }
            Expr::Lit(_) | Expr::Path(_) | Expr::Field(_) => self.guard(test, subjects, guards),
            _ => None,
        }
    }

    /// Comparing anything but numbers runs the user's code.
    fn guard_number(&self, operand: &Expr, guards: &mut Vec<Guard>) -> Option<()> {
        self.guard(operand, &self.facts.subjects, guards)?;
        // Arithmetic has a guard of its own.
        if self.class_of(operand) == Class::NUMBER || matches!(bare(operand), Expr::Binary(_)) {
            return Some(());
        }
        let term = self.term(operand);
        let has_type = match &term {
            // A variant, `None` say, may take its type from the other side.
            Term::Constant(it) => {
                let name = it.path.segments.last()?.ident.to_string();
                !name.contains(char::is_lowercase)
            }
            term => *term != Term::Unknown,
        };
        has_type.then(|| guards.push(Guard::Fits(term)))
    }

    pub(super) fn guards(&self, directive: &Directive) -> Option<Vec<Guard>> {
        let mut guards = Vec::new();
        let comms = &[self.path(referent(&directive.subject))?];
        for (_, value) in &directive.keys {
            self.guard(value, comms, &mut guards)?;
        }
        let buffers = directive.buffers.iter().map(|buffer| &buffer.expr);
        for place in buffers.chain([&directive.subject]).map(referent) {
            // What a buffer points to is watched; what a number is read through is not.
            match place::project(place) {
                Some((pointer, Projection::Deref)) => self.guard(pointer, comms, &mut guards)?,
                _ => self.guard(place, comms, &mut guards)?,
            }
        }
        Some(guards)
    }

    /// Fails unless `expr` has no effect but a panic that `guards` can rule out.
    fn guard(&self, expr: &Expr, comms: &[Path], guards: &mut Vec<Guard>) -> Option<()> {
        if let Some((base, projection)) = place::project(expr) {
            self.guard(base, comms, guards)?;
            match projection {
                Projection::Field(_) => return Some(()),
                Projection::Deref => {
                    return (self.class_of(base).kind == Kind::Shared).then_some(());
                }
                Projection::View(call, View::AsSlice | View::Whole) => {
                    return (call.method != "unwrap" && call.method != "expect").then_some(());
                }
                Projection::Index(at) | Projection::View(_, View::Lane(_, at)) => {
                    self.guard(at, comms, guards)?
                }
                Projection::View(_, View::Slice(info)) => {
                    for entry in place::slice_entries(info)? {
                        entry.step.is_none().then_some(())?;
                        self.guard(&entry.cut, comms, guards)?;
                    }
                }
            }
            guards.push(Guard::InBounds(Box::new(expr.clone())));
            return Some(());
        }
        let mut parts = |parts: &mut dyn Iterator<Item = &Expr>| {
            for part in parts {
                self.guard(part, comms, guards)?;
            }
            Some(())
        };
        match bare(expr) {
            Expr::Lit(_) | Expr::Path(_) => Some(()),
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => place::integer(&it.expr).map(drop),
            Expr::Reference(it) => parts(&mut [&*it.expr].into_iter()),
            Expr::Cast(it) if !matches!(bare(&it.expr), Expr::Binary(_)) => {
                parts(&mut [&*it.expr].into_iter())
            }
            Expr::Array(it) => parts(&mut it.elems.iter()),
            Expr::Tuple(it) => parts(&mut it.elems.iter()),
            Expr::Range(it) => parts(&mut it.start.as_deref().into_iter().chain(it.end.as_deref())),
            Expr::Call(_) => parts(&mut [argument_of("Some", expr)?].into_iter()),
            Expr::Binary(it)
                if matches!(it.op, BinOp::BitXor(_) | BinOp::BitAnd(_) | BinOp::BitOr(_)) =>
            {
                parts(&mut [&*it.left, &it.right].into_iter())
            }
            Expr::Binary(it) => {
                parts(&mut [&*it.left, &it.right].into_iter())?;
                let term = Some(self.term(expr)).filter(|term| *term != Term::Unknown)?;
                guards.push(Guard::Fits(term));
                Some(())
            }
            Expr::MethodCall(it) if it.method == "checked_sub" || it.method == "checked_add" => {
                parts(&mut [&*it.receiver].into_iter().chain(&it.args))
            }
            Expr::MethodCall(_) => match self.term(expr) {
                Term::Query(path, _) => comms.contains(&path).then_some(()),
                // Only a standard container's `len` is known to have no effect.
                length @ Term::Length(..) => {
                    guards.push(Guard::Fits(length));
                    Some(())
                }
                _ => None,
            },
            _ => None,
        }
    }
}
