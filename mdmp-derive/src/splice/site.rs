//! The statements in which a call can be spliced: those that do nothing before it.

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Stmt};

use super::bindings;
use crate::check::Surroundings;
use crate::syntax::macros::{Standard, names_in};
use crate::syntax::place::{self, Projection};
use crate::syntax::{bare, bare_mut};

/// `call;`, `let x = call;`, `x = call;`, `x += call;` or a block's value, each perhaps with `?`.
#[derive(Clone)]
pub(super) struct Site(Stmt);

fn value(stmt: &Stmt) -> Option<&Expr> {
    let is_plain = |target| {
        place::split(target)
            .is_some_and(|it| it.1.iter().all(|it| matches!(it, Projection::Field(_))))
    };
    match stmt {
        Stmt::Local(it) if it.attrs.is_empty() => it.init.as_ref().map(|it| bare(&it.expr)),
        Stmt::Expr(expr, _) => match bare(expr) {
            Expr::Assign(it) => {
                (it.attrs.is_empty() && is_plain(&it.left)).then(|| bare(&it.right))
            }
            Expr::Binary(it) if crate::analyze::is_assignment(&it.op) => (it.attrs.is_empty()
                && place::variable(&it.left).is_some())
            .then(|| bare(&it.right)),
            other => Some(other),
        },
        _ => None,
    }
}

impl Site {
    pub fn of(stmt: &Stmt) -> Option<Self> {
        let attrs = match value(stmt)? {
            Expr::Try(it) if it.attrs.is_empty() => Self::attributes(bare(&it.expr)),
            other => Self::attributes(other),
        };
        attrs?.is_empty().then(|| Self(stmt.clone()))
    }

    fn attributes(call: &Expr) -> Option<&[syn::Attribute]> {
        match call {
            Expr::Call(it) => Some(&it.attrs),
            Expr::MethodCall(it) => Some(&it.attrs),
            _ => None,
        }
    }

    pub fn call(&self) -> &Expr {
        match value(&self.0).expect("a site has a value") {
            Expr::Try(it) => bare(&it.expr),
            call => call,
        }
    }

    pub fn has_question(&self) -> bool {
        matches!(value(&self.0), Some(Expr::Try(_)))
    }

    /// Whether it is the call alone, with a `?` or without.
    pub fn is_bare(&self) -> bool {
        matches!(&self.0, Stmt::Expr(expr, _) if !matches!(bare(expr), Expr::Assign(_) | Expr::Binary(_)))
    }

    /// What a plain assignment writes.
    pub fn target(&self) -> Option<&Expr> {
        match &self.0 {
            Stmt::Expr(Expr::Assign(it), _) => Some(&it.left),
            _ => None,
        }
    }

    /// The statement with `result` for the call, and for its `?` too if the result `is_unwrapped`.
    pub fn with(&self, result: Expr, is_unwrapped: bool) -> Stmt {
        let mut stmt = self.0.clone();
        let (slot, is_dropped) = match &mut stmt {
            Stmt::Local(syn::Local {
                init: Some(init), ..
            }) => (&mut *init.expr, false),
            Stmt::Expr(expr, semicolon) => match bare_mut(expr) {
                Expr::Assign(syn::ExprAssign { right, .. })
                | Expr::Binary(syn::ExprBinary { right, .. }) => (&mut **right, false),
                other => (other, semicolon.is_some()),
            },
            _ => unreachable!("a site has a value"),
        };
        match bare_mut(slot) {
            Expr::Try(it) if !is_unwrapped => *it.expr = result,
            // A block takes the value out of its variable, so that it is dropped here.
            other if is_dropped => {
                *other =
                    syn::parse_quote_spanned!(proc_macro2::Span::mixed_site()=> _ = { #result })
            }
            other => *other = result,
        }
        stmt
    }

    /// How many of the `later` statements it can follow without a change, if its value is at hand.
    pub fn may_pass<'s>(
        &self,
        later: impl Iterator<Item = &'s Stmt>,
        around: &Surroundings,
    ) -> usize {
        let (names, outlives): (Vec<&Ident>, _) = match &self.0 {
            Stmt::Local(it) if it.init.as_ref().is_some_and(|it| it.diverge.is_none()) => (
                bindings(&it.pat).into_iter().map(|it| &it.ident).collect(),
                false,
            ),
            _ => match self.target().and_then(place::variable) {
                Some(name) => (vec![name], true),
                None => return 0,
            },
        };
        let mut later = later.peekable();
        let mut count = 0;
        while let Some(stmt) = later.next() {
            let (mut words, mut finder) = (Vec::new(), Leaves(false, around));
            names_in(stmt.to_token_stream(), &mut words);
            finder.visit_stmt(stmt);
            let has_no_semicolon = matches!(stmt, Stmt::Expr(_, None))
                || matches!(stmt, Stmt::Macro(it) if it.semi_token.is_none());
            let is_value = later.peek().is_none()
                && has_no_semicolon
                && !matches!(stmt, Stmt::Expr(Expr::ForLoop(_), _));
            let diverges = matches!(
                stmt,
                Stmt::Expr(
                    Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) | Expr::Loop(_),
                    _
                )
            );
            if is_value
                || diverges
                || outlives && finder.0
                || words.iter().any(|it| names.contains(&it))
            {
                break;
            }
            count += 1;
        }
        count
    }
}

/// Finds an exit, or a macro that may hold one or name any variable.
struct Leaves<'a>(bool, &'a Surroundings);

impl Visit<'_> for Leaves<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        self.0 |= matches!(
            expr,
            Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) | Expr::Try(_)
        );
        visit::visit_expr(self, expr);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let is_own = self.1.macros.iter().any(|it| call.path.is_ident(it));
        let arguments = match (
            self.1.directive(call),
            Standard::read(call).filter(|_| !is_own),
        ) {
            (Some(it), _) => (it.buffers.into_iter().map(|it| it.expr))
                .chain(it.keys.into_iter().map(|it| it.1))
                .chain([it.subject])
                .collect(),
            (_, Some(it)) => it.arguments,
            _ => return self.0 = true,
        };
        arguments.iter().for_each(|it| self.visit_expr(it));
    }
}
